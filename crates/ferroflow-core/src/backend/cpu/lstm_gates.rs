//! The gates of one step of an LSTM.

use super::{Kernel, allocate};
use crate::dispatch::Outputs;
use crate::{Result, Tensor, TensorSpec};

pub(super) struct LstmGates;

impl Kernel for LstmGates {
    fn name(&self) -> &'static str {
        "FusedLSTMGates"
    }

    fn run(&self, inputs: &mut [Tensor], _: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
        let (mut h, mut c) = (allocate(&outputs[0])?, allocate(&outputs[1])?);
        let units = h.dims()[1];
        ferroflow_kernels::lstm::advance(units, inputs[0].data(), inputs[1].data(), h.data_mut(), c.data_mut());
        Ok(Outputs::from_buf([h, c]))
    }
}
