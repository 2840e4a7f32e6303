//! Attention in which several heads of queries share one of keys and values.

use super::fused::Weighing;
use super::projecting::{GivenMasks, gate, project, projecting};
use super::{causal_mask, intersection, query_value_key, with_scores};
use crate::layers::activation::masked_softmax;
use crate::layers::noise::{check_rate, dropout};
use crate::layers::prelude::*;

projecting! {
    /// Attention over sequences in which each group of query heads shares one head of keys and values. It is called as
    /// [`MultiHeadAttention`](super::MultiHeadAttention) is.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let (x, call) = (tf::ones([2, 5, 8], ())?, Call::new().use_causal_mask(true));
    /// assert_eq!(GroupQueryAttention::new(4, 6, 2).apply_with([&x, &x], call)?.shape()?, [2, 5, 8]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    GroupedQueryAttention {
        new(head_dim: usize, num_query_heads: usize, num_key_value_heads: usize)
        options {}
        // Keras's files have these names, and its weights this order.
        state {
            _query_dense: Option<AnyLayer>,
            _key_dense: Option<AnyLayer>,
            _gate_dense: Option<AnyLayer>,
            _value_dense: Option<AnyLayer>,
            _output_dense: Option<AnyLayer>,
        }
        harmless ["flash_attention"]
    }
}

/// The name under which Keras exports [`GroupedQueryAttention`].
pub type GroupQueryAttention = GroupedQueryAttention;

impl GroupedQueryAttention {
    /// Gives each query head its group's keys or values.
    fn shared_heads(&self, projected: Tensor) -> Result<Tensor> {
        let group_size = self.num_query_heads / self.num_key_value_heads;
        let groups = Vec::from_iter((0..self.num_query_heads).map(|head| (head / group_size) as i64));
        tf::gather(projected, groups, 2)
    }
}

impl Layer for GroupedQueryAttention {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        check_rate(self.dropout)?;
        let (heads, groups) = (self.num_query_heads, self.num_key_value_heads);
        ensure!(
            heads > 0 && heads.checked_rem(groups) == Some(0),
            "num_query_heads must be a multiple of num_key_value_heads, but they are {heads} and {groups}"
        );
        let specs = query_value_key(context.inputs())?.map(|spec| TensorSpec::new(spec.shape(), context.dtype()));
        let are_sequences = specs.iter().all(|spec| spec.shape().rank() == Some(3));
        ensure!(are_sequences, "each input needs a batch, one axis of steps and features");
        let [query, value, key] = specs;
        self._query_dense = self.projection("query", &query, 1, &[heads, self.head_dim], context)?;
        self._key_dense = self.projection("key", &key, 1, &[groups, self.head_dim], context)?;
        if self.use_gate {
            self._gate_dense = self.projection("gate", &query, 1, &[heads, self.head_dim], context)?;
        }
        self._value_dense = self.projection("value", &value, 1, &[groups, self.head_dim], context)?;
        let gathered = TensorShape::from_iter([None, None, Some(heads), Some(self.head_dim)]);
        let gathered = TensorSpec::new(gathered, context.dtype());
        self._output_dense = self.projection("attention_output", &gathered, 2, &[query.shape().dim(-1)?], context)?;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [query, value, key] = query_value_key(inputs)?;
        let given = GivenMasks::new([query, value, key], self.sliding_window, context)?;
        let rule = given.rule(self.dropout == 0.0, context)?;
        let weighing = Weighing {
            mask: given.pairs.as_ref(),
            rule,
            key_width: self.head_dim,
            dropout: self.dropout,
            seed: self.seed,
        };
        let projected = [
            project(&self._query_dense, query, context)?,
            project(&self._key_dense, key, context)?,
            project(&self._value_dense, value, context)?,
        ];
        let finish = |gathered| {
            let gated = gate(&self._gate_dense, gathered, query, context)?;
            with_mask(&project(&self._output_dense, &gated, context)?, given.of_query.as_ref())
        };
        if weighing.can_fuse(query, context)? {
            return finish(weighing.fused(projected, context)?).into_tensors();
        }

        let add_heads = |mask: Tensor| if mask.rank() == Some(3) { tf::expand_dims(mask, 1) } else { Ok(mask) };
        let masks = [given.pairs.clone(), causal_mask(query, value, context)?];
        let mask = intersection(masks.map(|mask| mask.map(add_heads)))?;
        let [queries, keys, values] = projected;
        let queries = (queries * (self.head_dim as f64).powf(-0.5)).eval()?;
        let scores = tf::einsum("bqhd,bkhd->bhqk", [queries, self.shared_heads(keys)?])?;
        let weights = masked_softmax(&scores, &(-1).into(), mask.as_ref(), rule)?;
        let dropped = dropout(&weights, if context.training() { self.dropout } else { 0.0 }, None, self.seed)?;
        let gathered = tf::einsum("bhqk,bkhd->bqhd", [dropped, self.shared_heads(values)?])?;
        with_scores(finish(gathered)?, weights, context)
    }

    fn parameters(&self) -> &'static [&'static str] {
        &["query", "value", "key"]
    }
}
