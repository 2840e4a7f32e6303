//! The object graphs of version 2 SavedModels and checkpoints, and Keras 2's notes on them.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{Any, StructuredValue, TensorShapeProto, VersionDef};

/// The Python objects that a SavedModel was made from.
#[derive(Clone, PartialEq, Message)]
pub struct SavedObjectGraph {
    /// The objects. The first is the root, and node ids index this list.
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<SavedObject>,
    /// How to call each library function.
    #[prost(btree_map = "string, message", tag = "2")]
    pub concrete_functions: BTreeMap<String, SavedConcreteFunction>,
}

/// One object of a [`SavedObjectGraph`].
#[derive(Clone, PartialEq, Message)]
pub struct SavedObject {
    /// Its tracked attributes.
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<ObjectReference>,
    /// An optimizer's state for each variable.
    #[prost(message, repeated, tag = "3")]
    pub slot_variables: Vec<SlotVariableReference>,
    /// The value, if one is set.
    #[prost(oneof = "SavedObjectKind", tags = "4, 5, 6, 7, 8, 9, 10, 12")]
    pub kind: Option<SavedObjectKind>,
    /// The functions that save and restore its values.
    #[prost(btree_map = "string, message", tag = "11")]
    pub saveable_objects: BTreeMap<String, SaveableObject>,
    /// The name of a class registered for loading.
    #[prost(string, tag = "13")]
    pub registered_name: String,
    /// That class's own data.
    #[prost(message, optional, tag = "14")]
    pub serialized_user_proto: Option<Any>,
    /// Objects to load before this one.
    #[prost(message, repeated, tag = "15")]
    pub dependencies: Vec<ObjectReference>,
    /// The name of the custom saver that checkpoints it.
    #[prost(string, tag = "16")]
    pub registered_saver: String,
}

/// What a [`SavedObject`] is.
#[derive(Clone, PartialEq, Oneof)]
pub enum SavedObjectKind {
    /// A module, layer or container.
    #[prost(message, tag = "4")]
    UserObject(SavedUserObject),
    /// A file.
    #[prost(message, tag = "5")]
    Asset(SavedAsset),
    /// A `tf.function`.
    #[prost(message, tag = "6")]
    Function(Box<SavedFunction>),
    /// A variable.
    #[prost(message, tag = "7")]
    Variable(Box<SavedVariable>),
    /// One trace of a function, such as a signature.
    #[prost(message, tag = "8")]
    BareConcreteFunction(Box<SavedBareConcreteFunction>),
    /// A constant that functions capture.
    #[prost(message, tag = "9")]
    Constant(SavedConstant),
    /// A table or other resource, which its child functions create and fill.
    #[prost(message, tag = "10")]
    Resource(SavedResource),
    /// A tensor that a custom gradient captures.
    #[prost(message, tag = "12")]
    CapturedTensor(CapturedTensor),
}

/// A named edge to an object.
#[derive(Clone, PartialEq, Message)]
pub struct ObjectReference {
    /// The object.
    #[prost(int32, tag = "1")]
    pub node_id: i32,
    /// The attribute, key or index that holds it.
    #[prost(string, tag = "2")]
    pub local_name: String,
}

/// An optimizer's variable that belongs to a model's variable.
#[derive(Clone, PartialEq, Message)]
pub struct SlotVariableReference {
    /// The model's variable.
    #[prost(int32, tag = "1")]
    pub original_variable_node_id: i32,
    /// The slot, such as `momentum`.
    #[prost(string, tag = "2")]
    pub slot_name: String,
    /// The optimizer's variable.
    #[prost(int32, tag = "3")]
    pub slot_variable_node_id: i32,
}

/// A module, layer or container.
#[derive(Clone, PartialEq, Message)]
pub struct SavedUserObject {
    /// Its kind, such as `_generic_user_object` or `signature_map`.
    #[prost(string, tag = "1")]
    pub identifier: String,
    /// The version of that kind.
    #[prost(message, optional, tag = "2")]
    pub version: Option<VersionDef>,
    /// Keras's JSON, in models older than `keras_metadata.pb`.
    #[prost(string, tag = "3")]
    pub metadata: String,
}

/// A file that an object tracks.
#[derive(Clone, PartialEq, Message)]
pub struct SavedAsset {
    /// Its position in [`MetaGraphDef::asset_file_def`](super::MetaGraphDef::asset_file_def).
    #[prost(int32, tag = "1")]
    pub asset_file_def_index: i32,
}

/// A `tf.function`.
#[derive(Clone, PartialEq, Message)]
pub struct SavedFunction {
    /// The library functions that are its traces.
    #[prost(string, repeated, tag = "1")]
    pub concrete_functions: Vec<String>,
    /// Its Python signature.
    #[prost(message, optional, tag = "2")]
    pub function_spec: Option<FunctionSpec>,
}

/// One trace of a function, called with flat tensors.
#[derive(Clone, PartialEq, Message)]
pub struct SavedBareConcreteFunction {
    /// The library function.
    #[prost(string, tag = "1")]
    pub concrete_function_name: String,
    /// A name for each argument.
    #[prost(string, repeated, tag = "2")]
    pub argument_keywords: Vec<String>,
    /// How many arguments may be given by position.
    #[prost(int64, tag = "3")]
    pub allowed_positional_arguments: i64,
    /// Its Python signature.
    #[prost(message, optional, tag = "4")]
    pub function_spec: Option<FunctionSpec>,
}

