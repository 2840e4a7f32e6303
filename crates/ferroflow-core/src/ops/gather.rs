//! Picking slices out of a tensor by arrays of indices.

use super::prelude::*;
use super::rows::{self, Skip};
use crate::IndexedSlices;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        gather("Gather", "(params: Tparams, indices: Tindices) -> (output: Tparams)", |_| Ok((Some(0), 0)))
            .attrs("validate_indices: bool = true"),
        gather("GatherV2", "(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams)", given_axes)
            .attrs("batch_dims: int = 0; Taxis in index"),
        OpDef::new("GatherNd", "(params: Tparams, indices: Tindices) -> (output: Tparams)")
            .attrs("Tparams in data; Tindices in int16 | index")
            .attrs(BAD_INDICES_POLICY)
            .shape(|args| addressed_dims(args.at_least(0, 1)?, args.dims(1)?))
            .kernel(|call| gather_nd(call.input(0), call.input(1), skipped_indices(call)?))
            .forwards_hints()
            .gradients(|forward, grads| Ok(vec![gather_nd_gradient(forward, &grads[0], sizes_of(forward.input(0))?)?])),
    ]
}

pub(super) const BAD_INDICES_POLICY: &str = "bad_indices_policy: string = ''";

pub(crate) fn skipped_indices(op: &crate::dispatch::Op) -> Result<Skip> {
    match op.given("bad_indices_policy").map_or("", |_| op.text("bad_indices_policy")) {
        "" | "DEFAULT" | "ERROR" => Ok(Skip::Nothing),
        "IGNORE" => Ok(Skip::Both),
        policy => bail!("bad_indices_policy must be DEFAULT, ERROR or IGNORE, not {policy:?}"),
    }
}

/// The axis, if it is known, and the number of batch axes.
type Axes = (Option<i64>, i64);

pub(crate) fn given_axes(args: &Args) -> Result<Axes> {
    Ok((args.scalar(2)?, args.int("batch_dims")))
}

fn gather(name: &'static str, signature: &'static str, axes: fn(&Args) -> Result<Axes>) -> OpDef {
    let resolve = move |args: &Args| Gather::of(args, axes(args)?);
    OpDef::new(name, signature)
        .attrs("Tparams in data; Tindices in int16 | index")
        .shape(move |args| Ok(resolve(args)?.dims(args.dims(0)?, args.dims(1)?)?))
        .kernel(move |call| resolve(&call.args())?.run(call.input(0), call.input(1)))
        .forwards_hints()
        .gradients(move |forward, grads| {
            let ((axis, batch_dims), indices, sizes) =
                (axes(&forward.args())?, forward.input(1), sizes_of(forward.input(0))?);
            let is_first = axis == Some(0) || resolve(&forward.args()).is_ok_and(|gather| gather.axis == 0);
            Ok(vec![match is_first && batch_dims == 0 {
                true => sparse_rows(&grads[0], indices, sizes)?,
                false => ungather(&grads[0], indices, &sizes, forward.input(2), batch_dims)?.into(),
            }])
        })
}

/// The number of batch axes, given one that may count from the back of the indices' `rank`.
pub(crate) fn batch_axes(batch_dims: i64, rank: usize) -> Result<usize> {
    let resolved = if batch_dims < 0 { batch_dims + rank as i64 } else { batch_dims };
    ensure!(
        (0..=rank as i64).contains(&resolved),
        "batch_dims {batch_dims} is out of range for indices of rank {rank}"
    );
    Ok(resolved as usize)
}

pub(crate) struct Gather {
    pub axis: usize,
    pub batch_dims: usize,
}

impl Gather {
    pub(crate) fn of(args: &Args, (axis, batch_dims): Axes) -> Inferred<Self> {
        let (params, indices) = (args.at_least(0, 1)?, args.dims(1)?);
        let batch_dims = batch_axes(batch_dims, indices.len())?;
        let axis = axis.ok_or_else(|| Stop::of_rank(params.len() + indices.len() - batch_dims - 1))?;
        // Axis 0 is the default, which with batch axes means the first after them.
        Ok(Self { axis: if axis == 0 { batch_dims } else { resolve_axis(axis, params.len())? }, batch_dims })
    }

    /// A shape as `[batch, outer, rows, inner]`, of which rows are picked.
    pub(crate) fn sizes(&self, params: &[usize]) -> [usize; 4] {
        let (batch, rest) = params.split_at(self.batch_dims);
        let [outer, rows, inner] = super::region::around(rest, self.axis - self.batch_dims);
        [batch.iter().product(), outer, rows, inner]
    }

    pub(crate) fn dims(&self, params: &[usize], indices: &[usize]) -> Result<Dims> {
        let Self { axis, batch_dims } = *self;
        ensure!(
            batch_dims <= axis && axis < params.len(),
            "shape {} has no axis {axis} after {batch_dims} batch axes",
            Show(params)
        );
        let mut dims = dim::merge_all(&params[..batch_dims], &indices[..batch_dims]).ok_or_else(|| {
            error!(
                InvalidArgument,
                "shapes {} and {} differ in their first {batch_dims} axes",
                Show(params),
                Show(indices)
            )
        })?;
        dims.extend(
            [&params[batch_dims..axis], &indices[batch_dims..], &params[axis + 1..]].into_iter().flatten().copied(),
        );
        Ok(dims)
    }

