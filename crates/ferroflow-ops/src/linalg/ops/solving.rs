//! Inverses, determinants and linear systems.

use ferroflow_core::internal::ops::{broadcast, region};
use ferroflow_numerics::linalg::Routine;

use super::{batched, eye_like, inner, is_wide, matrices, outer, plus_adjoint, product, run, squares};
use crate::linalg::{self, adjoint};
use crate::prelude::*;

const SYSTEM: &str = "(matrix: T, rhs: T) -> (output: T)";

pub(super) fn ops() -> Vec<OpDef> {
    let one_for_each = |args: &Args| Ok(batched(squares(args)?.0, &[]));
    vec![
        OpDef::new("MatrixInverse", "(input: T) -> (output: T)")
            .attrs("adjoint: bool = false")
            .shape(|args| squares(args).map(|(batch, order)| batched(batch, &[order; 2])))
            .composed(|call| {
                let a = adjoint_if(call.flag("adjoint"), call.input(0))?;
                run(Routine::Solve, &a, Some(&eye_like(&a)?), [a.dims()])
            })
            .gradient(0, |forward, grad| {
                let inverse = forward.output(0);
                adjoint_if(forward.op().flag("adjoint"), -inner(inverse, outer(grad, inverse))?)
            }),
        OpDef::new("MatrixDeterminant", "(input: T) -> (output: T)")
            .shape(one_for_each)
            .composed(|call| {
                let wide = if call.input(0).dtype().is_complex() { DType::Complex128 } else { DType::Float64 };
                let [sign, log] = log_determinant(&tf::cast(call.input(0), wide)?, call.output_dims(0))?;
                tf::cast(sign * math::exp(log), call.input(0).dtype())
            })
            .gradient(0, |forward, grad| times_inverse_adjoint(grad * math::conj(forward.output(0)), forward.input(0))),
        OpDef::new("LogMatrixDeterminant", "(input: T) -> (sign: T, log_abs_determinant: T)")
            .shape(one_for_each)
            .composed(|call| log_determinant(call.input(0), call.output_dims(0)))
            .gradients(|forward, grads| {
                Ok(vec![times_inverse_adjoint(grads[1].or_zeros_like(forward.output(1)), forward.input(0))?.into()])
            }),
        solver("MatrixSolve", |_| Routine::Solve),
        solver("MatrixTriangularSolve", |call| Routine::SolveTriangular {
            lower: call.flag("lower") != call.flag("adjoint"),
        })
        .attrs("lower: bool = true"),
        OpDef::new("MatrixSolveLs", "(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T)")
            .attrs("fast: bool = true")
            .shape(|args| {
                let (batch, [rows, columns]) = matrices(args, 0)?;
                let (other, [rhs_rows, sides]) = matrices(args, 1)?;
                let [] = args.ranked(2)?;
                let batch = dim::merge_all(batch, other).filter(|_| dim::agree(rows, rhs_rows));
                Ok(batched(
                    &batch
                        .ok_or_else(|| error!(InvalidArgument, "matrix and rhs must differ only in their last axis"))?,
                    &[columns, sides],
                ))
            })
            .composed(|call| {
                let (a, b) = (call.input(0), call.input(1));
                match (call.flag("fast"), a.shape().dim(-2)? < a.shape().dim(-1)?) {
                    _ if a.count() == 0 => call.zeros(0),
                    (false, _) => product(linalg::pinv(a, linalg::Pinv::new().rcond(rank_threshold(a)?)), b),
                    (true, false) => solve_regularized(inner(a, a)?, call.input(2), inner(a, b)),
                    (true, true) => inner(a, solve_regularized(outer(a, a)?, call.input(2), b)),
                }
            })
            .gradients(least_squares_gradients),
    ]
}

/// The share of the greatest singular value under which one counts as zero.
fn rank_threshold(a: &Tensor) -> Result<f64> {
    let epsilon = if a.dtype().real_dtype() == DType::Float64 { f64::EPSILON } else { f32::EPSILON.into() };
    Ok(epsilon * a.shape().dim(-2)?.min(a.shape().dim(-1)?) as f64)
}

