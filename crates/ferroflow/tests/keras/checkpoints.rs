//! What a `Checkpoint` keeps of Keras's objects, and when they get it back.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use ferroflow::keras::metrics::Mean;
use ferroflow::keras::optimizers::Adam;
use ferroflow::keras::{self, Model, layers::*};
use ferroflow::train::Checkpoint;
use ferroflow::{self as tf, ErrorKind, Module, Result, Tensor, Variable};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same};
use crate::versions::fixture;

/// A compiled model that has no weights yet.
fn unbuilt(units: usize) -> Result<Model> {
    let mut model = keras::sequential![GRU::new(units), Dense::new(1)]?;
    model.compile(Adam::new().learning_rate(0.1), "mse", ())?;
    Ok(model.into())
}

fn steps(model: &Model, count: usize) -> Result<Tensor> {
    let x = tf::constant([[[1f32], [2.]], [[-1.], [0.5]]])?;
    for _ in 0..count {
        model.train_on_batch(&x, tf::constant([1f32, -1.]), ())?;
    }
    Ok(model.predict(&x, ())?[0].clone())
}

/// The checkpoint of a model after ten steps, and its predictions after two more.
fn trained(folder: &Path) -> Result<(PathBuf, Tensor)> {
    let model = unbuilt(2)?;
    steps(&model, 10)?;
    let path = Checkpoint::new().with("model", &model).save(folder.join("ckpt"))?;
    Ok((path, steps(&model, 2)?))
}

#[test]
fn a_compiled_model_brings_its_optimizer() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ((path, expected), model) = (trained(folder.path())?, unbuilt(2)?);
    steps(&model, 1)?;
    Checkpoint::new().with("model", &model).restore(path)?.assert_consumed()?;
    assert_close(steps(&model, 2), expected);
    assert_eq!(model.optimizer()?.iterations()?, 12);
    Ok(())
}

#[test]
fn a_restore_waits_for_variables_that_are_made_later() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ((path, expected), model) = (trained(folder.path())?, unbuilt(2)?);
    let status = Checkpoint::new().with("model", &model).restore(path)?;
    folder.close()?;
    assert_eq!(model.optimizer()?.iterations()?, 10);
    assert_fails(status.assert_consumed(), ErrorKind::NotFound, "no variable took");
    assert_close(steps(&model, 2), expected);
    status.assert_consumed()
}

#[test]
fn a_waiting_value_that_does_not_fit_is_an_error_every_time() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, unbuilt(3)?);
    Checkpoint::new().with("model", &model).restore(trained(folder.path())?.0)?;
    for _ in 0..2 {
        assert_invalid(steps(&model, 0), "but its variable is");
    }
    Ok(())
}

#[test]
fn a_restore_that_matches_nothing_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let misnamed = Checkpoint::new().with("net", unbuilt(2)?).restore(trained(folder.path())?.0);
    assert_fails(misnamed, ErrorKind::NotFound, "nothing in the checkpoint matches net");
    Ok(())
}

#[test]
fn a_metric_is_restored_before_its_first_batch() -> Result<()> {
    let (folder, saved, restored) = (tempfile::tempdir()?, Mean::new(), Mean::new());
    saved.update_state(3f32)?;
    let path = Checkpoint::new().with("mean", &saved).save(folder.path().join("ckpt"))?;
    Checkpoint::new().with("mean", &restored).restore(path)?;
    assert_same(restored.result(), 3f32);
    Ok(())
}

#[test]
fn a_cell_that_nothing_would_fill_is_an_error() -> Result<()> {
    let (folder, filled) = (tempfile::tempdir()?, OnceLock::from(Variable::new(1f32)?));
    let path = Checkpoint::new().with("gain", filled).save(folder.path().join("ckpt"))?;
    let empty = Checkpoint::new().with("gain", OnceLock::<Variable>::new());
    assert_fails(empty.restore(path), ErrorKind::FailedPrecondition, "gain has saved values");
    Ok(())
}

#[test]
fn the_derive_tracks_variables_in_any_standard_container() -> Result<()> {
    #[derive(Module)]
    struct Everything {
        named: Vec<(String, Variable)>,
        numbered: BTreeMap<usize, Variable>,
        queue: VecDeque<Variable>,
        locked: Mutex<Variable>,
        sizes: Vec<usize>,
    }
    let new = |value: f32| Variable::new(value).unwrap();
    let everything = Everything {
        named: vec![("first".into(), new(1.))],
        numbered: [(7, new(2.))].into(),
        queue: [new(3.)].into(),
        locked: new(4.).into(),
        sizes: vec![5],
    };
    assert_same(tf::stack(everything.trainable_variables(), 0), [1f32, 2., 3., 4.]);
    Ok(())
}

#[test]
fn a_lock_on_plain_data_may_be_held() {
    #[derive(Module)]
    struct Counted {
        gain: Variable,
        losses: Mutex<Vec<f32>>,
    }
    let counted = Counted { gain: Variable::new(1f32).unwrap(), losses: Mutex::default() };
    let _held = counted.losses.lock();
    assert_eq!(counted.variables().len(), 1);
}

#[test]
fn a_restore_waits_for_compile() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, expected) = trained(folder.path())?;
    let compiled_late = |optimizer: &str| {
        let mut model = keras::sequential![GRU::new(2), Dense::new(1)]?;
        Checkpoint::new().with("model", &model).restore(&path)?;
        model.compile(optimizer, "mse", ()).map(|()| model)
    };
    assert_close(steps(&compiled_late("adam")?.into(), 2), expected);
    assert_eq!(compiled_late("adadelta")?.optimizer()?.iterations()?, 0);
    Ok(())
}

#[test]
fn another_kind_of_optimizer_does_not_take_the_state() -> Result<()> {
    let (folder, mut model) = (tempfile::tempdir()?, unbuilt(2)?);
    model.compile("adadelta", "mse", ())?;
    assert_invalid(Checkpoint::new().with("model", &model).restore(trained(folder.path())?.0), "state of Adam");
    Ok(())
}

#[test]
fn python_s_checkpoint_fills_an_unbuilt_optimizer() -> Result<()> {
    let (w, optimizer) = (Variable::new(0f32)?, Adam::new());
    Checkpoint::new().with("w", &w).with("optimizer", &optimizer).restore(fixture("adam_3.16"))?;
    optimizer.apply_gradients([(tf::constant(1f32)?, &w)])?;
    assert_eq!(optimizer.iterations()?, 2);
    assert_close(&w, 0.8f32);
    Ok(())
}
