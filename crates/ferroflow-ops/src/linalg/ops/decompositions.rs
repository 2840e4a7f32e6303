//! Factoring matrices.

use ferroflow_core::internal::ops::cast;
use ferroflow_numerics::linalg::Routine;

use super::{
    batched, each_matrix, explain, eye_like, inner, is_wide, matrices, outer, plus_adjoint, product, run, squares,
};
use crate::linalg::{self, TriangularSolve, adjoint};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Cholesky", "(input: T) -> (output: T)")
            .shape(|args| squares(args).map(|(batch, order)| batched(batch, &[order; 2])))
            .kernel(|call| factor::<1>(call, Routine::Cholesky))
            .gradient(0, |forward, grad| {
                let lower = forward.output(0);
                let inverse = linalg::triangular_solve(lower, eye_like(lower), ())?;
                let middle = lower_half(inner(lower, grad)?)?;
                (plus_adjoint(inner(&inverse, product(middle, &inverse)))? * 0.5).eval()
            }),
        OpDef::new("Qr", "(input: T) -> (q: T, r: T)")
            .attrs("full_matrices: bool = false")
            .shape(|args| {
                let (batch, sizes @ [rows, columns]) = matrices(args, 0)?;
                let inner = if args.flag("full_matrices") { rows } else { lesser(sizes) };
                Ok(vec![batched(batch, &[rows, inner]), batched(batch, &[inner, columns])])
            })
            .composed(|call| factor::<2>(call, Routine::Qr { full: call.flag("full_matrices") }))
            .gradients(|forward, grads| Ok(vec![qr_gradient(forward, grads)?.into()])),
        OpDef::new("Svd", "(input: T) -> (s: T, u: T, v: T)")
            .attrs("compute_uv: bool = true; full_matrices: bool = false")
            .shape(|args| {
                let (batch, sizes) = matrices(args, 0)?;
                let vectors = |len| match args.flag("compute_uv") {
                    true => batched(batch, &[len, if args.flag("full_matrices") { len } else { lesser(sizes) }]),
                    false => [0].into(),
                };
                Ok(vec![batched(batch, &[lesser(sizes)]), vectors(sizes[0]), vectors(sizes[1])])
            })
            .composed(|call| {
                let with_vectors = Routine::Svd { full: call.flag("full_matrices") };
                factor::<3>(call, if call.flag("compute_uv") { with_vectors } else { Routine::SingularValues })
            })
            .gradients(|forward, grads| Ok(vec![svd_gradient(forward, grads)?.into()])),
        OpDef::new("SelfAdjointEigV2", "(input: T) -> (e: T, v: T)")
            .attrs("compute_v: bool = true")
            .shape(eigen_shapes)
            .kernel(|call| factor::<2>(call, Routine::Eigh))
            .gradients(|forward, grads| Ok(vec![eigh_gradient(forward, grads)?.into()])),
        OpDef::new("Eig", "(input: T) -> (e: Tout, v: Tout)")
            .attrs("compute_v: bool = true; Tout in complex")
            .shape(eigen_shapes)
            .kernel(eigen),
        OpDef::new("Lu", "(input: T) -> (lu: T, p: output_idx_type)")
            .attrs("output_idx_type in index = int32")
            .shape(|args| {
                squares(args).map(|(batch, order)| vec![batched(batch, &[order; 2]), batched(batch, &[order])])
            })
            .kernel(|call| {
                let [factors, order] = factor(call, Routine::Lu)?;
                Ok([factors, cast(&order, call.specs[1].dtype())?])
            }),
    ]
}

fn eigen_shapes(args: &Args) -> Inferred<Vec<TensorShape>> {
    let (batch, order) = squares(args)?;
    Ok(vec![batched(batch, &[order]), if args.flag("compute_v") { batched(batch, &[order; 2]) } else { [0].into() }])
}

fn eigen(call: &mut Call) -> Result<Vec<Tensor>> {
    let matrices = cast(call.input(0), DType::Complex128)?;
    let zeros = |output: usize| Tensor::zeros(DType::Complex128, call.output_dims(output));
    let (mut outputs, no_sides) = ([zeros(0)?, zeros(1)?], Tensor::zeros(DType::Complex128, &[0])?);
    each_matrix(&matrices, &no_sides, &mut outputs, ferroflow_numerics::linalg::eigen).map_err(explain)?;
    outputs.iter().map(|output| cast(output, call.dtype("Tout"))).collect()
}

fn lesser(sizes: [usize; 2]) -> usize {
    if sizes.contains(&dim::UNKNOWN) { dim::UNKNOWN } else { sizes[0].min(sizes[1]) }
}

fn factor<const N: usize>(call: &Call, routine: Routine) -> Result<[Tensor; N]> {
    let mut outputs = run(routine, call.input(0), None, std::array::from_fn(|output| call.output_dims(output)))?;
    if call.input(0).count() == 0 {
        // Only a full basis has elements then, and any will do.
        for basis in outputs.iter_mut().filter(|output| output.count() > 0) {
            *basis = eye_like(basis)?;
        }
    }
    Ok(outputs)
}

