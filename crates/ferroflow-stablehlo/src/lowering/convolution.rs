//! Convolutions with their axes in any order, and the batch norm that may follow one.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, Result, Tensor, TensorSpec, ensure, math};

use super::scope::Call;
use super::sizes::{self, axis_vector, fixed, permuted, unpermuted, vector};
use super::slicing::{Padding, along, padded};
use crate::module::Operation;

/// A convolution as TensorFlow lays one out: the channels last, and two or three spatial axes.
struct Convolution {
    input: Tensor,
    filter: Tensor,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    paddings: Vec<Padding>,
    groups: i64,
}

pub(super) fn limitation(operation: &Operation, result: &TensorSpec) -> Option<&'static str> {
    if result.shape().rank() > Some(5) {
        return Some("over more than three axes");
    }
    (operation.attributes.integer("batch_group_count").ok()? != 1).then_some("with groups in the batch")
}

pub(super) fn convolution(call: &Call) -> Result<Tensor> {
    let rank = call.value(0)?.rank()?;
    ensure!((2..=5).contains(&rank) && call.integer("batch_group_count")? == 1, "its input does not suit its result");
    let spatial_count = rank - 2;
    let axis = |name: &str| call.axis(name, rank).map(|axis| vec![axis]);
    let channels_last = |of: &str| -> Result<Vec<usize>> {
        let spatial = call.axes(&format!("{of}_spatial_dimensions"), rank)?;
        Ok([axis(&format!("{of}_batch_dimension"))?, spatial, axis(&format!("{of}_feature_dimension"))?].concat())
    };
    let filter_channels = [axis("kernel_input_feature_dimension")?, axis("kernel_output_feature_dimension")?].concat();
    let filter_order = [call.axes("kernel_spatial_dimensions", rank)?, filter_channels].concat();
    let per_axis = |name: &str| {
        let numbers = call.integers(name)?;
        ensure!(numbers.len() == spatial_count, "{name} must hold {spatial_count} numbers, not {numbers:?}");
        Ok::<_, tf::Error>(numbers)
    };

    let dtype = call.result()?.dtype();
    let mut filter = permuted(&tf::cast(call.tensor(1), dtype)?, &filter_order)?;
    let reversal = per_axis("window_reversal")?;
    let reversed_axes = Vec::from_iter((0..spatial_count).filter(|&axis| reversal[axis] != 0));
    if !reversed_axes.is_empty() {
        filter = tf::reverse(filter, axis_vector(&reversed_axes))?;
    }
    let input_dilations = sizes::all_fixed(&per_axis("lhs_dilation")?)?;
    let mut convolution = Convolution {
        input: permuted(&tf::cast(call.tensor(0), dtype)?, &channels_last("input")?)?,
        filter,
        strides: per_axis("window_strides")?,
        dilations: per_axis("rhs_dilation")?,
        paddings: Padding::each(&call.sizes(2, "padding", 2 * spatial_count)?, &input_dilations)?,
        groups: call.integer("feature_group_count")?,
    };
    // TensorFlow refuses a window that is larger than its input, where JAX gives an empty result. So the input is padded
    // along such an axis, and all that this gives is cut off again.
    let (output_order, result) = (channels_last("output")?, call.result()?.shape());
    let is_empty = |axis: &usize| output_order.get(axis + 1).is_some_and(|&place| result.get(place as i64) == Some(0));
    let empty_axes = Vec::from_iter((0..spatial_count).filter(is_empty));
    for &axis in &empty_axes {
        let span = tf::multiply(sizes::size(&convolution.filter, axis), fixed(convolution.dilations[axis]))?;
        convolution.paddings[axis] = Padding { after: span, ..Padding::none()? };
    }
    let cut = |y: Tensor, axis: &usize| along(&y, axis + 1, &fixed(0)?, &fixed(0)?, &fixed(1)?);
    unpermuted(&empty_axes.iter().try_fold(convolution.run()?, cut)?, &output_order)
}

/// A number for each spatial axis, with `filler` for the batch and the channels.
fn framed<T: Clone>(spatial: &[T], filler: T) -> Vec<T> {
    [std::slice::from_ref(&filler), spatial, std::slice::from_ref(&filler)].concat()
}

