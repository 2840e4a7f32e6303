//! Adam's update.

/// `m += (g - m) * momentum_rate`, `v += (g² - v) * velocity_rate`, and `weights -= m * rate / (sqrt(v) + epsilon)`.
///
/// Where a gradient is a list of rows, they are squared before those that repeat are added up, as in Keras, and the averages
/// of all other rows decay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    /// The share of the gradient's average that a step replaces: `1 - beta_1`.
    pub momentum_rate: f32,
    /// The same for its square: `1 - beta_2`.
    pub velocity_rate: f32,
    /// What keeps the division finite. It is positive.
    pub epsilon: f32,
}
