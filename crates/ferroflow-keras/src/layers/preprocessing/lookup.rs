//! Layers with a vocabulary.

use tf::{RaggedTensor, strings};

use super::encoding::OutputMode;
use super::vocabulary::{Census, Index, Table, Token, Unknown, Vocabulary};
use super::{adapts, each_input};
use crate::engine::ragged::whole_spec;
use crate::layers::prelude::*;
use crate::{BatchSource, Shared};

macro_rules! with_vocabulary {
    ($(
        $(#[$doc:meta])*
        $name:ident of $token:ty, $dtype:ident, $read:expr;
        { $($options:tt)* } [$($harmless:literal),*] |$layer:pat_param| $special:expr;
    )*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// The most indices, counting the special ones. `adapt` keeps the commonest tokens.
                    max_tokens: usize as some = None,
                    /// The tokens, instead of those that `adapt` learns.
                    vocabulary: Vocabulary as some_into = None,
                    /// For `"tf_idf"`, a weight for each token of `vocabulary`.
                    idf_weights: Vec<f64> as some_into = None,
                    /// `"int"`, the default, `"one_hot"`, `"multi_hot"`, `"count"` or `"tf_idf"`.
                    output_mode: OutputMode as into = OutputMode::Int,
                    /// Whether vectors have `max_tokens` entries, however few the tokens are.
                    pad_to_max_tokens: bool = false,
                    /// Kept for Keras's files. The result is dense either way.
                    sparse: bool = false,
                    #[doc(hidden)]
                    vocabulary_size: Option<usize> = None,
                    $($options)*
                }
                state { table: Table, }
                // A saved vocabulary is UTF-8, and Keras loads it as that, whatever the layer's encoding.
                harmless ["encoding" $(, $harmless)*]
            }
        }

        impl $name {
            fn index(&self) -> Index<'_> {
                let $layer = self;
                let (mask_token, oov_token, unknown) = $special;
                Index {
                    dtype: DType::$dtype,
                    max_tokens: self.max_tokens,
                    unknown,
                    mask_token,
                    oov_token,
                    output_mode: &self.output_mode,
                    pad_to_max_tokens: self.pad_to_max_tokens,
                    vocabulary: self.vocabulary.as_ref().map(|vocabulary| &vocabulary.0[..]),
                    idf_weights: self.idf_weights.as_deref(),
                    declared_size: self.vocabulary_size,
                    table: &self.table,
                }
            }
        }

        impl Shared<$name> {
            /// The token of each index, with the special ones first.
            ///
            /// # Errors
            /// If the vocabulary repeats a token, or is larger than `max_tokens`.
            pub fn get_vocabulary(&self) -> Result<Vec<$token>> {
                self.layer().index().tokens()?.iter().map($read).collect()
            }

            /// The number of indices, with the special ones.
            ///
            /// # Errors
            /// As for `get_vocabulary`.
            pub fn vocabulary_size(&self) -> Result<usize> {
                Ok(self.layer().index().tokens()?.len())
            }

            /// Replaces the tokens. `"tf_idf"` needs a weight for each.
            ///
            /// # Errors
            /// As for `get_vocabulary`, or if the weights do not fit. The layer is then unchanged.
            pub fn set_vocabulary(&self, vocabulary: impl Into<Vocabulary>, idf_weights: Option<Vec<f64>>) -> Result<()> {
                let (vocabulary, mut layer) = (vocabulary.into(), self.layer_mut());
                let index = Index { vocabulary: Some(&vocabulary.0), idf_weights: idf_weights.as_deref(), ..layer.index() };
                let size = index.tokens()?.len();
                index.idf()?;
                (layer.vocabulary, layer.idf_weights) = (Some(vocabulary), idf_weights);
                (layer.vocabulary_size, layer.table) = (Some(size), Table::default());
                Ok(())
            }

            fn adapt_to(&self, batches: &dyn BatchSource) -> Result<()> {
                let mut census = Census::default();
                each_input(batches, &mut |batch| self.layer().count(batch, &mut census))?;
                let (vocabulary, idf_weights) = self.layer().index().learned(census)?;
                self.set_vocabulary(vocabulary, idf_weights)
            }
        }

        adapts! { $name "the vocabulary" via super::as_column; }
    )*

        impl AnyLayer {
            /// The weights that Keras's files keep for a `"tf_idf"` layer.
            pub(crate) fn idf_weights(&self) -> Result<Option<Tensor>> {
                $(if let Some(layer) = self.get::<$name>() {
                    return layer.index().idf();
                })*
                Ok(None)
            }

            /// Gives a layer the vocabulary that Keras keeps outside of the config, one token to a line.
            pub(crate) fn restore_vocabulary(&self, lines: &str, mut idf_weights: Option<Vec<f64>>) -> Result<()> {
                $(if let Ok(layer) = self.downcast::<$name>() {
                    let tokens = saved_tokens(lines).into_iter().map(|token| $read(&Token::from(token)));
                    let tokens = tokens.collect::<Result<Vec<$token>>>()?;
                    idf_weights.iter_mut().for_each(|weights| weights.truncate(tokens.len()));
                    return layer.set_vocabulary(tokens, idf_weights);
                })*
                Ok(())
            }
        }
    };
}

