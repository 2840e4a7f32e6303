//! Functions of single elements, in WGSL.

use ferroflow_ir::{Formula, Instruction};

/// How a word is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// As a float, or as a flag that is 1 or 0.
    Float,
    /// As a signed integer.
    Int,
    /// As it is.
    Word,
}

impl Element {
    fn wgsl(self) -> &'static str {
        match self {
            Self::Float => "f32",
            Self::Int => "i32",
            Self::Word => "u32",
        }
    }
}

/// A function of up to three elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    takes: Element,
    /// Of `a`, `b` and `c`.
    expression: &'static str,
}

impl Function {
    /// Its operand.
    pub const IDENTITY: Self = Self { takes: Element::Word, expression: "a" };
    /// The second word where the first is a flag that is set, and else the third.
    pub const SELECT: Self = Self { takes: Element::Word, expression: "select(c, b, a != 0u)" };

    /// The function that TensorFlow's op or the compiler's instruction of this name applies, if there is a shader for it.
    /// An attribute such as `alpha` is a last operand. Casts are named `ToFloat`, `ToInt`, `ToFlag`, `ToFloat16` and
    /// `ToBFloat16`.
    pub fn named(name: &str, takes: Element) -> Option<Self> {
        let expression = match takes {
            Element::Float => arithmetic(name).or_else(|| activation(name)).or_else(|| predicate(name)),
            Element::Int => of_integers(name),
            Element::Word => None,
        };
        Some(Self { takes, expression: expression? })
    }

    pub(super) fn source(&(function, operands): &(Self, usize)) -> String {
        let (names, kind) = (&["a", "b", "c"][..operands], function.takes.wgsl());
        let words = Vec::from_iter(names.iter().map(|name| format!("{name}_word: u32"))).join(", ");
        let values = String::from_iter(names.iter().map(|name| format!("let {name} = bitcast<{kind}>({name}_word); ")));
        format!(
            "fn apply({words}) -> array<u32, 1> {{ {values} return array(bitcast<u32>({})); }}",
            function.expression
        )
    }
}

/// A formula as `apply`, a function from the words of its inputs to those of its results.
pub(in crate::kernels) fn formula_source(formula: &Formula) -> String {
    let of_floats =
        |name: String| Function::named(&name, Element::Float).expect("instructions have shaders").expression;
    let mut lines = Vec::from_iter((0..formula.inputs).map(|input| format!("let v{input} = bitcast<f32>(w{input});")));
    for (number, instruction) in (formula.inputs..).zip(&formula.instructions) {
        let expression = match instruction {
            Instruction::Unary(function, _) => of_floats(format!("{function:?}")),
            Instruction::Binary(function, ..) => of_floats(format!("{function:?}")),
            Instruction::Select(..) => "select(b, c, is_zero(a))",
        };
        let operands = ["a", "b", "c"].iter().zip(instruction.sources());
        let operands = String::from_iter(operands.map(|(name, source)| format!("let {name} = v{source}; ")));
        lines.push(format!("var v{number}: f32; {{ {operands}v{number} = {expression}; }}"));
    }
    let words = Vec::from_iter((0..formula.inputs).map(|input| format!("w{input}: u32"))).join(", ");
    let results = Vec::from_iter(formula.results.iter().map(|result| format!("bitcast<u32>(v{result})")));
    let (count, body, results) = (results.len(), lines.join("\n"), results.join(", "));
    format!("fn apply({words}) -> array<u32, {count}> {{\n{body}\nreturn array({results}); }}")
}

fn arithmetic(name: &str) -> Option<&'static str> {
    Some(match name {
        "Add" | "AddV2" => "a + b",
        "Sub" => "a - b",
        "Mul" => "a * b",
        "Div" | "RealDiv" => "divide(a, b)",
        "DivNoNan" => "select(divide(a, b), b, is_zero(b))",
        "MulNoNan" => "select(a * b, b, is_zero(b))",
        "Xdivy" => "select(divide(a, b), a, is_zero(a))",
        "Xlogy" => "select(a * logarithm(b), a, is_zero(a))",
        "Xlog1py" => "select(a * logarithm_of_one_plus(b), a, is_zero(a))",
        "Maximum" => "maximum(a, b)",
        "Minimum" => "minimum(a, b)",
        "SquaredDifference" => "(a - b) * (a - b)",
        "Pow" => "power(a, b)",
        "Abs" => "from_bits(magnitude(a))",
        "Neg" => "negated(a)",
        "Sign" => "unless_nan(a, select(with_sign_of(1.0, a), 0.0, is_zero(a)))",
        "Square" => "a * a",
        "Sqrt" => "square_root(a)",
        "SqrtGrad" => "divide(0.5 * b, a)",
        "Rsqrt" => "divide(1.0, square_root(a))",
        "RsqrtGrad" => "-0.5 * (b * a) * (a * a)",
        "Reciprocal" | "Inv" => "divide(1.0, a)",
        "ReciprocalGrad" => "-b * a * a",
        "Exp" => "exponential(a)",
        "Expm1" => "exponential_less_one(a)",
        "Log" => "logarithm(a)",
        "Log1p" => "logarithm_of_one_plus(a)",
        "Erf" => "erf(a)",
        "Erfc" => "erfc(a)",
        "Sin" => "sine(a)",
        "Cos" => "cosine(a)",
        "Tan" => "divide(sine(a), cosine(a))",
        "Floor" => "floor(a)",
        "Ceil" => "ceil(a)",
        "Round" | "Rint" => "round(a)",
        "ToInt" => "as_int(a)",
        "ToFloat16" => "as_float16(a)",
        "ToBFloat16" => "without_low_bits(a, 16u)",
        _ => return None,
    })
}

