//! Reverse-mode differentiation. Dispatch [records](crate::dispatch::recording) the ops; this walks them backwards.

mod backprop;
mod registered;
mod sources;
mod tape;

pub use backprop::backprop;
pub(crate) use backprop::check_fit;
pub use registered::{gradient_override_map, register_gradient};
pub use sources::Sources;
pub use sources::flatten;
pub(crate) use tape::value_of;
pub use tape::{GradientOptions, GradientTape, UnconnectedGradients};

pub(crate) use crate::dispatch::recording::{VariableParameter, is_watched_now, watch_any};
