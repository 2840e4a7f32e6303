//! `gather` and `scatter`, which read or write one window of a tensor for each index.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, TensorSpec, ensure, math};

use super::reduction::{Combination, combination};
use super::scope::Call;
use super::sizes::{self, fixed, other_axes, permuted, unpermuted, vector};
use super::slicing::clamped;
use super::value::rank;
use crate::module::Operation;

/// What an op calls the attributes that lay out its windows.
struct Names {
    window_axes: &'static str,
    collapsed_axes: &'static str,
    indexed_axes: &'static str,
    operand_batch_axes: &'static str,
    index_batch_axes: &'static str,
}

const GATHER: Names = Names {
    window_axes: "offset_dims",
    collapsed_axes: "collapsed_slice_dims",
    indexed_axes: "start_index_map",
    operand_batch_axes: "operand_batching_dims",
    index_batch_axes: "start_indices_batching_dims",
};

const SCATTER: Names = Names {
    window_axes: "update_window_dims",
    collapsed_axes: "inserted_window_dims",
    indexed_axes: "scatter_dims_to_operand_dims",
    operand_batch_axes: "input_batching_dims",
    index_batch_axes: "scatter_indices_batching_dims",
};

/// One axis of the operand.
struct Axis {
    /// Where each window starts along it, unless all start at 0.
    starts: Option<Tensor>,
    /// The axis of the stack of windows that runs along it. Without one, windows are one element long there.
    in_stack: Option<usize>,
}

/// How the windows lie in the operand, and in their stack: a gather's result, or a scatter's updates.
struct Layout {
    axes: Vec<Axis>,
    /// The axes of the stack that count the windows.
    batch_axes: Vec<usize>,
    batch_sizes: Vec<Tensor>,
}

impl Layout {
    fn of(call: &Call, names: &Names, stack_rank: usize) -> Result<Self> {
        let (operand_rank, index_rank) = (call.value(0)?.rank()?, call.value(1)?.rank()?);
        let vector_axis = call.axis("index_vector_dim", index_rank + 1)?;
        let indices = call.tensor(1)?;
        let indices = if vector_axis == index_rank { tf::expand_dims(indices, -1)? } else { indices };
        let mut batch_sizes = sizes::sizes(&indices)?;
        batch_sizes.remove(vector_axis);

        let mut axes = Vec::from_iter((0..operand_rank).map(|_| Axis { starts: None, in_stack: None }));
        for (component, axis) in call.axes(names.indexed_axes, operand_rank)?.into_iter().enumerate() {
            let starts = op("GatherV2").input(&indices).inputs([fixed(component), fixed(vector_axis)]).output()?;
            axes[axis].starts = Some(starts);
        }

        // The first version of each op has no axes along which the operand is batched too.
        let optional = |name: &str, rank: usize| call.get(name).map_or(Ok(Vec::new()), |_| call.axes(name, rank));
        let batched = optional(names.operand_batch_axes, operand_rank)?;
        for (&axis, index_axis) in batched.iter().zip(optional(names.index_batch_axes, index_rank)?) {
            ensure!(index_axis != vector_axis, "the axis of its index vectors is also a batch axis");
            let batch_axis = index_axis - usize::from(index_axis > vector_axis);
            axes[axis].starts = Some(sizes::positions(&batch_sizes[batch_axis], batch_sizes.len() - batch_axis - 1)?);
        }

        let dropped = [call.axes(names.collapsed_axes, operand_rank)?, batched].concat();
        let (kept, window_axes) = (other_axes(&dropped, operand_rank), call.axes(names.window_axes, stack_rank)?);
        let batch_axes = other_axes(&window_axes, stack_rank);
        ensure!(kept.len() == window_axes.len() && batch_axes.len() == batch_sizes.len(), "its axes do not add up");
        kept.into_iter().zip(window_axes).for_each(|(axis, in_stack)| axes[axis].in_stack = Some(in_stack));
        Ok(Self { axes, batch_axes, batch_sizes })
    }

