//! Operations that work element by element.
//!
//! StableHLO defines a result where TensorFlow has an error or none: for a division of integers by zero, a shift by more
//! than the width, and a float that does not fit an integer.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, bail, bitwise, error, math};

use super::scope::Call;
use super::value::Value;
use crate::module::Attributes;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// One of TensorFlow's ops.
    Op(&'static str),
    /// One op for numbers, and another for bools.
    OpOrLogical(&'static str, &'static str),
    Unary(fn(&Call, &Tensor) -> Result<Tensor>),
    Binary(fn(&Call, &Tensor, &Tensor) -> Result<Tensor>),
    Ternary(fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>),
}

pub(super) fn rule_for(name: &str) -> Option<Rule> {
    use Rule::{Binary, Op, OpOrLogical, Ternary, Unary};
    Some(match name {
        "add" => OpOrLogical("AddV2", "LogicalOr"),
        "subtract" => Op("Sub"),
        "multiply" => OpOrLogical("Mul", "LogicalAnd"),
        "divide" => Binary(divide),
        "remainder" => Binary(remainder),
        "power" => Op("Pow"),
        "maximum" => OpOrLogical("Maximum", "LogicalOr"),
        "minimum" => OpOrLogical("Minimum", "LogicalAnd"),
        "clamp" => Ternary(|low, x, high| tf::minimum(tf::maximum(x, low), high)),
        "select" => Op("SelectV2"),
        "compare" => Binary(compare),
        "convert" => Unary(convert),
        "reduce_precision" => Unary(reduce_precision),

        "abs" => Unary(|_, x| tf::abs(x)),
        "negate" => Unary(|_, x| if x.dtype().is_unsigned() { tf::subtract(0, x) } else { tf::negative(x) }),
        "sign" => Unary(|_, x| if x.dtype().is_unsigned() { tf::minimum(x, 1) } else { tf::sign(x) }),
        "ceil" => Op("Ceil"),
        "floor" => Op("Floor"),
        "round_nearest_even" => Op("Round"),
        "round_nearest_afz" => Unary(round_away_from_zero),
        "is_finite" => Op("IsFinite"),

        "sqrt" => Op("Sqrt"),
        "rsqrt" => Op("Rsqrt"),
        "cbrt" => Unary(|_, x| tf::multiply(tf::sign(x), tf::pow(tf::abs(x), 1. / 3.))),
        "exponential" => Op("Exp"),
        "exponential_minus_one" => Op("Expm1"),
        "log" => Op("Log"),
        "log_plus_one" => Op("Log1p"),
        "logistic" => Op("Sigmoid"),
        "sine" => Op("Sin"),
        "cosine" => Op("Cos"),
        "tan" => Op("Tan"),
        "tanh" => Op("Tanh"),
        "atan2" => Op("Atan2"),

        "complex" => Binary(|_, real, imaginary| tf::complex(real, imaginary)),
        "real" => Unary(|_, x| math::real(x)),
        "imag" => Unary(|_, x| math::imag(x)),

        "and" => OpOrLogical("BitwiseAnd", "LogicalAnd"),
        "or" => OpOrLogical("BitwiseOr", "LogicalOr"),
        "xor" => OpOrLogical("BitwiseXor", "NotEqual"),
        "not" => OpOrLogical("Invert", "LogicalNot"),
        "popcnt" => Unary(|_, x| count_ones(x)),
        "count_leading_zeros" => Unary(leading_zeros),
        "shift_left" => Binary(|_, x, count| logical_shift("LeftShift", x, count)),
        "shift_right_logical" => Binary(|_, x, count| logical_shift("RightShift", x, count)),
        "shift_right_arithmetic" => Binary(arithmetic_shift),
        _ => return None,
    })
}

