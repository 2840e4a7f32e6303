//! The register tile: a few rows by a few vectors of the result, summed over runs of terms.

use fearless_simd::prelude::*;

use super::{Row, Segment};
use crate::simd::vector::{Vector, at_least, at_most, lanes, read, read_first, splat, write, write_first};
use crate::simd::{Level, dispatch, prefetch};

const CACHE_LINE: usize = 64;

/// A loop over a tile's rows or vectors, written out: a tile stays in registers only if every index into it is a constant.
macro_rules! unroll {
    ($i:ident in HEIGHT $body:block) => {
        unroll!($i in HEIGHT $body 0 1 2 3 4 5 6 7)
    };
    ($i:ident in VECTORS $body:block) => {
        unroll!($i in VECTORS $body 0 1 2 3)
    };
    ($i:ident in $count:ident $body:block $($index:literal)+) => {{
        $(if const { $index < $count } {
            let $i = $index;
            $body
        })+
    }};
}

/// The most vectors across a tile: four with 32 registers, and two with 16.
pub const fn tile_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// The most rows down a tile. More than eight would run out of registers for their addresses.
const fn tile_rows(lanes: usize, vectors: usize) -> usize {
    if vectors == tile_vectors(lanes) { 6 } else { 8 }
}

/// One panel's share of a product. Term `i` of a segment multiplies `a[row.a + segment.a + i * a_step]` by the
/// `columns` elements from `b[(segment.b + i) * b_stride]`, and adds to those from `c[row.c]`.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub a: *const f32,
    pub a_step: isize,
    /// Whether each column has its own element of `a`, next to its neighbour's, rather than all sharing one.
    pub depthwise: bool,
    /// Readable to the end of each row's last vector, unless depthwise.
    pub b: *const f32,
    pub b_stride: usize,
    pub c: *mut f32,
    pub columns: usize,
    pub segments: &'a [Segment],
    /// Indexed by column.
    pub bias: Option<*const f32>,
    /// Whether `c` holds earlier terms.
    pub accumulate: bool,
    /// Indexed as `c` is.
    pub residual: Option<*const f32>,
    pub bounds: Option<(f32, f32)>,
}

/// Memory that a later block will read, to be fetched a little with each term.
#[derive(Clone, Copy)]
pub struct Ahead {
    next: *const u8,
    step: usize,
    /// How far each tile's start lies after the last one's, unless it goes on where that one stopped.
    across: Option<usize>,
}

