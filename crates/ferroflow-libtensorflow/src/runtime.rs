//! An eager context: its devices, ops and functions.

use std::ffi::{CString, c_int};
use std::path::Path;

use ferroflow_formats::proto::{self, AttrValue, FunctionDef, OpList};
use prost::Message;

use crate::Handle;
use crate::api::{Api, Context, Owned, items};
use crate::status::{Result, c_string, text};

/// A loaded library with its eager context.
pub struct Runtime {
    pub(crate) api: &'static Api,
    context: Owned<Context>,
}

// SAFETY: A `TFE_Context` is made to be used by many threads at once.
unsafe impl Send for Runtime {}
// SAFETY: As for `Send`.
unsafe impl Sync for Runtime {}

/// The fields of `ConfigProto` that are set.
#[derive(Message)]
struct Config {
    #[prost(int32, tag = "2")]
    intra_op_parallelism_threads: i32,
    #[prost(message, optional, tag = "6")]
    gpu_options: Option<GpuOptions>,
}

#[derive(Message)]
struct GpuOptions {
    #[prost(bool, tag = "4")]
    allow_growth: bool,
}

impl Runtime {
    /// Loads the library for good. An op is shared among `threads`, and GPU memory is taken as it is needed.
    pub fn load(path: &Path, threads: usize) -> Result<&'static Self> {
        let api = Api::load(path)?;
        let gpu_options = Some(GpuOptions { allow_growth: true });
        let config = proto::encode(&Config { intra_op_parallelism_threads: threads as i32, gpu_options });
        // SAFETY: Each object is new and paired with its own destructor, and `config` outlives the call that reads it.
        let context = unsafe {
            let options = Owned::new((api.TFE_NewContextOptions)(), api.TFE_DeleteContextOptions)?;
            api.checked(|status| {
                (api.TFE_ContextOptionsSetConfig)(options.get(), config.as_ptr(), config.len(), status)
            })?;
            let context = api.checked(|status| (api.TFE_NewContext)(options.get(), status))?;
            let context = Owned::new(context, api.TFE_DeleteContext)?;
            api.checked(|status| (api.TFE_ContextSetSoftDevicePlacement)(context.get(), 1, status))?;
            context
        };
        // Handles and functions rely on their context, so it stays.
        Ok(Box::leak(Box::new(Self { api, context })))
    }

    /// TensorFlow's version, such as `2.19.1`.
    pub fn version(&self) -> String {
        // SAFETY: It returns a static string.
        unsafe { text((self.api.TF_Version)()) }
    }

    /// The devices' full names, such as `/job:localhost/replica:0/task:0/device:CPU:0`.
    pub fn devices(&self) -> Result<Vec<String>> {
        let api = self.api;
        // SAFETY: The list is new, each index is within it, and its names are copied while it is live.
        unsafe {
            let list = api.checked(|status| (api.TFE_ContextListDevices)(self.context.get(), status))?;
            let list = Owned::new(list, api.TF_DeleteDeviceList)?;
            let name = |index| Ok(text(api.checked(|status| (api.TF_DeviceListName)(list.get(), index, status))?));
            (0..(api.TF_DeviceListCount)(list.get())).map(name).collect()
        }
    }

    /// The schema of every op.
    pub fn ops(&self) -> Result<OpList> {
        // SAFETY: The buffer is new, and is read while it is live.
        unsafe {
            let buffer = Owned::new((self.api.TF_GetAllOpList)(), self.api.TF_DeleteBuffer)?;
            Ok(proto::decode(items((*buffer.get()).data, (*buffer.get()).length))?)
        }
    }

    /// Runs an op or a function that has `output_count` outputs, on `device` if that has a kernel for it.
    pub fn execute(
        &self,
        device: &str,
        name: &str,
        attrs: &[(&str, AttrValue)],
        inputs: &[&Handle],
        output_count: usize,
    ) -> Result<Vec<Handle>> {
        let (api, name, device) = (self.api, c_string(name)?, c_string(device)?);
        // SAFETY: The op is new and is used by this thread alone. It copies the names and attributes, and takes its own
        // references to the inputs. It fills no more than `count` outputs, which are then the caller's.
        unsafe {
            let op = api.checked(|status| (api.TFE_NewOp)(self.context.get(), name.as_ptr(), status))?;
            let op = Owned::new(op, api.TFE_DeleteOp)?;
            api.checked(|status| (api.TFE_OpSetDevice)(op.get(), device.as_ptr(), status))?;
            for (name, value) in attrs {
                let (name, value) = (c_string(name)?, proto::encode(value));
                let set = api.TFE_OpSetAttrValueProto;
                api.checked(|status| set(op.get(), name.as_ptr(), value.as_ptr(), value.len(), status))?;
            }
            for input in inputs {
                api.checked(|status| (api.TFE_OpAddInput)(op.get(), input.raw.get(), status))?;
            }
            let (mut outputs, mut count) = (vec![std::ptr::null_mut(); output_count], output_count as c_int);
            api.checked(|status| (api.TFE_Execute)(op.get(), outputs.as_mut_ptr(), &mut count, status))?;
            let handles = Vec::from_iter(outputs.into_iter().map(|output| Handle::new(api, output)));
            handles.into_iter().collect()
        }
    }

    /// Lets [`execute`](Self::execute) and other functions call `definition` by its name, while the result is kept.
    pub fn add_function(&'static self, definition: &FunctionDef) -> Result<Function> {
        let name = c_string(definition.signature.as_ref().map_or("", |signature| &signature.name))?;
        let (add, encoded) = (self.api.TFE_ContextAddFunctionDef, proto::encode(definition));
        // SAFETY: The context is live, and the bytes outlive the call.
        self.api.checked(|status| unsafe { add(self.context.get(), encoded.as_ptr(), encoded.len(), status) })?;
        Ok(Function { runtime: self, name })
    }
}

/// Keeps a function in the runtime.
pub struct Function {
    runtime: &'static Runtime,
    name: CString,
}

impl Drop for Function {
    fn drop(&mut self) {
        let Runtime { api, context } = self.runtime;
        // SAFETY: The context is live, and the name outlives the call.
        let removed =
            api.checked(|status| unsafe { (api.TFE_ContextRemoveFunction)(context.get(), self.name.as_ptr(), status) });
        debug_assert!(removed.is_ok(), "a function that was added can be removed: {removed:?}");
    }
}
