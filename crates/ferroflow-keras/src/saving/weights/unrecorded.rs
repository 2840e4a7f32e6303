//! Quantised layers that a file's config takes for float ones. Keras saves the projections of an attention so, and then
//! cannot open the file. The arrays tell what was done.

use super::Saved;
use crate::prelude::*;
use crate::quantizers::QuantizationConfig;

/// The quantisation that turns a layer's float `weights` into the `stored` arrays, if their kernel is of codes.
pub(super) fn quantization(weights: &[Variable], stored: &[Saved]) -> Result<Option<QuantizationConfig>> {
    let ([kernel, ..], [codes, .., last]) = (weights, stored) else { return Ok(None) };
    if codes.dtype() != DType::Int8 {
        return Ok(None);
    }
    // Blocks add zero points and a `g_idx` to the scales.
    if stored.len() == weights.len() + 3 {
        let blocks = tf::cast(last.read(), DType::Int32)?.to_vec::<i32>()?;
        return Ok(Some(QuantizationConfig::int4(Some(blocks.iter().take_while(|&&block| block == 0).count()))));
    }
    let is_packed = codes.shape() != kernel.shape();
    Ok(Some(if is_packed { QuantizationConfig::int4(None) } else { QuantizationConfig::int8() }))
}
