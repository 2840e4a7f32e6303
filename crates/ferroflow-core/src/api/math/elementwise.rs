//! Functions that work element by element.

use crate::api::op_functions;
use crate::value::tensor::Operand;
use crate::{DType, IntoTensor, Result, Tensor, cast, op, zeros_like};

op_functions! {
    /// `x + y`. Strings are joined.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// assert_eq!(tf::add([[10], [20]], [1, 2])?.to_vec::<i32>()?, [11, 12, 21, 22]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    add(x, y) = "AddV2";
    /// `x - y`.
    subtract(x, y) = "Sub";
    /// `x * y`.
    multiply(x, y) = "Mul";
    /// `scalar * x`.
    scalar_mul(scalar, x) = "Mul";
    /// `x * y`, and 0 where `y` is 0 even if `x` is infinite or NaN.
    multiply_no_nan(x, y) = "MulNoNan";
    /// `x / y` without a change of dtype.
    realdiv(x, y) = "RealDiv";
    /// `x / y`, and 0 where `y` is 0.
    divide_no_nan(x, y) = "DivNoNan";
    /// `x / y` rounded down: Python's `//`. For integers, a zero in `y` is an error.
    floordiv(x, y) = "FloorDiv";
    /// The remainder of [`floordiv`], which has the sign of `y`: Python's `%`.
    floormod(x, y) = "FloorMod";
    /// `x / y` rounded towards zero, as Rust divides integers.
    truncatediv(x, y) = "TruncateDiv";
    /// The remainder of [`truncatediv`], which has the sign of `x`.
    truncatemod(x, y) = "TruncateMod";
    /// `x` to the power `y`. For integers, a negative power is an error.
    pow(x, y) = "Pow";
    /// `(x - y)²`.
    squared_difference(x, y) = "SquaredDifference";
    /// The greater of the two, or NaN if either is.
    maximum(x, y) = "Maximum";
    /// The lesser of the two, or NaN if either is.
    minimum(x, y) = "Minimum";
    /// The angle of the point `(x, y)`, from -π to π.
    atan2(y, x) = "Atan2";
    /// `x * log(y)`, and 0 where `x` is 0.
    xlogy(x, y) = "Xlogy";
    /// `x * log1p(y)`, and 0 where `x` is 0.
    xlog1py(x, y) = "Xlog1py";
    /// `x / y`, and 0 where `x` is 0.
    xdivy(x, y) = "Xdivy";

    /// `x == y`.
    equal(x, y) = "Equal";
    /// `x != y`.
    not_equal(x, y) = "NotEqual";
    /// `x < y`.
    less(x, y) = "Less";
    /// `x <= y`.
    less_equal(x, y) = "LessEqual";
    /// `x > y`.
    greater(x, y) = "Greater";
    /// `x >= y`.
    greater_equal(x, y) = "GreaterEqual";
    /// `x & y` for bools.
    logical_and(x, y) = "LogicalAnd";
    /// `x | y` for bools.
    logical_or(x, y) = "LogicalOr";
    /// `!x` for bools.
    logical_not(x) = "LogicalNot";
    /// Whether each element is neither infinite nor NaN.
    is_finite(x) = "IsFinite";
    /// Whether each element is infinite.
    is_inf(x) = "IsInf";
    /// Whether each element is NaN.
    is_nan(x) = "IsNan";

    /// `-x`.
    negative(x) = "Neg";
    /// -1, 0 or 1; for a complex number, the one of length 1 in its direction.
    sign(x) = "Sign";
    /// `1 / x`.
    reciprocal(x) = "Reciprocal";
    /// `x²`.
    square(x) = "Square";
    /// `√x`.
    sqrt(x) = "Sqrt";
    /// `1 / √x`.
    rsqrt(x) = "Rsqrt";
    /// `eˣ`.
    exp(x) = "Exp";
    /// `eˣ - 1`, exact for small `x`.
    expm1(x) = "Expm1";
    /// The natural logarithm.
    log(x) = "Log";
    /// `log(1 + x)`, exact for small `x`.
    log1p(x) = "Log1p";
    /// The sine.
    sin(x) = "Sin";
    /// The cosine.
    cos(x) = "Cos";
    /// The tangent.
    tan(x) = "Tan";
    /// The inverse sine.
    asin(x) = "Asin";
    /// The inverse cosine.
    acos(x) = "Acos";
    /// The inverse tangent.
    atan(x) = "Atan";
    /// The hyperbolic sine.
    sinh(x) = "Sinh";
    /// The hyperbolic cosine.
    cosh(x) = "Cosh";
    /// The hyperbolic tangent.
    tanh(x) = "Tanh";
    /// The inverse hyperbolic sine.
    asinh(x) = "Asinh";
    /// The inverse hyperbolic cosine.
    acosh(x) = "Acosh";
    /// The inverse hyperbolic tangent.
    atanh(x) = "Atanh";
    /// The error function.
    erf(x) = "Erf";
    /// `1 - erf(x)`, exact for large `x`.
    erfc(x) = "Erfc";
    /// The logarithm of the size of the gamma function.
    lgamma(x) = "Lgamma";
    /// The derivative of [`lgamma`].
    digamma(x) = "Digamma";
    /// The `a`th derivative of [`digamma`].
    polygamma(a, x) = "Polygamma";
    /// `1 / (1 + e⁻ˣ)`.
    sigmoid(x) = "Sigmoid";
    /// `log(1 + eˣ)`.
    softplus(x) = "Softplus";
    /// `x / (1 + |x|)`.
    softsign(x) = "Softsign";
    /// Rounds up.
    ceil(x) = "Ceil";
    /// Rounds down.
    floor(x) = "Floor";
    /// Rounds to the nearest integer, and halves to the even one.
    round(x) = "Round";
    /// [`round`] for floats only.
    rint(x) = "Rint";
}

