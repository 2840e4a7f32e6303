//! Random floats, from the same bits as the CPU's.

use ferroflow_kernels::random::Philox;

use crate::kernels::MATH;
use crate::shader::{Shader, THREADS};
use crate::{Array, Result, Stream};

/// What is made of the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// From 0 up to but without 1.
    Uniform,
    /// The standard normal distribution.
    Normal,
    /// The same, within two deviations.
    TruncatedNormal,
}

impl Stream {
    /// The first `len` values of a generator.
    pub fn random(&mut self, distribution: Distribution, generator: Philox, len: usize) -> Result<Array> {
        let (output, blocks) = (self.allocate(len)?, len.div_ceil(4));
        let mut shader = Shader::new("random")
            .text(MATH)
            .text(include_str!("random.wgsl"))
            .flag("IS_NORMAL", distribution != Distribution::Uniform)
            .flag("IS_TRUNCATED", distribution == Distribution::TruncatedNormal)
            .writes("output", "vec4f", &output)
            .number("blocks", blocks);
        for word in 0..4 {
            shader = shader.number(("counter", word), (generator.counter >> (32 * word)) as u32 as usize);
        }
        for word in 0..2 {
            shader = shader.number(("key", word), (generator.key >> (32 * word)) as u32 as usize);
        }
        self.launch(shader, blocks.div_ceil(THREADS))?;
        Ok(output)
    }
}
