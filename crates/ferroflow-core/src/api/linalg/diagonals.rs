//! Between matrices and their diagonals.

use crate::options::TensorOption;
use crate::{DType, IntoTensor, Result, Tensor, math, op, options};

crate::api::op_functions! {
    /// A tensor with each axis twice, which is `diagonal` where the two halves of an index are equal and else zero.
    tensor_diag(diagonal) = "Diag";
    /// The inverse of [`tensor_diag`].
    tensor_diag_part(input) = "DiagPart";
}

options! {
    /// The keyword arguments of [`diag`], [`diag_part`] and [`set_diag`]. A value for `k` converts into it.
    Diagonals {
        /// One diagonal, or the lowest and the highest of a band. The main one is 0, and those above it are positive.
        k: TensorOption as tensor = None,
        /// For [`diag`], the number of rows; by default as few as hold the diagonals.
        num_rows: i64 = -1,
        /// For [`diag`], the number of columns.
        num_cols: i64 = -1,
        /// What lies off the diagonals, or pads the short ones of a band; zero by default.
        padding_value: TensorOption as tensor = None,
        /// The side of their row that short diagonals above and below the main one take; `RIGHT_LEFT` by default.
        align: String as into = "RIGHT_LEFT".into(),
    }
    from i32, [i32; 2] => k
}

impl Diagonals {
    fn band(&self) -> Result<Tensor> {
        self.k.clone().unwrap_or(0.into_operand()).into_tensor_like(DType::Int32)
    }

    fn padding(&self, dtype: DType) -> Result<Tensor> {
        self.padding_value.clone().map_or_else(|| Tensor::zeros(dtype, &[]), |value| value.into_tensor_like(dtype))
    }
}

/// Matrices with these diagonals.
#[track_caller]
pub fn diag(diagonal: impl IntoTensor, options: impl Into<Diagonals>) -> Result<Tensor> {
    let (diagonal, options) = (diagonal.into_tensor()?, options.into());
    let call = op("MatrixDiagV3").input(&diagonal).input(options.band()).inputs([options.num_rows, options.num_cols]);
    call.input(options.padding(diagonal.dtype())).attr("align", options.align).output()
}

/// The diagonals of matrices.
#[track_caller]
pub fn diag_part(input: impl IntoTensor, options: impl Into<Diagonals>) -> Result<Tensor> {
    let (input, options) = (input.into_tensor()?, options.into());
    let call = op("MatrixDiagPartV3").input(&input).input(options.band()).input(options.padding(input.dtype()));
    call.attr("align", options.align).output()
}

/// The matrices with other diagonals.
#[track_caller]
pub fn set_diag(input: impl IntoTensor, diagonal: impl IntoTensor, options: impl Into<Diagonals>) -> Result<Tensor> {
    let options = options.into();
    op("MatrixSetDiagV3").input(input).input(diagonal).input(options.band()).attr("align", options.align).output()
}

/// The sum of the main diagonal.
#[track_caller]
pub fn trace(x: impl IntoTensor) -> Result<Tensor> {
    math::reduce_sum(diag_part(x, ()), -1)
}
