//! Version 1's tensor arrays. Each op takes the `flow` that the one before it gave, so the flow can be the list itself.

use ferroflow_formats::proto::NodeDef;

use super::{Lazy, Scope, attr, required, tensors, values};
use crate::ops::lists::shape_tensor;
use crate::{DType, IntoTensor, Result, Tensor, TensorShape, error, op};

impl Scope<'_> {
    pub(super) fn tensor_array(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let shape = shape_tensor(&attr(node, "element_shape").unwrap_or_else(TensorShape::unknown))?;
        let reading = |name, list: &Tensor| {
            Result::<_>::Ok(op(name).input(list).attr("element_dtype", required::<DType>(node, "dtype")?))
        };
        let call = match (&node.op["TensorArray".len()..], &tensors(inputs)?[..]) {
            ("V3", [size]) => {
                let list = op("TensorListReserve")
                    .input(shape)
                    .input(size)
                    .attr("element_dtype", required::<DType>(node, "dtype")?);
                return Ok(values([0.into_tensor()?, list.output()?]));
            }
            ("CloseV3", _) => return Ok(Vec::new()),
            ("SizeV3", [_, list]) => op("TensorListLength").input(list),
            ("ReadV3", [_, index, list]) => reading("TensorListGetItem", list)?.input(index).input(shape),
            ("GatherV3", [_, indices, list]) => reading("TensorListGather", list)?.input(indices).input(shape),
            ("ConcatV3", [_, list]) => {
                let rest = attr(node, "element_shape_except0").unwrap_or_else(TensorShape::unknown);
                reading("TensorListConcatV2", list)?
                    .input(shape_tensor(&TensorShape::from([-1]).concatenate(&rest)))
                    .input([0i64; 0])
            }
            ("WriteV3", [_, index, item, list]) => {
                op("TensorListSetItem").inputs([list, index, item]).attr("resize_if_index_out_of_bounds", true)
            }
            ("ScatterV3", [_, indices, rows, list]) => {
                op("TensorListScatterIntoExistingList").inputs([list, rows, indices])
            }
            ("SplitV3", [_, joined, lengths, _]) => op("TensorListSplit").inputs([joined, &shape, lengths]),
            _ => return Err(error!(InvalidArgument, "{} cannot have {} inputs", node.op, inputs.len())),
        };
        call.run().map(values)
    }
}
