//! Whether an adapter's matrix units may be used.
//!
//! wgpu calls its support for them experimental, and no software adapter has them. So each device proves its own first.

use std::sync::Arc;

use ferroflow_kernels::matmul::{Product, batch_matmul};

use super::variants::{Variant, tiles};
use crate::{Batches, Epilogue, Factors, Geometry, Gpu, Result, Stream};

impl Gpu {
    pub(super) fn has_sound_matrix_units(self: &Arc<Self>) -> bool {
        self.abilities.has_matrix_units
            && *self.are_matrix_units_sound.get_or_init(|| multiplies_rightly(self, true) == Ok(true))
    }
}

/// Runs each tile of a kind on small whole numbers, whose products are exact. Each factor is transposed for some.
pub(super) fn multiplies_rightly(gpu: &Arc<Gpu>, uses_matrix_units: bool) -> Result<bool> {
    let [m, n, k] = [140, 132, 44];
    let numbers = |len: usize| Vec::from_iter((0..len).map(|index| (index * index % 13) as f32 - 6.0));
    let (a, b, mut stream) = (numbers(m * k), numbers(k * n), Stream::new(gpu)?);
    let factors = Factors::floats(&gpu.upload(bytemuck::cast_slice(&a))?, &gpu.upload(bytemuck::cast_slice(&b))?);
    let flips = [[false, false], [false, true], [true, false], [true, true]];
    for ((tile, _), [transpose_a, transpose_b]) in tiles(uses_matrix_units, &gpu.abilities).zip(flips) {
        let (product, mut want) = (Product { m, n, k, transpose_a, transpose_b }, vec![0.0; m * n]);
        batch_matmul(product, 1, &|_| (0, 0), &a, &b, &mut want);
        let geometry = Geometry::Matrices(product, Batches::one());
        let got = stream.tiled_product(&geometry, &factors, &Epilogue::default(), Variant { tile, splits: 1 })?;
        if stream.submit(&[&got])?[0].wait(|words| bytemuck::cast_slice::<_, f32>(words) != want)? {
            return Ok(false);
        }
    }
    Ok(true)
}
