//! The nodes of a graph or a function, with the names of their inputs looked up.

use ferroflow_formats::proto::{ArgDef, NodeDef};
use rustc_hash::FxHashMap;

use super::{Importer, attr};
use crate::dispatch::registry;
use crate::dispatch::schema::ArgType;
use crate::{AttrValue, Result, error};

/// An output of a node. A function's arguments count as nodes after its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Port {
    /// The node's position in its body.
    pub node: usize,
    /// Which of its outputs.
    pub output: usize,
}

/// What a node waits for.
#[derive(Clone, Default)]
pub(super) struct Needs {
    pub data: Vec<Port>,
    pub controls: Vec<usize>,
}

impl Needs {
    pub(super) fn nodes(&self) -> impl Iterator<Item = usize> {
        self.data.iter().map(|port| port.node).chain(self.controls.iter().copied())
    }
}

/// The nodes of a graph or function, with their inputs found by name.
pub struct Body<'a> {
    /// The file that they are in.
    pub importer: &'a Importer,
    /// In the file's order.
    pub nodes: &'a [NodeDef],
    by_name: FxHashMap<&'a str, usize>,
    needs: Vec<Result<Needs>>,
}

impl<'a> Body<'a> {
    pub(super) fn new(importer: &'a Importer, nodes: &'a [NodeDef], arguments: &'a [ArgDef]) -> Self {
        let names = nodes.iter().map(|node| &*node.name).chain(arguments.iter().map(|argument| &*argument.name));
        let mut body = Self { importer, nodes, by_name: names.zip(0..).collect(), needs: Vec::new() };
        body.needs = nodes.iter().map(|node| body.look_up(&node.input)).collect();
        body
    }

    pub(super) fn look_up(&self, inputs: &[String]) -> Result<Needs> {
        let mut needs = Needs::default();
        for input in inputs {
            match input.strip_prefix('^') {
                Some(name) => needs.controls.push(self.node_named(name)?),
                None => needs.data.push(self.port(input)?),
            }
        }
        Ok(needs)
    }

    pub(super) fn needs(&self, node: usize) -> Result<Needs> {
        self.needs.get(node).cloned().unwrap_or_else(|| Ok(Needs::default()))
    }

    /// The type of a node's op, which is empty for an argument.
    pub(super) fn op(&self, node: usize) -> &'a str {
        self.nodes.get(node).map_or("", |node| node.op.strip_prefix("Ref").unwrap_or(&node.op))
    }

    pub(super) fn input(&self, node: usize, index: usize) -> Result<Port> {
        let input = self.needs(node)?.data.get(index).copied();
        input.ok_or_else(|| error!(DataLoss, "a {} node lacks input {index}", self.op(node)))
    }

    pub(crate) fn node_named(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| error!(NotFound, "the graph has no node named {name:?}"))
    }

    /// Looks up `node`, `node:output`, or in a function `node:argument:index`.
    pub fn port(&self, name: &str) -> Result<Port> {
        let mut parts = name.split(':');
        let node = self.node_named(parts.next().unwrap_or_default())?;
        let output = match (parts.next(), parts.next()) {
            (None, _) => Some(0),
            (Some(index), None) => index.parse().ok().or_else(|| self.first_output(node, index)),
            (Some(argument), Some(index)) => self
                .first_output(node, argument)
                .zip(index.parse().ok())
                .and_then(|(first, index)| first.checked_add(index)),
        };
        Ok(Port { node, output: output.ok_or_else(|| error!(NotFound, "the graph has no tensor named {name:?}"))? })
    }

    /// Where an output argument starts among a node's outputs.
    fn first_output(&self, node: usize, argument: &str) -> Option<usize> {
        let node = self.nodes.get(node)?;
        let own = self.importer.function(&node.op).ok().and_then(|function| function.signature.as_ref());
        // Each argument's name, and the attribute that gives its length.
        let outputs: Vec<(&str, &str)> = match (own.or(self.importer.op_defs.get(&node.op)), registry::find(&node.op)) {
            (Some(def), _) => {
                let length =
                    |arg: &'a ArgDef| if arg.number_attr.is_empty() { &*arg.type_list_attr } else { &*arg.number_attr };
                def.output_arg.iter().map(|arg| (&*arg.name, length(arg))).collect()
            }
            (None, Some(def)) => {
                let schema = def.schema();
                let list = |dtype| if let ArgType::Each(attr) = dtype { Some(attr) } else { None };
                schema
                    .outputs
                    .iter()
                    .map(|arg| (arg.name, arg.length.or(list(arg.dtype)).map_or("", |attr| schema.attrs[attr].name)))
                    .collect()
            }
            (None, None) => return Some(0),
        };
        let length = |name| match attr(node, name) {
            Some(AttrValue::Int(length)) => usize::try_from(length).unwrap_or(0),
            Some(AttrValue::Types(dtypes)) => dtypes.len(),
            _ => usize::from(name.is_empty()),
        };
        let position = outputs.iter().position(|(name, _)| *name == argument).or((outputs.len() == 1).then_some(0))?;
        Some(outputs[..position].iter().map(|&(_, name)| length(name)).fold(0, usize::saturating_add))
    }
}