impl Ahead {
    /// Fetches a row for each term, and goes across `columns` of them in the course of `tiles`.
    pub fn rows(values: &[f32], stride: usize, columns: usize, tiles: usize) -> Self {
        let across = (columns * size_of::<f32>()).div_ceil(tiles.max(1)).min(CACHE_LINE);
        Self { next: values.as_ptr().cast(), step: stride * size_of::<f32>(), across: Some(across) }
    }
    /// Spreads the fetching of `values` over about `steps` terms, at no more than a cache line for each.
    pub fn new(values: &[f32], steps: usize) -> Self {
        let step = size_of_val(values).div_ceil(steps.max(1)).min(CACHE_LINE);
        Self { next: values.as_ptr().cast(), step, across: None }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        prefetch::<false>(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

type Tiles<S> = unsafe fn(S, &Block, &[Row], &mut Ahead);

impl Block<'_> {
    /// Computes `rows` of the block.
    ///
    /// # Safety
    /// The columns must fit one tile of `level`, everything that the block addresses for these rows must be valid, and
    /// nobody else may use those elements of `c`.
    pub unsafe fn run(&self, level: Level, rows: &[Row], ahead: &mut Ahead) {
        let whole = self.columns & !(level.lanes() - 1);
        if self.depthwise && whole > 0 && whole < self.columns {
            // Masked loads are slow on AVX2, so only the tiles that are one vector wide have them.
            let after = |pointer: *const f32| pointer.wrapping_add(whole);
            let (a, b, c) = (after(self.a), after(self.b), self.c.wrapping_add(whole));
            let (bias, residual) = (self.bias.map(after), self.residual.map(after));
            // SAFETY: the two blocks share out this one's columns.
            return unsafe {
                Self { columns: whole, ..*self }.run(level, rows, ahead);
                Self { a, b, c, bias, residual, columns: self.columns - whole, ..*self }.run(level, rows, ahead);
            };
        }
        // SAFETY: the caller's promise is passed on.
        dispatch!(level, simd => unsafe { self.run_with(simd, rows, ahead) });
    }

    #[inline(always)]
    unsafe fn run_with<S: Simd>(&self, simd: S, rows: &[Row], ahead: &mut Ahead) {
        let vectors = self.columns.div_ceil(lanes::<S>());
        let height = tile_rows(lanes::<S>(), vectors);
        // A tile of one or two rows waits on its loads, so the last rows make two even tiles with a full one's.
        let (full, rest) = match rows.len() % height {
            0 => (rows, &[][..]),
            extra => rows.split_at((rows.len() - extra).saturating_sub(height)),
        };
        let (first, second) = rest.split_at(if rest.len() > height { rest.len() / 2 } else { 0 });
        for (height, rows) in [(height, full), (first.len(), first), (second.len(), second)] {
            if !rows.is_empty() {
                // SAFETY: the tile has as many vectors as the columns need, and the rest is the caller's promise.
                unsafe { choose::<S>(height, vectors, self.depthwise)(simd, self, rows, ahead) };
            }
        }
    }
}

#[inline(always)]
fn choose<S: Simd>(height: usize, vectors: usize, depthwise: bool) -> Tiles<S> {
    // The constant conditions keep a level from compiling tiles that it has no registers for.
    macro_rules! table {
        ($($vectors:literal)+; $heights:tt) => {
            match vectors {
                $($vectors => table!(@ $vectors $heights),)+
                _ => None,
            }
        };
        (@ $vectors:literal [$($height:literal)+]) => {
            match height {
                $($height => if const { $vectors <= tile_vectors(lanes::<S>()) && $height <= tile_rows(lanes::<S>(), $vectors) } {
                    Some(if depthwise { tiles::<S, $height, $vectors, true> as Tiles<S> } else { tiles::<S, $height, $vectors, false> })
                } else {
                    None
                },)+
                _ => None,
            }
        };
    }
    table!(1 2 3 4; [1 2 3 4 5 6 7 8]).expect("a tile fits the registers")
}

/// # Safety
/// As for [`Block::run`], and the columns must need exactly `VECTORS` vectors, and fill them if several are depthwise.
#[inline(never)]
unsafe fn tiles<S: Simd, const HEIGHT: usize, const VECTORS: usize, const DEPTHWISE: bool>(
    simd: S,
    block: &Block,
    rows: &[Row],
    ahead: &mut Ahead,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            for rows in rows.as_chunks::<HEIGHT>().0 {
                // A tile's ending touches its lines all at once, and would otherwise wait for them one after another.
                fetch_tile::<S, HEIGHT, VECTORS>(block.c, rows);
                if let Some(residual) = block.residual {
                    fetch_tile::<S, HEIGHT, VECTORS>(residual, rows);
                }
                let mut fetching = *ahead;
                // SAFETY: the caller's promise is passed on.
                unsafe {
                    let sums = sum::<S, HEIGHT, VECTORS, DEPTHWISE>(simd, block, rows, &mut fetching);
                    finish(simd, block, rows, sums);
                }
                ahead.next = ahead.across.map_or(fetching.next, |across| ahead.next.wrapping_add(across));
            }
        },
    );
}

#[inline(always)]
fn fetch_tile<S: Simd, const HEIGHT: usize, const VECTORS: usize>(array: *const f32, rows: &[Row; HEIGHT]) {
    unroll!(r in HEIGHT {
        unroll!(v in VECTORS {
            if (v * size_of::<Vector<S>>()).is_multiple_of(CACHE_LINE) {
                prefetch::<true>(array.wrapping_add(rows[r].c + v * lanes::<S>()).cast());
            }
        });
    });
}

/// An array expression would fill the tile with a loop, whose index would keep it in memory.
#[inline(always)]
pub fn zeros<S: Simd, const HEIGHT: usize, const VECTORS: usize>(_: S) -> [[Vector<S>; VECTORS]; HEIGHT] {
    // SAFETY: a vector is floats and an empty token, of which the argument shows that one may exist.
    unsafe { std::mem::zeroed() }
}

