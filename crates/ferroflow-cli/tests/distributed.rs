//! `fit --distributed` under a real `mpirun`. Run with `--include-ignored` where Open MPI is installed.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, np};
use serde_json::Value;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const FERROFLOW: &str = env!("CARGO_BIN_EXE_ferroflow");
const FIT: &str = "fit model.keras --data data.npz --seed 5 --threads 1";

/// A folder with `model.keras`, and `data.npz` of so many rows.
struct Job(tempfile::TempDir);

impl Job {
    fn new(rows: usize) -> Result<Self> {
        let job = Self(tempfile::tempdir()?);
        keras::utils::set_random_seed(1);
        let hidden = Dense::new(8).activation("tanh").kernel_regularizer("l2");
        let layers = (Embedding::new(10, 4), Flatten::new(), hidden, Dense::new(1).activation("sigmoid"));
        let mut model =
            keras::sequential![keras::Input::new([3]).dtype(tf::int32), layers.0, layers.1, layers.2, layers.3]?;
        model.compile(
            keras::optimizers::Adam::new().global_clipnorm(0.1),
            "binary_crossentropy",
            ["accuracy", "AUC"],
        )?;
        model.save(job.path("model.keras"))?;
        let x = tf::cast((tf::abs(tf::random::normal([rows, 3], ()))? * 100 % 10).eval(), tf::int32)?;
        np::savez(job.path("data.npz"), [("y", (tf::reduce_sum(&x, 1)? % 2).eval()?), ("x", x)])?;
        Ok(job)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// One rank for each line of arguments.
    fn mpirun(&self, lines: &[&str]) -> Command {
        let mut command = Command::new("mpirun");
        command.args(["--oversubscribe", "--timeout", "300", "--mca", "btl", "self,vader"]).current_dir(&self.0);
        command.envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")));
        let ranks = lines
            .iter()
            .map(|line| [vec!["-n", "1", FERROFLOW], line.split(' ').collect(), vec!["--distributed"]].concat());
        command.args(Vec::from_iter(ranks).join(&":"));
        command
    }

    fn alone(&self, line: &str) -> Command {
        let mut command = Command::new(FERROFLOW);
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    fn history(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.path(name))?)?)
    }

    fn assert_same_weights(&self, first: &str, second: &str) -> Result {
        let weights = |name| keras::models::load_model(self.path(name), ()).map(|model| model.weights());
        for (first, second) in weights(first)?.iter().zip(weights(second)?) {
            let difference = tf::reduce_max(tf::abs(first - &second), ())?.item::<f32>()?;
            assert!(difference < 1e-5, "{} differs by {difference}", first.name());
        }
        Ok(())
    }
}

