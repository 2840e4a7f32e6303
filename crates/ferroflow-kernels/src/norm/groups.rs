//! Group and batch norms, whose channels come last. A batch norm takes the whole batch as one sample, and each channel as a
//! group.

use std::iter::repeat;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::Gradients;
use crate::parallel::{self, part};
use crate::scratch::{LINE, Scratch, carve};
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, map, store};

/// About the elements of a task's run of rows. The runs depend on the shape alone, so that the order of the sums does.
const RUN: usize = 32 << 10;
/// The most runs in a sample, which bounds the memory for their sums.
const MOST_RUNS: usize = 32;
/// How many terms are summed in single precision, before their sum goes to one in double precision.
const SHORT_SUM: usize = 64;

/// Normalises each group of channels in each sample of `[samples, rows, channels]`, and then scales and shifts each channel.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm<'a> {
    /// The count of samples, which is not zero.
    pub samples: usize,
    /// The rows of a sample, which are not zero.
    pub rows: usize,
    /// The count of groups, which divides that of the channels.
    pub groups: usize,
    /// One factor for each channel.
    pub scale: &'a [f32],
    /// What is added to the variance.
    pub epsilon: f32,
}

/// The statistics of each sample's groups.
pub struct Moments<T> {
    /// The means.
    pub mean: T,
    /// The mean squared distances from them.
    pub variance: T,
}

/// Two sums for each channel.
type Sums = [f64; 2];

