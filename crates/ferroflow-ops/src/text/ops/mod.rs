//! The ops of TensorFlow Text.

mod fast_wordpiece;
mod normalizing;
mod offsets;
pub(crate) mod sentencepiece;
mod sequences;
mod splitting;
mod tokens;
mod wordpiece;

use std::ops::Range;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let families = [
        fast_wordpiece::ops,
        normalizing::ops,
        offsets::ops,
        sentencepiece::ops,
        sequences::ops,
        splitting::ops,
        wordpiece::ops,
    ];
    families.into_iter().flat_map(|family| family()).map(OpDef::not_differentiable).collect()
}

/// The shape rule of an op whose outputs are all vectors. Output `splits` bounds a row for each element of input `rows`.
fn ragged_rows(rows: usize, splits: usize) -> impl Fn(&Args) -> Inferred<Vec<TensorShape>> + Send + Sync + Copy {
    move |args| {
        let mut shapes = vec![TensorShape::of_rank(1); args.schema().outputs.len()];
        shapes[splits] = [args.input(rows).shape().num_elements().map(|count| count + 1)].into();
        Ok(shapes)
    }
}

/// The shape rule of an op that makes one string of each row that input `splits` bounds.
fn string_per_row(splits: usize) -> impl Fn(&Args) -> Inferred<[usize; 1]> + Send + Sync {
    move |args| {
        let [bounds] = args.ranked(splits)?;
        Ok([crate::ragged::ops::row_count(bounds)?])
    }
}

/// The checked rows of `count` values.
fn rows(splits: &Tensor, count: usize) -> Result<Vec<Range<usize>>> {
    Ok(crate::ragged::ops::row_splits(splits, count)?.windows(2).map(|bounds| bounds[0]..bounds[1]).collect())
}

/// The bytes of each character of UTF-8, with the character. Bytes that are none stand together as they do in ICU.
fn characters(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<char>)> {
    let lengths = text.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|character| (character.len_utf8(), Some(character)));
        valid.chain((!chunk.invalid().is_empty()).then_some((chunk.invalid().len(), None)))
    });
    lengths.scan(0, |end, (len, character)| {
        *end += len;
        Some((*end - len..*end, character))
    })
}
