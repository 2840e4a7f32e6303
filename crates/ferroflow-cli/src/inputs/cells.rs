//! A tensor from the text of its elements.

use std::fmt::Display;

use anyhow::{Context, Result, anyhow, bail};
use ferroflow::{ByteString, DType, Tensor};

const MINUS_SIGN: char = '\u{2212}';

/// A number as people and spreadsheets write it, with a decimal point.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    match text.parse() {
        Ok(value) => Some(value),
        Err(_) if text.eq_ignore_ascii_case("true") => Some(1.0),
        Err(_) if text.eq_ignore_ascii_case("false") => Some(0.0),
        Err(_) if text.contains(MINUS_SIGN) => text.replace(MINUS_SIGN, "-").parse().ok(),
        Err(_) => None,
    }
}

/// Whether it is empty, or what programs and people write for a value that they lack.
pub fn is_missing(cell: &str) -> bool {
    let is_spreadsheet_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
    let marks = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"];
    is_spreadsheet_error || marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// What becomes of NaN and the infinities. One of them in a training spoils every weight.
#[derive(Clone, Copy, PartialEq)]
pub enum NonFinite {
    Accepted,
    Refused,
}

/// The elements so far, in a type that is no wider than it must be.
pub struct Cells {
    values: Values,
    non_finite: NonFinite,
}

enum Values {
    Texts(Vec<ByteString>),
    Singles(Vec<f32>),
    Doubles(Vec<f64>),
    Ints(Vec<i32>),
    Longs(Vec<i64>),
}

fn reserved<T>(count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).ok().with_context(|| format!("there is no memory for {count} values"))?;
    Ok(values)
}

fn whole_number(text: &str) -> Option<i64> {
    let is_exact = |value: &f64| value.fract() == 0.0 && value.abs() < 2f64.powi(53);
    text.parse().ok().or_else(|| number(text).filter(is_exact).map(|value| value as i64))
}

impl Cells {
    pub fn with_capacity(count: usize, dtype: DType, non_finite: NonFinite) -> Result<Self> {
        let values = match dtype {
            DType::String => Values::Texts(reserved(count)?),
            DType::Float32 | DType::Float16 | DType::BFloat16 => Values::Singles(reserved(count)?),
            DType::Int64 | DType::UInt64 | DType::UInt32 => Values::Longs(reserved(count)?),
            _ if dtype.is_integer() || dtype == DType::Bool => Values::Ints(reserved(count)?),
            _ if dtype.is_floating() || dtype.is_complex() => Values::Doubles(reserved(count)?),
            _ => bail!("text cannot give {dtype}"),
        };
        Ok(Self { values, non_finite })
    }

    /// Adds an element. `place` says where it stands, in case it does not fit.
    pub fn push(&mut self, cell: &[u8], place: &dyn Display) -> Result<()> {
        let text = || String::from_utf8_lossy(cell);
        let refuse = |wanted: &str| match cell {
            [] => anyhow!("{place} is empty"),
            _ => anyhow!("{place} is {:?}, not {wanted}", text()),
        };
        let real = || number(&text()).ok_or_else(|| refuse("a number"));
        let whole = || whole_number(&text()).ok_or_else(|| refuse("a whole number"));
        let check = |is_finite: bool| match self.non_finite {
            NonFinite::Refused if !is_finite => Err(refuse("a finite number")),
            _ => Ok(()),
        };
        match &mut self.values {
            Values::Texts(texts) => texts.push(cell.to_vec().into()),
            Values::Longs(longs) => longs.push(whole()?),
            Values::Ints(ints) => ints.push(whole()?.try_into().map_err(|_| refuse("within int32"))?),
            Values::Singles(singles) => {
                let value = real()? as f32;
                check(value.is_finite())?;
                singles.push(value);
            }
            Values::Doubles(doubles) => {
                let value = real()?;
                check(value.is_finite())?;
                doubles.push(value);
            }
        }
        Ok(())
    }

    pub fn into_tensor(self, dims: &[usize]) -> Result<Tensor> {
        Ok(match self.values {
            Values::Texts(texts) => Tensor::from_vec(texts, dims),
            Values::Singles(singles) => Tensor::from_vec(singles, dims),
            Values::Doubles(doubles) => Tensor::from_vec(doubles, dims),
            Values::Ints(ints) => Tensor::from_vec(ints, dims),
            Values::Longs(longs) => Tensor::from_vec(longs, dims),
        }?)
    }
}