#[track_caller]
fn succeeds(mut command: Command) -> Result<String> {
    let output = command.output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
#[ignore = "needs Open MPI"]
fn two_ranks_train_as_one_process_with_twice_the_batch() -> Result {
    // The last step is whole, uneven, or leaves a rank idle; and in the smallest one rank never has a batch.
    for rows in [40, 37, 33, 4] {
        let job = Job::new(rows)?;
        let fit = format!("{FIT} --epochs 3 --validation-split 0.2");
        succeeds(job.alone(&format!("{fit} --batch-size 8 --save one.keras --history one.json")))?;
        let line = format!("{fit} --batch-size 4 --save two.keras --history two.json");
        let printed = succeeds(job.mpirun(&[&line, &line]))?;
        assert_eq!(printed.matches("Epoch 3/3").count(), 1, "{printed}");
        job.assert_same_weights("one.keras", "two.keras")?;
        let (one, two) = (job.history("one.json")?, job.history("two.json")?);
        for key in ["loss", "accuracy", "AUC", "val_loss", "val_accuracy"] {
            let [one, two] = [&one, &two].map(|history| history[key][2].as_f64().expect(key));
            assert!((one - two).abs() < 1e-4, "{key} of {rows} rows: {one} and {two}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI and a GPU"]
fn two_ranks_on_a_gpu_train_as_one_process_on_the_cpu() -> Result {
    let job = Job::new(33)?;
    succeeds(job.alone(&format!("{FIT} --epochs 2 --batch-size 8 --save one.keras")))?;
    let line = format!("{FIT} --epochs 2 --batch-size 4 --save two.keras --device gpu");
    succeeds(job.mpirun(&[&line, &line]))?;
    job.assert_same_weights("one.keras", "two.keras")
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_fails_or_differs_ends_the_job_with_its_message() -> Result {
    let job = Job::new(16)?;
    let mut other = keras::sequential![keras::Input::new([3]), Dense::new(1)]?;
    other.compile("sgd", "mse", ())?;
    other.save(job.path("other.keras"))?;
    for (line, words) in
        [("fit model.keras --data lost.npz", "lost.npz"), ("fit other.keras --data data.npz", "out of step")]
    {
        let output = job.mpirun(&[FIT, line]).output()?;
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(words), "{message}");
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Open MPI"]
fn a_job_whose_rank_was_killed_resumes_from_its_backup() -> Result {
    let job = Job::new(24)?;
    let line = |epochs: usize| {
        format!("{FIT} --batch-size 4 --epochs {epochs} --backup-dir backup --save two.keras --history two.json")
    };
    let mut mpirun =
        job.mpirun(&[&line(1_000_000), &line(1_000_000)]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut printed = BufReader::new(mpirun.stdout.take().ok_or("no output")?).lines().map_while(std::io::Result::ok);
    assert!(printed.any(|line| line.starts_with("Epoch 3/")));
    let ranks = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", mpirun.id()))?;
    succeeds({
        let mut kill = Command::new("sh");
        kill.args(["-c", &format!("kill -KILL {}", ranks.split_whitespace().last().ok_or("no rank")?)]);
        kill
    })?;
    let begun = 3 + printed.filter(|line| line.starts_with("Epoch ")).count();
    assert!(!mpirun.wait()?.success() && !job.path("two.keras").exists());

    let epochs = begun + 2;
    let resumed = succeeds(job.mpirun(&[&line(epochs), &line(epochs)]))?.matches("Epoch ").count();
    assert_eq!(job.history("two.json")?["loss"].as_array().map(Vec::len), Some(epochs));
    assert!((2..epochs).contains(&resumed), "{resumed} of {epochs} epochs were left");
    succeeds(job.alone(&format!("{FIT} --batch-size 8 --epochs {epochs} --save one.keras")))?;
    job.assert_same_weights("one.keras", "two.keras")
}

#[test]
fn without_open_mpi_the_error_says_what_to_do() -> Result {
    let output =
        Job::new(4)?.alone(&format!("{FIT} --distributed")).env("FERROFLOW_LIBMPI", "/no/libmpi.so").output()?;
    assert!(output.status.code() == Some(1) && String::from_utf8(output.stderr)?.contains("install it"));
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn another_mpis_launcher_is_an_error() -> Result {
    let job = Job::new(4)?;
    // What MPICH's mpiexec tells the first of two processes.
    let output = job.alone(&format!("{FIT} --distributed")).envs([("PMI_RANK", "0"), ("PMI_SIZE", "2")]).output()?;
    assert!(output.status.code() == Some(1) && String::from_utf8(output.stderr)?.contains("Open MPI's mpirun"));
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_shared_dataset_must_shuffle_alike() -> Result {
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_none() {
        let mut ranks = Job::new(1)?.mpirun(&[]);
        ranks.current_dir(".").args(["-n", "2"]).arg(std::env::current_exe()?);
        assert!(ranks.args(["--ignored", "a_shared_dataset_must_shuffle_alike"]).status()?.success());
        return Ok(());
    }
    let strategy = keras::distribute::Strategy::mpi()?;
    let mut model = keras::sequential![keras::Input::new([1]), Dense::new(1)]?;
    model.compile("sgd", "mse", ())?;
    let rows = tf::data::Dataset::from_tensor_slices((tf::ones([8, 1], ())?, tf::ones([8, 1], ())?))?;
    let options = || keras::Fit::new().verbose(0).strategy(&strategy);
    model.fit_dataset(rows.shuffle(8, 3).batch(2, ()), options())?;
    let error = model.fit_dataset(rows.shuffle(8, ()).batch(2, ()), options()).unwrap_err();
    assert!(error.to_string().contains("one seed"), "{error}");
    Ok(())
}
