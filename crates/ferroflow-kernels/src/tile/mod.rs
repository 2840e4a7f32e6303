//! The one register-tiled product, which is every `f32` matrix product and convolution.
//!
//! It computes `C = A B` without ever forming `A`. A [`Gather`] gives each row of `C` an address in the input, and
//! sorts the rows into regions that share one list of segments: runs of terms at the same distances from each row's
//! address. A matrix is one region with one segment. In a convolution, a region is the pixels whose windows meet the
//! padding in the same way, so padding is neither copied nor multiplied.

mod affine;
mod epilogue;
mod kernel;
mod pack;
mod repeated;
mod row_map;

use std::cell::Cell;
use std::ops::Range;

pub(crate) use self::affine::Affine;
pub use self::epilogue::{Activation, Epilogue};
use self::kernel::{Ahead, Block};
pub(crate) use self::pack::Matrix;
pub use self::pack::{Packed, Weights};
use self::pack::{PackedView, Panels};
pub(crate) use self::repeated::RepeatedProduct;
pub(crate) use self::row_map::Rectangle;
pub use self::row_map::{MapOperand, RowMap};
use crate::parallel::{self, Disjoint, part};
use crate::quantized::QuantizedMatrix;
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::simd::{self, Level};

/// The elements of `A` that a task keeps in the second-level cache while the panels of `B` go by.
const CACHED: usize = 96 << 10;
/// With no more rows than this, reading `B` where it lies costs less than packing it.
const FEW_ROWS: usize = 48;

/// Where a row starts in the input and in the output.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub a: usize,
    pub c: usize,
}

/// A run of `len` terms, from a distance `a` after a row's address and from row `b` of `B`.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub a: isize,
    pub b: usize,
    pub len: usize,
}

/// What a [`Gather`] needs to know about a region to give its segments.
pub(crate) type Class = [usize; 4];

/// The rows of one task, in regions.
#[derive(Default)]
pub(crate) struct Regions {
    pub rows: Vec<Row>,
    ends: Vec<(usize, Class)>,
}

impl Regions {
    /// Makes a region of the rows added since the last one.
    pub fn close(&mut self, class: Class) {
        if self.rows.len() > self.ends.last().map_or(0, |&(end, _)| end) {
            self.ends.push((self.rows.len(), class));
        }
    }
}

/// The segments of one region that lie within a block of `B`'s rows.
pub(crate) struct Segments<'a> {
    list: &'a mut Vec<Segment>,
    first: usize,
    a_step: isize,
    /// The block's rows.
    pub terms: Range<usize>,
}

impl Segments<'_> {
    /// Adds the part of a segment that is within the block, joined to the last one if it continues it.
    #[inline]
    pub fn push(&mut self, Segment { a, b, len }: Segment) {
        let (start, end) = (b.max(self.terms.start), (b + len).min(self.terms.end));
        if start < end {
            let (a, b, len) = (a + (start - b) as isize * self.a_step, start - self.terms.start, end - start);
            match self.list[self.first..].last_mut() {
                Some(last) if last.b + last.len == b && last.a + last.len as isize * self.a_step == a => {
                    last.len += len
                }
                _ => self.list.push(Segment { a, b, len }),
            }
        }
    }
}

/// Where the elements of `A` lie.
pub(crate) trait Gather: Sync {
    /// Adds each of `rows` to one region.
    fn rows(&self, rows: Range<usize>, regions: &mut Regions);
    /// Adds the segments of a region.
    fn segments(&self, class: Class, segments: &mut Segments);
}

/// The right operand.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    Strided(Matrix<'a>),
    /// With one matrix for each product of the batch.
    Packed(PackedView<'a>),
    /// For a batch of one.
    Quantized(&'a QuantizedMatrix<'a>),
}

/// Where one product of a batch starts in each slice.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub a: usize,
    pub b: usize,
    pub c: usize,
    pub bias: usize,
}

/// A batch of `[m, k]` by `[k, n]` products.
pub(crate) struct Tiled<'a> {
    pub batches: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub origin: &'a (dyn Fn(usize) -> Origin + Sync),
    pub a: &'a [f32],
    pub gather: &'a dyn Gather,
    /// The distance between the terms of a segment.
    pub a_step: isize,
    /// About how many elements of `a` each further row brings into the cache.
    pub row_footprint: usize,
    /// Whether column `j` reads `j` elements further on in `a`.
    pub depthwise: bool,
    pub b: Right<'a>,
    pub epilogue: &'a Epilogue<'a>,
    /// What the caller will read next. If there is any, it is fetched meanwhile, and the operands are not.
    pub later: &'a [f32],
}

