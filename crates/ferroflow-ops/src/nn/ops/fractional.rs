//! Pooling by a ratio that is not whole, over regions of two sizes in a random order.

use ferroflow_core::internal::ops::{Draws, gradient_of, stateful};
use ferroflow_kernels::random::Philox;

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const SIGNATURE: &str = "(value: T) -> (output: T, row_pooling_sequence: int64, col_pooling_sequence: int64)";
    let pooling = |name| {
        stateful(name, SIGNATURE)
            .attrs("T in float32 | float64 | index; pooling_ratio: floats; pseudo_random: bool = false")
            .attrs("overlapping: bool = false; deterministic: bool = false")
            .shape(|args| {
                let dims = output_dims(args)?;
                Ok(vec![dims.into(), [dim::add(dims[1], 1)].into(), [dim::add(dims[2], 1)].into()])
            })
            .composed(|call| {
                let mut generator = generator(call)?;
                let [rows, columns] = [1, 2].map(|axis| bounds(call, axis, &mut generator));
                let (rows, columns) = (rows?, columns?);
                Ok([pool(call, call.input(0), [&rows, &columns])?, rows, columns])
            })
            .gradient(0, |forward, grad| {
                let bounds = [forward.output(1), forward.output(2)];
                gradient_of(|inputs| pool(forward.op(), &inputs[0], bounds), forward, 0, grad)
            })
    };
    vec![pooling("FractionalMaxPool"), pooling("FractionalAvgPool")]
}

fn output_dims(args: &Args) -> Result<[usize; 4]> {
    let &[1.0, down, across, 1.0] = args.float_list("pooling_ratio") else {
        bail!("pooling_ratio must hold 4 numbers, with 1 for the batch and the channels")
    };
    let mut dims = args.ranked::<4>(0)?;
    ensure!(!dims.contains(&0), "the input must not be empty");
    for (size, ratio) in dims[1..].iter_mut().zip([down, across]).filter(|(size, _)| **size != dim::UNKNOWN) {
        ensure!((1.0..=*size as f32).contains(&ratio), "a ratio must be from 1 to the size {size}, not {ratio}");
        *size = ((*size as f32 / ratio) as usize).min(*size);
    }
    Ok(dims)
}

/// A deterministic op has the regions that TensorFlow draws for its seeds, since a model was trained with those.
fn generator(call: &Call) -> Result<Philox> {
    let seeds = ["seed", "seed2"].map(|name| call.int(name).cast_unsigned());
    if call.flag("deterministic") {
        return Ok(Philox { key: seeds[0], counter: u128::from(seeds[1]) << 64 });
    }
    ensure!(seeds == [0, 0], "seeds are only for a deterministic op");
    Ok(Philox { key: Draws::of(call).uniform().to_bits(), counter: 0 })
}

/// Where each region starts along an axis, and then the input's size.
fn bounds(call: &Call, axis: usize, generator: &mut Philox) -> Result<Tensor> {
    let size = call.input(0).dims()[axis];
    let count = call.output_dims(0)[axis];
    let mut words = vec![0; if call.flag("pseudo_random") { 2 } else { count }];
    generator.fill(&mut words);
    generator.counter = generator.counter.wrapping_add(words.len().div_ceil(4) as u128);
    let least = size / count;
    let mut starts = vec![0];
    if call.flag("pseudo_random") {
        let ratio = size as f64 / count as f64;
        let slack = ((least + 2) as f64 / ratio - 1.0).min((size + 1 - least) as f64 / ratio - (count - 1) as f64);
        let mantissa = u64::from(words[0] & 0xf_ffff) << 32 | u64::from(words[1]);
        let shift = slack * mantissa as f64 * f64::EPSILON;
        starts.extend((1..count).map(|region| (ratio * (region as f64 + shift)).ceil() as usize - 1));
    } else {
        let mut lengths: Vec<_> = (0..count).map(|region| least + usize::from(region < size % count)).collect();
        (0..count)
            .zip(words)
            .for_each(|(region, word)| lengths.swap(region, region + word as usize % (count - region)));
        lengths[..count - 1].iter().for_each(|length| starts.push(starts[starts.len() - 1] + length));
    }
    starts.push(size);
    starts.into_tensor()
}

/// Pools one axis after the other. Regions are gathered as if all were of the longest's size, by repeating their ends.
fn pool(call: &Op, images: &Tensor, bounds: [&Tensor; 2]) -> Result<Tensor> {
    let is_max = call.name() == "FractionalMaxPool";
    let mut pooled = images.clone();
    let mut counts = tf::ones_like(images)?;
    for (axis, bounds) in (1..).zip(bounds) {
        let starts = bounds.slice(s![..-1, NewAxis])?;
        let ends = bounds.slice(s![1.., NewAxis])? + i64::from(call.flag("overlapping"));
        let ends = tf::minimum(ends, bounds.slice(s![-1]))?;
        let positions = (&starts + tf::range(math::reduce_max(&ends - &starts, ())?)).eval()?;
        let regions = |values: &Tensor| tf::gather(values, tf::minimum(&positions, &ends - 1), axis);
        if is_max {
            pooled = math::reduce_max(regions(&pooled), axis + 1)?;
            continue;
        }
        let is_inside = tf::cast(positions.less(&ends), images.dtype())?;
        let is_inside = (axis..3).try_fold(is_inside, |mask, _| tf::expand_dims(mask, -1))?;
        pooled = math::reduce_sum(regions(&pooled)? * &is_inside, axis + 1)?;
        counts = math::reduce_sum(regions(&counts)? * &is_inside, axis + 1)?;
    }
    if is_max { Ok(pooled) } else { op("Div").inputs([pooled, counts]).output() }
}
