//! Chains of elementwise steps, run over blocks that stay in the first-level cache.

use bytemuck::cast_slice;
use ferroflow_ir::{Formula, Instruction};
use smallvec::SmallVec;

use crate::elementwise::{Operand, Reader};
use crate::math::{self, BinaryKernel, Side, UnaryKernel};
use crate::parallel::{self, Disjoint};
use crate::scratch::Scratch;
use crate::simd::{dispatch, prefetch};
use crate::tile::Affine;

/// The elements of a block. A dozen of them fit the cache together.
pub(crate) const BLOCK: usize = 512;
/// From this many elements on, the operands are unlikely to be in the second-level cache.
const STREAMED: usize = 1 << 15;

/// An input of a run.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// Floats of the first shape, broadcast to the second, which has as many elements as the outputs.
    Floats(&'a [f32], &'a [usize], &'a [usize]),
    /// Likewise, bytes that are 1 or 0.
    Flags(&'a [u8], &'a [usize], &'a [usize]),
    /// Zeros, to which rows of this width are added. Each pair is a row's place and its index, and they are sorted.
    Rows(&'a [f32], usize, &'a [(usize, usize)]),
    /// What the output of this number holds beforehand, which must be floats.
    Output(usize),
}

/// An output of a run.
pub enum Output<'a> {
    /// The values.
    Floats(&'a mut [f32]),
    /// Whether each value is other than zero.
    Flags(&'a mut [u8]),
}

/// A formula with a register, which is a block of memory, assigned to each value.
#[derive(Clone, Debug)]
pub struct Chain {
    pub(crate) formula: Formula,
    /// Each value's register. The outputs' come first, and then the inputs', which no instruction overwrites.
    pub(crate) registers: Vec<usize>,
    pub(crate) register_count: usize,
    /// Roughly the cycles for 16 elements.
    pub(crate) cost: usize,
    /// The formula, if it has this simple form.
    pub(crate) affine: Option<Affine>,
}

impl Chain {
    /// Assigns the registers.
    pub fn new(formula: Formula) -> Self {
        let Formula { inputs, instructions, results } = &formula;
        let mut last_use = vec![0; inputs + instructions.len()];
        for (value, instruction) in (*inputs..).zip(instructions) {
            instruction.sources().for_each(|source| last_use[source] = value);
        }
        results.iter().for_each(|&result| last_use[result] = usize::MAX);

        let mut registers: Vec<_> = (results.len()..).take(*inputs).collect();
        let (mut free, mut register_count) = (Vec::new(), results.len() + inputs);
        for (value, instruction) in (*inputs..).zip(instructions) {
            let output = results.iter().position(|&result| result == value);
            let register = output.or_else(|| free.pop()).unwrap_or(register_count);
            register_count = register_count.max(register + 1);
            registers.push(register);
            for source in instruction.sources().filter(|source| source >= inputs) {
                if last_use[source] == value && !free.contains(&registers[source]) {
                    free.push(registers[source]);
                }
            }
        }
        let cost = |instruction: &Instruction| match instruction {
            Instruction::Unary(function, _) => function.cost(),
            Instruction::Binary(function, ..) => function.cost(),
            Instruction::Select(..) => 4,
        };
        let cost = instructions.iter().map(cost).sum::<usize>() + 2 * (inputs + results.len());
        Self { affine: Affine::of(&formula), formula, registers, register_count, cost }
    }

    /// Fills the outputs, which all have `len` elements.
    pub fn run(&self, len: usize, inputs: &[Input], outputs: &mut [Output]) {
        assert!(
            inputs.len() == self.formula.inputs && outputs.len() == self.formula.results.len(),
            "the operands do not match the chain"
        );
        let target = |output: &mut Output| match output {
            Output::Floats(values) => (values.len(), Disjoint(values.as_mut_ptr().cast::<u8>()), false),
            Output::Flags(flags) => (flags.len(), Disjoint(flags.as_mut_ptr()), true),
        };
        let targets: SmallVec<[_; 4]> = outputs.iter_mut().map(target).collect();
        assert!(targets.iter().all(|target| target.0 == len), "an output does not have {len} elements");
        let task_len =
            len.div_ceil(parallel::tasks_for(len.saturating_mul(self.cost) / 16)).next_multiple_of(64).max(1);
        parallel::for_each(len.div_ceil(task_len), &|task| {
            let (start, count) = (task * task_len, task_len.min(len - task * task_len));
            // SAFETY: the outputs stay borrowed, each is of the type that it is cast back to, and tasks take ranges apart.
            let part = |(_, at, is_flags): &(usize, Disjoint<u8>, bool)| unsafe {
                match is_flags {
                    true => Output::Flags(std::slice::from_raw_parts_mut(at.get().add(start), count)),
                    false => Output::Floats(std::slice::from_raw_parts_mut(at.get().cast::<f32>().add(start), count)),
                }
            };
            self.run_part(
                len,
                start..start + count,
                inputs,
                &mut targets.iter().map(part).collect::<SmallVec<[_; 4]>>(),
            );
        });
    }

    fn run_part(&self, len: usize, range: std::ops::Range<usize>, inputs: &[Input], outputs: &mut [Output]) {
        let block = BLOCK.min(range.len().next_multiple_of(16));
        let mut scratch = Scratch::<f32>::new((self.register_count + 2 * inputs.len()) * block);
        let (own, rooms) = scratch.split_at_mut(self.register_count * block);

        let mut sources = SmallVec::<[Source; 8]>::new();
        for (input, room) in inputs.iter().zip(rooms.chunks_exact_mut(2 * block)) {
            sources.push(Source::new(input, len, block, room));
        }
        for start in range.clone().step_by(block) {
            let (count, at) = (block.min(range.end - start), start - range.start);
            let mut registers: SmallVec<[&mut [f32]; 24]> =
                own.chunks_exact_mut(block).map(|register| &mut register[..count]).collect();
            let mut flags = SmallVec::<[_; 2]>::new();
            for (index, output) in outputs.iter_mut().enumerate() {
                match output {
                    Output::Floats(values) => registers[index] = &mut values[at..at + count],
                    Output::Flags(values) => flags.push((index, &mut values[at..at + count])),
                }
            }
            let mut sides = SmallVec::<[Option<Side>; 8]>::new();
            for (source, &register) in sources.iter_mut().zip(&self.registers) {
                sides.push(source.block(start, count, &mut registers, register));
            }
            // The next block of each stream is fetched a little with each step, as nothing else would overlap that with them.
            let whole = sides
                .iter()
                .filter_map(|side| if let Some(Side::Each(values)) = side { Some(&**values) } else { None });
            let streams = whole.chain(registers[..self.formula.results.len()].iter().map(|values| &**values));
            let ahead: SmallVec<[_; 12]> =
                streams.map(|values| values.as_ptr_range().end).filter(|_| len >= STREAMED).collect();
            self.run_block(&sides, &mut registers, &ahead);
            for (index, flags) in flags {
                dispatch!(_ => flags.iter_mut().zip(&*registers[index]).for_each(|(flag, &value)| *flag = u8::from(value != 0.)));
            }
        }
    }

    /// `inputs` holds those that are not in their registers.
    pub(crate) fn run_block(&self, inputs: &[Option<Side>], registers: &mut [&mut [f32]], ahead: &[*const f32]) {
        for (index, (step, &target)) in
            self.formula.instructions.iter().zip(&self.registers[self.formula.inputs..]).enumerate()
        {
            for stream in ahead {
                parallel::part(BLOCK / 16, self.formula.instructions.len(), index)
                    .for_each(|line| prefetch::<true>(stream.wrapping_add(16 * line).cast()));
            }
            let out = std::mem::take(&mut registers[target]);
            let side = |value: usize| {
                inputs.get(value).copied().flatten().unwrap_or_else(|| Side::Each(registers[self.registers[value]]))
            };
            match *step {
                Instruction::Unary(function, a) => match side(a) {
                    Side::Each(x) => function.apply(x, out),
                    Side::All(x) => {
                        function.apply(&[x], &mut out[..1]);
                        let value = out[0];
                        out.fill(value);
                    }
                },
                Instruction::Binary(function, a, b) => math::binary(function, side(a), side(b), out),
                Instruction::Select(condition, a, b) => math::select(side(condition), side(a), side(b), out),
            }
            registers[target] = out;
        }
        for (target, &value) in
            self.formula.results.iter().enumerate().filter(|(target, value)| self.registers[**value] != *target)
        {
            let out = std::mem::take(&mut registers[target]);
            match inputs.get(value).copied().flatten().unwrap_or_else(|| Side::Each(registers[self.registers[value]])) {
                Side::Each(values) => out.copy_from_slice(values),
                Side::All(value) => out.fill(value),
            }
            registers[target] = out;
        }
    }
}

/// Gives any block of one input.
enum Source<'a> {
    Scalar(f32),
    Floats(Reader<'a>, &'a [usize]),
    Flags(Reader<'a>, &'a [usize]),
    Rows(&'a [f32], usize, &'a [(usize, usize)]),
    Output(usize),
}

impl<'a> Source<'a> {
    fn new(input: &Input<'a>, len: usize, block: usize, room: &'a mut [f32]) -> Self {
        let room = bytemuck::cast_slice_mut(room);
        match *input {
            Input::Floats(&[value], ..) => Self::Scalar(value),
            Input::Floats(values, dims, full) => Self::Floats(
                Reader::new(&Operand::Data { bytes: cast_slice(values), width: 4, dims }, full, len, block, room),
                full,
            ),
            Input::Flags(bytes, dims, full) => {
                Self::Flags(Reader::new(&Operand::Data { bytes, width: 1, dims }, full, len, block, room), full)
            }
            Input::Rows(values, width, places) => Self::Rows(values, width, places),
            Input::Output(output) => Self::Output(output),
        }
    }

    /// The block, unless it was put in the input's register.
    fn block(&mut self, start: usize, count: usize, registers: &mut [&mut [f32]], register: usize) -> Option<Side<'_>> {
        let own = std::mem::take(&mut registers[register]);
        let side = match self {
            Self::Scalar(value) => Some(Side::All(*value)),
            Self::Floats(reader, full) => Some(Side::Each(cast_slice(reader.block(full, start, count, &[])))),
            Self::Flags(reader, full) => {
                let flags = reader.block(full, start, count, &[]);
                dispatch!(_ => own.iter_mut().zip(flags).for_each(|(value, &flag)| *value = flag.into()));
                None
            }
            Self::Rows(values, width, places) => add_rows(values, *width, places, start, own),
            Self::Output(output) => {
                own.copy_from_slice(registers[*output]);
                None
            }
        };
        registers[register] = own;
        side
    }
}

