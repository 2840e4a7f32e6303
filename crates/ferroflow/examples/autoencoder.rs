//! A loop of one's own trains an autoencoder to clean noisy digits.

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Tensor, data::Dataset, np, s};

fn noisy(images: &Tensor) -> tf::Result<Tensor> {
    (images + 0.3 * tf::random::normal(tf::shape(images, ()), ())?).eval()
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let table = np::loadtxt(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.csv"), ',')?;
    let images = (tf::cast(table.slice(s![.., ..64]), tf::float32)? / 16).eval()?;
    let batches = Dataset::from_tensor_slices(images.slice(s![300..]))?.shuffle(1500, ()).batch(32, ());

    let encoder = keras::sequential![Dense::new(64).activation("relu"), Dense::new(16)]?;
    let decoder = keras::sequential![Dense::new(64).activation("relu"), Dense::new(64).activation("sigmoid")]?;
    let model = keras::sequential![keras::Input::new([64]), encoder, decoder]?;
    let error = |clean: &Tensor| tf::reduce_mean(tf::square(model.apply(noisy(clean))? - clean), ());

    let (optimizer, weights) = (keras::optimizers::Adam::new().learning_rate(0.005), model.trainable_weights());
    let step = tf::function(|clean: Tensor| {
        let tape = tf::GradientTape::new();
        let loss = error(&clean)?;
        optimizer.apply_gradients(tape.gradient(&loss, &weights)?.into_iter().zip(&weights))?;
        Ok(loss)
    });
    for epoch in 1..=15 {
        let losses = batches.iter_as::<Tensor>().map(|batch| step.call(batch?)).collect::<tf::Result<Vec<_>>>()?;
        println!("epoch {epoch}: loss {:.4}", tf::reduce_mean(tf::stack(losses, 0), ())?.item::<f32>()?);
    }
    println!("noise of variance 0.09 is cut to {:.3}", error(&images.slice(s![..300])?)?.item::<f32>()?);
    Ok(())
}
