//! Sums and products with sparse tensors. Entries with the same index add up.

use std::collections::BTreeMap;

use ferroflow_core::internal::ops::{broadcast, rows};

use super::{Sparse, check, index_matrix, part_shapes};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "SparseTensorDenseMatMul",
            "(a_indices: Tindices, a_values: T, a_shape: int64, b: T) -> (product: T)",
        )
        .attrs("T in numbers; Tindices in index = int64; adjoint_a: bool = false; adjoint_b: bool = false")
        .shape(|args| {
            let [_, rank] = check(args, [0, 1, 2])?;
            let mut b = args.ranked::<2>(3)?;
            ensure!(dim::agree(rank, 2), "a must be a matrix, not of rank {rank}");
            let mut a = if rank == 2 && args.input(2).rank().is_some() { args.shape_input(2)? } else { Dims::new() };
            a.resize(2, dim::UNKNOWN);
            a.rotate_left(usize::from(args.flag("adjoint_a")));
            b.rotate_left(usize::from(args.flag("adjoint_b")));
            ensure!(dim::agree(a[1], b[0]), "the inner sizes {} and {} differ", a[1], b[0]);
            Ok([a[0], b[1]])
        })
        .composed(|call| {
            let Product { rows, columns, values, b } = Product::new(&call.args())?;
            ensure!(rows.ints().iter().all(|&row| row >= 0), "an index is negative");
            math::unsorted_segment_sum(
                tf::gather(b, columns, 0)? * tf::expand_dims(values, 1),
                rows,
                call.output_dims(0)[0],
            )
        })
        .gradient(1, |forward, grad| {
            let Product { rows, columns, b, .. } = Product::new(&forward.args())?;
            let sums = math::reduce_sum(tf::gather(grad, rows, 0)? * math::conj(tf::gather(b, columns, 0)), 1);
            if forward.op().flag("adjoint_a") { math::conj(sums) } else { sums }
        })
        .gradient(3, |forward, grad| {
            let call = op("SparseTensorDenseMatMul").inputs(&forward.inputs()[..3]).input(grad);
            adjoint_if(
                call.attr("adjoint_a", !forward.op().flag("adjoint_a")).output()?,
                forward.op().flag("adjoint_b"),
            )
        }),
        OpDef::new(
            "SparseTensorDenseAdd",
            "(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) -> (output: T)",
        )
        .attrs("T in numbers; Tindices in index")
        .shape(|args| {
            check(args, [0, 1, 2])?;
            Ok(args.input(3).shape().merge_with(&args.shape_input(2)?.into_shape())?)
        })
        .composed(|call| tf::tensor_scatter_nd_add(call.input(3), call.input(0), call.input(1)))
        .gradient(1, |forward, grad| tf::gather_nd(grad, forward.input(0)))
        .gradient(3, |_, grad| Ok(grad.clone())),
        OpDef::new(
            "SparseAdd",
            "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64,
                thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64)",
        )
        .attrs("T in numbers; Treal in real")
        .shape(|args| {
            let [_, a] = check(args, [0, 1, 2])?;
            let [_, b] = check(args, [3, 4, 5])?;
            let [] = args.ranked(6)?;
            Ok(part_shapes([dim::UNKNOWN, a.min(b)]))
        })
        .composed(add)
        .gradients(|forward, grads| {
            // As for the ops that only move elements, serial numbers show which sum each value went into.
            let numbers = tf::range((1, tf::size(forward.output(1), DType::Int64)? + 1));
            let call =
                op("SparseAddGrad").input(numbers).inputs([forward.input(0), forward.input(3), forward.output(0)]);
            let padded = tf::pad(grads[1].or_zeros_like(forward.output(1)), [[1, 0]], ())?;
            let [a, b] = call.unpack()?.map(|places| tf::gather(&padded, places, 0));
            Ok(vec![Gradient::NONE, a?.into(), Gradient::NONE, Gradient::NONE, b?.into()])
        }),
        OpDef::new(
            "SparseAddGrad",
            "(backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64)
                -> (a_val_grad: T, b_val_grad: T)",
        )
        .attrs("T in numbers")
        .shape(|args| {
            let [count] = args.ranked(0)?;
            let [a, _] = args.ranked(1)?;
            let [b, _] = args.ranked(2)?;
            let [sums, _] = args.ranked(3)?;
            ensure!(dim::agree(count, sums), "there are {sums} indices for {count} gradients");
            Ok(vec![[a].into(), [b].into()])
        })
        .kernel(|call| {
            let indices = |input| (0..call.input(input).dims()[0]).map(move |row| (row, input));
            let index = |(row, input): (usize, usize)| {
                &call.input(input).data::<i64>()[row * call.input(input).dims()[1]..][..call.input(input).dims()[1]]
            };
            let places: BTreeMap<_, _> = indices(3).map(index).zip(0..).collect();
            let place = |index| places.get(index).copied().unwrap_or(rows::NOWHERE);
            let pick =
                |input| rows::gather_along(call.input(0), 0, &indices(input).map(index).map(place).collect::<Vec<_>>());
            Ok([pick(1)?, pick(2)?])
        })
        .not_differentiable(),
        with_dense("SparseDenseCwiseMul", "Mul")
            .gradient(1, |forward, grad| (grad * math::conj(picked(&forward.args()))).eval())
            .gradient(3, |forward, grad| unpicked(forward, grad * math::conj(forward.input(1)))),
        with_dense("SparseDenseCwiseDiv", "Div")
            .gradient(1, |forward, grad| (grad / math::conj(picked(&forward.args()))).eval())
            .gradient(3, |forward, grad| {
                unpicked(forward, -grad * math::conj(forward.output(0) / picked(&forward.args())))
            }),
        with_dense("SparseDenseCwiseAdd", "AddV2")
            .gradient(1, |_, grad| Ok(grad.clone()))
            .gradient(3, |forward, grad| unpicked(forward, grad)),
        OpDef::new(
            "SparseReduceSum",
            "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32) -> (output: T)",
        )
        .attrs("T in numbers; keep_dims: bool = false")
        .shape(|args| Ok(check(args, [0, 1, 2]).map(|_| TensorShape::unknown())?))
        .composed(|call| {
            Sparse::new(call, [0, 1, 2])?;
            let (indices, sizes) = collapsed(&call.args())?;
            let sums = tf::scatter_nd(indices, call.input(1), sizes)?;
            let axes = tf::reshape(call.input(3), -1)?;
            if call.flag("keep_dims") || axes.count() == 0 { Ok(sums) } else { tf::squeeze(sums, axes) }
        })
        .gradient(1, |forward, grad| {
            let (indices, sizes) = collapsed(&forward.args())?;
            tf::gather_nd(tf::reshape(grad, sizes), indices)
        }),
    ]
}

