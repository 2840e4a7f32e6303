//! Combining the rows that have the same segment id.

use super::combine::Combine;
use super::creation::filled;
use super::prelude::*;
use super::rows::{self, Skip, Update};
use crate::IndexedSlices;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        unsorted("UnsortedSegmentSum", "T in numbers", Combine::Add).gradient(0, sum_gradient),
        unsorted("UnsortedSegmentProd", "T in numbers", Combine::Multiply).gradient(0, product_gradient),
        unsorted("UnsortedSegmentMax", "T in real | bool", Combine::Max).gradient(0, extreme_gradient),
        unsorted("UnsortedSegmentMin", "T in real | bool", Combine::Min).gradient(0, extreme_gradient),
        join(),
        sorted("SegmentSum", "T in numbers", Combine::Add).gradient(0, sum_gradient),
        sorted("SegmentProd", "T in numbers", Combine::Multiply).gradient(0, product_gradient),
        sorted("SegmentMax", "T in real", Combine::Max).gradient(0, extreme_gradient),
        sorted("SegmentMin", "T in real", Combine::Min).gradient(0, extreme_gradient),
        sorted("SegmentMean", "T in numbers", Combine::Add)
            .composed(|call| {
                let sums = combine_sorted(Combine::Add, call.input(0), call.input(1), call.output_dims(0))?;
                Scale::Count.apply(&sums, call.input(1))
            })
            .gradient(0, |forward, grad| sum_gradient(forward, &Scale::Count.apply(grad, forward.input(1))?)),
        sparse("SparseSegmentSum", Scale::None),
        sparse("SparseSegmentMean", Scale::Count),
        sparse("SparseSegmentSqrtN", Scale::SqrtOfCount),
        sparse("SparseSegmentSumWithNumSegments", Scale::None),
        sparse("SparseSegmentMeanWithNumSegments", Scale::Count),
        sparse("SparseSegmentSqrtNWithNumSegments", Scale::SqrtOfCount),
        bincount("Bincount", "(arr: int32, size: int32, weights: T) -> (bins: T)", false),
        bincount("DenseBincount", "(input: Tidx, size: Tidx, weights: T) -> (output: T)", true)
            .attrs("Tidx in index; binary_output: bool = false"),
    ]
}

/// The sizes of `data` after the axes that `ids` has too.
pub(super) fn row_dims<'a>(args: &Args<'a>, data: usize, ids: usize) -> Inferred<&'a [usize]> {
    let (dims, leading) = (args.dims(data)?, args.dims(ids)?);
    ensure!(
        dims.get(..leading.len()).is_some_and(|start| dim::merge_all(start, leading).is_some()),
        "shape {} of {} does not start with shape {} of {}",
        Show(dims),
        args.input_name(data),
        Show(leading),
        args.input_name(ids)
    );
    Ok(&dims[leading.len()..])
}

/// The shape of `count` rows of shape `row`.
pub fn stacked(count: usize, row: &[usize]) -> Dims {
    std::iter::once(count).chain(row.iter().copied()).collect()
}

fn unsorted(name: &'static str, dtypes: &'static str, how: Combine) -> OpDef {
    OpDef::new(name, "(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: T)")
        .attrs(dtypes)
        .attrs("Tindices in int16 | index; Tnumsegments in index = int32")
        .shape(|args| Ok(stacked(args.size(2)?, row_dims(args, 0, 1)?)))
        .kernel(move |call| {
            let (data, dims) = (call.input(0), call.output_dims(0));
            let positions = rows::positions(call.input(1), &dims[..1], Skip::Negative)?;
            let mut output = filled(&how.finite_identity(data.dtype())?, dims)?;
            rows::scatter(Update::Combine(how), &mut output, &positions, data).map(|()| output)
        })
}

