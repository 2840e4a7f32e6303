//! `tf::linalg`. The expected values are TensorFlow's.

use ferroflow::linalg::{self, Diagonals, FullMatrices, Lstsq, MatMul, Norm};
use ferroflow::{self as tf, Result};

use crate::support::{assert_close, assert_invalid, assert_same};

const TALL: [[f64; 2]; 3] = [[1., 2.], [3., 4.], [5., 7.]];
const SPD: [[f32; 2]; 2] = [[4., 2.], [2., 10.]];

#[test]
fn diagonals() {
    assert_same(linalg::diag([1, 2], 1), [[0, 1, 0], [0, 0, 2], [0; 3]]);
    assert_same(linalg::diag([1], Diagonals::new().num_cols(2).padding_value(9)), [[1, 9]]);
    assert_same(linalg::diag_part([[1, 2], [3, 4]], [-1, 0]), [[1, 4], [3, 0]]);
    assert_same(linalg::set_diag([[1, 2], [3, 4]], [0, 0], ()), [[0, 2], [3, 0]]);
    assert_same(linalg::tensor_diag_part(linalg::tensor_diag([[1, 2]])), [[1, 2]]);
    assert_same(linalg::trace([[[1, 2], [3, 4]]]), [5]);
    assert_invalid(linalg::diag_part([[1, 2]], 2), "out of range");
}

#[test]
fn norms_of_vectors_and_matrices() {
    let norm = |ord, axes: &[i32]| tf::norm(TALL, Norm::new().ord(ord).axis(axes));
    assert_close(tf::norm(TALL, ()), 10.198039);
    assert_close(norm(3.0, &[0]), [5.348482, 7.459036]);
    assert_close(norm(f64::INFINITY, &[1]), [2, 4, 7]);
    assert_close((norm(1.0, &[0, 1]), norm(2.0, &[0, 1]), norm(f64::INFINITY, &[0, 1])), [13., 10.191427, 12.]);
    assert_close(tf::norm([[3f32, 4.]], Norm::new().axis(1).keepdims(true)), [[5]]);
    assert_close(tf::norm([[3f32, -4.], [1., 0.]], 1.0), 8.);
    assert_close(linalg::global_norm([tf::Gradient::NONE]), 0.);
    assert_invalid(norm(3.0, &[0, 1]), "order 3");
}

#[test]
fn solving() -> Result<()> {
    assert_close(linalg::inv([[1., 2.], [3., 4.]], ()), [[-2., 1.], [1.5, -0.5]]);
    assert_close(linalg::det([[1., 2.], [3., 4.]]), -2);
    assert_close(linalg::slogdet([[1., 2.], [3., 4.]]), [-1., 2f64.ln()]);
    assert_close(linalg::solve(SPD, [[8f32], [22.]], ()), [[1], [2]]);
    let factor = linalg::cholesky(SPD)?;
    assert_close(&factor, [[2, 0], [1, 3]]);
    assert_close(linalg::cholesky_solve(&factor, [[8f32], [22.]]), [[1], [2]]);
    assert_close(linalg::triangular_solve(SPD, [[4f32], [22.]], ()), [[1], [2]]);
    assert_invalid(linalg::inv([[1., 2.], [2., 4.]], ()), "not invertible");
    assert_invalid(linalg::solve([[1., 2.], [2., 4.]], [[1.], [1.]], ()), "not invertible");
    assert_close(linalg::det([[1., 2.], [2., 4.]]), 0);
    assert_invalid(linalg::det(TALL), "square");
    Ok(())
}

#[test]
fn least_squares() {
    let solve = |options| linalg::lstsq(TALL, [[1.], [2.], [4.]], options);
    assert_close(solve(Lstsq::new()), [[0.071428], [0.5]]);
    assert_close(solve(Lstsq::new().l2_regularizer(1.0)), [[0.235293], [0.378152]]);
    assert_close(linalg::lstsq([[1., 1.]], [[2.]], ()), [[1], [1]]);
    assert_close(linalg::lstsq([[1., 1.]; 2], [[2.]; 2], Lstsq::new().fast(false)), [[1], [1]]);
    assert_close(linalg::pinv(TALL, ()), [[-2.071429, 0.785714, 0.142857], [1.5, -0.5, 0.]]);
}

#[test]
fn decompositions() -> Result<()> {
    let (q, r) = linalg::qr(TALL, ())?;
    assert_close(q, [[-0.169031, 0.948683], [-0.507092, -0.316227], [-0.845154, 0.]]);
    assert_close(r, [[-5.91608, -8.282511], [0., 0.632455]]);
    assert_close(linalg::qr(&TALL[..2], ())?.1, [[-3.162278, -4.427188], [0., -0.632455]]);
    let (q, r) = linalg::qr([[0., 1.], [0., 2.], [0., 2.]], FullMatrices::new().full_matrices(true))?;
    assert_close(q.matmul(r), [[0, 1], [0, 2], [0, 2]]);

    let (s, u, v) = linalg::svd(TALL, ())?;
    assert_close((&s, linalg::singular_values(TALL)), [[10.191427, 0.367138]; 2]);
    assert_close(tf::matmul(u * s, v, MatMul::new().adjoint_b(true)), TALL);
    assert_invalid(linalg::svd([[f64::NAN]], ()), "finite");

    let (values, vectors) = linalg::eigh([[2., 99.], [1., 2.]])?;
    assert_close((&values, linalg::eigvalsh([[2., 1.], [1., 2.]])), [[1, 3]; 2]);
    assert_close((&vectors * values).eval()?.matmul(linalg::adjoint(vectors)), [[2, 1], [1, 2]]);
    Ok(())
}
