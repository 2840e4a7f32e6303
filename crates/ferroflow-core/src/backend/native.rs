//! The native kernels as a device.

use super::{Device, Executable, on_host};
use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, Outputs, execute, infer};
use crate::value::tensor::remote::HOST_DEVICE;
use crate::{ConcreteFunction, Result, Tensor, Variable};

pub(crate) struct Cpu;

impl Device for Cpu {
    fn name(&self) -> &str {
        HOST_DEVICE
    }

    fn execute(&'static self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs> {
        bring_home(op, inputs)?;
        on_host(|| infer(op, inputs).and_then(|checked| execute(op, inputs, &checked.specs)))
    }

    fn compile(&'static self, _: &ConcreteFunction) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Self))
    }
}

impl Executable for Cpu {
    fn call(&self, function: &ConcreteFunction, arguments: Inputs) -> Result<Outputs> {
        function.run_plan(arguments.into_iter())
    }
}

/// Copies to the host what a native kernel is about to read, so that a failed copy is the op's error.
pub(crate) fn bring_home(op: &Op, inputs: &mut [Tensor]) -> Result<()> {
    // A variable holds its value wherever that is. Only a GPU itself assigns its values, since it has to keep a backup.
    if let ("AssignVariableOp", [_, value]) = (op.name(), &mut *inputs) {
        if value.resident().is_some_and(|resident| resident.is_at_risk()) {
            *value = value.at_home()?.clone();
        }
        return Ok(());
    }
    if op.def.is_foreign || matches!(op.name(), "ReadVariableOp" | "VariableShape") {
        return Ok(());
    }
    for input in inputs {
        match Variable::from_handle(input) {
            Some(variable) => variable.current().at_home().map(drop)?,
            None if input.resident().is_some() && !input.dtype().is_handle() => *input = input.at_home()?.clone(),
            None => {}
        }
    }
    Ok(())
}
