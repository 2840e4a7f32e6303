//! TensorFlow Text's own unigram tokenizer, which runs in Lite too.
//!
//! Its results differ from SentencePiece's: it goes byte by byte, keeps a space that starts a text, and has no byte pieces.

use std::ops::Range;

use ferroflow_core::ByteString;
use ferroflow_formats::tokenizers::{FastSentencepieceDecoder, FastSentencepieceEncoder, Node};

use super::{SPACE_SYMBOL, markers};
use crate::prelude::*;
use crate::ragged::ops::splits_of;
use crate::text::ops::{ragged_rows, rows, string_per_row};

pub(super) fn ops() -> Vec<OpDef> {
    let tokenizes = "(sp_model: uint8, input: string, nbest_size: int32, alpha: float32, add_bos: bool, add_eos: bool, \
        reverse: bool) -> (output_values: out_type, output_splits: Tsplits)";
    let detokenizes = "(sp_model: uint8, input_values: int32, input_splits: Tsplits) -> (output: string)";
    vec![
        OpDef::new("TFText>FastSentencepieceTokenize", tokenizes)
            .attrs("out_type in int32 = int32; Tsplits in index = int32")
            .shape(ragged_rows(1, 1))
            .kernel(tokenize),
        OpDef::new("TFText>FastSentencepieceDetokenize", detokenizes)
            .attrs("Tsplits in index = int64")
            .shape(string_per_row(2))
            .kernel(detokenize),
    ]
}

fn tokenize(call: &mut Call) -> Result<[Tensor; 2]> {
    let model = FastSentencepieceEncoder::read(call.input(0).bytes())?;
    let markers = markers(call)?;
    let mut rows = Vec::new();
    for text in call.input(1).strings() {
        let mut ids = Vec::from_iter(markers.add_bos.then_some(model.start_code));
        ids.extend(best_pieces(&model, &normalize(&model, text)?)?);
        ids.extend(markers.add_eos.then_some(model.end_code));
        if markers.reverse {
            ids.reverse();
        }
        rows.push(ids);
    }
    Ok([rows.concat().into_tensor()?, splits_of(rows.iter().map(Vec::len), call.dtype("Tsplits"))?])
}

fn normalize(model: &FastSentencepieceEncoder, text: &[u8]) -> Result<Vec<u8>> {
    let is_space = |byte: &u8| b" \t\r\n".contains(byte);
    let prefix: &[u8] = if model.add_dummy_prefix && !text.is_empty() { b" " } else { b"" };
    let prefixed = [prefix, text].concat();
    let mut rest = &prefixed[..];
    let mut normal = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        let (len, replacement) = model.replacements.longest(rest)?.unwrap_or((1, &rest[..1]));
        normal.extend(replacement);
        rest = &rest[len..];
    }
    if model.remove_extra_whitespaces {
        let runs = normal.chunk_by(|left, right| is_space(left) && is_space(right));
        normal = runs.map(|run| if run.len() > 1 { b' ' } else { run[0] }).collect();
        normal.pop_if(|last| is_space(last));
    }
    if model.escape_whitespaces {
        normal =
            normal.chunks(1).flat_map(|byte| if is_space(&byte[0]) { SPACE_SYMBOL } else { byte }).copied().collect();
    }
    Ok(normal)
}

/// The best way to reach a place in the text: its score, and the start and id of its last piece.
#[derive(Clone, Copy)]
struct Arrival {
    score: f32,
    start: usize,
    id: i32,
}

fn best_pieces(model: &FastSentencepieceEncoder, text: &[u8]) -> Result<Vec<i32>> {
    let mut arrivals = vec![None; text.len() + 1];
    arrivals[0] = Some(Arrival { score: 0.0, start: 0, id: -1 });
    for start in 0..text.len() {
        let Some(before) = arrivals[start] else { continue };
        let mut offer = |len: usize, arrival: Arrival| {
            let best = &mut arrivals[start + len];
            if best.is_none_or(|best| best.score < arrival.score) {
                *best = Some(arrival);
            }
        };
        if model.unknown_code >= 0 {
            let run_start = if before.id == model.unknown_code { before.start } else { start };
            offer(1, Arrival { score: before.score + model.unknown_penalty, start: run_start, id: model.unknown_code });
        }
        for (len, id) in model.pieces.prefixes(Node::ROOT, &text[start..]) {
            offer(len, Arrival { score: before.score + model.score(id)?, start, id: id.cast_signed() });
        }
    }
    let mut ids = Vec::new();
    let mut end = text.len();
    while let (1.., Some(Arrival { start, id, .. })) = (end, arrivals[end]) {
        ids.push(if id == model.unknown_code { id } else { id.wrapping_add(model.encoding_offset) });
        end = start;
    }
    ids.reverse();
    Ok(ids)
}

fn detokenize(call: &mut Call) -> Result<Tensor> {
    let model = FastSentencepieceDecoder::read(call.input(0).bytes())?;
    let ids = call.input(1).data::<i32>();
    let join = |row: Range<usize>| {
        let mut text = Vec::new();
        for (position, &id) in ids[row].iter().enumerate() {
            let index = usize::try_from(i64::from(id) - i64::from(model.encoding_offset)).ok();
            let Some(&piece) = index.and_then(|index| model.pieces.get(index)) else {
                bail!("no piece has the id {id}")
            };
            let stripped = piece.strip_prefix(b" ").filter(|_| position == 0 && model.remove_dummy_prefix);
            text.extend(stripped.unwrap_or(piece));
        }
        Ok(ByteString::from(text))
    };
    rows(call.input(2), ids.len())?.into_iter().map(join).collect::<Result<Vec<_>>>().into_tensor()
}
