//! The models of SentencePiece and of TensorFlow Text's fast tokenizers.
//!
//! The fast ones are FlatBuffers that a graph passes to its ops on every call, so they are read in place.

mod double_array;
mod fast;
mod sentencepiece;

pub use double_array::{DoubleArray, Node, Replacements};
pub use fast::{FastBertNormalizer, FastSentencepieceDecoder, FastSentencepieceEncoder, FastWordpiece};
pub use sentencepiece::{ModelProto, ModelType, NormalizerSpec, Piece, PieceType, TrainerSpec};
