//! The digits of real and complex numbers, as NumPy chooses and aligns them.

use num_traits::AsPrimitive;

use crate::value::dtype::with_type;
use crate::{DType, Tensor};

/// No float has more digits that tell it from its neighbours.
const MAX_PRECISION: usize = 17;

/// Part `index` of a tensor of floats, where a complex number has two.
fn part(array: &Tensor, index: usize) -> f64 {
    with_type!(array.dtype().real_dtype(), floats | halves, T => AsPrimitive::<f64>::as_(array.data::<T>()[index]), else f64::NAN)
}

fn rounded(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Float16 => half::f16::from_f64(value).into(),
        DType::BFloat16 => half::bf16::from_f64(value).into(),
        DType::Float32 => (value as f32).into(),
        _ => value,
    }
}

/// The number with the fewest decimal digits that `dtype` rounds to `value`.
fn shortest(value: f64, dtype: DType) -> f64 {
    let candidate = |digits| format!("{value:.digits$e}").parse().ok().filter(|&short| rounded(short, dtype) == value);
    let found = match dtype {
        DType::Float64 => None,
        DType::Float32 => {
            // Of two that are equally near, Rust takes the greater and NumPy the even one.
            let short = (value as f32).to_string().parse().unwrap_or(value);
            candidate(Digits::new(short, true, None).fraction.len()).or(Some(short))
        }
        _ => (0..MAX_PRECISION).find_map(candidate),
    };
    found.unwrap_or(value)
}

/// From where on a dtype is printed with an exponent.
fn positional_limit(dtype: DType, for_float64: f64) -> f64 {
    match dtype {
        DType::Float64 => for_float64,
        DType::Float32 => 1e6,
        _ => 1e3,
    }
}

/// A finite number's text, in its three parts.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Digits {
    fn new(value: f64, is_scientific: bool, precision: Option<usize>) -> Self {
        let text = match (is_scientific, precision) {
            (true, Some(precision)) => format!("{value:.precision$e}"),
            (true, None) => format!("{value:e}"),
            (false, Some(precision)) => format!("{value:.precision$}"),
            (false, None) => value.to_string(),
        };
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Self { whole: whole.into(), fraction: fraction.into(), exponent: exponent.parse().unwrap_or(0) }
    }

    /// As few digits as identify the value, and at most `precision` after the point.
    fn unique(value: f64, dtype: DType, is_scientific: bool, precision: usize) -> Self {
        let mut digits = Self::new(shortest(value, dtype), is_scientific, None);
        if digits.fraction.len() > precision {
            digits = Self::new(value, is_scientific, Some(precision));
            digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        }
        digits
    }
}

fn non_finite(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "inf",
        f64::NEG_INFINITY => "-inf",
        _ => "nan",
    }
}

fn signed(text: &str, plus: &str) -> String {
    format!("{}{text}", if text.starts_with('-') { "" } else { plus })
}

/// Numbers of one width with their points in line. `plus` goes before those without a minus.
fn column(values: &[f64], dtype: DType, precision: usize, plus: &str) -> Vec<String> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let sizes = || finite().map(f64::abs).filter(|&size| size > 0.0);
    let (least, greatest) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let is_scientific = greatest >= positional_limit(dtype, 1e8)
        || least < rounded(1e-4, dtype)
        || rounded(greatest / least, dtype) > 1e3;
    let unique = |value| Digits::unique(value, dtype, is_scientific, precision);
    let places = finite().map(|value| unique(value).fraction.len()).max().unwrap_or(0);
    let exponent_len = finite().map(|value| format!("{:+03}", unique(value).exponent).len()).max().unwrap_or(0);
    let word = |&value: &f64| {
        if !value.is_finite() {
            return non_finite(value).to_owned();
        }
        let mut digits = unique(value);
        if !is_scientific {
            return format!("{}.{:places$}", digits.whole, digits.fraction);
        }
        if digits.fraction.len() < places {
            digits = Digits::new(value, true, Some(places));
        }
        format!("{}.{}e{:+0exponent_len$}", digits.whole, digits.fraction, digits.exponent)
    };
    let words: Vec<_> = values.iter().map(|value| signed(&word(value), plus)).collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// The elements at `offsets` of a real or complex array.
pub(super) fn words(array: &Tensor, offsets: &[usize], precision: usize) -> Vec<String> {
    let column = |parts: usize, which: usize, plus| {
        let values: Vec<_> = offsets.iter().map(|offset| part(array, offset * parts + which)).collect();
        column(&values, array.dtype().real_dtype(), precision, plus)
    };
    if !array.dtype().is_complex() {
        return column(1, 0, "");
    }
    let join = |(re, im): (String, String)| format!("{re}{:1$}", format!("{}j", im.trim_end()), im.len() + 1);
    column(2, 0, "").into_iter().zip(column(2, 1, "+")).map(join).collect()
}

/// An array without axes, which prints as Python's numbers do: `1.0`, `1e-05`, `(1+2j)`.
pub(super) fn scalar(array: &Tensor, precision: Option<usize>) -> String {
    let dtype = array.dtype().real_dtype();
    let text = |value: f64, no_fraction: &str| {
        if !value.is_finite() {
            return non_finite(value).to_owned();
        }
        let is_scientific = value != 0.0 && !(1e-4..positional_limit(dtype, 1e16)).contains(&value.abs());
        let Digits { whole, fraction, exponent } =
            Digits::unique(value, dtype, is_scientific, precision.unwrap_or(usize::MAX));
        let point = if fraction.is_empty() { "" } else { "." };
        match (is_scientific, point) {
            (true, _) => format!("{whole}{point}{fraction}e{exponent:+03}"),
            (false, "") => whole + no_fraction,
            (false, _) => format!("{whole}.{fraction}"),
        }
    };
    match part(array, 0) {
        value if !array.dtype().is_complex() => text(value, ".0"),
        re if re.to_bits() == 0 => format!("{}j", text(part(array, 1), "")),
        re => format!("({}{}j)", text(re, ""), signed(&text(part(array, 1), ""), "+")),
    }
}
