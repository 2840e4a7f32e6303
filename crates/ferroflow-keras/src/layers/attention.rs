//! Attention layers.

use super::EinsumDense;
use super::activation::{MaskRule, masked_softmax};
use super::noise::{check_rate, dropout};
use super::prelude::*;

named_enum! {
    /// How [`Attention`] scores a query against a key.
    ScoreMode "score_mode" {
        /// By their dot product.
        Dot = "dot",
        /// By the summed hyperbolic tangent of their sum.
        Concat = "concat",
    }
}

configurable! {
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
            /// The dropout rate of the attention weights.
            dropout: f64 = 0.0,
            /// Whether the projections have biases, as they do by default.
            use_bias: bool = true,
            /// The sizes that replace the query's last in the output; by default that one.
            output_shape: Vec<usize> as some_into = None,
            /// The axes to attend over; by default all but the batch and the features.
            attention_axes: Vec<i64> as some_into = None,
            /// The kernels' first value; by default Glorot's uniform.
            kernel_initializer: AnyInitializer as into = "glorot_uniform".into(),
            /// The biases' first value; by default zeros.
            bias_initializer: AnyInitializer as into = "zeros".into(),
            /// A penalty on the kernels.
            kernel_regularizer: AnyRegularizer as some_into = None,
            /// A penalty on the biases.
            bias_regularizer: AnyRegularizer as some_into = None,
            /// What the kernels are kept to.
            kernel_constraint: AnyConstraint as some_into = None,
            /// What the biases are kept to.
            bias_constraint: AnyConstraint as some_into = None,
            /// A seed for the dropout.
            seed: u64 as some = None,
        }
        state {
            query_dense: Option<AnyLayer>,
            key_dense: Option<AnyLayer>,
            value_dense: Option<AnyLayer>,
            output_dense: Option<AnyLayer>,
        }
        harmless ["query_shape", "key_shape", "value_shape", "flash_attention"]
    }

    /// Luong's attention over `[query, value]` or `[query, value, key]`. A [`Call`](crate::Call) can give `use_causal_mask` and
    /// `return_attention_scores`.
    Attention {
        new()
        options {
            /// Whether the scores have a learned scale.
            use_scale: bool = false,
            /// By default the dot product.
            score_mode: ScoreMode as into = ScoreMode::Dot,
            /// The dropout rate of the attention weights.
            dropout: f64 = 0.0,
            /// A seed for the dropout.
            seed: u64 as some = None,
        }
        state { scale: Option<Variable>, concat_score_weight: Option<Variable>, }
    }

    /// Bahdanau's attention, which is called as [`Attention`] is.
    AdditiveAttention {
        new()
        options {
            /// Whether each feature has a learned scale, as it does by default.
            use_scale: bool = true,
            /// The dropout rate of the attention weights.
            dropout: f64 = 0.0,
            /// A seed for the dropout.
            seed: u64 as some = None,
        }
        state { scale: Option<Variable>, }
    }
}

fn query_value_key<T>(inputs: &[T]) -> Result<[&T; 3]> {
    match inputs {
        [query, value] => Ok([query, value, value]),
        [query, value, key] => Ok([query, value, key]),
        _ => bail!("expected the inputs [query, value] or [query, value, key], but got {}", inputs.len()),
    }
}

/// A `[1, queries, values]` mask that hides later steps, if the call asks for one.
fn causal_mask(query: &Tensor, value: &Tensor, context: &CallContext) -> Result<Option<Tensor>> {
    let steps = |x| tf::range(size_of(x, 1)?);
    let mask = || tf::greater_equal(tf::reshape(steps(query), [1, -1, 1]), steps(value));
    context.value("use_causal_mask")?.unwrap_or(false).then(mask).transpose()
}

fn intersection(masks: impl IntoIterator<Item = Option<Result<Tensor>>>) -> Result<Option<Tensor>> {
    masks.into_iter().flatten().reduce(tf::logical_and).transpose()
}

fn with_scores(output: Tensor, scores: Tensor, context: &CallContext) -> Result<Tensors> {
    Ok(if context.value("return_attention_scores")?.unwrap_or(false) { [output, scores].into() } else { output.into() })
}

/// `count` letters for an equation's axes.
fn letters(first: char, count: usize) -> String {
    (first..).take(count).collect()
}

