//! A plain op between the layers of a functional model.

use tf::internal::Op;

use crate::engine::dtype_rule;
use crate::prelude::*;
use crate::{CallContext, Layer};

#[derive(Module)]
pub(crate) struct OpLayer {
    #[module(skip)]
    pub op: Op,
}

impl Layer for OpLayer {
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let mut outputs = self.op.apply(inputs)?;
        Ok(if outputs.len() == 1 { outputs.remove(0).into() } else { outputs.into() })
    }

    fn class_name(&self) -> String {
        self.op.name().trim_end_matches("V2").to_owned()
    }

    fn is_operation(&self) -> bool {
        true
    }
}
