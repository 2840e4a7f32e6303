//! Between matrices and their diagonals.
//!
//! A band of diagonals is packed highest first, each into a row as long as the longest of them.

use super::creation::filled;
use super::prelude::*;
use super::region::Region;

pub(super) fn ops() -> Vec<OpDef> {
    const ALIGN: &str = "align: one of LEFT_RIGHT RIGHT_LEFT LEFT_LEFT RIGHT_RIGHT = RIGHT_LEFT";
    const DIAG: &str = "(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) -> (output: T)";
    const PART: &str = "(input: T, k: int32, padding_value: T) -> (diagonal: T)";
    const SET: &str = "(input: T, diagonal: T, k: int32) -> (output: T)";
    let ops = [
        diag("MatrixDiag", "(diagonal: T) -> (output: T)"),
        diag("MatrixDiagV2", DIAG),
        diag("MatrixDiagV3", DIAG).attrs(ALIGN),
        part("MatrixDiagPart", "(input: T) -> (diagonal: T)"),
        part("MatrixDiagPartV2", PART),
        part("MatrixDiagPartV3", PART).attrs(ALIGN),
        set("MatrixSetDiag", "(input: T, diagonal: T) -> (output: T)"),
        set("MatrixSetDiagV2", SET),
        set("MatrixSetDiagV3", SET).attrs(ALIGN),
        OpDef::new("Diag", "(diagonal: T) -> (output: T)")
            .shape(|args| Ok(Dims::from_vec(args.at_least(0, 1)?.repeat(2))))
            .kernel(|call| {
                let mut output = call.zeros(0)?;
                main_diagonal(call.input(0).count()).write(&mut output, call.input(0)).map(|()| output)
            }),
        OpDef::new("DiagPart", "(input: T) -> (diagonal: T)")
            .shape(|args| {
                let dims = args.at_least(0, 2)?;
                let halves = dim::merge_all(&dims[..dims.len() / 2], &dims[dims.len() / 2..]);
                Ok(halves.ok_or_else(|| error!(InvalidArgument, "shape {} is not one shape twice", Show(dims)))?)
            })
            .kernel(|call| main_diagonal(dim::product(call.output_dims(0))).read(call.input(0), call.output_dims(0))),
    ];
    let finish = |def: OpDef| {
        let output = if def.name.contains("Part") { "diagonal" } else { "output" };
        def.attrs("T in data").moves(&["input", "diagonal", "padding_value"], output)
    };
    ops.map(finish).into()
}

fn main_diagonal(len: usize) -> Region {
    Region::whole(&[len * len]).step(0, 0, len, len as isize + 1)
}

/// The diagonals from `low` to `high`, where those above the main one are positive.
#[derive(Clone, Copy)]
struct Band {
    low: i64,
    high: i64,
}

impl Band {
    /// From an input that the first version of each op lacks.
    fn of(args: &Args, input: usize) -> Inferred<Self> {
        match if input < args.inputs.len() { args.ints(input).ok_or_else(Stop::unknown)? } else { [0][..].into() }[..] {
            [k] => Ok(Self { low: k, high: k }),
            [low, high] if low <= high => Ok(Self { low, high }),
            ref k => bail!("k must be one diagonal, or the lowest and the highest, not {k:?}"),
        }
    }

    /// How many rows and columns come before the longest diagonal starts.
    fn margins(self) -> [usize; 2] {
        [self.high.min(0).unsigned_abs() as usize, self.low.max(0) as usize]
    }

    /// The shape that the band of matrices of shape `dims` is packed into.
    fn packed_dims(self, dims: &[usize]) -> Result<Dims> {
        let (batch, &[rows, columns]) = dims.split_last_chunk().expect("the caller checked the rank");
        let is_inside = |k: i64| k == 0 || (k.unsigned_abs() as usize) < if k < 0 { rows } else { columns };
        ensure!(is_inside(self.low) && is_inside(self.high), "k is out of range for shape {}", Show(dims));
        let len = dim::known(rows.max(columns)).map(|_| (rows - self.margins()[0]).min(columns - self.margins()[1]));
        let count = (self.low < self.high).then_some((self.high - self.low + 1) as usize);
        Ok(batch.iter().copied().chain(count).chain([len.unwrap_or(dim::UNKNOWN)]).collect())
    }

