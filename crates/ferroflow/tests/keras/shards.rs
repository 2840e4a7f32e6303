//! Weights in several files. Those under `records/shards` were written by real Keras.

use std::fs;

use ferroflow::keras::optimizers::Adam;
use ferroflow::keras::saving::SaveWeights;
use ferroflow::keras::{self, Model, layers::*};
use ferroflow::{self as tf, ErrorKind, Result};
use serde_json::Value;

use crate::support::{assert_fails, assert_invalid, assert_same};

const OF_KERAS: &str = "tests/keras/records/shards/model.weights.json";

fn model() -> Result<Model> {
    Ok(keras::sequential![keras::Input::new([2]), Dense::new(3), Dense::new(1)]?.into())
}

fn at_most(bytes: u32) -> SaveWeights {
    SaveWeights::new().max_shard_size(f64::from(bytes) / f64::from(1 << 30))
}

#[test]
fn the_shards_of_keras_load_and_are_written_alike() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, model()?);
    model.load_weights(OF_KERAS, ())?;
    assert_same(&model.weights()[0], [[1f32, 2., 3.], [4., 5., 6.]]);
    assert_same(&model.weights()[3], [1f32]);

    let path = folder.path().join("model.weights.json");
    model.save_weights_with(&path, at_most(48))?;
    let index = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let (own, theirs) = (index(fs::read_to_string(path)?), index(fs::read_to_string(OF_KERAS)?));
    assert_eq!(own["weight_map"], theirs["weight_map"]);
    assert_eq!(own["metadata"]["total_size"], 52);
    Ok(())
}

#[test]
fn shards_hold_the_optimizer_too() -> Result<()> {
    let (folder, mut trained, mut resumed) = (tempfile::tempdir()?, model()?, model()?);
    trained.compile(Adam::new(), "mse", ())?;
    trained.train_on_batch(tf::ones([1, 2], ()), tf::ones([1, 1], ()), ())?;
    let path = folder.path().join("a.b.weights.json");
    trained.save_weights_with(&path, at_most(24))?;
    assert!(folder.path().join("a.b_00005.weights.h5").is_file());

    resumed.compile(Adam::new(), "mse", ())?;
    resumed.optimizer()?.build(&resumed.trainable_weights())?;
    resumed.load_weights(&path, ())?;
    let all = |model: &Model| Result::<_>::Ok([model.weights(), model.optimizer()?.variables()?].concat());
    all(&resumed)?.iter().zip(all(&trained)?).for_each(|(got, wanted)| assert_same(got, wanted));
    Ok(())
}

#[test]
fn shards_that_cannot_be_right_change_nothing() -> Result<()> {
    let (folder, saved, model) = (tempfile::tempdir()?, model()?, model()?);
    let (path, before) = (folder.path().join("m.weights.json"), model.get_weights()?);
    assert_invalid(saved.save_weights_with(&path, at_most(23)), "has 24 bytes");
    assert_invalid(saved.save_weights_with(folder.path().join("m.weights.h5"), at_most(48)), ".weights.json");
    assert_invalid(saved.save_weights(&path), "max_shard_size");
    assert_eq!(fs::read_dir(&folder)?.count(), 0);

    saved.save_weights_with(&path, at_most(48))?;
    assert_invalid(keras::models::load_model(&path, ()), "load_weights");
    let index = fs::read_to_string(&path)?;
    for (name, kind, words) in [
        ("../m_00001.weights.h5", ErrorKind::PermissionDenied, "beside the index"),
        ("notes.txt", ErrorKind::PermissionDenied, "beside the index"),
        ("lost.weights.h5", ErrorKind::NotFound, "lost.weights.h5"),
        ("m_00000.weights.h5", ErrorKind::InvalidArgument, "has 2 weights, but the file has 1"),
    ] {
        fs::write(&path, index.replace("m_00001.weights.h5", name))?;
        assert_fails(model.load_weights(&path, ()), kind, words);
    }
    assert_same(&model.weights()[0], &before[0]);
    Ok(())
}
