//! Splitting words into the pieces of a vocabulary.

use std::path::Path;

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, cast, ensure, gather, init_scope, math, setter};

use crate::lookup::{StaticHashTable, StaticVocabularyTable, TextFileIndex, TextFileInitializer};
use crate::ragged::MaybeRagged;
use crate::strings::tokens::{flatten, regroup};
use crate::{RaggedTensor, strings};

/// A table from pieces to int64 ids. A reference to either kind of table converts into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Vocabulary {
    /// A piece that it lacks gets its default value.
    Plain(StaticHashTable),
    /// A piece that it lacks gets one of its further ids.
    WithBuckets(StaticVocabularyTable),
}

impl Vocabulary {
    /// Reads a file such as BERT's `vocab.txt`, in which each line is a piece and its number is the id.
    ///
    /// # Errors
    /// If the file cannot be read, or a line is empty or repeated.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let lines = TextFileInitializer::new(
            path,
            DType::String,
            TextFileIndex::WholeLine,
            DType::Int64,
            TextFileIndex::LineNumber,
            (),
        );
        StaticVocabularyTable::new(lines, 1).map(Self::WithBuckets)
    }

    fn entries(&self) -> &StaticHashTable {
        match self {
            Self::Plain(table) => table,
            Self::WithBuckets(table) => &table.table,
        }
    }

    fn lookup(&self, pieces: Tensor) -> Result<Tensor> {
        match self {
            Self::Plain(table) => table.lookup(pieces),
            Self::WithBuckets(table) => table.lookup(pieces),
        }
    }

    /// The pieces in the order of their ids. The table never changes, so a trace can hold them as a constant.
    fn pieces_by_id(&self) -> Result<Tensor> {
        init_scope(|| {
            let (pieces, ids) = self.entries().export()?;
            let order = tf::argsort(&ids, ())?;
            let is_dense = gather(ids, &order, ())?.to_vec::<i64>()?.into_iter().eq(0..order.count() as i64);
            ensure!(is_dense, "detokenize needs a vocabulary whose ids are 0, 1, 2 and so on");
            gather(pieces, order, ())
        })
    }
}

impl From<&StaticHashTable> for Vocabulary {
    fn from(table: &StaticHashTable) -> Self {
        Self::Plain(table.clone())
    }
}

impl From<&StaticVocabularyTable> for Vocabulary {
    fn from(table: &StaticVocabularyTable) -> Self {
        Self::WithBuckets(table.clone())
    }
}

/// Splits each word from the left into the longest pieces that a vocabulary has, as BERT does.
///
/// ```
/// use ferroflow::{self as tf, lookup, text};
///
/// let entries = lookup::KeyValueTensorInitializer::new(["[UNK]", "great", "##est"], [0i64, 1, 2])?;
/// let tokenizer = text::WordpieceTokenizer::new(&lookup::StaticHashTable::new(entries, -1)?);
/// assert_eq!(tokenizer.tokenize(["greatest", "worst"])?.flat_values().to_vec::<i64>()?, [1, 2, 0]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WordpieceTokenizer {
    vocabulary: Vocabulary,
    suffix_indicator: String,
    max_bytes_per_word: usize,
    max_chars_per_token: Option<usize>,
    token_out_type: DType,
    unknown_token: String,
    split_unknown_characters: bool,
}

impl WordpieceTokenizer {
    /// A tokenizer for a table from strings to int64 ids, none of which is negative.
    pub fn new(vocab_lookup_table: impl Into<Vocabulary>) -> Self {
        Self {
            vocabulary: vocab_lookup_table.into(),
            suffix_indicator: "##".into(),
            max_bytes_per_word: 100,
            max_chars_per_token: None,
            token_out_type: DType::Int64,
            unknown_token: "[UNK]".into(),
            split_unknown_characters: false,
        }
    }

