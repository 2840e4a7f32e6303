//! Convolutions in which each output channel reads one input channel. They have too few terms to be worth tiling.

use ferroflow_kernels::conv::Conv;

use crate::kernels::team::Team;
use crate::shader::{Shader, THREADS, lanes_for};
use crate::{Array, Epilogue, Reduction, Result, Stream};

fn lanes_of(conv: &Conv) -> usize {
    if conv.out_channels == conv.in_channels { lanes_for(conv.in_channels) } else { 1 }
}

fn shader_for<'a>(name: &'static str, conv: &Conv) -> Result<Shader<'a>> {
    let lanes = lanes_of(conv);
    let shader = Shader::new(name).windows([conv.rows, conv.cols])?.lanes(lanes);
    Ok(shader.size("INS", conv.in_channels / lanes).size("OUTS", conv.out_channels / lanes))
}

impl Stream {
    /// The convolution of `x`, or with `is_transposed` the gradient of its input from that of its output.
    pub(in crate::kernels) fn depthwise(
        &mut self,
        conv: &Conv,
        is_transposed: bool,
        [x, filter]: [&Array; 2],
        epilogue: &Epilogue,
    ) -> Result<Array> {
        let image = match is_transposed {
            true => conv.rows.input * conv.cols.input * conv.in_channels,
            false => conv.rows.output * conv.cols.output * conv.out_channels,
        };
        let output = self.allocate(conv.batch * image)?;
        let count = output.len() / lanes_of(conv);
        let shader = shader_for("depthwise", conv)?
            .text(include_str!("depthwise.wgsl"))
            .flag("IS_TRANSPOSED", is_transposed)
            .reads("x", "Value", x)
            .reads("weights", "Value", filter)
            .epilogue(epilogue, &output)
            .number("count", count);
        self.launch(shader, count.div_ceil(THREADS))?;
        Ok(output)
    }

    pub(in crate::kernels) fn depthwise_filter_gradient(&mut self, conv: &Conv, [x, dy]: [&Array; 2]) -> Result<Array> {
        let (len, lanes) = (conv.rows.size * conv.cols.size * conv.out_channels, lanes_of(conv));
        let pixels = dy.len() / conv.out_channels;
        let team = Team::down_column(pixels, len / lanes, lanes);
        let splits = team.splits(pixels, len / lanes);
        let parts = self.allocate(splits * len)?;
        let shader = shader_for("depthwise filter gradient", conv)?
            .text(include_str!("depthwise_filter.wgsl"))
            .team(team, &self.gpu().abilities)
            .reads("x", "Value", x)
            .reads("dy", "Value", dy)
            .writes("output", "Value", &parts)
            .number("pixels", pixels)
            .number("splits", splits);
        self.launch(shader, team.workgroups(len / lanes) * splits)?;
        if splits == 1 { Ok(parts) } else { self.reduce(Reduction::SUM, &parts, [1, splits, len]) }
    }
}
