//! A transformer's encoder learns to sort lists of digits, which have several lengths and are padded with zeros.

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Module, Tensors, np, s};

const LISTS: usize = 2000;
const LENGTH: usize = 6;
const WIDTH: usize = 32;

/// Adds a learned vector for each position.
#[derive(Module)]
struct Positions(tf::Variable);

impl Layer for Positions {
    fn call(&self, x: &Tensors, _: &CallContext) -> tf::Result<Tensors> {
        Ok((x + &self.0).eval()?.into())
    }

    /// Passes the padding mask on.
    fn supports_masking(&self) -> bool {
        true
    }
}

/// The residuals go through `Add`, which keeps the padding mask. A plain `+` would drop it, as in Python.
fn encoder(x: Tensors) -> tf::Result<Tensors> {
    let attended = MultiHeadAttention::new(4, WIDTH / 4).apply([&x, &x])?;
    let x = LayerNormalization::new().apply(Add::new().apply([&x, &attended]))?;
    let change = Dense::new(WIDTH).apply(Dense::new(2 * WIDTH).activation("relu").apply(&x))?;
    LayerNormalization::new().apply(Add::new().apply([&x, &change]))
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let lengths = np::random::randint(3, LENGTH as i64 + 1, [LISTS])?;
    let digits = tf::where_(tf::sequence_mask(&lengths, ()), np::random::randint(1, 10, [LISTS, LENGTH]), 0)?;
    let sorted = tf::sort(&digits, tf::Sort::new().direction("DESCENDING"))?;

    let input = keras::Input::new([LENGTH]).dtype(tf::int64);
    let positions = Positions(tf::Variable::new(tf::random::normal([LENGTH, WIDTH], ())? * 0.05)?);
    let x = encoder(encoder(positions.apply(Embedding::new(10, WIDTH).mask_zero(true).apply(&input))?)?)?;
    let mut model = keras::Model::new(&input, Dense::new(10).activation("softmax").apply(x))?;
    model.compile(
        keras::optimizers::Adam::new().learning_rate(0.003),
        "sparse_categorical_crossentropy",
        ["accuracy"],
    )?;
    // The mask reaches the loss and the accuracy, so padding counts in neither.
    model.fit(&digits, sorted, keras::Fit::new().epochs(6).validation_split(0.1))?;

    let predicted = tf::argmax(model.predict(tf::constant([[3i64, 9, 1, 4, 0, 0]]), ()), -1)?;
    println!("[3 9 1 4] sorts to {}", predicted.slice(s![0, ..4])?.numpy()?);
    Ok(())
}
