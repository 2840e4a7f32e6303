//! Arithmetic on single float64 numbers that waits for the GPU without making the host wait.
//!
//! Metrics keep their sums in float64, which shaders lack. Adding a step's figure to one gives a tensor that holds the call
//! itself. The figure sets off for the host with the step, and the call runs when somebody reads its result.

use parking_lot::Mutex;

use super::device::{GpuDevice, State};
use crate::backend::{Cpu, Device};
use crate::dispatch::{Op, Outputs};
use crate::ops::variables::variable;
use crate::value::tensor::remote::Resident;
use crate::{DType, Result, Tensor, TensorSpec, Variable};

/// A sum that nobody reads is worked out after so many terms, which bounds its memory and the stack that it takes.
const LONGEST_CHAIN: usize = 32;

struct Deferred {
    device: &'static GpuDevice,
    op: Op,
    /// How many deferred calls lead up to it, at most.
    depth: usize,
    progress: Mutex<Progress>,
}

#[derive(Clone)]
enum Progress {
    Waiting(Vec<Tensor>),
    Done(Tensor),
}

impl Resident for Deferred {
    fn device_name(&self) -> &str {
        self.device.name()
    }

    fn is_at_risk(&self) -> bool {
        true
    }

    fn download(&self) -> Result<Tensor> {
        let progress = self.progress.lock().clone();
        let result = match progress {
            Progress::Waiting(mut inputs) => Cpu.execute(&self.op, &mut inputs)?.remove(0),
            Progress::Done(result) => result,
        };
        *self.progress.lock() = Progress::Done(result.clone());
        Ok(result)
    }
}

fn depth_of(tensor: &Tensor) -> Option<usize> {
    (tensor.only_resident()? as &dyn std::any::Any).downcast_ref::<Deferred>().map(|deferred| deferred.depth)
}

/// Whether a call is on single numbers, needs float64, and cannot fail.
pub(super) fn suits(op: &Op, inputs: &[Tensor]) -> bool {
    const OPS: [&str; 7] = ["Cast", "AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "AssignAddVariableOp"];
    let values = if op.def.is_pure() { inputs } else { inputs.get(1..).unwrap_or_default() };
    let needs_float64 = || {
        let is_late = |value: &Tensor| value.dtype() == DType::Float64 || depth_of(value).is_some();
        values.iter().any(is_late) || (op.name() == "Cast" && op.dtype("DstT") == DType::Float64)
    };
    values.iter().all(|value| value.count() == 1 && value.dtype().is_floating())
        && OPS.contains(&op.name())
        && needs_float64()
}

impl GpuDevice {
    /// Runs a checked call that [`suits`], unless its variable has another shape.
    pub(super) fn defer(
        &'static self,
        state: &State,
        op: &Op,
        inputs: &[Tensor],
        specs: &[TensorSpec],
    ) -> Result<Option<Outputs>> {
        let Some(sum) = Variable::from_handle(&inputs[0]) else {
            return Ok(Some([self.deferred(state, op.clone(), inputs.to_vec(), &specs[0])?].into_iter().collect()));
        };
        let (before, term) = (variable(&inputs[0])?.value.read().clone(), &inputs[1]);
        if before.spec() != term.spec() {
            return Ok(None);
        }
        let after = self.deferred(state, Op::new("AddV2")?, vec![before, term.clone()], term.spec())?;
        state.journal.borrow_mut().will_leave_host(&sum)?;
        state.will_replace(&sum);
        sum.initialize(after);
        Ok(Some(Outputs::new()))
    }

    fn deferred(&'static self, state: &State, op: Op, inputs: Vec<Tensor>, spec: &TensorSpec) -> Result<Tensor> {
        for input in &inputs {
            match depth_of(input) {
                Some(LONGEST_CHAIN..) => input.at_home().map(drop)?,
                Some(_) => {}
                None => state.will_read(input),
            }
        }
        let depth = 1 + inputs.iter().filter_map(depth_of).max().unwrap_or(0);
        Ok(Tensor::remote(
            spec.clone(),
            Deferred { device: self, op, depth, progress: Progress::Waiting(inputs).into() },
        ))
    }
}
