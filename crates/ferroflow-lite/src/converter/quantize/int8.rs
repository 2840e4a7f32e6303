//! Full integer quantisation. An operator without an int8 kernel stays in floats, between `DEQUANTIZE` and `QUANTIZE`.

use std::collections::HashMap;

use super::grid::{Grid, Range, add_quantized, add_twin, symmetric};
use super::kernels::Kernel;
use super::plan::{Plan, floats_among};
use crate::converter::graph::{Graph, Id, Operator, Options, Quantization, Weighted};
use crate::prelude::*;

/// The kernels' fixed-point multipliers overflow if a step of what they compute is many more steps of their output.
const MOST_GAIN: f32 = 128.;
/// They also need it to be some part of a step.
const LEAST_GAIN: f32 = 1. / (1 << 24) as f32;
/// A bias leaves half of an int32 for the sum of the products.
const MOST_BIAS_STEPS: f32 = (1 << 30) as f32;

/// Quantises a signature's graph, given the range of each value. Its float inputs and outputs get the dtypes in `ends`.
pub(in crate::converter) fn quantize_all(graph: &mut Graph, ranges: Vec<Range>, ends: [DType; 2]) -> Result<()> {
    let Plan { kernels, ranges } = Plan::new(graph, ranges);
    let operators = std::mem::take(&mut graph.operators);
    let has_floats = vec![true; graph.values.len()];
    let mut quantizer = Quantizer {
        graph,
        ranges,
        has_floats,
        origins: HashMap::new(),
        twins: HashMap::new(),
        weights: HashMap::new(),
    };

    for position in 0..quantizer.graph.inputs.len() {
        quantizer.graph.inputs[position] = quantizer.input(quantizer.graph.inputs[position], ends[0])?;
    }
    for (mut operator, kernel) in operators.into_iter().zip(kernels) {
        match kernel {
            Some(kernel) => quantizer.quantize(&mut operator, kernel)?,
            None => operator.inputs.iter().for_each(|&input| quantizer.provide_floats(input)),
        }
        quantizer.graph.operators.push(operator);
    }
    for position in 0..quantizer.graph.outputs.len() {
        quantizer.graph.outputs[position] = quantizer.output(quantizer.graph.outputs[position], ends[1])?;
    }
    graph.prune();
    Ok(())
}

/// A graph whose operators are being put back. Each float value keeps its number, and gets twins of integers.
struct Quantizer<'a> {
    graph: &'a mut Graph,
    ranges: Vec<Range>,
    /// Whether anything has made a value's floats.
    has_floats: Vec<bool>,
    /// The twin in which a value is made, unless it is made in floats.
    origins: HashMap<Id, (Grid, Id)>,
    /// A value's integers on each grid that has been asked for.
    twins: HashMap<Id, Vec<(Grid, Id)>>,
    /// The integers that weights last became, which the steps of an unrolled loop share.
    weights: HashMap<Id, Id>,
}

/// The same real numbers in uint8.
fn unsigned(grid: Grid) -> Quantization {
    Grid { zero_point: grid.zero_point + 128, ..grid }.quantization()
}

