//! An LSTM or a GRU over a whole sequence, in one launch.
//!
//! Samples never meet, so a workgroup takes a few of them through all the steps. Each of its threads has one column of the
//! recurrent kernel, and keeps as much of it as fits in its registers.

use ferroflow_ir::recurrence::{Cell, Recurrence};
use ferroflow_kernels::matmul::Product;

use crate::adapter::Abilities;
use crate::kernels::MATH;
use crate::shader::Shader;
use crate::{
    Array, Batches, Element, Epilogue, Error, Factors, Function, Geometry, Layout, Operand, Reduction, Result, Stream,
};

/// A recurrence, with what both directions read.
pub struct Sequence<'a> {
    /// What is computed.
    pub settings: Recurrence,
    /// The length of the sequences.
    pub steps: usize,
    /// How many sequences there are.
    pub batch: usize,
    /// The width of a state.
    pub units: usize,
    /// `[units, gates * units]`.
    pub recurrent: &'a Array,
    /// What a GRU adds to the recurrent product.
    pub recurrent_bias: Option<&'a Array>,
    /// A flag for each step of each sample.
    pub mask: Option<&'a Array>,
    /// What `h` is multiplied by on its way into the recurrent product.
    pub dropout: Option<&'a Array>,
}

/// The gradients of a recurrence's inputs.
pub struct SequenceGradients {
    /// Of the inputs' shares of the gates.
    pub shares: Array,
    /// Of the recurrent kernel.
    pub recurrent: Array,
    /// Of the first `h`.
    pub h: Array,
    /// Of an LSTM's first `c`, or of a GRU's recurrent bias if it has one.
    pub last: Option<Array>,
}

/// The recurrent product of one column. It is written out, so that the kept weights are surely in registers.
fn product_source(&(units, kept, samples): &(usize, usize, usize)) -> String {
    let declarations = String::from_iter((0..kept).map(|row| format!("var<private> kept{row}: f32;\n")));
    let loads = String::from_iter((0..kept).map(|row| format!("kept{row} = weights[{row}u * COLUMNS + column];\n")));
    let terms = String::from_iter((0..units).map(|row| {
        let weight = if row < kept { format!("kept{row}") } else { format!("weights[{row}u * COLUMNS + column]") };
        // With one sample, sums of their own keep the additions from waiting for each other.
        match samples {
            1 => format!("sums[{0}] = fma(passed[first + {row}u], {weight}, sums[{0}]);\n", row % 4),
            _ => format!("sums = fma(passed_at(first + {row}u), vec4({weight}), sums);\n"),
        }
    }));
    let result = if samples == 1 { "vec4((sums.x + sums.y) + (sums.z + sums.w))" } else { "sums" };
    format!(
        "{declarations} fn keep_weights(column: u32) {{ {loads} }}
        fn recurrent_product(first: u32, column: u32) -> vec4f {{ var sums = vec4f(); {terms} return {result}; }}"
    )
}

impl<'a> Sequence<'a> {
    fn columns(&self) -> usize {
        self.settings.cell.gates() * self.units
    }

    fn is_lstm(&self) -> bool {
        self.settings.cell == Cell::Lstm
    }

    /// The shader, and its count of workgroups.
    fn shader(&self, name: &'static str, weights: &'a Array, abilities: &Abilities) -> Result<(Shader<'a>, usize)> {
        /// The registers of a workgroup on most GPUs, and how many a thread needs besides those for weights.
        const REGISTERS: usize = 1 << 16;
        const WORKING_REGISTERS: usize = 56;
        /// With more samples than this, workgroups would queue for the GPU's processors.
        const MOST_ALONE: usize = 128;
        if self.settings.cell == (Cell::Gru { reset_after: false }) {
            return Err(Error::Unsupported("its reset gate comes before the product"));
        }
        let threads = self.columns();
        if threads > abilities.most_threads || 32 * threads > abilities.most_shared_bytes {
            return Err(Error::Unsupported("it has more units than a workgroup can take"));
        }
        let samples = if self.batch > MOST_ALONE { self.settings.cell.gates() } else { 1 };
        let kept = (REGISTERS / threads.next_multiple_of(128)).saturating_sub(WORKING_REGISTERS).min(self.units);
        let shader = Shader::new(name)
            .threads(threads)
            .text(MATH)
            .text(include_str!("recurrence.wgsl"))
            .generated((self.units, kept, samples), product_source)
            .size("UNITS", self.units)
            .size("SAMPLES", samples)
            .flag("IS_LSTM", self.is_lstm())
            .flag("IS_TIME_MAJOR", self.settings.time_major)
            .flag("IS_REVERSED", self.settings.reverse)
            .flag("ZEROES_MASKED", self.settings.zeroes_masked)
            .flag("HAS_MASK", self.mask.is_some())
            .flag("HAS_DROPOUT", self.dropout.is_some())
            .reads("weights", "f32", weights)
            .reads("mask", "f32", self.mask)
            .reads("dropout", "f32", self.dropout)
            .number("steps", self.steps)
            .number("batch", self.batch);
        Ok((shader, self.batch.div_ceil(samples)))
    }
}

