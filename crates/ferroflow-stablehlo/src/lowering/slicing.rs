//! Cutting a block out of a tensor, writing one into it, and padding it.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, ensure};

use super::scope::Call;
use super::sizes::{self, all_known, fixed, known, vector};

fn strided(x: &Tensor, starts: &[Tensor], ends: &[Tensor], strides: &[Tensor]) -> Result<Tensor> {
    op("StridedSlice").input(x).inputs([starts, ends, strides].map(vector)).output()
}

/// `x[start..end]` in steps along one axis. As in Python, bounds past the end are cut back.
pub(super) fn along(x: &Tensor, axis: usize, start: &Tensor, end: &Tensor, stride: &Tensor) -> Result<Tensor> {
    let after = |filler: i32, last: &Tensor| -> Result<Tensor> {
        vector(&[vec![fixed(filler)?; axis], vec![last.clone()]].concat())
    };
    let bounds = [after(0, start), after(i32::MAX, end), after(1, stride)];
    op("StridedSlice").input(x).inputs(bounds).output()
}

pub(super) fn slice(call: &Call) -> Result<Tensor> {
    let rank = call.value(0)?.rank()?;
    let starts = call.sizes(1, "start_indices", rank)?;
    let ends = call.sizes(2, "limit_indices", rank)?;
    strided(&call.tensor(0)?, &starts, &ends, &call.sizes(3, "strides", rank)?)
}

/// An index as int32, moved into `0..=last`.
pub(super) fn clamped(index: &Tensor, last: &Tensor) -> Result<Tensor> {
    let wide = if index.dtype() == DType::Int32 { index.clone() } else { tf::saturate_cast(index, DType::Int32)? };
    tf::maximum(tf::minimum(wide, last), 0)
}

/// The operands from `first` on as the corner of a block of these sizes, which is moved so that the block lies in `x`.
fn corner(call: &Call, first: usize, x: &Tensor, block: &[Tensor]) -> Result<Vec<Tensor>> {
    let sizes = sizes::sizes(x)?;
    let fits = block.len() == sizes.len() && call.operands.len() == first + sizes.len();
    ensure!(fits, "it needs a start and a size for each axis of {}", x.spec());
    let start = |axis: usize| clamped(&call.tensor(first + axis)?, &tf::subtract(&sizes[axis], &block[axis])?);
    (0..sizes.len()).map(start).collect()
}

pub(super) fn dynamic_slice(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let block = sizes::all_fixed(&call.integers("slice_sizes")?)?;
    tf::slice(&x, vector(&corner(call, 1, &x, &block)?), vector(&block))
}

pub(super) fn dynamic_update_slice(call: &Call) -> Result<Tensor> {
    let (x, update) = (call.tensor(0)?, call.tensor(1)?);
    let block = sizes::sizes(&update)?;
    let starts = vector(&corner(call, 2, &x, &block)?)?;
    let ends = tf::add(&starts, vector(&block))?;
    let strides = vector(&vec![fixed(1)?; block.len()])?;
    op("TensorStridedSliceUpdate").inputs([x, starts, ends, strides, update]).output()
}

/// What is added along one axis. A negative amount at an end cuts.
#[derive(Clone)]
pub(super) struct Padding {
    pub before: Tensor,
    pub after: Tensor,
    /// Between each two elements.
    pub interior: Tensor,
}

impl Padding {
    pub fn none() -> Result<Self> {
        Ok(Self { before: fixed(0)?, after: fixed(0)?, interior: fixed(0)? })
    }

    /// From the amounts before and after each axis in turn, and the distances at which its elements are to lie.
    pub fn each(amounts: &[Tensor], dilations: &[Tensor]) -> Result<Vec<Self>> {
        let padding = |([before, after], dilation): (&[Tensor; 2], &Tensor)| {
            let interior = known(dilation).map_or_else(|| tf::subtract(dilation, 1), |dilation| fixed(dilation - 1))?;
            Ok(Self { before: before.clone(), after: after.clone(), interior })
        };
        amounts.as_chunks().0.iter().zip(dilations).map(padding).collect()
    }

    /// The amounts before, after and between, if they are known.
    pub fn known(&self) -> Option<[i64; 3]> {
        Some([known(&self.before)?, known(&self.after)?, known(&self.interior)?])
    }
}

pub(super) fn pad(call: &Call) -> Result<Tensor> {
    let rank = call.value(0)?.rank()?;
    let before = call.sizes(2, "edge_padding_low", rank)?;
    let after = call.sizes(3, "edge_padding_high", rank)?;
    let interior = call.sizes(4, "interior_padding", rank)?;
    let axes = before.into_iter().zip(after).zip(interior);
    let paddings = Vec::from_iter(axes.map(|((before, after), interior)| Padding { before, after, interior }));
    padded(&call.tensor(0)?, &call.tensor(1)?, &paddings)
}

pub(super) fn padded(x: &Tensor, filler: &Tensor, paddings: &[Padding]) -> Result<Tensor> {
    ensure!(x.rank() == Some(paddings.len()), "{} paddings do not fit {}", paddings.len(), x.spec());
    let mut x = x.clone();
    for (axis, padding) in paddings.iter().enumerate().filter(|(_, padding)| known(&padding.interior) != Some(0)) {
        x = spaced(&x, filler, axis, &padding.interior)?;
    }
    let amounts = Vec::from_iter(paddings.iter().flat_map(|padding| [padding.before.clone(), padding.after.clone()]));
    if all_known(&amounts).is_some_and(|amounts| amounts.iter().all(|&amount| amount >= 0)) {
        return with_edges(&x, filler, &amounts);
    }
    let added = amounts.iter().map(|amount| tf::maximum(amount, 0)).collect::<Result<Vec<_>>>()?;
    let grown = with_edges(&x, filler, &added)?;
    let cuts = tf::reshape(tf::subtract(vector(&added), vector(&amounts)), [-1, 2])?;
    let kept = tf::subtract(tf::shape(&grown, ()), tf::reduce_sum(&cuts, 1))?;
    tf::slice(grown, cuts.slice(":, 0"), kept)
}

/// Adds the amounts before and after each axis in turn.
fn with_edges(x: &Tensor, filler: &Tensor, amounts: &[Tensor]) -> Result<Tensor> {
    if amounts.iter().all(|amount| known(amount) == Some(0)) {
        return Ok(x.clone());
    }
    let pairs = tf::reshape(vector(amounts), [-1, 2])?;
    let is_zero = filler.as_bytes().is_ok_and(|bytes| bytes.iter().all(|&byte| byte == 0));
    if is_zero { op("Pad").inputs([x, &pairs]).output() } else { op("PadV2").inputs([x, &pairs, filler]).output() }
}

/// Puts `gap` fillers between each two elements along an axis.
fn spaced(x: &Tensor, filler: &Tensor, axis: usize, gap: &Tensor) -> Result<Tensor> {
    let mut sizes = sizes::sizes(x)?;
    let mut amounts = vec![fixed(0)?; 2 * (sizes.len() + 1)];
    amounts[2 * (axis + 1) + 1] = gap.clone();
    let followed = with_edges(&tf::expand_dims(x, fixed(axis + 1))?, filler, &amounts)?;

    sizes[axis] = tf::multiply(&sizes[axis], tf::add(gap, 1))?;
    let without_last_gap = tf::maximum(tf::subtract(&sizes[axis], gap), 0)?;
    along(&tf::reshape(followed, vector(&sizes))?, axis, &fixed(0)?, &without_last_gap, &fixed(1)?)
}
