//! What a product does to each tile of its result while it is still in registers.

/// The last step of an [`Epilogue`]. NaN passes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// The value itself.
    #[default]
    None,
    /// `max(x, 0)`.
    Relu,
    /// `min(max(x, 0), 6)`.
    Relu6,
}

impl Activation {
    /// The bounds that it clamps to, if any.
    pub(crate) fn bounds(self) -> Option<(f32, f32)> {
        match self {
            Self::None => None,
            Self::Relu => Some((0., f32::INFINITY)),
            Self::Relu6 => Some((0., 6.)),
        }
    }
}

/// `activation(product + bias + residual)`. The default changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column or output channel.
    pub bias: Option<&'a [f32]>,
    /// One value for each element of the output.
    pub residual: Option<&'a [f32]>,
    /// What follows the additions.
    pub activation: Activation,
}

impl Epilogue<'_> {
    /// The naive twin, which also finishes products that have no terms.
    pub(crate) fn apply(&self, columns: usize, out: &mut [f32]) {
        for (i, out) in out.iter_mut().enumerate() {
            *out += self.bias.map_or(0., |bias| bias[i % columns]);
            *out += self.residual.map_or(0., |residual| residual[i]);
            *out = self.activation.bounds().map_or(*out, |(low, high)| out.clamp(low, high));
        }
    }
}
