//! Products of `f32` rows with weights that stay in their few bits, and are widened only on their way into registers.
//!
//! A few rows stream through the weights once, in the order in which they are stored, since memory sets their speed. Many
//! rows go through the tiled product, which widens one panel at a time.

mod codes;
mod column_major;
mod row_major;
#[cfg(test)]
mod tests;
mod widen;

use std::ops::Range;

use ferroflow_ir::quantized::{Format, Layout, Rounding};

use crate::integer::{self, Filter};
use crate::scratch::Scratch;

/// The most rows that stream through the weights together.
const FEW_ROWS: usize = 4;

/// The weights of a product, as their [`Layout`] describes them.
#[derive(Clone, Copy)]
pub struct QuantizedMatrix<'a> {
    /// Where each code, scale and zero point is.
    pub layout: Layout,
    /// The lines.
    pub codes: &'a [u8],
    /// With none, each is one.
    pub scales: &'a [f32],
    /// With none, each is zero.
    pub zero_points: &'a [i8],
}

impl<'a> QuantizedMatrix<'a> {
    /// Whether the kernels take a layout: no group may start in the middle of a byte.
    pub fn suits(layout: &Layout) -> bool {
        !layout.is_transposed || layout.groups() <= 1 || (layout.group_len * layout.format.bits()).is_multiple_of(8)
    }

    /// Multiplies the rows of `x` by the weights. With a `rounding`, each row is first rounded to 8 bits.
    pub fn multiply(&self, x: &[f32], rounding: Option<Rounding>, out: &mut [f32]) {
        let Layout { format, k, n, is_transposed, .. } = self.layout;
        let rows = out.len().checked_div(n).unwrap_or(0);
        self.check();
        assert!(
            out.is_empty() || (x.len(), out.len()) == (rows * k, rows * n),
            "the operands do not match the weights"
        );
        let are_plain_bytes = format == Format::Int8 && self.scales.len() == n && self.zero_points.is_empty();
        match rounding {
            _ if out.is_empty() || k == 0 => out.fill(0.),
            Some(rounding) if are_plain_bytes && rows > FEW_ROWS => {
                let filter = Filter::signed(self.codes, is_transposed);
                integer::convolve_dynamic(&integer::pointwise(rows, k, n), x, rounding, filter, self.scales, out);
            }
            Some(rounding) => {
                let mut rounded = Scratch::new(x.len());
                integer::round_rows(x, rows, rounding, &mut rounded);
                self.multiply(&rounded, None, out);
            }
            None if rows > FEW_ROWS => crate::matmul::by_quantized(rows, x, self, out),
            None if is_transposed => column_major::multiply(self, x, out),
            None => row_major::multiply(self, x, out),
        }
    }

    fn check(&self) {
        let (layout, scales) = (&self.layout, self.layout.groups() * self.layout.n);
        let fits = self.codes.len() == layout.lines()[0] * layout.line_bytes()
            && [self.scales.len(), self.zero_points.len()].iter().all(|&len| len == 0 || len == scales);
        assert!(fits && Self::suits(layout), "the weights do not match {layout:?}");
    }

    #[inline(always)]
    fn line(&self, index: usize) -> &'a [u8] {
        let len = self.layout.line_bytes();
        &self.codes[index * len..][..len]
    }

    /// The scale and the zero point at a position among them.
    #[inline(always)]
    fn grid(&self, index: usize) -> (f32, f32) {
        (self.scales.get(index).copied().unwrap_or(1.), self.zero_points.get(index).copied().unwrap_or(0).into())
    }

    /// Each group that has some of `terms`, with those.
    #[inline(always)]
    fn groups(&self, terms: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let len = self.layout.group_len;
        let own = move |group: usize| terms.start.max(group * len)..terms.end.min((group + 1) * len);
        (terms.start / len..terms.end.div_ceil(len)).map(move |group| (group, own(group)))
    }
}
