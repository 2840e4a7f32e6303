//! Giving users' values the dtype and shape of an input, where that changes no meaning.

use anyhow::{Result, anyhow, ensure};
use ferroflow::{self as tf, DType, Tensor, TensorSpec};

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