/// Keras joins tokens by line breaks and escapes none, so the token that is a line break shows as two empty lines.
fn saved_tokens(text: &str) -> Vec<&str> {
    // A token may end in a carriage return, unless Windows gave one to every line.
    let ending = if text.matches("\r\n").count() == text.matches('\n').count() { "\r\n" } else { "\n" };
    let mut tokens = Vec::new();
    for line in text.split(ending) {
        match &mut tokens[..] {
            [_, .., last @ ""] if line.is_empty() => *last = "\n",
            _ => tokens.push(line),
        }
    }
    tokens.pop_if(|last| last.is_empty());
    tokens
}

fn text(token: &Token) -> Result<String> {
    Ok(token.to_string())
}

named_enum! {
    /// How [`IntegerLookup`] spreads unknown integers over their indices.
    OovMethod "oov_method" {
        /// By their remainders.
        Floormod = "floormod",
        /// By the hashes of their digits.
        Farmhash = "farmhash",
    }

    /// How [`TextVectorization`] cleans a text.
    Standardize "standardize" {
        /// Both of the others.
        LowerAndStripPunctuation = "lower_and_strip_punctuation",
        /// Makes ASCII letters lower case.
        Lower = "lower",
        /// Removes ASCII punctuation.
        StripPunctuation = "strip_punctuation",
    }

    /// Where [`TextVectorization`] cuts a text into tokens.
    Split "split" {
        /// At ASCII whitespace.
        Whitespace = "whitespace",
        /// After each character.
        Character = "character",
    }
}

/// The lengths of n-grams. A number stands for all lengths up to it, and an array for just those.
#[derive(Clone, Debug)]
pub struct NGrams(Vec<usize>);

tf::plain_data!(NGrams);

impl From<u8> for NGrams {
    fn from(longest: u8) -> Self {
        Self((1..=longest.into()).collect())
    }
}

impl<const N: usize> From<[usize; N]> for NGrams {
    fn from(lengths: [usize; N]) -> Self {
        Self(lengths.into())
    }
}

impl ConfigValue for NGrams {
    fn to_json(&self) -> Result<serde_json::Value> {
        let is_all_up_to = (1..=255).contains(&self.0.len()) && self.0.iter().copied().eq(1..=self.0.len());
        if is_all_up_to { self.0.len().to_json() } else { self.0.to_json() }
    }

    fn from_json(value: &serde_json::Value) -> Result<Self> {
        match value.as_u64().map(u8::try_from) {
            Some(longest) => longest.map(Self::from).map_err(|_| error!(InvalidArgument, "{value} is too long")),
            None => Vec::from_json(value).map(Self),
        }
    }
}

