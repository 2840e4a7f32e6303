//! Windows that slide over NHWC images, one channel at a time.

mod depthwise;
mod pooling;

use ferroflow_kernels::window::Window;
pub use pooling::Pooling;

use crate::shader::Shader;
use crate::{Error, Result};

fn constants([rows, cols]: &[Window; 2]) -> String {
    let pair = |name: &str, of: fn(&Window) -> usize| format!("const {name} = vec2({}u, {}u);\n", of(rows), of(cols));
    String::from_iter([
        pair("INPUT", |window| window.input),
        pair("OUTPUT", |window| window.output),
        pair("TAPS", |window| window.size),
        pair("STRIDE", |window| window.stride),
        pair("DILATION", |window| window.dilation),
        pair("PADDING", |window| window.pad_before),
    ])
}

impl Shader<'_> {
    /// Adds `window.wgsl`, for windows down and across an image.
    pub(super) fn windows(self, windows: [Window; 2]) -> Result<Self> {
        let reach = |window: &Window| window.output * window.stride + window.size * window.dilation + window.pad_before;
        if windows.iter().any(|window| reach(window) > 1 << 30) || windows[0].size * windows[1].size > 1 << 30 {
            return Err(Error::Unsupported("its window reaches further than a shader counts"));
        }
        Ok(self.text(include_str!("window.wgsl")).generated(windows, constants))
    }
}
