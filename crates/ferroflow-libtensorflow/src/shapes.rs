//! The runtime's shape inference.

use ferroflow_formats::proto::{self, GraphDef};

use crate::Runtime;
use crate::api::{Buffer, Output, Owned};
use crate::status::{Code, Error, Result, c_string};

impl Runtime {
    /// The sizes of each output of the node `name` in `graph`: -1 for an unknown size, and `None` for an unknown rank.
    pub fn output_shapes(&self, graph: &GraphDef, name: &str) -> Result<Vec<Option<Vec<i64>>>> {
        let (api, encoded, name) = (self.api, proto::encode(graph), c_string(name)?);
        // SAFETY: The graph and the options are new. The operation belongs to the graph, each output is one that it has,
        // and `sizes` is as long as that output's rank.
        unsafe {
            let graph = Owned::new((api.TF_NewGraph)(), api.TF_DeleteGraph)?;
            let options = Owned::new((api.TF_NewImportGraphDefOptions)(), api.TF_DeleteImportGraphDefOptions)?;
            let buffer = Buffer::lending(&encoded);
            api.checked(|status| (api.TF_GraphImportGraphDef)(graph.get(), &buffer, options.get(), status))?;
            let node = (api.TF_GraphOperationByName)(graph.get(), name.as_ptr());
            if node.is_null() {
                return Err(Error::new(Code::NotFound, format!("the graph has no node {name:?}")));
            }
            let shape = |index| {
                let output = Output(node, index);
                let rank = api.checked(|status| (api.TF_GraphGetTensorNumDims)(graph.get(), output, status))?;
                let Ok(mut sizes) = usize::try_from(rank).map(|rank| vec![0; rank]) else { return Ok(None) };
                api.checked(|status| {
                    (api.TF_GraphGetTensorShape)(graph.get(), output, sizes.as_mut_ptr(), rank, status)
                })?;
                Ok(Some(sizes))
            };
            (0..(api.TF_OperationNumOutputs)(node)).map(shape).collect()
        }
    }
}
