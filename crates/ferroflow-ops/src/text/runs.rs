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

/// Splits strings into runs of characters of one class. `classify` gets the code points, and marks for the white space among
/// them. A run that has nothing but dropped white space is no token, and a token neither starts nor ends with it.
fn runs(
    input: impl MaybeRagged,
    classify: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
    keeps_whitespace: bool,
) -> Result<WithOffsets> {
    let texts = flatten(input)?;
    let (characters, offsets) = strings::unicode_decode_with_offsets(&texts.values, "UTF-8", ())?;
    let (codes, starts, rows) = (characters.flat_values(), offsets.flat_values(), characters.value_rowids()?);
    let is_space = math::reduce_any(math::equal(tf::expand_dims(codes, 1), WHITESPACE), 1)?;
    let is_new_row = changes(&rows)?;
    let is_new_run = math::logical_or(changes(&classify(codes, &is_space)?), &is_new_row)?;
    let run_ids = tf::cumsum(cast(is_new_run.slice(s![..-1]), DType::Int64), ())?;
    let lengths = gather(cast(strings::length(&texts.values, ()), DType::Int64), &rows, ());
    let ends = where_(is_new_row.slice(s![1..]), lengths, concat([starts, &[0i64].into_tensor()?], 0)?.slice(s![1..]))?;

    let kept = tf::reshape(tf::where_true(math::logical_or(!&is_space, keeps_whitespace)), [-1])?;
    let is_boundary = changes(&gather(run_ids, &kept, ())?)?;
    let firsts = boolean_mask(&kept, is_boundary.slice(s![..-1]), ())?;
    let lasts = boolean_mask(&kept, is_boundary.slice(s![1..]), ())?;
    let (starts, ends) = (gather(starts, &firsts, ())?, gather(ends, lasts, ())?);
    let rows = gather(rows, firsts, ())?;
    let tokens = strings::substr(gather(&texts.values, &rows, ()), &starts, &ends - &starts, ())?;
    let grouped = RaggedTensor::from_value_rowids(&tokens, rows, FromRows::new().nrows(characters.nrows()))?;
    Ok([tokens, starts, ends].map(|values| regroup(&texts, grouped.row_splits(), values)).into())
}

/// White space has the script of punctuation and digits, so where it is dropped it does not part those.
fn script_runs(input: impl MaybeRagged, keeps_whitespace: bool) -> Result<WithOffsets> {
    if keeps_whitespace {
        return runs(input, |codes, is_space| where_(is_space, -2, strings::unicode_script(codes)), true);
    }
    let (tokens, starts, ends) = runs(input, |codes, _| strings::unicode_script(codes), false)?;
    let joined = strings::regex_replace(tokens.flat_values(), r"[\t-\r\x{85}\p{Z}]", "", ())?;
    Ok((tokens.with_flat_values(joined)?, starts, ends))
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

/// Splits wherever the script changes. Punctuation, digits and white space share one script, and white space is dropped.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct UnicodeScriptTokenizer {
    keep_whitespace: bool,
}

impl UnicodeScriptTokenizer {
    setter!(#[doc = "Whether each run of white space is a token too."] keep_whitespace: bool);
}

tokenizer!(WhitespaceTokenizer, |_tokenizer, input| runs(input, |_, is_space| cast(is_space, DType::Int32), false));
tokenizer!(UnicodeScriptTokenizer, |tokenizer, input| script_runs(input, tokenizer.keep_whitespace));
