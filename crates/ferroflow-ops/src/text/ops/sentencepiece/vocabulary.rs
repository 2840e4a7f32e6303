//! A model's pieces, by id and by their text.

use std::ops::Range;

use ferroflow_formats::tokenizers::{Piece, PieceType};

use crate::prelude::*;

/// SentencePiece refuses longer pieces too.
const LONGEST_PIECE: usize = 8000;

/// A piece of a normalised text.
#[derive(Clone)]
pub(super) struct Cut {
    pub span: Range<usize>,
    pub id: i32,
}

pub(super) struct Vocabulary {
    pieces: Vec<Piece>,
    /// The ids of the pieces that text can be cut into, in the order of their bytes.
    in_text: Vec<i32>,
    /// Those of them that are always kept whole.
    user_defined: Vec<i32>,
    /// The ids of all other pieces, in the same order.
    reserved: Vec<i32>,
    pub unknown_id: i32,
}

impl Vocabulary {
    pub(super) fn new(pieces: Vec<Piece>) -> Result<Self> {
        let has_bad_length = |piece: &Piece| piece.piece.is_empty() || piece.piece.len() > LONGEST_PIECE;
        ensure!(!pieces.iter().any(has_bad_length), "a piece is empty, or longer than {LONGEST_PIECE} bytes");
        ensure!(pieces.iter().all(|piece| piece.score.is_finite()), "a piece's score is not finite");
        let sorted = |kinds: &[PieceType]| {
            let mut ids: Vec<i32> =
                (0..).zip(&pieces).filter(|(_, piece)| kinds.contains(&piece.kind())).map(|(id, _)| id).collect();
            ids.sort_by_key(|&id| &pieces[id as usize].piece);
            ids
        };
        let [unknown_id] = sorted(&[PieceType::Unknown])[..] else { bail!("it must have exactly one unknown piece") };
        Ok(Self {
            in_text: sorted(&[PieceType::Normal, PieceType::UserDefined, PieceType::Unused]),
            user_defined: sorted(&[PieceType::UserDefined]),
            reserved: sorted(&[PieceType::Control, PieceType::Unknown, PieceType::Byte]),
            unknown_id,
            pieces,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.pieces.len()
    }

    pub(super) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The piece of an id that came from this vocabulary.
    pub(super) fn piece(&self, id: i32) -> &Piece {
        &self.pieces[id as usize]
    }

    /// The piece of an id that came from a user.
    pub(super) fn checked(&self, id: i32) -> Result<&Piece> {
        let piece = usize::try_from(id).ok().and_then(|id| self.pieces.get(id));
        piece.ok_or_else(|| error!(OutOfRange, "{id} is not one of the {} ids", self.len()))
    }

    fn search(&self, ids: &[i32], text: &[u8]) -> Option<i32> {
        ids.binary_search_by_key(&text, |&id| &self.piece(id).piece).ok().map(|position| ids[position])
    }

    /// The id of a piece that text can be cut into.
    pub(super) fn find(&self, text: &[u8]) -> Option<i32> {
        self.search(&self.in_text, text)
    }

    /// The id of any piece, or else the unknown one's.
    pub(super) fn id_of(&self, text: &[u8]) -> i32 {
        self.search(&self.reserved, text).or_else(|| self.find(text)).unwrap_or(self.unknown_id)
    }

    /// A part of `text` as one piece, which may be the unknown one.
    pub(super) fn cut(&self, text: &[u8], span: Range<usize>) -> Cut {
        Cut { id: self.find(&text[span.clone()]).unwrap_or(self.unknown_id), span }
    }

    /// Each byte narrows the sorted ids to those that agree so far, of which a piece that ends here is the first.
    fn prefixes_among<'a>(&'a self, ids: &'a [i32], text: &'a [u8]) -> impl Iterator<Item = i32> + 'a {
        let firsts = text.iter().enumerate().scan(ids, |ids, (index, byte)| {
            let byte_of = |&id: &i32| self.piece(id).piece.get(index);
            *ids = &ids[ids.partition_point(|id| byte_of(id) < Some(byte))..];
            *ids = &ids[..ids.partition_point(|id| byte_of(id) == Some(byte))];
            Some((index + 1, *ids.first()?))
        });
        firsts.filter(|&(len, id)| self.piece(id).piece.len() == len).map(|(_, id)| id)
    }

    /// The ids of the pieces that `text` starts with, shortest first.
    pub(super) fn prefixes<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = i32> + 'a {
        self.prefixes_among(&self.in_text, text)
    }

    /// The length of the longest user-defined piece that `text` starts with.
    pub(super) fn user_defined_prefix(&self, text: &[u8]) -> Option<usize> {
        self.prefixes_among(&self.user_defined, text).last().map(|id| self.piece(id).piece.len())
    }

    /// The user-defined pieces and the other characters of `text`, each with whether it is the former.
    pub(super) fn symbols<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (Range<usize>, bool)> + 'a {
        let mut end = 0;
        std::iter::from_fn(move || {
            let rest = text.get(end..).filter(|rest| !rest.is_empty())?;
            let user_defined = self.user_defined_prefix(rest);
            let len = user_defined.unwrap_or_else(|| character_len(rest));
            end += len;
            Some((end - len..end, user_defined.is_some()))
        })
    }
}

/// The length that the first byte of a text gives its character.
pub(super) fn character_len(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, 4).min(text.len())
}
