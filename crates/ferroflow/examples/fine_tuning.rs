//! Gives a model that Python saved a new head, trains that alone, and then the whole.

use ferroflow::keras::{self, layers::*, optimizers::Adam};
use ferroflow::{self as tf, s};

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let x = tf::random::normal([512, 2], ())?;
    let y = tf::cast(x.slice(s![.., ..1])?.greater(tf::square(x.slice(s![.., 1..]))? - 0.5), tf::float32)?;

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/keras/regression_keras3.keras");
    let saved = keras::models::load_model(path, ())?;
    let base = keras::Model::new(saved.inputs(), saved.layer_output(saved.layers()[0].name()))?;
    let mut model = keras::sequential![keras::Input::new([2]), &base, Dense::new(1).activation("sigmoid")]?;

    for (stage, is_base_trainable) in [("the head alone", false), ("all layers", true)] {
        base.set_trainable(is_base_trainable);
        model.compile(Adam::new().learning_rate(0.02), "binary_crossentropy", ["accuracy"])?;
        let history = model.fit(&x, &y, keras::Fit::new().epochs(20).validation_split(0.25).verbose(0))?;
        println!("validation accuracy after training {stage}: {:.3}", history.get("val_accuracy")?[19]);
    }
    Ok(())
}