fn adjoint_if(is_adjoint: bool, a: impl IntoTensor) -> Result<Tensor> {
    if is_adjoint { adjoint(a) } else { a.into_tensor() }
}

fn log_determinant(a: &Tensor, dims: &[usize]) -> Result<[Tensor; 2]> {
    let [sign, log] = run(Routine::LogDeterminant, a, None, [dims; 2])?;
    Ok([if a.count() == 0 { tf::ones_like(sign)? } else { sign }, log])
}

fn times_inverse_adjoint(scales: impl IntoTensor, a: &Tensor) -> Result<Tensor> {
    math::multiply(
        scales.into_tensor()?.slice(s![..., NewAxis, NewAxis]),
        linalg::inv(a, linalg::WithAdjoint::new().adjoint(true)),
    )
}

fn solver(name: &'static str, routine: fn(&Call) -> Routine) -> OpDef {
    OpDef::new(name, SYSTEM)
        .attrs("adjoint: bool = false")
        .shape(|args| {
            let (batch, order) = squares(args)?;
            let (other, [rows, sides]) = matrices(args, 1)?;
            ensure!(dim::agree(order, rows), "rhs must have {order} rows, not {rows}");
            Ok(batched(&broadcast(batch, other)?, &[order.min(rows), sides]))
        })
        .composed(move |call| {
            let dims = call.output_dims(0);
            let square = [&dims[..dims.len() - 1], &dims[dims.len() - 2..][..1]].concat();
            let a = region::broadcast(&adjoint_if(call.flag("adjoint"), call.input(0))?, &square)?;
            run(routine(call), &a, Some(&region::broadcast(call.input(1), dims)?), [dims])
        })
        .gradients(move |forward, grads| {
            let a = forward.input(0);
            let is_adjoint = forward.op().flag("adjoint");
            let for_rhs =
                op(name).input(a).input(&grads[0]).attrs_of(forward.op()).attr("adjoint", !is_adjoint).output()?;
            let for_matrix = adjoint_if(is_adjoint, -outer(&for_rhs, forward.output(0))?)?;
            let for_matrix = match forward.get_attr::<bool>("lower").ok() {
                Some(true) => linalg::band_part(for_matrix, -1, 0)?,
                Some(false) => linalg::band_part(for_matrix, 0, -1)?,
                None => for_matrix,
            };
            Ok(vec![unbroadcast(for_matrix, a)?.into(), unbroadcast(for_rhs, forward.input(1))?.into()])
        })
}

/// Solves with a Gram matrix, after adding `ridge` to its diagonal.
fn solve_regularized(gram: Tensor, ridge: &Tensor, rhs: impl IntoTensor) -> Result<Tensor> {
    let regularized = (eye_like(&gram)? * tf::cast(ridge, gram.dtype()) + gram).eval();
    linalg::cholesky_solve(linalg::cholesky(regularized), rhs)
}

fn least_squares_gradients(forward: &Operation, grads: &[Gradient]) -> Result<Vec<Gradient>> {
    ensure!(forward.op().flag("fast"), "only the fast solution has a gradient");
    let a = forward.input(0);
    let b = forward.input(1);
    let ridge = forward.input(2);
    let grad = &grads[0].to_tensor()?;
    if is_wide(forward)? {
        let gram = outer(a, a)?;
        let for_rhs = solve_regularized(gram.clone(), ridge, product(a, grad))?;
        let weights = solve_regularized(gram, ridge, b)?;
        let for_matrix = outer(weights, grad - inner(a, &for_rhs))? - outer(&for_rhs, forward.output(0));
        return Ok(vec![for_matrix.eval()?.into(), for_rhs.into()]);
    }
    let z = solve_regularized(inner(a, a)?, ridge, grad)?;
    let for_matrix = outer(b, &z)? - product(a, plus_adjoint(outer(&z, forward.output(0))));
    Ok(vec![for_matrix.eval()?.into(), product(a, z)?.into()])
}