/// The Python signature of a function.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionSpec {
    /// The result of `inspect.getfullargspec`.
    #[prost(message, optional, tag = "1")]
    pub fullargspec: Option<StructuredValue>,
    /// Whether the first argument is `self`.
    #[prost(bool, tag = "2")]
    pub is_method: bool,
    /// The `input_signature` that it was declared with.
    #[prost(message, optional, tag = "5")]
    pub input_signature: Option<StructuredValue>,
    /// Whether to use XLA: 0 by default, 1 for on and 2 for off.
    #[prost(int32, tag = "6")]
    pub jit_compile: i32,
}

/// How to call one library function.
#[derive(Clone, PartialEq, Message)]
pub struct SavedConcreteFunction {
    /// The objects that it captures, passed after the caller's arguments.
    #[prost(int32, repeated, tag = "2")]
    pub bound_inputs: Vec<i32>,
    /// A tuple of the positional and the keyword arguments.
    #[prost(message, optional, tag = "3")]
    pub canonicalized_input_signature: Option<StructuredValue>,
    /// The structure of the results.
    #[prost(message, optional, tag = "4")]
    pub output_signature: Option<StructuredValue>,
}

/// A variable, whose value is in the checkpoint.
#[derive(Clone, PartialEq, Message)]
pub struct SavedVariable {
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    /// The shape.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    /// Whether optimizers update it.
    #[prost(bool, tag = "3")]
    pub trainable: bool,
    /// When replicas synchronize it; zero is automatic.
    #[prost(int32, tag = "4")]
    pub synchronization: i32,
    /// How replicas combine updates; zero is not at all.
    #[prost(int32, tag = "5")]
    pub aggregation: i32,
    /// Its name, without `:0`.
    #[prost(string, tag = "6")]
    pub name: String,
    /// The device that held it, if that was saved.
    #[prost(string, tag = "7")]
    pub device: String,
    /// Its copies on each device, if those were saved.
    #[prost(message, repeated, tag = "8")]
    pub experimental_distributed_variable_components: Vec<SavedVariable>,
}

/// A captured constant.
#[derive(Clone, PartialEq, Message)]
pub struct SavedConstant {
    /// The `Const` node of the main graph that holds it.
    #[prost(string, tag = "1")]
    pub operation: String,
}

/// A table or other resource.
#[derive(Clone, PartialEq, Message)]
pub struct SavedResource {
    /// The device that holds it.
    #[prost(string, tag = "1")]
    pub device: String,
}

/// A tensor inside one function that another captures.
#[derive(Clone, PartialEq, Message)]
pub struct CapturedTensor {
    /// The tensor.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The function that it is in.
    #[prost(string, tag = "2")]
    pub concrete_function: String,
}

/// The functions that checkpoint one value of an object.
#[derive(Clone, PartialEq, Message)]
pub struct SaveableObject {
    /// The node id of the function that reads the value.
    #[prost(int32, tag = "2")]
    pub save_function: i32,
    /// The node id of the function that sets it.
    #[prost(int32, tag = "3")]
    pub restore_function: i32,
}

/// The objects of a checkpoint, stored in it under [`OBJECT_GRAPH_KEY`](crate::bundle::OBJECT_GRAPH_KEY).
#[derive(Clone, PartialEq, Message)]
pub struct TrackableObjectGraph {
    /// The objects. The first is the root, and node ids index this list.
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<TrackableObject>,
}

/// One object of a [`TrackableObjectGraph`].
#[derive(Clone, PartialEq, Message)]
pub struct TrackableObject {
    /// Its tracked attributes.
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<ObjectReference>,
    /// Its own values.
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<SerializedTensor>,
    /// An optimizer's state for each variable.
    #[prost(message, repeated, tag = "3")]
    pub slot_variables: Vec<SlotVariableReference>,
    /// The custom saver that wrote its values.
    #[prost(message, optional, tag = "4")]
    pub registered_saver: Option<RegisteredSaver>,
    /// Whether it or any descendant has a value.
    #[prost(message, optional, tag = "5")]
    pub has_checkpoint_values: Option<BoolValue>,
}

/// Where a checkpoint holds one value of an object.
#[derive(Clone, PartialEq, Message)]
pub struct SerializedTensor {
    /// The value's name in its object, such as `VARIABLE_VALUE`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The variable's name, for version 1 savers.
    #[prost(string, tag = "2")]
    pub full_name: String,
    /// The key in the bundle.
    #[prost(string, tag = "3")]
    pub checkpoint_key: String,
}

/// A custom saver.
#[derive(Clone, PartialEq, Message)]
pub struct RegisteredSaver {
    /// The name that it is registered under.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The key that it was given for the object.
    #[prost(string, tag = "2")]
    pub object_name: String,
}

/// A boolean that may be absent.
#[derive(Clone, PartialEq, Message)]
pub struct BoolValue {
    /// The value.
    #[prost(bool, tag = "1")]
    pub value: bool,
}

/// The contents of Keras 2's `keras_metadata.pb`.
#[derive(Clone, PartialEq, Message)]
pub struct SavedMetadata {
    /// The models, layers and metrics.
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<KerasObject>,
}

/// Keras 2's description of one object of a [`SavedObjectGraph`].
#[derive(Clone, PartialEq, Message)]
pub struct KerasObject {
    /// The object.
    #[prost(int32, tag = "2")]
    pub node_id: i32,
    /// The attributes that lead to it from the root, joined by dots.
    #[prost(string, tag = "3")]
    pub node_path: String,
    /// Its kind, such as `_tf_keras_layer`.
    #[prost(string, tag = "4")]
    pub identifier: String,
    /// Its class and config, as JSON.
    #[prost(string, tag = "5")]
    pub metadata: String,
    /// The version of that JSON.
    #[prost(message, optional, tag = "6")]
    pub version: Option<VersionDef>,
}
