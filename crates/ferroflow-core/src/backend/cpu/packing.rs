//! Rearranging weights that do not change into the order in which a kernel reads them.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ferroflow_ir::Contraction;
use ferroflow_kernels::conv::{Conv, Winograd};
use ferroflow_kernels::matmul::{Product, pack};
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::backend::geometry::Shape;
use crate::compile::{Output, Rewriter};
use crate::dispatch::Outputs;
use crate::graph::Edge;
use crate::{DType, Result, Tensor, TensorSpec, error};

/// All that packed weights depend on. No size of an input is among it, so every plan can use the same copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Layout {
    Matrix {
        k: usize,
        n: usize,
        is_transposed: bool,
    },
    /// The filter's shape. Whether it is transformed, where it may be, is up to the first plan that needs it.
    Filter {
        shape: [usize; 4],
        groups: usize,
        may_transform: bool,
    },
    TransposedFilter {
        shape: [usize; 4],
    },
}

struct PackWeights {
    layout: Layout,
    /// The call that was compiled.
    example: Shape,
}

/// The packed forms that a program has so far, which all the steps of an unrolled loop share.
#[derive(Default)]
pub(super) struct Packer(FxHashMap<(Edge, Layout), Tensor>);

impl Packer {
    /// The operands of the contraction `index` from its weights on, which are packed if that pays.
    pub(super) fn operands_from_weights(
        &mut self,
        rewriter: &Rewriter,
        index: usize,
        step: &Contraction,
        allows_winograd: bool,
    ) -> Result<Vec<Tensor>> {
        let edges = &rewriter.old.node(index).inputs[step.weights_position()..];
        let (weights, mut operands) = (edges[0], rewriter.values(edges));
        let example = rewriter.old.symbols.with_example(|sizes| Shape::of(&step.geometry, sizes));
        let Some(layout) = layout(example, allows_winograd).filter(|_| rewriter.old.is_invariant(weights.node)) else {
            return Ok(operands);
        };
        operands[0] = match self.0.entry((weights, layout)) {
            Entry::Occupied(packed) => packed.get().clone(),
            Entry::Vacant(place) => {
                let kernel: Arc<dyn Kernel> = Arc::new(PackWeights { layout, example });
                let output = Output { dtype: DType::Variant, sizes: Default::default() };
                place.insert(rewriter.emit_lowered(index, kernel, &operands[..1], vec![output])?.remove(0)).clone()
            }
        };
        Ok(operands)
    }
}

fn layout(shape: Shape, allows_winograd: bool) -> Option<Layout> {
    let filter = |conv: Conv| [conv.rows.size, conv.cols.size, conv.in_channels, conv.out_channels];
    Some(match shape {
        Shape::Matrices(Product { k, n, transpose_b, .. }) => Layout::Matrix { k, n, is_transposed: transpose_b },
        // The depthwise kernels read a filter as it lies.
        Shape::Convolution(conv) if conv.groups > 1 && conv.groups == conv.in_channels => return None,
        // A filter of one line stays direct, so that no rounding lets a causal one see the future.
        Shape::Convolution(conv) => Layout::Filter {
            shape: filter(conv),
            groups: conv.groups,
            may_transform: allows_winograd && conv.suits_winograd() && conv.rows.size > 1,
        },
        Shape::Transposed(conv) => Layout::TransposedFilter { shape: filter(conv) },
    })
}

impl Kernel for PackWeights {
    fn name(&self) -> &'static str {
        "PackWeights"
    }

    fn run(&self, inputs: &mut [Tensor], _: &[usize], _: &[TensorSpec]) -> Result<Outputs> {
        fn object(packed: impl Any + Send + Sync) -> Tensor {
            Tensor::from_object(DType::Variant, Arc::new(packed))
        }
        let (weights, may_transform) =
            (inputs[0].data(), matches!(self.layout, Layout::Filter { may_transform: true, .. }));
        let packed = match self.example {
            Shape::Matrices(product) => pack(product, weights).map(object),
            Shape::Convolution(conv) => match conv.winograd_patch().filter(|_| may_transform) {
                Some(patch) => Winograd::new(&conv, patch, weights).map(object),
                None => conv.pack(weights).map(object),
            },
            Shape::Transposed(conv) => conv.pack_transposed(weights).map(object),
        };
        let packed = packed.ok_or_else(|| error!(ResourceExhausted, "cannot allocate a copy of the weights"))?;
        Ok(Outputs::from_iter([packed]))
    }

    fn identify(&self, mut hasher: &mut dyn Hasher) {
        self.layout.hash(&mut hasher);
    }
}
