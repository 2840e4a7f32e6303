//! The second stage: each of TensorFlow's ops becomes one of Lite's builtins, by a [rule](rules).

mod node;
mod products;
mod resources;
mod rules;
mod windows;

use std::collections::{BTreeSet, HashMap};

use node::Node;
use resources::Resources;
use tf::internal::Op;
use tf::internal::graphs::Program;
use tf::{ConcreteFunction, ErrorKind};

use super::graph::{Field, Graph, Id, Operator, Options};
use super::lower::{is_list_op, live_nodes};
use crate::prelude::*;

/// The ops that no builtin stands for, but that may turn out to be part of a GELU.
pub(super) const PROVISIONAL: [&str; 2] = ["Erf", "Erfc"];

/// The graphs of a file.
#[derive(Default)]
pub(super) struct Translation {
    /// Those of the signatures come first.
    pub graphs: Vec<Graph>,
    /// The ops that could not be translated, each with the reason if its name is not enough. They stand in the graphs
    /// under TensorFlow's names.
    pub refused: BTreeSet<String>,
    resources: Resources,
}

/// Translates the lowered function of each signature.
pub(super) fn translate(functions: &[(&str, ConcreteFunction)]) -> Result<Translation> {
    let mut translation = Translation { graphs: vec![Graph::default(); functions.len()], ..Translation::default() };
    for (number, (key, function)) in functions.iter().enumerate() {
        translation.graphs[number] = translation.graph(key, function.program())?;
    }
    if let Some(initializer) = translation.resources.initializer()? {
        let options = Options::default().with("init_subgraph", Field::Int(translation.graphs.len() as i32));
        let call = Operator { name: "CALL_ONCE", inputs: Vec::new(), outputs: Vec::new(), options };
        translation.graphs[..functions.len()].iter_mut().for_each(|graph| graph.operators.insert(0, call.clone()));
        translation.graphs.push(initializer);
    }
    Ok(translation)
}

impl Translation {
    fn graph(&mut self, name: &str, program: &Program) -> Result<Graph> {
        let mut graph = Graph { name: name.to_owned(), ..Graph::default() };
        let mut ids = vec![Vec::new(); program.nodes.len()];
        for edge in &program.inputs {
            let placeholder = &program.nodes[edge.node];
            ids[edge.node] = vec![graph.add_value(&*placeholder.name, placeholder.outputs[0].clone())];
            graph.inputs.extend(&ids[edge.node]);
        }

        let mut transposes = HashMap::new();
        let live = live_nodes(program);
        for (index, node) in program.nodes.iter().enumerate().filter(|&(index, _)| live[index]) {
            let inputs: Vec<_> = node.inputs.iter().map(|edge| ids[edge.node][edge.output]).collect();
            ids[index] = match node.op.name() {
                "Const" if node.outputs[0].dtype() == DType::Resource => {
                    vec![self.resources.handle(&mut graph, node.op.tensor_attr("value"), &mut self.refused)?]
                }
                "Const" => vec![graph.add_constant(&*node.name, node.op.tensor_attr("value"))?],
                "EnsureShape" => {
                    graph.values[inputs[0]].spec = node.outputs[0].clone();
                    inputs
                }
                _ => {
                    let add_output = |(output, spec): (usize, &tf::TensorSpec)| {
                        graph.add_value(format!("{}:{output}", node.name), spec.clone())
                    };
                    let outputs: Vec<_> = node.outputs.iter().enumerate().map(add_output).collect();
                    let (op, builtin) = (&node.op, node.op.name());
                    let node = Node { graph: &mut graph, transposes: &mut transposes, op, builtin, inputs, outputs };
                    self.operator(node)?
                }
            };
        }
        graph.outputs = program.outputs.iter().map(|edge| ids[edge.node][edge.output]).collect();
        Ok(graph)
    }

    /// Appends the operator for a node, and returns its outputs.
    fn operator(&mut self, mut node: Node) -> Result<Vec<Id>> {
        let name = node.op.name();
        let options = match (name, rules::find(name)) {
            (_, Some(rule)) => rule.apply(&mut node),
            ("If" | "StatelessIf", _) => self.branch(&mut node),
            ("While" | "StatelessWhile", _) => self.repeat(&mut node),
            _ if PROVISIONAL.contains(&name) => Ok(Options::default()),
            _ => Err(error!(Unimplemented, "")),
        };
        let options = match options {
            Err(refusal) if refusal.kind() == ErrorKind::Unimplemented => {
                self.refused.insert(format!("{name} {}", refusal.message()).trim_end().to_owned());
                node.builtin = name;
                Options::default()
            }
            options => options?,
        };
        let Node { graph, builtin, inputs, outputs, .. } = node;
        graph.operators.push(Operator { name: builtin, inputs, outputs: outputs.clone(), options });
        Ok(outputs)
    }

    /// The number of a new subgraph for the function in an attribute.
    fn subgraph(&mut self, op: &Op, attr: &str) -> Result<Field> {
        let mut graph = self.graph(attr, op.function(attr).program())?;
        graph.name = format!("{attr}_{}", self.graphs.len());
        self.graphs.push(graph);
        Ok(Field::Int(self.graphs.len() as i32 - 1))
    }

    fn branch(&mut self, node: &mut Node) -> Result<Options> {
        let options = Options::default()
            .with("then_subgraph", self.subgraph(node.op, "then_branch")?)
            .with("else_subgraph", self.subgraph(node.op, "else_branch")?);
        node.builtin = "IF";
        node.require(node.graph.dtype(node.inputs[0]) == DType::Bool, "on a condition that is not a boolean")?;
        Ok(options)
    }

    fn repeat(&mut self, node: &mut Node) -> Result<Options> {
        let options = Options::default()
            .with("cond_subgraph", self.subgraph(node.op, "cond")?)
            .with("body_subgraph", self.subgraph(node.op, "body")?);
        node.builtin = "WHILE";
        let is_boolean = node.op.function("cond").outputs()[0].dtype() == DType::Bool;
        node.require(is_boolean, "on a condition that is not a boolean")?;
        Ok(options)
    }

    /// What keeps the graphs from being written, once the rewrites have had their chance.
    pub(super) fn unsupported(&self) -> BTreeSet<String> {
        let operators = self.graphs.iter().flat_map(|graph| &graph.operators);
        let provisional = operators.map(|operator| operator.name).filter(|name| PROVISIONAL.contains(name));
        let mut all: BTreeSet<_> = provisional.map(str::to_owned).chain(self.refused.iter().cloned()).collect();
        // Lists stay as they are for the sake of another op, which is the one to blame.
        if !all.iter().all(|name| is_list_op(name)) {
            all.retain(|name| !is_list_op(name));
        }
        all
    }
}
