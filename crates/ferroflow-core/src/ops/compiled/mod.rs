//! The op that the passes put in the place of several: a kernel that has been made for particular shapes.
//!
//! The kernel is an object that only the passes can make, so no file or caller can give it operands that do not fit.

mod chain;
mod product;

pub(crate) use chain::{ChainInput, FusedChain};
pub(crate) use product::{Contraction, FusedProduct, PackWeights, Pipeline};

use super::prelude::*;
use crate::TensorSpec;
use crate::dispatch::Op;

pub(crate) trait Kernel: Send + Sync + 'static {
    /// What a profile calls it.
    fn name(&self) -> &'static str;

    fn outputs(&self) -> Vec<TensorSpec>;

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs>;

    fn has_effect(&self) -> bool {
        false
    }

    fn multiply_adds(&self) -> usize {
        0
    }
}

pub(crate) struct Compiled(pub Box<dyn Kernel>);

impl Compiled {
    pub(crate) fn of(op: &Op) -> Option<&dyn Kernel> {
        let Some(crate::AttrValue::Tensor(kernel)) = op.given("kernel") else { return None };
        kernel.object::<Self>().map(|compiled| &*compiled.0)
    }
}

fn kernel_of(op: &Op) -> Result<&dyn Kernel> {
    Compiled::of(op).ok_or_else(|| error!(InvalidArgument, "only a plan can hold this op"))
}

pub(super) fn ops() -> Vec<OpDef> {
    let define = |name| {
        OpDef::new(name, "(input: Tin) -> (output: Tout)")
            .attrs("Tin: types; Tout: types; kernel: tensor")
            .shape(|args| Ok(kernel_of(args)?.outputs().into_iter().map(|spec| spec.shape).collect::<Vec<_>>()))
            .kernel(|call| kernel_of(call.op)?.run(call.inputs))
            .internal()
    };
    vec![define("Compiled"), define("StatefulCompiled").writes_state()]
}

/// An LSTM step's `h` and `c`, which are both like this, from its gates' sums and the last `c`.
pub(crate) struct FusedGates(pub TensorSpec);

impl Kernel for FusedGates {
    fn name(&self) -> &'static str {
        "FusedLSTMGates"
    }

    fn outputs(&self) -> Vec<TensorSpec> {
        vec![self.0.clone(); 2]
    }

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs> {
        let dims = self.0.shape.raw();
        let (mut h, mut c) = (Tensor::allocate(DType::Float32, dims)?, Tensor::allocate(DType::Float32, dims)?);
        ferroflow_kernels::lstm::advance(dims[1], inputs[0].data(), inputs[1].data(), h.data_mut(), c.data_mut());
        Ok(Outputs::from_buf([h, c]))
    }
}
