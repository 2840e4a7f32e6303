//! Tables, and the variables that are assigned: their handles, and the subgraph that fills them once.

use std::collections::BTreeSet;

use tf::{TensorSpec, Variable};

use crate::converter::graph::{Field, Graph, Id, Operator, Options, type_field};
use crate::prelude::*;

/// The dtypes of the keys and values of the only tables that Lite has.
const TABLE_DTYPES: [[DType; 2]; 2] = [[DType::String, DType::Int64], [DType::Int64, DType::String]];

struct Resource {
    handle: Tensor,
    /// The builtin that gives its handle, with the options that tell it from the others.
    source: (&'static str, Options),
    /// The builtin that fills it, with what that takes after the handle.
    filler: (&'static str, Vec<Tensor>),
}

/// The resources of a file.
#[derive(Default)]
pub(super) struct Resources(Vec<Resource>);

impl Resource {
    fn variable(handle: &Tensor, variable: &Variable, number: usize) -> Result<Self> {
        let options = Options::default()
            .with("container", Field::Text(String::new()))
            .with("shared_name", Field::Text(format!("{}_{number}", variable.name())));
        let filler = ("ASSIGN_VARIABLE", vec![variable.read_value()?]);
        Ok(Self { handle: handle.clone(), source: ("VAR_HANDLE", options), filler })
    }

    /// A table exports its contents only under its own dtypes.
    fn table(handle: &Tensor, number: usize) -> Option<Self> {
        let export = |&[key, value]: &[DType; 2]| {
            op("LookupTableExportV2").input(handle).attr("Tkeys", key).attr("Tvalues", value).unpack().ok()
        };
        let [keys, values] = TABLE_DTYPES.iter().find_map(export).filter(|[_, values]| values.rank() == Some(1))?;
        let options = Options::default()
            .with("table_id", Field::Int(number as i32))
            .with("key_dtype", type_field(keys.dtype()))
            .with("value_dtype", type_field(values.dtype()));
        Some(Self {
            handle: handle.clone(),
            source: ("HASHTABLE", options),
            filler: ("HASHTABLE_IMPORT", vec![keys, values]),
        })
    }

    fn emit_handle(&self, graph: &mut Graph) -> Id {
        let (builtin, options) = self.source.clone();
        let sizes: &[usize] = if builtin == "HASHTABLE" { &[1] } else { &[] };
        graph.emit(builtin, &[], options, TensorSpec::new(sizes, DType::Resource))
    }
}

impl Resources {
    /// The value that stands for a handle in `graph`. A resource that Lite has no kind for is noted among the
    /// `refused`.
    pub(super) fn handle(&mut self, graph: &mut Graph, handle: &Tensor, refused: &mut BTreeSet<String>) -> Result<Id> {
        if let Some(known) = self.0.iter().find(|known| known.handle.id() == handle.id()) {
            return Ok(known.emit_handle(graph));
        }
        let resource = match Variable::from_handle(handle) {
            Some(variable) => Some(Resource::variable(handle, &variable, self.0.len())?),
            None => Resource::table(handle, self.0.len()),
        };
        let Some(resource) = resource else {
            refused.insert("a table that maps neither string to int64 nor int64 to string".to_owned());
            return Ok(graph.add_value("table", handle.spec().clone()));
        };
        let id = resource.emit_handle(graph);
        self.0.push(resource);
        Ok(id)
    }

    /// The subgraph that gives each its present contents, if there are any.
    pub(super) fn initializer(&self) -> Result<Option<Graph>> {
        let mut graph = Graph { name: "initializer".to_owned(), ..Graph::default() };
        for resource in &self.0 {
            let (name, contents) = &resource.filler;
            let mut inputs = vec![resource.emit_handle(&mut graph)];
            for part in contents {
                inputs.push(graph.add_constant("initial", part)?);
            }
            graph.operators.push(Operator { name, inputs, outputs: Vec::new(), options: Options::default() });
        }
        Ok((!self.0.is_empty()).then_some(graph))
    }
}
