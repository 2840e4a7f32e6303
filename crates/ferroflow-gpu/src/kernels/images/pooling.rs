//! Max and average pooling, with their gradients.

use ferroflow_kernels::pool::Pool;

use crate::shader::{Shader, THREADS, lanes_for};
use crate::{Array, Result, Stream};

/// What is made of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Its greatest value, where NaN counts as the greatest.
    Max,
    /// Its mean, padding not counted.
    Average,
}

impl Stream {
    /// One value for each window and channel.
    pub fn pool(&mut self, how: Pooling, pool: &Pool, x: &Array) -> Result<Array> {
        self.visit_windows(how, false, pool, x)
    }

    /// The gradient of a pooling's input. With that input it is a max pooling's, which goes to each first maximum.
    pub fn pool_gradient(&mut self, pool: &Pool, max_of: Option<&Array>, dy: &Array) -> Result<Array> {
        let winners = max_of.map(|x| self.visit_windows(Pooling::Max, true, pool, x)).transpose()?;
        let dx = self.allocate(pool.batch * pool.rows.input * pool.cols.input * pool.channels)?;
        let shader = Shader::new("pool gradient")
            .text(include_str!("pool_gradient.wgsl"))
            .flag("IS_MAX", winners.is_some())
            .reads("winners", "Bits", winners.as_ref())
            .reads("dy", "Value", dy);
        self.launch_on_pixels(shader, pool, &dx)?;
        Ok(dx)
    }

    /// With `finds_winners`, the result is the tap of each first maximum.
    fn visit_windows(&mut self, how: Pooling, finds_winners: bool, pool: &Pool, x: &Array) -> Result<Array> {
        let output = self.allocate(pool.batch * pool.rows.output * pool.cols.output * pool.channels)?;
        let shader = Shader::new("pool")
            .text(include_str!("pool.wgsl"))
            .flag("IS_MAX", how == Pooling::Max)
            .flag("FINDS_WINNERS", finds_winners)
            .reads("x", "Value", x)
            .float("lowest", f32::NEG_INFINITY);
        self.launch_on_pixels(shader, pool, &output)?;
        Ok(output)
    }

    fn launch_on_pixels<'a>(&mut self, shader: Shader<'a>, pool: &Pool, output: &'a Array) -> Result<()> {
        let lanes = lanes_for(pool.channels);
        let count = output.len() / lanes;
        let shader = shader.windows([pool.rows, pool.cols])?.lanes(lanes).size("CHANNELS", pool.channels / lanes);
        self.launch(shader.writes("output", "Bits", output).number("count", count), count.div_ceil(THREADS))
    }
}
