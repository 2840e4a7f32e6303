//! Layer and RMS normalisation, over rows as long as the scale.

use ferroflow_ir::norm::Norm;

use super::NormGradients;
use crate::kernels::team::Team;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Reduction, Result, Stream};

impl Stream {
    /// `offset` is given exactly if the norm centers.
    pub fn row_norm(&mut self, settings: Norm, x: &Array, scale: &Array, offset: Option<&Array>) -> Result<Array> {
        let y = self.allocate(x.len())?;
        let shader = Shader::new("row norm").text(include_str!("row_norm.wgsl"));
        self.launch_on_rows(shader.reads("offset", "Value", offset).writes("y", "Value", &y), settings, x, scale)?;
        Ok(y)
    }

    /// The gradients of [`row_norm`](Self::row_norm)'s inputs.
    pub fn row_norm_gradients(
        &mut self,
        settings: Norm,
        x: &Array,
        scale: &Array,
        dy: &Array,
    ) -> Result<NormGradients> {
        let (rows, lanes) = (x.len() / scale.len(), lanes_for(scale.len()));
        let (dx, statistics) = (self.allocate(x.len())?, self.allocate(2 * rows)?);
        let shader = Shader::new("row norm gradient")
            .text(include_str!("row_norm_gradient.wgsl"))
            .reads("dy", "Value", dy)
            .writes("dx", "Value", &dx)
            .writes("statistics", "vec2f", &statistics);
        self.launch_on_rows(shader, settings, x, scale)?;

        let columns = scale.len() / lanes;
        let team = Team::down_column(rows, columns, lanes);
        let splits = team.splits(rows, columns);
        let dscale = self.allocate(splits * scale.len())?;
        let doffset = settings.centers.then(|| self.allocate(dscale.len())).transpose()?;
        let shader = Shader::new("row norm weights")
            .text(include_str!("row_norm_weights.wgsl"))
            .lanes(lanes)
            .team(team, &self.gpu().abilities)
            .flag("CENTERS", settings.centers)
            .reads("x", "Value", x)
            .reads("dy", "Value", dy)
            .reads("statistics", "vec2f", &statistics)
            .writes("dscale", "Value", &dscale)
            .writes("doffset", "Value", doffset.as_ref())
            .number("rows", rows)
            .number("columns", columns)
            .number("splits", splits);
        self.launch(shader, team.workgroups(columns) * splits)?;

        let mut finish = |parts: Array| {
            if splits == 1 { Ok(parts) } else { self.reduce(Reduction::SUM, &parts, [1, splits, scale.len()]) }
        };
        Ok(NormGradients { x: dx, scale: finish(dscale)?, offset: doffset.map(finish).transpose()? })
    }

    fn launch_on_rows<'a>(&mut self, shader: Shader<'a>, settings: Norm, x: &'a Array, scale: &'a Array) -> Result<()> {
        let (rows, lanes) = (x.len() / scale.len(), lanes_for(scale.len()));
        let team = Team::along_row(scale.len() / lanes);
        let shader = shader
            .text(include_str!("row_statistics.wgsl"))
            .lanes(lanes)
            .team(team, &self.gpu().abilities)
            .flag("CENTERS", settings.centers)
            .size("WIDTH", scale.len() / lanes)
            .reads("x", "Value", x)
            .reads("scale", "Value", scale)
            .number("rows", rows)
            .float("epsilon", settings.epsilon);
        self.launch(shader, team.workgroups(rows))
    }
}
