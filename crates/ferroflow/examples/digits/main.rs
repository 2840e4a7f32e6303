//! Trains a small convolutional network on 8 by 8 images of handwritten digits.

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, s};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    keras::utils::set_random_seed(7);
    let cells = include_str!("digits.csv").split([',', '\n']).filter(|cell| !cell.is_empty());
    let table = tf::reshape(cells.map(|cell| cell.trim().parse()).collect::<Result<Vec<f32>, _>>()?, [-1, 65])?;
    let table = tf::random::shuffle(table, ())?;
    let images = tf::reshape(table.slice(s![.., ..64])? / 16, [-1, 8, 8, 1])?;
    let labels = table.slice(s![.., 64])?;
    let (train, test) = (s![360..], s![..360]);

    let mut model = keras::sequential![
        keras::Input::new([8, 8, 1]),
        Conv2D::new(32, 3).padding("same").activation("relu"),
        Conv2D::new(64, 3).activation("relu"),
        MaxPooling2D::new(2),
        Flatten::new(),
        Dropout::new(0.3),
        Dense::new(10).activation("softmax"),
    ]?;
    model.summary();
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])?;
    model.fit(images.slice(&train[..]), labels.slice(&train[..]), keras::Fit::new().epochs(20))?;

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("digits.keras");
    model.save(&path)?;
    let model = keras::models::load_model(&path, ())?;
    let guesses = tf::argmax(model.predict(images.slice(s![..10]), ()), -1)?;
    println!("the reloaded model reads {}", guesses.numpy()?);
    println!("where people wrote       {}", tf::cast(labels.slice(s![..10]), tf::int64)?.numpy()?);

    let figures = model.evaluate(images.slice(&test[..]), labels.slice(&test[..]), ())?;
    println!("test accuracy: {:.3}", figures.get("accuracy")?);
    Ok(())
}
