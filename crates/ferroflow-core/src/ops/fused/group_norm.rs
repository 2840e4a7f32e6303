//! Group normalisation, and batch normalisation by the batch's own statistics, with the channels last.
//!
//! `FusedGroupNorm(x, gamma, beta) -> (y, mean, variance)` normalises each of `groups` runs of channels over all other axes
//! of each sample. With `across_batch` the whole batch counts as one sample. The statistics are `[samples, groups]`.

use ferroflow_kernels::norm::{Gradients, GroupNorm, Moments};

use super::layer_norm::rows_of;
use super::{gradients_of_expansion, run_expansion, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

const ATTRS: &str = "T in floats; epsilon: float; groups: int; across_batch: bool = false";

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedGroupNorm", "(x: T, gamma: T, beta: T) -> (y: T, mean: T, variance: T)")
            .attrs(ATTRS)
            .shape(|args| {
                let [y, statistics] = shapes(args)?;
                Ok(vec![y, statistics.clone(), statistics])
            })
            .kernel(forward)
            .gradients(gradients)
            .expands_to(expanded),
        OpDef::new(
            "FusedGroupNormGrad",
            "(x: T, gamma: T, beta: T, mean: T, variance: T, dy: T) -> (dx: T, dgamma: T, dbeta: T)",
        )
        .attrs(ATTRS)
        .shape(|args| {
            let [x, statistics] = shapes(args)?;
            args.same_shape([3, 4])?.merge_with(&statistics)?;
            let weights = args.same_shape([1, 2])?;
            Ok(vec![x.merge_with(args.input(5).shape())?, weights.clone(), weights])
        })
        .kernel(backward)
        .gradients(through_expansion)
        .expands_to(|op, inputs| {
            gradients_of_expansion(|inputs| expanded(op, inputs), &inputs[..3], [Some(&inputs[5])], &[0, 1, 2])
        }),
    ]
}

/// The shapes of `x` and of its statistics.
fn shapes(args: &Args) -> Inferred<[TensorShape; 2]> {
    args.at_least(0, 2)?;
    let (dims, groups) = (rows_of(args, [1, 2])?, args.int("groups"));
    let channels = dims[dims.len() - 1];
    let divides = |&groups: &usize| dim::exact_div(channels, groups).is_some() && groups > 0;
    let Some(groups) = usize::try_from(groups).ok().filter(divides) else {
        bail!("{groups} groups do not divide {channels} channels");
    };
    let samples = if args.flag("across_batch") { 1 } else { dims[0] };
    Ok([dims.into_shape(), [samples, groups].into()])
}

/// The tuned kernel, if it takes the call.
fn kernel<'a>(call: &'a Call, statistics: &[usize]) -> Option<GroupNorm<'a>> {
    let (x, gamma) = (call.input(0), call.input(1));
    (x.dtype() == DType::Float32 && x.count() > 0).then(|| GroupNorm {
        samples: statistics[0],
        rows: x.count() / statistics[0] / gamma.count(),
        groups: statistics[1],
        scale: gamma.data(),
        epsilon: call.float("epsilon"),
    })
}

fn forward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call, call.output_dims(1)) else { return run_expansion(call) };
    let (mut y, mut mean, mut variance) = (call.allocate(0)?, call.allocate(1)?, call.allocate(2)?);
    let moments = Moments { mean: mean.data_mut(), variance: variance.data_mut() };
    kernel.forward(call.input(0).data(), call.input(2).data(), y.data_mut(), moments);
    Ok(vec![y, mean, variance])
}

fn backward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call, call.input(3).dims()) else { return run_expansion(call) };
    let channels = call.input(1).count();
    let (mut dx, mut dweights) = (call.allocate(0)?, Tensor::allocate(DType::Float32, &[2 * channels])?);
    let moments = Moments { mean: call.input(3).data(), variance: call.input(4).data() };
    let gradients = Gradients { x: dx.data_mut(), weights: dweights.data_mut() };
    kernel.backward(call.input(0).data(), call.input(5).data(), moments, gradients);
    Ok(vec![dx, dweights.view(0, &[channels]), dweights.view(channels, &[channels])])
}

fn gradients(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    if !upstream[1..].iter().all(Gradient::is_none) {
        return through_expansion(forward, upstream);
    }
    let statistics = forward.outputs()[1..].iter().map(tf::stop_gradient);
    let call = op("FusedGroupNormGrad").inputs(forward.inputs()).inputs(statistics).input(&upstream[0]);
    Ok(call.attrs_of(forward.op()).run()?.into_iter().map(Gradient::from).collect())
}

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let sizes = tf::shape(&inputs[0], DType::Int64)?;
    let first_row_axis = usize::from(!op.flag("across_batch"));
    let samples = tf::reduce_prod(sizes.slice(s![..first_row_axis]), ())?;
    let rows = tf::reduce_prod(sizes.slice(s![first_row_axis..])?.slice(s![..-1]), ())?;
    let groups = tf::constant(op.int("groups"))?;
    let group_len = math::floordiv(sizes.slice(s![-1]), &groups)?;

    let grouped = tf::reshape(&inputs[0], tf::stack([&samples, &rows, &groups, &group_len], 0))?;
    let (mean, variance) = tf::nn::moments(&grouped, tf::Reduce::from([1, 3]).keepdims(true))?;
    let [gamma, beta] = [1, 2].map(|index| tf::reshape(&inputs[index], tf::stack([&groups, &group_len], 0)));
    let y = tf::nn::batch_normalization(grouped, &mean, &variance, beta?, gamma?, op.float("epsilon").into())?;
    Ok(vec![tf::reshape(y, sizes)?, tf::squeeze(mean, [1, 3])?, tf::squeeze(variance, [1, 3])?])
}