    /// Copies the band between matrices and its packed form, of which `target` is the one that `to_matrix` says.
    fn copy(self, call: &Call, source: &Tensor, mut target: Tensor, to_matrix: bool) -> Result<Tensor> {
        let (matrix, packed) = if to_matrix { (target.dims(), source.dims()) } else { (source.dims(), target.dims()) };
        let (rows, columns, width) = (matrix[matrix.len() - 2], matrix[matrix.len() - 1], packed[packed.len() - 1]);
        let align = call.attr("align").map_or("LEFT_LEFT", |_| call.text("align"));
        let mut pairs = Vec::new();
        for (line, k) in (self.low..=self.high).rev().enumerate() {
            let [row, column] = Self { low: k, high: k }.margins();
            let len = rows.saturating_sub(row).min(columns.saturating_sub(column));
            let is_left = (k >= 0 && align.starts_with("LEFT")) || (k <= 0 && align.ends_with("LEFT"));
            let start = line * width + if is_left { 0 } else { width - len };
            pairs.extend((0..len).map(|at| [start + at, (row + at) * columns + column + at]));
        }
        let sizes = [(self.high - self.low + 1) as usize * width, rows * columns].map(|size| size.max(1));
        let (from, to) = (usize::from(!to_matrix), usize::from(to_matrix));
        target.unshare()?;
        with_width!(source.dtype(), T => {
            for (target, source) in target.data_mut::<T>().chunks_mut(sizes[to]).zip(source.data::<T>().chunks(sizes[from])) {
                pairs.iter().for_each(|pair| target[pair[to]].clone_from(&source[pair[from]]));
            }
        });
        Ok(target)
    }
}

/// The output, filled with the padding value if the op has that input.
fn padding(call: &Call, input: usize) -> Result<Tensor> {
    if input >= call.inputs.len() {
        return call.zeros(0);
    }
    call.args().ranked::<0>(input)?;
    filled(call.input(input), call.output_dims(0))
}

fn diag(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .shape(|args| {
            let band = Band::of(args, 1)?;
            let packed = args.at_least(0, 1 + usize::from(band.low < band.high))?;
            let batch = &packed[..packed.len() - 1 - usize::from(band.low < band.high)];
            let least = band.margins().map(|margin| dim::add(packed[packed.len() - 1], margin));
            let given = |input| match input < args.inputs.len() {
                true => Inferred::Ok(
                    usize::try_from(args.scalar(input)?.ok_or_else(|| Stop::of_rank(batch.len() + 2))?).ok(),
                ),
                false => Ok(None),
            };
            let sizes = match [given(2)?, given(3)?] {
                [None, None] => [least[0].max(least[1]); 2],
                [rows, columns] => [rows.unwrap_or(least[0]), columns.unwrap_or(least[1])],
            };
            let dims: Dims = batch.iter().copied().chain(sizes).collect();
            let is_large_enough = least[0] == dim::UNKNOWN || (sizes[0] >= least[0] && sizes[1] >= least[1]);
            let fits = is_large_enough && dim::merge_all(&band.packed_dims(&dims)?, packed).is_some();
            ensure!(fits, "diagonals of shape {} do not fit shape {}", Show(packed), Show(&dims));
            Ok(dims)
        })
        .kernel(|call| Band::of(&call.args(), 1)?.copy(call, call.input(0), padding(call, 4)?, true))
}

fn part(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .shape(|args| Ok(Band::of(args, 1)?.packed_dims(args.at_least(0, 2)?)?))
        .kernel(|call| Band::of(&call.args(), 1)?.copy(call, call.input(0), padding(call, 2)?, false))
}

fn set(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .shape(|args| {
            let check = || {
                let packed = Band::of(args, 2)?.packed_dims(args.at_least(0, 2)?)?.into_shape();
                ensure!(packed.is_compatible_with(args.input(1).shape()), "the diagonals must have shape {packed}");
                Ok(())
            };
            check().or_else(Stop::allow_unknown)?;
            Ok(args.input(0).shape().clone())
        })
        .kernel(|call| Band::of(&call.args(), 2)?.copy(call, call.input(1), call.input(0).clone(), true))
}
