//! Cutting images into the patches that a window slides over.

use ferroflow_kernels::window::Window;

use super::sliding::{Layout, PADDING, Padding, per_axis};
use crate::ops::prelude::*;
use crate::ops::rows::{self, NOWHERE};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("ExtractImagePatches", "(images: T) -> (patches: T)")
            .attrs("T in data; ksizes: ints; strides: ints; rates: ints")
            .attrs(PADDING)
            .shape(|args| {
                let ([batch, _, _, channels], [rows, columns]) = (args.ranked(0)?, windows(args)?);
                Ok([batch, rows.output, columns.output, dim::product(&[rows.size, columns.size, channels])])
            })
            .kernel(|call| {
                let ([batch, height, width, channels], [rows, columns]) =
                    (call.args().ranked(0)?, windows(&call.args())?);
                let mut pixels =
                    rows::with_capacity(dim::product(&[rows.output, columns.output, rows.size, columns.size]))?;
                for (row, column) in
                    (0..rows.output).flat_map(|row| (0..columns.output).map(move |column| (row, column)))
                {
                    for y in taps(rows, row) {
                        pixels.extend(taps(columns, column).map(|x| y.zip(x).map_or(NOWHERE, |(y, x)| y * width + x)));
                    }
                }
                rows::gather(call.input(0), [1, batch, height * width, channels], &pixels, call.output_dims(0))
            })
            .moves(&["images"], "patches"),
    ]
}

fn windows(args: &Args) -> Result<[Window; 2]> {
    let [sizes, strides, rates] = ["ksizes", "strides", "rates"].map(|name| -> Result<Dims> {
        ensure!(args.int_list(name).last() == Some(&1), "{name} must be 1 along the channels");
        per_axis(name, args.int_list(name), 4, Layout::of(args))
    });
    let (sizes, strides, rates, dims, padding) =
        (sizes?, strides?, rates?, args.ranked::<4>(0)?, Padding::of(args, 4)?);
    let [rows, columns] = [1, 2].map(|axis| padding[axis].window(dims[axis], sizes[axis], strides[axis], rates[axis]));
    Ok([rows?, columns?])
}

/// The positions that a window covers at one of its places, with none for padding.
fn taps(window: Window, place: usize) -> impl Iterator<Item = Option<usize>> {
    let position = move |tap: usize| (place * window.stride + tap * window.dilation).checked_sub(window.pad_before);
    (0..window.size).map(move |tap| position(tap).filter(|&position| position < window.input))
}
