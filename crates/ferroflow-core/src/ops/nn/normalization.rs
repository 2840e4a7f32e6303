//! Batch normalization and local response normalization, as formulas of other ops.

use super::bias::other_axes;
use super::sliding::{FORMAT_2D, Layout};
use crate::dispatch::Op;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let any_format = "data_format: one of NHWC NCHW NDHWC NCDHW = 'NHWC'";
    let batch_norms = [
        batch_norm_ops(
            ["FusedBatchNorm", "FusedBatchNormGrad"],
            [
                "(x: T, scale: T, offset: T, mean: T, variance: T)
                    -> (y: T, batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T)",
                "(y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T)
                    -> (x_backprop: T, scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T)",
            ],
            ["T in float32", FORMAT_2D],
        ),
        batch_norm_ops(
            ["FusedBatchNormV2", "FusedBatchNormGradV2"],
            [
                "(x: T, scale: U, offset: U, mean: U, variance: U)
                    -> (y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U)",
                "(y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U)
                    -> (x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U)",
            ],
            ["T in float32 | halves; U in float32", FORMAT_2D],
        ),
        batch_norm_ops(
            ["FusedBatchNormV3", "FusedBatchNormGradV3"],
            [
                "(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, batch_mean: U, batch_variance: U,
                    reserve_space_1: U, reserve_space_2: U, reserve_space_3: U)",
                "(y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U)
                    -> (x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U)",
            ],
            ["T in float32 | halves; U in float32", any_format],
        ),
    ];
    let lrn = |name, signature| {
        OpDef::new(name, signature)
            .attrs("depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; T in floats = float32")
            .shape(|args| {
                ensure!(
                    args.int("depth_radius") >= 0,
                    "depth_radius must not be negative: {}",
                    args.int("depth_radius")
                );
                args.ranked::<4>(0)?;
                Ok(args.same_shape(0..args.inputs.len())?.merge_with(&TensorShape::of_rank(4))?)
            })
    };
    let lrns = [
        lrn("LRN", "(input: T) -> (output: T)")
            .composed(|call| (call.input(0) * math::pow(lrn_base(call, call.input(0)), -call.float("beta"))).eval())
            .gradient(0, |of, grad| op("LRNGrad").inputs([grad, of.input(0), of.output(0)]).attrs_of(of.op()).output()),
        lrn("LRNGrad", "(input_grads: T, input_image: T, output_image: T) -> (output: T)")
            .composed(|call| lrn_backward(call, call.inputs))
            .gradients(|of, grads| differentiate(of, grads, |inputs| lrn_backward(of.op(), inputs))),
    ];
    batch_norms.into_iter().flatten().chain(lrns).collect()
}

