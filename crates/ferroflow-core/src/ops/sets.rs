//! Finding the elements that are non-zero, distinct, or absent from another tensor. Their number depends on the values.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::cast::cast;
use super::prelude::*;
use super::{region, rows};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Where", "(input: T) -> (index: int64)")
            .attrs("T in numbers | bool = bool")
            .shape(|args| Ok(TensorShape::from([None, args.input(0).rank()])))
            .kernel(|call| coordinates(&cast(call.input(0), DType::Bool)?))
            .not_differentiable(),
        unique("Unique", "(x: T) -> (y: T, idx: out_idx)"),
        unique("UniqueWithCounts", "(x: T) -> (y: T, idx: out_idx, count: out_idx)"),
        unique("UniqueV2", "(x: T, axis: Taxis) -> (y: T, idx: out_idx)").attrs("Taxis in index = int64"),
        unique("UniqueWithCountsV2", "(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)")
            .attrs("Taxis in index = int64"),
        OpDef::new("ListDiff", "(x: T, y: T) -> (out: T, idx: out_idx)")
            .attrs("T in data; out_idx in index = int32")
            .shape(|args| Ok(args.ranked::<1>(0).and(args.ranked::<1>(1)).map(|_| [dim::UNKNOWN])?))
            .kernel(|call| {
                let (x, y) = (call.input(0), call.input(1));
                let Classes { firsts, of_row } =
                    classify(&super::joining::join(&[y.clone(), x.clone()], 0, &[y.count() + x.count()])?)?;
                let absent: Vec<_> =
                    (0..x.count()).filter(|&index| firsts[of_row[y.count() + index]] >= y.count()).collect();
                Ok([rows::gather_along(x, 0, &absent)?, shape_vector(&absent, call.specs[1].dtype)?])
            }),
    ]
}

fn coordinates(mask: &Tensor) -> Result<Tensor> {
    let (flags, dims) = (mask.bytes(), mask.dims());
    let mut output = Tensor::allocate(DType::Int64, &[flags.iter().filter(|&&flag| flag != 0).count(), dims.len()])?;
    let found = flags.iter().enumerate().filter(|(_, flag)| **flag != 0);
    for (row, (mut position, _)) in output.data_mut::<i64>().chunks_mut(dims.len().max(1)).zip(found) {
        for (coordinate, &size) in row[1..].iter_mut().zip(&dims[1..]).rev() {
            (*coordinate, position) = ((position % size) as i64, position / size);
        }
        row[0] = position as i64;
    }
    Ok(output)
}

/// The axis along which slices are compared. Without one, the input must be a vector.
fn compared_axis(args: &Args) -> Inferred<usize> {
    let axes = if args.inputs.len() == 1 { Some(Default::default()) } else { args.vector(1)? };
    match axes.ok_or_else(Stop::unknown)?[..] {
        [] => Ok(args.ranked::<1>(0).map(|_| 0)?),
        [axis] => Ok(resolve_axis(axis, args.dims(0)?.len())?),
        _ => bail!("axis must hold at most one axis"),
    }
}

fn unique(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in data; out_idx in index = int32")
        .shape(|args| {
            let (axis, mut dims) = (compared_axis(args)?, Dims::from_slice(args.dims(0)?));
            let len = std::mem::replace(&mut dims[axis], dim::UNKNOWN);
            let shapes = [dims.into_shape(), [len].into(), TensorShape::of_rank(1)];
            Ok(shapes.into_iter().take(args.schema().outputs.len()).collect::<Shapes>())
        })
        .kernel(|call| {
            let (x, axis, dtype) = (call.input(0), compared_axis(&call.args())?, call.specs[1].dtype);
            let slices = region::transpose(&x.reshaped(&region::around(x.dims(), axis)), &[1, 0, 2])?;
            let Classes { firsts, of_row } = classify(&slices)?;
            let mut outputs = vec![rows::gather_along(x, axis, &firsts)?, shape_vector(&of_row, dtype)?];
            if call.specs.len() > 2 {
                let mut counts = vec![0; firsts.len()];
                of_row.iter().for_each(|&class| counts[class] += 1);
                outputs.push(shape_vector(&counts, dtype)?);
            }
            Ok(outputs)
        })
}

/// Rows grouped by equality, with the groups numbered in order of first appearance.
struct Classes {
    firsts: Vec<usize>,
    of_row: Vec<usize>,
}

/// As with `==`, the two zeros are equal and a NaN equals nothing.
fn classify(x: &Tensor) -> Result<Classes> {
    let count = x.dims()[0];
    if x.dtype() == DType::String {
        return number(x.strings(), count, |_| true);
    }
    if !x.dtype().real_dtype().is_floating() {
        return number(x.bytes(), count, |_| true);
    }
    let mut wide = cast(x, if x.dtype().is_complex() { DType::Complex128 } else { DType::Float64 })?;
    wide.unshare()?;
    wide.data_mut::<f64>().iter_mut().for_each(|value| *value += 0.0);
    number(wide.data::<u64>(), count, |row| !row.iter().any(|&bits| f64::from_bits(bits).is_nan()))
}

fn number<T: Hash + Eq>(elements: &[T], count: usize, equals_itself: fn(&[T]) -> bool) -> Result<Classes> {
    let (mut seen, len) = (FxHashMap::default(), elements.len() / count.max(1));
    let mut classes = Classes { firsts: Vec::new(), of_row: rows::with_capacity(count)? };
    for index in 0..count {
        let (row, fresh) = (&elements[index * len..][..len], classes.firsts.len());
        let class = if equals_itself(row) { *seen.entry(row).or_insert(fresh) } else { fresh };
        classes.firsts.extend((class == fresh).then_some(index));
        classes.of_row.push(class);
    }
    Ok(classes)
}
