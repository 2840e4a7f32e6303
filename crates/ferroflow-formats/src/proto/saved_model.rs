//! The outer layers of `saved_model.pb`: meta graphs, signatures and collections.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{
    BytesList, FloatList, GraphDef, Int64List, OpList, SavedObjectGraph, TensorProto, TensorShapeProto, TypeSpecProto,
};

/// The contents of `saved_model.pb`.
#[derive(Clone, PartialEq, Message)]
pub struct SavedModel {
    /// Always 1.
    #[prost(int64, tag = "1")]
    pub saved_model_schema_version: i64,
    /// One graph for each set of tags.
    #[prost(message, repeated, tag = "2")]
    pub meta_graphs: Vec<MetaGraphDef>,
}

/// A graph with all that is needed to restore and call it.
#[derive(Clone, PartialEq, Message)]
pub struct MetaGraphDef {
    /// Tags and versions.
    #[prost(message, optional, tag = "1")]
    pub meta_info_def: Option<MetaInfoDef>,
    /// The graph.
    #[prost(message, optional, tag = "2")]
    pub graph_def: Option<GraphDef>,
    /// The nodes that save and restore its variables.
    #[prost(message, optional, tag = "3")]
    pub saver_def: Option<SaverDef>,
    /// Named lists: variables, and in version 1 the init op and assets.
    #[prost(btree_map = "string, message", tag = "4")]
    pub collection_def: BTreeMap<String, CollectionDef>,
    /// The entry points, and in version 2 the init op.
    #[prost(btree_map = "string, message", tag = "5")]
    pub signature_def: BTreeMap<String, SignatureDef>,
    /// The files under `assets/`.
    #[prost(message, repeated, tag = "6")]
    pub asset_file_def: Vec<AssetFileDef>,
    /// The Python objects of a version 2 model.
    #[prost(message, optional, tag = "7")]
    pub object_graph_def: Option<SavedObjectGraph>,
}

/// Facts about a [`MetaGraphDef`].
#[derive(Clone, PartialEq, Message)]
pub struct MetaInfoDef {
    /// A version of the author's choosing.
    #[prost(string, tag = "1")]
    pub meta_graph_version: String,
    /// The signatures of the ops used.
    #[prost(message, optional, tag = "2")]
    pub stripped_op_list: Option<OpList>,
    /// The tags that select this graph, such as `serve`.
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
    /// The release that wrote it.
    #[prost(string, tag = "5")]
    pub tensorflow_version: String,
    /// The revision that wrote it.
    #[prost(string, tag = "6")]
    pub tensorflow_git_version: String,
    /// Whether attributes at their default were left out.
    #[prost(bool, tag = "7")]
    pub stripped_default_attrs: bool,
    /// The author's names for library functions.
    #[prost(btree_map = "string, string", tag = "8")]
    pub function_aliases: BTreeMap<String, String>,
}

/// The nodes that save and restore a graph's variables.
#[derive(Clone, PartialEq, Message)]
pub struct SaverDef {
    /// The tensor to feed with a checkpoint's prefix.
    #[prost(string, tag = "1")]
    pub filename_tensor_name: String,
    /// The tensor to fetch in order to save.
    #[prost(string, tag = "2")]
    pub save_tensor_name: String,
    /// The node to run in order to restore.
    #[prost(string, tag = "3")]
    pub restore_op_name: String,
    /// How many checkpoints to keep; zero keeps all.
    #[prost(int32, tag = "4")]
    pub max_to_keep: i32,
    /// Whether each device writes its own shard.
    #[prost(bool, tag = "5")]
    pub sharded: bool,
    /// How often a checkpoint is kept for good.
    #[prost(float, tag = "6")]
    pub keep_checkpoint_every_n_hours: f32,
    /// The checkpoint format: 2 for tensor bundles.
    #[prost(int32, tag = "7")]
    pub version: i32,
}

/// A named list in a graph.
#[derive(Clone, PartialEq, Message)]
pub struct CollectionDef {
    /// The value, if one is set.
    #[prost(oneof = "CollectionKind", tags = "1, 2, 3, 4, 5")]
    pub kind: Option<CollectionKind>,
}

/// What a [`CollectionDef`] holds.
#[derive(Clone, PartialEq, Oneof)]
pub enum CollectionKind {
    /// Names of nodes or tensors.
    #[prost(message, tag = "1")]
    NodeList(NodeList),
    /// Strings, or encoded messages such as [`VariableDef`].
    #[prost(message, tag = "2")]
    BytesList(BytesList),
    /// Integers.
    #[prost(message, tag = "3")]
    Int64List(Int64List),
    /// Floats.
    #[prost(message, tag = "4")]
    FloatList(FloatList),
    /// Messages that name their type.
    #[prost(message, tag = "5")]
    AnyList(AnyList),
}

/// A list of node or tensor names.
#[derive(Clone, PartialEq, Message)]
pub struct NodeList {
    /// The names.
    #[prost(string, repeated, tag = "1")]
    pub value: Vec<String>,
}