    /// The stack's axes in the order in which the operand's are in `order`, after those that count the windows.
    fn stack_order(&self, order: &[usize]) -> Vec<usize> {
        self.batch_axes.iter().copied().chain(order.iter().filter_map(|&axis| self.axes[axis].in_stack)).collect()
    }

    /// The position of every element of every window along each of the `addressed` axes. All have one shape: the batch,
    /// and then a window's sizes along those axes.
    fn coordinates(&self, addressed: &[usize], starts: &[Tensor], window: &[Tensor]) -> Result<Vec<Tensor>> {
        let spanned = Vec::from_iter(addressed.iter().copied().filter(|&axis| self.axes[axis].in_stack.is_some()));
        let all_sizes = self.batch_sizes.iter().chain(spanned.iter().map(|&axis| &window[axis]));
        let shape = vector(&Vec::from_iter(all_sizes.cloned()))?;
        let coordinate = |&axis: &usize| {
            let mut positions = spanned.iter().try_fold(starts[axis].clone(), |x, _| tf::expand_dims(x, -1))?;
            if let Some(place) = spanned.iter().position(|&own| own == axis) {
                positions = tf::add(positions, sizes::positions(&window[axis], spanned.len() - place - 1))?;
            }
            tf::broadcast_to(positions, &shape)
        };
        addressed.iter().map(coordinate).collect()
    }
}

/// A window that would reach outside the operand is moved inside.
pub(super) fn gather(call: &Call) -> Result<Tensor> {
    let layout = Layout::of(call, &GATHER, rank(call.result()?.shape())?)?;
    let (mut operand, rank) = (call.tensor(0)?, layout.axes.len());
    let (sizes, window) = (sizes::sizes(&operand)?, call.sizes(2, "slice_sizes", rank)?);

    let is_addressed = |axis: &usize| layout.axes[*axis].starts.is_some() || layout.axes[*axis].in_stack.is_none();
    let (addressed, sliced): (Vec<_>, Vec<_>) = (0..rank).partition(is_addressed);
    if sliced.iter().any(|&axis| !is_known_equal(&window[axis], &sizes[axis])) {
        let kept = (0..rank).map(|axis| if sliced.contains(&axis) { &window[axis] } else { &sizes[axis] });
        operand = tf::slice(operand, vector(&vec![fixed(0)?; rank]), vector(&Vec::from_iter(kept.cloned())))?;
    }
    let start = |axis: usize| match &layout.axes[axis].starts {
        Some(starts) => clamped(starts, &tf::subtract(&sizes[axis], &window[axis])?),
        None => fixed(0),
    };
    let starts = (0..rank).map(start).collect::<Result<Vec<_>>>()?;

    let order = [&addressed[..], &sliced].concat();
    let operand = permuted(&operand, &order)?;
    let stack = match &layout.coordinates(&addressed, &starts, &window)?[..] {
        [] => tf::broadcast_to(&operand, vector(&[layout.batch_sizes.clone(), window].concat()))?,
        [rows] => tf::gather(operand, rows, ())?,
        coordinates => tf::gather_nd(operand, tf::stack(coordinates, -1))?,
    };
    unpermuted(&stack, &layout.stack_order(&order))
}

fn is_known_equal(a: &Tensor, b: &Tensor) -> bool {
    sizes::known(a).is_some_and(|a| sizes::known(b) == Some(a))
}

pub(super) fn limitation(scatter: &Operation, result: &TensorSpec) -> Option<&'static str> {
    if scatter.results.len() > 1 {
        return Some("into several tensors at once");
    }
    let is_plain = combination(scatter.regions.first()?, result.dtype()).is_some();
    (!is_plain && !scatter.attributes.flag("unique_indices").ok()?).then_some("by a function, without unique_indices")
}

