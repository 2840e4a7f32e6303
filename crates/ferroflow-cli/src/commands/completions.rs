//! `ferroflow completions`.

use std::io::Write;

use clap::CommandFactory;

/// Print a script that completes this command in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(ferroflow completions bash)")]
pub struct Completions {
    /// The shell to write it for
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn execute(self) -> anyhow::Result<()> {
        // The generator panics if a write fails, as one into a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "ferroflow", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
