//! The layers that start a sequence model, and give it its mask.

use super::dense::{float_weight, project, quantizable};
use super::lora::{Adapter, adaptable, adapted, add_declared_adapter};
use super::prelude::*;
use crate::quantizers::{Geometry, QuantizationConfig, QuantizedWeight};

/// [`configurable!`], with the options, state and methods of a table of vectors added.
macro_rules! with_table {
    ($(#[$doc:meta])* $name:ident { options { $($options:tt)* } state { $($state:tt)* } $(after_codes { $($later:tt)* })? }) => {
        configurable! {
            $(#[$doc])*
            $name {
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
                    /// Builds the layer with [LoRA](crate::AnyLayer::enable_lora) of this rank.
                    lora_rank: usize as some = None,
                    /// See [`Lora::lora_alpha`](super::Lora::lora_alpha).
                    lora_alpha: f64 as some = None,
                    $($options)*
                }
                state {
                    embeddings: Option<Variable>,
                    $($state)*
                    adapter: Option<Adapter>,
                    quantized: Option<QuantizedWeight>,
                    $($($later)*)?
                }
                harmless ["input_length", "input_dtype"]
            }
        }

        impl $name {
            /// The table, with a row for each integer, and without what LoRA adds to it.
            ///
            /// # Errors
            /// If the layer is not built, or is quantised.
            pub fn embeddings(&self) -> Result<&Variable> {
                float_weight(self, &self.embeddings)
            }

            fn add_table(&mut self, context: &BuildContext) -> Result<()> {
                let rules = Weight::of(&self.embeddings_initializer, &self.embeddings_regularizer, &self.embeddings_constraint);
                self.embeddings = Some(context.add_weight("embeddings", [self.input_dim, self.output_dim], rules)?);
                let (rank, alpha) = (self.lora_rank, self.lora_alpha);
                add_declared_adapter(self, rank, alpha, context)
            }

            fn quantize_table(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
                let table = QuantizedWeight::new("embeddings", self.embeddings()?, Geometry::Table, config, context)?;
                (self.quantized, self.embeddings) = (Some(table), None);
                Ok(())
            }

            fn look_up(&self, ids: &Tensor, context: &CallContext) -> Result<Tensor> {
                let ids = if ids.dtype() == DType::Int64 { ids.clone() } else { tf::cast(ids, DType::Int32)? };
                let mask = self.mask_zero.then(|| ids.not_equal(0)).transpose()?;
                let mut rows = match &self.quantized {
                    Some(table) => tf::cast(table.rows(&ids), context.compute_dtype())?,
                    None => self.embeddings()?.sparse_read(&ids)?,
                };
                if let Some(adapter) = &self.adapter {
                    rows = tf::add(adapter.change_of_rows(&ids), rows)?;
                }
                with_mask(&rows, mask.as_ref())
            }
        }
    };
}

with_table! {
    /// Turns each integer below `input_dim` into a vector of `output_dim` trainable numbers.
    Embedding { options {} state {} }
}

with_table! {
    /// An [`Embedding`] that also turns vectors into a score for each integer, in a call with
    /// `Call::new().value("reverse", true)`.
    ReversibleEmbedding {
        options {
            /// Whether both directions use one table, as they do by default.
            tie_weights: bool = true,
            /// The dtype in which the scores are computed; by default the table's, or once that is
            /// quantised the layer's compute dtype.
            reverse_dtype: DType as some = None,
            /// Squeezes the scores to within this, by a hyperbolic tangent.
            logit_soft_cap: f64 as some = None,
        }
        state { reverse_embeddings: Option<Variable>, }
        after_codes { quantized_reverse: Option<QuantizedWeight>, }
    }
}

configurable! {
    /// Marks the steps whose features all equal `mask_value` for later layers to skip, and zeroes them.
    Masking {
        new()
        options {
            /// The value of padding; by default 0.
            mask_value: f64 = 0.0,
        }
    }
}

impl Layer for Embedding {
    configured!();
    ragged_rule!(EachStep);
    dtype_rule!(Untouched);
    adaptable!(embeddings, embeddings_initializer, embeddings_regularizer, embeddings_constraint);
    quantizable!();

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.add_table(context)
    }

    fn quantize_weights(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
        self.quantize_table(config, context)
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.look_up(inputs.single()?, context).into_tensors()
    }
}

impl ReversibleEmbedding {
    fn float_scores(&self, vectors: &Tensor) -> Result<Tensor> {
        let kernel = match &self.reverse_embeddings {
            Some(own) => own.read_value(),
            None => tf::transpose(adapted(self.embeddings()?, self.adapter.as_ref()), ()),
        };
        project(vectors, &tf::cast(kernel, vectors.dtype())?, None)
    }

    fn quantized_scores(&self, vectors: &Tensor, table: &QuantizedWeight) -> Result<Tensor> {
        let scores = tf::cast(table.multiply(vectors), vectors.dtype());
        let Some(adapter) = self.adapter.as_ref().filter(|_| self.tie_weights) else { return scores };
        let [a, b] = adapter.scaled_factors(vectors.dtype())?.map(|factor| tf::transpose(factor, ()));
        tf::add(scores, project(&project(vectors, &b?, None)?, &a?, None))
    }

    fn scores(&self, vectors: &Tensor, context: &CallContext) -> Result<Tensor> {
        let own_dtype = self.embeddings.as_ref().map_or(context.compute_dtype(), Variable::dtype);
        let vectors = tf::cast(vectors, self.reverse_dtype.unwrap_or(own_dtype))?;
        let scores = match self.quantized_reverse.as_ref().or(self.quantized.as_ref()) {
            Some(table) => self.quantized_scores(&vectors, table)?,
            // As in Keras, mixed precision does not narrow the table for this product.
            None => tf::internal::autocast(None, || self.float_scores(&vectors))?,
        };
        self.logit_soft_cap.into_iter().try_fold(scores, |scores, cap| (tf::tanh(scores / cap)? * cap).eval())
    }
}

impl Layer for ReversibleEmbedding {
    configured!();
    ragged_rule!(EachStep);
    dtype_rule!(Untouched);
    adaptable!(embeddings, embeddings_initializer, embeddings_regularizer, embeddings_constraint);
    quantizable!();

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.add_table(context)?;
        let (shape, first) = ([self.output_dim, self.input_dim], self.embeddings_initializer.clone());
        self.reverse_embeddings =
            (!self.tie_weights).then(|| context.add_weight("reverse_embeddings", shape, first)).transpose()?;
        Ok(())
    }

    fn quantize_weights(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
        let quantize =
            |own| QuantizedWeight::new("reverse_embeddings", own, Geometry::TransposedTable, config, context);
        let reverse = self.reverse_embeddings.as_ref().map(quantize).transpose()?;
        self.quantize_table(config, context)?;
        (self.quantized_reverse, self.reverse_embeddings) = (reverse, None);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let (x, is_reversed) = (inputs.single()?, context.value("reverse")?.unwrap_or(false));
        if is_reversed { self.scores(x, context) } else { self.look_up(x, context) }.into_tensors()
    }
}

impl Layer for Masking {
    configured!();
    ragged_rule!(|_, x| RaggedRule::along_last(x));

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let mask = tf::reduce_any(x.not_equal(tf::cast(self.mask_value, x.dtype())), -1)?;
        with_mask(&tf::where_(aligned_mask(&mask, x), x, tf::zeros((), x.dtype()))?, Some(&mask)).into_tensors()
    }
}
