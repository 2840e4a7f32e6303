//! Trains a convolutional network on Fashion-MNIST for five epochs: `fashion_mnist [DIR]`.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Tensor};

/// Reads a gzipped IDX file of bytes: two zeros, a type code, a rank, the big-endian sizes, and then the values.
fn read_idx(path: &Path) -> Result<Tensor, Box<dyn Error>> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path)?).read_to_end(&mut bytes)?;
    let [0, 0, 8, rank, rest @ ..] = &bytes[..] else { return Err("it is not an IDX file of bytes".into()) };
    let (sizes, values) = rest.split_at_checked(4 * usize::from(*rank)).ok_or("its header is cut short")?;
    let shape: Vec<_> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    Ok(Tensor::from_vec(values.to_vec(), shape)?)
}

fn read_split(folder: &Path, split: &str) -> Result<(Tensor, Tensor), Box<dyn Error>> {
    let read = |kind| {
        let path = folder.join(format!("{split}-{kind}-ubyte.gz"));
        read_idx(&path).map_err(|cause| {
            format!(
                "cannot read {}: {cause}\nInstall Debian's dataset-fashion-mnist, or download the four files from \
                 https://github.com/zalandoresearch/fashion-mnist and name their folder.",
                path.display()
            )
        })
    };
    let images = tf::expand_dims(tf::cast(read("images-idx3")?, tf::float32)? / 255, -1)?;
    Ok((images, read("labels-idx1")?))
}

fn train(folder: &Path) -> Result<(), Box<dyn Error>> {
    let ((images, labels), (test_images, test_labels)) = (read_split(folder, "train")?, read_split(folder, "t10k")?);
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
    model.fit(images, labels, keras::Fit::new().epochs(5).batch_size(128))?;
    println!("test accuracy: {:.3}", model.evaluate(test_images, test_labels, ())?.get("accuracy")?);
    Ok(())
}

fn main() -> ExitCode {
    let folder = std::env::args_os().nth(1).map_or("/usr/share/datasets/fashion-mnist".into(), PathBuf::from);
    train(&folder).map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
