//! A product or convolution with its epilogue.

use std::sync::Arc;

use ferroflow_kernels::conv::pipeline::{self, Stage};
use ferroflow_kernels::conv::{Conv, Winograd};
use ferroflow_kernels::matmul::{Product, matmul_fused, pack};
use ferroflow_kernels::{Activation, Epilogue, Packed, Weights};

use super::Kernel;
use crate::TensorSpec;
use crate::ops::prelude::*;

#[derive(Clone, Copy, PartialEq)]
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
        let weights = inputs[0].data();
        let packed = match self.0 {
            Contraction::Matrices(product) => pack(product, weights).map(object),
            Contraction::Convolution(conv) => match conv.winograd_patch() {
                Some(patch) => Winograd::new(&conv, patch, weights).map(object),
                None => conv.pack(weights).map(object),
            },
        };
        let packed = packed.ok_or_else(|| error!(ResourceExhausted, "cannot allocate a copy of the weights"))?;
        Ok(Outputs::from_iter([packed]))
    }
}

fn object(packed: impl std::any::Any + Send + Sync) -> Tensor {
    Tensor::from_object(DType::Variant, Arc::new(packed))
}

/// Takes the input, the weights plain or packed, and then any bias and residual.
pub(crate) struct FusedProduct {
    pub contraction: Contraction,
    pub has_bias: bool,
    pub has_residual: bool,
    pub activation: Activation,
    pub output: TensorSpec,
}

fn weights(tensor: &Tensor) -> Weights<'_> {
    tensor.object::<Packed>().map_or_else(|| Weights::Plain(tensor.data()), Weights::Packed)
}

impl FusedProduct {
    /// `operands` starts with the weights.
    fn epilogue<'a>(&self, operands: &'a [Tensor]) -> Epilogue<'a> {
        let residual = self.has_residual.then(|| operands[1 + usize::from(self.has_bias)].data());
        Epilogue { bias: self.has_bias.then(|| operands[1].data()), residual, activation: self.activation, map: None }
    }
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
        let (weights, epilogue) = (|| weights(&inputs[1]), self.epilogue(&inputs[1..]));
        match self.contraction {
            Contraction::Matrices(product) => {
                matmul_fused(product, inputs[0].data(), weights(), &epilogue, output.data_mut())
            }
            Contraction::Convolution(conv) => match inputs[1].object::<Winograd>() {
                Some(filter) => filter.forward(&conv, inputs[0].data(), &epilogue, output.data_mut()),
                None => conv.forward_fused(inputs[0].data(), weights(), &epilogue, output.data_mut()),
            },
        }
        Ok(Outputs::from_iter([output]))
    }

    fn multiply_adds(&self) -> usize {
        self.contraction.multiply_adds()
    }
}

/// Convolutions of which each reads the one before. It takes the first one's input, and then each one's other operands.
pub(crate) struct Pipeline(pub Vec<(Conv, FusedProduct)>);

impl Kernel for Pipeline {
    fn name(&self) -> &'static str {
        "FusedConvPipeline"
    }

    fn outputs(&self) -> Vec<TensorSpec> {
        self.0[self.0.len() - 1].1.outputs()
    }

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs> {
        let (mut stages, mut operands) = (smallvec::SmallVec::<[_; 4]>::new(), &inputs[1..]);
        for (conv, product) in &self.0 {
            stages.push(Stage { conv: *conv, weights: weights(&operands[0]), epilogue: product.epilogue(operands) });
            operands = &operands[1 + usize::from(product.has_bias) + usize::from(product.has_residual)..];
        }
        let mut output = Tensor::allocate(DType::Float32, self.0[self.0.len() - 1].1.output.shape.raw())?;
        pipeline::run(&stages, inputs[0].data(), output.data_mut());
        Ok(Outputs::from_iter([output]))
    }

    fn multiply_adds(&self) -> usize {
        self.0.iter().map(|(_, product)| product.multiply_adds()).sum()
    }
}
