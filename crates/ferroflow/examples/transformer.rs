//! A transformer's encoder learns to sort digits.

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Module, Tensors, np, s};

const LENGTH: usize = 6;
const WIDTH: usize = 32;

/// Adds a learned vector for each position.
#[derive(Module)]
struct Positions(tf::Variable);

impl Layer for Positions {
    fn call(&self, x: &Tensors, _: &CallContext) -> tf::Result<Tensors> {
        Ok((x + &self.0).eval()?.into())
    }
}

fn encoder(x: Tensors) -> tf::Result<Tensors> {
    let attended = MultiHeadAttention::new(4, WIDTH / 4).apply([&x, &x])?;
    let x = LayerNormalization::new().apply(&x + attended)?;
    let change = Dense::new(WIDTH).apply(Dense::new(2 * WIDTH).activation("relu").apply(&x))?;
    LayerNormalization::new().apply(&x + change)
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let digits = np::random::randint(0, 10, [2000, LENGTH])?;
    let sorted = tf::sort(&digits, ())?;

    let input = keras::Input::new([LENGTH]).dtype(tf::int64);
    let positions = Positions(tf::Variable::new(tf::random::normal([LENGTH, WIDTH], ())? * 0.05)?);
    let x = encoder(encoder(positions.apply(Embedding::new(10, WIDTH).apply(&input))?)?)?;
    let mut model = keras::Model::new(&input, Dense::new(10).activation("softmax").apply(x))?;
    model.compile(
        keras::optimizers::Adam::new().learning_rate(0.003),
        "sparse_categorical_crossentropy",
        ["accuracy"],
    )?;
    model.fit(&digits, sorted, keras::Fit::new().epochs(6).validation_split(0.1))?;

    let unseen = digits.slice(s![-1..])?;
    println!("{unseen} sorts to {}", tf::argmax(model.predict(&unseen, ()), -1)?.numpy()?);
    Ok(())
}