    setter!(#[doc = "What marks a piece that does not start its word; `##` by default."] suffix_indicator: String as into);
    setter!(#[doc = "A longer word is unknown; 100 by default."] max_bytes_per_word: usize);
    setter!(#[doc = "The most characters in a piece, without its suffix indicator."] max_chars_per_token: usize as some);
    setter!(#[doc = "int64, which is the default, or int32 for ids; string for the pieces."] token_out_type: DType);
    setter!(
        /// What stands for a word that cannot be split; `[UNK]` by default. If it is empty, the word stands for itself.
        unknown_token: String as into
    );
    setter!(#[doc = "Whether only the characters that start no piece are unknown, not their whole word."] split_unknown_characters: bool);

    /// The pieces of each word, along a new last axis.
    ///
    /// # Errors
    /// If the input is not strings of a known rank, or the table is not from strings to int64.
    pub fn tokenize(&self, input: impl MaybeRagged) -> Result<RaggedTensor> {
        Ok(self.tokenize_with_offsets(input)?.0)
    }

    /// The pieces, the byte of its word at which each starts, and the byte after its end.
    ///
    /// # Errors
    /// As for [`tokenize`](Self::tokenize).
    pub fn tokenize_with_offsets(&self, input: impl MaybeRagged) -> Result<super::WithOffsets> {
        let dtype = self.token_out_type;
        let is_allowed = matches!(dtype, DType::Int32 | DType::Int64 | DType::String);
        ensure!(is_allowed, "token_out_type must be int64, int32 or string, not {dtype}");
        let words = flatten(input)?;
        let [pieces, splits, starts, ends] = op("WordpieceTokenizeWithOffsets")
            .input(&words.values)
            .input(self.vocabulary.entries().resource_handle())
            .attr("suffix_indicator", &*self.suffix_indicator)
            .attr("max_bytes_per_word", self.max_bytes_per_word.min(i32::MAX as usize))
            .attr("max_chars_per_token", self.max_chars_per_token.unwrap_or(0).min(i32::MAX as usize))
            .attr("use_unknown_token", !self.unknown_token.is_empty())
            .attr("unknown_token", &*self.unknown_token)
            .attr("split_unknown_characters", self.split_unknown_characters)
            .attr("output_row_partition_type", "row_splits")
            .unpack()?;
        let tokens = if dtype == DType::String { pieces } else { cast(self.vocabulary.lookup(pieces)?, dtype)? };
        Ok([tokens, starts, ends].map(|values| regroup(&words, &splits, values)).into())
    }

    /// The words that the ids along the last axis spell. An id past the vocabulary is the unknown token.
    ///
    /// # Errors
    /// If the vocabulary's ids have gaps, or an id is negative.
    pub fn detokenize(&self, token_ids: impl MaybeRagged) -> Result<RaggedTensor> {
        let mut ids = flatten(token_ids)?;
        let row_splits = ids.take_rows().map_err(|error| error.of("detokenize"))?;
        let known = self.vocabulary.pieces_by_id()?;
        let unknown = if self.unknown_token.is_empty() { "[UNK]" } else { &self.unknown_token };
        let within = math::minimum(cast(&ids.values, DType::Int64), known.count());
        let pieces = gather(tf::concat([known, tf::constant([unknown])?], 0), within, ())?;
        let rows = RaggedTensor::from_row_splits(&pieces, row_splits)?;
        let join = op("UnsortedSegmentJoin").input(pieces).input(rows.value_rowids()).input(rows.nrows());
        let spaced = join.attr("separator", " ").output();
        let suffix = format!(" {}", regex::escape(&self.suffix_indicator));
        let joined = strings::regex_replace(strings::regex_replace(spaced, suffix, "", ()), "^ +| +$", "", ())?;
        let words = strings::split(joined, " ")?;
        Ok(regroup(&ids, words.row_splits(), words.flat_values().clone()))
    }

    /// The number of ids.
    pub fn vocab_size(&self) -> Result<Tensor> {
        match &self.vocabulary {
            Vocabulary::Plain(table) => table.size(),
            Vocabulary::WithBuckets(table) => table.size(),
        }
    }
}
