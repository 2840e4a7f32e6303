//! Several convolutions in a row, a band of lines at a time.
//!
//! Each thread takes its share of the last one's lines through all of them. What lies between them then stays in that
//! core's own cache, however large it is as a whole, and the threads meet once rather than after each.

use std::ops::Range;

use super::Conv;
use crate::parallel::{self, Disjoint, part};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::window::Window;
use crate::{Epilogue, Weights};

/// About the elements of a band of the widest result.
const BAND: usize = 80 << 10;

/// A convolution, whose input is the result of the one before.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    /// The geometry.
    pub conv: Conv,
    /// The filter.
    pub weights: Weights<'a>,
    /// Any residual is as large as the whole result.
    pub epilogue: Epilogue<'a>,
}

/// The lines of a stage's result that are at hand.
struct Band {
    lines: Range<usize>,
    values: Scratch<f32>,
}

impl Stage<'_> {
    fn line_len(&self) -> usize {
        self.conv.cols.output * self.conv.out_channels
    }

    /// The lines of the input that these lines of the result read, padding included.
    fn reach(&self, lines: usize) -> usize {
        let Window { size, stride, dilation, .. } = self.conv.rows;
        (lines - 1) * stride + (size - 1) * dilation + 1
    }
}

/// Runs the stages on `x`, as [`Conv::forward_fused`] would one after another.
pub fn run(stages: &[Stage], x: &[f32], out: &mut [f32]) {
    run_bands(stages, x, out, &|_, _| {});
}

/// As [`run`], and also gives the mean of each image's pixels, for which it adds each band up while that is at hand.
pub fn run_with_means(stages: &[Stage], x: &[f32], out: &mut [f32], means: &mut [f32]) {
    let Conv { batch, rows, cols, out_channels: channels, .. } = stages[stages.len() - 1].conv;
    let mut line_sums = Scratch::<f32>::new(batch * rows.output * channels);
    let shared = Disjoint(line_sums.as_mut_ptr());
    run_bands(stages, x, out, &|first_line, band| {
        let lines = band.len() / (cols.output * channels);
        // SAFETY: each line of the result is in one band, and has its own row of the sums.
        let sums = unsafe { std::slice::from_raw_parts_mut(shared.get().add(first_line * channels), lines * channels) };
        for (line, sums) in band.chunks(cols.output * channels).zip(sums.chunks_mut(channels)) {
            reduce(Reduction::Sum, line, [1, cols.output, channels], sums);
        }
    });
    reduce(Reduction::Sum, &line_sums, [batch, rows.output, channels], means);
    means.iter_mut().for_each(|sum| *sum /= (rows.output * cols.output) as f32);
}

/// Shows each finished band to `inspect`, with the number of its first line in the whole batch.
fn run_bands(stages: &[Stage], x: &[f32], out: &mut [f32], inspect: &(dyn Fn(usize, &[f32]) + Sync)) {
    let last = stages[stages.len() - 1];
    assert!(
        x.len() == stages[0].conv.lens()[0] && out.len() == last.conv.lens()[2],
        "the slices do not match the stages"
    );
    let (height, batch) = (last.conv.rows.output, last.conv.batch);
    // How many lines of each stage a band of the last one's needs, from the first stage on.
    let needs = |lines: usize| {
        let mut counts: Vec<_> = stages
            .iter()
            .rev()
            .scan(lines, |count, stage| Some(std::mem::replace(count, stage.reach(*count))))
            .collect();
        counts.reverse();
        counts
    };
    let widest =
        stages.iter().map(|stage| stage.line_len() * stage.conv.rows.output.div_ceil(height.max(1))).max().unwrap_or(1);
    let most = (BAND / widest.max(1)).clamp(1, height.max(1));
    let (counts, share) = (needs(most), (batch * height).div_ceil(parallel::threads()).max(4));

    parallel::for_each_chunk(out, share * last.line_len(), |start, mut out| {
        let band =
            |(stage, count): (&Stage, &usize)| Band { lines: 0..0, values: Scratch::new(count * stage.line_len()) };
        let mut bands: Vec<_> = stages[..stages.len() - 1].iter().zip(&counts).map(band).collect();
        let mut line = start / last.line_len();
        while !out.is_empty() {
            let (image, top) = (line / height, line % height);
            let count = (out.len() / last.line_len()).min(height - top);
            bands.iter_mut().for_each(|band| band.lines = 0..0);
            for lines in (0..count.div_ceil(most)).map(|index| part(count, count.div_ceil(most), index)) {
                let own = out.split_off_mut(..lines.len() * last.line_len()).expect("the lines are within the share");
                produce(stages, &mut bands, x, image, top + lines.start..top + lines.end, own);
                inspect(line + lines.start, own);
            }
            line += count;
        }
        // Scratch is a stack.
        while bands.pop().is_some() {}
    });
}