/// How a batch is cut. The cuts along `k` set the order of summation, so they depend on the shape alone.
struct Plan {
    level: Level,
    panels: Panels,
    /// Into how many separately stored sums the terms go, so that a small result can use many threads.
    splits: usize,
    block_terms: usize,
    /// Whether a thread's items are neighbours in rows rather than in columns.
    by_rows: bool,
    row_parts: usize,
    column_parts: usize,
    tasks: usize,
}

/// A part of one product.
struct Item {
    batch: usize,
    rows: Range<usize>,
    terms: Range<usize>,
    panels: Range<usize>,
}

/// The lists that a thread keeps between products.
#[derive(Default)]
struct Lists {
    regions: Regions,
    segments: Vec<Segment>,
    segment_ends: Vec<usize>,
}

thread_local! {
    static LISTS: Cell<Lists> = Cell::default();
}

impl Tiled<'_> {
    /// Computes the products into `out`, whose rows are `out_columns` long.
    ///
    /// # Safety
    /// From each product's origin, all that the gather addresses must lie within `a`, and the `n` columns of each of its
    /// rows within one row of `out`, apart from those of every other row and product. The origin's `bias` must be the
    /// first of those columns.
    pub unsafe fn run(&self, out: &mut [f32], out_columns: usize) {
        self.epilogue.check(out_columns, out.len());
        if out.is_empty() || self.a.is_empty() || self.k == 0 {
            out.fill(0.);
            return self.epilogue.apply(out_columns, out);
        }
        let (plan, len) = (self.plan(), out.len());
        // Tasks pack the panels that they need, unless many would each fetch a large `B` for that.
        if let Right::Strided(matrix) = self.b
            && (self.batches, plan.splits) == (1, 1)
            && plan.row_parts > 2
            && (2 * CACHED..=64 * CACHED).contains(&(self.k * self.n))
        {
            let (matrix, shape) = (matrix.offset((self.origin)(0).b), [1, self.k, self.n]);
            let mut values = Scratch::new(PackedView::len(plan.level, shape));
            let b = Right::Packed(PackedView::new(plan.level, matrix, shape, &mut values));
            // SAFETY: only the storage of `B` differs.
            return unsafe { Tiled { b, ..*self }.run(out, out_columns) };
        }
        let mut partial = (plan.splits > 1).then(|| Scratch::new(plan.splits * len));
        let c = Disjoint(partial.as_deref_mut().unwrap_or(out).as_mut_ptr());
        let parts = plan.row_parts * plan.column_parts;
        parallel::for_each(plan.tasks, &|task| {
            let mut lists = LISTS.try_with(Cell::take).unwrap_or_default();
            for item in part(self.batches * plan.splits * parts, plan.tasks, task) {
                let (batch, split, index) = (item / parts / plan.splits, item / parts % plan.splits, item % parts);
                let (row_part, column_part) = if plan.by_rows {
                    (index / plan.column_parts, index % plan.column_parts)
                } else {
                    (index % plan.row_parts, index / plan.row_parts)
                };
                let item = Item {
                    batch,
                    rows: part(self.m, plan.row_parts, row_part),
                    terms: part(self.k, plan.splits, split),
                    panels: part(plan.panels.count, plan.column_parts, column_part),
                };
                // SAFETY: items differ in product, split, rows or columns, so by the caller's promise they write apart.
                unsafe { self.run_item(&plan, item, &mut lists, c.get().add(split * len), out_columns) };
            }
            let _ = LISTS.try_with(|kept| kept.set(lists));
        });
        if let Some(partial) = partial {
            reduce(Reduction::Sum, &partial, [1, plan.splits, len], out);
        }
    }

    fn plan(&self) -> Plan {
        let Self { batches, m, n, k, .. } = *self;
        let level = match self.b {
            Right::Strided(_) | Right::Quantized(_) => simd::level(),
            Right::Packed(packed) => {
                assert_eq!(packed.shape, [batches, k, n], "the weights were packed for another shape");
                packed.level
            }
        };
        let panels = Panels::new(level, n);
        let is_deep = self.epilogue.is_empty() && k >= 2048 && k >= 4 * m.max(n) && batches * m * n <= 1 << 16;
        let splits = if is_deep { 1 << (k / 1024).min(8).ilog2() } else { 1 };
        let block_terms = match self.a_step.abs() {
            // Both operands are whole panels, and their rows are reused from the first-level cache.
            _ if self.depthwise => 64,
            ..16 => 768,
            // Terms that lie far apart each take a cache line and often a page, which narrow tiles need close by.
            _ if panels.lanes < 16 => 128,
            _ => 256,
        };

        // With very few rows the time goes on loading `B`.
        let cycles = (batches * (m + 2) * n.div_ceil(panels.lanes)).saturating_mul(k + 4) / (16 / panels.lanes).min(2);
        let mapping = self.epilogue.map.map_or(0, |map| batches * m * n / 16 * map.chain.cost);
        let cycles = cycles.saturating_add(mapping);
        let (wanted, threads, copies) = (parallel::tasks_for(cycles), parallel::threads(), batches * splits);
        let mut rows = (CACHED / self.row_footprint.clamp(1, block_terms)).clamp(256, 1024);
        if n >= 256 && k * n <= CACHED / 2 {
            // All of `B` stays at hand, and a wide result is written faster if its panels fill a few pages together.
            rows = rows.min((CACHED / 2 / n).max(96));
        }
        let mut row_parts = m.div_ceil(rows);
        let mut column_parts = 1;
        // Cutting by rows leaves each thread the part of the input that it has just written, but all of `B` to read.
        let by_rows = m >= n || m * (self.row_footprint + n) >= k * n || (m >= FEW_ROWS && k * n <= CACHED);
        if wanted > 1 {
            let (enough, plenty) = (wanted.min(threads).div_ceil(copies), wanted.div_ceil(copies));
            if by_rows {
                row_parts = row_parts.max(plenty.min(m / 192)).max(enough.min(m / 24));
            }
            if !by_rows || row_parts < enough {
                column_parts = if panels.count < 2 * plenty { panels.count } else { plenty };
            }
            let is_even = |items: usize| items.is_multiple_of(wanted.min(threads)) || items >= 8 * threads;
            while !is_even(copies * row_parts * column_parts) && row_parts < m / 8 {
                row_parts += 1;
            }
        }
        let tasks = if wanted > 1 { (copies * row_parts * column_parts).min(32 * threads) } else { 1 };
        Plan { level, panels, splits, block_terms, by_rows, row_parts, column_parts, tasks }
    }

    /// # Safety
    /// As for [`run`](Self::run), with `c` as an output whose part for this item nobody else uses.
    unsafe fn run_item(&self, plan: &Plan, item: Item, lists: &mut Lists, c: *mut f32, out_columns: usize) {
        let (Item { batch, rows, terms, panels }, Lists { regions, segments, segment_ends }) = (item, lists);
        let origin = (self.origin)(batch);
        regions.rows.clear();
        regions.ends.clear();
        self.gather.rows(rows.clone(), regions);
        let blocks = terms.len().div_ceil(plan.block_terms);
        let block_terms = |block| {
            let Range { start, end } = part(terms.len(), blocks, block);
            terms.start + start..terms.start + end
        };
        let tiles = regions.rows.len().div_ceil(7);
        let (mut scratch, mut ahead_in_a) =
            (None, Ahead::new(self.input_after(rows), tiles * terms.len() * panels.len()));
        for block in 0..blocks {
            let (terms, is_last) = (block_terms(block), block + 1 == blocks);
            segments.clear();
            segment_ends.clear();
            for &(_, class) in &regions.ends {
                let (first, terms) = (segments.len(), terms.clone());
                self.gather.segments(class, &mut Segments { list: segments, first, a_step: self.a_step, terms });
                segment_ends.push(segments.len());
            }
            for panel in panels.clone() {
                let columns = plan.panels.columns(panel);
                let (b, b_stride) =
                    self.panel(plan, batch, origin, [terms.clone(), columns.clone()], regions.rows.len(), &mut scratch);
                // What comes next is mostly in main memory, so it is fetched during this panel.
                let is_last_panel = panel + 1 == panels.end;
                let mut ahead_in_b = (self.later.is_empty() && !(is_last && is_last_panel))
                    .then(|| if is_last_panel { (block + 1, panels.start) } else { (block, panel + 1) })
                    .and_then(|(block, panel)| {
                        self.fetching(batch, origin, [block_terms(block), plan.panels.columns(panel)], tiles)
                    });
                let ahead = ahead_in_b.as_mut().unwrap_or(&mut ahead_in_a);
                let at = origin.c + columns.start;
                let (mut first_row, mut first_segment) = (0, 0);
                for (&(row_end, _), &segment_end) in regions.ends.iter().zip(&*segment_ends) {
                    let Epilogue { bias, residual, activation, .. } =
                        if is_last { *self.epilogue } else { Epilogue::default() };
                    let block = Block {
                        a: self.a.as_ptr().wrapping_add(origin.a + if self.depthwise { columns.start } else { 0 }),
                        a_step: self.a_step,
                        depthwise: self.depthwise,
                        b: b.as_ptr(),
                        b_stride,
                        c: c.wrapping_add(at),
                        columns: columns.len(),
                        segments: &segments[first_segment..segment_end],
                        accumulate: block > 0,
                        bias: bias.map(|bias| bias[origin.bias + columns.start..].as_ptr()),
                        residual: residual.map(|residual| residual[at..].as_ptr()),
                        bounds: activation.bounds(),
                    };
                    // SAFETY: segments are clipped to `terms`, all of whose rows `b` holds; the lengths of the bias and
                    // residual were checked; and `a` and `c` are as `run`'s caller promised.
                    unsafe { block.run(plan.level, &regions.rows[first_row..row_end], ahead) };
                    (first_row, first_segment) = (row_end, segment_end);
                }
                if let Some(map) = self.epilogue.map.filter(|_| is_last) {
                    let rectangle = Rectangle {
                        matrix: c.wrapping_add(origin.c - origin.bias),
                        width: out_columns,
                        rows: &regions.rows,
                        columns: origin.bias + columns.start..origin.bias + columns.end,
                        source: None,
                    };
                    let map = RowMap { first_row: map.first_row + origin.c / out_columns, ..map };
                    // SAFETY: these are the elements that the blocks above have just written.
                    unsafe { map.apply(&rectangle) };
                }
            }
        }
    }

    /// How `tiles` tiles can fetch a block of `B`, if that is worth doing.
    fn fetching(
        &self,
        batch: usize,
        origin: Origin,
        [terms, columns]: [Range<usize>; 2],
        tiles: usize,
    ) -> Option<Ahead> {
        let steps = tiles * terms.len();
        let matrix = match self.b {
            Right::Packed(packed) => return Some(Ahead::new(packed.block(batch, terms, columns), steps)),
            Right::Quantized(_) => return None,
            Right::Strided(matrix) => Some(matrix.offset(origin.b)).filter(|matrix| matrix.band.is_none())?,
        };
        let (stride, values) =
            (matrix.row_stride, matrix.values.get(terms.start * matrix.row_stride + columns.start..)?);
        if columns.len() == self.n {
            return values.get(..terms.len() * stride).map(|values| Ahead::new(values, steps));
        }
        (self.k * self.n > CACHED).then(|| Ahead::rows(values, stride, columns.len(), tiles))
    }

    /// About the part of the input that the same number of rows after `rows` will read, where that is contiguous.
    fn input_after(&self, rows: Range<usize>) -> &[f32] {
        // A small input is in the cache already, perhaps in that of the core that will want it.
        if !self.later.is_empty() || self.batches > 1 || self.a_step != 1 || self.a.len() < 4 * CACHED {
            return self.later;
        }
        let row_len = self.a.len() as f64 / self.m as f64;
        let rest = &self.a[((rows.end as f64 * row_len) as usize).min(self.a.len())..];
        &rest[..rest.len().min((rows.len() as f64 * row_len) as usize).min(CACHED)]
    }

    /// A block of `B` as the kernel can read it, and the distance between its rows.
    fn panel<'a>(
        &'a self,
        plan: &Plan,
        batch: usize,
        origin: Origin,
        [terms, columns]: [Range<usize>; 2],
        rows: usize,
        scratch: &'a mut Option<Scratch<f32>>,
    ) -> (&'a [f32], usize) {
        let width = columns.len().next_multiple_of(plan.panels.lanes);
        let room = || Scratch::new(plan.block_terms * 4 * plan.panels.lanes);
        let matrix = match self.b {
            Right::Packed(packed) => return (packed.block(batch, terms, columns), width),
            Right::Quantized(weights) => {
                let scratch = scratch.get_or_insert_with(room);
                weights.widen(plan.level, terms, columns, scratch);
                return (scratch, width);
            }
            Right::Strided(matrix) => matrix.offset(origin.b),
        };
        let stride = matrix.row_stride;
        if matrix.band.is_none() && (self.depthwise || stride == width || rows <= FEW_ROWS) {
            // Lanes beyond the columns are never stored, so any readable elements will do for them.
            let end = (terms.end - 1) * stride + columns.start + if self.depthwise { columns.len() } else { width };
            if let Some(in_place) = matrix.values.get(terms.start * stride + columns.start..end) {
                return (in_place, stride);
            }
        }
        let scratch = scratch.get_or_insert_with(room);
        matrix.pack(plan.level, terms, columns, scratch);
        (scratch, width)
    }
}
