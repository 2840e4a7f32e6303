//! A program's nodes as `NodeDef`s.

use ferroflow_formats::proto::{self, AttrKind, NodeDef};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Library, function_attr, handles_of, node};
use crate::dispatch::schema::{Arg, ArgType};
use crate::dispatch::{Op, implied_attr};
use crate::graph::{Edge, Node, Program};
use crate::graph_def::values::write_attr;
use crate::value::tensor::TensorId;
use crate::{AttrValue, DType, Result, Tensor, Variable, error};

/// Writes one program's nodes, and adds the functions of its branches and loops to a library.
pub struct Writer<'a> {
    library: &'a mut Library,
    program: &'a Program,
    is_function: bool,
    /// Those written so far.
    pub nodes: Vec<NodeDef>,
    taken: FxHashSet<String>,
    names: FxHashMap<usize, String>,
    references: FxHashMap<Edge, String>,
    handles: FxHashMap<TensorId, String>,
    /// A function's effects are chained by control inputs, which keeps reads and writes in their order.
    pub last_effect: Option<String>,
    reads_since_effect: Vec<String>,
    /// Whether any of a function's nodes is not pure.
    pub is_stateful: bool,
}

impl<'a> Writer<'a> {
    /// A writer of a graph's own nodes, rather than of a function's.
    pub fn for_graph(library: &'a mut Library, program: &'a Program) -> Self {
        Self {
            library,
            program,
            is_function: false,
            nodes: Vec::new(),
            taken: FxHashSet::default(),
            names: FxHashMap::default(),
            references: FxHashMap::default(),
            handles: FxHashMap::default(),
            last_effect: None,
            reads_since_effect: Vec::new(),
            is_stateful: false,
        }
    }

    /// `arguments` names the program's inputs and then `handles`.
    pub(super) fn for_function(
        library: &'a mut Library,
        program: &'a Program,
        arguments: &[String],
        handles: &[Tensor],
    ) -> Self {
        Self {
            is_function: true,
            taken: arguments.iter().cloned().collect(),
            references: program.inputs.iter().copied().zip(arguments.iter().cloned()).collect(),
            handles: handles.iter().map(Tensor::id).zip(arguments[program.inputs.len()..].iter().cloned()).collect(),
            ..Self::for_graph(library, program)
        }
    }

    /// A name like `wanted` that TensorFlow accepts and no node has yet.
    pub(crate) fn fresh_name(&mut self, wanted: &str) -> String {
        let legal: String = wanted
            .chars()
            .map(|letter| if letter.is_ascii_alphanumeric() || "./-".contains(letter) { letter } else { '_' })
            .collect();
        let legal =
            if legal.starts_with(|letter: char| letter.is_ascii_alphanumeric()) { legal } else { format!("n{legal}") };
        let numbered = (self.nodes.len()..).map(|number| format!("{legal}_{number}"));
        [legal.clone()].into_iter().chain(numbered).find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }

    pub(crate) fn reference(&self, edge: Edge) -> String {
        self.references[&edge].clone()
    }

