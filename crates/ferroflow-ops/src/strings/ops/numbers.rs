//! Between numbers and their text.

use ferroflow_core::internal::ops::{cast, decimal};

use super::trim;
use crate::prelude::*;

/// Far more than any number needs. It bounds the memory that an attribute can ask for.
const MOST_CHARACTERS: i64 = 4096;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("StringToNumber", "(string_tensor: string) -> (output: out_type)")
            .attrs("out_type in float32 | float64 | index | uint32 | uint64 = float32")
            .shape_of_input(0)
            .kernel(|call| parse(call.input(0), call.specs[0].dtype)),
        OpDef::new("AsString", "(input: T) -> (output: string)")
            .attrs("T in data; precision: int = -1; scientific: bool = false; shortest: bool = false")
            .attrs("width: int = -1; fill: string = ''")
            .shape(|args| {
                let dtype = args.input(0).dtype();
                let scientific = args.flag("scientific");
                let shortest = args.flag("shortest");
                let is_styled = scientific || shortest || args.int("precision") >= 0;
                ensure!(!is_styled || dtype.real_dtype().is_floating(), "only floats have a precision or a notation");
                ensure!(!(scientific && shortest), "scientific and shortest cannot both be set");
                let fill = args.text("fill");
                ensure!(["", " ", "+", "-", "0", "#"].contains(&fill), "fill must be a flag of printf, not {fill:?}");
                let most = args.int("width").max(args.int("precision"));
                ensure!(most <= MOST_CHARACTERS, "width and precision must be at most {MOST_CHARACTERS}, not {most}");
                Ok(args.input(0).shape().clone())
            })
            .kernel(as_string),
    ]
}

/// A string tensor as numbers of `dtype`, or as itself for strings.
pub(crate) fn parse(texts: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype == DType::String {
        return Ok(texts.clone());
    }
    let mut numbers = Tensor::allocate(dtype, texts.dims())?;
    with_type!(dtype, real, T => for (number, text) in numbers.data_mut::<T>().iter_mut().zip(texts.strings()) {
        let parsed = str::from_utf8(trim(text)).ok().and_then(|digits| digits.parse().ok());
        *number = parsed.ok_or_else(|| error!(InvalidArgument, "{text:?} is not a number of type {dtype}"))?;
    });
    Ok(numbers)
}

fn as_string(call: &mut Call) -> Result<Tensor> {
    let input = call.input(0);
    let width = usize::try_from(call.int("width")).unwrap_or(0);
    let float = |value: f64| pad_number(&float_text(call, value), call.text("fill"), width);
    let texts: Vec<String> = match input.dtype() {
        DType::String => {
            let padded =
                |text: &tf::ByteString| [&vec![b' '; width.saturating_sub(text.len())], &**text].concat().into();
            return Ok(Tensor::from_strings(input.strings().iter().map(padded).collect(), input.dims()));
        }
        DType::Bool => input.data::<bool>().iter().map(bool::to_string).collect(),
        dtype if dtype.is_floating() => cast(input, DType::Float64)?.data::<f64>().iter().copied().map(float).collect(),
        dtype if dtype.is_complex() => {
            let parts = cast(input, DType::Complex128)?;
            parts.data::<f64>().chunks(2).map(|z| format!("({},{})", float(z[0]), float(z[1]))).collect()
        }
        DType::UInt64 => {
            input.data::<u64>().iter().map(|n| pad_number(&n.to_string(), call.text("fill"), width)).collect()
        }
        _ => input.ints().iter().map(|n| pad_number(&n.to_string(), call.text("fill"), width)).collect(),
    };
    Ok(Tensor::from_strings(texts.into_iter().map(Into::into).collect(), input.dims()))
}

/// C's `%f`, `%e` or `%g`.
fn float_text(call: &Call, value: f64) -> String {
    let precision = usize::try_from(call.int("precision")).unwrap_or(6);
    if call.flag("shortest") || !value.is_finite() {
        return decimal(value, [precision.max(1); 2]);
    }
    if !call.flag("scientific") {
        return format!("{value:.precision$}");
    }
    let text = format!("{value:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').expect("a finite number has an exponent");
    let (sign, digits) = exponent.strip_prefix('-').map_or(('+', exponent), |digits| ('-', digits));
    format!("{mantissa}e{sign}{digits:0>2}")
}

/// Applies a flag and a width of `printf`.
fn pad_number(text: &str, flag: &str, width: usize) -> String {
    let (sign, digits) = match (text.strip_prefix('-'), flag) {
        (Some(digits), _) => ("-", digits),
        (None, "+" | " ") => (flag, text),
        (None, _) => ("", text),
    };
    let width = width.saturating_sub(sign.len());
    match flag {
        "0" if digits.starts_with(|first: char| first.is_ascii_digit()) => format!("{sign}{digits:0>width$}"),
        "-" => format!("{sign}{digits:<width$}"),
        _ => format!("{}{sign}{digits}", " ".repeat(width.saturating_sub(digits.len()))),
    }
}
