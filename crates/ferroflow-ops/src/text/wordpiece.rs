//! Splitting words into the pieces of a vocabulary.

use ferroflow_core as tf;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{DType, Result, Tensor, cast, ensure, gather, math, s, setter, where_};

use super::WithOffsets;
use crate::lookup::StaticHashTable;
use crate::ragged::{FromRows, MaybeRagged};
use crate::strings::tokens::{flatten, regroup};
use crate::{RaggedTensor, strings};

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
    vocabulary: StaticHashTable,
    suffix_indicator: String,
    max_bytes_per_word: usize,
    token_out_type: DType,
    unknown_token: String,
}

impl WordpieceTokenizer {
    /// A tokenizer for a table from strings to int64 ids, none of which is negative.
    pub fn new(vocab_lookup_table: &StaticHashTable) -> Self {
        Self {
            vocabulary: vocab_lookup_table.clone(),
            suffix_indicator: "##".into(),
            max_bytes_per_word: 100,
            token_out_type: DType::Int64,
            unknown_token: "[UNK]".into(),
        }
    }

    setter!(#[doc = "What marks a piece that does not start its word; `##` by default."] suffix_indicator: String as into);
    setter!(#[doc = "A longer word is unknown; 100 by default."] max_bytes_per_word: usize);
    setter!(#[doc = "int64, which is the default, or int32 for ids; string for the pieces."] token_out_type: DType);
    setter!(#[doc = "What stands for a word that cannot be split; `[UNK]` by default."] unknown_token: String as into);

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
    pub fn tokenize_with_offsets(&self, input: impl MaybeRagged) -> Result<WithOffsets> {
        let input = flatten(input)?;
        let dtype = self.token_out_type;
        let is_allowed = matches!(dtype, DType::Int32 | DType::Int64 | DType::String);
        ensure!(is_allowed, "token_out_type must be int64, int32 or string, not {dtype}");
        let words = &input.values;
        let lengths = cast(strings::length(&input.values, ()), DType::Int64)?;
        let (ends_by_start, is_unknown) = self.cut(words, &lengths)?;

        let places = tf::where_true(ends_by_start.greater(0))?;
        let (rows, starts) = (places.slice(s![.., 0])?, places.slice(s![.., 1])?);
        let ends = tf::gather_nd(ends_by_start, places)?;
        let pieces = self.pieces(&gather(words, &rows, ())?, &starts, &(&ends - &starts).eval()?);
        let pieces = where_(gather(is_unknown, &rows, ()), &*self.unknown_token, pieces)?;
        let tokens = if dtype == DType::String { pieces } else { cast(self.vocabulary.lookup(pieces), dtype)? };
        let count = tf::size(words, DType::Int64);
        let grouped = RaggedTensor::from_value_rowids(&tokens, rows, FromRows::new().nrows(count))?;
        Ok([tokens, starts, ends].map(|values| regroup(&input, grouped.row_splits(), values)).into())
    }

    /// Parts of words as the vocabulary would spell them. All three arguments have one shape.
    fn pieces(&self, words: &Tensor, starts: &Tensor, lengths: &Tensor) -> Result<Tensor> {
        let marks = where_(starts.greater(0), &*self.suffix_indicator, "");
        strings::join([marks, strings::substr(words, starts, lengths, ())], "")
    }

    /// For each word and each of its bytes, the end of the piece that starts there or else 0; and which words are
    /// unknown, and so one piece.
    fn cut(&self, words: &Tensor, lengths: &Tensor) -> Result<(Tensor, Tensor)> {
        let is_too_long = lengths.greater(self.max_bytes_per_word.min(i32::MAX as usize) as i64)?;
        let column = |vector: &Tensor| tf::expand_dims(vector, 1);
        let wanted = column(&where_(&is_too_long, 0i64, lengths)?)?;
        let places = tf::range(math::maximum(math::reduce_max(&wanted, ()), 1)?)?;
        let sizes = (&places + 1).eval()?;
        let zeros = tf::zeros_like(&wanted + &places)?;
        let words = tf::broadcast_to(column(words), tf::shape(&zeros, ()))?;

        // Each round cuts one piece off every word. A word that has none to cut jumps past its end.
        let step = |(starts, ends): (Tensor, Tensor)| {
            let within = (math::minimum(&starts, &wanted) + &zeros).eval()?;
            let candidates = self.pieces(&words, &within, &(&sizes + &zeros).eval()?)?;
            let ids = op("LookupTableFindV2").input(self.vocabulary.resource_handle()).input(candidates).input(-1i64);
            let reached = (&starts + &sizes).eval()?;
            let fits = math::logical_and(ids.output()?.greater_equal(0), reached.less_equal(&wanted));
            let end = math::reduce_max(where_(fits, reached, &zeros), math::Reduce::from(1).keepdims(true))?;
            let next = where_(starts.less(&wanted), where_(end.greater(0), &end, &wanted + 1), &starts)?;
            Ok((next, where_(starts.equal(&places), end, ends)?))
        };
        let has_more = |(starts, _): &(Tensor, Tensor)| math::reduce_any(starts.less(&wanted), ());
        let (reached, ends) = tf::while_loop(has_more, step, (tf::zeros_like(&wanted)?, zeros.clone()))?;

        let is_unknown = math::logical_or(is_too_long, reached.greater(&wanted)?.slice(s![.., 0]))?;
        let whole = where_(places.equal(0), column(lengths), &zeros);
        Ok((where_(column(&is_unknown), whole, ends)?, is_unknown))
    }
}
