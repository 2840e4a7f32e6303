//! The compiler's steps as launches.

use ferroflow_gpu::{
    Array, Batches, Epilogue, Factors, Geometry, Input, Layout, Operand, Reduction, RowUpdate, SortedRows,
};
use ferroflow_ir::{
    Binary, Broadcast, Chain, ChainInput, Contraction, Formula, Instruction, Prologue, RowMap, Step, Unary,
};

use super::call::Lowered;
use super::device::GpuDevice;
use super::shaders::join;
use crate::backend::geometry::Shape;
use crate::ops::rows::{self, Skip};
use crate::ops::variables::variable;
use crate::value::shape::Dims;
use crate::{Tensor, TensorSpec};

/// `sizes` are the values of the symbols.
pub(super) fn run(
    device: &'static GpuDevice,
    step: &Step,
    operands: &[Tensor],
    sizes: &[usize],
    specs: &[TensorSpec],
) -> Lowered {
    let launcher = Launcher { device, sizes };
    let arrays = match step {
        Step::Chain(chain) => launcher.chain(chain, operands)?,
        Step::Contraction(contraction) => launcher.contraction(contraction, operands)?,
        Step::LstmGates => launcher.lstm_gates(&operands[0], &operands[1])?,
    };
    Ok(arrays.into_iter().zip(specs).map(|(array, spec)| device.tensor(array, spec.dtype, spec.shape.raw())).collect())
}

struct Launcher<'a> {
    device: &'static GpuDevice,
    sizes: &'a [usize],
}

