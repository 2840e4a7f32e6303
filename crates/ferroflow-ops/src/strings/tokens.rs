//! From strings to ragged rows of tokens or characters, and back.
//!
//! As in Python, the tokens of a scalar are a plain vector: a [`RaggedTensor`] without a ragged axis.

use ferroflow_core::internal::ops::constant_ints;
use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, ensure, math, options, s};

use crate::ragged::{FromRows, MaybeRagged, Parts, RaggedTensor};

/// An input's elements as a vector, with what it takes to put results back in its shape.
pub(crate) struct Flat {
    pub values: Tensor,
    /// Those that group the values into the input's outer axes.
    splits: Vec<Tensor>,
    /// Whether there is one row of results, which is not an axis of theirs.
    is_lone: bool,
}

pub(crate) fn flatten(input: impl MaybeRagged) -> Result<Flat> {
    let Parts { values, mut splits } = input.into_parts()?;
    let rank = values.rank().ok_or_else(|| tf::error!(InvalidArgument, "the rank of the strings must be known"))?;
    let sizes = tf::shape(&values, DType::Int64)?;
    for axis in 1..rank {
        let rows = math::reduce_prod(sizes.slice(s![..axis]), ())?;
        splits.push((tf::range(rows + 1)? * sizes.slice(s![axis])).eval()?);
    }
    Ok(Flat { values: tf::reshape(values, [-1])?, splits, is_lone: rank == 0 })
}

impl Flat {
    /// Takes the splits of the last axis, whose rows then count as the elements.
    pub(crate) fn take_rows(&mut self) -> Result<Tensor> {
        ensure!(!self.is_lone, "a scalar has no axis to join along");
        self.is_lone = self.splits.is_empty();
        self.splits.pop().map_or_else(|| (0, tf::size(&self.values, DType::Int64)).into_tensor(), Ok)
    }

    pub(crate) fn is_vector(&self) -> bool {
        self.splits.is_empty() && !self.is_lone
    }

    /// Puts one of `values` in the place of each element.
    pub(crate) fn with_values(self, values: Tensor) -> Result<RaggedTensor> {
        let values = if self.is_lone { tf::reshape(values, ())? } else { values };
        Ok(RaggedTensor(Parts { values, splits: self.splits }))
    }
}

/// Puts a row of `values` in the place of each of the flat strings.
pub(crate) fn regroup(strings: &Flat, splits: &Tensor, values: Tensor) -> RaggedTensor {
    let own_splits = (!strings.is_lone).then_some(splits);
    RaggedTensor(Parts { values, splits: strings.splits.iter().chain(own_splits).cloned().collect() })
}

options! {
    /// The keyword arguments of [`split`]. A separator converts into it.
    Split {
        /// What separates tokens. By default it is any run of white space, and no token is empty.
        sep: String as into = String::new(),
        /// The most cuts to make in each string, if it is positive.
        maxsplit: i64 = -1,
    }
    from &str => sep
}

/// The tokens of each string, along a new last axis.
#[track_caller]
pub fn split(input: impl MaybeRagged, options: impl Into<Split>) -> Result<RaggedTensor> {
    let strings = flatten(input)?;
    let Split { sep, maxsplit } = options.into();
    let [indices, tokens, shape] =
        op("StringSplitV2").input(&strings.values).input(sep).attr("maxsplit", maxsplit).unpack()?;
    let rows =
        RaggedTensor::from_value_rowids(&tokens, indices.slice(s![.., 0]), FromRows::new().nrows(shape.slice(s![0])))?;
    Ok(regroup(&strings, rows.row_splits(), tokens))
}

options! {
    /// What the `unicode_` functions do with invalid text. A value for `errors` converts into it.
    Unicode {
        /// `replace`, which is the default, `ignore` or `strict`.
        errors: String as into = "replace".into(),
        /// What replaces it; U+FFFD by default.
        replacement_char: char = char::REPLACEMENT_CHARACTER,
    }
    from &str => errors
}

