//! Random programs on sequences of changing sizes, compiled and run op by op.

use std::cell::RefCell;

use fastrand::Rng;
use ferroflow::{self as tf, GradientTape, Result, Tensor, TensorSpec, Tensors, Variable, math, nn, s};

use super::noise;

const WIDTH: usize = 16;

struct Weights {
    row: Variable,
    square: Variable,
    tall: Variable,
    filter: Variable,
    depthwise: Variable,
}

/// Makes the same program each time that it starts from the same seed. Its values are `[batch, length, WIDTH]`.
struct Generator<'a> {
    rng: RefCell<Rng>,
    weights: &'a Weights,
}

impl Generator<'_> {
    fn pick(&self, choices: usize) -> usize {
        self.rng.borrow_mut().usize(..choices)
    }

    fn activation(&self, x: &Tensor) -> Result<Tensor> {
        match self.pick(9) {
            0 => nn::relu(x),
            1 => nn::swish(x),
            2 => nn::gelu(x, self.pick(2) == 0),
            3 => (x * (nn::relu6(x + 3)? / 6)).eval(),
            4 => nn::leaky_relu(x, ()),
            5 => nn::selu(x),
            6 => tf::where_(x.less(0.3), x * 0.5, tf::sigmoid(x)),
            _ => tf::tanh(x),
        }
    }

    /// Something that broadcasts to `x`.
    fn operand(&self, x: &Tensor, earlier: &Tensor) -> Result<Tensor> {
        match self.pick(6) {
            0 => tf::constant(0.7f32),
            1 => self.weights.row.read_value(),
            2 => tf::reduce_mean(earlier, tf::Reduce::from(-1).keepdims(true)),
            3 => tf::tanh(tf::reduce_sum(earlier, tf::Reduce::from(1).keepdims(true))),
            4 => math::rsqrt(tf::cast(tf::shape(x, ())?.slice(s![self.pick(2)])? % 3 + 1, tf::float32)),
            _ => Ok(earlier.clone()),
        }
    }

    fn norm(&self, x: &Tensor) -> Result<Tensor> {
        let (mean, variance) = nn::moments(x, tf::Reduce::from(-1).keepdims(true))?;
        match self.pick(2) {
            0 => nn::batch_normalization(x, mean, variance, &self.weights.row, &self.weights.row, 0.1),
            _ => (x * math::rsqrt(tf::reduce_mean(tf::square(x), tf::Reduce::from(-1).keepdims(true))? + 0.1)).eval(),
        }
    }

    fn attention(&self, x: &Tensor, earlier: &Tensor) -> Result<Tensor> {
        let shape = tf::shape(x, ())?;
        let by_head = |x| tf::reshape(x, tf::concat([shape.slice(s![..2])?, tf::constant([2, 8])?], 0));
        let (queries, keys) = (by_head(x)?, by_head(earlier)?);
        let scores = tf::einsum("bqhd,bkhd->bhqk", [queries, keys.clone()])? * 0.25;
        let positions = tf::range(shape.slice(s![1]))?;
        let scores = match self.pick(3) {
            0 => tf::where_(tf::greater_equal(tf::expand_dims(&positions, 1), &positions), scores, -1e9)?,
            1 => (scores + tf::sin(tf::cast(positions, tf::float32))).eval()?,
            _ => scores.eval()?,
        };
        tf::reshape(tf::einsum("bhqk,bkhd->bqhd", [nn::softmax(scores, ())?, keys]), &shape)
    }

    fn squeeze_and_excite(&self, x: &Tensor) -> Result<Tensor> {
        let y = nn::swish(nn::depthwise_conv2d(tf::expand_dims(x, 2), &self.weights.depthwise, 1, "SAME", ()))?;
        let gate = tf::sigmoid(tf::reduce_mean(&y, tf::Reduce::from([1, 2]).keepdims(true)))?;
        tf::squeeze(
            nn::conv2d(y * gate, tf::reshape(&self.weights.square, [1, 1, WIDTH, WIDTH])? * 0.5, 1, "SAME", ()),
            [2],
        )
    }

    /// A layer that keeps the shape. `earlier` has it too.
    fn layer(&self, x: &Tensor, earlier: &Tensor) -> Result<Tensor> {
        let Weights { square, tall, filter, .. } = self.weights;
        match self.pick(16) {
            0..=2 => self.activation(x),
            3 | 4 => (x + self.operand(x, earlier)).eval(),
            5 => (self.operand(x, earlier)? * x).eval(),
            6 => math::subtract(self.operand(x, earlier), x),
            7 | 8 => tf::matmul(x, square * 0.5, tf::linalg::MatMul::new().transpose_b(self.pick(2) == 0)),
            9 => tf::einsum("abc,cd->abd", [self.activation(&tf::concat([x, earlier], -1)?)?, (tall * 0.3).eval()?]),
            10 => nn::conv1d(
                tf::pad(x, [[0, 0], [4, 0], [0, 0]], ()),
                filter * 0.3,
                1,
                "VALID",
                nn::Conv::new().dilations(2),
            ),
            11 => self.norm(x),
            12 => self.attention(x, earlier),
            13 => self.squeeze_and_excite(x),
            14 => tf::cond(tf::less(tf::shape(x, ())?.slice(s![1]), 6), || tf::sin(x), || (x * 0.5).eval()),
            _ => tf::transpose(tf::abs(tf::transpose(x, [1, 0, 2])), [1, 0, 2]),
        }
    }

    fn program(&self, x: &Tensor) -> Result<Tensors> {
        let mut values = vec![x.clone()];
        for _ in 0..3 + self.pick(9) {
            let (last, earlier) = (&values[values.len() - 1], &values[self.pick(values.len())]);
            match self.pick(14) {
                0 => values = vec![nn::conv1d(last, &self.weights.filter * 0.3, 2, "SAME", ())?],
                1 => values = vec![last.slice(s![.., ..5])?],
                _ => values.push(self.layer(last, earlier)?),
            }
        }
        Ok([values[values.len() - 1].clone(), values[self.pick(values.len())].clone()].into())
    }
}