impl GroupNorm<'_> {
    fn channels(&self) -> usize {
        self.scale.len()
    }

    fn group_len(&self) -> usize {
        self.channels() / self.groups
    }

    /// The length of a stripe: as many rows as fill whole cache lines, and enough of those for a loop to be worth starting.
    /// What holds for each channel is repeated to this length, so that few or odd channels still fill the vectors.
    fn stripe(&self) -> usize {
        const LONG_ENOUGH: usize = 256;
        let channels = self.channels();
        let aligned = LINE >> channels.trailing_zeros().min(LINE.ilog2());
        let rows = if channels >= LONG_ENOUGH { 1 } else { LONG_ENOUGH.div_ceil(channels).next_multiple_of(aligned) };
        channels * rows.min(self.rows)
    }

    fn runs_in_sample(&self) -> usize {
        (self.rows * self.channels() / RUN).clamp(1, MOST_RUNS).min(self.rows)
    }

    /// Calls `work` with each run's index, its sample, its elements, and room for four stripes.
    fn for_each_run(&self, work: impl Fn(usize, usize, Range<usize>, [&mut [f32]; 4]) + Sync) {
        let (in_sample, channels, stripe) = (self.runs_in_sample(), self.channels(), self.stripe());
        let (runs, sample_len) = (self.samples * in_sample, self.rows * channels);
        let tasks = parallel::tasks_for(self.samples * sample_len / 4).min(runs);
        parallel::for_each(tasks, &|task| {
            let mut scratch = Scratch::new(4 * stripe.next_multiple_of(LINE));
            for run in part(runs, tasks, task) {
                let (sample, stripes) =
                    (run / in_sample, part(sample_len.div_ceil(stripe), in_sample, run % in_sample));
                let place = |stripes: usize| sample * sample_len + sample_len.min(stripes * stripe);
                work(run, sample, place(stripes.start)..place(stripes.end), carve(&mut scratch, [stripe; 4]));
            }
        });
    }

    /// Each sample's sums, of which `add_run` adds a run's to a stripe of firsts and one of seconds.
    fn sum_channels(
        &self,
        add_run: impl Fn(usize, Range<usize>, [&mut [f32]; 4], [&mut [f64]; 2]) + Sync,
    ) -> Scratch<Sums> {
        let (in_sample, channels, stripe) = (self.runs_in_sample(), self.channels(), self.stripe());
        let mut of_samples = Scratch::collect(self.samples * channels, repeat([0.; 2]));
        let mut of_runs = Scratch::<Sums>::new(self.samples * in_sample * channels);
        let shared = Shared::new(&mut of_runs);
        self.for_each_run(|run, sample, elements, stripes| {
            let mut wide = Scratch::collect(2 * stripe, repeat(0.));
            let (firsts, seconds) = wide.split_at_mut(stripe);
            add_run(sample, elements, stripes, [firsts, seconds]);
            // SAFETY: each run has its own sums.
            let sums = unsafe { shared.piece_mut(run * channels, channels) };
            sums.fill([0.; 2]);
            for (firsts, seconds) in firsts.chunks_exact(channels).zip(seconds.chunks_exact(channels)) {
                for (sum, (first, second)) in sums.iter_mut().zip(firsts.iter().zip(seconds)) {
                    *sum = add(*sum, [*first, *second]);
                }
            }
        });
        for (run, terms) in of_runs.chunks_exact(channels).enumerate() {
            let sums = &mut of_samples[run / in_sample * channels..][..channels];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = add(*sum, *term));
        }
        of_samples
    }

    /// What normalises each group.
    fn factors(&self, variances: &[f32]) -> Scratch<f32> {
        Scratch::collect(variances.len(), variances.iter().map(|variance| 1. / (variance + self.epsilon).sqrt()))
    }

    /// One value for each channel of each sample, from one for each group.
    fn by_channel(&self, of_groups: &[f32]) -> Scratch<f32> {
        let mut values = Scratch::new(of_groups.len() * self.group_len());
        match self.group_len() {
            1 => values.copy_from_slice(of_groups),
            len => values.chunks_exact_mut(len).zip(of_groups).for_each(|(group, &value)| group.fill(value)),
        }
        values
    }

    /// The scale, times the factor of each sample's group.
    fn gains(&self, factors: &[f32]) -> Scratch<f32> {
        let mut gains = self.by_channel(factors);
        for gains in gains.chunks_exact_mut(self.channels()) {
            gains.iter_mut().zip(self.scale).for_each(|(gain, scale)| *gain *= scale);
        }
        gains
    }

    /// Repeats a sample's values for its channels along a stripe.
    fn spread(&self, values: &[f32], sample: usize, stripe: &mut [f32]) {
        let own = &values[sample * self.channels()..][..self.channels()];
        stripe.chunks_exact_mut(own.len()).for_each(|row| row.copy_from_slice(own));
    }

    /// Normalises `x` into `out`, and writes the statistics.
    pub fn forward(&self, x: &[f32], offset: &[f32], out: &mut [f32], moments: Moments<&mut [f32]>) {
        let sums = self.sum_channels(|_, elements, [firsts, seconds, ..], totals| {
            dispatch!(simd => add_powers(simd, &x[elements], [firsts, seconds], totals));
        });
        let share = 1. / (self.rows * self.group_len()) as f64;
        for (index, group) in sums.chunks_exact(self.group_len()).enumerate() {
            let [mean, mean_square] = group.iter().copied().fold([0.; 2], add).map(|sum| sum * share);
            let variance = mean_square - mean * mean;
            moments.mean[index] = mean as f32;
            moments.variance[index] = if variance < 0. { 0. } else { variance as f32 };
        }

        let factors = self.factors(moments.variance);
        let (means, gains) = (self.by_channel(moments.mean), self.gains(&factors));
        let out = Shared::new(out);
        self.for_each_run(|_, sample, elements, [mean, gain, shift, _]| {
            self.spread(&means, sample, mean);
            self.spread(&gains, sample, gain);
            self.spread(offset, 0, shift);
            // SAFETY: each run has its own elements.
            let out = unsafe { out.piece_mut(elements.start, elements.len()) };
            dispatch!(simd => normalize(simd, &x[elements], [mean, gain, shift], out));
        });
    }

    /// Writes the gradients, from that of the output and the statistics of [`forward`](Self::forward).
    pub fn backward(&self, x: &[f32], dy: &[f32], moments: Moments<&[f32]>, gradients: Gradients) {
        let (means, factors) = (self.by_channel(moments.mean), self.factors(moments.variance));
        let sums = self.sum_channels(|sample, elements, [firsts, seconds, mean, _], totals| {
            self.spread(&means, sample, mean);
            let (x, dy) = (&x[elements.clone()], &dy[elements]);
            dispatch!(simd => add_slopes(simd, x, dy, mean, [firsts, seconds], totals));
        });

        // Through its group's statistics, each element's gradient loses a mean and a slope times its deviation.
        let (mut lost_means, mut lost_slopes) = (Scratch::new(factors.len()), Scratch::new(factors.len()));
        let mut dweights = Scratch::collect(self.channels(), repeat([0.; 2]));
        let (group_len, share) = (self.group_len(), 1. / (self.rows * self.group_len()) as f64);
        let groups = sums.chunks_exact(group_len).zip((0..self.groups).cycle());
        for (index, (sums, group)) in groups.enumerate() {
            let (factor, mut scaled) = (f64::from(factors[index]), [0.; 2]);
            for (channel, &[of_dy, of_products]) in (group * group_len..).zip(sums) {
                let terms = [of_dy, of_products * factor];
                dweights[channel] = add(dweights[channel], terms);
                scaled = add(scaled, terms.map(|term| term * f64::from(self.scale[channel])));
            }
            lost_means[index] = (scaled[0] * share * factor) as f32;
            lost_slopes[index] = (scaled[1] * share * factor * factor) as f32;
        }
        let (dscale, doffset) = gradients.weights.split_at_mut(self.channels());
        for (channel, &[of_offset, of_scale]) in dweights.iter().enumerate() {
            (dscale[channel], doffset[channel]) = (of_scale as f32, of_offset as f32);
        }

        let (gains, lost_means, lost_slopes) =
            (self.gains(&factors), self.by_channel(&lost_means), self.by_channel(&lost_slopes));
        let per_channel: [&[f32]; 4] = [&means, &gains, &lost_means, &lost_slopes];
        let dx = Shared::new(gradients.x);
        self.for_each_run(|_, sample, elements, mut stripes| {
            per_channel.iter().zip(&mut stripes).for_each(|(values, stripe)| self.spread(values, sample, stripe));
            // SAFETY: each run has its own elements.
            let dx = unsafe { dx.piece_mut(elements.start, elements.len()) };
            let (x, dy) = (&x[elements.clone()], &dy[elements]);
            dispatch!(simd => differentiate(simd, x, dy, stripes.map(|stripe| &*stripe), dx));
        });
    }
}

