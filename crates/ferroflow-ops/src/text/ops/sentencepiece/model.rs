//! From a text to its tokens and back.

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::Draws;
use ferroflow_formats::proto;
use ferroflow_formats::tokenizers::{ModelProto, ModelType, PieceType, Replacements, TrainerSpec};

use super::normalizer::{Normalized, Normalizer, first_character};
use super::unigram::{Unigram, choose};
use super::vocabulary::{Cut, Vocabulary};
use super::{SPACE_SYMBOL, byte_pairs};
use crate::prelude::*;
use crate::text::ops::tokens::Token;

pub(super) struct Model {
    /// Kept for saving.
    pub file: ByteString,
    pub vocabulary: Vocabulary,
    settings: TrainerSpec,
    unigram: Unigram,
    normalizer: Normalizer,
    denormalizer: Option<Normalizer>,
}

/// Which of the ways to cut a text are wanted.
#[derive(Clone, Copy)]
pub(super) enum Search {
    Best,
    /// So many of the best.
    Several(usize),
    /// A draw from so many of the best, or from all. In a byte-pair model `alpha` is the rate of dropout.
    Sample {
        among: Option<usize>,
        alpha: f64,
    },
}

impl Search {
    pub(super) fn new(nbest_size: i32, alpha: f32, return_nbest: bool) -> Result<Self> {
        // These limits are SentencePiece's.
        Ok(match (nbest_size, return_nbest) {
            (..1, true) => bail!("with return_nbest, nbest_size must be at least 1, not {nbest_size}"),
            (_, true) => Self::Several(nbest_size.min(1024) as usize),
            (0 | 1, false) => Self::Best,
            (513.., false) => bail!("nbest_size must be at most 512, not {nbest_size}"),
            (_, false) => Self::Sample { among: nbest_size.try_into().ok(), alpha: alpha.into() },
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Markers {
    pub add_bos: bool,
    pub add_eos: bool,
    /// It turns the two markers around too.
    pub reverse: bool,
}

impl Model {
    pub(super) fn read(file: &[u8]) -> Result<Self> {
        let read = || {
            let model: ModelProto = proto::decode(file)?;
            let settings = model.trainer_spec.unwrap_or_default();
            let spec = model.normalizer_spec.unwrap_or_default();
            Replacements::of_charsmap(&spec.precompiled_charsmap)?;
            let denormalizer = model.denormalizer_spec.filter(|spec| !spec.precompiled_charsmap.is_empty());
            let vocabulary = Vocabulary::new(model.pieces)?;
            Ok(Self {
                file: file.into(),
                unigram: Unigram::new(&vocabulary),
                normalizer: Normalizer { spec, has_space_as_suffix: settings.treat_whitespace_as_suffix },
                denormalizer: denormalizer.map(|spec| Normalizer { spec, has_space_as_suffix: false }),
                vocabulary,
                settings,
            })
        };
        read().map_err(|error: tf::Error| error.of("the SentencePiece model"))
    }

    /// A row of tokens for each way that `search` asks for.
    pub(super) fn encode(&self, text: &[u8], search: Search) -> Result<Vec<Vec<Token>>> {
        let normalized = self.normalizer.normalize(text, Some(&self.vocabulary))?;
        let ways = self.cut(&normalized.text, search)?;
        Ok(ways.iter().map(|cuts| self.tokens(&normalized, cuts)).collect())
    }

    fn cut(&self, text: &[u8], search: Search) -> Result<Vec<Vec<Cut>>> {
        let vocabulary = &self.vocabulary;
        let best = |count| self.unigram.best(vocabulary, text, count).into_iter();
        let cuts = match (self.settings.model_type(), search) {
            (ModelType::Unigram, Search::Best) => best(1).flat_map(|(cuts, _)| cuts).collect(),
            (ModelType::Unigram, Search::Several(count)) => return Ok(best(count).map(|(cuts, _)| cuts).collect()),
            (ModelType::Unigram, Search::Sample { among: Some(count), alpha }) => {
                let choices = best(count).map(|(cuts, score)| (cuts, alpha * f64::from(score)));
                choose(choices.collect(), &mut Draws::unseeded())
            }
            (ModelType::Unigram, Search::Sample { among: None, alpha }) => {
                self.unigram.sample(vocabulary, text, alpha, &mut Draws::unseeded())
            }
            (ModelType::Bpe, Search::Best) => byte_pairs::encode(vocabulary, text, || false),
            (ModelType::Bpe, Search::Sample { alpha, .. }) => {
                let mut draws = Draws::unseeded();
                byte_pairs::encode(vocabulary, text, || draws.uniform() < alpha)
            }
            (ModelType::Char, Search::Best) => {
                vocabulary.symbols(text).map(|(span, _)| vocabulary.cut(text, span)).collect()
            }
            (ModelType::Word, Search::Best) => {
                let starts_word = |&start: &usize| start == 0 || text[start..].starts_with(SPACE_SYMBOL);
                let bounds: Vec<usize> = (0..text.len()).filter(starts_word).chain([text.len()]).collect();
                bounds.windows(2).map(|word| vocabulary.cut(text, word[0]..word[1])).collect()
            }
            (kind, _) => bail!("a model of the type {kind:?} has only one way to cut a text, so nbest_size must be 0"),
        };
        Ok(vec![cuts])
    }

    /// Unknown text becomes its bytes if the model has pieces for them, and otherwise one token for each run.
    fn tokens(&self, normalized: &Normalized, cuts: &[Cut]) -> Vec<Token> {
        let is_unknown = |cut: &Cut| cut.id == self.vocabulary.unknown_id;
        let falls_back = self.settings.byte_fallback;
        let mut tokens = Vec::with_capacity(cuts.len());
        for run in cuts.chunk_by(|left, right| is_unknown(left) && is_unknown(right) && !falls_back) {
            let (start, end) = (run[0].span.start, run[run.len() - 1].span.end);
            let text = &normalized.text[start..end];
            let span = normalized.origins[start]..normalized.origins[end];
            if !(falls_back && is_unknown(&run[0])) {
                tokens.push(Token { text: text.into(), id: run[0].id, span });
                continue;
            }
            for (index, byte) in text.iter().enumerate() {
                let piece = format!("<0x{byte:02X}>");
                // Only the last byte spans the character.
                let end = if index + 1 == text.len() { span.end } else { span.start };
                tokens.push(Token {
                    id: self.vocabulary.id_of(piece.as_bytes()),
                    text: piece.into(),
                    span: span.start..end,
                });
            }
        }
        tokens
    }

    pub(super) fn add_markers(&self, tokens: &mut Vec<Token>, markers: Markers) -> Result<()> {
        let marker = |piece: &str| -> Result<Token> {
            let id = self.vocabulary.id_of(piece.as_bytes());
            ensure!(id != self.vocabulary.unknown_id, "the model has no piece {piece}");
            Ok(Token { text: piece.into(), id, span: 0..0 })
        };
        if markers.add_bos {
            tokens.insert(0, marker(self.settings.bos_piece())?);
        }
        if markers.add_eos {
            tokens.push(marker(self.settings.eos_piece())?);
        }
        if markers.reverse {
            tokens.reverse();
        }
        Ok(())
    }

    pub(super) fn decode(&self, pieces: &[ByteString]) -> Result<Vec<u8>> {
        let spec = &self.normalizer.spec;
        let entry = |piece: &[u8]| self.vocabulary.piece(self.vocabulary.id_of(piece));
        let is_byte = |piece: &ByteString| entry(piece).kind() == PieceType::Byte;
        let strips_space = spec.add_dummy_prefix() || spec.remove_extra_whitespaces();
        let mut text = Vec::new();
        for run in pieces.chunk_by(|left, right| is_byte(left) && is_byte(right)) {
            let (piece, entry) = (&run[0][..], entry(&run[0]));
            match entry.kind() {
                PieceType::Control => {}
                PieceType::Byte => append_bytes(run, &mut text)?,
                PieceType::Unknown if entry.piece == piece => text.extend(self.settings.unk_surface().bytes()),
                PieceType::Unknown => text.extend(piece),
                _ => {
                    let stripped = piece.strip_prefix(SPACE_SYMBOL).filter(|_| strips_space && text.is_empty());
                    append_with_spaces(stripped.unwrap_or(piece), &mut text);
                }
            }
        }
        match &self.denormalizer {
            Some(denormalizer) => Ok(denormalizer.normalize(&text, None)?.text),
            None => Ok(text),
        }
    }
}

fn append_with_spaces(mut piece: &[u8], text: &mut Vec<u8>) {
    while let Some((&first, rest)) = piece.split_first() {
        let after_space = piece.strip_prefix(SPACE_SYMBOL);
        text.push(if after_space.is_some() { b' ' } else { first });
        piece = after_space.unwrap_or(rest);
    }
}

/// Appends the characters that pieces such as `<0x0A>` spell.
fn append_bytes(pieces: &[ByteString], text: &mut Vec<u8>) -> Result<()> {
    let byte = |piece: &ByteString| {
        let digits = piece.to_str()?.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        byte.ok_or_else(|| error!(InvalidArgument, "the piece {piece:?} spells no byte"))
    };
    let bytes = pieces.iter().map(byte).collect::<Result<Vec<u8>>>()?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let (len, character) = first_character(rest);
        text.extend(character);
        rest = &rest[len..];
    }
    Ok(())
}
