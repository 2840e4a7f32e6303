//! The FlatBuffers of TensorFlow Text's fast ops. Each `read` takes constant time, except where it lists a vocabulary.

use super::{DoubleArray, Node, Replacements};
use crate::error::{Result, ensure, error};
use crate::flatbuffer::{Table, span};

/// The model of `FastBertNormalizer`: what each character becomes.
pub struct FastBertNormalizer<'a> {
    characters: DoubleArray<'a>,
    /// The trie cannot hold U+0000.
    value_of_zero: u32,
    pool: &'a [u8],
}

impl<'a> FastBertNormalizer<'a> {
    /// A view of the model.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let root = Table::root(bytes)?;
        Ok(Self { characters: DoubleArray::new(root.words(1)?), value_of_zero: root.get(2, 0)?, pool: root.bytes(3)? })
    }

    /// What replaces the character with these bytes, unless it stays.
    pub fn replacement(&self, character: &[u8]) -> Result<Option<&'a [u8]>> {
        const IS_CHANGED: u32 = 1 << 30;
        let value = if character == [0] { Some(self.value_of_zero) } else { self.characters.get(character) };
        let Some(value) = value.filter(|value| value & IS_CHANGED != 0) else { return Ok(None) };
        let offset = (value & (IS_CHANGED - 1)) >> 6;
        let len = value & 0x3f;
        span(self.pool, offset as usize, len as usize).map(Some)
    }
}

/// The model of `FastWordpieceTokenizer`.
pub struct FastWordpiece<'a> {
    root: Table<'a>,
    trie: DoubleArray<'a>,
    /// The node that the suffix indicator leads to.
    suffix_root: Node,
    /// A longer word is unknown.
    pub max_bytes_per_token: usize,
    /// What marks a piece that does not start its word.
    pub suffix_indicator: &'a [u8],
    /// What stands for a word that cannot be split.
    pub unknown_token: &'a [u8],
    /// Its id.
    pub unknown_id: i32,
    /// Whether the inputs are texts, to be split at white space and punctuation first, or single words.
    pub is_end_to_end: bool,
}

impl<'a> FastWordpiece<'a> {
    /// A view of the model.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let root = Table::root(bytes)?;
        Ok(Self {
            root,
            trie: DoubleArray::new(root.words(0)?),
            suffix_root: Node(root.get(3, 0)?),
            max_bytes_per_token: root.get(4, 0i32)?.max(0) as usize,
            suffix_indicator: root.bytes(5)?,
            unknown_token: root.bytes(6)?,
            unknown_id: root.get(7, 0)?,
            is_end_to_end: root.flag(10)?,
        })
    }

    /// The length and id of the longest piece that `text` starts with, at the start of a word or within one.
    pub fn longest_piece(&self, text: &[u8], is_suffix: bool) -> Option<(usize, i32)> {
        let start = if is_suffix { self.suffix_root } else { Node::ROOT };
        self.trie.prefixes(start, text).last().map(|(len, value)| (len, Self::id_in(value)))
    }

    /// The length and id of each piece of the word that is the suffix indicator, for which the trie has no place.
    pub fn pieces_of_suffix_indicator(&self) -> Result<Vec<(usize, i32)>> {
        let values = self.root.words(8)?.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        Ok(values.map(|value| ((value & 0xff) as usize + 1, Self::id_in(value))).collect())
    }

    /// A value holds a flag for suffixes, 22 bits of id, and 8 of the length less one.
    fn id_in(value: u32) -> i32 {
        (value >> 8 & 0x3f_ffff) as i32
    }

    /// Each piece without its suffix indicator, and whether it has one, in the order of the ids.
    pub fn vocabulary(&self) -> Result<Vec<(&'a [u8], bool)>> {
        ensure!(self.root.flag(11)?, InvalidArgument, "the model was built without support_detokenization");
        let is_suffix = self.root.bytes(13)?.iter().map(|&flag| flag != 0);
        Ok(self.root.strings(12)?.into_iter().zip(is_suffix).collect())
    }
}

/// The model with which `FastSentencepieceTokenizer` encodes.
pub struct FastSentencepieceEncoder<'a> {
    scores: &'a [[u8; 4]],
    /// The id that starts a sentence.
    pub start_code: i32,
    /// The id that ends one.
    pub end_code: i32,
    /// The id of unknown text, or a negative number.
    pub unknown_code: i32,
    /// The score of each unknown byte.
    pub unknown_penalty: f32,
    /// What is added to the id of each known piece.
    pub encoding_offset: i32,
    /// The ids of the pieces.
    pub pieces: DoubleArray<'a>,
    /// Whether runs of white space become one space, and one at the end is dropped.
    pub remove_extra_whitespaces: bool,
    /// Whether a space is put before the text.
    pub add_dummy_prefix: bool,
    /// Whether white space is written as `▁`.
    pub escape_whitespaces: bool,
    /// The rules of normalisation.
    pub replacements: Replacements<'a>,
}

impl<'a> FastSentencepieceEncoder<'a> {
    /// A view of the model.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let root = Table::root(bytes)?;
        let trie = |field| root.table(field)?.words(0).map(DoubleArray::new);
        Ok(Self {
            scores: root.words(7)?.as_chunks().0,
            start_code: root.get(1, 0)?,
            end_code: root.get(2, 0)?,
            unknown_code: root.get(3, -1)?,
            unknown_penalty: root.get(4, 0.0)?,
            encoding_offset: root.get(5, 0)?,
            pieces: trie(6)?,
            remove_extra_whitespaces: root.flag(8)?,
            add_dummy_prefix: root.flag(9)?,
            escape_whitespaces: root.flag(10)?,
            replacements: Replacements { keys: trie(11)?, pool: root.bytes(12)? },
        })
    }

    /// The log probability of a piece.
    pub fn score(&self, id: u32) -> Result<f32> {
        let score = self.scores.get(id as usize).ok_or_else(|| error!(Corrupt, "the piece {id} has no score"))?;
        Ok(f32::from_le_bytes(*score))
    }
}

/// The model with which `FastSentencepieceTokenizer` decodes.
pub struct FastSentencepieceDecoder<'a> {
    /// The id of the first piece.
    pub encoding_offset: i32,
    /// The text of each piece, with real spaces.
    pub pieces: Vec<&'a [u8]>,
    /// Whether a space that starts the text is dropped.
    pub remove_dummy_prefix: bool,
}

impl<'a> FastSentencepieceDecoder<'a> {
    /// A view of the model.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let root = Table::root(bytes)?;
        Ok(Self { encoding_offset: root.get(1, 0)?, pieces: root.strings(2)?, remove_dummy_prefix: root.flag(5)? })
    }
}
