//! Functions that work element by element.

use crate::prelude::*;

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident = $op:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(x1: impl IntoTensor, x2: impl IntoTensor) -> Result<NDArray> {
            eagerly(|| rules::binary($op, x1.into_operand(), x2.into_operand()))
        }
    )*};
}

binary! {
    /// `x1 + x2`.
    add = "AddV2";
    /// `x1 - x2`.
    subtract = "Sub";
    /// `x1 * x2`.
    multiply = "Mul";
    /// `x1 / x2`, as float64 for integers.
    divide = "RealDiv";
    /// Python's `x1 // x2`. For integers, a zero in `x2` is an error.
    floor_divide = "FloorDiv";
    /// Python's `x1 % x2`, which has the sign of `x2`. For integers, a zero in `x2` is an error.
    #[doc(alias = "mod")]
    remainder = "FloorMod";
    /// Python's `x1 ** x2`. For integers, a negative power is an error.
    power = "Pow";
    /// The greater of the two, or NaN if either is.
    maximum = "Maximum";
    /// The lesser of the two, or NaN if either is.
    minimum = "Minimum";
    /// `x1 == x2`.
    equal = "Equal";
    /// `x1 != x2`.
    not_equal = "NotEqual";
    /// `x1 < x2`.
    less = "Less";
    /// `x1 <= x2`.
    less_equal = "LessEqual";
    /// `x1 > x2`.
    greater = "Greater";
    /// `x1 >= x2`.
    greater_equal = "GreaterEqual";
}