#[track_caller]
fn unicode_op(name: &str, options: Unicode) -> OpBuilder {
    op(name).attr("errors", options.errors).attr("replacement_char", options.replacement_char as i64)
}

/// The code points of each string, along a new last axis.
#[track_caller]
pub fn unicode_decode(
    input: impl MaybeRagged,
    input_encoding: &str,
    options: impl Into<Unicode>,
) -> Result<RaggedTensor> {
    Ok(unicode_decode_with_offsets(input, input_encoding, options)?.0)
}

/// As [`unicode_decode`], followed by the offset in bytes at which each character starts.
#[track_caller]
pub fn unicode_decode_with_offsets(
    input: impl MaybeRagged,
    input_encoding: &str,
    options: impl Into<Unicode>,
) -> Result<(RaggedTensor, RaggedTensor)> {
    let strings = flatten(input)?;
    let call = unicode_op("UnicodeDecodeWithOffsets", options.into()).input(&strings.values);
    let [splits, points, offsets] = call.attr("input_encoding", input_encoding).unpack()?;
    Ok((regroup(&strings, &splits, points), regroup(&strings, &splits, offsets)))
}

/// One string for each row of a matrix of code points, which may be ragged, or for a vector of them.
#[track_caller]
pub fn unicode_encode(input: impl MaybeRagged, output_encoding: &str, options: impl Into<Unicode>) -> Result<Tensor> {
    let mut points = flatten(input)?;
    let rows = points.take_rows().map_err(|error| error.of("unicode_encode"))?;
    let rank = points.splits.len() + 2;
    ensure!(rank == 2, "unicode_encode: the code points must have rank 1 or 2, not {rank}");
    let call = unicode_op("UnicodeEncode", options.into()).input(points.values).input(rows);
    let strings = call.attr("output_encoding", output_encoding).output();
    if points.is_lone { tf::reshape(strings, ()) } else { strings }
}

/// The characters of each string as strings of their own, along a new last axis.
#[track_caller]
pub fn unicode_split(
    input: impl MaybeRagged,
    input_encoding: &str,
    options: impl Into<Unicode>,
) -> Result<RaggedTensor> {
    let options = options.into();
    let points = unicode_decode(input, input_encoding, options.clone())?;
    points.with_flat_values(unicode_encode(tf::expand_dims(points.flat_values(), 1), input_encoding, options))
}

options! {
    /// The keyword arguments of [`ngrams`].
    NGrams {
        /// What goes between the tokens; a space by default.
        separator: String as into = " ".into(),
        /// The tokens that pad each row on the left and on the right. By default there is no padding.
        pad_values: [String; 2] as some = None,
        /// How many of them; by default as many as leave one real token in each n-gram.
        padding_width: usize as some = None,
        /// Gives a row that is too short for any n-gram one of all its tokens.
        preserve_short_sequences: bool = false,
    }
}

/// Joins each run of `ngram_width` neighbouring tokens along the last axis, for one width or a list of them.
#[track_caller]
pub fn ngrams(
    data: impl MaybeRagged,
    ngram_width: impl IntoTensor,
    options: impl Into<NGrams>,
) -> Result<RaggedTensor> {
    let mut tokens = flatten(data)?;
    let NGrams { separator, pad_values, padding_width, preserve_short_sequences } = options.into();
    ensure!(padding_width.is_none() || pad_values.is_some(), "ngrams: padding_width needs pad_values");
    let pad_width = padding_width.map_or(if pad_values.is_some() { -1 } else { 0 }, |width| width as i64);
    let rows = tokens.take_rows().map_err(|error| error.of("ngrams"))?;
    let [left, right] = pad_values.unwrap_or_default();
    let call = op("StringNGrams").input(&tokens.values).input(rows).attr("separator", separator);
    let call = call.attr("ngram_widths", constant_ints("ngram_width", ngram_width)?);
    let call = call.attr("left_pad", left).attr("right_pad", right).attr("pad_width", pad_width);
    let [ngrams, splits] = call.attr("preserve_short_sequences", preserve_short_sequences).unpack()?;
    Ok(regroup(&tokens, &splits, ngrams))
}
