//! The elementwise work that follows a product, done before its result is stored.

use ferroflow_ir::Formula;

use crate::kernels::MATH;
use crate::kernels::elementwise::formula_source;
use crate::shader::Shader;
use crate::{Array, Operand};

/// `map(sum + bias + residual)`.
#[derive(Default)]
pub struct Epilogue<'a> {
    /// A value for each column.
    pub bias: Option<Array>,
    /// A value for each element.
    pub residual: Option<Array>,
    /// A formula whose first input is the element, and its other inputs.
    pub map: Option<(&'a Formula, Vec<Operand>)>,
}

fn map_source(formula: &&Formula) -> String {
    let loads =
        String::from_iter((1..formula.inputs).map(|input| format!("let w{input} = vec4u(operand{input}(i));\n")));
    let lane = |lane: &str| {
        let words = String::from_iter((1..formula.inputs).map(|input| format!(", w{input}.{lane}")));
        format!("apply(w0.{lane}{words})[0]")
    };
    format!(
        "{}
        fn mapped(i: u32, sum: Value) -> Value {{
            let w0 = bitcast<vec4u>(vec4f(sum));
            {loads}
            return narrow(bitcast<vec4f>(vec4({})));
        }}",
        formula_source(formula),
        ["x", "y", "z", "w"].map(lane).join(", ")
    )
}

impl<'a> Shader<'a> {
    /// Defines `finish(i, column, sum)`, which stores the results from element `i` on. The lanes must have been set.
    pub(in crate::kernels) fn epilogue(self, epilogue: &'a Epilogue, output: &'a Array) -> Self {
        let shader = self
            .text(include_str!("epilogue.wgsl"))
            .flag("HAS_BIAS", epilogue.bias.is_some())
            .flag("HAS_RESIDUAL", epilogue.residual.is_some())
            .reads("bias", "Value", epilogue.bias.as_ref())
            .reads("residual", "Value", epilogue.residual.as_ref())
            .writes("output", "Value", output);
        let Some((formula, operands)) = &epilogue.map else {
            return shader.text("fn mapped(i: u32, sum: Value) -> Value { return sum; }");
        };
        let shader = shader.text(MATH).generated(*formula, map_source);
        (1..).zip(operands).fold(shader, |shader, (number, operand)| shader.operand(number, operand))
    }
}
