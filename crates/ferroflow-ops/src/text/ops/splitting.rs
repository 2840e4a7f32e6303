//! The tokenizers that need no vocabulary: by a pattern, at white space, by script, and into bytes.

use std::ops::Range;

use regex::bytes::Regex;

use super::tokens::{Token, TokenRows};
use super::{characters, ragged_rows, rows};
use crate::prelude::*;
use crate::ragged::ops::splits_of;
use crate::strings::ops::patterns::{compile, compile_full_match};
use crate::strings::ops::unicode::scripts_of;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "RegexSplitWithOffsets",
            "(input: string, delim_regex_pattern: string, keep_delim_regex_pattern: string) \
             -> (tokens: string, begin_offsets: int64, end_offsets: int64, row_splits: int64)",
        )
        .shape(|args| {
            args.ranked::<0>(1).and(args.ranked::<0>(2))?;
            ragged_rows(0, 3)(args)
        })
        .kernel(regex_split),
        OpDef::new(
            "TFText>WhitespaceTokenizeWithOffsetsV2",
            "(input_values: string, input_config: string) -> (output_tokens: string, output_row_splits: int64, \
             output_start_offsets: int32, output_end_offsets: int32)",
        )
        .shape(|args| {
            args.ranked::<0>(1)?;
            ragged_rows(0, 1)(args)
        })
        .kernel(whitespace_split),
        on_code_points("WhitespaceTokenizeWithOffsets", whitespace_classes),
        on_code_points("UnicodeScriptTokenizeWithOffsets", script_classes).attrs("keep_whitespace: bool = false"),
        OpDef::new(
            "TFText>ByteSplitWithOffsets",
            "(input_values: string) -> (output_bytes: uint8, output_row_splits: int64, output_start_offsets: int32, \
             output_end_offsets: int32)",
        )
        .shape(ragged_rows(0, 1))
        .kernel(byte_split),
        OpDef::new(
            "TFText>ByteSplitByOffsets",
            "(input_values: string, input_start_offsets: int32, input_end_offsets: int32, input_row_splits: int64) \
             -> (output_values: string, output_row_splits: int64)",
        )
        .shape(|args| {
            args.same_shape([1, 2])?;
            ragged_rows(0, 1)(args)
        })
        .kernel(split_by_offsets),
    ]
}

fn regex_split(call: &mut Call) -> Result<[Tensor; 4]> {
    let delimiter = compile(&call.input(1).strings()[0])?;
    let kept = &call.input(2).strings()[0];
    let kept = (!kept.is_empty()).then(|| compile_full_match(kept)).transpose()?;
    let rows = TokenRows::of(call.input(0), |text| split_at_matches(text, &delimiter, kept.as_deref()))?;
    Ok([rows.texts()?, rows.starts(DType::Int64)?, rows.ends(DType::Int64)?, rows.splits(DType::Int64)?])
}

/// The delimiter is the pattern's first group. Each search takes the rest for a text of its own, so `^` matches again.
fn split_at_matches(text: &[u8], delimiter: &Regex, kept: Option<&Regex>) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut groups = delimiter.capture_locations();
    let mut start = 0;
    while let Some(found) = delimiter.captures_read(&mut groups, &text[start..]) {
        ensure!(found.end() > 0, "the delimiter's pattern matches an empty string, so splitting would never end");
        let Some((from, to)) = groups.get(1) else { break };
        if from > 0 {
            tokens.push(Token::part(text, start..start + from));
        }
        let span = start + from..start + to;
        if kept.is_some_and(|kept| kept.is_match(&text[span.clone()])) {
            tokens.push(Token::part(text, span));
        }
        start += found.end();
    }
    tokens.extend((start < text.len()).then(|| Token::part(text, start..text.len())));
    Ok(tokens)
}

/// The configuration has a bit for each code point, which is set for white space.
fn whitespace_split(call: &mut Call) -> Result<[Tensor; 4]> {
    let bitmap = &call.input(1).strings()[0];
    let is_space = |character: char| {
        let point = character as usize;
        bitmap.get(point / 8).is_some_and(|byte| byte >> (point % 8) & 1 == 1)
    };
    let rows = TokenRows::of(call.input(0), |text| {
        let mut words: Vec<Range<usize>> = Vec::new();
        let mut is_in_word = false;
        for (span, character) in characters(text) {
            let is_letter = !character.is_some_and(is_space);
            match words.last_mut() {
                // TensorFlow leaves all but the last byte of a wide space in the word, and models have learned those words.
                Some(word) if is_in_word => word.end = span.end - usize::from(!is_letter),
                _ if is_letter => words.push(span),
                _ => {}
            }
            is_in_word = is_letter;
        }
        Ok(words.into_iter().map(|word| Token::part(text, word)).collect())
    })?;
    Ok([rows.texts()?, rows.splits(DType::Int64)?, rows.starts(DType::Int32)?, rows.ends(DType::Int32)?])
}

