//! What a product does to its result while that is still in registers, or in the cache.

use super::RowMap;

/// The part of an [`Epilogue`] that is simple enough for a register tile. NaN passes through.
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

/// `map(activation(product + bias + residual))`. The default changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column or output channel.
    pub bias: Option<&'a [f32]>,
    /// One value for each element of the output.
    pub residual: Option<&'a [f32]>,
    /// What follows the additions.
    pub activation: Activation,
    /// Any further elementwise work.
    pub map: Option<RowMap<'a>>,
}

impl Epilogue<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self { bias: None, residual: None, activation: Activation::None, map: None })
    }

    /// Panics unless the bias and the residual fit a result of `len` elements.
    pub(crate) fn check(&self, columns: usize, len: usize) {
        assert!(self.bias.is_none_or(|bias| bias.len() == columns), "the bias does not match the output");
        assert!(self.residual.is_none_or(|residual| residual.len() == len), "the residual does not match the output");
    }

    /// The epilogue of a part of the result, which is `len` elements from `first_row` on.
    pub(crate) fn of_rows(&self, first_row: usize, columns: usize, len: usize) -> Self {
        let residual = self.residual.map(|whole| &whole[first_row * columns..][..len]);
        let map = self.map.map(|map| RowMap { first_row: map.first_row + first_row, ..map });
        Self { residual, map, ..*self }
    }

    /// Finishes a whole result, such as that of a product that has no terms.
    pub(crate) fn apply(&self, columns: usize, out: &mut [f32]) {
        for (i, out) in out.iter_mut().enumerate() {
            *out += self.bias.map_or(0., |bias| bias[i % columns]);
            *out += self.residual.map_or(0., |residual| residual[i]);
            *out = self.activation.bounds().map_or(*out, |(low, high)| out.clamp(low, high));
        }
        self.map.inspect(|map| map.apply_to_all(columns, out));
    }

    /// The naive twin.
    #[cfg(test)]
    pub(crate) fn naive(&self, columns: usize, out: &mut [f32]) {
        Self { map: None, ..*self }.apply(columns, out);
        self.map.inspect(|map| map.naive(columns, out));
    }
}
