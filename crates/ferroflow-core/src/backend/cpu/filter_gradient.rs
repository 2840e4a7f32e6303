//! The gradient of a filter with 3 taps along an axis, by Winograd's method where that pays.

use ferroflow_kernels::conv::{Conv, Patch};

use super::{Kernel, allocate};
use crate::compile::Analysis;
use crate::dispatch::{Op, Outputs};
use crate::graph::Edge;
use crate::ops::nn::conv::Kind;
use crate::{DType, Result, Tensor, TensorSpec};

/// A `Conv2DBackpropFilter`, on that op's inputs.
pub(super) struct FilterGradient {
    op: Op,
    filter: Vec<usize>,
}

impl FilterGradient {
    /// The kernel for a node, if it is such a gradient.
    pub(super) fn of(old: &Analysis, index: usize) -> Option<Self> {
        let (node, result) = (old.node(index), Edge::first(index));
        if node.op.name() != "Conv2DBackpropFilter" || !old.is_fusable(index) || old.dtype(result) != DType::Float32 {
            return None;
        }
        let kernel = Self {
            op: node.op.clone(),
            filter: old.sizes(result).iter().map(|size| size.fixed()).collect::<Option<_>>()?,
        };
        let suits = kernel.conv(&old.symbols.example(old.sizes(node.inputs[0]))).ok()?.suits_winograd();
        (suits && node.op.text("data_format") == "NHWC" && !old.is_invariant(index)).then_some(kernel)
    }

    fn conv(&self, images: &[usize]) -> Result<Conv> {
        Ok(Kind::Planar.geometry(&self.op, images, &self.filter)?.conv())
    }
}

impl Kernel for FilterGradient {
    fn name(&self) -> &'static str {
        "Conv2DBackpropFilter"
    }

    fn run(&self, inputs: &mut [Tensor], _: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
        let (conv, mut gradient) = (self.conv(inputs[0].dims())?, allocate(&outputs[0])?);
        let (x, dy) = (inputs[0].data(), inputs[2].data());
        match conv.winograd_patch() {
            Some(Patch::Large | Patch::Line) => conv.backward_filter_by_winograd(x, dy, gradient.data_mut()),
            _ => conv.backward_filter(x, dy, gradient.data_mut()),
        }
        Ok(Outputs::from_iter([gradient]))
    }

    fn multiply_adds(&self, inputs: &[Tensor], _: &[usize]) -> usize {
        inputs[2].count() * self.filter[..3].iter().product::<usize>()
    }
}
