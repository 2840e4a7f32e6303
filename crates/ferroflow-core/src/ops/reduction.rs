//! Reducing along axes.

use ferroflow_kernels::parallel;
use ferroflow_kernels::reduce::{self, Reduction};
use smallvec::SmallVec;

use super::cast::cast;
use super::combine::{Combine, with_combiner};
use super::layout::distinct_axes;
use super::prelude::*;
use super::region::around;
use crate::math::Cumulative;

pub(super) fn ops() -> Vec<OpDef> {
    let numeric =
        |name, dtypes, how| reduction(name, "(input: T, reduction_indices: Tidx) -> (output: T)", how).attrs(dtypes);
    let logical = |name, how| {
        reduction(name, "(input: bool, reduction_indices: Tidx) -> (output: bool)", how).not_differentiable()
    };
    vec![
        numeric("Sum", "T in numbers", Combine::Add).gradient(0, spread),
        numeric("Mean", "T in numbers", Combine::Add).kernel(mean).gradient(0, mean_gradient),
        numeric("Prod", "T in numbers", Combine::Multiply).gradient(0, product_gradient),
        numeric("Max", "T in real", Combine::Max).gradient(0, extreme_gradient),
        numeric("Min", "T in real", Combine::Min).gradient(0, extreme_gradient),
        logical("All", Combine::Min),
        logical("Any", Combine::Max),
    ]
}

fn reduction(name: &'static str, signature: &'static str, how: Combine) -> OpDef {
    OpDef::new(name, signature)
        .attrs("keep_dims: bool = false; Tidx in index = int32")
        .shape(reduced_dims)
        .kernel(move |call| reduce(how, call.input(0), &reduced_axes(&call.args())?, call.output_dims(0)))
}

pub(crate) fn reduced_axes(args: &Args) -> Inferred<Dims> {
    let rank = args.dims(0)?.len();
    Ok(distinct_axes(&args.ints(1).ok_or_else(Stop::unknown)?, rank)?)
}

fn reduced_dims(args: &Args) -> Inferred<Dims> {
    let (dims, keeps) = (args.dims(0)?, args.flag("keep_dims"));
    if args.value(1).is_none() {
        let removed = if keeps { Some(0) } else { args.input(1).shape().num_elements() };
        return Err(removed
            .and_then(|removed| dims.len().checked_sub(removed))
            .map_or_else(Stop::unknown, Stop::of_rank));
    }
    let axes = reduced_axes(args)?;
    Ok((0..dims.len())
        .filter_map(|axis| if axes.contains(&axis) { keeps.then_some(1) } else { Some(dims[axis]) })
        .collect())
}

/// Reducing distinct axes of a shape, as passes that each reduce the middle of three sizes.
pub(crate) fn passes(dims: &[usize], axes: &[usize]) -> SmallVec<[[usize; 3]; 2]> {
    // Neighbouring axes that are both reduced or both kept act as one.
    let (mut runs, mut is_reduced) = (Dims::new(), SmallVec::<[bool; 8]>::new());
    for (axis, &size) in dims.iter().enumerate().filter(|(_, size)| **size != 1) {
        match runs.last_mut() {
            Some(run) if is_reduced.last() == Some(&axes.contains(&axis)) => *run *= size,
            _ => {
                runs.push(size);
                is_reduced.push(axes.contains(&axis));
            }
        }
    }
    let mut passes = SmallVec::new();
    // The longest run goes first, which leaves the least for the later passes.
    while let Some(run) = (0..runs.len()).filter(|&run| is_reduced[run]).max_by_key(|&run| runs[run]) {
        passes.push(around(&runs, run));
        (runs[run], is_reduced[run]) = (1, false);
    }
    passes
}

/// Reduces an eager tensor along distinct axes, to a tensor of shape `dims`.
pub(super) fn reduce(how: Combine, x: &Tensor, axes: &[usize], dims: &[usize]) -> Result<Tensor> {
    let (passes, mut partial) = (passes(x.dims(), axes), None::<Tensor>);
    for (pass, &sizes) in passes.iter().enumerate() {
        let left = [sizes[0], sizes[2]];
        let mut output = Tensor::allocate(x.dtype(), if pass + 1 < passes.len() { &left } else { dims })?;
        reduce_middle(how, partial.as_ref().unwrap_or(x), sizes, &mut output)?;
        partial = Some(output);
    }
    Ok(partial.unwrap_or_else(|| x.reshaped(dims)))
}

fn reduce_middle(how: Combine, x: &Tensor, sizes: [usize; 3], output: &mut Tensor) -> Result<()> {
    match x.dtype() {
        dtype if x.count() == 0 => *output = super::creation::filled(&how.identity(dtype)?, output.dims())?,
        DType::Float32 => {
            let how = match how {
                Combine::Add => Reduction::Sum,
                Combine::Multiply => Reduction::Prod,
                Combine::Max => Reduction::Max,
                Combine::Min => Reduction::Min,
            };
            reduce::reduce(how, x.data(), sizes, output.data_mut());
        }
        dtype => with_combiner!(how, dtype, T, combine => fold_rows::<T>(x.data(), sizes, output.data_mut(), combine)),
    }
    Ok(())
}

