//! SentencePiece's ops. A handle points to a [`Model`].

mod byte_pairs;
mod fast;
mod model;
mod normalizer;
mod unigram;
mod vocabulary;

use std::sync::Arc;

use ferroflow_core::ByteString;
use model::{Markers, Model, Search};

use super::tokens::TokenRows;
use super::{ragged_rows, rows, string_per_row};
use crate::prelude::*;

/// How pieces spell a space.
const SPACE_SYMBOL: &[u8] = "▁".as_bytes();

pub(super) fn ops() -> Vec<OpDef> {
    let readers = [
        tokenizer(
            "SentencepieceTokenizeOp",
            "(sp_handle: resource, input: string, nbest_size: int32, alpha: float32, add_bos: bool, add_eos: bool, \
             reverse: bool) -> (output_values: out_type, output_splits: Tsplits)",
        ),
        tokenizer(
            "SentencepieceTokenizeWithOffsetsOp",
            "(sp_handle: resource, input: string, nbest_size: int32, alpha: float32, add_bos: bool, add_eos: bool, \
             reverse: bool) -> (output_values: out_type, output_splits: Tsplits, output_offset_starts: int64, \
             output_offset_limits: int64)",
        ),
        OpDef::new(
            "SentencepieceDetokenizeOp",
            "(sp_handle: resource, input_values: T, input_splits: Tsplits, add_bos: bool, add_eos: bool, \
             reverse: bool) -> (output: string)",
        )
        .attrs("T in int32 | string = int32; Tsplits in index = int64")
        .shape(string_per_row(2))
        .kernel(detokenize),
        OpDef::new("SentencepieceVocabSizeOp", "(sp_handle: resource) -> (vocab_size: int32)")
            .shape(|_| Ok(()))
            .kernel(|call| (model(call)?.vocabulary.len() as i32).into_tensor()),
        OpDef::new("SentencepieceIdToStringOp", "(sp_handle: resource, input: int32) -> (values: string)")
            .shape_of_input(1)
            .kernel(|call| Tensor::from_vec(spelled(model(call)?, call.input(1))?, call.output_dims(0))),
        OpDef::new("SentencepieceStringToIdOp", "(sp_handle: resource, input: string) -> (values: int32)")
            .shape_of_input(1)
            .kernel(|call| {
                let vocabulary = &model(call)?.vocabulary;
                let ids = call.input(1).strings().iter().map(|piece| vocabulary.id_of(piece));
                Tensor::from_vec(ids.collect(), call.output_dims(0))
            }),
    ];
    let maker = OpDef::new("SentencepieceOp", "() -> (handle: resource)")
        .attrs("model: string = ''; container: string = ''; shared_name: string = ''")
        .attrs("use_node_name_sharing: bool = false")
        .makes_resource(|call| {
            Ok(Tensor::from_object(DType::Resource, Arc::new(Model::read(call.raw_text("model"))?)))
        });
    readers.into_iter().map(OpDef::reads_state).chain([maker]).chain(fast::ops()).collect()
}

fn model<'a>(call: &'a Call) -> Result<&'a Model> {
    call.input(0).object().ok_or_else(|| error!(InvalidArgument, "the resource is not a SentencePiece model"))
}

/// If the handle is a model's: an op that makes it again.
pub(crate) fn maker_of(handle: &Tensor) -> Option<Result<Op>> {
    let model: &Model = handle.object()?;
    let make = || {
        let mut op = Op::new("SentencepieceOp")?;
        op.set("model", model.file.clone().into())?;
        op.set("shared_name", format!("sentencepiece_{:x}", std::ptr::from_ref(model).addr()).into())?;
        Ok(op)
    };
    Some(make())
}

/// Reads the last three inputs.
fn markers(call: &Call) -> Result<Markers> {
    let flag = |from_end: usize| call.input(call.inputs.len() - from_end).item::<bool>();
    Ok(Markers { add_bos: flag(3)?, add_eos: flag(2)?, reverse: flag(1)? })
}

fn tokenizer(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("out_type in int32 | string = int32; Tsplits in index = int64; return_nbest: bool = false")
        .shape(|args| {
            let mut shapes = ragged_rows(1, 1)(args)?;
            if args.flag("return_nbest") {
                shapes[1] = TensorShape::of_rank(1);
            }
            Ok(shapes)
        })
        .kernel(tokenize)
}

/// The setting for one string, from a scalar or from a vector with one for each.
fn setting<T: tf::Element + Copy>(call: &Call, input: usize, row: usize) -> Result<T> {
    let (settings, strings) = (call.input(input), call.input(1).count());
    let name = call.args().input_name(input);
    ensure!(settings.dims().is_empty() || settings.dims() == [strings], "{name} must be a scalar or {strings} values");
    Ok(settings.as_slice::<T>()?[if settings.dims().is_empty() { 0 } else { row }])
}

fn tokenize(call: &mut Call) -> Result<Vec<Tensor>> {
    let (model, markers) = (model(call)?, markers(call)?);
    let mut rows = TokenRows(Vec::new());
    for (row, text) in call.input(1).strings().iter().enumerate() {
        let search = Search::new(setting(call, 2, row)?, setting(call, 3, row)?, call.flag("return_nbest"))?;
        for mut tokens in model.encode(text, search)? {
            model.add_markers(&mut tokens, markers)?;
            rows.0.push(tokens);
        }
    }
    let values = if call.dtype("out_type") == DType::String { rows.texts() } else { rows.ids(DType::Int32) };
    let outputs = [values, rows.splits(call.dtype("Tsplits")), rows.starts(DType::Int64), rows.ends(DType::Int64)];
    outputs.into_iter().take(call.specs.len()).collect()
}

/// The pieces of a tensor that holds either them or their ids.
fn spelled(model: &Model, pieces: &Tensor) -> Result<Vec<ByteString>> {
    if pieces.dtype() == DType::String {
        return Ok(pieces.strings().to_vec());
    }
    pieces.data().iter().map(|&id| Ok(model.vocabulary.checked(id)?.piece[..].into())).collect()
}

/// The markers of a sentence's ends decode to nothing, so only `reverse` has an effect.
fn detokenize(call: &mut Call) -> Result<Tensor> {
    let (model, markers) = (model(call)?, markers(call)?);
    let mut pieces = spelled(model, call.input(1))?;
    let mut texts = Vec::new();
    for row in rows(call.input(2), pieces.len())? {
        if markers.reverse {
            pieces[row.clone()].reverse();
        }
        texts.push(ByteString::from(model.decode(&pieces[row])?));
    }
    texts.into_tensor()
}