with_vocabulary! {
    /// Turns strings into indices.
    StringLookup of String, String, text;
    {
        /// How many indices unknown strings are hashed to; 1 by default. With 0 they are an error.
        num_oov_indices: usize = 1,
        /// The string that gets index 0, or that is dropped from vectors.
        mask_token: String as some_into = None,
        /// What unknown indices stand for; `"[UNK]"` by default.
        oov_token: String as into = "[UNK]".into(),
        /// Whether to turn indices into strings instead.
        invert: bool = false,
        /// One or two numbers that select SipHash64 with that key for unknown tokens, instead of FarmHash64.
        salt: Vec<i64> as some_into = None,
    } ["oov_method"]
    |layer| (layer.mask_token.clone().map(Token::Text), layer.oov_token.clone().into(), Unknown {
        indices: layer.num_oov_indices,
        is_hashed: true,
        salt: layer.salt.as_deref(),
    });

    /// Turns integers into indices.
    IntegerLookup of i64, Int64, Token::integer;
    {
        /// How many indices unknown integers are spread over; 1 by default. With 0 they are an error.
        num_oov_indices: usize = 1,
        /// The integer that gets index 0, or that is dropped from vectors.
        mask_token: i64 as some = None,
        /// What unknown indices stand for; -1 by default.
        oov_token: i64 = -1,
        /// Whether to turn indices into integers instead.
        invert: bool = false,
        /// How unknown integers are spread: `"floormod"`, the default, or `"farmhash"`.
        oov_method: OovMethod as into = OovMethod::Floormod,
        /// One or two numbers that select SipHash64 with that key for unknown tokens, instead of FarmHash64.
        salt: Vec<i64> as some_into = None,
    } ["vocabulary_dtype"]
    |layer| (layer.mask_token.map(Token::Integer), layer.oov_token.into(), Unknown {
        indices: layer.num_oov_indices,
        is_hashed: layer.oov_method == OovMethod::Farmhash,
        salt: layer.salt.as_deref(),
    });

    /// Turns texts into the indices of their words, padded with 0, or into vectors of counts.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let vectorize = TextVectorization::new().output_sequence_length(4).shared();
    /// vectorize.adapt(["The cat sat.", "The end"])?;
    /// assert_eq!(vectorize.apply(tf::constant(["the dog sat"]))?[0].to_vec::<i64>()?, [2, 1, 3, 0]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    TextVectorization of String, String, text;
    {
        /// How to clean a text; by default in both ways.
        standardize: Option<Standardize> = Some(Standardize::LowerAndStripPunctuation),
        /// Where to cut a text; by default at whitespace. With `None` each string is a token.
        split: Option<Split> = Some(Split::Whitespace),
        /// Makes tokens of runs of words.
        ngrams: NGrams as some_into = None,
        /// The length that indices are padded or cut to; by default the batch's longest.
        output_sequence_length: usize as some = None,
        /// Whether indices come as a ragged tensor, without padding. `output_sequence_length` then only cuts.
        ragged: bool = false,
    } []
    |_| (Some(Token::from("")), Token::from("[UNK]"), Unknown { indices: 1, is_hashed: true, salt: None });
}

/// Counts each row of tokens as a sample.
fn count_rows(rows: &RaggedTensor, census: &mut Census) -> Result<()> {
    let (tokens, splits) = (Token::all_in(rows.flat_values())?, rows.row_splits().as_slice::<i64>()?);
    splits.windows(2).for_each(|row| census.add(&tokens[row[0] as usize..row[1] as usize]));
    Ok(())
}

