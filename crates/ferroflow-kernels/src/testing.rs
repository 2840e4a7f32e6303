//! Seeded data and a harness for the property tests.

use fastrand::Rng;

use ferroflow_ir::{Binary, Formula, Instruction, Unary};

use crate::chain::Chain;
use crate::window::Window;
use crate::{Activation, Epilogue, MapOperand, RowMap, simd};

/// Runs `case` on the same `cases` seeds at every SIMD level.
pub fn check(cases: u64, mut case: impl FnMut(&mut Rng)) {
    simd::at_each_level(|level| {
        for seed in 0..cases {
            println!("{} seed {seed}", level.name());
            case(&mut Rng::with_seed(seed));
        }
    });
}

/// Small integers, whose sums of products are exact in any order, so that twins must agree to the bit.
pub fn integers(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.i8(-4..=4).into()).collect()
}

/// What `kernel` writes over `len` stale elements.
pub fn output(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    let mut out = vec![f32::NAN; len];
    kernel(&mut out);
    out
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A window with any stride, dilation and padding, over at most `longest` positions.
pub fn window(rng: &mut Rng, longest: usize) -> Window {
    let (input, size) = (rng.usize(..=longest), rng.usize(1..=4));
    let (stride, dilation) = (pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 1, 2, 3]));
    let (pad_before, pad_after) = (rng.usize(..=size), rng.usize(..=size));
    let room = (input + pad_before + pad_after).checked_sub((size - 1) * dilation + 1);
    Window { input, output: room.map_or(0, |room| room / stride + 1), size, stride, dilation, pad_before }
}

/// Asserts that each element is within `tolerance` of its twin, relative to one or more, or that both are NaN.
#[track_caller]
pub fn assert_close(got: &[f32], want: &[f32], tolerance: f32) {
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        let close = want.is_finite() && (got - want).abs() <= tolerance * want.abs().max(1.);
        assert!(close || got == want || (got.is_nan() && want.is_nan()), "element {i}: got {got}, want {want}");
    }
}

/// A map that keeps integers whole, with operands that are spread in every way.
pub struct AnyMap {
    chain: Chain,
    operands: Vec<MapOperand<'static>>,
}

impl AnyMap {
    /// For a matrix of `len` elements.
    pub fn new(rng: &mut Rng, columns: usize, len: usize) -> Self {
        let operand = |_| {
            let (rows, is_wide) = (pick(rng, &[1, 3, (len / columns.max(1)).max(1)]), rng.bool());
            let values = integers(rng, if is_wide { rows * columns.max(1) } else { rows }).leak();
            MapOperand { values, repeat: pick(rng, &[1, 5]), is_wide }
        };
        let operands: Vec<_> = (0..2).map(operand).collect();
        let instructions = vec![
            Instruction::Binary(Binary::Sub, 0, 1),
            Instruction::Unary(Unary::Abs, 3),
            Instruction::Binary(Binary::Maximum, 2, 0),
            Instruction::Select(1, 4, 5),
        ];
        let affine = vec![
            Instruction::Binary(Binary::Mul, 1, 0),
            Instruction::Binary(Binary::Add, 3, 2),
            Instruction::Unary(Unary::Relu6, 4),
            Instruction::Binary(Binary::ReluGrad, 5, 2),
        ];
        let mut instructions = if rng.bool() { instructions } else { affine };
        instructions.truncate(rng.usize(1..=6));
        let results = vec![2 + instructions.len()];
        Self { chain: Chain::new(Formula { inputs: 3, instructions, results }), operands }
    }

    /// One of the activations that are applied in place.
    pub fn activation(rng: &mut Rng) -> Self {
        let function = pick(rng, &[Unary::Swish, Unary::HardSwish, Unary::Gelu, Unary::GeluTanh, Unary::Tanh]);
        let formula = Formula { inputs: 1, instructions: vec![Instruction::Unary(function, 0)], results: vec![1] };
        Self { chain: Chain::new(formula), operands: Vec::new() }
    }

    pub fn get(&self) -> RowMap<'_> {
        RowMap { chain: &self.chain, operands: &self.operands, first_row: 0 }
    }
}

/// An epilogue with any of its parts.
pub struct AnyEpilogue {
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    activation: Activation,
    pub map: Option<AnyMap>,
}

impl AnyEpilogue {
    /// For a result of `len` elements.
    pub fn new(rng: &mut Rng, columns: usize, len: usize) -> Self {
        Self {
            bias: rng.bool().then(|| integers(rng, columns)),
            residual: rng.bool().then(|| integers(rng, len)),
            activation: pick(rng, &[Activation::None, Activation::Relu, Activation::Relu6]),
            map: rng.bool().then(|| AnyMap::new(rng, columns, len)),
        }
    }

    pub fn get(&self) -> Epilogue<'_> {
        let (bias, residual) = (self.bias.as_deref(), self.residual.as_deref());
        Epilogue { bias, residual, activation: self.activation, map: self.map.as_ref().map(AnyMap::get) }
    }
}