impl MultiHeadAttention {
    /// A built layer that turns the last `from` axes of an input of `shape` into axes of the sizes `to`.
    fn projection(&self, name: &str, input: &TensorSpec, from: usize, to: &[usize]) -> Result<Option<AnyLayer>> {
        let (kept, summed, made) =
            (letters('a', rank_of(input.shape())? - from), letters('n', from), letters('p', to.len()));
        let sizes: TensorShape = (1..kept.len()).map(|_| None).chain(to.iter().copied().map(Some)).collect();
        let dense = EinsumDense {
            bias_axes: self.use_bias.then(|| made.clone()),
            kernel_initializer: self.kernel_initializer.clone(),
            bias_initializer: self.bias_initializer.clone(),
            kernel_regularizer: self.kernel_regularizer.clone(),
            bias_regularizer: self.bias_regularizer.clone(),
            kernel_constraint: self.kernel_constraint.clone(),
            bias_constraint: self.bias_constraint.clone(),
            ..EinsumDense::new(format!("{kept}{summed},{summed}{made}->{kept}{made}"), sizes)
        };
        let dense = dense.name(name).dtype(input.dtype());
        dense.build_once([input])?;
        Ok(Some(dense.into()))
    }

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
        self.query_dense = self.projection("query", &query, 1, &keys)?;
        self.key_dense = self.projection("key", &key, 1, &keys)?;
        self.value_dense = self.projection("value", &value, 1, &values)?;
        let heads: TensorShape = (1..rank_of(query.shape())?).map(|_| None).chain(values.map(Some)).collect();
        let output = self.output_shape.clone().map_or_else(|| query.shape().dim(-1).map(|size| vec![size]), Ok)?;
        self.output_dense =
            self.projection("attention_output", &TensorSpec::new(heads, context.dtype()), 2, &output)?;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [query, value, key] = query_value_key(inputs)?;
        let given =
            |name, input| Result::<_>::Ok(context.tensors(name)?.and_then(|mask| mask.first()).or(mask_of(input)));
        let spread = |mask: Option<&Tensor>, axis| mask.map(|mask| tf::expand_dims(tf::cast(mask, DType::Bool), axis));
        let query_mask = given("query_mask", query)?;
        let padding_mask = intersection([
            spread(query_mask, -1),
            spread(given("value_mask", value)?, -2),
            spread(given("key_mask", key)?, -2),
            context.tensors("attention_mask")?.map(|mask| tf::cast(mask, DType::Bool)),
        ])?;
        let is_plain =
            self.dropout == 0.0 && query.rank() == Some(3) && context.value("return_attention_scores")? != Some(true);
        let uses_softmax_layer = !(is_plain && context.has(Quirk::FastAttention));
        // A causal mask alone leaves each step something to attend to.
        let rule = if padding_mask.is_some() && uses_softmax_layer {
            MaskRule::of_softmax(context)
        } else {
            MaskRule::default()
        };
        let mask = intersection([padding_mask.map(Ok), causal_mask(query, value, context).transpose()])?;

        let (score, combine, attended) = self.equations(query.shape(), context)?;
        let project = |dense, x: &Tensor| built::<AnyLayer>(dense)?.call(x, context)?.into_tensor();
        let queries = (project(&self.query_dense, query)? * (self.key_dim as f64).powf(-0.5)).eval()?;
        let scores = tf::einsum(&score, [project(&self.key_dense, key)?, queries])?;
        let add_heads = |mask: Tensor| {
            (rank_of(mask.shape())?..rank_of(scores.shape())?).try_fold(mask, |mask, _| {
                let before_rows = (2 * attended).min(rank_of(mask.shape())?) as i64;
                tf::expand_dims(mask, -before_rows - 1)
            })
        };
        let (axes, mask) = (Axes((-(attended as i64)..0).collect()), mask.map(add_heads).transpose()?);
        let weights = masked_softmax(&scores, &axes, mask.as_ref(), rule)?;
        let dropped = dropout(&weights, if context.training() { self.dropout } else { 0.0 }, None, self.seed)?;
        let heads = tf::einsum(&combine, [dropped, project(&self.value_dense, value)?])?;
        with_scores(with_mask(&project(&self.output_dense, &heads)?, query_mask)?, weights, context)
    }

    fn parameters(&self) -> &'static [&'static str] {
        &["query", "value", "key"]
    }
}

/// The values weighted by the softmax of `scores`.
fn attend(inputs: &Tensors, scores: Tensor, rate: f64, seed: Option<u64>, context: &CallContext) -> Result<Tensors> {
    let [query, value, _] = query_value_key(inputs)?;
    let visible =
        [mask_of(value).map(|mask| tf::expand_dims(mask, -2)), causal_mask(query, value, context).transpose()];
    // Under the query's own mask, a step with nothing to attend to gives zeros anyway.
    let is_hidden = query.id() == value.id() && context.value("return_attention_scores")? != Some(true);
    let rule = MaskRule {
        lowers_scores: context.training() && context.has(Quirk::AttentionLowersMaskedScores),
        zeroes_weights: mask_of(value).is_some() && !is_hidden && context.has(Quirk::AttentionZeroesMaskedWeights),
    };
    let weights = masked_softmax(&scores, &(-1).into(), intersection(visible)?.as_ref(), rule)?;
    let weights = dropout(&weights, if context.training() { rate } else { 0.0 }, None, seed)?;
    let keep = |output, mask| tf::where_(tf::expand_dims(mask, -1), output, 0);
    let output = mask_of(query).into_iter().try_fold(weights.matmul(value)?, keep)?;
    with_scores(with_mask(&output, mask_of(query))?, weights, context)
}

/// The sum of every query with every key.
fn pair_sums(inputs: &Tensors) -> Result<Tensor> {
    let [query, _, key] = query_value_key(inputs)?;
    tf::add(tf::expand_dims(query, -2), tf::expand_dims(key, -3))
}

impl Layer for Attention {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let scalar = |name, is_used: bool| is_used.then(|| context.add_weight(name, (), "ones")).transpose();
        self.scale = scalar("scale", self.use_scale)?;
        self.concat_score_weight = scalar("concat_score_weight", self.score_mode == ScoreMode::Concat)?;
        check_rate(self.dropout)
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [query, _, key] = query_value_key(inputs)?;
        let scaled = |x| self.scale.iter().fold(x, tf::multiply);
        let scores = match &self.concat_score_weight {
            Some(weight) => tf::multiply(weight, tf::reduce_sum(tf::tanh(scaled(pair_sums(inputs))), -1)),
            None => scaled(tf::matmul(query, key, tf::linalg::MatMul::new().transpose_b(true))),
        };
        attend(inputs, scores?, self.dropout, self.seed, context)
    }
}

impl Layer for AdditiveAttention {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let features = query_value_key(context.inputs())?[0].shape().dim(-1)?;
        self.scale = self.use_scale.then(|| context.add_weight("scale", [features], ())).transpose()?;
        check_rate(self.dropout)
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let scores = tf::reduce_sum(self.scale.iter().fold(tf::tanh(pair_sums(inputs)), tf::multiply), -1)?;
        attend(inputs, scores, self.dropout, self.seed, context)
    }
}