macro_rules! lookups {
    ($($name:ident),*) => {$(
        impl $name {
            fn count(&self, batch: &Tensor, census: &mut Census) -> Result<()> {
                if let Some(rows) = rows_of(batch).filter(|rows| rows.rank() == 1 && batch.rank() == Some(1)) {
                    return count_rows(&rows.ragged_tensor(&self.index().keys(batch)?)?, census);
                }
                let width = batch.shape().get(-1).filter(|_| batch.rank() > Some(0)).unwrap_or(1);
                Token::all_in(&self.index().keys(batch)?)?.chunks(width.max(1)).for_each(|sample| census.add(sample));
                Ok(())
            }
        }

        impl Layer for $name {
            configured!();
            dtype_rule!(Untouched);
            ragged_rule!(Packed);

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                let (index, x) = (self.index(), inputs.single()?);
                if self.invert {
                    return OutputMode::Int.for_input(x, x, |indices| index.inverted(indices));
                }
                self.output_mode.for_input(x, &index.indices(x)?, |indices| index.encoded(indices, context))
            }
        }
    )*};
}

lookups!(StringLookup, IntegerLookup);

impl TextVectorization {
    /// A row of tokens for each text, and whether the input was a lone text.
    fn tokenized(&self, inputs: &Tensor) -> Result<(RaggedTensor, bool)> {
        let mut texts = self.index().keys(inputs)?;
        if self.standardize.as_ref().is_some_and(|how| *how != Standardize::StripPunctuation) {
            texts = strings::lower(texts, ())?;
        }
        if self.standardize.as_ref().is_some_and(|how| *how != Standardize::Lower) {
            texts = strings::regex_replace(texts, "[[:punct:]]", "", ())?;
        }
        let spec = whole_spec(inputs);
        let (shape, rank) = (spec.shape(), rank_of(spec.shape())?);
        let (tokens, is_lone) = match (&self.split, rows_of(inputs)) {
            (None, Some(rows)) if rank == 2 => (rows.ragged_tensor(&texts)?, false),
            (None, _) => {
                ensure!(matches!(rank, 1 | 2), "tokens must have shape (samples, tokens), not {shape}");
                (RaggedTensor::from_tensor(if rank == 1 { tf::expand_dims(texts, 0)? } else { texts }, ())?, rank == 1)
            }
            (Some(split), _) => {
                let is_column = rank < 2 || rank == 2 && shape.get(1) == Some(1);
                ensure!(is_column, "texts must have shape (samples,) or (samples, 1), not {shape}");
                let texts = tf::reshape(texts, [-1])?;
                let is_words = *split == Split::Whitespace;
                (
                    if is_words { strings::split(texts, ()) } else { strings::unicode_split(texts, "UTF-8", ()) }?,
                    rank == 0,
                )
            }
        };
        match &self.ngrams {
            Some(NGrams(lengths)) => Ok((strings::ngrams(&tokens, lengths.clone(), ())?, is_lone)),
            None => Ok((tokens, is_lone)),
        }
    }

    fn count(&self, batch: &Tensor, census: &mut Census) -> Result<()> {
        count_rows(&self.tokenized(batch)?.0, census)
    }
}

impl Layer for TextVectorization {
    configured!();
    ragged_rule!(Packed);
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let ((tokens, is_lone), index) = (self.tokenized(inputs.single()?)?, self.index());
        let (is_int, length) = (self.output_mode == OutputMode::Int, self.output_sequence_length);
        ensure!(is_int || length.is_none(), "output_sequence_length needs the output_mode int");
        ensure!(is_int || !self.ragged, "ragged needs the output_mode int");
        let indices = tokens.with_flat_values(index.indices(tokens.flat_values()))?;
        if self.ragged {
            let cut = length.into_iter().try_fold(indices, |indices, length| indices.slice(s![.., ..length]))?;
            let has_equal_rows = self.split.is_none() && rows_of(&inputs[0]).is_none();
            return match (is_lone, has_equal_rows) {
                (true, _) => cut.flat_values().into_tensors(),
                (false, true) => cut.to_tensor(()).into_tensors(),
                (false, false) => cut.into_tensors(),
            };
        }
        let padded = tf::ragged::ToTensor::new().default_value(if is_int { 0i64 } else { -1 }).shape([None, length]);
        let outputs = index.encoded(&indices.to_tensor(padded)?, context)?;
        if is_lone { outputs.slice(s![0]) } else { Ok(outputs) }.into_tensors()
    }
}