fn join() -> OpDef {
    OpDef::new(
        "UnsortedSegmentJoin",
        "(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: string)",
    )
    .attrs("separator: string = ''; Tindices in index; Tnumsegments in index = int32")
    .shape(|args| Ok(stacked(args.size(2)?, row_dims(args, 0, 1)?)))
    .kernel(|call| {
        let (dims, mut output) = (call.output_dims(0), call.allocate(0)?);
        let (segments, width) = (rows::positions(call.input(1), &dims[..1], Skip::Nothing)?, output.count() / dims[0]);
        let target = |index: usize| segments[index / width] * width + index % width;
        let mut order = Vec::from_iter(0..call.input(0).count());
        order.sort_by_key(|&index| target(index));
        for group in order.chunk_by(|&first, &next| target(first) == target(next)) {
            let parts: Vec<&[u8]> = group.iter().map(|&index| &*call.input(0).strings()[index]).collect();
            output.strings_mut()[target(group[0])] = parts.join(call.raw_text("separator")).into();
        }
        Ok(output)
    })
    .not_differentiable()
}

/// The number of segments that the rising ids of an input imply.
fn segment_count(args: &Args, input: usize) -> Result<usize> {
    let Some(ids) = args.vector(input)? else { return Ok(dim::UNKNOWN) };
    ensure!(ids.is_sorted(), "segment_ids must be in rising order");
    ids.first().map_or(Ok(0), |&first| args.non_negative(input, first).map(|_| ids[ids.len() - 1] as usize + 1))
}

fn sorted(name: &'static str, dtypes: &'static str, how: Combine) -> OpDef {
    OpDef::new(name, "(data: T, segment_ids: Tindices) -> (output: T)")
        .attrs(dtypes)
        .attrs("Tindices in index")
        .shape(|args| Ok(stacked(segment_count(args, 1)?, row_dims(args, 0, 1)?)))
        .kernel(move |call| combine_sorted(how, call.input(0), call.input(1), call.output_dims(0)))
}

fn combine_sorted(how: Combine, data: &Tensor, ids: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let positions = rows::positions(ids, &dims[..1], Skip::Nothing)?;
    let is_extreme = matches!(how, Combine::Max | Combine::Min);
    let mut output = filled(&if is_extreme { Combine::Add } else { how }.identity(data.dtype())?, dims)?;
    if is_extreme {
        // The extreme of an empty segment is zero. The others start from one of their own rows.
        rows::scatter(Update::Replace, &mut output, &positions, data)?;
    }
    rows::scatter(Update::Combine(how), &mut output, &positions, data).map(|()| output)
}

/// What each segment's sum is divided by.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    None,
    Count,
    SqrtOfCount,
}

impl Scale {
    fn apply(self, segments: &Tensor, ids: &Tensor) -> Result<Tensor> {
        if self == Self::None {
            return Ok(segments.clone());
        }
        let counts = math::segment_sizes(segments, ids);
        op("Div").input(segments).input(if self == Self::Count { counts } else { math::sqrt(counts) }).output()
    }
}

/// Each data row's row of `segments`, or zeros for one that belongs to none.
fn per_row(forward: &Operation, segments: impl IntoTensor) -> Result<Tensor> {
    let ids = tf::expand_dims(forward.input(1), -1);
    op("GatherNd").input(segments).input(ids).attr("bad_indices_policy", "IGNORE").output()
}

/// Another unsorted segment op over the forward op's segments.
fn per_segment(name: &str, forward: &Operation, rows: impl IntoTensor) -> Result<Tensor> {
    op(name).input(rows).input(forward.input(1)).input(sizes_of(forward.output(0))?.slice(s![0])).output()
}

fn sum_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    per_row(forward, grad)
}

/// Rows that tie for the extreme share its gradient equally.
fn extreme_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let is_chosen = tf::cast(forward.input(0).equal(per_row(forward, forward.output(0))), grad.dtype())?;
    let ties = math::maximum(per_segment("UnsortedSegmentSum", forward, &is_chosen), 1);
    (is_chosen * per_row(forward, grad / ties)).eval()
}

