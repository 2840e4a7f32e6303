//! Trains a convolutional network on Fashion-MNIST for five epochs: `fashion_mnist [DIR]`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ferroflow as tf;
use ferroflow::keras::{self, layers::*};

const ADVICE: &str = "Install Debian's dataset-fashion-mnist, or download the four files from \
                      https://github.com/zalandoresearch/fashion-mnist and name their folder.";

fn train(folder: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let splits = keras::datasets::fashion_mnist::load_data(folder).map_err(|error| format!("{error}\n{ADVICE}"));
    let ((images, labels), (test_images, test_labels)) = splits?;
    let scaled = |images| tf::expand_dims(tf::cast(images, tf::float32)? / 255, -1);

    keras::utils::set_random_seed(0);
    let mut model = keras::sequential![
        keras::Input::new([28, 28, 1]),
        Conv2D::new(32, 3).activation("relu"),
        MaxPooling2D::new(2),
        Conv2D::new(64, 3).activation("relu"),
        MaxPooling2D::new(2),
        Flatten::new(),
        Dropout::new(0.5),
        Dense::new(10),
    ]?;
    model.compile("adam", keras::losses::SparseCategoricalCrossentropy::new().from_logits(true), ["accuracy"])?;
    model.fit(scaled(images), labels, keras::Fit::new().epochs(5).batch_size(128))?;
    println!("test accuracy: {:.3}", model.evaluate(scaled(test_images), test_labels, ())?.get("accuracy")?);
    Ok(())
}

fn main() -> ExitCode {
    let folder = std::env::args_os().nth(1).map_or("/usr/share/datasets/fashion-mnist".into(), PathBuf::from);
    train(&folder).inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
