//! Giving users' values the dtype and shape of an input, where that changes no meaning.

use anyhow::{Result, anyhow, bail, ensure};
use ferroflow::{self as tf, ByteString, DType, Tensor, TensorSpec};

/// Converts the dtype, and adds a missing batch axis or last axis of size 1.
pub fn to_spec(given: Tensor, spec: &TensorSpec) -> Result<Tensor> {
    let tensor = to_dtype(given, spec.dtype())?;
    let dims = tensor.shape().dims()?;
    let candidates = [dims.to_vec(), [dims, &[1]].concat(), [&[1], dims].concat(), [&[1], dims, &[1]].concat()];
    let squeezed = dims.strip_suffix(&[1]).map(<[usize]>::to_vec);
    let fits = |dims: &Vec<usize>| spec.shape().is_compatible_with(&dims.clone().into());
    let fitting = candidates.into_iter().chain(squeezed).find(fits);
    let fitting = fitting.ok_or_else(|| anyhow!("its shape is {}", tensor.shape()))?;
    Ok(if fitting == dims { tensor } else { tf::reshape(&tensor, fitting)? })
}

fn to_dtype(given: Tensor, dtype: DType) -> Result<Tensor> {
    let from = given.dtype();
    if from == dtype {
        return Ok(given);
    }
    ensure!(from != DType::String && dtype != DType::String && !from.is_complex(), "its dtype is {from}");
    let converted = tf::cast(&given, dtype)?;
    let is_exact = || tf::reduce_all(tf::equal(tf::cast(&converted, from), &given), ())?.item::<bool>();
    ensure!(dtype.is_floating() || dtype.is_complex() || is_exact()?, "it has {from} values that {dtype} cannot hold");
    Ok(converted)
}

/// A number as people and spreadsheets write it, with a decimal point.
pub fn number(text: &str) -> Option<f64> {
    match text.trim().replace('\u{2212}', "-").to_lowercase().as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        text => text.parse().ok(),
    }
}

/// A tensor from the text of its elements. `place` says where the element of an index stands.
pub fn from_cells(cells: &[&str], dims: &[usize], dtype: DType, place: &dyn Fn(usize) -> String) -> Result<Tensor> {
    fn parsed<T: tf::Element>(
        cells: &[&str],
        parse: impl Fn(&str) -> Option<T>,
        refuse: impl Fn(usize) -> anyhow::Error,
    ) -> Result<Vec<T>> {
        cells.iter().enumerate().map(|(index, cell)| parse(cell).ok_or_else(|| refuse(index))).collect()
    }
    let refuse = |index: usize, wanted: &str| match cells[index] {
        "" => anyhow!("{} is empty", place(index)),
        cell => anyhow!("{} is {cell:?}, not {wanted}", place(index)),
    };
    Ok(match dtype {
        DType::String => Tensor::from_vec(cells.iter().map(|&cell| ByteString::from(cell)).collect(), dims)?,
        _ if dtype.is_integer() || dtype == DType::Bool => {
            let exact = |value: &f64| value.fract() == 0.0 && value.abs() < 2f64.powi(53);
            let whole = |cell: &str| cell.parse().ok().or_else(|| number(cell).filter(exact).map(|value| value as i64));
            Tensor::from_vec(parsed(cells, whole, |index| refuse(index, "a whole number"))?, dims)?
        }
        _ if dtype.is_floating() || dtype.is_complex() => {
            Tensor::from_vec(parsed(cells, number, |index| refuse(index, "a number"))?, dims)?
        }
        _ => bail!("text cannot give {dtype}"),
    })
}
