//! Checkpoints: Ferroflow's own, and those inside the SavedModels that TensorFlow wrote.

use ferroflow::keras::{self, layers::*};
use ferroflow::train::{Checkpoint, CheckpointManager, get_checkpoint_state, latest_checkpoint, load_checkpoint};
use ferroflow::{self as tf, ErrorKind, Result, Tensors, Variable};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, for_read_back};

fn saved_by_tensorflow(name: &str) -> String {
    format!("{}/tests/api/graphs/{name}/variables/variables", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn tensorflows_checkpoints_restore_by_attribute_or_by_name() -> Result<()> {
    for version in ["version_1", "version_2"] {
        let (weights, absent) = (Variable::with_options(tf::zeros([2, 2], ()), "weights")?, Variable::new(1)?);
        let status = Checkpoint::new().with("weights", &weights).restore(saved_by_tensorflow(version))?;
        assert_close(&weights, [[0.5, -1.], [2., 0.25]]);
        status.assert_existing_objects_matched()?;
        assert_fails(status.assert_consumed(), ErrorKind::NotFound, "no variable took");
        let unmatched = Checkpoint::new().with("absent", &absent);
        assert_fails(unmatched.restore(saved_by_tensorflow(version)), ErrorKind::NotFound, "matches absent");
        let status = unmatched.with("weights", &weights).restore(saved_by_tensorflow(version))?;
        assert_fails(status.assert_existing_objects_matched(), ErrorKind::NotFound, "absent/");
    }
    let reader = load_checkpoint(saved_by_tensorflow("version_1"))?;
    assert_eq!(reader.specs()?["bias"].shape(), [2]);
    assert_same(reader.get_tensor("bias"), [1f32, 1.]);
    Ok(())
}

#[test]
fn a_value_that_does_not_fit_changes_nothing() -> Result<()> {
    let (gain, weights) = (Variable::new(0f32)?, Variable::new([0f32; 3])?);
    let checkpoint = Checkpoint::new().with("gain", &gain).with("weights", &weights);
    assert_invalid(checkpoint.restore(saved_by_tensorflow("version_2")), "but its variable is float32 (3,)");
    assert_close(&gain, 0.);
    Ok(())
}

#[test]
fn a_manager_keeps_the_latest_and_resumes_training() -> Result<()> {
    let (folder, x) = (tempfile::tempdir()?, tf::constant([[1f32, 2.], [3., -1.]])?);
    let start = || {
        let mut model = keras::sequential![keras::Input::new([2]), Dense::new(2)]?;
        model.compile("adam", "mse", ())?;
        model.optimizer()?.build(&model.trainable_weights()).map(|()| model)
    };
    let (first, second) = (start()?, start()?);
    let [saved, restored] = [&first, &second]
        .map(|model| Checkpoint::new().with("model", model).with("optimizer", model.optimizer().unwrap()));
    let mut manager = CheckpointManager::new(&saved, folder.path(), 2)?;
    assert_eq!(manager.restore_or_initialize()?, None);
    for _ in 0..3 {
        first.train_on_batch(&x, &x, ())?;
        manager.save()?;
    }
    assert_eq!(
        get_checkpoint_state(folder.path())?.unwrap().all_model_checkpoint_paths(),
        ["ckpt-2", "ckpt-3"].map(|name| folder.path().join(name))
    );
    assert_eq!(std::fs::read_dir(folder.path())?.count(), 5);

    let mut manager = CheckpointManager::new(&restored, folder.path(), None)?;
    assert_eq!(manager.restore_or_initialize()?, latest_checkpoint(folder.path())?.as_deref());
    [&first, &second].iter().try_for_each(|model| model.train_on_batch(&x, &x, ()).map(drop))?;
    assert_eq!(first.get_weights()?, second.get_weights()?);
    assert!(manager.save()?.ends_with("ckpt-4"));
    Ok(())
}

#[test]
fn a_checkpoint_is_written_for_tensorflow() -> Result<()> {
    let (kernel, step) = (Variable::new([[1f32, 2.], [3., 4.]])?, Variable::new(7i64)?);
    let values = Tensors::named([("kernel", &kernel), ("step", &step)])?;
    let prefix = for_read_back("plain.index", &values, &values)?.with_extension("");
    Checkpoint::new().with("kernel", &kernel).with("step", &step).write(&prefix)?;
    assert_same(load_checkpoint(prefix)?.get_tensor("step/.ATTRIBUTES/VARIABLE_VALUE"), 7i64);
    Ok(())
}

#[test]
fn a_moving_average_starts_at_its_variable_and_follows_it() -> Result<()> {
    let (weight, averages) = (Variable::new(10f32)?, tf::train::ExponentialMovingAverage::new(0.9));
    averages.apply([&weight])?;
    weight.assign(20).and_then(|()| averages.apply([&weight]))?;
    assert_close(averages.average(&weight), 11);
    Ok(())
}

#[test]
fn a_manager_deletes_and_replaces_only_what_a_manager_saved() -> Result<()> {
    for name in ["best", "ckpt"] {
        let (folder, step) = (tempfile::tempdir()?, Variable::new(1i64)?);
        let theirs = Checkpoint::new().with("step", &step).save(folder.path().join(name))?;
        let notes = folder.path().join("ckpt-2.data-notes");
        std::fs::write(&notes, "")?;
        step.assign(2)?;
        let checkpoint = Checkpoint::new().with("step", &step);
        assert_eq!(CheckpointManager::new(&checkpoint, folder.path(), 1)?.latest_checkpoint(), Some(&*theirs));
        for _ in 0..3 {
            CheckpointManager::new(&checkpoint, folder.path(), 1)?.save()?;
        }
        checkpoint.restore(theirs)?;
        assert_eq!((step.item::<i64>()?, notes.exists(), std::fs::read_dir(folder.path())?.count()), (1, true, 6));
    }
    Ok(())
}

#[test]
fn a_manager_restores_the_checkpoint_that_the_list_calls_the_latest() -> Result<()> {
    let (folder, step) = (tempfile::tempdir()?, Variable::new(0i64)?);
    let checkpoint = Checkpoint::new().with("step", &step);
    let mut manager = CheckpointManager::new(&checkpoint, folder.path(), None)?;
    (0..2).try_for_each(|_| step.assign_add(1).and_then(|()| manager.save()).map(drop))?;
    let list = folder.path().join("checkpoint");
    std::fs::write(&list, std::fs::read_to_string(&list)?.replacen("ckpt-2", "ckpt-1", 1))?;
    CheckpointManager::new(&checkpoint, folder.path(), None)?.restore_or_initialize()?;
    assert_same(&step, 1i64);
    Ok(())
}
