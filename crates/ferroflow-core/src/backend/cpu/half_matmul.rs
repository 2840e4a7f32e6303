//! A product of 16-bit floats, whose right operand is read as it is and not widened first.

use ferroflow_ir::quantized::{Format, Layout};
use ferroflow_kernels::quantized::QuantizedMatrix;

use super::Kernel;
use crate::compile::Analysis;
use crate::dispatch::Outputs;
use crate::graph::Edge;
use crate::ops::cast::cast;
use crate::{DType, Result, Tensor, TensorSpec};

/// A `MatMul`, on that op's inputs.
pub(super) struct HalfMatMul {
    format: Format,
    is_transposed: bool,
}

impl HalfMatMul {
    /// The kernel for a node, if it is such a product.
    pub(super) fn of(old: &Analysis, index: usize) -> Option<Self> {
        let node = old.node(index);
        if node.op.name() != "MatMul" || node.op.flag("transpose_a") || !old.is_fusable(index) {
            return None;
        }
        let format = match old.dtype(Edge::first(index)) {
            DType::BFloat16 => Format::BFloat16,
            DType::Float16 => Format::Float16,
            _ => return None,
        };
        Some(Self { format, is_transposed: node.op.flag("transpose_b") })
    }
}

impl Kernel for HalfMatMul {
    fn name(&self) -> &'static str {
        "FusedQuantizedMatMul"
    }

    fn run(&self, inputs: &mut [Tensor], _: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
        let (x, mut y) = (cast(&inputs[0], DType::Float32)?, Tensor::allocate(DType::Float32, outputs[0].shape.raw())?);
        let (k, n) = (x.dims()[1], y.dims()[1]);
        let layout = Layout { format: self.format, k, n, is_transposed: self.is_transposed, group_len: k.max(1) };
        let weights = QuantizedMatrix { layout, codes: inputs[1].as_bytes()?, scales: &[], zero_points: &[] };
        weights.multiply(x.data(), None, y.data_mut());
        Ok(Outputs::from_iter([cast(&y, outputs[0].dtype)?]))
    }

    fn multiply_adds(&self, inputs: &[Tensor], _: &[usize]) -> usize {
        inputs[0].dims()[0] * inputs[1].count()
    }
}
