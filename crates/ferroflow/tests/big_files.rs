//! The memory that saving and loading take, under a cap on the allocator, and weights that are mapped from their files.

use std::alloc::System;
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cap::Cap;
use ferroflow::keras::layers::Dense;
use ferroflow::keras::models::load_model;
use ferroflow::keras::{self, Model};
use ferroflow::{self as tf, ErrorKind, Module, Result, Tensor};
use ferroflow_formats::archive::{self, Compression};

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const WIDTH: usize = 2048;
const UNITS: usize = 1024;
/// The bytes of the model's kernel. One weight is nearly all of it, which leaves no room for a copy of even that one.
const MODEL: usize = WIDTH * UNITS * size_of::<f32>();
const SLACK: usize = MODEL / 5;

/// The cap, the limits and the choice to map are the whole process's, so the tests take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` with no more than `bytes` to allocate.
fn within<T>(bytes: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    ALLOCATOR.set_limit(ALLOCATOR.allocated() + bytes).unwrap();
    let result = work();
    ALLOCATOR.set_limit(usize::MAX).unwrap();
    result
}

/// Loads with mapping on, and asserts that what was loaded holds next to no memory of its own.
#[track_caller]
fn mapped<T>(load: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = ALLOCATOR.allocated();
    tf::config::set_map_weights(true);
    let loaded = load();
    tf::config::set_map_weights(false);
    let held = ALLOCATOR.allocated().saturating_sub(before);
    assert!(held < SLACK, "the mapped model holds {held} bytes");
    loaded
}

fn model() -> Result<Model> {
    keras::sequential![keras::Input::new([WIDTH]), Dense::new(UNITS)].map(Model::from)
}

fn inputs() -> Result<Tensor> {
    tf::ones([1, WIDTH], ())
}

fn train(model: &mut Model) -> Result<()> {
    model.train_on_batch(inputs()?, tf::ones([1, UNITS], ())?, ()).map(drop)
}

fn bytes_of(variables: &[tf::Variable]) -> Result<Vec<Vec<u8>>> {
    variables.iter().map(|variable| Ok(variable.read_value()?.as_bytes()?.to_vec())).collect()
}

#[track_caller]
fn assert_same(actual: &[tf::Variable], expected: &[tf::Variable]) {
    assert!(bytes_of(actual).unwrap() == bytes_of(expected).unwrap(), "the weights differ");
}

/// Changes a bit in the middle of a file, which is in the kernel.
fn damage(path: &Path) -> Result<()> {
    let mut bytes = fs::read(path)?;
    bytes[MODEL / 2] ^= 1;
    Ok(fs::write(path, bytes)?)
}

fn deflate(source: &Path, target: &Path) -> Result<()> {
    let mut stored = archive::Reader::open(source)?;
    let mut deflated = archive::Writer::create(target)?;
    for name in stored.names().to_vec() {
        deflated.add(&name, &stored.read(&name, usize::MAX)?, Compression::Deflated)?;
    }
    Ok(deflated.finish()?)
}

#[test]
fn a_keras_model_is_in_memory_once() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    let at = |name| folder.path().join(name);
    within(SLACK, || original.save(at("m.keras")))?;
    within(SLACK, || original.save(at("m.h5")))?;
    within(SLACK, || original.save_weights(at("m.weights.h5")))?;
    deflate(&at("m.keras"), &at("deflated.keras"))?;

    for name in ["m.keras", "m.h5", "deflated.keras"] {
        let loaded = within(MODEL + SLACK, || load_model(at(name), ()))?;
        assert_same(&loaded.weights(), &original.weights());
    }
    for name in ["m.keras", "m.h5", "m.weights.h5"] {
        let other = model()?;
        within(SLACK, || other.load_weights(at(name), ()))?;
        assert_same(&other.weights(), &original.weights());
    }
    Ok(())
}

#[test]
fn so_is_its_optimizers_state() -> Result<()> {
    let _turn = take_turn();
    let (folder, mut original) = (tempfile::tempdir()?, model()?);
    original.compile("adam", "mse", ())?;
    train(&mut original)?;
    for name in ["m.keras", "m.h5"] {
        let path = folder.path().join(name);
        within(SLACK, || original.save(&path))?;
        let loaded = within(3 * MODEL + SLACK, || load_model(&path, ()))?;
        assert_same(&loaded.optimizer()?.variables()?, &original.optimizer()?.variables()?);
        within(SLACK, || loaded.load_weights(&path, ()))?;
    }
    Ok(())
}

#[test]
fn so_are_the_weights_of_a_saved_model_and_a_frozen_graph() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    let (exported, frozen) = (folder.path().join("export"), folder.path().join("frozen.pb"));
    within(SLACK, || original.export(&exported))?;
    let serve = within(MODEL + SLACK, || tf::saved_model::load(&exported, ())?.signature("serving_default"))?;
    tf::convert_variables_to_constants(&serve)?.write(&frozen)?;

    let graph = within(MODEL + SLACK, || tf::Graph::from_graph_def(tf::GraphDef::read(&frozen)?))?;
    let operations = graph.get_operations();
    let input = operations.iter().find(|op| op.op_type() == "Placeholder").unwrap().name();
    let result = tf::Session::new(&graph).run(["Identity:0"], [(input.as_str(), inputs()?)])?;
    assert_eq!(result[0].to_vec::<f32>()?, serve.call(inputs()?)?[0].to_vec::<f32>()?);
    Ok(())
}

