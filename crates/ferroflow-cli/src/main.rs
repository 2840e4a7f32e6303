//! The `ferroflow` command: its arguments and its exit status.

mod commands;
mod inputs;
mod models;
mod results;

use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;

/// Runs, trains, converts, times and inspects TensorFlow and Keras models, without Python.
#[derive(Parser)]
#[command(name = "ferroflow", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    /// How many threads to compute on [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

fn main() -> ExitCode {
    let Cli { command, threads } = Cli::parse();
    if let Some(threads) = threads {
        ferroflow::config::threading::set_intra_op_parallelism_threads(threads.get());
    }
    match command.execute() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            writeln!(std::io::stderr(), "error: {error:#}").ok();
            ExitCode::FAILURE
        }
    }
}