/// A list of [`Any`] messages.
#[derive(Clone, PartialEq, Message)]
pub struct AnyList {
    /// The messages.
    #[prost(message, repeated, tag = "1")]
    pub value: Vec<Any>,
}

/// An encoded message with the name of its type.
#[derive(Clone, PartialEq, Message)]
pub struct Any {
    /// Ends in the type's full name, such as `tensorflow.AssetFileDef`.
    #[prost(string, tag = "1")]
    pub type_url: String,
    /// The encoded message.
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
}

/// An entry point of a model.
#[derive(Clone, PartialEq, Message)]
pub struct SignatureDef {
    /// The tensors to feed.
    #[prost(btree_map = "string, message", tag = "1")]
    pub inputs: BTreeMap<String, TensorInfo>,
    /// The tensors to fetch.
    #[prost(btree_map = "string, message", tag = "2")]
    pub outputs: BTreeMap<String, TensorInfo>,
    /// The kind of call, such as `tensorflow/serving/predict`.
    #[prost(string, tag = "3")]
    pub method_name: String,
    /// Values for inputs that may be left out.
    #[prost(btree_map = "string, message", tag = "4")]
    pub defaults: BTreeMap<String, TensorProto>,
}

/// An input or output of a signature.
#[derive(Clone, PartialEq, Message)]
pub struct TensorInfo {
    /// The tensors in the graph.
    #[prost(oneof = "TensorEncoding", tags = "1, 4, 5")]
    pub encoding: Option<TensorEncoding>,
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "2")]
    pub dtype: i32,
    /// The shape.
    #[prost(message, optional, tag = "3")]
    pub tensor_shape: Option<TensorShapeProto>,
}

/// The graph tensors behind a [`TensorInfo`].
#[derive(Clone, PartialEq, Oneof)]
pub enum TensorEncoding {
    /// The name of a dense tensor.
    #[prost(string, tag = "1")]
    Name(String),
    /// The parts of a sparse tensor.
    #[prost(message, tag = "4")]
    CooSparse(Box<CooSparse>),
    /// The parts of a ragged or other composite tensor.
    #[prost(message, tag = "5")]
    CompositeTensor(Box<CompositeTensor>),
}

/// The names of the three parts of a sparse tensor.
#[derive(Clone, PartialEq, Message)]
pub struct CooSparse {
    /// The values.
    #[prost(string, tag = "1")]
    pub values_tensor_name: String,
    /// Their coordinates.
    #[prost(string, tag = "2")]
    pub indices_tensor_name: String,
    /// The shape of the whole.
    #[prost(string, tag = "3")]
    pub dense_shape_tensor_name: String,
}

/// A value made of several tensors.
#[derive(Clone, PartialEq, Message)]
pub struct CompositeTensor {
    /// What kind of value it is.
    #[prost(message, optional, tag = "1")]
    pub type_spec: Option<TypeSpecProto>,
    /// Its tensors, flattened.
    #[prost(message, repeated, tag = "2")]
    pub components: Vec<TensorInfo>,
}

/// A file that a model reads.
#[derive(Clone, PartialEq, Message)]
pub struct AssetFileDef {
    /// The tensor to feed with the file's path.
    #[prost(message, optional, tag = "1")]
    pub tensor_info: Option<TensorInfo>,
    /// The file's name under `assets/`.
    #[prost(string, tag = "2")]
    pub filename: String,
}

/// A variable in a graph's collections.
#[derive(Clone, PartialEq, Message)]
pub struct VariableDef {
    /// The tensor that is its handle or reference.
    #[prost(string, tag = "1")]
    pub variable_name: String,
    /// The node that initializes it.
    #[prost(string, tag = "2")]
    pub initializer_name: String,
    /// The tensor that reads it.
    #[prost(string, tag = "3")]
    pub snapshot_name: String,
    /// Its place in a partitioned variable.
    #[prost(message, optional, tag = "4")]
    pub save_slice_info_def: Option<SaveSliceInfoDef>,
    /// Whether it is a resource variable rather than a reference variable.
    #[prost(bool, tag = "5")]
    pub is_resource: bool,
    /// The tensor that holds its first value.
    #[prost(string, tag = "6")]
    pub initial_value_name: String,
    /// Whether optimizers update it.
    #[prost(bool, tag = "7")]
    pub trainable: bool,
    /// When replicas synchronize it; zero is automatic.
    #[prost(int32, tag = "8")]
    pub synchronization: i32,
    /// How replicas combine updates; zero is not at all.
    #[prost(int32, tag = "9")]
    pub aggregation: i32,
}

/// The place of one partition in its variable.
#[derive(Clone, PartialEq, Message)]
pub struct SaveSliceInfoDef {
    /// The name of the whole variable.
    #[prost(string, tag = "1")]
    pub full_name: String,
    /// The shape of the whole variable.
    #[prost(int64, repeated, tag = "2")]
    pub full_shape: Vec<i64>,
    /// Where the partition starts.
    #[prost(int64, repeated, tag = "3")]
    pub var_offset: Vec<i64>,
    /// The partition's shape.
    #[prost(int64, repeated, tag = "4")]
    pub var_shape: Vec<i64>,
}
