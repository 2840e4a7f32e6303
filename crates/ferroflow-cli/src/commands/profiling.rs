//! The `--profile` option of `bench` and `fit`.

use ferroflow::profiler::Profile;

/// What the rows of a profile's table are.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Grouping {
    Op,
    Node,
}

impl Grouping {
    pub(super) fn table(self, profile: &Profile) -> String {
        match self {
            Self::Op => format!("{profile}"),
            Self::Node => format!("{profile:#}"),
        }
    }
}
