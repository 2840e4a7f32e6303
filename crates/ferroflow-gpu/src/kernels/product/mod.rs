//! Matrix products and convolutions, with both gradients.
//!
//! One tiled shader serves them all. A [`Geometry`] only says where each element of the two factors is, so padding,
//! dilation and transposition copy nothing.

mod epilogue;
mod geometry;
mod matrix_units;
#[cfg(test)]
mod tests;
mod tile;
mod variants;

pub use epilogue::Epilogue;
use geometry::Extents;
pub use geometry::{Batches, Geometry};
use tile::Tile;
use variants::Variant;

use super::team::Team;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Error, Result, Stream};

/// The two operands of a product.
pub struct Factors {
    /// Two matrices; images and a filter; the gradient of the output and a filter; or images and that gradient.
    pub arrays: [Array; 2],
    /// Whether float16 holds each of their values exactly, so that matrix units can multiply them.
    pub are_halves: bool,
}

impl Factors {
    /// Factors of any floats.
    pub fn floats(a: &Array, b: &Array) -> Self {
        Self { arrays: [a.clone(), b.clone()], are_halves: false }
    }
}

/// All but the epilogue. Each split has `share` terms.
fn product_shader<'a>(tile: Tile, geometry: &'a Geometry, factors: &'a [Array; 2], share: usize) -> Result<Shader<'a>> {
    let Extents { batches, rows, columns, terms } = geometry.extents();
    let shader = tile.shader(geometry.sides()).text(include_str!("product.wgsl")).geometry(geometry)?;
    Ok(shader
        .lanes(lanes_for(columns))
        .factors(factors, geometry.sides())
        .number("rows", rows)
        .number("columns", columns)
        .number("terms", terms)
        .number("batches", batches)
        .number("share", share)
        .number("len", geometry.result_sizes().0))
}

impl Stream {
    /// A product, after its epilogue.
    pub fn product(&mut self, geometry: &Geometry, factors: &Factors, epilogue: &Epilogue) -> Result<Array> {
        let is_depthwise = |conv: &ferroflow_kernels::conv::Conv| conv.groups > 1 && conv.groups == conv.in_channels;
        let arrays = factors.arrays.each_ref();
        match geometry {
            Geometry::Convolution(conv) if is_depthwise(conv) => self.depthwise(conv, false, arrays, epilogue),
            Geometry::InputGradient(conv) if is_depthwise(conv) => self.depthwise(conv, true, arrays, epilogue),
            Geometry::FilterGradient(conv) if is_depthwise(conv) => self.depthwise_filter_gradient(conv, arrays),
            _ => {
                let geometry = geometry.simplified();
                let variant = self.variant_for(&geometry, factors)?;
                self.tiled_product(&geometry, factors, epilogue, variant)
            }
        }
    }

    fn variant_for(&self, geometry: &Geometry, factors: &Factors) -> Result<Variant> {
        /// A smaller product takes about as long as its launch, whatever the tile.
        const WORTH_TIMING: usize = 1 << 24;
        let (gpu, extents) = (self.gpu(), geometry.extents());
        let uses_matrix_units = factors.are_halves && gpu.has_sound_matrix_units();
        if extents.multiply_adds() < WORTH_TIMING || !gpu.tuning.is_enabled() {
            return Ok(variants::likeliest(&extents, uses_matrix_units, &gpu.abilities));
        }
        self.timed_variant(geometry, factors, uses_matrix_units)
    }

    fn timed_variant(&self, geometry: &Geometry, factors: &Factors, uses_matrix_units: bool) -> Result<Variant> {
        let (gpu, extents) = (self.gpu(), geometry.extents());
        let stand_ins = || {
            let [a, b] = factors.arrays.each_ref().map(|array| Array::unwritten(array.len()));
            Factors { arrays: [a, b], are_halves: factors.are_halves }
        };
        let trial = |trials: &mut Stream, variant| {
            trials.tiled_product(geometry, &stand_ins(), &Epilogue::default(), variant).map(drop)
        };
        let candidates = || variants::candidates(&extents.rounded(), uses_matrix_units, &gpu.abilities);
        match self.fastest((geometry.kind(), extents.rounded(), uses_matrix_units), candidates, trial) {
            // The trials need memory of their own, which the product itself does not.
            Err(Error::OutOfMemory { .. }) => Ok(candidates()[0]),
            chosen => chosen,
        }
    }

    fn tiled_product(
        &mut self,
        geometry: &Geometry,
        factors: &Factors,
        epilogue: &Epilogue,
        variant: Variant,
    ) -> Result<Array> {
        let (extents, tile) = (geometry.extents(), variant.tile);
        let terms = extents.terms;
        let (len, row_len) = geometry.result_sizes();
        let share = terms.div_ceil(variant.splits).next_multiple_of(tile.depth);
        let splits = terms.div_ceil(share);
        let output = self.allocate(len)?;
        let parts = (splits > 1).then(|| self.allocate(splits * len)).transpose()?;
        let plain = Epilogue::default();

        let shader: Shader = product_shader(tile, geometry, &factors.arrays, share)?;
        let shader =
            shader.epilogue(if parts.is_some() { &plain } else { epilogue }, parts.as_ref().unwrap_or(&output));
        self.launch(shader, tile.count(&extents) * splits)?;
        parts.iter().try_for_each(|parts| self.join_splits(parts, row_len, epilogue, &output))?;
        Ok(output)
    }

    fn join_splits(&mut self, parts: &Array, row_len: usize, epilogue: &Epilogue, output: &Array) -> Result<()> {
        let (splits, lanes) = (parts.len() / output.len(), lanes_for(row_len));
        let count = output.len() / lanes;
        let team = Team::down_column(splits, count, lanes);
        let shader = Shader::new("join splits")
            .text(include_str!("join.wgsl"))
            .lanes(lanes)
            .team(team, &self.gpu().abilities)
            .reads("parts", "Value", parts)
            .epilogue(epilogue, output)
            .number("count", count)
            .number("splits", splits)
            .number("row_len", row_len);
        self.launch(shader, team.workgroups(count))
    }
}
