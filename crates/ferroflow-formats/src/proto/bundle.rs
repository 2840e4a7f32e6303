//! The values in a checkpoint's index.

use prost::Message;

use super::{TensorShapeProto, VersionDef};

/// The index's first value, under the empty key.
#[derive(Clone, PartialEq, Message)]
pub struct BundleHeaderProto {
    /// How many data files there are.
    #[prost(int32, tag = "1")]
    pub num_shards: i32,
    /// 0 for little-endian data and 1 for big-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
    /// The version of the format.
    #[prost(message, optional, tag = "3")]
    pub version: Option<VersionDef>,
}

/// Where one tensor is stored.
#[derive(Clone, PartialEq, Message)]
pub struct BundleEntryProto {
    /// The element type, by [code](crate::DataType::from_code).
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    /// The shape.
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    /// The data file.
    #[prost(int32, tag = "3")]
    pub shard_id: i32,
    /// The position in that file.
    #[prost(int64, tag = "4")]
    pub offset: i64,
    /// The length in bytes.
    #[prost(int64, tag = "5")]
    pub size: i64,
    /// The masked checksum of those bytes.
    #[prost(fixed32, tag = "6")]
    pub crc32c: u32,
    /// The parts of a partitioned tensor, which have entries of their own and hold its data.
    #[prost(message, repeated, tag = "7")]
    pub slices: Vec<TensorSliceProto>,
}

/// A box inside a tensor.
#[derive(Clone, PartialEq, Message)]
pub struct TensorSliceProto {
    /// Its range in each dimension.
    #[prost(message, repeated, tag = "1")]
    pub extent: Vec<Extent>,
}

/// A range in one dimension.
#[derive(Clone, PartialEq, Message)]
pub struct Extent {
    /// The first index.
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// The number of indices; absent means the whole dimension.
    #[prost(int64, optional, tag = "2")]
    pub length: Option<i64>,
}
