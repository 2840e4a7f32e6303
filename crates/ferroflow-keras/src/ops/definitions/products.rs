//! Products of vectors and matrices.

use super::prelude::*;

definitions! { |a|
    in Some("numpy") => {
        Matmul "x1 x2 | | transpose_a transpose_b adjoint_a adjoint_b" a.pair(|x, y| matmul(a, x, y));
        Dot "x1 x2" a.pair(dot);
        Vdot "x1 x2" a.pair(|x, y| dot(&flat(x)?, &flat(y)?));
        Inner "x1 x2" a.pair(inner);
        Outer "x1 x2" a.pair(|x, y| tf::multiply(tf::reshape(x, [-1, 1]), tf::reshape(y, [1, -1])));
        Tensordot "x1 x2 | axes" a.pair(|x, y| tf::tensordot(x, y, a.tensor_or("axes", 2)));
        Einsum "*operands | subscripts" tf::einsum(&a.get::<String>("subscripts")?.replace(' ', ""), a.list()?);
        Kron "x1 x2" a.pair(kronecker);
        Cross "x1 x2 | axisa axisb axisc axis" a.pair(|x, y| cross(a, x, y));
        Correlate "x1 x2 | mode" a.float_pair(|x, y| correlate(x, y, &a.text("mode", "valid")?));
        Cov "x" covariances(&a.float()?).and_then(|matrix| lone_as_scalar(matrix, a.x()?.shape().get(0) == Some(1), a));
        Corrcoef "x" correlations(&a.float()?).and_then(|matrix| lone_as_scalar(matrix, false, a));
    }
    in Some("math") => {
        CDist "x y" a.float_pair(distances);
    }
}

fn matmul(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Int8 && !a.keeps_dtypes() {
        return matmul(a, &tf::cast(x, DType::Int32)?, &tf::cast(y, DType::Int32)?);
    }
    if x.rank() == Some(1) || y.rank() == Some(1) {
        return dot(x, y);
    }
    let is = |name| a.or(name, false);
    let options = tf::linalg::MatMul::new().transpose_a(is("transpose_a")?).transpose_b(is("transpose_b")?);
    tf::matmul(x, y, options.adjoint_a(is("adjoint_a")?).adjoint_b(is("adjoint_b")?))
}

fn dot(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    match (rank_of(x.shape())?, rank_of(y.shape())?) {
        (0, _) | (_, 0) => tf::multiply(x, y),
        (left, right) => tf::tensordot(x, y, [[left - 1], [right.saturating_sub(2)]]),
    }
}

fn inner(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.rank() == Some(0) || y.rank() == Some(0) { tf::multiply(x, y) } else { tf::tensordot(x, y, [[-1], [-1]]) }
}

fn kronecker(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let rank = rank_of(x.shape())?.max(rank_of(y.shape())?);
    let aligned_sizes = |x: &Tensor| -> Result<Vec<Tensor>> {
        Ok([vec![size(1)?; rank - rank_of(x.shape())?], sizes_of(x, all_axes(x)?)?].concat())
    };
    let (mut outer, mut inner, mut whole) = (Vec::new(), Vec::new(), Vec::new());
    for (of_x, of_y) in aligned_sizes(x)?.into_iter().zip(aligned_sizes(y)?) {
        whole.push(tf::multiply(&of_x, &of_y)?);
        outer.extend([of_x, size(1)?]);
        inner.extend([size(1)?, of_y]);
    }
    reshaped(reshaped(x, &outer)? * reshaped(y, &inner), &whole)
}

/// A vector of two components lies in a plane, and the product of two such is its third component alone.
fn cross(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let axis = |name: &str| a.or(if a.has("axis") { "axis" } else { name }, -1);
    let components = |x: &Tensor, name: &str| {
        let components = Vec::from(tf::unstack(x, axis(name)?)?);
        ensure!(matches!(components.len(), 2 | 3), "vectors must have 2 or 3 components, not {}", components.len());
        Ok::<_, tf::Error>(components)
    };
    let (mut u, mut v) = (components(x, "axisa")?, components(y, "axisb")?);
    let is_planar = u.len() == 2 && v.len() == 2;
    u.resize(3, tf::zeros_like(&u[0])?);
    v.resize(3, tf::zeros_like(&v[0])?);
    let minor = |i: usize, j: usize| (&u[i] * &v[j] - &u[j] * &v[i]).eval();
    if is_planar { minor(0, 1) } else { tf::stack([minor(1, 2), minor(2, 0), minor(0, 1)], axis("axisc")?) }
}

fn correlate(x: &Tensor, y: &Tensor, mode: &str) -> Result<Tensor> {
    ensure!(x.rank() == Some(1) && y.rank() == Some(1), "it takes vectors, not shapes {} and {}", x.shape(), y.shape());
    let (n, m) = (size_of(x, 0)?, size_of(y, 0)?);
    let overhang = tf::subtract(&m, 1)?;
    let padded = tf::pad(x, tf::fill([1, 2], &overhang), ())?;
    let full = flat(nn::conv1d(tf::reshape(padded, [1, -1, 1]), tf::reshape(y, [-1, 1, 1]), 1, "valid", ()))?;
    let (shorter, longer) = (tf::minimum(&n, &m)?, tf::maximum(&n, &m)?);
    match mode {
        "full" => Ok(full),
        "valid" => part(&full, 0, tf::subtract(shorter, 1)?..longer),
        "same" => {
            let start = math::floordiv(shorter - 1 + tf::cast(n.less(m), DType::Int32), 2)?;
            part(&full, 0, start.clone()..tf::add(start, longer)?)
        }
        _ => bail!("mode must be full, same or valid, not {mode:?}"),
    }
}

/// Each row is a variable, and each column an observation.
fn covariances(x: &Tensor) -> Result<Tensor> {
    let rows = if x.rank() < Some(2) { tf::reshape(x, [1, -1])? } else { x.clone() };
    let centered = tf::subtract(&rows, tf::reduce_mean(&rows, tf::Reduce::from(-1).keepdims(true)))?;
    let products = tf::matmul(&centered, &centered, tf::linalg::MatMul::new().adjoint_b(true))?;
    tf::divide(products, tf::cast(size_of(&rows, -1)? - 1, x.dtype()))
}

fn correlations(x: &Tensor) -> Result<Tensor> {
    let covariances = covariances(x)?;
    let deviations = tf::sqrt(tf::linalg::diag_part(&covariances, ()))?;
    tf::clip_by_value(covariances / (tf::expand_dims(&deviations, -1)? * tf::expand_dims(&deviations, -2)), -1, 1)
}

/// The matrix of a single variable is a scalar.
fn lone_as_scalar(matrix: Tensor, has_one_row: bool, a: &Arguments) -> Result<Tensor> {
    if has_one_row || a.x()?.rank() < Some(2) { reshaped(matrix, &[]) } else { Ok(matrix) }
}

/// From each row of `x` to each row of `y`.
fn distances(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    tf::sqrt(tf::reduce_sum(math::squared_difference(tf::expand_dims(x, -2), tf::expand_dims(y, -3)), -1))
}
