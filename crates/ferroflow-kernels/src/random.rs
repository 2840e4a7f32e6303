//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), laid out as TensorFlow's stateless ops lay it out.

use crate::parallel;
use crate::simd::dispatch;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// A position in a stream of random blocks, each of four words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Philox {
    /// Which stream.
    pub key: u64,
    /// The first block.
    pub counter: u128,
}

impl Philox {
    /// Fills `out` with random words, block `i` from `counter + i`.
    pub fn fill(&self, out: &mut [u32]) {
        self.fill_with(out, |word| word);
    }

    /// Fills `out` with values in `[0, 1)`, each from the low 23 bits of one word.
    pub fn fill_uniform(&self, out: &mut [f32]) {
        let unit = |word| (f32::from_bits(word & 0x007f_ffff | 1f32.to_bits()) - 1.).to_bits();
        self.fill_with(bytemuck::cast_slice_mut(out), unit);
    }

    fn fill_with(&self, out: &mut [u32], finish: impl Fn(u32) -> u32 + Sync) {
        let (blocks, tail) = out.as_chunks_mut::<4>();
        let words = |counter: u128| [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
        if !tail.is_empty() {
            let last = block(self.key, words(self.counter.wrapping_add(blocks.len() as u128)));
            tail.copy_from_slice(&last.map(&finish)[..tail.len()]);
        }
        parallel::for_each_rows(blocks, 1, blocks.len() * 6, |start, mut blocks| {
            let mut counter = self.counter.wrapping_add(start as u128);
            // The counter's upper words are constant within a run, which lets the compiler vectorise it.
            while !blocks.is_empty() {
                let ([low, b, c, d], key) = (words(counter), self.key);
                let run;
                (run, blocks) = blocks.split_at_mut(blocks.len().min((!low as usize).saturating_add(1)));
                dispatch!(_ => for (i, out) in run.iter_mut().enumerate() {
                    let [a, b, c, d] = block(key, [low.wrapping_add(i as u32), b, c, d]);
                    *out = [finish(a), finish(b), finish(c), finish(d)];
                });
                counter = counter.wrapping_add(run.len() as u128);
            }
        });
    }
}

#[inline(always)]
fn block(key: u64, mut x: [u32; 4]) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..10 {
        let (p, q) = (MULTIPLIERS[0].wrapping_mul(x[0].into()), MULTIPLIERS[1].wrapping_mul(x[2].into()));
        x = [(q >> 32) as u32 ^ x[1] ^ key[0], q as u32, (p >> 32) as u32 ^ x[3] ^ key[1], p as u32];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{check, output};

    /// From TensorFlow 2.21's `StatelessRandomUniformFullIntV2` and `StatelessRandomUniformV2`, across a carry.
    #[test]
    fn matches_tensorflow() {
        check(1, |_| {
            let (philox, mut words) = (Philox { key: 0x0123_4567_89ab_cdef, counter: (8 << 64) - 2 }, [0; 10]);
            philox.fill(&mut words);
            assert_eq!([words[0], words[3], words[5], words[9]], [0x6c1e_9305, 0x9c01_c61d, 0xeffe_4af4, 0x05bc_c659]);
            let values = output(10, |out| philox.fill_uniform(out));
            assert_eq!([values[0], values[3], values[5], values[9]], [0.23886168, 0.013858438, 0.9866624, 0.4748031]);
        });
    }

    #[test]
    fn a_long_fill_is_its_blocks_in_order() {
        check(6, |rng| {
            let philox = Philox { key: rng.u64(..), counter: u128::MAX - rng.u128(..5000) };
            let mut words = vec![0; rng.usize(..40_000)];
            philox.fill(&mut words);
            for (i, got) in words.chunks(4).enumerate() {
                let counter = philox.counter.wrapping_add(i as u128);
                let want = block(philox.key, [0, 32, 64, 96].map(|shift| (counter >> shift) as u32));
                assert_eq!(got, &want[..got.len()]);
            }
        });
    }
}
