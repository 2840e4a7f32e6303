//! The tokenizers that split at white space and between scripts. They are made of TensorFlow's own ops.

use ferroflow_core::{
    self as tf, DType, IntoTensor, Result, Tensor, boolean_mask, cast, concat, gather, math, s, setter, where_,
};

use super::WithOffsets;
use crate::ragged::{FromRows, MaybeRagged};
use crate::strings::tokens::{flatten, regroup};
use crate::{RaggedTensor, strings};

/// The code points of Unicode's White_Space property.
const WHITESPACE: [i32; 25] = [
    9, 10, 11, 12, 13, 0x20, 0x85, 0xa0, 0x1680, 0x2000, 0x2001, 0x2002, 0x2003, 0x2004, 0x2005, 0x2006, 0x2007,
    0x2008, 0x2009, 0x200a, 0x2028, 0x2029, 0x202f, 0x205f, 0x3000,
];

/// Whether each entry of a vector differs from the one before it, and then `true` for the end.
fn changes(values: &Tensor) -> Result<Tensor> {
    let edge = cast([i32::MIN], values.dtype())?;
    math::not_equal(concat([&edge, values], 0), concat([values, &edge], 0))
}

/// Splits strings into runs of characters of one class. White space is a class of its own.
fn runs(
    input: impl MaybeRagged,
    classify: fn(&Tensor) -> Result<Tensor>,
    keeps_whitespace: bool,
) -> Result<WithOffsets> {
    let texts = flatten(input)?;
    let (characters, offsets) = strings::unicode_decode_with_offsets(&texts.values, "UTF-8", ())?;
    let (codes, starts, rows) = (characters.flat_values(), offsets.flat_values(), characters.value_rowids()?);
    let is_space = math::reduce_any(math::equal(tf::expand_dims(codes, 1), WHITESPACE), 1)?;
    let is_new_row = changes(&rows)?;
    let is_kept = math::logical_or(!&is_space, keeps_whitespace)?;
    let is_boundary = math::logical_or(changes(&where_(is_space, -2, classify(codes))?), &is_new_row)?;
    let [is_first, is_last] = [s![..-1], s![1..]].map(|side| math::logical_and(is_boundary.slice(side), &is_kept));
    let lengths = gather(cast(strings::length(&texts.values, ()), DType::Int64), &rows, ());
    let ends = where_(is_new_row.slice(s![1..]), lengths, concat([starts, &[0i64].into_tensor()?], 0)?.slice(s![1..]));

    let starts = boolean_mask(starts, is_first.clone(), ())?;
    let rows = boolean_mask(rows, is_first, ())?;
    let ends = boolean_mask(ends, is_last, ())?;
    let tokens = strings::substr(gather(&texts.values, &rows, ()), &starts, &ends - &starts, ())?;
    let grouped = RaggedTensor::from_value_rowids(&tokens, rows, FromRows::new().nrows(characters.nrows()))?;
    Ok([tokens, starts, ends].map(|values| regroup(&texts, grouped.row_splits(), values)).into())
}

macro_rules! tokenizer {
    ($name:ident, |$tokenizer:ident, $input:ident| $with_offsets:expr) => {
        impl $name {
            /// A tokenizer with the defaults.
            pub fn new() -> Self {
                Self::default()
            }

            /// The tokens of each string, along a new last axis.
            ///
            /// # Errors
            /// If the input is not strings of a known rank.
            pub fn tokenize(&self, input: impl MaybeRagged) -> Result<RaggedTensor> {
                Ok(self.tokenize_with_offsets(input)?.0)
            }

            /// The tokens, the byte at which each starts, and the byte after its end.
            ///
            /// # Errors
            /// As for [`tokenize`](Self::tokenize).
            pub fn tokenize_with_offsets(
                &self,
                $input: impl MaybeRagged,
            ) -> Result<(RaggedTensor, RaggedTensor, RaggedTensor)> {
                let $tokenizer = self;
                $with_offsets
            }
        }
    };
}

/// Splits at white space.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WhitespaceTokenizer {}

/// Splits at white space, and wherever the script changes, which parts punctuation from letters too.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct UnicodeScriptTokenizer {
    keep_whitespace: bool,
}

impl UnicodeScriptTokenizer {
    setter!(#[doc = "Whether each run of white space is a token too."] keep_whitespace: bool);
}

tokenizer!(WhitespaceTokenizer, |_tokenizer, input| runs(input, |codes| tf::zeros_like(codes), false));
tokenizer!(UnicodeScriptTokenizer, |tokenizer, input| runs(
    input,
    |codes| strings::unicode_script(codes),
    tokenizer.keep_whitespace
));
