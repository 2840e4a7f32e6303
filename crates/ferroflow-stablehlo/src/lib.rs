//! The op `XlaCallModule`, in which `jax2tf` and Keras on JAX export a whole computation as StableHLO.
//!
//! The op never stands in a graph. Its module is read, and dispatched as TensorFlow's ordinary ops, so that it is
//! compiled, differentiated and exported like any other model.

mod bytecode;
mod lowering;
mod module;
mod single;

use ferroflow_core::internal::Op;
use ferroflow_core::internal::ops::{Inlining, OpDef};
use ferroflow_core::{self as tf, Result, Tensor, ensure, error};
pub use single::SingleOperation;

/// Earlier versions hold StableHLO that was not meant to last, or text.
const FIRST_VERSION: i64 = 4;

tf::register_ops!(definitions);

fn definitions() -> Vec<OpDef> {
    let call = OpDef::new("XlaCallModule", "(args: Tin) -> (output: Tout)")
        .attrs("version: int; module: string; Sout: shapes; Tout: types; Tin: types; platforms: strings = []")
        .attrs("dim_args_spec: strings = []; function_list: funcs = []; disabled_checks: strings = []")
        .attrs("has_token_input_output: bool = false; use_shardy_partitioner: bool = false");
    vec![call.inlined(Inlining { dispatch, unsupported })]
}

fn is_too_old(op: &Op) -> bool {
    op.int("version") < FIRST_VERSION || !op.text_list("dim_args_spec").is_empty()
}

fn dispatch(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    if is_too_old(op) {
        let version = op.int("version");
        return Err(error!(Unimplemented, "version {version} is not supported; export the model with a newer JAX"));
    }
    let module = bytecode::read(op.raw_text("module"))?;
    let arguments = Vec::from_iter(platform_index(op)?.into_iter().chain(inputs.iter().cloned()));
    let outputs = lowering::call_main(&module, &arguments)?;
    let dtypes = Vec::from_iter(outputs.iter().map(Tensor::dtype));
    ensure!(dtypes == op.dtype_list("Tout"), "the module returns {dtypes:?}, but Tout is {:?}", op.dtype_list("Tout"));
    Ok(outputs)
}

/// A module for several platforms takes the one to run on as its first argument.
fn platform_index(op: &Op) -> Result<Option<Tensor>> {
    let platforms = op.text_list("platforms");
    let index = platforms.iter().position(|platform| platform.eq_ignore_ascii_case(b"cpu")).unwrap_or(0);
    (platforms.len() > 1).then(|| tf::constant(index as i32)).transpose()
}

fn unsupported(op: &Op) -> Vec<String> {
    if is_too_old(op) {
        return vec![format!("XlaCallModule of version {}", op.int("version"))];
    }
    // A module that cannot be read says why when it is called.
    bytecode::read(op.raw_text("module")).map(|module| lowering::unsupported(&module)).unwrap_or_default()
}