impl Stream {
    /// The outputs, the last states, and if `is_training` what [`Cell::reserved`] describes.
    pub fn recurrence(
        &mut self,
        run: &Sequence,
        shares: &Array,
        states: &[Array],
        is_training: bool,
    ) -> Result<Vec<Array>> {
        let outputs = self.allocate(run.steps * run.batch * run.units)?;
        let last = states.iter().map(|state| self.allocate(state.len())).collect::<Result<Vec<_>>>()?;
        let reserve = is_training.then(|| self.allocate(run.settings.cell.reserved() * outputs.len())).transpose()?;
        let (shader, workgroups): (Shader, _) = run.shader("recurrence", run.recurrent, &self.gpu().abilities)?;
        let shader = shader
            .text(include_str!("recurrence_forward.wgsl"))
            .flag("IS_TRAINING", is_training)
            .flag("HAS_BIAS", run.recurrent_bias.is_some())
            .reads("bias", "f32", run.recurrent_bias)
            .reads("shares", "f32", shares)
            .reads("first_h", "f32", states.first())
            .reads("first_c", "f32", states.get(1))
            .writes("outputs", "f32", &outputs)
            .writes("last_h", "f32", last.first())
            .writes("last_c", "f32", last.get(1))
            .writes("reserve", "f32", reserve.as_ref());
        self.launch(shader, workgroups)?;
        Ok([outputs].into_iter().chain(last).chain(reserve).collect())
    }

    /// The gradients of a recurrence's inputs, from those of its outputs, if any, and of its last states.
    pub fn recurrence_gradients(
        &mut self,
        run: &Sequence,
        reserve: &Array,
        doutputs: Option<&Array>,
        dstates: &[Array],
    ) -> Result<SequenceGradients> {
        let (units, columns, rows) = (run.units, run.columns(), run.steps * run.batch);
        // With each gate's block transposed, the way back is the same product as the way forward.
        let axes = [(units, 1), (columns / units, units as isize), (units, columns as isize)];
        let transposed =
            self.copy(Operand::Array(run.recurrent.clone(), Layout::new(0, axes.into_iter())), units * columns)?;
        let dshares = self.allocate(rows * columns)?;
        let dproducts = (!run.is_lstm()).then(|| self.allocate(dshares.len())).transpose()?;
        let (dh, dc) =
            (self.allocate(dstates[0].len())?, dstates.get(1).map(|dc| self.allocate(dc.len())).transpose()?);
        let (shader, workgroups): (Shader, _) =
            run.shader("recurrence gradient", &transposed, &self.gpu().abilities)?;
        let shader = shader
            .text(include_str!("recurrence_gradient.wgsl"))
            .flag("HAS_DOUTPUTS", doutputs.is_some())
            .reads("reserve", "f32", reserve)
            .reads("doutputs", "f32", doutputs)
            .reads("last_dh", "f32", dstates.first())
            .reads("last_dc", "f32", dstates.get(1))
            .writes("dshares", "f32", &dshares)
            .writes("dproducts", "f32", dproducts.as_ref())
            .writes("first_dh", "f32", &dh)
            .writes("first_dc", "f32", dc.as_ref());
        self.launch(shader, workgroups)?;

        let dproducts = dproducts.as_ref().unwrap_or(&dshares);
        let product = Product { m: units, n: columns, k: rows, transpose_a: true, transpose_b: false };
        let factors = Factors::floats(&self.dropped_states(run, reserve)?, dproducts);
        let recurrent = self.product(&Geometry::Matrices(product, Batches::one()), &factors, &Epilogue::default())?;
        let dbias =
            run.recurrent_bias.map(|_| self.reduce(Reduction::SUM, dproducts, [1, rows, columns])).transpose()?;
        Ok(SequenceGradients { shares: dshares, recurrent, h: dh, last: dc.or(dbias) })
    }

    /// An array that starts with what went into each step's recurrent product.
    fn dropped_states(&mut self, run: &Sequence, reserve: &Array) -> Result<Array> {
        let Some(dropout) = run.dropout else { return Ok(reserve.clone()) };
        let Sequence { steps, batch, units, .. } = *run;
        let layout = match run.settings.time_major {
            true => Layout::broadcast(&[1, batch, units], &[steps, batch, units]),
            false => Layout::broadcast(&[batch, 1, units], &[batch, steps, units]),
        };
        let multiply = Function::named("Mul", Element::Float).expect("floats can be multiplied");
        self.apply(multiply, &[reserve.into(), Operand::Array(dropout.clone(), layout)], steps * batch * units)
    }
}
