//! Keeping a band of each matrix.

use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("MatrixBandPart", "(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T)")
            .attrs("T in data; Tindex in index = int64")
            .shape(|args| {
                let dims = args.at_least(0, 2)?;
                for (index, &limit) in [1, 2].into_iter().zip(&dims[dims.len() - 2..]) {
                    let width = args.scalar(index)?.and_then(|width| usize::try_from(width).ok()).unwrap_or(0);
                    ensure!(width <= limit, "{} must be at most {limit}, not {width}", args.input_name(index));
                }
                Ok(args.input(0).shape().clone())
            })
            .kernel(band_part)
            .gradient(0, |forward, grad| tf::linalg::band_part(grad, forward.input(1), forward.input(2))),
    ]
}

fn band_part(call: &mut Call) -> Result<Tensor> {
    let (dims, mut output) = (call.output_dims(0), call.zeros(0)?);
    let (rows, cols) = (dims[dims.len() - 2], dims[dims.len() - 1]);
    let [lower, upper] = [1, 2].map(|index| usize::try_from(call.input(index).ints()[0]).unwrap_or(rows.max(cols)));
    with_width!(output.dtype(), T => {
        let lines = output.data_mut::<T>().chunks_mut(cols).zip(call.input(0).data::<T>().chunks(cols));
        for ((out, line), row) in lines.zip((0..rows).cycle()) {
            let band = row.saturating_sub(lower).min(cols)..(row + upper + 1).min(cols);
            out[band.clone()].clone_from_slice(&line[band]);
        }
    });
    Ok(output)
}