impl Convolution {
    fn run(mut self) -> Result<Tensor> {
        if self.strides.len() < 2 {
            self.input = tf::expand_dims(self.input, 1)?;
            self.filter = tf::expand_dims(self.filter, 0)?;
            self.strides.insert(0, 1);
            self.dilations.insert(0, 1);
            self.paddings.insert(0, Padding::none()?);
            return tf::squeeze(self.run(), [1]);
        }
        let known_paddings: Option<Vec<_>> = self.paddings.iter().map(Padding::known).collect();
        let planar_paddings = known_paddings.filter(|paddings| paddings.len() == 2).unwrap_or_default();
        if let Some(result) = self.as_transposed(&planar_paddings) {
            return result;
        }
        let is_plain = |&[before, after, interior]: &[i64; 3]| before >= 0 && after >= 0 && interior == 0;
        let call =
            op(self.op_name()).attr("strides", framed(&self.strides, 1)).attr("dilations", framed(&self.dilations, 1));
        let call = if !planar_paddings.is_empty() && planar_paddings.iter().all(is_plain) {
            let amounts = Vec::from_iter(planar_paddings.iter().map(|&[before, after, _]| [before, after]));
            call.input(&self.input)
                .attr("padding", "EXPLICIT")
                .attr("explicit_paddings", framed(&amounts, [0; 2]).concat())
        } else {
            let zero = tf::cast(0, self.input.dtype())?;
            call.input(padded(&self.input, &zero, &framed(&self.paddings, Padding::none()?))).attr("padding", "VALID")
        };
        call.input(self.filter_for_op()).output()
    }

    /// Whether each channel is a group, in a way that TensorFlow's depthwise op allows.
    fn is_depthwise(&self) -> bool {
        let is_square = matches!(self.strides[..], [down, across] if down == across);
        self.groups > 1 && self.filter.shape().get(2) == Some(1) && is_square && self.input.dtype().is_floating()
    }

    fn op_name(&self) -> &'static str {
        match self.strides.len() {
            2 if self.is_depthwise() => "DepthwiseConv2dNative",
            2 => "Conv2D",
            _ => "Conv3D",
        }
    }

    fn filter_for_op(&self) -> Result<Tensor> {
        if !self.is_depthwise() {
            return Ok(self.filter.clone());
        }
        let sizes = [sizes::size(&self.filter, 0)?, sizes::size(&self.filter, 1)?, fixed(self.groups)?, fixed(-1)?];
        tf::reshape(&self.filter, vector(&sizes))
    }

    /// A convolution of an input that is spread out is a transposed one, which need not multiply the zeros between.
    fn as_transposed(&self, paddings: &[[i64; 3]]) -> Option<Result<Tensor>> {
        let is_spread = paddings.iter().any(|&[_, _, interior]| interior > 0);
        let is_dense = self.strides.iter().chain(&self.dilations).all(|&step| step == 1) && self.groups == 1;
        (is_spread && is_dense).then_some(())?;

        let (mut amounts, mut strides, mut growths) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, &[before, after, interior]) in paddings.iter().enumerate() {
            let reach = self.filter.shape().get(axis as i64)? as i64 - 1;
            (before <= reach && after <= reach + interior).then_some(())?;
            amounts.push([reach - before, (reach - after).max(0)]);
            strides.push(interior + 1);
            growths.push(before + after - reach - interior);
        }
        let run = || {
            let mut sizes = sizes::sizes(&self.input)?;
            for axis in 0..2 {
                sizes[axis + 1] = tf::add(tf::multiply(&sizes[axis + 1], fixed(strides[axis])), fixed(growths[axis]))?;
            }
            sizes[3] = sizes::size(&self.filter, 3)?;
            let filter = tf::transpose(tf::reverse(&self.filter, [0, 1]), [0, 1, 3, 2])?;
            let call = op("Conv2DBackpropInput").input(vector(&sizes)).inputs([&filter, &self.input]);
            let call = call.attr("padding", "EXPLICIT").attr("explicit_paddings", framed(&amounts, [0; 2]).concat());
            call.attr("strides", framed(&strides, 1)).output()
        };
        Some(run())
    }
}

/// The operands are the tensor, and a scale, an offset, a mean and a variance for each channel.
pub(super) fn batch_norm(call: &Call) -> Result<Tensor> {
    let rank = call.value(0)?.rank()?;
    let axes_after = rank - call.axis("feature_index", rank)? - 1;
    let per_channel = |index: usize| (0..axes_after).try_fold(call.tensor(index)?, |x, _| tf::expand_dims(x, -1));
    let gain = tf::multiply(per_channel(1), math::rsqrt(tf::add(per_channel(4), call.float("epsilon")?)))?;
    let shift = tf::subtract(per_channel(2), tf::multiply(per_channel(3), &gain))?;
    tf::add(tf::multiply(call.tensor(0), gain), shift)
}
