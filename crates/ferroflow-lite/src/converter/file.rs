//! The last stage: graphs as the bytes of a file.

use std::collections::{HashMap, HashSet};

use tf::TensorSpec;
use tf::internal::{to_data_type, to_raw};
use tflite::write;

use super::graph::{Graph, Id, Operator, Options, fixed_sizes, type_field};
use crate::prelude::*;

/// A signature, with a name for each input and output of its graph.
pub(super) struct Ports<'a> {
    pub key: &'a str,
    pub graph: usize,
    pub inputs: &'a [String],
    pub outputs: &'a [String],
}

pub(super) fn encode(graphs: &[Graph], signatures: &[Ports]) -> Result<Vec<u8>> {
    let operators = graphs.iter().flat_map(|graph| &graph.operators);
    let bodies: HashSet<_> = operators.filter_map(|operator| operator.options.int("body_subgraph")).collect();
    let subgraph = |(number, graph): (usize, &Graph)| {
        let mut graph = graph.clone();
        separate_outputs(&mut graph, bodies.contains(&(number as i32)))?;
        compacted(&graph)
    };
    let mut subgraphs = graphs.iter().enumerate().map(subgraph).collect::<Result<Vec<_>>>()?;
    let signatures = signatures.iter().map(|ports| name_ports(&mut subgraphs[ports.graph], ports)).collect();
    let description = concat!("Converted by Ferroflow ", env!("CARGO_PKG_VERSION")).to_owned();
    Ok(write::encode(&write::Model { subgraphs, signatures, description })?)
}

/// Gives each output a tensor of its own that an operator makes, as interpreters expect. Only a loop's body may pass an
/// input on in its place.
fn separate_outputs(graph: &mut Graph, is_body: bool) -> Result<()> {
    let mut taken: HashSet<Id> = graph.inputs.iter().copied().collect();
    for position in 0..graph.outputs.len() {
        let output = graph.outputs[position];
        let is_passed_on = is_body && graph.inputs.get(position) == Some(&output);
        if is_passed_on || (graph.constant(output).is_none() && taken.insert(output)) {
            continue;
        }
        let spec = graph.spec(output).clone();
        let sizes = match fixed_sizes(spec.shape()) {
            Some(sizes) => graph.add_ints("shape", &sizes)?,
            None => {
                let options = Options::default().with("out_type", type_field(DType::Int32));
                graph.emit("SHAPE", &[output], options, TensorSpec::new([spec.shape().rank()], DType::Int32))
            }
        };
        let copy = graph.emit("RESHAPE", &[output, sizes], Options::default(), spec);
        graph.values[copy].quantization = graph.values[output].quantization.clone();
        graph.outputs[position] = copy;
    }
    Ok(())
}

/// The graph with only the values that it uses, numbered in the order of their first use.
fn compacted(graph: &Graph) -> Result<write::Subgraph> {
    let mut numbers = HashMap::new();
    let mut used = Vec::new();
    let mut renumbered = |ids: &[Id]| {
        let number = |&id: &Id| {
            *numbers.entry(id).or_insert_with(|| {
                used.push(id);
                used.len() - 1
            })
        };
        Vec::from_iter(ids.iter().map(number))
    };
    let inputs = renumbered(&graph.inputs);
    let operator =
        |old: &Operator| Operator { inputs: renumbered(&old.inputs), outputs: renumbered(&old.outputs), ..old.clone() };
    let operators = graph.operators.iter().map(operator).collect();
    let outputs = renumbered(&graph.outputs);

    let tensor = |id: Id| {
        let value = &graph.values[id];
        Ok(write::Tensor {
            name: value.name.clone(),
            dtype: to_data_type(value.spec.dtype()),
            shape: value.spec.shape().as_list().ok(),
            value: value.constant.as_ref().map(to_raw).transpose()?,
            quantization: value.quantization.clone(),
        })
    };
    let tensors = used.into_iter().map(tensor).collect::<Result<_>>()?;
    Ok(write::Subgraph { name: graph.name.clone(), tensors, operators, inputs, outputs })
}

/// Names a subgraph's inputs and outputs after its signature, as Python's converter names the inputs.
fn name_ports(subgraph: &mut write::Subgraph, ports: &Ports) -> tflite::Signature {
    let mut side = |names: &[String], tensors: &[usize]| {
        let port = |(name, &tensor): (&String, &usize)| {
            subgraph.tensors[tensor].name = format!("{}_{name}:0", ports.key);
            (name.clone(), tensor as i32)
        };
        names.iter().zip(tensors).map(port).collect()
    };
    let (inputs, outputs) = (side(ports.inputs, &subgraph.inputs), side(ports.outputs, &subgraph.outputs));
    tflite::Signature { key: ports.key.to_owned(), subgraph: ports.graph, inputs, outputs }
}