macro_rules! inexact {
    ($($(#[$doc:meta])* $name:ident = $function:ident;)*) => {
        functions! {$(
            $(#[$doc])*
            fn $name(x: array) -> NDArray {
                array(math::$function(x.astype(rules::inexact(x.dtype()))))
            }
        )*}
    };
}

inexact! {
    /// `√x`.
    sqrt = sqrt;
    /// `eˣ`.
    exp = exp;
    /// `eˣ - 1`, exact for small `x`.
    expm1 = expm1;
    /// The natural logarithm.
    log = log;
    /// `log(1 + x)`, exact for small `x`.
    log1p = log1p;
    /// The sine.
    sin = sin;
    /// The cosine.
    cos = cos;
    /// The tangent.
    tan = tan;
    /// The inverse sine.
    arcsin = asin;
    /// The inverse cosine.
    arccos = acos;
    /// The inverse tangent.
    arctan = atan;
    /// The hyperbolic sine.
    sinh = sinh;
    /// The hyperbolic cosine.
    cosh = cosh;
    /// The hyperbolic tangent.
    tanh = tanh;
}

options! {
    /// The keyword arguments of [`round`]. A number of decimals converts into it.
    Round {
        /// The places to keep after the point, or if negative to clear before it; 0 by default.
        decimals: i32 = 0,
    }
    from i32 => decimals
}

options! {
    /// The keyword arguments of [`isclose`] and [`allclose`].
    Tolerance {
        /// The difference allowed in proportion to `|b|`; 1e-5 by default.
        rtol: f64 = 1e-5,
        /// The difference allowed besides; 1e-8 by default.
        atol: f64 = 1e-8,
        /// Counts two NaNs as close.
        equal_nan: bool = false,
    }
}

/// Applies a test of floats to both parts of each element.
fn either_part(x: &NDArray, test: fn(Tensor) -> Result<Tensor>) -> Result<NDArray> {
    let x = x.astype(rules::fractional(x.dtype()))?;
    let real = test(math::real(&x)?);
    if x.dtype().is_complex() { logical_or(real, test(math::imag(x)?)) } else { array(real) }
}

functions! {
    /// `-x`.
    fn negative(x: array) -> NDArray {
        (-x).eval()
    }

    /// `|x|`, which for a complex number is its length.
    fn abs(x: array) -> NDArray {
        if x.dtype() == DType::Bool { Ok(x) } else { array(math::abs(x)) }
    }

    /// -1, 0 or 1.
    fn sign(x: array) -> NDArray {
        if x.dtype().is_unsigned() { minimum(x, 1) } else { array(math::sign(x)) }
    }

    /// `x²`.
    fn square(x: array) -> NDArray {
        array(math::square(x.astype(if x.dtype() == DType::Bool { DType::Int8 } else { x.dtype() })))
    }

    /// Rounds down. Integers stay as they are.
    fn floor(x: array) -> NDArray {
        if rules::inexact(x.dtype()) == x.dtype() { array(math::floor(x)) } else { Ok(x) }
    }

    /// Rounds up. Integers stay as they are.
    fn ceil(x: array) -> NDArray {
        if rules::inexact(x.dtype()) == x.dtype() { array(math::ceil(x)) } else { Ok(x) }
    }

    /// Rounds to the nearest, and halves to the even neighbour.
    fn round(a: array, decimals: into Round) -> NDArray {
        let scale = 10f64.powf(decimals.decimals.unsigned_abs().into());
        match decimals.decimals {
            ..0 => (array(math::rint(&a / scale))? * scale).eval()?.astype(a.dtype()),
            _ if a.dtype().is_integer() => Ok(a),
            _ => (array(math::rint(a * scale))? / scale).eval(),
        }
    }

    /// The angle of the point `(x, y)`, from -π to π.
    fn arctan2(y: operand, x: operand) -> NDArray {
        let dtype = rules::inexact(rules::result_type(&[y.clone(), x.clone()])?);
        array(math::atan2(rules::convert(y, dtype), rules::convert(x, dtype)))
    }

    /// Limits each element to the range from `a_min` to `a_max`.
    fn clip(a: array, a_min: operand, a_max: operand) -> NDArray {
        // A bare integer beyond the dtype limits nothing on its own side.
        let limited = |a: NDArray, bound: Operand, is_within: Result<NDArray>, op| match bound {
            Operand::Literal(rules::Literal::Int(..)) if a.dtype().is_integer() && holds(is_within)? => Ok(a),
            _ => rules::binary(op, a.into_operand(), Ok(bound)),
        };
        let is_above = a.greater_equal(a_min.clone());
        let raised = limited(a, a_min, is_above, "Maximum")?;
        let is_below = raised.less_equal(a_max.clone());
        limited(raised, a_max, is_below, "Minimum")
    }

    /// Whether both are not zero.
    fn logical_and(x1: values, x2: values) -> NDArray {
        (x1.astype(DType::Bool)? & x2.astype(DType::Bool)).eval()
    }

    /// Whether either is not zero.
    fn logical_or(x1: values, x2: values) -> NDArray {
        (x1.astype(DType::Bool)? | x2.astype(DType::Bool)).eval()
    }

    /// Whether exactly one is not zero.
    fn logical_xor(x1: values, x2: values) -> NDArray {
        (x1.astype(DType::Bool)? ^ x2.astype(DType::Bool)).eval()
    }

    /// Whether each element is zero.
    fn logical_not(x: values) -> NDArray {
        (!x.astype(DType::Bool)?).eval()
    }

    /// Whether each element is NaN.
    fn isnan(x: values) -> NDArray {
        x.not_equal(&x)
    }

    /// Whether each element is infinite.
    fn isinf(x: values) -> NDArray {
        either_part(&x, math::is_inf)
    }

    /// Whether each element is neither infinite nor NaN.
    fn isfinite(x: values) -> NDArray {
        (!(isnan(&x)? | isinf(&x))).eval()
    }

    /// Whether `|a - b| <= atol + rtol * |b|`, element by element. An infinity is close only to itself.
    fn isclose(a: operand, b: operand, tolerance: into Tolerance) -> NDArray {
        let dtype = rules::fractional(rules::result_type(&[a.clone(), b.clone()])?);
        let (a, b) = (NDArray::new(rules::convert(a, dtype))?, NDArray::new(rules::convert(b, dtype))?);
        let is_near = abs(&a - &b)?.less_equal(abs(&b)? * tolerance.rtol + tolerance.atol)? & isfinite(&b);
        (is_near | a.equal(&b) | (isnan(a)? & isnan(b) & tolerance.equal_nan)).eval()
    }

    /// Whether [`isclose`] holds everywhere.
    fn allclose(a: operand, b: operand, tolerance: into Tolerance) -> bool {
        holds(isclose(a, b, tolerance))
    }

    /// Whether the shapes and the values are the same, whatever the dtypes.
    fn array_equal(a1: values, a2: values) -> bool {
        Ok(a1 == a2)
    }
}
