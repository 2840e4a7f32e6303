//! The `ferroflow` command: its arguments and its exit status.
//!
//! This is a library only so that its readers can be fuzzed. It has no stable API.

mod batches;
mod collisions;
mod commands;
mod device;
mod inputs;
mod messages;
mod results;
mod schema;
mod selection;
mod signals;

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
#[doc(hidden)]
pub use inputs::fuzzing;

/// Runs, trains, converts, times and inspects TensorFlow and Keras models, without Python.
#[derive(Parser)]
#[command(name = "ferroflow", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    /// How many threads to compute on [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Map big weights from the model's file rather than read them. Nothing may write to that file until the command ends
    #[arg(long, global = true)]
    map_weights: bool,

    /// TensorFlow's C library, which runs ops that have no native kernel [default: $FERROFLOW_LIBTENSORFLOW]
    #[arg(long, global = true, value_name = "FILE")]
    libtensorflow: Option<std::path::PathBuf>,

    /// Where to compute: CPU, GPU or GPU:N, or with TensorFlow's library TF_CPU or TF_GPU:N [default: $FERROFLOW_DEVICE, or CPU]
    #[arg(long, global = true, value_name = "NAME")]
    device: Option<String>,
}

impl Cli {
    fn execute(self) -> anyhow::Result<()> {
        ferroflow::config::set_map_weights(self.map_weights);
        if let Some(threads) = self.threads {
            ferroflow::config::threading::set_intra_op_parallelism_threads(threads.get());
        }
        self.libtensorflow.iter().try_for_each(ferroflow::config::load_libtensorflow)?;
        device::choosing(self.device, || self.command.execute())
    }
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    messages::show_logs();
    match Cli::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            messages::show_failure(&error);
            ExitCode::FAILURE
        }
    }
}
