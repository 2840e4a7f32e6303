//! Gathering and scattering whole rows.
//!
//! The positions come from the host, which has checked them. It also sorts those of a scatter, so that sums need no atomic
//! operations and are the same in each run.

use crate::shader::{Shader, THREADS, lanes_for};
use crate::{Array, Gpu, Result, Stream};

/// The most rows that one thread adds up in the first pass. Padding can put most of a batch on one position.
const LONGEST_PIECE: usize = 64;

/// What a scatter does to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowUpdate {
    /// It becomes the sum of the new rows, or zero if there are none.
    Sum,
    /// It becomes the new row, if there is one. See [`SortedRows::last_of_each`].
    Replace,
    /// The new rows are added to it.
    Add,
    /// The new rows are subtracted from it.
    Subtract,
}

/// Where some rows go, sorted and cut into pieces that each go to one position.
pub struct SortedRows {
    /// The position of each piece, then where each starts and the last ends in what follows, and then the rows in order.
    table: Array,
    pieces: usize,
    len: usize,
}

impl SortedRows {
    /// A row whose position is `usize::MAX` goes nowhere.
    pub fn new(gpu: &Gpu, positions: &[usize]) -> Result<Self> {
        let placed = positions.iter().zip(0u64..).filter(|(position, _)| **position != usize::MAX);
        let mut keys = Vec::from_iter(placed.map(|(&position, row)| (position as u64) << 32 | row));
        keys.sort_unstable();
        let pieces = keys.chunk_by(|a, b| a >> 32 == b >> 32).flat_map(|alike| alike.chunks(LONGEST_PIECE));
        let (mut table, mut starts) = (Vec::with_capacity(3 * keys.len() + 1), vec![0]);
        for piece in pieces {
            table.push((piece[0] >> 32) as u32);
            starts.push(starts[starts.len() - 1] + piece.len() as u32);
        }
        let pieces = table.len();
        table.extend(starts.into_iter().chain(keys.iter().map(|&key| key as u32)));
        Ok(Self { table: gpu.upload(&table)?, pieces, len: positions.len() })
    }

    /// Of the rows that go to one position, only the last does.
    pub fn last_of_each(gpu: &Gpu, positions: &[usize]) -> Result<Self> {
        let (mut seen, mut kept) = (rustc_hash::FxHashSet::default(), positions.to_vec());
        kept.iter_mut().rev().filter(|position| !seen.insert(**position)).for_each(|position| *position = usize::MAX);
        Self::new(gpu, &kept)
    }

    /// How many rows there are, with those that go nowhere.
    pub(super) fn len(&self) -> usize {
        self.len
    }
}

/// The sum of the rows of each piece.
pub(super) struct PieceSums<'a> {
    rows: &'a SortedRows,
    /// In values of the shader's lanes.
    width: usize,
    plain: Array,
    squares: Option<Array>,
}

impl<'a> Shader<'a> {
    /// Defines `sums_at(i)`, which finishes the sums for the `i`th value of the table.
    pub(super) fn pieces(self, sums: &'a PieceSums) -> Self {
        self.text(include_str!("lookup.wgsl"))
            .flag("HAS_SQUARES", sums.squares.is_some())
            .size("WIDTH", sums.width)
            .reads("table", "u32", &sums.rows.table)
            .reads("plain_sums", "Value", &sums.plain)
            .reads("square_sums", "Value", sums.squares.as_ref())
            .number("pieces", sums.rows.pieces)
    }
}

impl Stream {
    /// The rows of `source`, seen as `[batch, outer, rows, inner]`, at each batch's share of `positions`. A position of
    /// `usize::MAX` gives zeros.
    pub fn gather(
        &mut self,
        source: &Array,
        [batch, outer, rows, inner]: [usize; 4],
        positions: &[usize],
    ) -> Result<Array> {
        let (output, lanes) = (self.allocate(outer * positions.len() * inner)?, lanes_for(inner));
        let picks = self.gpu().upload(&Vec::from_iter(positions.iter().map(|&position| position as u32)))?;
        let count = output.len() / lanes;
        let shader = Shader::new("gather")
            .text(include_str!("gather.wgsl"))
            .lanes(lanes)
            .reads("source", "Bits", source)
            .reads("positions", "u32", &picks)
            .writes("output", "Bits", &output)
            .number("count", count)
            .number("outer", outer)
            .number("rows", rows)
            .number("width", inner / lanes)
            .number("picks", positions.len() / batch);
        self.launch(shader, count.div_ceil(THREADS))?;
        Ok(output)
    }

    pub(super) fn sum_pieces<'a>(
        &mut self,
        values: &Array,
        rows: &'a SortedRows,
        with_squares: bool,
    ) -> Result<PieceSums<'a>> {
        let lanes = lanes_for(values.len() / rows.len);
        let width = values.len() / rows.len / lanes;
        // Room for the most pieces that there could be, so that each step has the same plan of memory.
        let (plain, squares) =
            (self.allocate(values.len())?, with_squares.then(|| self.allocate(values.len())).transpose()?);
        let shader = Shader::new("sum pieces")
            .text(include_str!("pieces.wgsl"))
            .lanes(lanes)
            .flag("HAS_SQUARES", with_squares)
            .size("WIDTH", width)
            .reads("table", "u32", &rows.table)
            .reads("values", "Value", values)
            .writes("plain_sums", "Value", &plain)
            .writes("square_sums", "Value", squares.as_ref())
            .number("pieces", rows.pieces);
        self.launch(shader, (rows.pieces * width).div_ceil(THREADS).max(1))?;
        Ok(PieceSums { rows, width, plain, squares })
    }

    /// Updates each row of `target` with the rows of `values` that go to it.
    pub fn scatter(&mut self, how: RowUpdate, target: &Array, rows: &SortedRows, values: &Array) -> Result<()> {
        let sums = self.sum_pieces(values, rows, false)?;
        let lanes = lanes_for(values.len() / rows.len);
        let count = target.len() / lanes;
        let shader = Shader::new("scatter")
            .text(include_str!("scatter.wgsl"))
            .lanes(lanes)
            .pieces(&sums)
            .flag("CLEARS", how == RowUpdate::Sum)
            .flag("REPLACES", how == RowUpdate::Replace)
            .flag("SUBTRACTS", how == RowUpdate::Subtract)
            .writes("output", "Value", target)
            .number("count", count);
        self.launch(shader, count.div_ceil(THREADS))
    }
}
