//! Writing graphs and functions as TensorFlow's protobufs.

mod for_lite;
pub(crate) mod nodes;
mod portable;

use ferroflow_formats::proto::{self, ArgDef, AttrKind, FunctionDef, NodeDef};
pub use nodes::Writer;
pub use portable::Variables;
pub use portable::portable;
use rustc_hash::FxHashSet;

use super::values::{dtype_code, write_attr, write_shape};
use crate::graph::Program;
use crate::{AttrValue, DType, Result, Tensor, TensorSpec, Variable};

/// The version of the GraphDef format that is written: TensorFlow 2.12's.
const PRODUCER: i32 = 1395;

/// The functions of a file.
#[derive(Default)]
pub struct Library {
    /// Each comes after those that it calls.
    pub functions: Vec<FunctionDef>,
    /// Ends the functions' names, to keep them apart from those of other libraries.
    pub suffix: String,
}

/// A node with these inputs and attributes.
pub fn node<const N: usize>(
    name: &str,
    op: &str,
    inputs: impl IntoIterator<Item = String>,
    attrs: [(&str, AttrValue); N],
) -> Result<NodeDef> {
    let attr =
        attrs.into_iter().map(|(name, value)| Ok((name.to_owned(), write_attr(&value)?))).collect::<Result<_>>()?;
    Ok(NodeDef { name: name.to_owned(), op: op.to_owned(), input: Vec::from_iter(inputs), attr, ..Default::default() })
}

/// A `Const` node.
pub fn constant(name: &str, value: Tensor) -> Result<NodeDef> {
    node(name, "Const", [], [("dtype", value.dtype().into()), ("value", value.into())])
}

/// An attribute that names a function of the library.
pub fn function_attr(name: &str) -> proto::AttrValue {
    proto::AttrValue {
        value: Some(AttrKind::Func(Box::new(proto::NameAttrList { name: name.to_owned(), ..Default::default() }))),
    }
}

/// The variables and tables that a program uses, in its own nodes or in its functions.
pub fn handles_of(program: &Program) -> Vec<Tensor> {
    let mut found = Vec::new();
    let mut seen = FxHashSet::default();
    for node in &program.nodes {
        found.extend(node.constant().filter(|value| value.dtype() == DType::Resource).cloned());
        found.extend(node.op.functions().flat_map(|function| handles_of(function.program())));
    }
    found.retain(|handle| seen.insert(handle.id()));
    found
}

fn argument(name: String, spec: &TensorSpec, handle: Option<&Tensor>) -> ArgDef {
    let data = |variable: Variable| proto::DtypeAndShape {
        dtype: dtype_code(variable.dtype()),
        shape: Some(write_shape(variable.shape())),
    };
    let handle_data = Vec::from_iter(handle.and_then(Variable::from_handle).map(data));
    ArgDef { name, r#type: dtype_code(spec.dtype), handle_data, ..Default::default() }
}

impl Library {
    /// Adds a function that takes `handles` after the program's own inputs and perhaps returns them, and gives its name.
    pub fn add(&mut self, program: &Program, handles: &[Tensor], returns_handles: bool) -> Result<String> {
        let own = program.inputs.iter().map(|&edge| (program.spec(edge), None));
        let parameters: Vec<_> = own.chain(handles.iter().map(|handle| (handle.spec(), Some(handle)))).collect();
        let names: Vec<_> = (0..parameters.len()).map(|index| format!("arg_{index}")).collect();
        let mut writer = Writer::for_function(self, program, &names, handles);
        writer.write(&program.live_nodes())?;

        let own = program.outputs.iter().map(|&edge| (writer.reference(edge), program.spec(edge)));
        let passed = names[program.inputs.len()..]
            .iter()
            .cloned()
            .zip(handles.iter().map(Tensor::spec))
            .filter(|_| returns_handles);
        let results: Vec<_> = own.chain(passed).collect();
        let (mut function, mut signature) = (FunctionDef::default(), proto::OpDef::default());
        for (index, (source, spec)) in results.into_iter().enumerate() {
            let name = writer.fresh_name("Identity");
            writer.nodes.push(node(&name, "Identity", [source], [("T", spec.dtype.into())])?);
            function.ret.insert(format!("result_{index}"), format!("{name}:output:0"));
            signature.output_arg.push(argument(format!("result_{index}"), spec, None));
        }
        signature.is_stateful = writer.is_stateful;
        signature.control_output.extend(writer.last_effect.clone());
        function.control_ret.extend(writer.last_effect.map(|name| (name.clone(), name)));
        function.node_def = writer.nodes;

        let shapes = parameters.iter().map(|(spec, _)| spec.shape.clone()).collect::<Vec<_>>();
        function.attr.insert("_input_shapes".into(), write_attr(&shapes.into())?);
        signature.input_arg =
            names.into_iter().zip(parameters).map(|(name, (spec, handle))| argument(name, spec, handle)).collect();
        signature.name = format!("__inference_function_{}{}", self.functions.len(), self.suffix);
        let name = signature.name.clone();
        self.functions.push(FunctionDef { signature: Some(signature), ..function });
        Ok(name)
    }

    /// A graph of these nodes, with this as its library.
    pub fn into_graph(self, node: Vec<NodeDef>) -> proto::GraphDef {
        let library = Some(proto::FunctionDefLibrary { function: self.functions, ..Default::default() });
        proto::GraphDef {
            node,
            library,
            versions: Some(proto::VersionDef { producer: PRODUCER, min_consumer: 12, ..Default::default() }),
        }
    }
}