/// Writes some lines of the last stage's result. The lines that the stages before have made already are kept.
fn produce(stages: &[Stage], bands: &mut [Band], x: &[f32], image: usize, lines: Range<usize>, out: &mut [f32]) {
    let (stage, rows) = (stages[stages.len() - 1], stages[stages.len() - 1].conv.rows);
    let (first, line_len) = (lines.start * rows.stride, stage.conv.cols.input * stage.conv.in_channels);
    let [start, end] =
        [first, first + stage.reach(lines.len())].map(|padded| padded.saturating_sub(rows.pad_before).min(rows.input));
    let input = match bands.split_last_mut() {
        None => &x[(image * rows.input + start) * line_len..][..(end - start) * line_len],
        Some((band, earlier)) => {
            let kept = if band.lines.contains(&start) { band.lines.end.min(end) - start } else { 0 };
            if kept > 0 {
                let from = (start - band.lines.start) * line_len;
                band.values.copy_within(from..from + kept * line_len, 0);
            }
            if start + kept < end {
                let fresh = &mut band.values[kept * line_len..(end - start) * line_len];
                produce(&stages[..stages.len() - 1], earlier, x, image, start + kept..end, fresh);
            }
            band.lines = start..end;
            &band.values[..(end - start) * line_len]
        }
    };
    let window =
        Window { input: end - start, output: lines.len(), pad_before: rows.pad_before.saturating_sub(first), ..rows };
    let first_pixel = (image * rows.output + lines.start) * stage.conv.cols.output;
    let epilogue = stage.epilogue.of_rows(first_pixel, stage.conv.out_channels, out.len());
    Conv { batch: 1, rows: window, ..stage.conv }.forward_fused(input, stage.weights, &epilogue, out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{AnyEpilogue, assert_close, check, integers, output, pick};

    #[test]
    fn matches_one_stage_after_another() {
        check(40, |rng| {
            let (batch, mut sizes, mut channels) = (rng.usize(1..3), [rng.usize(9..40), pick(rng, &[5, 600])], 3);
            let mut convs = Vec::new();
            for _ in 0..rng.usize(1..4) {
                let (size, stride) = (pick(rng, &[1, 3]), pick(rng, &[1, 1, 2]));
                let [rows, cols] = sizes.map(|input| Window {
                    input,
                    output: input.div_ceil(stride),
                    size,
                    stride,
                    dilation: 1,
                    pad_before: size / 2,
                });
                let (out_channels, groups) = if rng.bool() { (channels, channels) } else { (pick(rng, &[4, 20]), 1) };
                convs.push(Conv { batch, rows, cols, in_channels: channels, out_channels, groups });
                (sizes, channels) = ([rows.output, cols.output], out_channels);
            }
            let x = integers(rng, convs[0].lens()[0]);
            let data: Vec<_> = convs
                .iter()
                .map(|conv| (integers(rng, conv.lens()[1]), AnyEpilogue::new(rng, conv.out_channels, conv.lens()[2])))
                .collect();
            let mut stages = Vec::new();
            for (&conv, (filter, epilogue)) in convs.iter().zip(&data) {
                stages.push(Stage { conv, weights: Weights::Plain(filter), epilogue: epilogue.get() });
            }
            let step = |x: Vec<f32>, stage: &Stage| {
                output(stage.conv.lens()[2], |out| stage.conv.forward_fused(&x, stage.weights, &stage.epilogue, out))
            };
            let want = stages.iter().fold(x.clone(), step);
            assert_close(&output(want.len(), |out| run(&stages, &x, out)), &want, 0.);

            let pixels = sizes[0] * sizes[1];
            let mean = |at: usize| {
                let image = &want[at / channels * pixels * channels..][..pixels * channels];
                (image[at % channels..].iter().step_by(channels).map(|&x| f64::from(x)).sum::<f64>() / pixels as f64)
                    as f32
            };
            let means = output(batch * channels, |means| run_with_means(&stages, &x, &mut want.clone(), means));
            assert_close(&means, &Vec::from_iter((0..batch * channels).map(mean)), 1e-3);
        });
    }
}