pub(super) fn apply(rule: Rule, call: &Call) -> Result<Value> {
    let operands = Vec::from_iter(call.operands.iter().map(|operand| &operand.compact));
    let compact = match (rule, &operands[..]) {
        (Rule::OpOrLogical(_, name), [first, ..]) if first.dtype() == DType::Bool => op(name).inputs(operands).output(),
        (Rule::Op(name) | Rule::OpOrLogical(name, _), _) => op(name).inputs(operands).output(),
        (Rule::Unary(rule), [x]) => rule(call, x),
        (Rule::Binary(rule), [x, y]) => rule(call, x, y),
        (Rule::Ternary(rule), [x, y, z]) => rule(x, y, z),
        _ => bail!("it cannot take {} operands", operands.len()),
    }?;
    // The operands have one shape, or are scalars. If one of that shape is whole, so is the result.
    let shaped = Vec::from_iter(call.operands.iter().filter(|operand| operand.shape().rank() != Some(0)));
    let is_whole = shaped.iter().any(|operand| operand.broadcast.is_none());
    let broadcast = shaped.first().filter(|_| !is_whole).and_then(|operand| operand.broadcast.clone());
    Ok(Value { compact, broadcast })
}

fn width(dtype: DType) -> i32 {
    8 * dtype.size() as i32
}

/// The signed and the unsigned integers that are as wide as `dtype`.
fn integers_like(dtype: DType) -> (DType, DType) {
    match dtype.size() {
        1 => (DType::Int8, DType::UInt8),
        2 => (DType::Int16, DType::UInt16),
        4 => (DType::Int32, DType::UInt32),
        _ => (DType::Int64, DType::UInt64),
    }
}

/// The lowest and the highest value of an integer dtype.
fn range_of(dtype: DType) -> Result<(Tensor, Tensor)> {
    let highest = u64::MAX >> (64 - width(dtype) + i32::from(!dtype.is_unsigned()));
    let highest = tf::cast(tf::constant(highest), dtype)?;
    Ok((bitwise::invert(&highest)?, highest))
}

/// A quotient or remainder of integers, which is `by_zero` where the divisor is zero.
fn guarded_division(name: &str, x: &Tensor, y: &Tensor, by_zero: Result<Tensor>) -> Result<Tensor> {
    let is_zero = tf::equal(y, 0)?;
    if is_zero.as_slice::<bool>().is_ok_and(|is_zero| !is_zero.contains(&true)) {
        return op(name).inputs([x, y]).output();
    }
    tf::where_(&is_zero, by_zero, op(name).input(x).input(tf::where_(&is_zero, 1, y)).output())
}

fn divide(_: &Call, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.dtype().is_integer() {
        guarded_division("TruncateDiv", x, y, tf::cast(-1, x.dtype()))
    } else {
        tf::realdiv(x, y)
    }
}

fn remainder(_: &Call, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.dtype().is_integer() { guarded_division("TruncateMod", x, y, Ok(x.clone())) } else { tf::truncatemod(x, y) }
}

fn round_away_from_zero(_: &Call, x: &Tensor) -> Result<Tensor> {
    let magnitude = tf::abs(x)?;
    let whole = tf::floor(&magnitude)?;
    let goes_up = tf::greater_equal(tf::subtract(magnitude, &whole), 0.5)?;
    tf::multiply(tf::sign(x), tf::add(whole, tf::cast(goes_up, x.dtype())))
}

fn convert(call: &Call, x: &Tensor) -> Result<Tensor> {
    let dtype = call.result()?.dtype();
    if !(x.dtype().is_floating() && dtype.is_integer()) {
        return tf::cast(x, dtype);
    }
    let (lowest, highest) = range_of(dtype)?;
    let is_low = tf::less_equal(x, tf::cast(&lowest, x.dtype()))?;
    let is_high = tf::greater_equal(x, tf::cast(&highest, x.dtype()))?;
    let inside = tf::cast(tf::where_(math::is_nan(x), 0, x), dtype)?;
    tf::where_(is_high, highest, tf::where_(is_low, lowest, inside))
}

/// The bits of a float's exponent and of its mantissa.
fn float_format(dtype: DType) -> (i64, i64) {
    match dtype {
        DType::Float16 => (5, 10),
        DType::BFloat16 => (8, 7),
        DType::Float32 => (8, 23),
        _ => (11, 52),
    }
}

