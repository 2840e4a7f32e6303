//! BERT's tokenizer: normalising, splitting at spaces and punctuation, and then WordPiece.

use ferroflow_core::{DType, Result, Tensor, ensure, gather, setter};

use super::{Vocabulary, WithOffsets, WordpieceTokenizer, case_fold_utf8, normalize_utf8, regex_split_with_offsets};
use crate::ragged::{MaybeRagged, Parts};
use crate::{RaggedTensor, strings};

/// The characters that are a word each: ASCII's signs, Unicode's punctuation, and Chinese ideographs.
pub(super) const STANDS_ALONE: &str = concat!(
    r"[!-/:-@\[-`{-~\p{P}",
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}]"
);

/// Splits texts into words, and each word into the pieces of a vocabulary.
///
/// ```
/// use ferroflow::{self as tf, lookup, text};
///
/// let entries = lookup::KeyValueTensorInitializer::new(["[UNK]", "cafe", "##s", "!"], [0i64, 1, 2, 3])?;
/// let tokenizer = text::BertTokenizer::new(&lookup::StaticHashTable::new(entries, -1)?).lower_case(true);
/// assert_eq!(tokenizer.tokenize(["Cafés open!"])?.flat_values().to_vec::<i64>()?, [1, 2, 0, 3]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BertTokenizer {
    wordpiece: WordpieceTokenizer,
    lower_case: bool,
    keep_whitespace: bool,
    normalization_form: Option<String>,
    preserve_unused_token: bool,
}

macro_rules! wordpiece_setters {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("See [`WordpieceTokenizer::", stringify!($name), "`].")]
        pub fn $name(self, $name: $type) -> Self {
            Self { wordpiece: self.wordpiece.$name($name), ..self }
        }
    )*};
}

impl BertTokenizer {
    /// A tokenizer for a table from strings to int64 ids, or for a [file](Vocabulary::from_file).
    pub fn new(vocab_lookup_table: impl Into<Vocabulary>) -> Self {
        Self {
            wordpiece: WordpieceTokenizer::new(vocab_lookup_table),
            lower_case: false,
            keep_whitespace: false,
            normalization_form: None,
            preserve_unused_token: false,
        }
    }

    setter!(#[doc = "Whether case is folded and accents are removed, as BERT's uncased models need."] lower_case: bool);
    setter!(#[doc = "Whether each run of white space is a word too."] keep_whitespace: bool);
    setter!(#[doc = "The [normal form](normalize_utf8) that texts are put in first."] normalization_form: String as some_into);
    setter!(#[doc = "Whether words such as `[unused7]` are kept whole."] preserve_unused_token: bool);

    wordpiece_setters!(
        suffix_indicator: impl Into<String>,
        max_bytes_per_word: usize,
        max_chars_per_token: usize,
        token_out_type: DType,
        unknown_token: impl Into<String>,
        split_unknown_characters: bool
    );

    /// The pieces of each word of each text, along two new last axes.
    ///
    /// # Errors
    /// If the input is not strings of a known rank, or `lower_case` is set with another normal form than NFD.
    pub fn tokenize(&self, text_input: impl MaybeRagged) -> Result<RaggedTensor> {
        self.wordpiece.tokenize(self.words(text_input)?.0)
    }

    /// The pieces, the byte of the normalised text at which each starts, and the byte after its end.
    ///
    /// # Errors
    /// As for [`tokenize`](Self::tokenize).
    pub fn tokenize_with_offsets(&self, text_input: impl MaybeRagged) -> Result<WithOffsets> {
        let (words, word_starts, _) = self.words(text_input)?;
        let (pieces, starts, ends) = self.wordpiece.tokenize_with_offsets(words)?;
        let innermost_splits = &pieces.nested_row_splits()[pieces.ragged_rank() - 1];
        let word_of_piece = RaggedTensor::from_row_splits(pieces.flat_values(), innermost_splits)?.value_rowids();
        let shifts = gather(word_starts.flat_values(), word_of_piece, ())?;
        let shifted = |offsets: RaggedTensor| offsets.with_flat_values(offsets.flat_values() + &shifts);
        Ok((pieces, shifted(starts)?, shifted(ends)?))
    }

    /// See [`WordpieceTokenizer::detokenize`].
    pub fn detokenize(&self, token_ids: impl MaybeRagged) -> Result<RaggedTensor> {
        self.wordpiece.detokenize(token_ids)
    }

    fn normalize(&self, mut texts: Tensor) -> Result<Tensor> {
        let form = self.normalization_form.as_deref();
        if self.lower_case {
            ensure!(matches!(form, None | Some("NFD")), "with lower_case, normalization_form can only be NFD");
            let decomposed = normalize_utf8(case_fold_utf8(texts), "NFD");
            texts = strings::regex_replace(decomposed, r"\p{Mn}", "", ())?;
        } else if let Some(form) = form {
            texts = normalize_utf8(texts, form)?;
        }
        strings::regex_replace(texts, r"[\p{Cc}\p{Cf}]", " ", ())
    }

    fn words(&self, text_input: impl MaybeRagged) -> Result<WithOffsets> {
        let Parts { values, splits } = text_input.into_parts()?;
        let texts = RaggedTensor(Parts { values: self.normalize(values)?, splits });
        let unused = if self.preserve_unused_token { r"\[unused\d+\]|" } else { "" };
        let signs = format!("{unused}{STANDS_ALONE}");
        let delimiters = format!(r"{signs}|\s+");
        regex_split_with_offsets(texts, &delimiters, if self.keep_whitespace { &*delimiters } else { &*signs })
    }
}
