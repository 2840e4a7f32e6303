//! A small residual network, made with the functional API, reads handwritten digits.

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Tensors, np, s};

fn block(input: Tensors) -> tf::Result<Tensors> {
    let normalized = |x: &Tensors| {
        BatchNormalization::new().momentum(0.9).apply(Conv2D::new(16, 3).padding("same").use_bias(false).apply(x))
    };
    let change = normalized(&ReLU::new().apply(normalized(&input))?)?;
    ReLU::new().apply(&input + &change)
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let table = np::loadtxt(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.csv"), ',')?;
    let (images, labels) = (table.slice(s![.., ..64])?.reshape([-1, 8, 8, 1])?, table.slice(s![.., 64])?);

    let input = keras::Input::new([8, 8, 1]);
    let x = Conv2D::new(16, 3).padding("same").activation("relu").apply(Rescaling::new(1.0 / 16.0).apply(&input))?;
    let x = block(MaxPooling2D::new(2).apply(block(x)?)?)?;
    let mut model = keras::Model::new(&input, Dense::new(10).activation("softmax").apply(Flatten::new().apply(x)))?;
    model.summary();

    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])?;
    let history = model.fit(images, labels, keras::Fit::new().epochs(8).validation_split(0.2))?;
    println!("validation accuracy: {:.3}", history.get("val_accuracy")?[7]);
    Ok(())
}
