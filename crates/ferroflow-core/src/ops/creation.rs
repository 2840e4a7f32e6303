//! Tensors made from a few values.

use ferroflow_kernels::Number;
use num_traits::{AsPrimitive, Float};

use super::cast::cast;
use super::prelude::*;
use super::region;
use crate::value::element::Stored;

pub(super) fn ops() -> Vec<OpDef> {
    let like = |name| OpDef::new(name, "(x: T) -> (y: T)").shape_of_input(0).not_differentiable();
    vec![
        OpDef::new("Fill", "(dims: index_type, value: T) -> (output: T)")
            .attrs("T in data; index_type in index = int32")
            .shape(|args| {
                let (shape, value) = (args.input(0).shape(), args.input(1).shape());
                ensure!(shape.raw().len() <= 1, "dims must be a vector, not of shape {shape}");
                ensure!(matches!(value.raw(), [] | [1 | dim::UNKNOWN]), "value must be a scalar, not of shape {value}");
                Ok(args
                    .partial_ints(0)?
                    .into_iter()
                    .map(|size| args.partial_size(0, size))
                    .collect::<Result<Dims>>()?)
            })
            .kernel(|call| filled(call.input(1), call.output_dims(0)))
            .gradient(1, |forward, grad| reshape_like(math::reduce_sum(grad, ()), forward.input(1))),
        like("ZerosLike").attrs("T in data | variant").kernel(|call| {
            match call.input(0).object::<super::lists::List>() {
                Some(_) => super::lists::emptied(call.input(0)),
                None => call.zeros(0),
            }
        }),
        like("OnesLike")
            .attrs("T in numbers | bool")
            .kernel(|call| filled(&tf::one(call.specs[0].dtype)?, call.output_dims(0))),
        range(),
        one_hot(),
    ]
}

/// An unshared tensor whose elements are all the only one of `value`.
pub fn filled(value: &Tensor, dims: &[usize]) -> Result<Tensor> {
    // Fresh zeros cost nothing until they are touched.
    if value.dtype() != DType::String && value.bytes().iter().all(|&byte| byte == 0) {
        return Tensor::zeros(value.dtype(), dims);
    }
    let mut output = Tensor::allocate(value.dtype(), dims)?;
    region::Region::whole(&[output.count()]).fill(&mut output, value)?;
    Ok(output)
}

fn range() -> OpDef {
    fn steps<T: Number + Stored>(bounds: &[Tensor], out: &mut [T])
    where
        usize: AsPrimitive<T>,
    {
        let (start, delta) = (bounds[0].data::<T>()[0], bounds[2].data::<T>()[0]);
        out.iter_mut().enumerate().for_each(|(index, out)| *out = start.plus(delta.times(index.as_())));
    }

    OpDef::new("Range", "(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx)")
        .attrs("Tidx in real = int32")
        .shape(|args| {
            (0..3).try_for_each(|input| args.ranked::<0>(input).map(drop))?;
            match (args.value(0), args.value(1), args.value(2)) {
                (Some(start), Some(limit), Some(delta)) => Ok([range_len([start, limit, delta])?]),
                _ => Ok([dim::UNKNOWN]),
            }
        })
        .kernel(|call| {
            let mut output = call.allocate(0)?;
            with_type!(output.dtype(), real, T => steps::<T>(call.inputs, output.data_mut()));
            Ok(output)
        })
        .not_differentiable()
}

fn range_len(bounds: [&Tensor; 3]) -> Result<usize> {
    // The quotient is taken in the range's own precision, where rounding decides whether the limit is reached.
    fn of_floats<T: Float + Into<f64>>([start, limit, delta]: [T; 3]) -> ([f64; 3], f64) {
        ([start, limit, delta].map(T::into), ((limit - start) / delta).into())
    }

    let ([start, limit, delta], steps) = match bounds[0].dtype() {
        DType::Float64 => of_floats(bounds.map(|bound| bound.data::<f64>()[0])),
        dtype if dtype.is_floating() => {
            let [start, limit, delta] =
                bounds.map(|bound| cast(bound, DType::Float32).map(|bound| bound.data::<f32>()[0]));
            of_floats([start?, limit?, delta?])
        }
        _ => {
            let [start, limit, delta] = bounds.map(|bound| i128::from(bound.ints()[0]));
            let count = (limit - start).unsigned_abs().div_ceil(delta.unsigned_abs().max(1)) as f64;
            (
                [start, limit, delta].map(|bound| bound as f64),
                count * ((limit - start) * delta.signum()).signum() as f64,
            )
        }
    };
    ensure!(delta != 0.0 && steps >= 0.0 && steps.is_finite(), "steps of {delta} do not lead from {start} to {limit}");
    Ok((steps.ceil() as usize).min(isize::MAX as usize))
}

fn one_hot() -> OpDef {
    let new_axis = |args: &Args| {
        let (axis, rank) = (args.int("axis"), args.dims(0)?.len());
        ensure!((-1..=rank as i64).contains(&axis), "axis must be -1 or between 0 and {rank}, not {axis}");
        Inferred::Ok(usize::try_from(axis).unwrap_or(rank))
    };
    OpDef::new("OneHot", "(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T)")
        .attrs("T in data; TI in ints = int64; axis: int = -1")
        .shape(move |args| {
            let (depth, [], []) = (args.size(1)?, args.ranked(2)?, args.ranked(3)?);
            let mut dims = Dims::from_slice(args.dims(0)?);
            dims.insert(new_axis(args)?, depth);
            Ok(dims)
        })
        .kernel(move |call| {
            let [_, depth, inner] = region::around(call.output_dims(0), new_axis(&call.args())?);
            let (indices, mut output) = (call.input(0).ints(), filled(call.input(3), call.output_dims(0))?);
            with_width!(output.dtype(), T => {
                let on = call.input(2).data::<T>();
                for (block, indices) in output.data_mut::<T>().chunks_mut(depth * inner).zip(indices.chunks(inner)) {
                    for (column, &index) in indices.iter().enumerate().filter(|(_, index)| (0..depth as i64).contains(index)) {
                        block[index as usize * inner + column].clone_from(&on[0]);
                    }
                }
            });
            Ok(output)
        })
        .not_differentiable()
}
