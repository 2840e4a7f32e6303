//! TensorFlow's protocol buffers, as plain structs under TensorFlow's field names.
//!
//! Documentation, debugging and full-type fields are left out, and skipped when read. Maps are ordered, so equal
//! messages encode to equal bytes. Messages nested more than 100 deep are refused.
//!
//! ```
//! use ferroflow_formats::proto::{self, GraphDef, NodeDef};
//!
//! let node = NodeDef { name: "x".into(), op: "Placeholder".into(), ..Default::default() };
//! let bytes = proto::encode(&GraphDef { node: vec![node], ..Default::default() });
//! assert_eq!(proto::decode::<GraphDef>(&bytes)?.node[0].op, "Placeholder");
//! # Ok::<(), ferroflow_formats::Error>(())
//! ```

mod bundle;
mod checkpoint_state;
mod example;
mod graph;
mod object_graph;
mod saved_model;
mod stream;
mod structure;
mod tensor;
mod tensor_values;

use std::path::Path;

pub use bundle::*;
pub use checkpoint_state::CheckpointState;
pub use example::*;
pub use graph::*;
pub use object_graph::*;
use prost::Message;
use prost::bytes::Buf;
pub use saved_model::*;
pub use structure::*;
pub use tensor::*;

use crate::error::{ensure, error, in_file};
use crate::{Result, Source, UNMAPPED, atomic};

/// Other implementations of protocol buffers refuse longer messages.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

/// Decodes a message. Fails if the bytes are not a valid one.
pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    decode_from(bytes)
}

/// Encodes a message.
pub fn encode(message: &impl Message) -> Vec<u8> {
    message.encode_to_vec()
}

/// Reads a file that holds one message.
pub fn read<M: Message + Default>(path: impl AsRef<Path>) -> Result<M> {
    in_file(path.as_ref(), || {
        let mut input = stream::FileInput::new(&Source::open(&path, UNMAPPED)?)?;
        let message = decode_from(&mut input);
        input.finish().and(message)
    })
}

/// Writes a message as a file, atomically. Fails if it passes the format's limit of 2 GiB.
pub fn write(path: impl AsRef<Path>, message: &impl Message) -> Result<()> {
    in_file(path.as_ref(), || {
        let len = message.encoded_len();
        ensure!(len <= MAX_MESSAGE_BYTES, TooLarge, "the message takes {len} bytes, and a protobuf may hold 2 GiB");
        atomic::write(&path, &encode(message))
    })
}

fn decode_from<M: Message + Default>(bytes: impl Buf) -> Result<M> {
    M::decode(bytes).map_err(|cause| {
        let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
        error!(Corrupt, "not a whole, valid {name} ({cause})")
    })
}
