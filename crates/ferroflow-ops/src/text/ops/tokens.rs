//! The tokens of some strings, as they are gathered for a tokenizer's outputs.

use std::ops::Range;

use ferroflow_core::ByteString;

use crate::prelude::*;
use crate::ragged::ops::splits_of;

pub(super) struct Token {
    pub text: ByteString,
    /// Zero where the tokenizer has no vocabulary.
    pub id: i32,
    /// The part of the input that it came from.
    pub span: Range<usize>,
}

impl Token {
    /// A part of `text` as it stands.
    pub(super) fn part(text: &[u8], span: Range<usize>) -> Self {
        Self { text: text[span.clone()].into(), id: 0, span }
    }
}

/// A row of tokens for each string.
pub(super) struct TokenRows(pub Vec<Vec<Token>>);

impl TokenRows {
    pub(super) fn of(strings: &Tensor, mut tokenize: impl FnMut(&[u8]) -> Result<Vec<Token>>) -> Result<Self> {
        strings.strings().iter().map(|text| tokenize(text)).collect::<Result<_>>().map(Self)
    }

    fn numbers(&self, dtype: DType, number: impl Fn(&Token) -> i64) -> Result<Tensor> {
        let numbers: Vec<i64> = self.0.iter().flatten().map(number).collect();
        Tensor::from_indices(&numbers, dtype, &[numbers.len()])
    }

    pub(super) fn texts(&self) -> Result<Tensor> {
        self.0.iter().flatten().map(|token| token.text.clone()).collect::<Vec<_>>().into_tensor()
    }

    pub(super) fn ids(&self, dtype: DType) -> Result<Tensor> {
        self.numbers(dtype, |token| token.id.into())
    }

    pub(super) fn starts(&self, dtype: DType) -> Result<Tensor> {
        self.numbers(dtype, |token| token.span.start as i64)
    }

    pub(super) fn ends(&self, dtype: DType) -> Result<Tensor> {
        self.numbers(dtype, |token| token.span.end as i64)
    }

    pub(super) fn lengths(&self) -> Result<Tensor> {
        self.0.iter().map(|row| row.len() as i64).collect::<Vec<_>>().into_tensor()
    }

    pub(super) fn splits(&self, dtype: DType) -> Result<Tensor> {
        splits_of(self.0.iter().map(Vec::len), dtype)
    }
}