/// The sum of tensors of one shape.
#[track_caller]
pub fn add_n(inputs: impl IntoIterator<Item = impl IntoTensor>) -> Result<Tensor> {
    op("AddN").inputs(inputs).output()
}

/// Python's `x / y`: integers of up to 16 bits become float32 first, and wider ones float64.
#[track_caller]
pub fn truediv(x: impl IntoTensor, y: impl IntoTensor) -> Result<Tensor> {
    divide_operands([x.into_operand()?, y.into_operand()?])
}

#[track_caller]
fn divide_operands(operands: [Operand; 2]) -> Result<Tensor> {
    let [x, y] = Operand::settle_together(operands).map_err(|error| error.of("RealDiv"))?;
    if !x.dtype().is_integer() || x.dtype() != y.dtype() {
        return realdiv(x, y);
    }
    let float = if x.dtype().size() <= 2 { DType::Float32 } else { DType::Float64 };
    realdiv(cast(x, float), cast(y, float))
}

/// The same as [`truediv`].
#[track_caller]
pub fn divide(x: impl IntoTensor, y: impl IntoTensor) -> Result<Tensor> {
    truediv(x, y)
}

/// `x ^ y` for bools.
#[track_caller]
pub fn logical_xor(x: impl IntoTensor, y: impl IntoTensor) -> Result<Tensor> {
    op("NotEqual").input(x).input(y).attr("T", DType::Bool).output()
}

/// `log(sigmoid(x))`, without overflow.
#[track_caller]
pub fn log_sigmoid(x: impl IntoTensor) -> Result<Tensor> {
    negative(softplus(negative(x)))
}

/// Calls an op from complex to real numbers.
#[track_caller]
fn real_valued(name: &str, z: Tensor) -> Result<Tensor> {
    op(name).attr("Tout", z.dtype().real_dtype()).input(z).output()
}

/// `|x|`, which for a complex number is its length.
#[track_caller]
pub fn abs(x: impl IntoTensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    if x.dtype().is_complex() { real_valued("ComplexAbs", x) } else { op("Abs").input(x).output() }
}

/// `real + imag·i`, from float32 or float64 parts.
#[track_caller]
pub fn complex(real: impl IntoTensor, imag: impl IntoTensor) -> Result<Tensor> {
    let parts = Operand::settle_together([real.into_operand()?, imag.into_operand()?])?;
    let dtype = if parts[0].dtype() == DType::Float64 { DType::Complex128 } else { DType::Complex64 };
    op("Complex").inputs(parts).attr("Tout", dtype).output()
}

/// The real part.
#[track_caller]
pub fn real(input: impl IntoTensor) -> Result<Tensor> {
    let z = input.into_tensor()?;
    if z.dtype().is_complex() { real_valued("Real", z) } else { Ok(z) }
}

/// The imaginary part.
#[track_caller]
pub fn imag(input: impl IntoTensor) -> Result<Tensor> {
    let z = input.into_tensor()?;
    if z.dtype().is_complex() { real_valued("Imag", z) } else { zeros_like(z) }
}

/// The angle from the positive real axis, from -π to π.
#[track_caller]
pub fn angle(input: impl IntoTensor) -> Result<Tensor> {
    let z = input.into_tensor()?;
    if z.dtype().is_complex() {
        real_valued("Angle", z)
    } else {
        cast(z.less(0), z.dtype()).and_then(|is_negative| multiply(is_negative, std::f64::consts::PI))
    }
}

/// The complex conjugate; a real tensor itself.
#[track_caller]
pub fn conj(x: impl IntoTensor) -> Result<Tensor> {
    let z = x.into_tensor()?;
    if z.dtype().is_complex() { op("Conj").input(z).output() } else { Ok(z) }
}
