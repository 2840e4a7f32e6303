//! Reducing the middle axis of an array that is seen as `[outer, len, inner]`.

use super::MATH;
use super::team::Team;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Result, Stream};

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    /// Their sum, divided by this.
    SumOver(f32),
    /// Their product.
    Product,
    /// The greatest, or NaN if any is.
    Max,
    /// The least, or NaN if any is.
    Min,
}

impl Reduction {
    /// Their sum.
    pub const SUM: Self = Self::SumOver(1.0);

    /// The WGSL of `combine`, and the value that it passes over.
    fn combiner(self) -> (&'static str, f32) {
        match self {
            Self::SumOver(_) => ("fn combine(a: Value, b: Value) -> Value { return a + b; }", 0.0),
            Self::Product => ("fn combine(a: Value, b: Value) -> Value { return a * b; }", 1.0),
            Self::Max => {
                ("fn combine(a: Value, b: Value) -> Value { return or_nan(max(a, b), a, b); }", f32::NEG_INFINITY)
            }
            Self::Min => ("fn combine(a: Value, b: Value) -> Value { return or_nan(min(a, b), a, b); }", f32::INFINITY),
        }
    }
}

fn team_for([outer, len, inner]: [usize; 3], lanes: usize) -> Team {
    if inner == lanes { Team::along_row(len) } else { Team::down_column(len, outer * inner / lanes, lanes) }
}

impl Stream {
    /// An array of `[outer, inner]`.
    pub fn reduce(&mut self, how: Reduction, x: &Array, sizes: [usize; 3]) -> Result<Array> {
        let [outer, len, inner] = sizes;
        let lanes = lanes_for(inner);
        let (team, results) = (team_for(sizes, lanes), outer * inner / lanes);
        let splits = team.splits(len, results);
        let (output, (combine, identity)) = (self.allocate(outer * splits * inner)?, how.combiner());
        let divisor = if let (Reduction::SumOver(divisor), 1) = (how, splits) { divisor } else { 1.0 };
        let shader = Shader::new("reduce")
            .text(include_str!("reduce.wgsl"))
            .text(combine)
            .lanes(lanes)
            .team(team, &self.gpu().abilities)
            .reads("x", "Value", x)
            .writes("output", "Value", &output)
            .number("results", results)
            .number("len", len)
            .number("inner", inner / lanes)
            .number("splits", splits)
            .float("identity", identity)
            .float("divisor", divisor);
        self.launch(shader, team.workgroups(results) * splits)?;
        if splits == 1 { Ok(output) } else { self.reduce(how, &output, [outer, splits, inner]) }
    }

    /// The position of each greatest or least float. The first among equals wins, and NaN loses to any number.
    pub fn find_extremes(&mut self, is_max: bool, x: &Array, sizes: [usize; 3]) -> Result<Array> {
        let [outer, len, inner] = sizes;
        let (team, output) = (team_for(sizes, 1), self.allocate(outer * inner)?);
        let shader = Shader::new("find extremes")
            .text(MATH)
            .text(include_str!("extremes.wgsl"))
            .flag("IS_MAX", is_max)
            .team(team, &self.gpu().abilities)
            .reads("x", "f32", x)
            .writes("output", "u32", &output)
            .number("results", output.len())
            .number("len", len)
            .number("inner", inner);
        self.launch(shader, team.workgroups(output.len()))?;
        Ok(output)
    }
}