    /// Writes the nodes that are marked in `live`.
    pub fn write(&mut self, live: &[bool]) -> Result<()> {
        for (index, node) in self.program.nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            self.write_node(index, node).map_err(|error| error.context(format_args!("node {:?}", node.name)))?;
        }
        Ok(())
    }

    /// Where a handle comes from: an argument of a function, or in a graph a node that is added here.
    fn handle(&mut self, handle: &Tensor, own: Option<&Node>) -> Result<String> {
        if let Some(known) = self.handles.get(&handle.id()) {
            return Ok(known.clone());
        }
        let variable = Variable::from_handle(handle)
            .ok_or_else(|| error!(Unimplemented, "a GraphDef cannot hold a table; save a SavedModel"))?;
        let name = self.fresh_name(&own.map_or(variable.name().to_owned(), |node| node.variable_key(&variable)));
        let attrs = [
            ("dtype", variable.dtype().into()),
            ("shape", variable.shape().clone().into()),
            ("shared_name", name.clone().into()),
        ];
        self.nodes.push(node(&name, "VarHandleOp", [], attrs)?);
        Ok(self.handles.entry(handle.id()).or_insert(name).clone())
    }

    fn write_node(&mut self, index: usize, node: &Node) -> Result<()> {
        if let Some(handle) = node.constant().filter(|value| value.dtype() == DType::Resource) {
            let source = self.handle(handle, Some(node))?;
            self.references.insert(Edge { node: index, output: 0 }, source);
            return Ok(());
        }
        if node.op.def.is_internal {
            return Err(error!(Unimplemented, "TensorFlow has no counterpart of the op {}", node.op.name()));
        }
        let mut def =
            NodeDef { name: self.fresh_name(&node.name), op: node.op.name().to_owned(), ..Default::default() };
        let mut dtypes: Vec<_> = node.inputs.iter().map(|&edge| self.program.spec(edge).dtype).collect();
        def.input.extend(node.inputs.iter().map(|&edge| self.reference(edge)));

        // The functions of a branch or loop get what they use as further inputs of the op.
        let mut seen = FxHashSet::default();
        let used = node.op.functions().flat_map(|function| handles_of(function.program()));
        let handles: Vec<_> = used.filter(|handle| seen.insert(handle.id())).collect();
        for handle in &handles {
            def.input.push(self.handle(handle, None)?);
            dtypes.push(DType::Resource);
        }
        let attrs = all_attrs(&node.op, &dtypes)?;
        for (name, value) in &attrs {
            def.attr.insert((*name).to_owned(), self.attr(value, &handles, *name == "body")?);
        }

        let arguments = node
            .op
            .schema()
            .outputs
            .iter()
            .flat_map(|arg| (0..length(arg, &node.op, &attrs)).map(move |item| (arg.name, item)));
        for (output, (argument, item)) in arguments.enumerate() {
            let reference = match output {
                _ if self.is_function => format!("{}:{argument}:{item}", def.name),
                0 => def.name.clone(),
                _ => format!("{}:{output}", def.name),
            };
            self.references.insert(Edge { node: index, output }, reference);
        }
        let waited = self.waited_for(node, &def.name);
        def.input.extend(waited.iter().map(|name| format!("^{name}")));
        self.names.insert(index, def.name.clone());
        self.nodes.push(def);
        Ok(())
    }

    fn attr(&mut self, value: &AttrValue, handles: &[Tensor], is_loop_body: bool) -> Result<proto::AttrValue> {
        match value {
            AttrValue::Func(function) => {
                Ok(function_attr(&self.library.add(function.program(), handles, is_loop_body)?))
            }
            AttrValue::Funcs(functions) => {
                let named = |function: &crate::ConcreteFunction| {
                    Ok(proto::NameAttrList {
                        name: self.library.add(function.program(), handles, false)?,
                        ..Default::default()
                    })
                };
                let list =
                    proto::AttrList { func: functions.iter().map(named).collect::<Result<_>>()?, ..Default::default() };
                Ok(proto::AttrValue { value: Some(AttrKind::List(Box::new(list))) })
            }
            plain => write_attr(plain),
        }
    }

    fn waited_for(&mut self, node: &Node, name: &str) -> Vec<String> {
        if !self.is_function {
            return node.controls.iter().filter_map(|control| self.names.get(control).cloned()).collect();
        }
        if node.op.def.is_pure() {
            return Vec::new();
        }
        self.is_stateful = true;
        if node.op.def.has_effect() {
            return self.reads_since_effect.drain(..).chain(self.last_effect.replace(name.to_owned())).collect();
        }
        self.reads_since_effect.push(name.to_owned());
        Vec::from_iter(self.last_effect.clone())
    }
}

/// Every attribute's value: as the inputs imply it, as given, or by default.
pub(crate) fn all_attrs(op: &Op, dtypes: &[DType]) -> Result<Vec<(&'static str, AttrValue)>> {
    let args = op.schema().input_args(op, dtypes.len())?;
    let value = |(index, attr): (usize, &crate::dispatch::schema::AttrDef)| {
        Some((attr.name, implied_attr(op, index, &args, dtypes).or_else(|| op.attr(attr.name).cloned())?))
    };
    Ok(op.schema().attrs.iter().enumerate().filter_map(value).collect())
}

fn length(arg: &Arg, op: &Op, attrs: &[(&str, AttrValue)]) -> usize {
    let attr = arg.length.or(if let ArgType::Each(attr) = arg.dtype { Some(attr) } else { None });
    match attr.and_then(|attr| attrs.iter().find(|(name, _)| *name == op.schema().attrs[attr].name)) {
        Some((_, AttrValue::Int(length))) => *length as usize,
        Some((_, AttrValue::Types(dtypes))) => dtypes.len(),
        _ => 1,
    }
}
