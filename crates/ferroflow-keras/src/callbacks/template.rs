//! Filling in a path such as `{epoch:02d}-{val_loss:.2f}.keras`, as Python's `format` does.

use std::sync::LazyLock;

use regex::Regex;

use crate::prelude::*;

static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{|\}\}|\{([^{}:]*):?([^{}]*)\}|[{}]").expect("it is valid"));
static FORMAT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(0?)([0-9]{0,2})(?:\.([0-9]{1,2}))?([dfe]?)$").expect("it is valid"));

pub(super) fn filled(template: &str, figure: &dyn Fn(&str) -> Result<f64>) -> Result<String> {
    let (mut text, mut done) = (String::new(), 0);
    for field in FIELD.captures_iter(template) {
        let whole = field.get(0).map_or(0..0, |whole| whole.range());
        text += &template[done..whole.start];
        done = whole.end;
        match (&field[0], field.get(1)) {
            (_, Some(name)) => text += &formatted(figure(name.as_str())?, &field[2])?,
            (doubled @ ("{{" | "}}"), _) => text += &doubled[..1],
            _ => bail!("a brace has no partner in {template:?}"),
        }
    }
    Ok(text + &template[done..])
}

fn formatted(value: f64, format: &str) -> Result<String> {
    let unsupported =
        || error!(InvalidArgument, "the format {format:?} is not supported; use one like 03d, .2f or .1e");
    let parts = FORMAT.captures(format).ok_or_else(unsupported)?;
    let width = parts[2].parse().unwrap_or(0);
    let decimals = parts.get(3).and_then(|digits| digits.as_str().parse::<usize>().ok());
    let digits = match (&parts[4], decimals) {
        ("f", _) => format!("{value:.*}", decimals.unwrap_or(6)),
        ("e", _) => with_two_digit_exponent(format!("{value:.*e}", decimals.unwrap_or(6))),
        (_, None) => value.to_string(),
        _ => return Err(unsupported()),
    };
    Ok(match (&parts[1], digits.strip_prefix('-')) {
        ("", _) => format!("{digits:>width$}"),
        (_, Some(size)) => format!("-{size:0>0$}", width.saturating_sub(1)),
        (_, None) => format!("{digits:0>width$}"),
    })
}

fn with_two_digit_exponent(number: String) -> String {
    let split = number.split_once('e').and_then(|(mantissa, power)| Some((mantissa, power.parse::<i32>().ok()?)));
    split.map_or(number.clone(), |(mantissa, power)| format!("{mantissa}e{power:+03}"))
}
