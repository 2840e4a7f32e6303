//! Images, and the boxes that mark things in them.

mod boxes;
mod codecs;
mod color;
mod resampling;
mod suppression;
mod warping;

use ferroflow_core::internal::ops::cast;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let families = [boxes::ops, codecs::ops, color::ops, resampling::ops, suppression::ops, warping::ops];
    families.into_iter().flat_map(|family| family()).collect()
}

/// The height and width that an input holds, which must be positive.
fn size_input(args: &Args, input: usize) -> Result<[usize; 2]> {
    let [len] = args.ranked(input)?;
    ensure!(dim::agree(len, 2), "{} must hold a height and a width", args.input_name(input));
    let size = if len == 2 { args.shape_input(input)? } else { Dims::from_elem(dim::UNKNOWN, 2) };
    ensure!(!size.contains(&0), "{} must be positive, not {}", args.input_name(input), Show(&size));
    Ok([size[0], size[1]])
}

/// The sizes of a batch of images that have pixels.
fn images(args: &Args, input: usize) -> Result<[usize; 4]> {
    let dims: [usize; 4] = args.ranked(input)?;
    ensure!(dims[1] > 0 && dims[2] > 0, "images of shape {} have no pixels", Show(&dims));
    Ok(dims)
}

/// The value of a scalar input of any real dtype.
fn number(call: &Call, input: usize) -> Result<f32> {
    call.args().ranked::<0>(input)?;
    cast(call.input(input), DType::Float32)?.item()
}