fn activation(name: &str) -> Option<&'static str> {
    Some(match name {
        "Relu" => "unless_nan(a, max(a, 0.0))",
        "ReluGrad" => "select(0.0, a, greater(b, 0.0))",
        "Relu6" => "unless_nan(a, clamp(a, 0.0, 6.0))",
        "Relu6Grad" => "select(0.0, a, greater(b, 0.0) & (b < 6.0))",
        "LeakyRelu" => "select(a * b, a, a > 0.0)",
        "LeakyReluGrad" => "select(a * c, a, greater(b, 0.0))",
        "Elu" => "select(a, exponential_less_one(a), a < 0.0)",
        "EluGrad" => "select(a, a * (b + 1.0), greater(0.0, b))",
        "Selu" => "select(a * 1.050701, exponential_less_one(a) * 1.7580993, a < 0.0)",
        "SeluGrad" => "a * select(1.050701, b + 1.7580993, greater(0.0, b))",
        "Softplus" => "maximum(a, 0.0) + logarithm_of_one_plus(exponential(-abs(a)))",
        "SoftplusGrad" => "a * sigmoid(b)",
        "Softsign" => "divide(a, 1.0 + abs(a))",
        "SoftsignGrad" => "divide(a, (1.0 + abs(b)) * (1.0 + abs(b)))",
        "Sigmoid" => "sigmoid(a)",
        "SigmoidGrad" => "b * a * (1.0 - a)",
        "Tanh" => "hyperbolic_tangent(a)",
        "TanhGrad" => "b * (1.0 - a * a)",
        "Gelu" | "FusedGelu" => "a * normal_distribution(a)",
        "GeluGrad" | "FusedGeluGrad" => "a * (normal_distribution(b) + b * 0.3989423 * exponential(-0.5 * b * b))",
        "GeluTanh" => "a * sigmoid(1.5957692 * (a + 0.044715 * a * a * a))",
        "Swish" => "a * sigmoid(a)",
        "HardSwish" => "a * clamp(a + 3.0, 0.0, 6.0) / 6.0",
        _ => return None,
    })
}

fn predicate(name: &str) -> Option<&'static str> {
    Some(match name {
        "Greater" => "f32(greater(a, b))",
        "GreaterEqual" => "f32(greater_equal(a, b))",
        "Less" => "f32(greater(b, a))",
        "LessEqual" => "f32(greater_equal(b, a))",
        "Equal" => "f32(equal(a, b))",
        "NotEqual" => "f32(!equal(a, b))",
        "IsFinite" => "f32(is_finite(a))",
        "IsInf" => "f32(is_infinite(a))",
        "IsNan" => "f32(is_nan(a))",
        "LogicalAnd" => "min(a, b)",
        "LogicalOr" => "max(a, b)",
        "LogicalNot" => "1.0 - a",
        "ToFlag" => "f32(!is_zero(a))",
        _ => return None,
    })
}

/// None of these can overflow, so they serve wider integers too whose values fit in a word.
fn of_integers(name: &str) -> Option<&'static str> {
    Some(match name {
        "Greater" => "f32(a > b)",
        "GreaterEqual" => "f32(a >= b)",
        "Less" => "f32(a < b)",
        "LessEqual" => "f32(a <= b)",
        "Equal" => "f32(a == b)",
        "NotEqual" => "f32(a != b)",
        "Maximum" => "max(a, b)",
        "Minimum" => "min(a, b)",
        "ToFloat" => "f32(a)",
        "ToFlag" => "f32(a != 0)",
        _ => return None,
    })
}