/// The block from `start` of an [`Input::Rows`], unless it was put in `out`. Blocks come in order, so rows before it are dropped.
fn add_rows(
    values: &[f32],
    width: usize,
    places: &mut &[(usize, usize)],
    start: usize,
    out: &mut [f32],
) -> Option<Side<'static>> {
    let end = start + out.len();
    *places = &places[places.iter().take_while(|(place, _)| (place + 1) * width <= start).count()..];
    let count = places.iter().take_while(|(place, _)| place * width < end).count();
    if count == 0 {
        return Some(Side::All(0.));
    }
    out.fill(0.);
    dispatch!(_ => for &(place, row) in &places[..count] {
        let first = start.max(place * width);
        let terms = &values[row * width..][first - place * width..width];
        out[first - start..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    });
    // The rows lie anywhere in memory.
    for &(_, row) in places[count..].iter().take(4) {
        values[row * width..][..width.min(BLOCK)].chunks(16).for_each(|line| prefetch::<true>(line.as_ptr().cast()));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{Binary, Unary};
    use crate::testing::{assert_close, check, integers, pick};

    /// One step at a time, over whole arrays.
    fn naive(steps: &[Instruction], mut values: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
        for &step in steps {
            let mut out = vec![0.; values[0].len()];
            match step {
                Instruction::Unary(function, a) => function.apply(&values[a], &mut out),
                Instruction::Binary(function, a, b) => function.apply(&values[a], &values[b], &mut out),
                Instruction::Select(flag, a, b) => {
                    out = (0..out.len()).map(|i| values[if values[flag][i] != 0. { a } else { b }][i]).collect()
                }
            }
            values.push(out);
        }
        values
    }

    #[test]
    fn matches_one_step_at_a_time() {
        check(200, |rng| {
            let (rows, columns) = (pick(rng, &[1, 3, 70]), pick(rng, &[1, 5, 64, 700]));
            let (full, len) = ([rows, columns], rows * columns);
            let (whole, row, column, scalar) =
                (integers(rng, len), integers(rng, columns), integers(rng, rows), integers(rng, 1));
            let (flags, mut updated): (Vec<u8>, _) = ((0..len).map(|_| rng.u8(..2)).collect(), integers(rng, len));
            let spread = |at: &dyn Fn(usize) -> f32| (0..len).map(at).collect::<Vec<_>>();
            let (by_row, by_column) = (spread(&|i| row[i % columns]), spread(&|i| column[i / columns]));
            let mut places = Vec::from_iter((0..rng.usize(..9)).map(|row| (rng.usize(..rows), row)));
            places.sort_unstable();
            let added = integers(rng, places.len() * columns);
            let terms = |i| places.iter().filter(move |(place, _)| *place == i / columns);
            let expanded = vec![
                whole.clone(),
                by_row,
                by_column,
                vec![scalar[0]; len],
                spread(&|i| flags[i].into()),
                updated.clone(),
                spread(&|i| terms(i).fold(0., |sum, (_, row)| sum + added[row * columns + i % columns])),
            ];
            let step = |known: usize| match rng.u8(..4) {
                0 => Instruction::Unary(pick(rng, &[Unary::Tanh, Unary::Neg]), rng.usize(..known)),
                1 => Instruction::Select(rng.usize(..known), rng.usize(..known), rng.usize(..known)),
                _ => Instruction::Binary(
                    pick(rng, &[Binary::Sub, Binary::Mul, Binary::Greater]),
                    rng.usize(..known),
                    rng.usize(..known),
                ),
            };
            let steps: Vec<_> = (7..18).map(step).collect();
            let results = vec![rng.usize(..18), rng.usize(..18), 17];

            let (mut fresh, mut truth, column_dims) = (vec![f32::NAN; len], vec![9; len], [rows, 1]);
            let inputs = [
                Input::Floats(&whole, &full, &full),
                Input::Floats(&row, &full[1..], &full),
                Input::Floats(&column, &column_dims, &full),
                Input::Floats(&scalar, &[], &full),
                Input::Flags(&flags, &full, &full),
                Input::Output(0),
                Input::Rows(&added, columns, &places),
            ];
            let mut outputs = [Output::Floats(&mut updated), Output::Flags(&mut truth), Output::Floats(&mut fresh)];
            Chain::new(Formula { inputs: 7, instructions: steps.clone(), results: results.clone() }).run(
                len,
                &inputs,
                &mut outputs,
            );
            let want = naive(&steps, expanded);
            assert_close(&updated, &want[results[0]], 0.);
            assert_eq!(truth, want[results[1]].iter().map(|&value| u8::from(value != 0.)).collect::<Vec<_>>());
            assert_close(&fresh, &want[17], 0.);
        });
    }
}
