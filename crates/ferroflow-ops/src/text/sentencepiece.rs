//! The tokenizer of T5, ALBERT, Llama, Gemma and many other models.

use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{self as tf, ByteString, DType, IntoTensor, Result, Tensor, ensure, init_scope, setter};

use super::WithOffsets;
use crate::RaggedTensor;
use crate::ragged::MaybeRagged;
use crate::strings::tokens::{Flat, flatten, regroup};

/// Cuts texts into the pieces of a SentencePiece model: a unigram, byte-pair, word or character one.
///
/// ```no_run
/// use ferroflow::text::SentencepieceTokenizer;
///
/// let tokenizer = SentencepieceTokenizer::new(std::fs::read("spiece.model")?)?.add_eos(true);
/// let ids = tokenizer.tokenize(["Hello, world"])?;
/// assert_eq!(tokenizer.detokenize(ids)?.flat_values().as_slice::<ferroflow::ByteString>()?, ["Hello, world"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SentencepieceTokenizer {
    handle: Tensor,
    out_type: DType,
    nbest_size: i32,
    alpha: f32,
    reverse: bool,
    add_bos: bool,
    add_eos: bool,
    return_nbest: bool,
}

impl SentencepieceTokenizer {
    /// A tokenizer for the bytes of a `.model` file.
    ///
    /// # Errors
    /// If they are not a valid model.
    pub fn new(model: impl AsRef<[u8]>) -> Result<Self> {
        let handle = init_scope(|| op("SentencepieceOp").attr("model", ByteString::from(model.as_ref())).output())?;
        Ok(Self {
            handle,
            out_type: DType::Int32,
            nbest_size: 0,
            alpha: 1.0,
            reverse: false,
            add_bos: false,
            add_eos: false,
            return_nbest: false,
        })
    }

    setter!(#[doc = "int32, which is the default, for ids; string for the pieces."] out_type: DType);
    setter!(
        /// By default a text is cut in the best way. Above 1, a way is drawn from so many of the best; below 0, from all.
        nbest_size: i32
    );
    setter!(#[doc = "The power that a draw takes of each way's probability, or a byte-pair model's rate of dropout."] alpha: f32);
    setter!(#[doc = "Whether the tokens come last first."] reverse: bool);
    setter!(#[doc = "Whether the piece that starts a sentence is added."] add_bos: bool);
    setter!(#[doc = "Whether the piece that ends a sentence is added."] add_eos: bool);
    setter!(#[doc = "Whether each text of a vector gives a row for each of its `nbest_size` best ways."] return_nbest: bool);

    /// The tokens of each string, along a new last axis.
    ///
    /// # Errors
    /// If the input is not strings of a known rank, or the model lacks a piece that is to be added.
    pub fn tokenize(&self, input: impl MaybeRagged) -> Result<RaggedTensor> {
        let texts = flatten(input)?;
        let [tokens, splits] = self.encoder("SentencepieceTokenizeOp", &texts)?.unpack()?;
        Ok(regroup(&texts, &splits, tokens))
    }

    /// The tokens, the byte at which each starts, and the byte after its end.
    ///
    /// # Errors
    /// As for [`tokenize`](Self::tokenize).
    pub fn tokenize_with_offsets(&self, input: impl MaybeRagged) -> Result<WithOffsets> {
        let texts = flatten(input)?;
        let [tokens, splits, starts, ends] = self.encoder("SentencepieceTokenizeWithOffsetsOp", &texts)?.unpack()?;
        Ok([tokens, starts, ends].map(|values| regroup(&texts, &splits, values)).into())
    }

    /// The text that the ids or pieces along the last axis spell. With one or two axes, that is its `flat_values`.
    ///
    /// # Errors
    /// If an id is not the model's.
    pub fn detokenize(&self, input: impl MaybeRagged) -> Result<RaggedTensor> {
        let mut tokens = flatten(input)?;
        let rows = tokens.take_rows().map_err(|error| error.of("detokenize"))?;
        let call = op("SentencepieceDetokenizeOp").input(&self.handle).input(&tokens.values).input(rows);
        tokens.with_values(self.with_markers(call).output()?)
    }

    /// The number of ids.
    pub fn vocab_size(&self) -> Result<Tensor> {
        op("SentencepieceVocabSizeOp").input(&self.handle).output()
    }

    /// The piece of each int32 id.
    pub fn id_to_string(&self, input: impl IntoTensor) -> Result<Tensor> {
        self.translate("SentencepieceIdToStringOp", input.into_tensor()?)
    }

    /// The id of each piece, or else that of the unknown piece.
    pub fn string_to_id(&self, input: impl IntoTensor) -> Result<Tensor> {
        self.translate("SentencepieceStringToIdOp", input.into_tensor()?)
    }

    /// TensorFlow Text's kernels take only vectors, and a saved graph may run there.
    fn translate(&self, name: &str, input: Tensor) -> Result<Tensor> {
        let flat = op(name).input(&self.handle).input(tf::reshape(&input, [-1])).output();
        tf::reshape(flat, tf::shape(input, ()))
    }

    fn encoder(&self, name: &str, texts: &Flat) -> Result<OpBuilder> {
        ensure!(!self.return_nbest || texts.is_vector(), "with return_nbest, the texts must be a vector");
        let call = op(name).input(&self.handle).input(&texts.values).input(self.nbest_size).input(self.alpha);
        Ok(self.with_markers(call).attr("out_type", self.out_type).attr("return_nbest", self.return_nbest))
    }

    fn with_markers(&self, call: OpBuilder) -> OpBuilder {
        call.input(self.add_bos).input(self.add_eos).input(self.reverse)
    }
}