fn adjoint_if(matrix: Tensor, is_adjoint: bool) -> Result<Tensor> {
    if is_adjoint { math::conj(tf::transpose(matrix, [1, 0])) } else { Ok(matrix) }
}

/// The operands of a matrix product, after any adjoints.
struct Product {
    rows: Tensor,
    columns: Tensor,
    values: Tensor,
    b: Tensor,
}

impl Product {
    fn new(args: &Args) -> Result<Self> {
        let indices = args.input(0);
        let flipped = usize::from(args.flag("adjoint_a"));
        Ok(Self {
            rows: indices.slice(s![.., flipped])?,
            columns: indices.slice(s![.., 1 - flipped])?,
            values: if flipped == 1 { math::conj(args.input(1))? } else { args.input(1).clone() },
            b: adjoint_if(args.input(3).clone(), args.flag("adjoint_b"))?,
        })
    }
}

fn add(call: &mut Call) -> Result<[Tensor; 3]> {
    let (a, b) = (Sparse::new(call, [0, 1, 2])?, Sparse::new(call, [3, 4, 5])?);
    ensure!(a.dims == b.dims, "shapes {} and {} differ", Show(&a.dims), Show(&b.dims));
    let mut terms = BTreeMap::<_, usize>::new();
    a.entries().chain(b.entries()).for_each(|index| *terms.entry(index).or_default() += 1);
    let indices: Vec<_> = terms.keys().copied().collect();
    let places: Vec<_> =
        a.entries().chain(b.entries()).map(|index| indices.partition_point(|&other| other < index)).collect();
    let sums = math::unsorted_segment_sum(tf::concat([a.values, b.values], 0), places, indices.len())?;
    // Only a sum of two values can fall under the threshold.
    let sizes = math::abs(tf::cast(&sums, DType::Complex128))?;
    let is_lone: Vec<_> = terms.values().map(|&count| count == 1).collect();
    let is_kept = math::logical_or(sizes.greater_equal(tf::cast(call.input(6), DType::Float64)), is_lone)?;
    let indices = index_matrix(indices, a.dims.len())?;
    Ok([tf::boolean_mask(indices, &is_kept, ())?, tf::boolean_mask(sums, &is_kept, ())?, call.input(2).clone()])
}

/// An op between a sparse tensor's values and the elements at their places in a dense one, which is broadcast.
fn with_dense(name: &'static str, operator: &'static str) -> OpDef {
    OpDef::new(name, "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> (output: T)")
        .attrs("T in numbers")
        .shape(|args| Ok([check(args, [0, 1, 2])?[0]]))
        .composed(move |call| {
            let dims = Sparse::new(call, [0, 1, 2])?.dims;
            let dense = call.input(3).dims();
            ensure!(broadcast(&dims, dense)? == dims, "{} does not broadcast to {}", Show(dense), Show(&dims));
            op(operator).input(call.input(1)).input(picked(&call.args())).output()
        })
}

/// The entries' indices into the dense operand, and its shape with as many axes as they have.
fn broadcast_indices(args: &Args) -> Result<(Tensor, Tensor)> {
    let missing = (tf::size(args.input(2), ())? - tf::rank(args.input(3))).eval()?;
    let sizes = tf::concat([tf::ones(missing, DType::Int64), sizes_of(args.input(3))], 0)?;
    Ok((math::minimum(args.input(0), &sizes - 1)?, sizes))
}

fn picked(args: &Args) -> Result<Tensor> {
    let (indices, sizes) = broadcast_indices(args)?;
    tf::gather_nd(tf::reshape(args.input(3), sizes), indices)
}

fn unpicked(forward: &Operation, values: impl IntoTensor) -> Result<Tensor> {
    let (indices, sizes) = broadcast_indices(&forward.args())?;
    reshape_like(tf::scatter_nd(indices, values, sizes), forward.input(3))
}

/// The indices and the shape with each reduced axis cut down to one position.
fn collapsed(args: &Args) -> Result<(Tensor, Tensor)> {
    let sizes = args.input(2);
    let axes = tf::reshape(args.input(3), [-1, 1])?;
    let axes = tf::where_(axes.less(0), &axes + tf::size(sizes, ()), &axes)?;
    let sizes = tf::tensor_scatter_nd_update(sizes, &axes, tf::ones(tf::size(&axes, ()), DType::Int64))?;
    Ok((math::minimum(args.input(0), &sizes - 1)?, sizes))
}