/// The gradients of an op's first three inputs, by differentiating a formula for its first outputs.
fn differentiate(
    of: &Operation,
    grads: &[Gradient],
    formula: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Gradient>> {
    // Copies keep an input that is given twice, or is a gradient too, apart from its other uses.
    let inputs = of.inputs().iter().map(tf::identity).collect::<Result<Vec<_>>>()?;
    let tape = tf::GradientTape::new();
    inputs[..3].iter().try_for_each(|input| tape.watch(input))?;
    let mut target = Tensor::zeros(DType::Float64, &[])?;
    for (output, grad) in formula(&inputs)?.iter().zip(grads).filter(|(_, grad)| !grad.is_none()) {
        let weighted = math::reduce_sum(output * tf::cast(grad, output.dtype()), ());
        target = math::add(target, tf::cast(weighted, DType::Float64))?;
    }
    Ok(tape.gradient(&target, [&inputs[0], &inputs[1], &inputs[2]])?.into())
}

/// The sum over each channel's neighbours, as a product with a band of ones.
fn neighbour_sum(op: &Op, x: impl IntoTensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    let channels = tf::shape(&x, DType::Int64)?.slice(s![-1])?;
    let radius = math::minimum(&channels, op.int("depth_radius"))?;
    tf::matmul(&x, tf::linalg::band_part(tf::ones([&channels, &channels], x.dtype()), &radius, &radius), ())
}

fn lrn_base(op: &Op, x: &Tensor) -> Result<Tensor> {
    (neighbour_sum(op, math::square(x))? * op.float("alpha") + op.float("bias")).eval()
}

fn lrn_backward(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (dy, x, y, beta) = (&inputs[0], &inputs[1], &inputs[2], op.float("beta"));
    let base = lrn_base(op, x)?;
    let through_base = x * neighbour_sum(op, dy * y / &base) * (2.0 * op.float("alpha") * beta);
    Ok(vec![(dy * math::pow(&base, -beta) - through_base).eval()?])
}

/// Moves between whole inputs and one value for each channel.
struct Channels {
    axes: Vec<i64>,
    /// The shape in which a vector broadcasts against the input.
    shape: Vec<i64>,
}

impl Channels {
    fn of(op: &Op) -> Self {
        let (layout, rank) = (Layout::of(op), op.text("data_format").len());
        let shape =
            (layout.channel_axis(rank)..rank).map(|axis| if axis == layout.channel_axis(rank) { -1 } else { 1 });
        Self { axes: other_axes(layout, rank), shape: shape.collect() }
    }

    fn spread(&self, vector: impl IntoTensor) -> Result<Tensor> {
        tf::reshape(vector, &self.shape)
    }

    fn sum(&self, x: impl IntoTensor) -> Result<Tensor> {
        math::reduce_sum(x, &self.axes[..])
    }

    fn mean(&self, x: impl IntoTensor) -> Result<Tensor> {
        math::reduce_mean(x, &self.axes[..])
    }

    fn moments(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let mean = self.mean(x)?;
        let variance = self.mean(math::squared_difference(x, self.spread(&mean)))?;
        Ok([mean, variance])
    }
}

/// The shape of input `x`, and that of the inputs in `vectors`, which have one value for each channel.
fn batch_norm_shapes(args: &Args, x: usize, vectors: std::ops::Range<usize>) -> Result<[TensorShape; 2]> {
    let rank = args.text("data_format").len();
    let (mut dims, axis) = (super::sliding::sizes(args, x, rank)?, Layout::of(args).channel_axis(rank));
    for index in vectors {
        let [size] = args.ranked(index)?;
        ensure!(
            dim::agree(size, dims[axis]),
            "{} has {size} values for {} channels",
            args.input_name(index),
            dims[axis]
        );
        dims[axis] = dims[axis].min(size);
    }
    Ok([dims[..].into(), [dims[axis]].into()])
}

fn batch_norm_ops(names: [&'static str; 2], signatures: [&'static str; 2], attrs: [&'static str; 2]) -> [OpDef; 2] {
    let [forward, backward] = [0, 1].map(|index| {
        let def = OpDef::new(names[index], signatures[index]).attrs(attrs[0]).attrs(attrs[1]);
        def.attrs("epsilon: float = 0.0001; is_training: bool = true")
    });
    let forward = forward
        .attrs("exponential_avg_factor: float = 1")
        .shape(|args| {
            // The running statistics may be empty when the batch's replace them.
            let reads_statistics = !args.flag("is_training") || args.float("exponential_avg_factor") != 1.0;
            let [y, vector] = batch_norm_shapes(args, 0, 1..if reads_statistics { 5 } else { 3 })?;
            let mut shapes = vec![y, vector.clone(), vector.clone(), vector.clone(), vector, TensorShape::scalar()];
            shapes.truncate(args.schema().outputs.len());
            Ok(shapes)
        })
        .composed(batch_norm)
        .gradients(move |of, grads| {
            let statistics = if of.op().flag("is_training") { &of.outputs()[3..5] } else { &of.inputs()[3..5] };
            let call = op(names[1]).input(grads[0].or_zeros_like(of.output(0))).inputs(&of.inputs()[..2]);
            let gradients = call.inputs(statistics).inputs(&of.outputs()[5..]).attrs_of(of.op()).run()?;
            Ok(gradients.into_iter().take(3).map(Gradient::from).collect())
        });
    let backward = backward
        .shape(|args| {
            let [x, vector] = batch_norm_shapes(args, 1, 2..5)?;
            Ok(vec![x.merge_with(args.input(0).shape())?, vector.clone(), vector, [0].into(), [0].into()])
        })
        .composed(|call| {
            let [dy, x, scale] = [0, 1, 2].map(|index| call.input(index));
            let statistics = call.inputs[3..5].iter().map(|vector| vector.reshaped(&[1, scale.count()]));
            let mut outputs = match as_group_norm("FusedGroupNormGrad", call, x) {
                // The offset's value does not matter to any gradient.
                Some(fused) => fused.inputs([x, scale, scale]).inputs(statistics).input(dy).run()?.into_vec(),
                None => batch_norm_backward(call, &call.inputs[..3], &call.inputs[3..5])?,
            };
            outputs.extend([call.zeros(3)?, call.zeros(4)?]);
            Ok(outputs)
        })
        .gradients(|of, grads| {
            differentiate(of, grads, |inputs| {
                let wide =
                    inputs[..3].iter().map(|input| tf::cast(input, DType::Float32)).collect::<Result<Vec<_>>>()?;
                // In training the saved statistics are functions of `x`.
                match of.op().flag("is_training") {
                    true => batch_norm_backward(of.op(), &wide, &Channels::of(of.op()).moments(&wide[1])?),
                    false => batch_norm_backward(of.op(), &wide, &inputs[3..5]),
                }
            })
        });
    [forward, backward]
}

/// A call of the group norm or its gradient, for a batch norm that it can do: one in training, with the channels last.
fn as_group_norm(name: &str, batch_norm: &Op, x: &Tensor) -> Option<tf::raw_ops::OpBuilder> {
    let suits = batch_norm.flag("is_training") && batch_norm.text("data_format").ends_with('C') && x.count() > 0;
    let channels = x.dims()[x.dims().len() - 1];
    suits.then(|| {
        op(name).attr("epsilon", batch_norm.float("epsilon")).attr("groups", channels).attr("across_batch", true)
    })
}

fn batch_norm(call: &mut Call) -> Result<Vec<Tensor>> {
    let (channels, is_training) = (Channels::of(call), call.flag("is_training"));
    let [x, scale, offset, old_mean, old_variance] = [0, 1, 2, 3, 4].map(|index| call.input(index));
    let [y, mean, variance] = if let Some(fused) = as_group_norm("FusedGroupNorm", call, x) {
        let [y, mean, variance] = fused.inputs([x, scale, offset]).unpack()?;
        [y, mean.reshaped(scale.dims()), variance.reshaped(scale.dims())]
    } else {
        let [mean, variance] =
            if is_training { channels.moments(x)? } else { [old_mean.clone(), old_variance.clone()] };
        let gain = channels.spread(scale * math::rsqrt(&variance + call.float("epsilon")));
        [((x - channels.spread(&mean)) * gain + channels.spread(offset)).eval()?, mean, variance]
    };

    let (samples, rate) = ((x.count() / scale.count().max(1)) as f64, call.float("exponential_avg_factor"));
    let running = |old: &Tensor, new: Tensor| match (is_training, rate == 1.0) {
        (false, _) => Ok(old.clone()),
        (true, true) => Ok(new),
        (true, false) => (old * (1.0 - rate) + new * rate).eval(),
    };
    let unbiased = math::multiply(&variance, samples / (samples - 1.0).max(1.0))?;
    let mut outputs = vec![y, running(old_mean, mean.clone())?, running(old_variance, unbiased)?, mean, variance];
    if call.specs.len() > outputs.len() {
        outputs.push(call.zeros(outputs.len())?);
    }
    Ok(outputs)
}

/// The gradients of `x`, the scale and the offset, from `[dy, x, scale]` and `[mean, variance]`.
fn batch_norm_backward(op: &Op, inputs: &[Tensor], statistics: &[Tensor]) -> Result<Vec<Tensor>> {
    let (channels, dy, x, scale) = (Channels::of(op), &inputs[0], &inputs[1], &inputs[2]);
    let inverse_deviation = math::rsqrt(&statistics[1] + op.float("epsilon"))?;
    let normalized = ((x - channels.spread(&statistics[0])) * channels.spread(&inverse_deviation)).eval()?;
    let (dscale, doffset) = (channels.sum(dy * &normalized)?, channels.sum(dy)?);
    let mut dnormalized = dy.clone();
    if op.flag("is_training") {
        let samples = tf::cast(math::floordiv(tf::size(x, DType::Int64), tf::size(scale, DType::Int64)), dy.dtype())?;
        let through_statistics =
            normalized * channels.spread(&dscale / &samples) + channels.spread(&doffset / &samples);
        dnormalized = math::subtract(dy, through_statistics)?;
    }
    Ok(vec![(dnormalized * channels.spread(scale * inverse_deviation)).eval()?, dscale, doffset])
}
