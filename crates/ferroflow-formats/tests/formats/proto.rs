//! Protocol buffers.

use ferroflow_formats::bundle;
use ferroflow_formats::proto::{self, *};
use ferroflow_formats::{ArrayData, DataType};

use crate::*;

#[test]
fn reads_constants_packed_and_repeated() {
    let graph: GraphDef = proto::read(fixture("constants.pb")).unwrap();
    let constant = |name: &str| match &graph.node.iter().find(|node| node.name == name).unwrap().attr["value"].value {
        Some(AttrKind::Tensor(tensor)) => tensor.to_array(LIMIT).unwrap(),
        other => panic!("{name} is {other:?}"),
    };
    for dtype in all_types() {
        assert_eq!(constant(dtype.name()), sample(dtype));
        assert_eq!(constant(&format!("{dtype}/repeated")), array(dtype, &[5], [0, 1, 1, 1, 1]));
    }
}

#[test]
fn constants_round_trip() {
    for (_, array) in assortment(all_types()) {
        let bytes = proto::encode(&TensorProto::from_array(array.clone()).unwrap());
        assert_eq!(proto::decode::<TensorProto>(&bytes).unwrap().to_array(LIMIT).unwrap(), array);
    }
}

#[test]
fn a_constant_without_values_is_zeros_up_to_the_limit() {
    let zeros = |dtype: DataType, size| {
        let tensor_shape = Some(TensorShapeProto::from_sizes([size]));
        TensorProto { dtype: dtype.code(), tensor_shape, ..Default::default() }.to_array(LIMIT)
    };
    for dtype in [Float32, String] {
        assert_eq!(zeros(dtype, 2).unwrap(), array(dtype, &[2], [0, 0]));
        assert_fails(zeros(dtype, 1 << 20), ErrorKind::TooLarge, &["limit"]);
        assert_fails(zeros(dtype, -1), ErrorKind::Corrupt, &["[-1]"]);
    }
    assert_fails(zeros(Variant, 1), ErrorKind::Unsupported, &["variant"]);
    assert_eq!(DataType::from_code(101).unwrap(), Float32);
}

#[test]
fn follows_a_saved_model_to_its_weights() {
    let model: SavedModel = proto::read(fixture("saved_model/saved_model.pb")).unwrap();
    assert_eq!(proto::decode::<SavedModel>(&proto::encode(&model)).unwrap(), model);
    let meta_graph = &model.meta_graphs[0];
    assert_eq!(meta_graph.meta_info_def.as_ref().unwrap().tags, ["serve"]);
    let input = &meta_graph.signature_def["serving_default"].inputs["head_input"];
    assert_eq!(input.encoding, Some(TensorEncoding::Name("serving_default_head_input:0".into())));
    assert_eq!(input.tensor_shape.as_ref().unwrap().sizes(), Some(vec![-1, 2]));
    let functions = &meta_graph.graph_def.as_ref().unwrap().library.as_ref().unwrap().function;
    assert!(functions.iter().flat_map(|function| &function.node_def).any(|node| node.op == "MatMul"));

    let is_kernel =
        |node: &SavedObject| matches!(&node.kind, Some(SavedObjectKind::Variable(v)) if v.name == "head/kernel");
    let kernel = meta_graph.object_graph_def.as_ref().unwrap().nodes.iter().position(is_kernel).unwrap();
    let checkpoint = bundle::Reader::open(fixture("saved_model/variables/variables")).unwrap();
    let ArrayData::Strings(encoded) = checkpoint.read(bundle::OBJECT_GRAPH_KEY).unwrap().data else { panic!() };
    let objects: TrackableObjectGraph = proto::decode(&encoded[0]).unwrap();
    let key = &objects.nodes[kernel].attributes[0].checkpoint_key;
    assert_eq!(checkpoint.read(key).unwrap(), array(Float32, &[2, 1], [2, 3]));

    let keras: SavedMetadata = proto::read(fixture("saved_model/keras_metadata.pb")).unwrap();
    assert_eq!((&*keras.nodes[0].node_path, &*keras.nodes[0].identifier), ("root", "_tf_keras_sequential"));
}

#[test]
fn refuses_deep_nesting_and_other_files() {
    let wrap = |inner| StructuredValue { kind: Some(StructuredKind::List(SequenceValue { values: vec![inner] })) };
    let deep = (0..60).fold(StructuredValue::default(), |inner, _| wrap(inner));
    assert_fails(proto::decode::<StructuredValue>(&proto::encode(&deep)), ErrorKind::Corrupt, &["recursion"]);
    assert_fails(proto::read::<GraphDef>(fixture("h5py.h5")), ErrorKind::Corrupt, &["h5py.h5", "GraphDef"]);
}

#[test]
fn checkpoint_state_keeps_awkward_names() {
    let expected = CheckpointState {
        model_checkpoint_path: "café \"2\"".into(),
        all_model_checkpoint_paths: vec!["a".into(), "café \"2\"".into()],
        all_model_checkpoint_timestamps: vec![1.5, 2.5],
        last_preserved_timestamp: 0.5,
    };
    assert_eq!(CheckpointState::read(fixture("checkpoint")).unwrap(), expected);
    assert_eq!(expected.to_string().parse::<CheckpointState>().unwrap(), expected);
    let octal: CheckpointState = r"model_checkpoint_path: 'C:\\caf\303\251'".parse().unwrap();
    assert_eq!(octal.model_checkpoint_path, r"C:\café");
    assert_fails("\nlatest: 3".parse::<CheckpointState>(), ErrorKind::Corrupt, &["line 2", "latest: 3"]);
}