/// The dtype that has the precision to which `reduce_precision` rounds values of `dtype`.
pub(super) fn reduced_dtype(attributes: &Attributes, dtype: DType) -> Option<DType> {
    let (exponent, mantissa) = float_format(dtype);
    let bits = |name| attributes.integer(name).ok();
    let wanted = (bits("exponent_bits")?.min(exponent), bits("mantissa_bits")?.min(mantissa));
    [dtype, DType::Float32, DType::BFloat16].into_iter().find(|&narrow| float_format(narrow) == wanted)
}

fn reduce_precision(call: &Call, x: &Tensor) -> Result<Tensor> {
    let narrow = reduced_dtype(call, x.dtype()).ok_or_else(|| error!(Unimplemented, "no dtype has that precision"))?;
    tf::cast(tf::cast(x, narrow), x.dtype())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Equal,
    NotEqual,
    GreaterEqual,
    Greater,
    LessEqual,
    Less,
}

impl Direction {
    pub fn of(comparison: &Attributes) -> Result<Self> {
        use Direction::*;
        let number = comparison.integer("comparison_direction")?;
        let direction = [Equal, NotEqual, GreaterEqual, Greater, LessEqual, Less].get(number as usize).copied();
        direction.ok_or_else(|| error!(DataLoss, "there is no comparison number {number}"))
    }

    fn op(self) -> &'static str {
        match self {
            Self::Equal => "Equal",
            Self::NotEqual => "NotEqual",
            Self::GreaterEqual => "GreaterEqual",
            Self::Greater => "Greater",
            Self::LessEqual => "LessEqual",
            Self::Less => "Less",
        }
    }
}

/// Whether a comparison of floats tells the two zeros apart, and puts NaNs at the ends.
pub(super) fn has_total_order(comparison: &Attributes) -> Result<bool> {
    const TOTAL_ORDER: i64 = 2;
    Ok(comparison.integer("compare_type")? == TOTAL_ORDER)
}

/// Signed integers that compare as the floats do in their total order.
pub(super) fn ordered_bits(x: &Tensor) -> Result<Tensor> {
    let bits = tf::bitcast(tf::stop_gradient(x), integers_like(x.dtype()).0)?;
    tf::where_(tf::less(&bits, 0), bitwise::bitwise_xor(&bits, range_of(bits.dtype())?.1), &bits)
}

fn compare(call: &Call, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let is_total = has_total_order(call)?;
    let comparable = |x: &Tensor| match x.dtype() {
        DType::Bool => tf::cast(x, DType::UInt8),
        dtype if dtype.is_floating() && is_total => ordered_bits(x),
        _ => Ok(x.clone()),
    };
    op(Direction::of(call)?.op()).inputs([x, y].map(comparable)).output()
}

fn count_ones(x: &Tensor) -> Result<Tensor> {
    tf::cast(op("PopulationCount").input(x).output(), x.dtype())
}

fn leading_zeros(_: &Call, x: &Tensor) -> Result<Tensor> {
    // Sets every bit below the highest one.
    let mut smeared = tf::cast(x, integers_like(x.dtype()).1)?;
    for shift in [1, 2, 4, 8, 16, 32].into_iter().filter(|&shift| shift < width(x.dtype())) {
        smeared = bitwise::bitwise_or(&smeared, bitwise::right_shift(&smeared, shift))?;
    }
    tf::cast(count_ones(&bitwise::invert(smeared)?), x.dtype())
}

fn logical_shift(name: &str, x: &Tensor, count: &Tensor) -> Result<Tensor> {
    let unsigned = integers_like(x.dtype()).1;
    let count = tf::cast(count, unsigned)?;
    let shifted = op(name).input(tf::cast(x, unsigned)).input(&count).output()?;
    tf::cast(tf::where_(tf::less(count, width(unsigned)), shifted, 0), x.dtype())
}

fn arithmetic_shift(_: &Call, x: &Tensor, count: &Tensor) -> Result<Tensor> {
    let (signed, unsigned) = integers_like(x.dtype());
    let count = tf::minimum(tf::cast(count, unsigned), width(signed) - 1)?;
    tf::cast(bitwise::right_shift(tf::cast(x, signed), tf::cast(count, signed)), x.dtype())
}
