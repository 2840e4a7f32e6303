//! WordPiece, with its vocabulary in a lookup table.

use std::cell::OnceCell;
use std::ops::Range;

use super::tokens::{Token, TokenRows};
use super::{characters, ragged_rows};
use crate::lookup::ops::{Words, read_words};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let signature = "(input_values: string, vocab_lookup_table: resource) \
        -> (output_values: string, output_row_lengths: int64, start_values: int64, limit_values: int64)";
    let gives_splits = |op: &Op| op.text("output_row_partition_type") == "row_splits";
    vec![
        OpDef::new("WordpieceTokenizeWithOffsets", signature)
            .attrs("suffix_indicator: string; max_bytes_per_word: int; max_chars_per_token: int = 0")
            .attrs("use_unknown_token: bool; unknown_token: string; split_unknown_characters: bool = false")
            .attrs("output_row_partition_type: one of row_lengths row_splits = row_lengths")
            .shape(move |args| {
                let mut shapes = ragged_rows(0, 1)(args)?;
                let words = args.ranked::<1>(0)?;
                if !gives_splits(args) {
                    shapes[1] = words.into();
                }
                Ok(shapes)
            })
            .kernel(move |call| {
                let rows = read_words(call.input(1), |vocabulary| {
                    let wordpiece = Wordpiece::new(call, vocabulary);
                    TokenRows::of(call.input(0), |word| Ok(wordpiece.split(word)))
                })?;
                let partition = if gives_splits(call) { rows.splits(DType::Int64) } else { rows.lengths() }?;
                Ok([rows.texts()?, partition, rows.starts(DType::Int64)?, rows.ends(DType::Int64)?])
            })
            .reads_state(),
    ]
}

struct Wordpiece<'a> {
    vocabulary: &'a Words<'a>,
    /// The length of the vocabulary's longest piece, once a very long word has needed it.
    longest: OnceCell<usize>,
    suffix_indicator: &'a [u8],
    max_bytes_per_word: i64,
    max_chars_per_token: usize,
    /// Without one, what is unknown stands for itself.
    unknown_token: Option<&'a [u8]>,
    splits_unknown_characters: bool,
}

impl<'a> Wordpiece<'a> {
    fn new(op: &'a Op, vocabulary: &'a Words) -> Self {
        let max_chars_per_token = usize::try_from(op.int("max_chars_per_token")).ok().filter(|&most| most > 0);
        Self {
            vocabulary,
            longest: OnceCell::new(),
            suffix_indicator: op.raw_text("suffix_indicator"),
            max_bytes_per_word: op.int("max_bytes_per_word"),
            max_chars_per_token: max_chars_per_token.unwrap_or(usize::MAX),
            unknown_token: op.flag("use_unknown_token").then(|| op.raw_text("unknown_token")),
            splits_unknown_characters: op.flag("split_unknown_characters"),
        }
    }

    fn split(&self, word: &[u8]) -> Vec<Token> {
        let unknown = self.unknown_token.unwrap_or(word);
        if word.len() as i64 > self.max_bytes_per_word {
            // TensorFlow Text takes this end from the token, not from the word.
            return vec![self.token(unknown, 0..unknown.len())];
        }
        let ends: Vec<usize> = characters(word).map(|(span, _)| span.end).collect();
        let mut tokens = Vec::new();
        let mut start = 0;
        while start < word.len() {
            let later_ends = &ends[ends.partition_point(|&end| end <= start)..];
            let token = match self.longest_piece(word, start, later_ends) {
                Some(piece) => piece,
                None if self.splits_unknown_characters => {
                    let character = start..later_ends[0];
                    self.token(self.unknown_token.unwrap_or(&word[character.clone()]), character)
                }
                None => return vec![self.token(unknown, 0..word.len())],
            };
            start = token.span.end;
            tokens.push(token);
        }
        tokens
    }

    fn longest_piece(&self, word: &[u8], start: usize, ends: &[usize]) -> Option<Token> {
        // Trying every end takes cubic time, which only the default limit on a word keeps short.
        let most_bytes =
            if word.len() > 100 { *self.longest.get_or_init(|| self.vocabulary.longest()) } else { word.len() };
        let possible = ends.partition_point(|&end| end - start <= most_bytes);
        let longest_first = ends[..possible.min(self.max_chars_per_token)].iter().rev();
        let mut candidates = longest_first.map(|&end| self.token(&word[start..end], start..end));
        candidates.find(|token| self.vocabulary.contains(&token.text))
    }

    /// `text` as the vocabulary spells it at this place in a word.
    fn token(&self, text: &[u8], span: Range<usize>) -> Token {
        let mark = if span.start > 0 { self.suffix_indicator } else { &[] };
        Token { text: [mark, text].concat().into(), id: 0, span }
    }
}
