//! WordPiece, with its vocabulary in a trie.

use std::ops::Range;
use std::sync::LazyLock;

use ferroflow_core::ByteString;
use ferroflow_formats::tokenizers::FastWordpiece;
use regex::Regex;

use super::tokens::{Token, TokenRows};
use super::{characters, ragged_rows, rows, string_per_row};
use crate::prelude::*;
use crate::text::bert::STANDS_ALONE;

pub(super) fn ops() -> Vec<OpDef> {
    let tokenizes = "(input_values: string, wp_model: uint8) -> (output_subwords: string, output_ids: int64, \
        output_row_splits: int64, start_values: int64, end_values: int64)";
    let detokenizes = "(input_values: int32, input_row_splits: int64, wp_model: uint8) -> (output_words: string)";
    vec![
        OpDef::new("FastWordpieceTokenizeWithOffsets", tokenizes).shape(ragged_rows(0, 2)).kernel(tokenize),
        OpDef::new("TFText>FastWordpieceDetokenize", detokenizes).shape(string_per_row(1)).kernel(detokenize),
    ]
}

fn tokenize(call: &mut Call) -> Result<[Tensor; 5]> {
    let model = FastWordpiece::read(call.input(1).bytes())?;
    let of_indicator = model.pieces_of_suffix_indicator()?;
    let rows = TokenRows::of(call.input(0), |text| {
        let words = if model.is_end_to_end { words(text) } else { std::iter::once(0..text.len()).collect() };
        Ok(words.into_iter().flat_map(|word| split(&model, &of_indicator, text, word)).collect())
    })?;
    let int64 = DType::Int64;
    Ok([rows.texts()?, rows.ids(int64)?, rows.splits(int64)?, rows.starts(int64)?, rows.ends(int64)?])
}

fn stands_alone(character: char) -> bool {
    static CLASS: LazyLock<Regex> = LazyLock::new(|| Regex::new(STANDS_ALONE).expect("the pattern is valid"));
    if character.is_ascii() {
        return character.is_ascii_punctuation();
    }
    CLASS.is_match(character.encode_utf8(&mut [0; 4]))
}

/// The runs between white space, in which each punctuation mark and each Chinese character is a word of its own.
fn words(text: &[u8]) -> Vec<Range<usize>> {
    let mut words: Vec<Range<usize>> = Vec::new();
    let mut is_in_word = false;
    for (span, character) in characters(text) {
        let is_space = character.is_some_and(char::is_whitespace);
        let is_letter = !is_space && !character.is_some_and(stands_alone);
        match words.last_mut() {
            Some(word) if is_in_word && is_letter => word.end = span.end,
            _ if is_space => {}
            _ => words.push(span),
        }
        is_in_word = is_letter;
    }
    words
}

/// The longest pieces of a word, from the left, or else the unknown token.
fn split(model: &FastWordpiece, of_indicator: &[(usize, i32)], text: &[u8], word: Range<usize>) -> Vec<Token> {
    let unknown = || vec![Token { text: model.unknown_token.into(), id: model.unknown_id, span: word.clone() }];
    if word.len() > model.max_bytes_per_token {
        return unknown();
    }
    let mut tokens = Vec::new();
    let mut start = word.start;
    while start < word.end {
        let is_suffix = start > word.start;
        let found = if text[word.clone()] == *model.suffix_indicator {
            of_indicator
                .get(tokens.len())
                .copied()
                .filter(|&(len, id)| id != model.unknown_id && len <= word.end - start)
        } else {
            model.longest_piece(&text[start..word.end], is_suffix)
        };
        let Some((len, id)) = found else { return unknown() };
        let span = start..start + len;
        // Punctuation that the vocabulary lacks is in the trie all the same, under the unknown id.
        let piece = if id == model.unknown_id { model.unknown_token } else { &text[span.clone()] };
        let mark = if is_suffix { model.suffix_indicator } else { &[] };
        tokens.push(Token { text: [mark, piece].concat().into(), id, span });
        start += len;
    }
    tokens
}

fn detokenize(call: &mut Call) -> Result<Tensor> {
    let model = FastWordpiece::read(call.input(2).bytes())?;
    let vocabulary = model.vocabulary()?;
    let ids = call.input(0).data::<i32>();
    let join = |row: Range<usize>| {
        let mut text = Vec::new();
        for (index, &id) in ids[row].iter().enumerate() {
            let entry = usize::try_from(id).ok().and_then(|id| vocabulary.get(id));
            let Some(&(piece, is_suffix)) = entry else { bail!("{id} is not one of the {} ids", vocabulary.len()) };
            match (index, is_suffix) {
                (0, true) => text.extend(model.suffix_indicator),
                (1.., false) => text.push(b' '),
                _ => {}
            }
            text.extend(piece);
        }
        Ok(ByteString::from(text))
    };
    rows(call.input(1), ids.len())?.into_iter().map(join).collect::<Result<Vec<_>>>().into_tensor()
}