fn fold_rows<T: Copy + Send + Sync>(
    x: &[T],
    [_, len, inner]: [usize; 3],
    out: &mut [T],
    combine: impl Fn(T, T) -> T + Sync,
) {
    let task: &(dyn Fn(usize, &mut [T]) + Sync) = &|first, out| {
        for (totals, block) in out.chunks_mut(inner).zip(x[first * len * inner..].chunks(len * inner)) {
            if let [total] = totals {
                *total = block[1..].iter().fold(block[0], |total, &term| combine(total, term));
                continue;
            }
            totals.copy_from_slice(&block[..inner]);
            for row in block[inner..].chunks(inner) {
                totals.iter_mut().zip(row).for_each(|(total, &term)| *total = combine(*total, term));
            }
        }
    };
    parallel::for_each_rows(out, inner, x.len(), task);
}

fn mean(call: &mut Call) -> Result<Tensor> {
    let (x, axes, dtype) = (call.input(0), reduced_axes(&call.args())?, call.specs[0].dtype);
    let count: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
    // A narrow integer's sum would overflow where its mean does not.
    let wide = match dtype {
        _ if dtype.is_unsigned() => DType::UInt64,
        _ if dtype.is_integer() => DType::Int64,
        _ => dtype,
    };
    let mut sums = reduce(Combine::Add, &cast(x, wide)?, &axes, call.output_dims(0))?;
    if count != 1 {
        match wide {
            DType::UInt64 => sums.data_mut::<u64>().iter_mut().for_each(|sum| *sum /= count.max(1) as u64),
            DType::Int64 => sums.data_mut::<i64>().iter_mut().for_each(|sum| *sum /= count.max(1) as i64),
            _ => {
                with_type!(wide.real_dtype(), floats, T => sums.data_mut::<T>().iter_mut().for_each(|sum| *sum /= count as T))
            }
        }
    }
    cast(&sums, dtype)
}

/// For each axis of the input, whether it is reduced.
fn reduced_mask(forward: &Operation) -> Result<Tensor> {
    let rank = tf::rank(forward.input(0))?;
    let axes = tf::reshape(tf::cast(forward.input(1), DType::Int32), -1)? % &rank;
    math::reduce_any(math::equal(tf::expand_dims(tf::range(rank), 1), axes), 1)
}

/// A tensor in the output's shape, with axes put back so that it broadcasts to the input's.
fn align(forward: &Operation, reduced: &Tensor) -> Result<Tensor> {
    if forward.op().flag("keep_dims") || reduced.rank() == Some(0) {
        return Ok(reduced.clone());
    }
    let Ok(mut axes) = reduced_axes(&forward.args()) else {
        return tf::reshape(reduced, tf::where_(reduced_mask(forward), 1, sizes_of(forward.input(0))));
    };
    axes.sort_unstable();
    // Broadcasting puts the leading ones back by itself.
    let leading = axes.iter().enumerate().take_while(|(place, axis)| place == *axis).count();
    axes[leading..].iter().try_fold(reduced.clone(), |aligned, axis| tf::expand_dims(aligned, axis - leading))
}

/// Repeats a tensor in the output's shape along the reduced axes.
fn spread(forward: &Operation, reduced: &Tensor) -> Result<Tensor> {
    tf::broadcast_to(align(forward, reduced), sizes_of(forward.input(0)))
}

fn mean_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let (x, axes) = (forward.input(0), reduced_axes(&forward.args()).ok());
    let share = match axes.and_then(|axes| dim::known(axes.iter().map(|&axis| x.dims()[axis]).fold(1, dim::mul))) {
        Some(count) => grad * (1.0 / count as f64),
        None => {
            let size = |tensor| tf::cast(tf::size(tensor, DType::Int64), DType::Float64);
            grad * tf::cast(size(forward.output(0))? / size(x), grad.dtype())
        }
    };
    spread(forward, &share.eval()?)
}

/// Elements that tie for the extreme share its gradient equally.
fn extreme_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let is_chosen = tf::cast(forward.input(0).equal(align(forward, forward.output(0))), grad.dtype())?;
    let ties = op("Sum").input(&is_chosen).input(forward.input(1)).attrs_of(forward.op()).output();
    (is_chosen * align(forward, &(grad / ties).eval()?)).eval()
}

/// Each element's is the product of those before it and those after it, which unlike a quotient is right at zeros.
fn product_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let (x, is_reduced) = (forward.input(0), reduced_mask(forward)?);
    let (is_kept, sizes) = (math::logical_not(&is_reduced)?, sizes_of(x)?);
    let order = tf::reshape(tf::concat([tf::where_true(&is_reduced), tf::where_true(&is_kept)], 0), -1)?;
    let count = |mask: &Tensor| math::reduce_prod(tf::where_(mask, &sizes, 1), ());
    let reduced_first = tf::transpose(x, &order)?;
    let factors = tf::reshape(&reduced_first, (count(&is_reduced), count(&is_kept)))?;
    let running = |reverse| math::cumprod(&factors, Cumulative::new().exclusive(true).reverse(reverse));
    let others = reshape_like(math::conj(running(false)? * running(true)), &reduced_first);
    reshape_like(align(forward, grad)? * tf::transpose(others, math::invert_permutation(order)), x)
}
