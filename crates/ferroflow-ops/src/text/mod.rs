//! Tokenizers for UTF-8 text, as in TensorFlow Text. They are made of ops, so they can be traced and saved.
//!
//! ```
//! use ferroflow::{self as tf, text};
//!
//! let tokens = text::UnicodeScriptTokenizer::new().tokenize(["Hello, мир"])?;
//! assert_eq!(tokens.flat_values().as_slice::<tf::ByteString>()?, ["Hello", ",", "мир"]);
//! # tf::Result::<()>::Ok(())
//! ```

mod wordpiece;

pub use wordpiece::WordpieceTokenizer;

use ferroflow_core::{
    self as tf, DType, IntoTensor, Result, Tensor, boolean_mask, cast, concat, ensure, gather, math, s, setter, where_,
};

use crate::ragged::{FromRows, MaybeRagged};
use crate::strings::tokens::{flatten, regroup};
use crate::{RaggedTensor, strings};

/// The code points of Unicode's White_Space property.
const WHITESPACE: [i32; 25] = [
    9, 10, 11, 12, 13, 0x20, 0x85, 0xa0, 0x1680, 0x2000, 0x2001, 0x2002, 0x2003, 0x2004, 0x2005, 0x2006, 0x2007,
    0x2008, 0x2009, 0x200a, 0x2028, 0x2029, 0x202f, 0x205f, 0x3000,
];

/// Tokens, with the byte at which each starts and the byte after its end.
type WithOffsets = (RaggedTensor, RaggedTensor, RaggedTensor);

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

macro_rules! word_shapes {
    ($($(#[$doc:meta])* $name:ident = $pattern:literal,)*) => {
        /// What [`wordshape`] can ask of a word.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum WordShape {
            $($(#[$doc])* $name,)*
        }

        /// Whether each word has a shape.
        ///
        /// # Errors
        /// If the input is not strings.
        pub fn wordshape(input_tensor: impl IntoTensor, pattern: WordShape) -> Result<Tensor> {
            strings::regex_full_match(input_tensor, match pattern { $(WordShape::$name => $pattern,)* })
        }
    };
}

word_shapes! {
    /// It has no digit.
    HasNoDigits = r"\P{Nd}*",
    /// It has digits, and something else.
    HasSomeDigits = r"(?s).*(\P{Nd}\p{Nd}|\p{Nd}\P{Nd}).*",
    /// It is digits alone.
    HasOnlyDigits = r"\p{Nd}+",
    /// It has a dash.
    HasPunctuationDash = r"(?s).*\p{Pd}.*",
    /// It has a currency's sign.
    HasCurrencySymbol = r"(?s).*\p{Sc}.*",
    /// It has a mathematical sign.
    HasMathSymbol = r"(?s).*\p{Sm}.*",
    /// It has something other than a letter.
    HasNonLetter = r"(?s).*\P{L}.*",
    /// It has no punctuation or symbol.
    HasNoPunctOrSymbol = r"[^\p{P}\p{S}]*",
    /// It has punctuation or a symbol, and something else.
    HasSomePunctOrSymbol = r"(?s).*([^\p{P}\p{S}][\p{P}\p{S}]|[\p{P}\p{S}][^\p{P}\p{S}]).*",
    /// It is punctuation and symbols alone.
    IsPunctOrSymbol = r"[\p{P}\p{S}]+",
    /// It is punctuation alone.
    IsPunctuation = r"\p{P}+",
    /// It is white space alone.
    IsWhitespace = r"\p{Z}+",
    /// It starts with punctuation or a symbol.
    BeginsWithPunctOrSymbol = r"(?s)[\p{P}\p{S}].*",
    /// It ends with punctuation or a symbol.
    EndsWithPunctOrSymbol = r"(?s).*[\p{P}\p{S}]",
    /// It is capitals, each with a full stop after it.
    IsAcronymWithPeriods = r"(\p{Lu}\.)+",
    /// It is capitals alone.
    IsUppercase = r"\p{Lu}+",
    /// It is small letters alone.
    IsLowercase = r"\p{Ll}+",
    /// It has both capitals and small letters.
    HasMixedCase = r"(?s).*(\p{Lu}.*\p{Ll}|\p{Ll}.*\p{Lu}).*",
    /// Its first letter is a capital, and a small one follows.
    HasTitleCase = r"(?s)\P{L}*[\p{Lu}\p{Lt}]\p{Ll}.*",
}

/// How [`ngrams`] makes one value of a window.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum of numbers.
    Sum,
    /// Their mean.
    Mean,
    /// Strings joined with this separator.
    StringJoin(String),
}

/// One value for each window of `width` neighbours along the last axis.
///
/// # Errors
/// If `width` is zero, or the reduction does not suit the dtype.
pub fn ngrams(data: &RaggedTensor, width: usize, reduction_type: Reduction) -> Result<RaggedTensor> {
    ensure!(width > 0, "ngrams: the width must be positive");
    if data.ragged_rank() == 0 {
        let one_row = RaggedTensor::from_row_lengths(data, (data.nrows(),))?;
        return tf::Tensors::from(ngrams(&one_row, width, reduction_type)?.flat_values()).unpack();
    }
    let (outer, splits) = data.nested_row_splits().split_at(data.ragged_rank() - 1);
    let (row_starts, row_ends) = (splits[0].slice(s![..-1])?, splits[0].slice(s![1..])?);
    let firsts = crate::ragged::range(&row_starts, math::maximum(&row_starts, row_ends - width + 1), 1i64)?;
    let positions = tf::expand_dims(firsts.flat_values(), 1)? + cast(tf::range(width), DType::Int64);
    let windows = gather(data.flat_values(), positions, ());
    let values = match reduction_type {
        Reduction::Sum => math::reduce_sum(windows, 1),
        Reduction::Mean => math::reduce_mean(windows, 1),
        Reduction::StringJoin(separator) => {
            strings::reduce_join(windows, strings::ReduceJoin::new().axis(1).separator(separator))
        }
    };
    outer
        .iter()
        .rev()
        .try_fold(firsts.with_flat_values(values)?, |inner, splits| RaggedTensor::from_row_splits(inner, splits))
}
