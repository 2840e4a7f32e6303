//! The one broadcasting driver: it turns operands of any shapes into equally long contiguous blocks.

use smallvec::SmallVec;

use crate::parallel;
use crate::scratch::Scratch;

/// The size of the widest operand's block, such that a few of them stay in the first-level cache.
const BLOCK_BYTES: usize = 4096;
const FEW_OPERANDS: usize = 4;

/// An input of [`apply`].
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A row-major array that broadcasts to the output's shape.
    Data {
        /// The elements.
        bytes: &'a [u8],
        /// The bytes in an element: 1, 2, 4, 8 or 16.
        width: usize,
        /// The shape.
        dims: &'a [usize],
    },
    /// A donated operand: it has the output's shape and width, and lies in the output.
    Output,
}

/// The computation on one block: the operands' elements, and as many of the output's.
pub type Body<'a> = dyn Fn(&[&[u8]], &mut [u8]) + Sync + 'a;

/// Fills `out`, of shape `dims`, by calling `body` on blocks with the operands broadcast as in NumPy.
///
/// `cost` is roughly the cycles that `body` takes for 16 elements, and decides how many threads share the work. Blocks
/// are never empty, and are aligned as their operands' elements are.
pub fn apply(dims: &[usize], operands: &[Operand], out: &mut [u8], out_width: usize, cost: usize, body: &Body) {
    if out.is_empty() {
        return;
    }
    let len: usize = dims.iter().product();
    assert_eq!(out.len(), len * out_width, "the output does not match its shape");
    // Moving the operands through the cache costs something even where the arithmetic is free.
    let tasks = parallel::tasks_for(len.saturating_mul(cost.max(2 * operands.len() + 2)) / 16);
    if tasks == 1 && operands.len() <= FEW_OPERANDS {
        let mut whole = [&[][..]; FEW_OPERANDS];
        let same_shape = operands.iter().zip(&mut whole).all(|(operand, block)| match *operand {
            Operand::Data { bytes, width, .. } => {
                *block = bytes;
                bytes.len() == len * width
            }
            Operand::Output => false,
        });
        if same_shape {
            return body(&whole[..operands.len()], out);
        }
    }
    apply_in_blocks(dims, operands, out, out_width, tasks, body);
}

#[inline(never)]
fn apply_in_blocks(dims: &[usize], operands: &[Operand], out: &mut [u8], out_width: usize, tasks: usize, body: &Body) {
    let len = out.len() >> out_width.ilog2();
    let width_of = |operand: &Operand| if let Operand::Data { width, .. } = *operand { width } else { out_width };
    let widest = operands.iter().map(width_of).fold(out_width, usize::max);
    let block_len = len.min(BLOCK_BYTES >> widest.ilog2());
    let task_len = if tasks == 1 { len } else { len.div_ceil(tasks).next_multiple_of(64) };
    parallel::for_each_chunk(out, task_len * out_width, |start, out| {
        let mut scratch = Scratch::<u8>::new(operands.len() * 2 * BLOCK_BYTES);
        let mut readers = SmallVec::<[Reader; FEW_OPERANDS]>::new();
        for (operand, room) in operands.iter().zip(scratch.chunks_exact_mut(2 * BLOCK_BYTES)) {
            readers.push(Reader::new(operand, dims, len, block_len, room));
        }
        let mut start = start >> out_width.ilog2();
        for out in out.chunks_mut(block_len * out_width) {
            let count = out.len() >> out_width.ilog2();
            let mut blocks = SmallVec::<[&[u8]; FEW_OPERANDS]>::new();
            readers.iter_mut().for_each(|reader| blocks.push(reader.block(dims, start, count, out)));
            body(&blocks, out);
            start += count;
        }
    });
}

/// Gives any block of one operand.
pub(crate) enum Reader<'a> {
    Whole {
        bytes: &'a [u8],
        width: usize,
    },
    /// A scalar or short row, repeated often enough that every block is a slice of the repeats.
    Periodic {
        repeats: &'a [u8],
        width: usize,
        period: usize,
    },
    Gathered {
        bytes: &'a [u8],
        width: usize,
        dims: &'a [usize],
        room: &'a mut [u8],
    },
    Donated {
        room: &'a mut [u8],
    },
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        operand: &Operand<'a>,
        out_dims: &[usize],
        len: usize,
        block_len: usize,
        room: &'a mut [u8],
    ) -> Self {
        let Operand::Data { bytes, width, dims } = *operand else { return Self::Donated { room } };
        let period = bytes.len() >> width.ilog2();
        if period == len {
            return Self::Whole { bytes, width };
        }
        let trailing = &dims[dims.iter().take_while(|&&dim| dim == 1).count()..];
        if period > block_len || !trailing.iter().rev().zip(out_dims.iter().rev()).all(|(a, b)| a == b) {
            return Self::Gathered { bytes, width, dims, room };
        }
        let repeats = &mut room[..(block_len + period - 1) * width];
        if period == 1 {
            gather(width, bytes, &[Axis { size: block_len, stride: 0 }], 0, repeats);
        } else {
            repeats[..bytes.len()].copy_from_slice(bytes);
            let mut filled = bytes.len();
            while filled < repeats.len() {
                repeats.copy_within(..filled.min(repeats.len() - filled), filled);
                filled *= 2;
            }
        }
        Self::Periodic { repeats, width, period }
    }

    pub(crate) fn block(&mut self, out_dims: &[usize], start: usize, count: usize, out: &[u8]) -> &[u8] {
        match self {
            Self::Whole { bytes, width } => &bytes[start * *width..][..count * *width],
            Self::Periodic { repeats, width, period } => &repeats[start % *period * *width..][..count * *width],
            Self::Gathered { bytes, width, dims, room } => {
                let room = &mut room[..count * *width];
                gather(*width, bytes, &axes(dims, out_dims), start, room);
                room
            }
            Self::Donated { room } => {
                room[..out.len()].copy_from_slice(out);
                &room[..out.len()]
            }
        }
    }
}

