//! Normalising each channel by the batch's own statistics.
//!
//! Both directions sum down the columns and then write each element. Where the rows are split among workgroups, a first
//! launch leaves each split's sums, and every workgroup of the second adds those up for itself.

use super::NormGradients;
use crate::kernels::team::Team;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Result, Stream};

impl Stream {
    /// The normalised values, and each channel's mean and variance.
    pub fn batch_norm(&mut self, epsilon: f32, x: &Array, scale: &Array, offset: &Array) -> Result<[Array; 3]> {
        let [y, mean, variance] = [self.allocate(x.len())?, self.allocate(scale.len())?, self.allocate(scale.len())?];
        let shader = || {
            Shader::new("batch norm")
                .text(include_str!("batch_norm.wgsl"))
                .reads("offset", "Value", offset)
                .writes("y", "Value", &y)
                .writes("mean", "Value", &mean)
                .writes("variance", "Value", &variance)
        };
        self.launch_on_columns(&shader, epsilon, x, scale)?;
        Ok([y, mean, variance])
    }

    /// The gradients of [`batch_norm`](Self::batch_norm)'s inputs, given the mean and the variance that it found.
    pub fn batch_norm_gradients(
        &mut self,
        epsilon: f32,
        x: &Array,
        scale: &Array,
        [mean, variance]: [&Array; 2],
        dy: &Array,
    ) -> Result<NormGradients> {
        let [dx, dscale, doffset] = [self.allocate(x.len())?, self.allocate(scale.len())?, self.allocate(scale.len())?];
        let shader = || {
            Shader::new("batch norm gradient")
                .text(include_str!("batch_norm_gradient.wgsl"))
                .reads("mean", "Value", mean)
                .reads("variance", "Value", variance)
                .reads("dy", "Value", dy)
                .writes("dx", "Value", &dx)
                .writes("dscale", "Value", &dscale)
                .writes("doffset", "Value", &doffset)
        };
        self.launch_on_columns(&shader, epsilon, x, scale)?;
        Ok(NormGradients { x: dx, scale: dscale, offset: Some(doffset) })
    }

    fn launch_on_columns<'a>(
        &mut self,
        shader: &dyn Fn() -> Shader<'a>,
        epsilon: f32,
        x: &Array,
        scale: &Array,
    ) -> Result<()> {
        const MOST_SPLITS: usize = 256;
        let (rows, lanes) = (x.len() / scale.len(), lanes_for(scale.len()));
        let columns = scale.len() / lanes;
        let team = Team::down_column(rows, columns, lanes);
        let splits = team.splits(2 * rows, columns).min(MOST_SPLITS);
        let parts = (splits > 1).then(|| self.allocate(3 * splits * scale.len())).transpose()?;
        let stages: &[_] = if splits > 1 { &[(true, false), (false, true)] } else { &[(true, true)] };
        for &(sums_rows, finishes) in stages {
            let shader: Shader = shader();
            let shader = shader
                .lanes(lanes)
                .team(team, &self.gpu().abilities)
                .flag("SUMS_ROWS", sums_rows)
                .flag("FINISHES", finishes)
                .reads("x", "Value", x)
                .reads("scale", "Value", scale)
                .writes("parts", "Value", parts.as_ref())
                .number("rows", rows)
                .number("columns", columns)
                .number("splits", splits)
                .float("epsilon", epsilon);
            self.launch(shader, team.workgroups(columns) * splits)?;
        }
        Ok(())
    }
}
