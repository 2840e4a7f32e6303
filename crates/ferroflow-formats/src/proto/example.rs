//! Training examples, as TFRecord files hold them.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

/// One example: a set of named features.
#[derive(Clone, PartialEq, Message)]
pub struct Example {
    /// The features.
    #[prost(message, optional, tag = "1")]
    pub features: Option<Features>,
}

/// An example with features that vary over steps.
#[derive(Clone, PartialEq, Message)]
pub struct SequenceExample {
    /// The features of the whole sequence.
    #[prost(message, optional, tag = "1")]
    pub context: Option<Features>,
    /// The features of each step.
    #[prost(message, optional, tag = "2")]
    pub feature_lists: Option<FeatureLists>,
}

/// Features by name.
#[derive(Clone, PartialEq, Message)]
pub struct Features {
    /// The features.
    #[prost(btree_map = "string, message", tag = "1")]
    pub feature: BTreeMap<String, Feature>,
}

/// Sequences of features by name.
#[derive(Clone, PartialEq, Message)]
pub struct FeatureLists {
    /// The sequences.
    #[prost(btree_map = "string, message", tag = "1")]
    pub feature_list: BTreeMap<String, FeatureList>,
}

/// One feature over the steps of a sequence.
#[derive(Clone, PartialEq, Message)]
pub struct FeatureList {
    /// Its value at each step.
    #[prost(message, repeated, tag = "1")]
    pub feature: Vec<Feature>,
}

/// A list of values of one type.
#[derive(Clone, PartialEq, Message)]
pub struct Feature {
    /// The value, if one is set.
    #[prost(oneof = "FeatureKind", tags = "1, 2, 3")]
    pub kind: Option<FeatureKind>,
}

/// What a [`Feature`] holds.
#[derive(Clone, PartialEq, Oneof)]
pub enum FeatureKind {
    /// Strings.
    #[prost(message, tag = "1")]
    BytesList(BytesList),
    /// Floats.
    #[prost(message, tag = "2")]
    FloatList(FloatList),
    /// Integers.
    #[prost(message, tag = "3")]
    Int64List(Int64List),
}

/// A list of byte strings.
#[derive(Clone, PartialEq, Message)]
pub struct BytesList {
    /// The strings.
    #[prost(bytes, repeated, tag = "1")]
    pub value: Vec<Vec<u8>>,
}

/// A list of floats.
#[derive(Clone, PartialEq, Message)]
pub struct FloatList {
    /// The floats.
    #[prost(float, repeated, tag = "1")]
    pub value: Vec<f32>,
}

/// A list of integers.
#[derive(Clone, PartialEq, Message)]
pub struct Int64List {
    /// The integers.
    #[prost(int64, repeated, tag = "1")]
    pub value: Vec<i64>,
}
