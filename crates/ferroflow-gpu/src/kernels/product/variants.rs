//! The ways to run a product, and an estimate of which are fast. Timing chooses among the best few.

use super::geometry::Extents;
use super::tile::Tile;
use crate::adapter::Abilities;

/// A tile, and among how many workgroups its terms are split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Variant {
    pub tile: Tile,
    pub splits: usize,
}

/// Rows and columns, blocks of each thread, depth, and the speed on a large product as a share of the best.
const IN_REGISTERS: [([usize; 2], [usize; 2], usize, f32); 12] = [
    ([128, 128], [2, 2], 16, 1.0),
    ([128, 64], [2, 2], 16, 0.95),
    ([64, 128], [2, 2], 16, 0.95),
    ([64, 64], [2, 1], 16, 0.85),
    ([128, 32], [2, 1], 16, 0.75),
    ([64, 64], [1, 1], 16, 0.7),
    ([256, 16], [2, 1], 16, 0.55),
    ([64, 32], [1, 1], 16, 0.6),
    ([32, 64], [1, 1], 16, 0.6),
    ([32, 32], [1, 1], 32, 0.5),
    ([128, 16], [1, 1], 16, 0.5),
    ([48, 16], [1, 1], 32, 0.4),
];
const ON_MATRIX_UNITS: [([usize; 2], [usize; 2], usize, f32); 4] = [
    ([128, 128], [4, 2], 32, 3.0),
    ([128, 64], [2, 2], 32, 2.5),
    ([64, 64], [2, 2], 32, 2.0),
    ([64, 32], [1, 2], 32, 1.5),
];

/// The tiles that an adapter can run, each with its speed.
pub(super) fn tiles(uses_matrix_units: bool, abilities: &Abilities) -> impl Iterator<Item = (Tile, f32)> {
    let table = if uses_matrix_units { &ON_MATRIX_UNITS[..] } else { &IN_REGISTERS };
    let tiles = table
        .iter()
        .map(move |&(extents, blocks, depth, speed)| (Tile { extents, blocks, depth, uses_matrix_units }, speed));
    tiles.filter(|(tile, _)| {
        tile.threads() <= abilities.most_threads && tile.shared_bytes() <= abilities.most_shared_bytes
    })
}

/// Microseconds on a large GPU. Only their order matters.
fn estimate(extents: &Extents, Variant { tile, splits }: Variant, speed: f32) -> f32 {
    const PROCESSORS: usize = 128;
    const MULTIPLY_ADDS_OF_ONE: f32 = 150e3;
    /// With fewer threads than this, a processor waits for memory.
    const BUSY_THREADS: f32 = 256.0;
    const ROUND_TRIP: f32 = 0.5;
    const LAUNCH: f32 = 3.0;
    const FLOATS_MOVED: f32 = 200e3;

    let rounds = extents.terms.div_ceil(splits).div_ceil(tile.depth);
    let turns = (tile.count(extents) * splits).div_ceil(PROCESSORS);
    let busy = ((turns * tile.threads()) as f32 / BUSY_THREADS).min(1.0).sqrt();
    let each_round =
        (turns * tile.extents[0] * tile.extents[1] * tile.depth) as f32 / (MULTIPLY_ADDS_OF_ONE * speed * busy);
    let parts = (splits * extents.batches * extents.rows * extents.columns) as f32;
    (rounds + 1) as f32 * each_round.max(ROUND_TRIP) + if splits > 1 { LAUNCH + parts / FLOATS_MOVED } else { 0.0 }
}

/// The best count of splits for a tile, with its estimate.
fn best_of(extents: &Extents, (tile, speed): (Tile, f32), abilities: &Abilities) -> (Variant, f32) {
    let result_bytes = 4 * extents.batches * extents.rows * extents.columns;
    let most = (extents.terms / (2 * tile.depth)).min(abilities.most_array_bytes.min(64 << 20) / result_bytes);
    let filling = [128, 256, 512, 1024].map(|workgroups| (workgroups / tile.count(extents)).clamp(1, most.max(1)));
    let estimated = [1]
        .into_iter()
        .chain(filling)
        .map(|splits| Variant { tile, splits })
        .map(|variant| (variant, estimate(extents, variant, speed)));
    estimated.min_by(|a, b| a.1.total_cmp(&b.1)).expect("one split is always possible")
}

pub(super) fn likeliest(extents: &Extents, uses_matrix_units: bool, abilities: &Abilities) -> Variant {
    let estimated = tiles(uses_matrix_units, abilities).map(|tile| best_of(extents, tile, abilities));
    estimated.min_by(|a, b| a.1.total_cmp(&b.1)).expect("every adapter can run the small tiles").0
}

/// The variants that are worth timing, with the likeliest first. Only another tile needs another shader.
pub(super) fn candidates(extents: &Extents, uses_matrix_units: bool, abilities: &Abilities) -> Vec<Variant> {
    const TILES: usize = 5;
    let mut estimated =
        Vec::from_iter(tiles(uses_matrix_units, abilities).map(|tile| best_of(extents, tile, abilities)));
    estimated.sort_by(|a, b| a.1.total_cmp(&b.1));
    let most_splits = abilities.most_array_bytes / (4 * extents.batches * extents.rows * extents.columns);
    let with_neighbours = |&(Variant { tile, splits }, _): &(Variant, f32)| {
        let others = [splits / 2, 2 * splits, 4 * splits].into_iter();
        let possible =
            others.filter(move |&other| (1..=most_splits).contains(&other) && tile.count(extents) * other <= 4096);
        [splits].into_iter().chain(possible).map(move |splits| Variant { tile, splits })
    };
    estimated.iter().take(TILES).flat_map(with_neighbours).collect()
}
