//! A layer of one's own, with weights and an option, is trained, saved and loaded.

use ferroflow::keras::{self, Config, FromConfig, layers::*};
use ferroflow::{self as tf, Module, Tensors};

/// Sines of learned frequencies and phases.
#[derive(Module)]
struct Waves {
    count: usize,
    weights: Vec<tf::Variable>,
}

impl Layer for Waves {
    fn build(&mut self, context: &BuildContext) -> tf::Result<()> {
        let features = context.shape()?.dim(-1)?;
        self.weights = vec![
            context.add_weight("frequencies", [features, self.count], "he_normal")?,
            context.add_weight("phases", [self.count], "zeros")?,
        ];
        Ok(())
    }

    fn call(&self, x: &Tensors, _: &CallContext) -> tf::Result<Tensors> {
        Ok(tf::math::sin(tf::matmul(x, &self.weights[0], ())? + &self.weights[1])?.into())
    }

    fn config(&self) -> tf::Result<Config> {
        Config::new().with("count", self.count)
    }
}

impl FromConfig for Waves {
    fn from_config(config: &Config) -> tf::Result<Self> {
        Ok(Self { count: config.get("count")?, weights: Vec::new() })
    }
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let x = tf::random::normal([512, 1], ())?;
    let y = tf::math::cos(&x * 2.5)?;
    let mut model =
        keras::sequential![keras::Input::new([1]), Waves { count: 16, weights: Vec::new() }, Dense::new(1)]?;
    model.compile(keras::optimizers::Adam::new().learning_rate(0.02), "mse", ())?;
    model.fit(&x, &y, keras::Fit::new().epochs(20).verbose(0))?;

    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("waves.keras"))?;
    keras::saving::register_layer::<Waves>("Waves");
    let model = keras::models::load_model(folder.path().join("waves.keras"), ())?;
    println!("the reloaded model's error: {:.5}", model.evaluate(x, y, ())?.get("loss")?);
    Ok(())
}
