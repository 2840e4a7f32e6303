//! Reverse-mode differentiation.

mod backprop;
mod custom;
mod gradient;
mod jacobian;
mod recording;
mod sources;
mod tape;
mod trail;

pub(crate) use backprop::backprop;
pub use custom::{custom_gradient, gradient_override_map, register_gradient};
pub use gradient::{Gradient, IndexedSlices};
pub(crate) use recording::{
    Recording, VariableParameter, is_watched, is_watched_now, note_variable_access, record, watch_any,
};
pub use sources::Sources;
pub(crate) use sources::flatten;
pub use tape::{GradientOptions, GradientTape, UnconnectedGradients};
pub(crate) use trail::Trail;