impl Launcher<'_> {
    fn chain(&self, chain: &Chain, operands: &[Tensor]) -> Lowered<Vec<Array>> {
        let (device, len) = (self.device, chain.len.given(self.sizes));
        let (operands, ids) = operands.split_at(chain.inputs.len());
        let mut ids = ids.iter();
        let read = |(operand, reading): (&Tensor, &ChainInput)| {
            Ok(Some(match reading {
                ChainInput::Whole => device.laid_out(operand, Layout::whole())?,
                ChainInput::Broadcast(full) => {
                    device.operand(operand, &Dims::from_iter(full.iter().map(|size| size.given(self.sizes))))?
                }
                ChainInput::Variable => {
                    let value = variable(operand)?.value.read().clone();
                    device.laid_out(&value, Layout::whole())?
                }
                ChainInput::Rows(count) => {
                    let positions = rows::positions(
                        ids.next().expect("rows have ids"),
                        &[count.given(self.sizes)],
                        Skip::Negative,
                    )?;
                    (&self.sum_rows(&device.array_of(operand)?, &positions, len)?).into()
                }
                ChainInput::Updated => return Ok(None),
            }))
        };
        // All that is read is taken first, so that a variable whose value is also read is seen to be shared.
        let reads = operands.iter().zip(&chain.inputs).map(read).collect::<Lowered<Vec<Option<Operand>>>>()?;
        let input = |(read, handle): (Option<Operand>, &Tensor)| match read {
            Some(operand) => Ok(Input::Read(operand)),
            None => device.array_to_update(handle).map(Input::Updated),
        };
        let inputs = reads.into_iter().zip(operands).map(input).collect::<Lowered<Vec<_>>>()?;
        device.record(|stream| stream.evaluate(&chain.formula, &inputs, len))
    }

    fn sum_rows(&self, values: &Array, positions: &[usize], len: usize) -> Lowered<Array> {
        self.device.record(|stream| {
            let (sums, rows) = (stream.allocate(len)?, SortedRows::new(stream.gpu(), positions)?);
            stream.scatter(RowUpdate::Sum, &sums, &rows, values).map(|()| sums)
        })
    }

    /// The further inputs of a formula on a matrix of these sizes.
    fn map_operands(&self, map: &RowMap, operands: &[Tensor], [rows, columns]: [usize; 2]) -> Lowered<Vec<Operand>> {
        let spread = |(operand, spread): (&Tensor, &Broadcast)| {
            let (repeat, own_rows) = (spread.repeat.given(self.sizes), spread.rows.given(self.sizes));
            let width = if spread.is_wide { columns } else { 1 };
            let full = [rows.div_ceil(repeat * own_rows), own_rows, repeat, columns];
            self.device.laid_out(operand, Layout::broadcast(&[own_rows, 1, width], &full))
        };
        operands.iter().zip(&map.operands).map(spread).collect()
    }

    fn prologue(&self, prologue: &Prologue, operands: &[Tensor]) -> Lowered<Array> {
        let (parts, operands) = operands.split_at(prologue.parts.len());
        let sizes = [parts[0].count() / prologue.parts[0], prologue.parts.iter().sum()];
        let joined = join(self.device, parts, sizes[0])?;
        let further = self.map_operands(&prologue.map, operands, sizes)?;
        let inputs = Vec::from_iter([(&joined).into()].into_iter().chain(further).map(Input::Read));
        Ok(self.device.record(|stream| stream.evaluate(&prologue.map.formula, &inputs, joined.len()))?.remove(0))
    }

    fn contraction(&self, step: &Contraction, operands: &[Tensor]) -> Lowered<Vec<Array>> {
        let (device, (before, rest)) = (self.device, operands.split_at(step.weights_position()));
        let input = match &step.prologue {
            Some(prologue) => self.prologue(prologue, before)?,
            None => device.array_of(&before[0])?,
        };
        let geometry = match Shape::of(&step.geometry, self.sizes) {
            Shape::Matrices(product) => Geometry::Matrices(product, Batches::one()),
            Shape::Convolution(conv) => Geometry::Convolution(conv),
            Shape::Transposed(conv) => Geometry::InputGradient(conv),
        };
        let (len, columns) = geometry.result_sizes();

        let (terms, of_map) = rest[1..].split_at(usize::from(step.has_bias) + usize::from(step.has_residual));
        let term = |term: Option<&Tensor>| term.map(|term| device.array_of(term)).transpose();
        let map =
            |map| self.map_operands(map, of_map, [len / columns, columns]).map(|operands| (&map.formula, operands));
        let epilogue = Epilogue {
            bias: term(terms.first().filter(|_| step.has_bias))?,
            residual: term(terms.last().filter(|_| step.has_residual))?,
            map: step.epilogue.as_ref().map(map).transpose()?,
        };
        let factors = Factors::floats(&input, &device.array_of(&rest[0])?);
        device.record(|stream| {
            let mut results = vec![stream.product(&geometry, &factors, &epilogue)?];
            if let (ferroflow_ir::Geometry::Convolution(conv), true) = (step.geometry, step.has_means) {
                let images = conv.batch.given(self.sizes);
                let pixels = len / columns / images;
                results.push(stream.reduce(
                    Reduction::SumOver(pixels as f32),
                    &results[0],
                    [images, pixels, columns],
                )?);
            }
            Ok(results)
        })
    }

    fn lstm_gates(&self, sums: &Tensor, carry: &Tensor) -> Lowered<Vec<Array>> {
        use Instruction::{Binary as Of2, Unary as Of1};
        // The inputs are the four gates' sums and the last carry.
        let instructions = vec![
            Of1(Unary::Sigmoid, 0),
            Of1(Unary::Sigmoid, 1),
            Of1(Unary::Tanh, 2),
            Of1(Unary::Sigmoid, 3),
            Of2(Binary::Mul, 6, 4),
            Of2(Binary::Mul, 5, 7),
            Of2(Binary::Add, 9, 10),
            Of1(Unary::Tanh, 11),
            Of2(Binary::Mul, 8, 12),
        ];
        let formula = Formula { inputs: 5, instructions, results: vec![13, 11] };
        let (rows, units) = (sums.dims()[0], sums.dims()[1] / 4);
        let (sums, carry) = (self.device.array_of(sums)?, self.device.array_of(carry)?);
        let gate = |gate: usize| {
            Operand::Array(
                sums.clone(),
                Layout::new(gate * units, [(rows, 4 * units as isize), (units, 1)].into_iter()),
            )
        };
        let inputs = Vec::from_iter((0..4).map(gate).chain([(&carry).into()]).map(Input::Read));
        self.device.record(|stream| stream.evaluate(&formula, &inputs, rows * units))
    }
}