/// Reads one row of a tile, of whose last vector only `last` lanes exist.
#[inline(always)]
unsafe fn read_row<S: Simd, const VECTORS: usize>(
    simd: S,
    from: *const f32,
    last: Option<usize>,
) -> [Vector<S>; VECTORS] {
    let [mut row] = zeros::<S, 1, VECTORS>(simd);
    unroll!(v in VECTORS {
        let from = from.wrapping_add(v * lanes::<S>());
        // SAFETY: the caller vouches for the row's columns, and no lane beyond them is read.
        row[v] = unsafe {
            match last {
                Some(count) if v + 1 == VECTORS => read_first(simd, from, count),
                _ => read(simd, from),
            }
        };
    });
    row
}

#[inline(always)]
unsafe fn sum<S: Simd, const HEIGHT: usize, const VECTORS: usize, const DEPTHWISE: bool>(
    simd: S,
    block: &Block,
    rows: &[Row; HEIGHT],
    ahead: &mut Ahead,
) -> [[Vector<S>; VECTORS]; HEIGHT] {
    let last = (DEPTHWISE && VECTORS == 1).then_some(block.columns);
    let mut sums = zeros::<S, HEIGHT, VECTORS>(simd);
    let mut starts = [block.a; HEIGHT];
    unroll!(r in HEIGHT {
        starts[r] = block.a.wrapping_add(rows[r].a);
    });
    for segment in block.segments {
        let (mut at, mut b) = (segment.a, block.b.wrapping_add(segment.b * block.b_stride));
        for _ in 0..segment.len {
            // SAFETY: these are the elements of `a` and `b` that the block addresses.
            unsafe {
                let weights = read_row::<S, VECTORS>(simd, b, last);
                unroll!(r in HEIGHT {
                    let a = starts[r].wrapping_offset(at);
                    if DEPTHWISE {
                        let inputs = read_row::<S, VECTORS>(simd, a, last);
                        unroll!(v in VECTORS { sums[r][v] = inputs[v].mul_add(weights[v], sums[r][v]) });
                    } else {
                        let input = splat(simd, *a);
                        unroll!(v in VECTORS { sums[r][v] = input.mul_add(weights[v], sums[r][v]) });
                    }
                });
            }
            if !DEPTHWISE {
                ahead.fetch();
            }
            (at, b) = (at.wrapping_add(block.a_step), b.wrapping_add(block.b_stride));
        }
    }
    sums
}

#[inline(always)]
unsafe fn finish<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
    simd: S,
    block: &Block,
    rows: &[Row; HEIGHT],
    mut sums: [[Vector<S>; VECTORS]; HEIGHT],
) {
    let last = block.columns - (VECTORS - 1) * lanes::<S>();
    macro_rules! add {
        (|$row:pat_param| $from:expr) => {
            unroll!(r in HEIGHT {
                let $row = rows[r];
                // SAFETY: these are the row's columns of `c`, the bias or the residual.
                let terms = unsafe { read_row::<S, VECTORS>(simd, $from, Some(last)) };
                unroll!(v in VECTORS {
                    sums[r][v] += terms[v];
                });
            });
        };
    }
    if block.accumulate {
        add!(|row| block.c.wrapping_add(row.c));
    }
    if let Some(bias) = block.bias {
        add!(|_| bias);
    }
    if let Some(residual) = block.residual {
        add!(|row| residual.wrapping_add(row.c));
    }
    if let Some((low, high)) = block.bounds {
        unroll!(r in HEIGHT {
            unroll!(v in VECTORS {
                sums[r][v] = at_most::<S>(at_least::<S>(sums[r][v], low), high);
            });
        });
    }
    unroll!(r in HEIGHT {
        unroll!(v in VECTORS {
            let to = block.c.wrapping_add(rows[r].c + v * lanes::<S>());
            // SAFETY: these are the row's columns of `c`, and no lane beyond them is written.
            unsafe {
                if v + 1 < VECTORS || last == lanes::<S>() {
                    write::<S>(sums[r][v], to);
                } else {
                    write_first::<S>(sums[r][v], to, last);
                }
            }
        });
    });
}
