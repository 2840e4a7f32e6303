//! The subcommands.

mod bench;
mod completions;
mod convert;
mod convert_to_lite;
mod fit;
mod inspect;
mod profiling;
mod run;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Fit(fit::Fit),
    Convert(convert::Convert),
    Bench(bench::Bench),
    Inspect(inspect::Inspect),
    Completions(completions::Completions),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Fit(command) => command.execute(),
            Self::Convert(command) => command.execute(),
            Self::Bench(command) => command.execute(),
            Self::Inspect(command) => command.execute(),
            Self::Completions(command) => command.execute(),
        }
    }
}
