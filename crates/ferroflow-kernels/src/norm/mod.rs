//! Normalising values by their own statistics, and the gradients of that.

mod groups;
mod rows;

pub use self::groups::{GroupNorm, Moments};
pub use self::rows::RowNorm;

/// Where a norm's gradients go.
pub struct Gradients<'a> {
    /// The input's.
    pub x: &'a mut [f32],
    /// The scale's, and after it the offset's if the norm has one.
    pub weights: &'a mut [f32],
}

#[cfg(test)]
mod tests;