    pub(super) fn run(&self, params: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let dims = self.dims(params.dims(), indices.dims())?;
        let sizes = self.sizes(params.dims());
        rows::gather(params, sizes, &rows::positions(indices, &sizes[2..3], Skip::Nothing)?, &dims)
    }
}

/// The gradient of a gather along the first axis of a tensor of `sizes`.
pub(super) fn sparse_rows(gradient: &Gradient, indices: &Tensor, sizes: Tensor) -> Result<Gradient> {
    let indices = if indices.dtype() == DType::Int16 { tf::cast(indices, DType::Int32)? } else { indices.clone() };
    if indices.rank() == Some(1) {
        return Ok(IndexedSlices::new(gradient, indices, sizes)?.into());
    }
    let indices = tf::reshape(indices, -1)?;
    let values = tf::reshape(gradient, tf::concat([sizes_of(&indices), sizes.slice(s![1..])], 0));
    Ok(IndexedSlices::new(values, indices, sizes)?.into())
}

/// The dense gradient of any gather from a tensor of `sizes`.
pub(super) fn ungather(
    gradient: &Gradient,
    indices: &Tensor,
    sizes: &Tensor,
    axis: &Tensor,
    batch_dims: i64,
) -> Result<Tensor> {
    let batch_dims =
        if batch_dims < 0 { math::add(tf::rank(indices), batch_dims)? } else { (batch_dims as i32).into_tensor()? };
    let axis = math::maximum(tf::cast(axis, DType::Int32)? % tf::size(sizes, ()), &batch_dims)?;
    let product = |sizes: Result<Tensor>| math::reduce_prod(sizes, ());
    let (batch, outer) = (product(sizes.slice(s![..&batch_dims]))?, product(sizes.slice(s![&batch_dims..&axis]))?);
    let (size, inner) = (sizes.slice(s![&axis])?, product(sizes.slice(s![&axis + 1..]))?);
    let picks = product(sizes_of(indices)?.slice(s![&batch_dims..]))?;

    // With the picked axis next to the batch axis, the two are the rows of one segment sum.
    let swap_middle = |x, sizes: [&Tensor; 4]| tf::transpose(tf::reshape(x, sizes), [0, 2, 1, 3]);
    let picked = swap_middle(gradient.to_tensor(), [&batch, &outer, &picks, &inner]);
    let first_rows = tf::expand_dims(tf::range(&batch)? * &size, 1);
    let rows = tf::reshape(tf::cast(indices, DType::Int64), [&batch, &picks])? + first_rows;
    let sums = math::unsorted_segment_sum(picked, rows, &batch * &size);
    tf::reshape(swap_middle(sums, [&batch, &size, &outer, &inner]), sizes)
}

/// The shape of the slices that tuples along the last axis of `indices` address in a tensor of shape `dims`.
pub(super) fn addressed_dims(dims: &[usize], indices: &[usize]) -> Inferred<Dims> {
    let Some((&depth, batch)) = indices.split_last() else { bail!("indices must have rank 1 or more") };
    let depth = dim::known(depth).ok_or_else(Stop::unknown)?;
    ensure!(depth <= dims.len(), "indices of {depth} axes are too long for shape {}", Show(dims));
    Ok(batch.iter().chain(&dims[depth..]).copied().collect())
}

/// The position of each slice that `indices` addresses in a tensor of shape `dims`, and the sizes that they count over.
pub fn addressed_positions<'a>(dims: &'a [usize], indices: &Tensor, skip: Skip) -> Result<(Vec<usize>, &'a [usize])> {
    let (batch, depth) = indices.dims().split_at(indices.dims().len() - 1);
    let positions = match depth[0] {
        0 => rows::positions(&Tensor::zeros(DType::Int64, batch)?, &[1], skip)?,
        depth => rows::positions(indices, &dims[..depth], skip)?,
    };
    Ok((positions, &dims[..depth[0]]))
}

pub(super) fn gather_nd(params: &Tensor, indices: &Tensor, skip: Skip) -> Result<Tensor> {
    let dims = addressed_dims(params.dims(), indices.dims())?;
    let (positions, addressed) = addressed_positions(params.dims(), indices, skip)?;
    let inner = params.dims()[addressed.len()..].iter().product();
    rows::gather(params, [1, 1, addressed.iter().product(), inner], &positions, &dims)
}

/// The gradient of a `GatherNd` or one of its relatives for a tensor of `sizes`. It is sparse where whole rows were read.
pub(super) fn gather_nd_gradient(forward: &Operation, gradient: &Gradient, sizes: Tensor) -> Result<Gradient> {
    let indices = forward.input(1);
    if indices.shape().get(-1) == Some(1) && skipped_indices(forward.op())? == Skip::Nothing {
        return sparse_rows(gradient, &tf::squeeze(indices, -1)?, sizes);
    }
    let call = op("ScatterNd").input(tf::cast(indices, DType::Int64)).input(gradient).input(sizes);
    Ok(call.attrs_of(forward.op()).output()?.into())
}