#[inline(always)]
fn add(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

/// Adds the sums of `x` and of its squares to the stripes `totals`.
#[inline(always)]
fn add_powers<S: Simd>(simd: S, x: &[f32], [firsts, seconds]: [&mut [f32]; 2], totals: [&mut [f64]; 2]) {
    let (stripe, [totals, total_squares]) = (firsts.len(), totals);
    for block in x.chunks(SHORT_SUM * stripe) {
        // Distances from the first stripe are summed, since the squares of values far from zero would lose their spread.
        let (pivots, rest) = block.split_at(stripe.min(block.len()));
        firsts.fill(0.);
        seconds.fill(0.);
        for x in rest.chunks(stripe) {
            let (pivots, firsts, seconds) = (&pivots[..x.len()], &mut firsts[..x.len()], &mut seconds[..x.len()]);
            for at in (0..x.len()).step_by(lanes::<S>()) {
                let distance = load(simd, &x[at..]) - load(simd, &pivots[at..]);
                store::<S>(load(simd, &firsts[at..]) + distance, &mut firsts[at..]);
                store::<S>(distance.mul_add(distance, load(simd, &seconds[at..])), &mut seconds[at..]);
            }
        }
        let (whole_stripes, extra) = (block.len() / stripe, block.len() % stripe);
        let sums = firsts.iter().zip(&*seconds).zip(totals.iter_mut().zip(&mut *total_squares));
        for (at, (&pivot, ((&first, &second), (total, total_square)))) in pivots.iter().zip(sums).enumerate() {
            let (pivot, first) = (f64::from(pivot), f64::from(first));
            let count = f64::from(whole_stripes as i32 + i32::from(at < extra));
            *total += count * pivot + first;
            *total_square += (count * pivot + 2. * first) * pivot + f64::from(second);
        }
    }
}

/// Adds the sums of `dy` and of `dy * (x - mean)` to the stripes `totals`.
#[inline(always)]
fn add_slopes<S: Simd>(
    simd: S,
    x: &[f32],
    dy: &[f32],
    mean: &[f32],
    [firsts, seconds]: [&mut [f32]; 2],
    mut totals: [&mut [f64]; 2],
) {
    let stripe = firsts.len();
    for (x, dy) in x.chunks(SHORT_SUM * stripe).zip(dy.chunks(SHORT_SUM * stripe)) {
        firsts.fill(0.);
        seconds.fill(0.);
        for (x, dy) in x.chunks(stripe).zip(dy.chunks(stripe)) {
            let len = x.len();
            let (dy, mean, firsts, seconds) = (&dy[..len], &mean[..len], &mut firsts[..len], &mut seconds[..len]);
            for at in (0..len).step_by(lanes::<S>()) {
                let (slope, deviation) = (load(simd, &dy[at..]), load(simd, &x[at..]) - load(simd, &mean[at..]));
                store::<S>(load(simd, &firsts[at..]) + slope, &mut firsts[at..]);
                store::<S>(slope.mul_add(deviation, load(simd, &seconds[at..])), &mut seconds[at..]);
            }
        }
        for (totals, sums) in totals.iter_mut().zip([&*firsts, &*seconds]) {
            totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += f64::from(sum));
        }
    }
}

#[inline(always)]
fn normalize<S: Simd>(simd: S, x: &[f32], [mean, gain, shift]: [&[f32]; 3], out: &mut [f32]) {
    for (x, out) in x.chunks(mean.len()).zip(out.chunks_mut(mean.len())) {
        let (mean, gain, shift) = (&mean[..x.len()], &gain[..x.len()], &shift[..x.len()]);
        map!(simd, out, |x, mean, gain, shift| (x - mean).mul_add(gain, shift));
    }
}

#[inline(always)]
fn differentiate<S: Simd>(simd: S, x: &[f32], dy: &[f32], stripes: [&[f32]; 4], dx: &mut [f32]) {
    let stripe = stripes[0].len();
    for ((x, dy), dx) in x.chunks(stripe).zip(dy.chunks(stripe)).zip(dx.chunks_mut(stripe)) {
        let [mean, gain, lost_mean, lost_slope] = stripes.map(|stripe| &stripe[..x.len()]);
        map!(simd, dx, |x, dy, mean, gain, lost_mean, lost_slope| {
            dy.mul_sub(gain, (x - mean).mul_add(lost_slope, lost_mean))
        });
    }
}