/// A window that would reach outside the operand is left out.
pub(super) fn scatter(call: &Call) -> Result<Tensor> {
    let (operand, updates) = (call.tensor(0)?, call.tensor(2)?);
    let layout = Layout::of(call, &SCATTER, rank(updates.shape())?)?;
    let sizes = sizes::sizes(&operand)?;
    let window_size = |axis: &Axis| axis.in_stack.map_or(fixed(1), |in_stack| sizes::size(&updates, in_stack));
    let window = layout.axes.iter().map(window_size).collect::<Result<Vec<_>>>()?;

    let is_spanned = |&axis: &usize| {
        let Axis { starts, in_stack } = &layout.axes[axis];
        starts.is_none() && in_stack.is_some() && is_known_equal(&window[axis], &sizes[axis])
    };
    let (spanned, addressed): (Vec<_>, Vec<_>) = (0..sizes.len()).partition(is_spanned);
    let sizes_of = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| sizes[axis].clone()));
    let row_count = sizes::product(&sizes_of(&addressed))?;
    let row_len = sizes::product(&sizes_of(&spanned))?;
    let targets = target_rows(&layout, &addressed, &sizes, &window, &row_count)?;
    let inside = tf::reshape(tf::where_true(tf::less(&targets, &row_count)), [-1])?;

    let order = [addressed, spanned].concat();
    let rows = tf::reshape(permuted(&operand, &order), vector(&[row_count.clone(), row_len.clone()]))?;
    let update_shape = vector(&[tf::size(&targets, ())?, row_len]);
    let updates = tf::reshape(permuted(&updates, &layout.stack_order(&order)), update_shape)?;
    let rows = write_rows(call, &rows, &tf::gather(targets, &inside, ())?, &tf::gather(updates, inside, ())?)?;
    unpermuted(&tf::reshape(rows, vector(&sizes_of(&order)))?, &order)
}

/// For each row of the updates, the row of the operand with its `addressed` axes flattened, or else `row_count`.
fn target_rows(
    layout: &Layout,
    addressed: &[usize],
    sizes: &[Tensor],
    window: &[Tensor],
    row_count: &Tensor,
) -> Result<Tensor> {
    let mut is_inside = tf::fill(vector(&layout.batch_sizes), true)?;
    let mut starts = vec![fixed(0)?; sizes.len()];
    for (axis, given) in layout.axes.iter().enumerate().filter_map(|(axis, own)| Some((axis, own.starts.as_ref()?))) {
        starts[axis] = clamped(given, &tf::subtract(&sizes[axis], &window[axis])?)?;
        let is_unmoved = tf::equal(tf::cast(given, DType::Int64), tf::cast(&starts[axis], DType::Int64))?;
        is_inside = tf::logical_and(is_inside, is_unmoved)?;
    }
    let mut rows = fixed(0)?;
    for (&axis, coordinate) in addressed.iter().zip(layout.coordinates(addressed, &starts, window)?) {
        rows = tf::add(tf::multiply(rows, &sizes[axis]), coordinate)?;
        if layout.axes[axis].in_stack.is_some() {
            is_inside = tf::expand_dims(is_inside, -1)?;
        }
    }
    tf::reshape(tf::where_(is_inside, rows, row_count), [-1])
}

fn write_rows(call: &Call, rows: &Tensor, targets: &Tensor, updates: &Tensor) -> Result<Tensor> {
    let body = call.region(0)?;
    let indices = tf::expand_dims(targets, -1)?;
    let name = match combination(body, rows.dtype()) {
        Some(Combination::Second) => "TensorScatterUpdate",
        Some(Combination::Sum) => "TensorScatterAdd",
        Some(Combination::Difference) => "TensorScatterSub",
        Some(Combination::Max | Combination::Any) => "TensorScatterMax",
        Some(Combination::Min | Combination::All) => "TensorScatterMin",
        Some(Combination::Product) => {
            return tf::multiply(rows, math::unsorted_segment_prod(updates, targets, sizes::size(rows, 0)));
        }
        // No row is written twice, as `limitation` has checked.
        None => {
            let new = call.scope.run_vectorized(body, &[tf::gather(rows, targets, ())?, updates.clone()])?;
            return op("TensorScatterUpdate").inputs([rows, &indices]).inputs(new).output();
        }
    };
    op(name).inputs([rows, &indices, updates]).output()
}
