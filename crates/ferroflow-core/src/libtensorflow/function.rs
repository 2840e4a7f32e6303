//! A traced function as one function of the runtime.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ferroflow_libtensorflow::Function;
use parking_lot::Mutex;

use super::device::RuntimeDevice;
use super::mirror::Mirror;
use crate::backend::Executable;
use crate::dispatch::Outputs;
use crate::dispatch::route::Inputs;
use crate::graph_def::export::{Library, Variables, handles_of, portable};
use crate::{ConcreteFunction, DType, Result, Variable, error};

pub(super) struct RuntimeFunction {
    device: &'static RuntimeDevice,
    name: String,
    output_count: usize,
    /// The variables that it uses, each with whether it may write that one.
    mirrors: Mutex<Vec<(Mirror, bool)>>,
    _definitions: Vec<Function>,
}

impl RuntimeFunction {
    pub(super) fn new(device: &'static RuntimeDevice, function: &ConcreteFunction) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let function = portable(function, function.inputs().structure(), Variables::Kept)?;
        let program = function.program();
        let passes_lists =
            program.inputs.iter().chain(&program.outputs).any(|&edge| program.spec(edge).dtype == DType::Variant);
        if passes_lists || program.nodes.iter().any(|node| node.op.def.makes_resource) {
            return Err(error!(Unimplemented, "its lists or tables are on the host"));
        }
        let handles = handles_of(program);
        let written = program.written_handles();
        let mirror = |handle: &crate::Tensor| {
            let variable =
                Variable::from_handle(handle).ok_or_else(|| error!(Unimplemented, "its tables are on the host"))?;
            Ok((Mirror::new(device, variable)?, written.as_ref().is_none_or(|written| written.contains(&handle.id()))))
        };
        let mirrors = handles.iter().map(mirror).collect::<Result<Vec<_>>>()?.into();

        let mut library = Library { suffix: format!("_{}", COUNT.fetch_add(1, Relaxed)), ..Library::default() };
        // Whatever keeps the function from being written, such as a list among its constants, leaves it to run op by op.
        let name =
            library.add(program, &handles, false).map_err(|cause| error!(Unimplemented, "{}", cause.message()))?;
        let added = library.functions.iter().map(|definition| device.runtime.add_function(definition));
        Ok(Self {
            device,
            name,
            output_count: program.outputs.len(),
            mirrors,
            _definitions: added.collect::<Result<_, _>>()?,
        })
    }
}

impl Executable for RuntimeFunction {
    fn call(&self, _: &ConcreteFunction, arguments: Inputs) -> Result<Outputs> {
        self.device.with_handles(&arguments, true, |mut inputs| {
            let mut mirrors = self.mirrors.lock();
            for (mirror, may_write) in mirrors.iter_mut() {
                inputs.push(mirror.lend(*may_write)?);
            }
            let outputs = self.device.run(&self.name, &[], &inputs, self.output_count)?;
            mirrors.iter_mut().try_for_each(|(mirror, _)| mirror.take_back())?;
            Ok(outputs)
        })
    }
}