/// Each factor's is the product of the others. That is a quotient, unless the factor is its segment's only zero.
fn product_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let is_zero = forward.input(0).equal(0)?;
    let nonzero = tf::where_(&is_zero, 1, forward.input(0))?;
    let zeros = per_segment("UnsortedSegmentSum", forward, tf::cast(&is_zero, DType::Int32))?;
    let beside_zero = tf::where_(zeros.equal(1), per_segment("UnsortedSegmentProd", forward, &nonzero), 0);
    let others = tf::where_(is_zero, per_row(forward, beside_zero), per_row(forward, forward.output(0))? / nonzero);
    (per_row(forward, grad)? * math::conj(others)).eval()
}

/// An op that gathers rows and then sums sorted segments of them.
fn sparse(name: &'static str, scale: Scale) -> OpDef {
    let has_count = name.ends_with("WithNumSegments");
    let def = if has_count {
        let signature = "(data: T, indices: Tidx, segment_ids: Tsegmentids, num_segments: Tnumsegments) -> (output: T)";
        OpDef::new(name, signature).attrs("Tnumsegments in index = int32")
    } else {
        OpDef::new(name, "(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T)")
    };
    def.attrs(if scale == Scale::None { "T in real" } else { "T in floats" })
        .attrs("Tidx in index = int32; Tsegmentids in index = int32; sparse_gradient: bool = false")
        .shape(move |args| {
            let implied = args.same_shape(1..3).and_then(|_| segment_count(args, 2))?;
            Ok(stacked(if has_count { args.size(3)? } else { implied }, &args.at_least(0, 1)?[1..]))
        })
        .composed(move |call| {
            let picked = tf::gather(call.input(0), call.input(1), 0)?;
            scale.apply(&combine_sorted(Combine::Add, &picked, call.input(2), call.output_dims(0))?, call.input(2))
        })
        .gradients(move |forward, grads| {
            let picked = tf::gather(scale.apply(&grads[0].to_tensor()?, forward.input(2)), forward.input(2), 0);
            let rows = IndexedSlices::new(picked, forward.input(1), sizes_of(forward.input(0)))?;
            Ok(vec![if forward.op().flag("sparse_gradient") { rows.into() } else { rows.into_tensor()?.into() }])
        })
}

/// With `by_rows`, a matrix has bins for each of its rows.
fn bincount(name: &'static str, signature: &'static str, by_rows: bool) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in index | float32 | float64")
        .shape(move |args| {
            let (size, weights) = (args.size(1)?, args.input(2).shape());
            if weights.num_elements().is_some_and(|count| count > 0) {
                args.same_shape([0, 2])?;
            }
            Ok(match if by_rows { args.dims(0)? } else { &[] } {
                [] | [_] => stacked(size, &[]),
                &[rows, _] => stacked(rows, &[size]),
                dims => bail!("input must be a vector or a matrix, not of shape {}", Show(dims)),
            })
        })
        .kernel(move |call| {
            let (values, weights, dims) = (call.input(0), call.input(2), call.output_dims(0));
            let (size, mut output) = (dims[dims.len() - 1], call.zeros(0)?);
            let mut positions = rows::positions(values, &[size], Skip::TooLarge)?;
            for (row, positions) in positions.chunks_mut((values.count() / (output.count() / size)).max(1)).enumerate()
            {
                positions.iter_mut().for_each(|position| *position = position.saturating_add(row * size));
            }
            let is_binary = by_rows && call.flag("binary_output");
            let is_weighted = weights.count() > 0 && !is_binary;
            let weights =
                if is_weighted { weights.clone() } else { filled(&tf::one(weights.dtype())?, values.dims())? };
            rows::scatter(if is_binary { Update::Replace } else { Update::ADD }, &mut output, &positions, &weights)?;
            Ok(output)
        })
}
