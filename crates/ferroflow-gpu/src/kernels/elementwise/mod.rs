//! Shaders that make each element by itself.

mod adam;
mod functions;
mod random;

use ferroflow_ir::Formula;
pub(super) use functions::formula_source;
pub use functions::{Element, Function};
pub use random::Distribution;

use super::MATH;
use crate::layout::Axes;
use crate::shader::{Shader, THREADS, lanes_for};
use crate::{Array, Layout, Operand, Result, Stream};

/// An input of a formula.
pub enum Input {
    /// It is only read.
    Read(Operand),
    /// It is read, and then takes the formula's next result.
    Updated(Array),
}

/// How `apply`, a function from words to words, is fed and emptied.
#[derive(Hash)]
struct Wiring {
    lanes: usize,
    inputs: usize,
    /// A bit for each input that is updated.
    updated: u64,
    results: usize,
}

impl Wiring {
    fn source(&self) -> String {
        let lanes: &[&str] = if self.lanes == 4 { &[".x", ".y", ".z", ".w"] } else { &[""] };
        let mut lines = Vec::new();
        let mut targets = 0..;
        for input in 0..self.inputs {
            lines.push(match self.updated >> input & 1 {
                1 => format!("let w{input} = output{}[i];", targets.next().unwrap_or(0)),
                _ => format!("let w{input} = operand{input}(i * LANES);"),
            });
        }
        for (number, lane) in lanes.iter().enumerate() {
            let words = Vec::from_iter((0..self.inputs).map(|input| format!("w{input}{lane}")));
            lines.push(format!("let r{number} = apply({});", words.join(", ")));
        }
        for result in 0..self.results {
            let words = Vec::from_iter((0..lanes.len()).map(|number| format!("r{number}[{result}]")));
            lines.push(format!("output{result}[i] = Bits({});", words.join(", ")));
        }
        let body = lines.join("\n");
        format!("fn main(group: u32, thread: u32) {{ let i = group * THREADS + thread; if i < p.count {{ {body} }} }}")
    }
}

impl Stream {
    /// `len` results of a function of the operands.
    pub fn apply(&mut self, function: Function, operands: &[Operand], len: usize) -> Result<Array> {
        let (output, lanes) = (self.allocate(len)?, lanes_for(len));
        let mut shader =
            Shader::new("elementwise").lanes(lanes).generated((function, operands.len()), Function::source);
        for (number, operand) in operands.iter().enumerate() {
            shader = shader.operand(number, operand);
        }
        let wiring = Wiring { lanes, inputs: operands.len(), updated: 0, results: 1 };
        self.launch_wired(shader.writes(("output", 0), "Bits", &output), wiring, len)?;
        Ok(output)
    }

    /// `len` words of an operand, as an array of their own.
    pub fn copy(&mut self, operand: Operand, len: usize) -> Result<Array> {
        self.apply(Function::IDENTITY, &[operand], len)
    }

    /// The results of a formula that go to no updated input.
    pub fn evaluate(&mut self, formula: &Formula, inputs: &[Input], len: usize) -> Result<Vec<Array>> {
        if inputs.len() > 64 {
            return Err(crate::Error::Unsupported("it has more operands than a shader can take"));
        }
        let updated = inputs.iter().filter(|input| matches!(input, Input::Updated(_))).count();
        let outputs = (updated..formula.results.len()).map(|_| self.allocate(len)).collect::<Result<Vec<_>>>()?;
        let mut wiring =
            Wiring { lanes: lanes_for(len), inputs: inputs.len(), updated: 0, results: formula.results.len() };
        let mut shader = Shader::new("chain").lanes(wiring.lanes).generated(formula, |formula| formula_source(formula));
        let mut targets = 0..formula.results.len();
        for (number, input) in inputs.iter().enumerate() {
            shader = match input {
                Input::Read(operand) => shader.operand(number, operand),
                Input::Updated(array) => {
                    wiring.updated |= 1 << number;
                    shader.writes(("output", targets.next().unwrap_or(0)), "Bits", array)
                }
            };
        }
        for (number, output) in targets.zip(&outputs) {
            shader = shader.writes(("output", number), "Bits", output);
        }
        self.launch_wired(shader, wiring, len)?;
        Ok(outputs)
    }

    fn launch_wired(&mut self, shader: Shader, wiring: Wiring, len: usize) -> Result<()> {
        let count = len / wiring.lanes;
        let shader = shader.text(MATH).number("count", count).generated(wiring, Wiring::source);
        self.launch(shader, count.div_ceil(THREADS))
    }

    /// Writes `len` words of an operand to a part of `target`.
    pub fn copy_into(&mut self, source: &Operand, len: usize, target: &Array, part: &Layout) -> Result<()> {
        let lanes = if part.keeps_quads() { lanes_for(len) } else { 1 };
        let main = |axes: &&Axes| {
            format!(
                "fn main(group: u32, thread: u32) {{
                    let i = (group * THREADS + thread) * LANES;
                    if i < p.len {{ output[(p.offset + {}) / LANES] = operand0(i); }}
                }}",
                axes.address()
            )
        };
        let shader = Shader::new("copy into").lanes(lanes).operand(0, source).writes("output", "Bits", target);
        let shader = shader.number("len", len).number("offset", part.offset).generated(&part.axes, main);
        self.launch(shader, (len / lanes).div_ceil(THREADS))
    }
}