/// Neighbouring output dimensions along which an operand either runs on or, with a stride of zero, repeats.
struct Axis {
    size: usize,
    stride: usize,
}

/// The operand's axes, innermost first.
fn axes(dims: &[usize], out_dims: &[usize]) -> SmallVec<[Axis; 6]> {
    let (mut axes, mut step) = (SmallVec::<[Axis; 6]>::new(), 1);
    let dims = dims.iter().rev().chain(std::iter::repeat(&1));
    for (&size, &dim) in out_dims.iter().rev().zip(dims).filter(|&(&size, _)| size != 1) {
        let stride = if dim == 1 { 0 } else { step };
        match axes.last_mut() {
            Some(inner) if (inner.stride == 0) == (stride == 0) => inner.size *= size,
            _ => axes.push(Axis { size, stride }),
        }
        step *= dim;
    }
    axes
}

/// Fills `out` with the broadcast operand's elements from position `start` on.
fn gather(width: usize, bytes: &[u8], axes: &[Axis], start: usize, out: &mut [u8]) {
    fn typed<const WIDTH: usize>(bytes: &[u8], axes: &[Axis], start: usize, out: &mut [u8]) {
        expand::<[u8; WIDTH]>(bytes.as_chunks().0, axes, start, out.as_chunks_mut().0);
    }
    match width {
        1 => typed::<1>(bytes, axes, start, out),
        2 => typed::<2>(bytes, axes, start, out),
        4 => typed::<4>(bytes, axes, start, out),
        8 => typed::<8>(bytes, axes, start, out),
        16 => typed::<16>(bytes, axes, start, out),
        _ => panic!("no element is {width} bytes wide"),
    }
}

fn expand<T: Copy>(source: &[T], axes: &[Axis], start: usize, mut out: &mut [T]) {
    let (inner, outer) = axes.split_first().expect("a broadcast has an axis");
    let (mut skipped, mut rest, mut offset) = (start % inner.size, start / inner.size, 0);
    let mut index = SmallVec::<[usize; 6]>::new();
    for axis in outer {
        index.push(rest % axis.size);
        offset += rest % axis.size * axis.stride;
        rest /= axis.size;
    }
    while let Some(run) = out.split_off_mut(..out.len().min(inner.size - skipped)).filter(|run| !run.is_empty()) {
        if inner.stride == 0 {
            run.fill(source[offset]);
        } else {
            run.copy_from_slice(&source[offset + skipped..][..run.len()]);
        }
        skipped = 0;
        for (axis, index) in outer.iter().zip(&mut index) {
            (*index, offset) = (*index + 1, offset + axis.stride);
            if *index < axis.size {
                break;
            }
            (*index, offset) = (0, offset - axis.size * axis.stride);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::pick;

    fn source_index(dims: &[usize], out_dims: &[usize], mut position: usize) -> usize {
        let (mut index, mut step) = (0, 1);
        for (&size, &dim) in out_dims.iter().rev().zip(dims.iter().rev()) {
            (index, step, position) = (index + position % size % dim * step, step * dim, position / size);
        }
        index
    }

    fn digest<'a>(elements: impl Iterator<Item = &'a [u8]>) -> [u8; 4] {
        elements.flatten().fold(0u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into())).to_ne_bytes()
    }

    #[test]
    fn operands_broadcast_as_in_numpy() {
        for seed in 0..600 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut dims: Vec<_> = (0..rng.usize(..5)).map(|_| pick(rng, &[0, 1, 2, 2, 3, 3, 5, 8])).collect();
            if rng.bool() {
                dims.insert(rng.usize(..=dims.len()), pick(rng, &[30, 300]));
            }
            let len = dims.iter().product::<usize>();
            let mut out: Vec<_> = (0..len * 4).map(|_| rng.u8(..)).collect();
            let mut inputs = Vec::new();
            for _ in 0..rng.usize(..6) {
                let kept = &dims[rng.usize(..=dims.len()) * rng.usize(..2)..];
                let own: Vec<_> = kept.iter().map(|&dim| pick(rng, &[1, dim, dim])).collect();
                let width = 1 << rng.usize(..5);
                let bytes: Vec<_> = (0..own.iter().product::<usize>() * width).map(|_| rng.u8(..)).collect();
                inputs.push((bytes, width, own));
            }
            let mut operands: Vec<_> =
                inputs.iter().map(|(bytes, width, dims)| Operand::Data { bytes, width: *width, dims }).collect();
            let mut all = inputs.clone();
            if rng.bool() {
                operands.push(Operand::Output);
                all.push((out.clone(), 4, dims.clone()));
            }
            apply(&dims, &operands, &mut out, 4, pick(rng, &[1, 1000]), &|blocks, out| {
                let count = out.len() / 4;
                assert!(blocks.iter().zip(&all).all(|(block, (_, width, _))| block.len() == count * width));
                for (i, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                    *out = digest(blocks.iter().zip(&all).map(|(block, (_, width, _))| &block[i * width..][..*width]));
                }
            });
            let want = (0..len).flat_map(|i| {
                digest(all.iter().map(|(bytes, width, own)| &bytes[source_index(own, &dims, i) * width..][..*width]))
            });
            assert!(want.eq(out), "seed {seed}");
        }
    }
}
