//! How a SavedModel describes its functions' arguments and results to Python.

use ferroflow_core::internal::graphs::{dtype_code, write_shape};
use ferroflow_core::{TensorSpec, Tensors};
use ferroflow_formats::proto::{self, StructuredKind, StructuredValue};

fn value(kind: StructuredKind) -> StructuredValue {
    StructuredValue { kind: Some(kind) }
}

pub(super) fn tensor_info(name: String, spec: &TensorSpec) -> proto::TensorInfo {
    let encoding = Some(proto::TensorEncoding::Name(name));
    proto::TensorInfo { encoding, dtype: dtype_code(spec.dtype), tensor_shape: Some(write_shape(&spec.shape)) }
}

/// The specs of `tensors` in their structure.
pub(super) fn structured(tensors: &Tensors, name: &str) -> StructuredValue {
    let (names, items) = (tensors.names(), tensors.items());
    value(if tensors.is_list() {
        StructuredKind::List(proto::SequenceValue { values: items.iter().map(|item| structured(item, "")).collect() })
    } else if let ([], [tensor]) = (&names[..], &tensors[..]) {
        let shape = Some(write_shape(tensor.shape()));
        let dtype = dtype_code(tensor.dtype());
        StructuredKind::TensorSpec(Box::new(proto::TensorSpecProto { name: name.to_owned(), shape, dtype }))
    } else {
        let fields = names.into_iter().zip(&items).map(|(name, item)| (name.to_owned(), structured(item, name)));
        StructuredKind::Dict(proto::DictValue { fields: fields.collect() })
    })
}

/// Python's `(args, kwargs)` for a call with these keyword arguments.
pub(super) fn keyword_call(arguments: &Tensors) -> StructuredValue {
    let tuple = |values| value(StructuredKind::Tuple(proto::SequenceValue { values }));
    tuple(vec![tuple(Vec::new()), structured(arguments, "")])
}
