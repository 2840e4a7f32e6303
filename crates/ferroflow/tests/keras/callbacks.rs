//! Callbacks that write files never lose what is in them.

use std::fs;
use std::path::Path;

use ferroflow::keras::callbacks::*;
use ferroflow::keras::models::load_model;
use ferroflow::keras::{self, Fit, History, Logs, Model};
use ferroflow::{self as tf, ErrorKind, Result, error};

use crate::support::{assert_close, assert_fails, numbers};
use crate::training::{doubler, quiet};

/// A model that trains towards 0, and so away from its validation target.
fn worsening() -> Result<Model> {
    let mut model = doubler()?;
    model.compile(keras::optimizers::SGD::new().learning_rate(0.1).momentum(0.1), "mse", ())?;
    Ok(model)
}

fn fit(model: &Model, options: Fit) -> Result<History> {
    model.fit(tf::ones([1, 1], ()), tf::zeros([1, 1], ()), options)
}

fn validated() -> Fit<'static> {
    quiet().validation_data(tf::ones([1, 1], ()), tf::fill([1, 1], 2f32))
}

fn steps_in(path: &Path) -> Result<u64> {
    load_model(path, ())?.optimizer()?.iterations()
}

fn file_names(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    std::collections::BTreeSet::from_iter(names).into_iter().collect()
}

/// Does something to the model before one epoch.
struct Before(usize, fn(&Model) -> Result<()>);

impl Callback for Before {
    fn on_epoch_begin(&mut self, epoch: usize, training: &mut Training) -> Result<()> {
        if epoch == self.0 { self.1(training.model()) } else { Ok(()) }
    }
}

fn crash(_: &Model) -> Result<()> {
    Err(error!(Internal, "the power went"))
}

fn diverge(model: &Model) -> Result<()> {
    model.weights()[0].assign([[f32::NAN]])
}

#[test]
fn an_epoch_without_validation_does_not_replace_the_best_model() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("best.keras");
    let best = ModelCheckpoint::new(&path).save_best_only(true);
    fit(&worsening()?, validated().epochs(5).validation_freq(2).callback(best))?;
    assert_eq!(steps_in(&path)?, 2);
    Ok(())
}

#[test]
fn a_figure_that_cannot_come_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let best = || ModelCheckpoint::new(folder.path().join("best.keras")).save_best_only(true);
    let without_validation = quiet().epochs(2).callback(best());
    let misspelt = validated().epochs(2).callback(best().monitor("val_accuracy"));
    for options in [without_validation, misspelt] {
        assert_fails(fit(&worsening()?, options), ErrorKind::NotFound, "nothing is logged as");
    }
    Ok(())
}

#[test]
fn a_resumed_run_keeps_the_best_model_and_the_log() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (best, log) = (folder.path().join("best.keras"), folder.path().join("log.csv"));
    let options = || {
        let checkpoint = ModelCheckpoint::new(&best).save_best_only(true);
        let backup = BackupAndRestore::new(folder.path());
        validated().epochs(4).callback(checkpoint).callback(CSVLogger::new(&log)).callback(backup)
    };
    fit(&worsening()?, options().callback(Before(2, crash))).unwrap_err();
    assert_eq!(fit(&worsening()?, options())?.epochs(), [2, 3]);
    assert_eq!(steps_in(&best)?, 1);
    let first_cells: Vec<_> = fs::read_to_string(&log)?.lines().map(|line| line[..1].to_owned()).collect();
    assert_eq!(first_cells, ["e", "0", "1", "2", "3"]);
    Ok(())
}

#[test]
fn a_resumed_run_keeps_a_best_model_of_unknown_worth() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("best.keras");
    doubler()?.save(&path)?;
    let best = ModelCheckpoint::new(&path).save_best_only(true);
    fit(&worsening()?, validated().initial_epoch(1).epochs(2).callback(best))?;
    assert_close(&load_model(folder.path().join("earlier-1-best.keras"), ())?.weights()[0], [[2.0]]);
    Ok(())
}