impl Quantizer<'_> {
    fn convert(&mut self, name: &'static str, from: Id, to: Id) {
        self.graph.operators.push(Operator {
            name,
            inputs: vec![from],
            outputs: vec![to],
            options: Options::default(),
        });
    }

    /// Makes a twin the only form in which a value is made.
    fn made_on(&mut self, id: Id, grid: Grid) -> Id {
        let twin = add_twin(self.graph, id, grid.quantization(), DType::Int8);
        self.has_floats[id] = false;
        self.origins.insert(id, (grid, twin));
        self.twins.insert(id, vec![(grid, twin)]);
        twin
    }

    fn provide_floats(&mut self, id: Id) {
        if !std::mem::replace(&mut self.has_floats[id], true) {
            self.convert("DEQUANTIZE", self.origins[&id].1, id);
        }
    }

    /// The grid that a value is on, or is best put on.
    fn grid(&self, id: Id) -> Grid {
        self.origins.get(&id).map_or_else(|| Grid::over(self.ranges[id], 0.), |&(grid, _)| grid)
    }

    /// A value's integers on a grid.
    fn integers(&mut self, id: Id, grid: Grid) -> Result<Id> {
        let twins = self.twins.get(&id).map_or(&[][..], Vec::as_slice);
        if let Some(&(_, twin)) = twins.iter().find(|(own, _)| *own == grid) {
            return Ok(twin);
        }
        let is_near = |own: Grid| (1. / MOST_GAIN..MOST_GAIN).contains(&(own.scale / grid.scale));
        let near_twin = self.origins.get(&id).filter(|(own, _)| is_near(*own)).map(|&(_, twin)| twin);
        let twin = if self.graph.constant(id).is_some() {
            add_quantized(self.graph, id, grid.quantization(), DType::Int8)?
        } else {
            if near_twin.is_none() {
                self.provide_floats(id);
            }
            let twin = add_twin(self.graph, id, grid.quantization(), DType::Int8);
            self.convert("QUANTIZE", near_twin.unwrap_or(id), twin);
            twin
        };
        self.twins.entry(id).or_default().push((grid, twin));
        Ok(twin)
    }

    fn own_grid_of_port(&self, id: Id, dtype: DType) -> Result<Grid> {
        let name = &self.graph.values[id].name;
        ensure!(self.ranges[id].width().is_finite(), "{name:?} cannot be {dtype}, as it is not finite on the samples");
        Ok(self.grid(id))
    }

    fn input(&mut self, id: Id, dtype: DType) -> Result<Id> {
        if !self.graph.is_float(id) || dtype == DType::Float32 {
            return Ok(id);
        }
        let grid = self.own_grid_of_port(id, dtype)?;
        let signed = self.made_on(id, grid);
        if dtype == DType::Int8 {
            return Ok(signed);
        }
        let given = add_twin(self.graph, id, unsigned(grid), dtype);
        self.convert("QUANTIZE", given, signed);
        Ok(given)
    }

    fn output(&mut self, id: Id, dtype: DType) -> Result<Id> {
        if !self.graph.is_float(id) || dtype == DType::Float32 {
            self.provide_floats(id);
            return Ok(id);
        }
        let grid = self.own_grid_of_port(id, dtype)?;
        let signed = self.integers(id, grid)?;
        if dtype == DType::Int8 {
            return Ok(signed);
        }
        let result = add_twin(self.graph, id, unsigned(grid), dtype);
        self.convert("QUANTIZE", signed, result);
        Ok(result)
    }

    fn quantize(&mut self, operator: &mut Operator, kernel: Kernel) -> Result<()> {
        let output_range = self.ranges[operator.outputs[0]];
        let mut grids = Vec::from_iter(floats_among(self.graph, &operator.inputs).map(|input| self.grid(input)));
        let output_grid = match kernel {
            Kernel::Weighted(layout) => return self.quantize_weighted(operator, layout),
            Kernel::Fixed(grid) => grid,
            Kernel::Moving | Kernel::Inspecting => grids[0],
            Kernel::Joining => {
                let grid = Grid::over(output_range, 0.);
                grids.fill(grid);
                grid
            }
            Kernel::Free => {
                let scales = grids.iter().map(|grid| grid.scale);
                let step = match operator.name {
                    "MUL" | "BATCH_MATMUL" => scales.product(),
                    "ADD" | "SUB" | "MEAN" | "SUM" | "LEAKY_RELU" | "HARD_SWISH" => scales.fold(0., f32::max),
                    "SQUARED_DIFFERENCE" => scales.fold(0., f32::max).powi(2),
                    _ => 0.,
                };
                Grid::over(output_range, step / MOST_GAIN)
            }
        };

        if matches!(operator.name, "ADD" | "SUB") {
            // XNNPACK leaves a sum to slower kernels if a term's steps are a thousand times finer than the result's.
            let constants =
                operator.inputs.iter().zip(&mut grids).filter(|(id, _)| self.graph.constant(**id).is_some());
            constants.for_each(|(&id, grid)| *grid = Grid::over(self.ranges[id], output_grid.scale / MOST_GAIN));
        }
        let mut grids = grids.into_iter();
        for input in &mut operator.inputs {
            if let Some(grid) = self.graph.is_float(*input).then(|| grids.next()).flatten() {
                *input = self.integers(*input, grid)?;
            }
        }
        for output in &mut operator.outputs {
            if self.graph.is_float(*output) {
                *output = self.made_on(*output, output_grid);
            }
        }
        Ok(())
    }

    fn quantize_weighted(&mut self, operator: &mut Operator, layout: Weighted) -> Result<()> {
        let [data, weights, bias] = [layout.data, layout.weights, layout.bias].map(|input| operator.inputs[input]);
        let (input_grid, output_range) = (self.grid(data), self.ranges[operator.outputs[0]]);
        let mut of_weights = symmetric(self.graph.known(weights)?, Some(layout.channel_axis))?;

        // A channel whose weights are tiny gets coarser ones, rather than a bias that overflows.
        let least_step = Grid::over(output_range, 0.).scale * LEAST_GAIN;
        for (scale, bias) in of_weights.scales.iter_mut().zip(self.graph.known(bias)?.as_slice::<f32>()?) {
            *scale = scale.max((bias.abs() / MOST_BIAS_STEPS).max(least_step) / input_grid.scale);
        }
        let steps = Vec::from_iter(of_weights.scales.iter().map(|scale| scale * input_grid.scale));
        let output_grid = Grid::over(output_range, steps.iter().copied().fold(0., f32::max) / MOST_GAIN);
        let of_bias = Quantization { scales: steps, zero_point: 0, axis: 0 };

        operator.inputs[layout.data] = self.integers(data, input_grid)?;
        operator.inputs[layout.weights] = match self.weights.get(&weights) {
            Some(&known) if self.graph.values[known].quantization.as_ref() == Some(&of_weights) => known,
            _ => add_quantized(self.graph, weights, of_weights, DType::Int8)?,
        };
        self.weights.insert(weights, operator.inputs[layout.weights]);
        operator.inputs[layout.bias] = add_quantized(self.graph, bias, of_bias, DType::Int32)?;
        operator.outputs[0] = self.made_on(operator.outputs[0], output_grid);
        Ok(())
    }
}
