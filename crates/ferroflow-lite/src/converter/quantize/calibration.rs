//! The range of each value of a signature's graph, found by running the graph on samples.

use tf::TensorSpec;

use super::grid::Range;
use crate::Interpreter;
use crate::converter::file;
use crate::converter::graph::{Field, Graph, Id, Options};
use crate::prelude::*;

/// A range for each value of one of the graphs. `samples` are lists of its inputs.
pub(in crate::converter) fn calibrate(graphs: &[Graph], number: usize, samples: &[Tensors]) -> Result<Vec<Range>> {
    let graph = &graphs[number];
    let mut ranges = Vec::from_iter((0..graph.values.len()).map(|id| Range::of(graph.floats(id).unwrap_or_default())));
    let computed = graph.operators.iter().flat_map(|operator| &operator.outputs);
    let watched = Vec::from_iter(graph.inputs.iter().chain(computed).copied().filter(|&id| graph.is_float(id)));
    if watched.is_empty() {
        return Ok(ranges);
    }

    // The graph itself reduces each value, so that none has to be kept.
    let mut probed = graphs.to_vec();
    probed[number].outputs = vec![add_bounds(&mut probed[number], &watched)?];
    let input_names = Vec::from_iter((0..graph.inputs.len()).map(|index| format!("input_{index}")));
    let signature = file::Ports { key: "probe", graph: number, inputs: &input_names, outputs: &["bounds".to_owned()] };
    let runner = Interpreter::from_bytes(file::encode(&probed, &[signature])?, ())?.get_signature_runner("probe")?;
    for (index, sample) in samples.iter().enumerate() {
        let bounds = runner.call(Tensors::named(input_names.iter().zip(sample)));
        let bounds = bounds.map_err(|error| error.context(format_args!("sample {index}")))?[0].to_vec::<f32>()?;
        for (&id, pair) in watched.iter().zip(bounds.chunks(2)) {
            ranges[id] = ranges[id].with(pair[0], pair[1]);
        }
    }
    let is_blank = |&id: &Id| graph.is_float(id) && ranges[id].width() == 0.;
    let are_all_blank = !graph.inputs.is_empty() && graph.inputs.iter().all(is_blank);
    ensure!(!are_all_blank, "the samples are all zero, so they say nothing of the ranges that int8 must cover");
    Ok(ranges)
}

/// Adds a vector of the least and the greatest element of each value.
fn add_bounds(graph: &mut Graph, watched: &[Id]) -> Result<Id> {
    let (flat_shape, axis) = (graph.add_ints("flat", &[-1])?, graph.add_ints("axis", &[0])?);
    let floats = |sizes: &[i64]| TensorSpec::new(sizes, DType::Float32);
    let mut bounds = Vec::new();
    for &id in watched {
        let flat = graph.emit("RESHAPE", &[id, flat_shape], Options::default(), floats(&[-1]));
        for reduction in ["REDUCE_MIN", "REDUCE_MAX"] {
            bounds.push(graph.emit(reduction, &[flat, axis], Options::default(), floats(&[])));
        }
    }
    let options = Options::default().with("values_count", Field::Int(bounds.len() as i32));
    Ok(graph.emit("PACK", &bounds, options, floats(&[bounds.len() as i64])))
}
