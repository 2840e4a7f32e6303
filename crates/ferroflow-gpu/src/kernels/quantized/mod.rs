//! Widening weights that the GPU holds in 16, 8 or 4 bits. The floats live only as long as the product that reads them.

use ferroflow_ir::quantized::{Format, Layout};

use crate::shader::{Shader, THREADS};
use crate::{Array, Gpu, Result, Stream};

impl Gpu {
    /// Uploads bytes as they are, four to a word.
    pub fn upload_bytes(&self, bytes: &[u8]) -> Result<Array> {
        let mut words = vec![0; bytes.len().div_ceil(4)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        self.upload(&words)
    }
}

impl Stream {
    /// The weights as floats, in the order of their codes. The codes and the zero points are [bytes](Gpu::upload_bytes).
    pub fn widen(
        &mut self,
        layout: Layout,
        codes: &Array,
        scales: Option<&Array>,
        zero_points: Option<&Array>,
    ) -> Result<Array> {
        let output = self.allocate(layout.k * layout.n)?;
        let shader = Shader::new("widen")
            .text(include_str!("widen.wgsl"))
            .size("BITS", layout.format.bits())
            .flag("IS_FLOAT16", layout.format == Format::Float16)
            .flag("IS_TRANSPOSED", layout.is_transposed)
            .flag("HAS_SCALES", scales.is_some())
            .flag("HAS_ZERO_POINTS", zero_points.is_some())
            .reads("codes", "u32", codes)
            .reads("scales", "f32", scales)
            .reads("zero_points", "u32", zero_points)
            .writes("output", "f32", &output)
            .number("count", output.len())
            .number("line_len", layout.lines()[1])
            .number("line_stride", layout.line_bytes() * 8 / layout.format.bits())
            .number("group_len", layout.group_len)
            .number("groups", layout.groups());
        self.launch(shader, output.len().div_ceil(THREADS))?;
        Ok(output)
    }
}
