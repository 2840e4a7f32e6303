//! Attention with several heads, over any axes.

use super::fused::Weighing;
use super::projecting::{GivenMasks, gate, project, projecting};
use super::{causal_mask, intersection, query_value_key, with_scores};
use crate::layers::activation::masked_softmax;
use crate::layers::noise::{check_rate, dropout};
use crate::layers::prelude::*;

projecting! {
    /// Attention with several heads. Its inputs are `[query, value]` or `[query, value, key]`, and a [`Call`](crate::Call) can give
    /// `attention_mask`, `use_causal_mask` and `return_attention_scores`.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let x = tf::ones([2, 5, 8], ())?;
    /// let call = Call::new().use_causal_mask(true).return_attention_scores(true);
    /// let (output, scores): (tf::Tensor, tf::Tensor) = MultiHeadAttention::new(3, 4).apply_with([&x, &x], call)?.unpack()?;
    /// assert_eq!(output.shape(), [2, 5, 8]);
    /// assert_eq!(scores.slice(tf::s![0, 0, 1])?.to_vec::<f32>()?, [0.5, 0.5, 0., 0., 0.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    MultiHeadAttention {
        new(num_heads: usize, key_dim: usize)
        options {
            /// The size of each head's values; by default `key_dim`.
            value_dim: usize as some = None,
            /// The sizes that replace the query's last in the output; by default that one.
            output_shape: Vec<usize> as some_into = None,
            /// The axes to attend over; by default all but the batch and the features.
            attention_axes: Vec<i64> as some_into = None,
        }
        state {
            query_dense: Option<AnyLayer>,
            key_dense: Option<AnyLayer>,
            _gate_dense: Option<AnyLayer>,
            value_dense: Option<AnyLayer>,
            output_dense: Option<AnyLayer>,
        }
        harmless ["query_shape", "key_shape", "value_shape", "flash_attention"]
    }
}

impl MultiHeadAttention {
    /// The equations that make scores from keys and queries and outputs from scores and values, and the count of axes
    /// attended over.
    fn equations(&self, query: &TensorShape, context: &CallContext) -> Result<(String, String, usize)> {
        let free = rank_of(query)? - 1;
        let heads = i64::from(context.has(Quirk::AttentionAxesCountHeads));
        let of_query = |axis: &i64| if *axis < -1 { axis + heads } else { *axis };
        let attended = match &self.attention_axes {
            Some(axes) => Axes(axes.iter().map(of_query).collect()).resolved(query)?,
            None => (1..free).collect(),
        };
        ensure!(
            attended.iter().all(|axis| (1..free).contains(axis)),
            "attention_axes must not be the batch, the heads or the features"
        );
        let targets: Vec<char> = ('a'..).take(free).collect();
        let source =
            |axis: usize| if attended.contains(&axis) { targets[axis].to_ascii_uppercase() } else { targets[axis] };
        let (target, source): (String, String) = (targets.iter().collect(), (0..free).map(source).collect());
        let batch: String = (0..free).filter(|axis| !attended.contains(axis)).map(|axis| targets[axis]).collect();
        let rows: String = attended.iter().map(|&axis| targets[axis]).collect();
        let scores = format!("{batch}y{rows}{}", rows.to_uppercase());
        Ok((format!("{source}yz,{target}yz->{scores}"), format!("{scores},{source}yz->{target}yz"), attended.len()))
    }
}

impl Layer for MultiHeadAttention {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        check_rate(self.dropout)?;
        let [query, value, key] =
            query_value_key(context.inputs())?.map(|spec| TensorSpec::new(spec.shape(), context.dtype()));
        let is_usable = |spec: &TensorSpec| spec.shape().rank().is_some_and(|rank| (3..10).contains(&rank));
        ensure!([&query, &value, &key].into_iter().all(is_usable), "each input needs a batch, steps and features");
        let (keys, values) = ([self.num_heads, self.key_dim], [self.num_heads, self.value_dim.unwrap_or(self.key_dim)]);
        self.query_dense = self.projection("query", &query, 1, &keys, context)?;
        self.key_dense = self.projection("key", &key, 1, &keys, context)?;
        if self.use_gate {
            self._gate_dense = self.projection("gate", &query, 1, &values, context)?;
        }
        self.value_dense = self.projection("value", &value, 1, &values, context)?;
        let heads: TensorShape = (1..rank_of(query.shape())?).map(|_| None).chain(values.map(Some)).collect();
        let output = self.output_shape.clone().map_or_else(|| query.shape().dim(-1).map(|size| vec![size]), Ok)?;
        self.output_dense =
            self.projection("attention_output", &TensorSpec::new(heads, context.dtype()), 2, &output, context)?;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [query, value, key] = query_value_key(inputs)?;
        let given = GivenMasks::new([query, value, key], self.sliding_window, context)?;
        let rule = given.rule(self.dropout == 0.0 && query.rank() == Some(3), context)?;
        let weighing = Weighing {
            mask: given.pairs.as_ref(),
            rule,
            key_width: self.key_dim,
            dropout: self.dropout,
            seed: self.seed,
        };
        let projected = [
            project(&self.query_dense, query, context)?,
            project(&self.key_dense, key, context)?,
            project(&self.value_dense, value, context)?,
        ];
        let finish = |heads| {
            let gated = gate(&self._gate_dense, heads, query, context)?;
            with_mask(&project(&self.output_dense, &gated, context)?, given.of_query.as_ref())
        };
        let (score, combine, attended) = self.equations(query.shape(), context)?;
        if attended == 1 && weighing.can_fuse(query, context)? {
            return finish(weighing.fused(projected, context)?).into_tensors();
        }

        let mask = intersection([given.pairs.clone().map(Ok), causal_mask(query, value, context).transpose()])?;
        let [queries, keys, values] = projected;
        let scores = tf::einsum(&score, [keys, (queries * (self.key_dim as f64).powf(-0.5)).eval()?])?;
        let add_heads = |mask: Tensor| {
            (rank_of(mask.shape())?..rank_of(scores.shape())?).try_fold(mask, |mask, _| {
                let before_rows = (2 * attended).min(rank_of(mask.shape())?) as i64;
                tf::expand_dims(mask, -before_rows - 1)
            })
        };
        let (axes, mask) = (Axes((-(attended as i64)..0).collect()), mask.map(add_heads).transpose()?);
        let weights = masked_softmax(&scores, &axes, mask.as_ref(), rule)?;
        let dropped = dropout(&weights, if context.training() { self.dropout } else { 0.0 }, None, self.seed)?;
        with_scores(finish(tf::einsum(&combine, [dropped, values])?)?, weights, context)
    }

    fn parameters(&self) -> &'static [&'static str] {
        &["query", "value", "key"]
    }
}
