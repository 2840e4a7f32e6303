//! Functions of single elements, and formulas made of them.

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "most are named as TensorFlow's ops are")]
pub enum Unary {
    Abs,
    Neg,
    Square,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Tanh,
    Sigmoid,
    Erf,
    Erfc,
    Softplus,
    /// Propagates NaN.
    Relu,
    /// Propagates NaN.
    Relu6,
    Elu,
    /// Within `2e-7 |x|`, rather than a few units in the last place.
    Gelu,
    /// GELU's approximation by `tanh`, as close as `Gelu` is.
    GeluTanh,
    /// `x sigmoid(x)`, as close as `Gelu` is.
    Swish,
    /// `x relu6(x + 3) / 6`.
    HardSwish,
    Selu,
    Softsign,
    Floor,
    Ceil,
    /// Ties go to the even neighbour.
    Round,
    Sin,
    Cos,
}

/// A function of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// The larger, or NaN if either is.
    Maximum,
    /// The smaller, or NaN if either is.
    Minimum,
    /// `(a - b)²`.
    SquaredDifference,
    /// `a` where it is positive, and else `a * b`.
    LeakyRelu,
    /// Of `(g, x)`: `g` where `x > 0`, else zero.
    ReluGrad,
    /// Of `(g, x)`: `g` where `0 < x < 6`, else zero.
    Relu6Grad,
    /// Of `(g, x)`: `g` times the slope of GELU at `x`, which is within `3e-7`.
    GeluGrad,
    /// Of `(y, g)`: `g (1 - y²)`.
    TanhGrad,
    /// Of `(y, g)`: `g y (1 - y)`.
    SigmoidGrad,
    /// 1 where `a > b`, and else 0, as for the other comparisons.
    Greater,
    /// `a >= b`.
    GreaterEqual,
    /// `a == b`.
    Equal,
    /// `a != b`.
    NotEqual,
}

/// One line of a [`Formula`]. It reads earlier values by their numbers. A flag is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Instruction {
    /// A function of one value.
    Unary(Unary, usize),
    /// A function of two.
    Binary(Binary, usize, usize),
    /// The second value where the first is not zero, and else the third.
    Select(usize, usize, usize),
}

impl Instruction {
    /// The values that it reads.
    pub fn sources(self) -> impl Iterator<Item = usize> {
        let (sources, count) = match self {
            Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(flag, a, b) => ([flag, a, b], 3),
        };
        sources.into_iter().take(count)
    }

    /// The same function of renumbered values.
    #[must_use]
    pub fn with_sources(self, renumber: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Unary(function, a) => Self::Unary(function, renumber(a)),
            Self::Binary(function, a, b) => Self::Binary(function, renumber(a), renumber(b)),
            Self::Select(flag, a, b) => Self::Select(renumber(flag), renumber(a), renumber(b)),
        }
    }
}

/// A computation on one element of each input. Values are numbered: first the inputs, and then the instructions.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Formula {
    /// How many inputs there are.
    pub inputs: usize,
    /// In the order in which they run.
    pub instructions: Vec<Instruction>,
    /// The value of each output.
    pub results: Vec<usize>,
}

impl Formula {
    /// The function, if the formula is only that of its first input.
    pub fn as_unary(&self) -> Option<Unary> {
        match (&self.instructions[..], &self.results[..]) {
            (&[Instruction::Unary(function, 0)], &[result]) if result == self.inputs => Some(function),
            _ => None,
        }
    }
}
