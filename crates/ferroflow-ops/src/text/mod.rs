//! Tokenizers and normalisation for UTF-8 text, as in TensorFlow Text. They are made of ops, so they can be traced and saved.
//!
//! ```
//! use ferroflow::{self as tf, text};
//!
//! let tokens = text::UnicodeScriptTokenizer::new().tokenize(["Hello, мир"])?;
//! assert_eq!(tokens.flat_values().as_slice::<tf::ByteString>()?, ["Hello", ",", "мир"]);
//! # tf::Result::<()>::Ok(())
//! ```

mod bert;
mod ngrams;
pub(crate) mod ops;
mod runs;
mod sentencepiece;
mod wordpiece;
mod wordshape;

pub use bert::BertTokenizer;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensor, Result, Tensor, options};
pub use ngrams::{Reduction, ngrams};
pub use runs::{UnicodeScriptTokenizer, WhitespaceTokenizer};
pub use sentencepiece::SentencepieceTokenizer;
pub use wordpiece::{Vocabulary, WordpieceTokenizer};
pub use wordshape::{WordShape, wordshape};

use crate::RaggedTensor;
use crate::ragged::MaybeRagged;
use crate::strings::tokens::{flatten, regroup};

/// Tokens, with the byte at which each starts and the byte after its end.
type WithOffsets = (RaggedTensor, RaggedTensor, RaggedTensor);

/// The strings with differences of case and of compatible spellings removed: Unicode's NFKC_Casefold.
///
/// ```
/// # use ferroflow::{self as tf, text};
/// assert_eq!(text::case_fold_utf8(["Straße", "ﬁN"])?.as_slice::<tf::ByteString>()?, ["strasse", "fin"]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn case_fold_utf8(input: impl IntoTensor) -> Result<Tensor> {
    op("CaseFoldUTF8").input(input).output()
}

options! {
    /// Python's lone `normalization_form` keyword: a form's name, or `()` for NFKC.
    WithNormalizationForm {
        /// `NFC`, `NFD`, `NFKC` or `NFKD`.
        normalization_form: String as into = "NFKC".into(),
    }
    from &str => normalization_form
}

/// The strings in one of Unicode's normal forms.
#[track_caller]
pub fn normalize_utf8(input: impl IntoTensor, normalization_form: impl Into<WithNormalizationForm>) -> Result<Tensor> {
    op("NormalizeUTF8").input(input).attr("normalization_form", normalization_form.into().normalization_form).output()
}

options! {
    /// Python's lone `keep_delim_regex_pattern` keyword: a pattern, or `()` to keep no delimiter.
    WithKeptDelimiters {
        /// A delimiter that matches this in full is a token too.
        keep_delim_regex_pattern: String as into = String::new(),
    }
    from &str => keep_delim_regex_pattern
}

/// The parts of each string between the matches of a pattern in RE2's syntax, along a new last axis. None is empty.
///
/// # Errors
/// If a pattern is invalid, or the delimiter's matches an empty string.
#[track_caller]
pub fn regex_split(
    input: impl MaybeRagged,
    delim_regex_pattern: &str,
    keep_delim_regex_pattern: impl Into<WithKeptDelimiters>,
) -> Result<RaggedTensor> {
    Ok(regex_split_with_offsets(input, delim_regex_pattern, keep_delim_regex_pattern)?.0)
}

/// As [`regex_split`], followed by the byte at which each part starts and the byte after its end.
#[track_caller]
pub fn regex_split_with_offsets(
    input: impl MaybeRagged,
    delim_regex_pattern: &str,
    keep_delim_regex_pattern: impl Into<WithKeptDelimiters>,
) -> Result<(RaggedTensor, RaggedTensor, RaggedTensor)> {
    let texts = flatten(input)?;
    let patterns = [delim_regex_pattern, &keep_delim_regex_pattern.into().keep_delim_regex_pattern];
    let [delimiter, kept] = patterns.map(|pattern| format!("({pattern})"));
    let call = op("RegexSplitWithOffsets").input(&texts.values).input(delimiter).input(kept);
    let [tokens, starts, ends, splits] = call.unpack()?;
    Ok([tokens, starts, ends].map(|values| regroup(&texts, &splits, values)).into())
}