#[test]
fn too_little_memory_is_an_error() -> Result<()> {
    let _turn = take_turn();
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("m.keras");
    model()?.save(&path)?;
    assert_eq!(within(MODEL / 2, || load_model(&path, ())).unwrap_err().kind(), ErrorKind::ResourceExhausted);
    Ok(())
}

#[test]
fn the_limit_on_unpacking_spares_what_is_not_packed() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    let at = |name| folder.path().join(name);
    original.save(at("m.keras"))?;
    original.save(at("m.h5"))?;
    deflate(&at("m.keras"), &at("deflated.keras"))?;

    tf::Limits::new().max_unpacked_bytes(MODEL / 2).apply();
    let failures = ["m.keras", "m.h5", "deflated.keras"].map(|name| load_model(at(name), ()).err());
    tf::Limits::new().apply();
    assert_eq!(failures.map(|error| Some(error?.kind())), [None, None, Some(ErrorKind::ResourceExhausted)]);
    Ok(())
}

#[test]
fn by_default_a_loaded_model_outlives_its_file() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    let at = |name| folder.path().join(name);
    for name in ["m.keras", "m.h5"] {
        original.save(at(name))?;
        let loaded = load_model(at(name), ())?;
        fs::write(at(name), "truncated in place")?;
        assert_same(&loaded.weights(), &original.weights());
    }
    original.export(at("export"))?;
    let loaded = tf::saved_model::load(at("export"), ())?;
    fs::write(at("export/variables/variables.data-00000-of-00001"), "truncated in place")?;
    assert_same(&loaded.variables(), &original.weights());
    Ok(())
}

#[test]
#[cfg(unix)]
fn mapped_weights_are_copied_before_they_change() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    for name in ["m.keras", "m.h5"] {
        let path = folder.path().join(name);
        original.save(&path)?;
        let file = fs::read(&path)?;
        let mut results = Vec::new();
        for mut loaded in [mapped(|| load_model(&path, ()))?, load_model(&path, ())?] {
            loaded.weights()[1].assign_add(tf::ones([UNITS], ())?)?;
            loaded.compile("sgd", "mse", ())?;
            train(&mut loaded)?;
            results.push(loaded.weights());
        }
        assert_same(&results[0], &results[1]);
        assert!(fs::read(&path)? == file, "the file has changed");
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_mapped_file_may_be_saved_over_or_deleted() -> Result<()> {
    let _turn = take_turn();
    let (folder, original) = (tempfile::tempdir()?, model()?);
    let (file, exported) = (folder.path().join("m.keras"), folder.path().join("export"));
    original.save(&file)?;
    original.export(&exported)?;
    let of_file = mapped(|| load_model(&file, ()))?;
    let of_export = mapped(|| tf::saved_model::load(&exported, ()))?;

    of_file.save(&file)?;
    assert_same(&load_model(&file, ())?.weights(), &original.weights());
    model()?.export(&exported)?;
    folder.close()?;
    assert_same(&of_file.weights(), &original.weights());
    assert_same(&of_export.variables(), &original.weights());
    Ok(())
}

#[test]
fn checksums_are_verified_before_a_weight_changes() -> Result<()> {
    let _turn = take_turn();
    let (folder, other) = (tempfile::tempdir()?, model()?);
    let (file, exported) = (folder.path().join("m.keras"), folder.path().join("export"));
    model()?.save(&file)?;
    model()?.export(&exported)?;
    damage(&file)?;
    damage(&exported.join("variables/variables.data-00000-of-00001"))?;

    let before = bytes_of(&other.weights())?;
    let load_weights = || other.load_weights(&file, ());
    let load_export = || tf::saved_model::load(&exported, ()).map(drop);
    for result in [load_weights(), mapped(load_weights), load_export(), mapped(load_export)] {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::DataLoss && error.message().contains("checksum"), "{error}");
    }
    assert!(bytes_of(&other.weights())? == before, "a weight has changed");
    Ok(())
}

#[test]
fn a_mapped_lite_model_computes_the_same() -> Result<()> {
    let _turn = take_turn();
    let load = || tf::lite::Interpreter::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/lite/float32.tflite"), ());
    let mut results = Vec::new();
    for mut interpreter in [mapped(load)?, load()?] {
        for input in interpreter.get_input_details().to_vec() {
            interpreter.set_tensor(input.index(), tf::ones(input.shape().dims()?.to_vec(), input.dtype())?)?;
        }
        interpreter.invoke()?;
        results.push(interpreter.get_tensor(interpreter.get_output_details()[0].index())?.to_vec::<f32>()?);
    }
    assert_eq!(results[0], results[1]);
    Ok(())
}
