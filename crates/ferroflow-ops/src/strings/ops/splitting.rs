//! Cutting strings into tokens, and joining neighbouring tokens into n-grams.

use ferroflow_core::ByteString;

use super::editing::join;
use super::{is_space, trim_start};
use crate::prelude::*;
use crate::ragged::ops::row_splits;
use crate::sparse::ops::from_rows;

/// It bounds the padding that an attribute can ask for.
const WIDEST_NGRAM: i64 = 1 << 12;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        splitter("StringSplit", |call, text, delimiters| {
            if delimiters.is_empty() || text.is_empty() {
                return text.chunks(1).collect();
            }
            let skips_empty = call.flag("skip_empty");
            text.split(|byte| delimiters.contains(byte)).filter(|token| !(skips_empty && token.is_empty())).collect()
        })
        .attrs("skip_empty: bool = true"),
        splitter("StringSplitV2", |call, text, separator| {
            let cuts = usize::try_from(call.int("maxsplit")).ok().filter(|&cuts| cuts > 0).unwrap_or(usize::MAX);
            if separator.is_empty() { split_at_spaces(text, cuts) } else { split_at(text, separator, cuts) }
        })
        .attrs("maxsplit: int = -1"),
        OpDef::new("StringNGrams", "(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: Tsplits)")
            .attrs("separator: string; ngram_widths: ints; left_pad: string; right_pad: string; pad_width: int")
            .attrs("preserve_short_sequences: bool; Tsplits in index = int64")
            .shape(|args| {
                let are_valid = args.int_list("ngram_widths").iter().all(|width| (1..=WIDEST_NGRAM).contains(width));
                ensure!(are_valid && args.int("pad_width") <= WIDEST_NGRAM, "widths must be from 1 to {WIDEST_NGRAM}");
                args.ranked::<1>(0)?;
                Ok(vec![TensorShape::of_rank(1), args.ranked::<1>(1)?.into()])
            })
            .kernel(ngrams),
    ]
}

/// From a string and the separator to the string's tokens.
type Split = for<'a> fn(&Call, &'a [u8], &[u8]) -> Vec<&'a [u8]>;

fn splitter(name: &'static str, split: Split) -> OpDef {
    OpDef::new(name, "(input: string, sep: string) -> (indices: int64, values: string, shape: int64)")
        .shape(|args| {
            let ([_], []) = (args.ranked(0)?, args.ranked(1)?);
            Ok(vec![[dim::UNKNOWN, 2].into(), TensorShape::of_rank(1), [2].into()])
        })
        .kernel(move |call| {
            let (mut tokens, mut lengths) = (Vec::new(), Vec::new());
            for text in call.input(0).strings() {
                let row = split(call, text, &call.input(1).strings()[0]);
                lengths.push(row.len());
                tokens.extend(row.into_iter().map(ByteString::from));
            }
            from_rows(&lengths, tokens.into_tensor()?)
        })
}

fn split_at_spaces(text: &[u8], cuts: usize) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    let mut rest = trim_start(text);
    while !rest.is_empty() && tokens.len() < cuts {
        let (token, after) = rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
        tokens.push(token);
        rest = trim_start(after);
    }
    tokens.extend((tokens.len() == cuts).then_some(rest));
    tokens
}

fn split_at<'a>(mut text: &'a [u8], separator: &[u8], cuts: usize) -> Vec<&'a [u8]> {
    let mut tokens = Vec::new();
    while tokens.len() < cuts
        && let Some(at) = text.windows(separator.len()).position(|window| window == separator)
    {
        tokens.push(&text[..at]);
        text = &text[at + separator.len()..];
    }
    tokens.push(text);
    tokens
}

fn ngrams(call: &mut Call) -> Result<[Tensor; 2]> {
    let tokens = call.input(0).strings();
    let separator = call.raw_text("separator");
    let [left, right] = ["left_pad", "right_pad"].map(|name| ByteString::from(call.raw_text(name)));
    let pad_width = usize::try_from(call.int("pad_width")).ok();
    let mut ngrams = Vec::new();
    let mut splits = vec![0];
    for bounds in row_splits(call.input(1), tokens.len())?.windows(2) {
        let row = &tokens[bounds[0]..bounds[1]];
        let first = ngrams.len();
        let padded = |pads: usize| std::iter::repeat_n(&left, pads).chain(row).chain(std::iter::repeat_n(&right, pads));
        for width in call.int_list("ngram_widths").iter().map(|&width| width as usize).filter(|_| !tokens.is_empty()) {
            let row: Vec<_> = padded(pad_width.unwrap_or(usize::MAX).min(width - 1)).collect();
            ngrams.extend(row.windows(width).map(|window| join(window.iter().copied(), separator)));
        }
        if call.flag("preserve_short_sequences") && ngrams.len() == first && !row.is_empty() {
            ngrams.push(join(padded(pad_width.unwrap_or(0)), separator));
        }
        splits.push(ngrams.len() as i64);
    }
    Ok([ngrams.into_tensor()?, Tensor::from_indices(&splits, call.specs[1].dtype, &[splits.len()])?])
}
