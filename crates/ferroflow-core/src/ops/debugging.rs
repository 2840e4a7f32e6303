//! Checking and printing values while a graph runs.

use std::io::{self, Write};

use super::cast::cast;
use super::prelude::*;
use crate::ByteString;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Assert", "(condition: bool, data: T)")
            .attrs("T: types; summarize: int = 3")
            .shape(|args| Ok(args.ranked::<0>(0).map(drop)?))
            .kernel(|call| {
                let show = |data: &Tensor| match data.strings() {
                    [text] if data.dims().is_empty() => Ok(String::from_utf8_lossy(text).into_owned()),
                    _ => summary(data, call.int("summarize")),
                };
                if !call.input(0).data::<bool>()[0] {
                    bail!(
                        "assertion failed: {}",
                        call.inputs[1..].iter().map(show).collect::<Result<Vec<_>>>()?.join(" ")
                    );
                }
                Ok(())
            })
            .writes_state()
            .not_differentiable(),
        OpDef::new("CheckNumerics", "(tensor: T) -> (output: T)")
            .attrs("T in floats; message: string")
            .shape_of_input(0)
            .kernel(|call| {
                let x = call.input(0);
                let (has_inf, has_nan) = with_type!(x.dtype(), floats, T => {
                    x.data::<T>().iter().fold((false, false), |(inf, nan), x| (inf | x.is_infinite(), nan | x.is_nan()))
                });
                let found =
                    [(has_inf, "Inf"), (has_nan, "NaN")].into_iter().filter_map(|(has, what)| has.then_some(what));
                ensure!(
                    !has_inf && !has_nan,
                    "{}: the tensor has {} values",
                    call.text("message"),
                    found.collect::<Vec<_>>().join(" and ")
                );
                Ok(x.clone())
            })
            .writes_state()
            .gradient(0, |forward, grad| {
                tf::debugging::check_numerics(grad, &format!("the gradient of {}", forward.op().text("message")))
            }),
        OpDef::new("PrintV2", "(input: string)")
            .attrs("output_stream: string = stderr; end: string = '\n'")
            .shape(|args| Ok(args.ranked::<0>(0).map(drop)?))
            .kernel(|call| {
                let line = [&call.input(0).strings()[0], call.text("end").as_bytes()].concat();
                match call.text("output_stream") {
                    "stdout" => io::stdout().write_all(&line).and_then(|()| io::stdout().flush())?,
                    "stderr" | "log(info)" | "log(warning)" | "log(error)" => io::stderr().write_all(&line)?,
                    stream => bail!("output_stream must be stdout, stderr or a log, not {stream:?}"),
                }
                Ok(())
            })
            .writes_state()
            .not_differentiable(),
        OpDef::new("StringFormat", "(inputs: T) -> (output: string)")
            .attrs("T: types; template: string = %s; placeholder: string = %s; summarize: int = 3")
            .shape(|args| {
                let (places, count) =
                    (args.text("template").matches(args.text("placeholder")).count(), args.inputs.len());
                ensure!(places == count, "the template has {places} placeholders for {count} tensors");
                Ok(())
            })
            .kernel(|call| {
                let mut pieces = call.text("template").split(call.text("placeholder"));
                let mut text = pieces.next().unwrap_or_default().to_owned();
                for (input, piece) in call.inputs.iter().zip(pieces) {
                    text += &(summary(input, call.int("summarize"))? + piece);
                }
                ByteString::from(text).into_tensor()
            })
            .not_differentiable(),
    ]
}

/// A tensor as TensorFlow's runtime prints it: `edge` items from each end of each axis, or all if that is negative.
fn summary(x: &Tensor, edge: i64) -> Result<String> {
    if x.count() == 0 { Ok("[]".to_owned()) } else { nested(x, usize::try_from(edge).unwrap_or(usize::MAX), 1) }
}

fn nested(x: &Tensor, edge: usize, depth: usize) -> Result<String> {
    let Some((&len, row)) = x.dims().split_first() else { return element(x) };
    let item = |index| nested(&x.view(index * (x.count() / len), row), edge, depth + 1);
    let (head, tail) = (0..edge.min(len), len.saturating_sub(edge).max(edge)..len);
    let gap = (head.end < tail.start && tail.start <= len).then(|| Ok("...".to_owned()));
    let items = head.map(item).chain(gap).chain(tail.map(item)).collect::<Result<Vec<_>>>()?;
    let separator = if row.is_empty() { " ".to_owned() } else { "\n".repeat(row.len()) + &" ".repeat(depth) };
    Ok(format!("[{}]", items.join(&separator)))
}

fn element(x: &Tensor) -> Result<String> {
    Ok(match x.dtype() {
        DType::String => format!("{:?}", String::from_utf8_lossy(&x.strings()[0])),
        DType::Float64 => decimal(x.data::<f64>()[0], [15, 17]),
        dtype if dtype.is_floating() => decimal(cast(x, DType::Float32)?.data::<f32>()[0], [6, 9]),
        dtype if dtype.is_complex() => {
            let z = cast(x, DType::Complex128)?.data::<num_complex::Complex64>()[0];
            format!("({},{})", decimal(z.re, [6; 2]), decimal(z.im, [6; 2]))
        }
        dtype => with_type!(dtype, ints | bool, T => x.data::<T>()[0].to_string(), else format!("<{dtype}>")),
    })
}

/// C's `%g` with the first number of digits if that loses nothing, and with the second otherwise.
pub fn decimal<T: Copy + PartialEq + Into<f64> + std::str::FromStr>(value: T, digits: [usize; 2]) -> String {
    let rounded = |digits: usize| format!("{:.*e}", digits - 1, value.into());
    let digits = if rounded(digits[0]).parse().ok() == Some(value) { digits[0] } else { digits[1] };
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = rounded(digits);
    match scientific.split_once('e').and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?))) {
        None => scientific.to_lowercase(),
        Some((_, exponent)) if (-4..digits as i32).contains(&exponent) => {
            trim(&format!("{:.*}", (digits as i32 - 1 - exponent) as usize, value.into()))
        }
        Some((mantissa, exponent)) => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}
