//! The layers that start a sequence model, and give it its mask.

use super::prelude::*;

configurable! {
    /// Turns each integer below `input_dim` into a vector of `output_dim` trainable numbers.
    Embedding {
        new(input_dim: usize, output_dim: usize)
        options {
            /// The table's first value; by default uniform within 0.05.
            embeddings_initializer: AnyInitializer as into = "uniform".into(),
            /// A penalty on the table.
            embeddings_regularizer: AnyRegularizer as some_into = None,
            /// What the table is kept to.
            embeddings_constraint: AnyConstraint as some_into = None,
            /// Whether 0 is padding, which later layers skip.
            mask_zero: bool = false,
        }
        state { embeddings: Option<Variable>, }
        harmless ["input_length", "input_dtype"]
    }

    /// Marks the steps whose features all equal `mask_value` for later layers to skip, and zeroes them.
    Masking {
        new()
        options {
            /// The value of padding; by default 0.
            mask_value: f64 = 0.0,
        }
    }
}

impl Embedding {
    /// The table, with a row for each integer.
    ///
    /// # Errors
    /// If the layer is not built.
    pub fn embeddings(&self) -> Result<&Variable> {
        built(&self.embeddings)
    }
}

impl Layer for Embedding {
    configured!();
    dtype_rule!(Untouched);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let rules = Weight::of(&self.embeddings_initializer, &self.embeddings_regularizer, &self.embeddings_constraint);
        self.embeddings = Some(context.add_weight("embeddings", [self.input_dim, self.output_dim], rules)?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let ids = inputs.single()?;
        let ids = if ids.dtype() == DType::Int64 { ids.clone() } else { tf::cast(ids, DType::Int32)? };
        let mask = self.mask_zero.then(|| ids.not_equal(0)).transpose()?;
        with_mask(&self.embeddings()?.sparse_read(ids)?, mask.as_ref()).into_tensors()
    }
}

impl Layer for Masking {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let mask = tf::reduce_any(x.not_equal(tf::cast(self.mask_value, x.dtype())), -1)?;
        with_mask(&tf::where_(aligned_mask(&mask, x), x, tf::zeros((), x.dtype()))?, Some(&mask)).into_tensors()
    }
}