/// The program's results, and perhaps the gradients of its input and weights.
fn run(seed: u64, weights: &Weights, x: &Tensor, with_gradients: bool) -> Result<Tensors> {
    let generator = Generator { rng: RefCell::new(Rng::with_seed(seed)), weights };
    if !with_gradients {
        return generator.program(x);
    }
    let tape = GradientTape::new();
    tape.watch(x)?;
    let results = generator.program(x)?;
    let Weights { row, square, tall, filter, depthwise } = weights;
    let zeros = tf::GradientOptions::from(tf::UnconnectedGradients::Zero);
    let (by_input, by_weights) =
        tape.gradient_with(tf::sin(&results[0]), (x, [row, square, tall, filter, depthwise]), zeros)?;
    results.into_iter().map(Ok).chain([&by_input].into_iter().chain(&by_weights).map(tf::Gradient::to_tensor)).collect()
}

/// Whether each element is close to its twin, for the size of the largest.
fn agree(compiled: &Tensor, eager: &Tensor) -> Result<bool> {
    let (got, want) = (compiled.as_slice::<f32>()?, eager.as_slice::<f32>()?);
    let tolerance = 1e-4 * want.iter().fold(1f32, |largest, value| largest.max(value.abs()));
    let is_close = |(got, want): (&f32, &f32)| (got - want).abs() <= tolerance || (got.is_nan() && want.is_nan());
    Ok(compiled.shape() == eager.shape() && got.iter().zip(want).all(is_close))
}

#[test]
fn compiled_programs_equal_eager_ones() -> Result<()> {
    let seeds = std::env::var("FERROFLOW_TEST_SEEDS").ok().and_then(|count| count.parse().ok()).unwrap_or(80);
    tf::random::set_seed(26);
    let weights = Weights {
        row: noise([WIDTH])?,
        square: noise([WIDTH, WIDTH])?,
        tall: noise([2 * WIDTH, WIDTH])?,
        filter: noise([3, WIDTH, WIDTH])?,
        depthwise: noise([3, 3, WIDTH, 1])?,
    };
    for seed in 0..seeds {
        let (mut rng, with_gradients) = (Rng::with_seed(!seed), seed % 2 == 1);
        let spec = TensorSpec::new([-1, -1, WIDTH as i64], tf::float32);
        let traced = tf::function(|x: Tensor| run(seed, &weights, &x, with_gradients)).input_signature([spec]);
        for _ in 0..7 {
            let shape = [[0, 1, 2, 2, 3, 4, 16][rng.usize(..7)], [0, 1, 2, 4, 5, 8, 16, 21][rng.usize(..8)], WIDTH];
            let x = Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f32() * 4. - 2.).collect(), shape)?;
            match (traced.call(&x), run(seed, &weights, &x, with_gradients)) {
                (Ok(compiled), Ok(eager)) => {
                    for (index, (compiled, eager)) in compiled.iter().zip(&eager).enumerate() {
                        assert!(
                            agree(compiled, eager)?,
                            "seed {seed}, shape {shape:?}, result {index}: {compiled} is not {eager}"
                        );
                    }
                }
                (compiled, eager) => panic!("seed {seed}, shape {shape:?}: {:?} and {:?}", compiled.err(), eager.err()),
            }
        }
    }
    Ok(())
}