fn is_space(point: i32) -> bool {
    char::from_u32(point.cast_unsigned()).is_some_and(char::is_whitespace)
}

/// What a code point must share with its neighbour to be in one token with it, and whether it is kept there.
struct Class {
    code: i32,
    is_kept: bool,
}

fn whitespace_classes(call: &Call) -> Result<Vec<Class>> {
    let class = |&point: &i32| Class { code: is_space(point).into(), is_kept: !is_space(point) };
    Ok(call.input(0).data().iter().map(class).collect())
}

/// White space that is dropped does not part the characters of its own script, which is that of punctuation and digits.
fn script_classes(call: &Call) -> Result<Vec<Class>> {
    let points = call.input(0).data();
    let keeps_whitespace = call.flag("keep_whitespace");
    let class = |(script, &point): (i32, &i32)| Class {
        code: 2 * script + i32::from(keeps_whitespace && is_space(point)),
        is_kept: keeps_whitespace || !is_space(point),
    };
    Ok(scripts_of(points)?.into_iter().zip(points).map(class).collect())
}

/// A tokenizer of rows of code points, whose tokens are runs of one class.
fn on_code_points(name: &'static str, classify: fn(&Call) -> Result<Vec<Class>>) -> OpDef {
    let signature = "(input_values: int32, input_splits: Tsplits) -> (output_values: int32, \
        output_values_inner_splits: Tsplits, output_offset_starts: int64, output_offset_limits: int64, \
        output_outer_splits: Tsplits)";
    let shapes = |args: &Args| {
        args.ranked::<1>(0)?;
        let mut shapes = vec![TensorShape::of_rank(1); 5];
        shapes[4] = args.ranked::<1>(1)?.into();
        Ok(shapes)
    };
    let def = OpDef::new(name, signature).attrs("Tsplits in index = int64");
    def.shape(shapes).kernel(move |call| split_into_runs(call, &classify(call)?))
}

fn split_into_runs(call: &Call, classes: &[Class]) -> Result<[Tensor; 5]> {
    let points = call.input(0).data::<i32>();
    let mut values = Vec::new();
    // For each row, the positions in it of each token's code points.
    let mut token_rows: Vec<Vec<Vec<usize>>> = Vec::new();
    for row in rows(call.input(1), points.len())? {
        let (points, classes) = (&points[row.clone()], &classes[row]);
        let positions: Vec<usize> = (0..points.len()).collect();
        let runs = positions.chunk_by(|&left, &right| classes[left].code == classes[right].code);
        let kept =
            |run: &[usize]| run.iter().copied().filter(|&position| classes[position].is_kept).collect::<Vec<_>>();
        let tokens: Vec<_> = runs.map(kept).filter(|token| !token.is_empty()).collect();
        values.extend(tokens.iter().flatten().map(|&position| points[position]));
        token_rows.push(tokens);
    }
    let tokens = || token_rows.iter().flatten();
    let dtype = call.input(1).dtype();
    Ok([
        values.into_tensor()?,
        splits_of(tokens().map(Vec::len), dtype)?,
        tokens().map(|token| token[0]).collect::<Vec<_>>().into_tensor()?,
        tokens().map(|token| token[token.len() - 1] + 1).collect::<Vec<_>>().into_tensor()?,
        splits_of(token_rows.iter().map(Vec::len), dtype)?,
    ])
}

fn byte_split(call: &mut Call) -> Result<[Tensor; 4]> {
    let texts = call.input(0).strings();
    let bytes: Vec<u8> = texts.iter().flat_map(|text| text.iter().copied()).collect();
    let starts: Vec<i32> = texts.iter().flat_map(|text| (0..).take(text.len())).collect();
    let ends: Vec<i32> = starts.iter().map(|start| start + 1).collect();
    let splits = splits_of(texts.iter().map(|text| text.len()), DType::Int64)?;
    Ok([bytes.into_tensor()?, splits, starts.into_tensor()?, ends.into_tensor()?])
}

fn split_by_offsets(call: &mut Call) -> Result<[Tensor; 2]> {
    let (starts, ends) = (call.input(1).data::<i32>(), call.input(2).data::<i32>());
    let (rows, texts) = (rows(call.input(3), starts.len())?, call.input(0).strings());
    ensure!(rows.len() == texts.len(), "there are {} rows of offsets for {} strings", rows.len(), texts.len());
    let mut parts = Vec::new();
    for (row, text) in rows.into_iter().zip(texts) {
        for (&start, &end) in starts[row.clone()].iter().zip(&ends[row]) {
            let span = start.cast_unsigned() as usize..end.cast_unsigned() as usize;
            let Some(part) = text.get(span) else { bail!("{start}..{end} is no part of {} bytes", text.len()) };
            parts.push(tf::ByteString::from(part));
        }
    }
    Ok([parts.into_tensor()?, call.input(3).clone()])
}
