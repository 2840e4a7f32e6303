//! A save that is cut short, by a full disk or by the death of its process, leaves a file that opens.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use ferroflow::keras::{self, layers::Dense};
use ferroflow::train::{Checkpoint, CheckpointManager};
use ferroflow::{self as tf, IntoTensor, Result, Tensor, Variable, np};

use crate::support::numbers;

/// Enough numbers to make every file larger than the room that is left.
const COUNT: usize = 6000;
const FEW_BLOCKS: &str = "ulimit -c 0; ulimit -f 8";
const KINDS: [&str; 12] = [
    "m.keras",
    "m.h5",
    "m.weights.h5",
    "saved_model",
    "checkpoint",
    "manager",
    "graph.pb",
    "a.npy",
    "a.npz",
    "a.txt",
    "a.tfrecord",
    "a.bin",
];

fn model(value: f32) -> Result<keras::Model> {
    let model: keras::Model = keras::sequential![keras::Input::new([1]), Dense::new(COUNT).use_bias(false)]?.into();
    model.set_weights([tf::fill([1, COUNT], value)]).map(|()| model)
}

/// Saves `COUNT` copies of a value, in the way that the path's name asks for.
fn save(path: &Path, value: f32) -> Result<()> {
    let values = tf::fill([COUNT], value)?;
    let (variable, serialized) = (Variable::new(&values)?, tf::io::serialize_tensor(&values)?);
    let checkpoint = Checkpoint::new().with("values", &variable);
    match path.file_name().unwrap().to_str().unwrap() {
        "m.keras" | "m.h5" => model(value)?.save(path),
        "m.weights.h5" => model(value)?.save_weights(path),
        "saved_model" => model(value)?.export(path),
        "checkpoint" => checkpoint.write(path),
        "manager" => CheckpointManager::new(&checkpoint, path, 1)?.save().map(drop),
        "graph.pb" => {
            let graph = tf::Graph::new();
            graph.as_default(|| tf::compat::v1::named(&values, "values"))?;
            graph.as_graph_def()?.write(path)
        }
        "a.npy" => np::save(path, values),
        "a.npz" => np::savez(path, [("values", values)]),
        "a.txt" => np::savetxt(path, values, ()),
        "a.tfrecord" => {
            let mut writer = tf::io::TFRecordWriter::new(path, ())?;
            writer.write(&*serialized.item::<tf::ByteString>()?).and_then(|()| writer.close())
        }
        _ => tf::io::write_file(path.to_str().unwrap(), serialized),
    }
}

fn read(path: &Path) -> Result<Tensor> {
    let (one, variable) = (tf::ones([1, 1], ())?, Variable::new(tf::zeros([COUNT], ()))?);
    let restore =
        |prefix: &Path| Checkpoint::new().with("values", &variable).restore(prefix).and_then(|_| variable.read_value());
    match path.file_name().unwrap().to_str().unwrap() {
        "m.keras" | "m.h5" => keras::models::load_model(path, ())?.get_weights()?.remove(0).into_tensor(),
        "m.weights.h5" => {
            model(0.).and_then(|model| model.load_weights(path, ()).and(model.get_weights()))?.remove(0).into_tensor()
        }
        "saved_model" => tf::saved_model::load(path, ())?.signature("serving_default")?.call(one).into_tensor(),
        "checkpoint" => restore(path),
        "manager" => restore(&tf::train::latest_checkpoint(path)?.expect("a checkpoint is listed")),
        "graph.pb" => {
            tf::Session::new(&tf::Graph::from_graph_def(tf::GraphDef::read(path)?)?).run(["values:0"], ()).into_tensor()
        }
        "a.npy" => np::load(path).into_tensor(),
        "a.npz" => np::load_npz(path)?.get("values").into_tensor(),
        "a.txt" => np::loadtxt(path, ()).into_tensor(),
        "a.tfrecord" => {
            tf::io::parse_tensor(tf::data::TFRecordDataset::new(path, ())?.iter().next().unwrap(), tf::float32)
        }
        _ => tf::io::parse_tensor(tf::io::read_file(path.to_str().unwrap()), tf::float32),
    }
}

/// The value of the one whole save at a path.
fn saved_value(path: &Path) -> f64 {
    let values = numbers(read(path));
    assert_eq!(values, [values[0]; COUNT], "{} mixes two saves", path.display());
    values[0]
}

/// Not a test: what the others run in a process of its own. It saves rising values until it fails or is killed.
#[test]
#[ignore = "the other tests of this file run it"]
fn saving_process() -> Result<()> {
    let Some(path) = std::env::var_os("FERROFLOW_SAVE_TO") else { return Ok(()) };
    (2..2000).try_for_each(|value| save(path.as_ref(), value as f32).map(|()| println!("saved")))
}

/// Saves ones in each way, and hands over the path with a command that would save over it after a shell's `prelude`.
fn for_each_kind(prelude: &str, check: impl Fn(&Path, &mut Command) -> Result<()>) -> Result<()> {
    KINDS.iter().try_for_each(|kind| {
        let (folder, mut command) = (tempfile::tempdir()?, Command::new("sh"));
        let path = folder.path().join(kind);
        save(&path, 1.)?;
        command.args(["-c", &format!("{prelude}; exec \"$0\" --ignored --nocapture --exact faults::saving_process")]);
        check(&path, command.arg(std::env::current_exe()?).env("FERROFLOW_SAVE_TO", &path))
    })
}

#[test]
fn a_full_disk_is_an_error_that_leaves_the_earlier_file_and_no_litter() -> Result<()> {
    // With its signal ignored, a limit on the size of files fails a write just as a full disk does.
    for_each_kind(&format!("trap '' XFSZ; {FEW_BLOCKS}"), |path, command| {
        let listing = || tf::io::gfile::walk(path.parent().unwrap()).map(|listing| format!("{listing:?}"));
        let (before, output) = (listing()?, command.output()?);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(complaint.contains("too large") && !complaint.contains("panicked"), "{}: {complaint}", path.display());
        assert_eq!((saved_value(path), listing()?), (1., before));
        Ok(())
    })
}

#[test]
fn death_in_the_middle_of_a_write_leaves_the_earlier_file() -> Result<()> {
    for_each_kind(FEW_BLOCKS, |path, command| {
        assert!(command.output()?.status.signal().is_some(), "{} was not killed", path.display());
        assert_eq!(saved_value(path), 1.);
        save(path, 5.).map(|()| assert_eq!(saved_value(path), 5.))
    })
}

#[test]
fn a_kill_at_any_moment_leaves_one_whole_save() -> Result<()> {
    for_each_kind("true", |path, command| {
        for microseconds in [0, 700, 2000, 5000] {
            let mut child = command.stdout(Stdio::piped()).spawn()?;
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.is_ok_and(|line| line.ends_with("saved"))));
            // This only spreads the moments; any outcome of the race must pass.
            std::thread::sleep(std::time::Duration::from_micros(microseconds));
            child.kill().and_then(|()| child.wait())?;
            assert!(saved_value(path) >= 2.);
        }
        Ok(())
    })
}