#[test]
fn a_best_model_of_another_run_is_kept_aside() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, worsening()?);
    let path = folder.path().join("best.keras");
    for _ in 0..2 {
        fit(&model, validated().callback(ModelCheckpoint::new(&path).save_best_only(true)))?;
    }
    assert_eq!([steps_in(&path)?, steps_in(&folder.path().join("earlier-1-best.keras"))?], [2, 1]);
    Ok(())
}

#[test]
fn weights_that_have_diverged_replace_no_file() -> Result<()> {
    for ends_early in [false, true] {
        let folder = tempfile::tempdir()?;
        let (path, backup) = (folder.path().join("last.keras"), || BackupAndRestore::new(folder.path()));
        let options =
            quiet().epochs(4).callback(Before(2, diverge)).callback(ModelCheckpoint::new(&path)).callback(backup());
        fit(&worsening()?, if ends_early { options.callback(TerminateOnNaN::new()) } else { options })?;
        assert_eq!(steps_in(&path)?, 2);

        let resumed = worsening()?;
        assert_eq!(fit(&resumed, quiet().epochs(3).callback(backup()))?.epochs(), [2]);
        assert!(numbers(&resumed.weights()[0])[0].is_finite());
    }
    Ok(())
}

#[test]
fn a_backup_leaves_other_files_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for epochs in [1, 3] {
        let each_epoch = ModelCheckpoint::new(folder.path().join("epoch-{epoch}.weights.h5")).save_weights_only(true);
        let options = quiet().epochs(epochs).callback(each_epoch).callback(BackupAndRestore::new(folder.path()));
        assert_eq!(fit(&worsening()?, options)?.epochs().len(), epochs);
    }
    assert_eq!(file_names(folder.path()), ["epoch-1.weights.h5", "epoch-2.weights.h5", "epoch-3.weights.h5"]);
    Ok(())
}

#[test]
fn a_backup_of_keras_is_resumed_once() -> Result<()> {
    let (folder, earlier) = (tempfile::tempdir()?, worsening()?);
    fit(&earlier, quiet().epochs(2))?;
    earlier.save_weights(folder.path().join("latest.weights.h5"))?;
    fs::write(folder.path().join("training_metadata.json"), r#"{"epoch": 2, "batch": 0}"#)?;
    let options = || quiet().epochs(3).callback(BackupAndRestore::new(folder.path()));

    let resumed = worsening()?;
    assert_eq!(fit(&resumed, options())?.epochs(), [2]);
    fit(&earlier, quiet())?;
    assert_close(&resumed.weights()[0], &earlier.weights()[0]);
    assert_eq!(fit(&worsening()?, options())?.epochs(), [0, 1, 2]);
    Ok(())
}

#[test]
fn a_figure_improves_in_the_direction_of_its_metric() -> Result<()> {
    let mut model = doubler()?;
    model.compile("sgd", "mse", [keras::metrics::RootMeanSquaredError::new().name("score")])?;
    assert_eq!(fit(&model, quiet().epochs(3).callback(EarlyStopping::new().monitor("score")))?.epochs().len(), 3);
    Ok(())
}

#[test]
fn a_checkpoint_s_path_takes_python_s_formats() -> Result<()> {
    struct Figure;
    impl Callback for Figure {
        fn on_epoch_end(&mut self, _: usize, logs: &mut Logs, _: &mut Training) -> Result<()> {
            logs.insert("gain", -0.01234);
            Ok(())
        }
    }
    let folder = tempfile::tempdir()?;
    let template = folder.path().join("{{{epoch:02d}}}_{gain:.2e}_{gain:07.3f}.keras");
    fit(&worsening()?, quiet().callback(Figure).callback(ModelCheckpoint::new(template)))?;
    assert_eq!(file_names(folder.path()), ["{01}_-1.23e-02_-00.012.keras"]);
    Ok(())
}
