//! The formulas that most prologues and epilogues are, in one pass with no interpreter.

use fearless_simd::prelude::*;
use ferroflow_ir::{Binary, Formula, Instruction, Unary};

use super::row_map::{Cursor, Rectangle, RowMap};
use crate::Activation;
use crate::simd::vector::{at_least, at_most, lanes, read, read_first, splat, write, write_first};

/// `activation(x * scale + shift)`, and then zero where `gate` is not positive. Each part may be missing, and each number
/// is that of an operand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Affine {
    scale: Option<usize>,
    shift: Option<usize>,
    activation: Activation,
    gate: Option<usize>,
}

impl Affine {
    pub(crate) fn of(formula: &Formula) -> Option<Self> {
        let (mut affine, mut stage, mut value) = (Self::default(), 0, 0);
        for (result, &instruction) in (formula.inputs..).zip(&formula.instructions) {
            let operand = |a: usize, b: usize| (a == value && (1..formula.inputs).contains(&b)).then(|| b - 1);
            let either = |a, b| operand(a, b).or(operand(b, a));
            let (own_stage, next) = match instruction {
                Instruction::Binary(Binary::Mul, a, b) => (1, Self { scale: Some(either(a, b)?), ..affine }),
                Instruction::Binary(Binary::Add, a, b) => (2, Self { shift: Some(either(a, b)?), ..affine }),
                Instruction::Unary(Unary::Relu, a) if a == value => {
                    (3, Self { activation: Activation::Relu, ..affine })
                }
                Instruction::Unary(Unary::Relu6, a) if a == value => {
                    (3, Self { activation: Activation::Relu6, ..affine })
                }
                Instruction::Binary(Binary::ReluGrad, a, b) => (4, Self { gate: Some(operand(a, b)?), ..affine }),
                _ => return None,
            };
            (own_stage > stage).then_some(())?;
            (affine, stage, value) = (next, own_stage, result);
        }
        (formula.results == [value]).then_some(affine)
    }

    /// # Safety
    /// As for [`RowMap::apply`]. All the map's operands must be wide.
    #[inline(always)]
    pub(super) unsafe fn apply<S: Simd>(self, simd: S, map: &RowMap, rectangle: &Rectangle) {
        let (columns, bounds) = (&rectangle.columns, self.activation.bounds());
        let cursor =
            |operand: Option<usize>| operand.map(|operand| Cursor::new(&map.operands[operand], rectangle.width));
        let (mut scales, mut shifts, mut gates) = (cursor(self.scale), cursor(self.shift), cursor(self.gate));
        let (len, whole) = (columns.len(), columns.len() / lanes::<S>() * lanes::<S>());
        for row in rectangle.rows {
            let start = map.first_row * rectangle.width + row.c;
            let at_row =
                |cursor: &mut Option<Cursor>| cursor.as_mut().map(|cursor| cursor.row(start)[columns.clone()].as_ptr());
            let (scale, shift, gate) = (at_row(&mut scales), at_row(&mut shifts), at_row(&mut gates));
            let to = rectangle.matrix.wrapping_add(row.c + columns.start);
            let from = rectangle.source.map_or(to.cast_const(), |source| source[row.a..][..len].as_ptr());
            macro_rules! mapped {
                (|$pointer:ident| $read:expr) => {{
                    let $pointer = from;
                    let mut x = $read;
                    if let Some($pointer) = scale {
                        x *= $read;
                    }
                    if let Some($pointer) = shift {
                        x += $read;
                    }
                    if let Some((low, high)) = bounds {
                        x = at_most::<S>(at_least::<S>(x, low), high);
                    }
                    if let Some($pointer) = gate { $read.simd_gt(0.).select(x, splat(simd, 0.)) } else { x }
                }};
            }
            // SAFETY: each pointer begins `len` valid elements: the caller vouches for `to`, and the others are of slices.
            unsafe {
                for at in (0..whole).step_by(lanes::<S>()) {
                    write::<S>(mapped!(|values| read(simd, values.add(at))), to.add(at));
                }
                if whole < len {
                    write_first::<S>(
                        mapped!(|values| read_first(simd, values.add(whole), len - whole)),
                        to.add(whole),
                        len - whole,
                    );
                }
            }
        }
    }
}