/// The lower triangle, with its diagonal halved.
fn lower_half(a: Tensor) -> Result<Tensor> {
    (linalg::band_part(&a, -1, 0)? - linalg::band_part(&a, 0, 0)? * 0.5).eval()
}

/// `1 / (values[j] - values[i])` at row `i` and column `j`, and zero where two are equal.
fn reciprocal_gaps(values: &Tensor) -> Result<Tensor> {
    math::divide_no_nan(1, tf::expand_dims(values, -2)? - tf::expand_dims(values, -1))
}

/// Each output's gradient, with zeros for one that has none.
fn dense<const N: usize>(forward: &Operation, grads: &[Gradient]) -> Result<[Tensor; N]> {
    let dense = grads.iter().zip(forward.outputs()).map(|(grad, output)| grad.or_zeros_like(output));
    Ok(dense.collect::<Result<Vec<_>>>()?.try_into().expect("there is one gradient for each output"))
}

/// Singular values and eigenvalues stay real, whatever their dtype.
fn without_imaginary(grad: Tensor) -> Result<Tensor> {
    tf::cast(math::real(&grad), grad.dtype())
}

fn check_thin(forward: &Operation) -> Result<()> {
    let shape = forward.input(0).shape();
    let is_thin = !forward.op().flag("full_matrices") || shape.dim(-2)? == shape.dim(-1)?;
    if is_thin {
        Ok(())
    } else {
        Err(error!(Unimplemented, "full_matrices has no gradient unless the matrices are square"))
    }
}

fn qr_gradient(forward: &Operation, grads: &[Gradient]) -> Result<Tensor> {
    let [dq, dr] = dense(forward, grads)?;
    let q = forward.output(0);
    let r = forward.output(1);
    let of_tall = |r: &Tensor, dq: Tensor, dr: Tensor| {
        let hermitian = plus_adjoint(lower_half((outer(r, dr)? - inner(&dq, q)).eval()?));
        adjoint(linalg::triangular_solve(r, adjoint(dq + product(q, hermitian)), TriangularSolve::new().lower(false)))
    };
    if !is_wide(forward)? {
        return check_thin(forward).and_then(|()| of_tall(r, dq, dr));
    }
    let rows = forward.input(0).shape().dim(-2)?;
    let (left, right) = (s![..., ..rows], s![..., rows..]);
    let rest = forward.input(0).slice(&right[..])?;
    let rest_grad = dr.slice(right)?;
    let square = of_tall(&r.slice(&left[..])?, (dq + outer(rest, &rest_grad)).eval()?, dr.slice(left)?);
    tf::concat([square, product(q, rest_grad)], -1)
}

fn svd_gradient(forward: &Operation, grads: &[Gradient]) -> Result<Tensor> {
    let [ds, du, dv] = dense(forward, grads)?;
    let ds = without_imaginary(ds)?;
    if !forward.op().flag("compute_uv") {
        let [_, u, v] = op("Svd").input(forward.input(0)).unpack()?;
        return outer(u * tf::expand_dims(ds, -2), v);
    }
    check_thin(forward)?;
    let (s, u, v) = (forward.output(0), forward.output(1), forward.output(2));
    let by_column = tf::expand_dims(s, -2)?;
    let by_row = tf::expand_dims(s, -1)?;
    let gaps = reciprocal_gaps(&tf::square(s)?)?;
    let inverse = math::divide_no_nan(1, &by_column)?;
    let skew = |vectors, grad| inner(vectors, grad).and_then(|both| (&both - adjoint(&both)).eval());
    let (u_skew, v_skew) = (skew(u, &du)?, skew(v, &dv)?);
    let phases = linalg::band_part(&u_skew, 0, 0)? * &inverse * 0.5;
    let middle = linalg::diag(ds, ())? + gaps * (u_skew * by_column + v_skew * by_row) + phases;
    // The parts of the gradients that point out of the span of the singular vectors.
    let outside = |vectors: &Tensor, grad: &Tensor| (grad - product(vectors, inner(vectors, grad))) * &inverse;
    (outer(product(u, middle)? + outside(u, &du), v)? + outer(u, outside(v, &dv))).eval()
}

fn eigh_gradient(forward: &Operation, grads: &[Gradient]) -> Result<Tensor> {
    let [de, dv] = dense(forward, grads)?;
    let mut middle = linalg::diag(without_imaginary(de), ())?;
    let mut vectors = forward.output(1).clone();
    if forward.op().flag("compute_v") {
        middle = (middle + reciprocal_gaps(forward.output(0))? * inner(&vectors, dv)).eval()?;
    } else {
        vectors = linalg::eigh(forward.input(0))?.1;
    }
    // Only the lower triangle was read.
    lower_half(plus_adjoint(product(&vectors, outer(middle, &vectors)))?)
}
