//! From random bits to values, by the same arithmetic as TensorFlow.

use ferroflow_kernels::parallel;
use ferroflow_kernels::random::Philox;

use crate::ops::cast::cast;
use crate::ops::prelude::*;

pub(super) fn words(generator: Philox, count: usize) -> Result<Tensor> {
    let mut words = Tensor::allocate(DType::UInt32, &[count])?;
    generator.fill(words.data_mut());
    Ok(words)
}

fn unit_f32(word: u32) -> f32 {
    f32::from_bits(0x3f80_0000 | word & 0x7f_ffff) - 1.0
}

pub(super) fn unit_f64(words: &[u32]) -> f64 {
    f64::from_bits(0x3ff << 52 | u64::from(words[0] & 0xf_ffff) << 32 | u64::from(words[1])) - 1.0
}

/// Values in `[0, 1)`. Each is a whole mantissa of its own dtype, so that none can round up to 1.
pub(super) fn uniform(generator: Philox, dtype: DType, dims: &[usize]) -> Result<Tensor> {
    let mut values = Tensor::allocate(if dtype.is_half() { DType::Float32 } else { dtype }, dims)?;
    if dtype == DType::Float64 {
        let words = words(generator, 2 * values.count())?;
        values
            .data_mut()
            .iter_mut()
            .zip(words.data::<u32>().chunks(2))
            .for_each(|(value, words)| *value = unit_f64(words));
    } else if dtype.is_half() {
        let spare_bits = if dtype == DType::Float16 { 13 } else { 16 };
        generator.fill(values.data_mut());
        values.data_mut::<u32>().iter_mut().for_each(|word| *word = unit_f32(*word << spare_bits).to_bits());
    } else {
        generator.fill_uniform(values.data_mut());
    }
    cast(&values, dtype)
}

/// Integers from `low` up to but without `high`, which must be greater.
pub(super) fn integers(generator: Philox, [low, high]: [i64; 2], dtype: DType, dims: &[usize]) -> Result<Tensor> {
    let mut values = Tensor::allocate(DType::Int64, dims)?;
    let width = dtype.size().div_ceil(4);
    let words = words(generator, width * values.count())?;
    for (value, words) in values.data_mut::<i64>().iter_mut().zip(words.data::<u32>().chunks(width)) {
        let bits = words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
        *value = low.wrapping_add_unsigned(bits % high.abs_diff(low));
    }
    cast(&values, dtype)
}

/// Two normal values from two uniform ones, after Box and Muller.
fn normal_pair<T: num_traits::Float + num_traits::FloatConst + From<f32>>(first: T, second: T) -> [T; 2] {
    let radius = (first.max(1e-7.into()).ln() * (-2.0).into()).sqrt();
    let (sine, cosine) = (second * T::TAU()).sin_cos();
    [sine * radius, cosine * radius]
}

pub(super) fn normal(generator: Philox, dtype: DType, dims: &[usize]) -> Result<Tensor> {
    let wide = if dtype.is_half() { DType::Float32 } else { dtype };
    let count = Tensor::allocate(DType::Bool, dims)?.count();
    let mut values = uniform(generator, wide, &[count.next_multiple_of(2)])?;
    with_type!(wide, floats, T => parallel::for_each_rows(values.data_mut::<T>(), 2, 30 * count, |_, values| {
        values.chunks_exact_mut(2).for_each(|pair| pair.copy_from_slice(&normal_pair(pair[0], pair[1])));
    }));
    cast(&values.view(0, dims), dtype)
}

/// Normal values within two standard deviations. Each block of outputs has a stretch of the stream to itself, and
/// draws from it until it is full.
pub(super) fn truncated_normal(generator: Philox, dtype: DType, dims: &[usize]) -> Result<Tensor> {
    const BLOCKS_FOR_EACH_VALUE: u128 = 64;
    let mut values = Tensor::allocate(if dtype.is_half() { DType::Float32 } else { dtype }, dims)?;
    let cycles = 60 * values.count();
    with_type!(values.dtype(), floats, T => {
        let group = 16 / size_of::<T>();
        let pairs = |words: [u32; 4]| -> smallvec::SmallVec<[T; 4]> {
            if group == 2 {
                normal_pair(unit_f64(&words[..2]), unit_f64(&words[2..])).map(|value| value as T).into_iter().collect()
            } else {
                words.chunks(2).flat_map(|pair| normal_pair(unit_f32(pair[0]), unit_f32(pair[1]))).map(|value| value as T).collect()
            }
        };
        let task_len = (values.count() / parallel::tasks_for(cycles)).max(1).next_multiple_of(group);
        parallel::for_each_chunk(values.data_mut::<T>(), task_len, |start, values| {
            for (first, values) in (start..).step_by(group).zip(values.chunks_mut(group)) {
                let blocks = (first as u128 * BLOCKS_FOR_EACH_VALUE..).map(|block| {
                    let mut words = [0; 4];
                    Philox { counter: generator.counter.wrapping_add(block), ..generator }.fill(&mut words);
                    words
                });
                values.iter_mut().zip(blocks.flat_map(pairs).filter(|draw| draw.abs() < 2.0)).for_each(|(value, draw)| *value = draw);
            }
        });
    });
    cast(&values, dtype)
}

/// The numbers below `count` in a random order, after Fisher and Yates.
pub(super) fn permutation(generator: Philox, count: usize) -> Result<Tensor> {
    let draws = integers(generator, [0, i64::MAX], DType::Int64, &[count])?;
    let mut order = Tensor::allocate(DType::Int64, &[count])?;
    let slots = order.data_mut::<i64>();
    for (index, &draw) in draws.data::<i64>().iter().enumerate() {
        slots[index] = index as i64;
        slots.swap(index, draw as usize % (index + 1));
    }
    Ok(order)
}
