//! A product or convolution with its epilogue.

use std::sync::Arc;

use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::{Product, matmul_fused, pack};
use ferroflow_kernels::{Activation, Epilogue, Packed, Weights};

use super::Kernel;
use crate::TensorSpec;
use crate::ops::prelude::*;

#[derive(Clone, Copy)]
pub(crate) enum Contraction {
    Matrices(Product),
    Convolution(Conv),
}

impl Contraction {
    pub(crate) fn columns(self) -> usize {
        match self {
            Self::Matrices(product) => product.n,
            Self::Convolution(conv) => conv.out_channels,
        }
    }

    pub(crate) fn multiply_adds(self) -> usize {
        match self {
            Self::Matrices(Product { m, n, k, .. }) => m * n * k,
            Self::Convolution(Conv { batch, rows, cols, in_channels, out_channels, groups }) => {
                batch * rows.output * cols.output * out_channels * rows.size * cols.size * in_channels / groups.max(1)
            }
        }
    }
}

/// Rearranges weights into the order in which a [`FusedProduct`] reads them.
pub(crate) struct PackWeights(pub Contraction);

impl Kernel for PackWeights {
    fn name(&self) -> &'static str {
        "PackWeights"
    }

    fn outputs(&self) -> Vec<TensorSpec> {
        vec![TensorSpec::new((), DType::Variant)]
    }

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs> {
        let packed = match self.0 {
            Contraction::Matrices(product) => pack(product, inputs[0].data()),
            Contraction::Convolution(conv) => conv.pack(inputs[0].data()),
        };
        let packed = packed.ok_or_else(|| error!(ResourceExhausted, "cannot allocate a copy of the weights"))?;
        Ok(Outputs::from_iter([Tensor::from_object(DType::Variant, Arc::new(packed))]))
    }
}

/// Takes the input, the weights plain or packed, and then any bias and residual.
pub(crate) struct FusedProduct {
    pub contraction: Contraction,
    pub has_bias: bool,
    pub has_residual: bool,
    pub activation: Activation,
    pub output: TensorSpec,
}

impl Kernel for FusedProduct {
    fn name(&self) -> &'static str {
        match self.contraction {
            Contraction::Matrices(_) => "FusedMatMul",
            Contraction::Convolution(conv) if conv.groups > 1 && conv.groups == conv.in_channels => {
                "FusedDepthwiseConv2D"
            }
            Contraction::Convolution(_) => "FusedConv2D",
        }
    }

    fn outputs(&self) -> Vec<TensorSpec> {
        vec![self.output.clone()]
    }

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs> {
        let mut output = Tensor::allocate(DType::Float32, self.output.shape.raw())?;
        let weights = inputs[1].object::<Packed>().map_or_else(|| Weights::Plain(inputs[1].data()), Weights::Packed);
        let (bias, residual) =
            (self.has_bias.then(|| inputs[2].data()), self.has_residual.then(|| inputs[inputs.len() - 1].data()));
        let epilogue = Epilogue { bias, residual, activation: self.activation };
        match self.contraction {
            Contraction::Matrices(product) => {
                matmul_fused(product, inputs[0].data(), weights, &epilogue, output.data_mut())
            }
            Contraction::Convolution(conv) => {
                conv.forward_fused(inputs[0].data(), weights, &epilogue, output.data_mut())
            }
        }
        Ok(Outputs::from_iter([output]))
    }

    fn multiply_adds(&self) -> usize {
        self.contraction.multiply_adds()
    }
}
