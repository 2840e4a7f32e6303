//! SentencePiece's `.model` file, without the fields that only its trainer reads.

use prost::{Enumeration, Message};

/// The whole file.
#[derive(Clone, PartialEq, Message)]
pub struct ModelProto {
    /// The vocabulary, in the order of its ids.
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<Piece>,
    /// How the model was trained.
    #[prost(message, optional, tag = "2")]
    pub trainer_spec: Option<TrainerSpec>,
    /// What is done to text before it is cut.
    #[prost(message, optional, tag = "3")]
    pub normalizer_spec: Option<NormalizerSpec>,
    /// What is done to text that has been joined again.
    #[prost(message, optional, tag = "5")]
    pub denormalizer_spec: Option<NormalizerSpec>,
}

/// An entry of the vocabulary.
#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    /// Its text.
    #[prost(bytes = "vec", tag = "1")]
    pub piece: Vec<u8>,
    /// Its log probability, or in a byte-pair model its priority.
    #[prost(float, tag = "2")]
    pub score: f32,
    /// What it is for.
    #[prost(enumeration = "PieceType", optional, tag = "3")]
    pub kind: Option<i32>,
}

/// What a piece is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum PieceType {
    /// It was learned.
    Normal = 1,
    /// It stands for text that no other piece covers.
    Unknown = 2,
    /// It is a marker such as `</s>`, which text never turns into.
    Control = 3,
    /// It is always kept whole.
    UserDefined = 4,
    /// It was taken out of the vocabulary, and keeps only its id.
    Unused = 5,
    /// It is one byte, spelled as in `<0x0A>`.
    Byte = 6,
}

/// The algorithm that cuts text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ModelType {
    /// The likeliest sequence of pieces.
    Unigram = 1,
    /// Byte-pair encoding.
    Bpe = 2,
    /// Whole words.
    Word = 3,
    /// Single characters.
    Char = 4,
}

/// The trainer's settings that also steer encoding and decoding.
#[derive(Clone, PartialEq, Message)]
pub struct TrainerSpec {
    /// The algorithm.
    #[prost(enumeration = "ModelType", optional, tag = "3")]
    pub model_type: Option<i32>,
    /// Whether a space belongs to the piece before it.
    #[prost(bool, tag = "24")]
    pub treat_whitespace_as_suffix: bool,
    /// Whether unknown text becomes one piece for each of its bytes.
    #[prost(bool, tag = "35")]
    pub byte_fallback: bool,
    /// What the unknown piece decodes to.
    #[prost(string, optional, tag = "44", default = " \u{2047} ")]
    pub unk_surface: Option<String>,
    /// The piece that starts a sentence.
    #[prost(string, optional, tag = "46", default = "<s>")]
    pub bos_piece: Option<String>,
    /// The piece that ends one.
    #[prost(string, optional, tag = "47", default = "</s>")]
    pub eos_piece: Option<String>,
}

/// A normalisation.
#[derive(Clone, PartialEq, Message)]
pub struct NormalizerSpec {
    /// Its [rules](super::Replacements::of_charsmap).
    #[prost(bytes = "vec", tag = "2")]
    pub precompiled_charsmap: Vec<u8>,
    /// Whether a space is put before the text, so that its first word looks like any other.
    #[prost(bool, optional, tag = "3", default = "true")]
    pub add_dummy_prefix: Option<bool>,
    /// Whether spaces at the ends are dropped, and runs of them become one.
    #[prost(bool, optional, tag = "4", default = "true")]
    pub remove_extra_whitespaces: Option<bool>,
    /// Whether spaces are written as `▁`.
    #[prost(bool, optional, tag = "5", default = "true")]
    pub escape_whitespaces: Option<bool>,
}
