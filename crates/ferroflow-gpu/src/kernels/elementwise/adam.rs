//! Adam's update, in place.

use ferroflow_ir::adam::Adam;

use crate::shader::{Shader, THREADS, lanes_for};
use crate::{Array, Operand, Result, SortedRows, Stream};

impl Stream {
    /// Updates `[weights, momentum, velocity]`. With `rows`, the gradient is those rows of the whole one.
    pub fn adam(
        &mut self,
        settings: Adam,
        rate: &Operand,
        [weights, momentum, velocity]: &[Array; 3],
        gradient: &Array,
        rows: Option<&SortedRows>,
    ) -> Result<()> {
        let lanes = lanes_for(rows.map_or(weights.len(), |rows| gradient.len() / rows.len()));
        let count = weights.len() / lanes;
        let sums = rows.map(|rows| self.sum_pieces(gradient, rows, true)).transpose()?;
        let shader = match &sums {
            Some(sums) => {
                Shader::new("sparse adam").pieces(sums).text("fn gradient_at(i: u32) -> Sums { return sums_at(i); }")
            }
            None => Shader::new("adam").reads("gradient", "Value", gradient).text(
                "struct Sums { plain: Value, squares: Value }
                fn gradient_at(i: u32) -> Sums { let g = gradient[i]; return Sums(g, g * g); }",
            ),
        };
        let shader = shader
            .text(include_str!("adam.wgsl"))
            .lanes(lanes)
            .operand(0, rate)
            .writes("weights", "Value", weights)
            .writes("momentum", "Value", momentum)
            .writes("velocity", "Value", velocity)
            .float("momentum_rate", settings.momentum_rate)
            .float("velocity_rate", settings.velocity_rate)
            .float("epsilon", settings.epsilon)
            .number("count", count);
        self.launch(shader, count.div_ceil(THREADS))
    }
}
