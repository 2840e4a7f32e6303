//! Cutting volumes into the patches that a window slides over.

use ferroflow_core::internal::ops::rows::{self, NOWHERE};
use ferroflow_core::internal::ops::{spatial_steps, spatial_windows};
use ferroflow_kernels::window::Window;

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("ExtractVolumePatches", "(input: T) -> (patches: T)")
            .attrs("T in real; ksizes: ints; strides: ints; padding: one of SAME VALID")
            .shape(|args| {
                let [batch, _, _, _, channels] = args.ranked(0)?;
                let windows = windows(args)?;
                let patch = windows.iter().map(|window| window.size).fold(channels, dim::mul);
                Ok([batch, windows[0].output, windows[1].output, windows[2].output, patch])
            })
            .kernel(extract)
            .moves(&["input"], "patches"),
    ]
}

fn windows(args: &Args) -> Result<Vec<Window>> {
    spatial_windows(args, &args.ranked::<5>(0)?, &spatial_steps(args, "ksizes", 5)?, &[1; 3])
}

fn extract(call: &mut Call) -> Result<Tensor> {
    let windows = windows(&call.args())?;
    let [batch, depth, height, width, channels] = call.args().ranked(0)?;
    let count = call.allocate(0)?.count() / batch / channels;
    let patch = call.output_dims(0)[4] / channels;
    let voxel = |index: usize| {
        let mut place = index / patch;
        let mut tap = index % patch;
        let mut stride = 1;
        let mut position = 0;
        for window in windows.iter().rev() {
            position += stride * window.source(place % window.output, tap % window.size)?;
            place /= window.output;
            tap /= window.size;
            stride *= window.input;
        }
        Some(position)
    };
    let mut voxels = rows::with_capacity(count)?;
    voxels.extend((0..count).map(|index| voxel(index).unwrap_or(NOWHERE)));
    let flat = call.input(0).reshaped(&[batch, depth * height * width, channels]);
    Ok(rows::gather_along(&flat, 1, &voxels)?.reshaped(call.output_dims(0)))
}
