//! What a layer is, and how one is built and called.

mod build;
mod call;
mod context;
pub(crate) mod dtypes;
mod handle;
mod input;
mod invoke;
mod layer;
pub(crate) mod naming;
pub(crate) mod notes;
mod precision;
pub(crate) mod ragged;
mod revision;
mod shared;
pub(crate) mod symbolic;

pub use build::{BuildContext, Weight};
pub(crate) use build::{WeightRules, built, path_of};
pub(crate) use call::Argument;
pub use call::Call;
pub use context::CallContext;
pub(crate) use context::Scope;
pub(crate) use dtypes::{DtypeRule, dtype_rule};
pub use handle::AnyLayer;
pub use input::Input;
pub(crate) use input::InputLayer;
pub(crate) use invoke::add_activity_penalty;
pub use layer::Layer;
pub(crate) use precision::{Precision, precision};
pub(crate) use ragged::{RaggedRule, ragged_rule};
pub(crate) use revision::Revisions;
pub use shared::Shared;
