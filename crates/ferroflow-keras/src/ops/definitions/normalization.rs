//! Normalisations, and attention.

use super::linalg::vector_norm;
use super::prelude::*;
use crate::backend::epsilon;
use crate::layers::Axes;

definitions! { |a|
    in Some("nn") => {
        Normalize "x | axis order epsilon" normalize(a);
        Moments "x | axes keepdims synchronized" nn::moments(a.float(), a.reduction()?)?;
        BatchNorm "x mean variance offset scale | axis epsilon" batch_norm(a);
        RMSNorm "x scale | axis epsilon" in_full_precision(a, rms_norm);
        LayerNorm "x gamma beta | axis epsilon rms_scaling" in_full_precision(a, layer_norm);
        // Only JAX on a TPU heeds the cap. Keras on TensorFlow loads such a model, and leaves its scores as they are.
        DotProductAttention "query key value bias mask scale | is_causal flash_attention attn_logits_soft_cap" attention(a);
    }
}

fn normalize(a: &Arguments) -> Result<Tensor> {
    let (x, epsilon) = (a.float()?, a.or("epsilon", epsilon())?);
    let axes = if a.mentions("axis") { a.reduction()? } else { tf::Reduce::from(-1) }.keepdims(true);
    match a.or("order", 2.0)? {
        2.0 => tf::multiply(&x, math::rsqrt(tf::maximum(tf::reduce_sum(tf::square(&x), axes), epsilon * epsilon))),
        order => tf::divide(&x, tf::maximum(vector_norm(x.clone(), order, axes), epsilon)),
    }
}

/// An optional argument with a value for each place along the `axes` of `x`, in a shape that broadcasts to `x`.
fn along_axes(a: &Arguments, name: &str, x: &Tensor, axes: &Axes) -> Result<Option<Tensor>> {
    let Some(values) = a.has(name).then(|| a.like(name, x)).transpose()? else { return Ok(None) };
    let (axes, rank) = (axes.resolved(x.shape())?, rank_of(x.shape())?);
    if values.rank() == Some(rank) || axes == [rank - 1] {
        return Ok(Some(values));
    }
    let sizes = (0..rank).map(|axis| if axes.contains(&axis) { size_of(x, axis as i64) } else { size(1) });
    tf::reshape(values, tf::stack(sizes, 0)).map(Some)
}

/// `x * scale + offset`, as far as those are given.
fn scaled(x: Result<Tensor>, scale: Option<Tensor>, offset: Option<Tensor>) -> Result<Tensor> {
    offset.into_iter().fold(scale.into_iter().fold(x, tf::multiply), tf::add)
}

fn batch_norm(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = (a.float()?, a.last_or_all_axes()?);
    let given = |name| along_axes(a, name, &x, &axis);
    let (Some(mean), Some(variance)) = (given("mean")?, given("variance")?) else {
        bail!("it needs a mean and a variance");
    };
    let gain = scaled(math::rsqrt(variance + a.or("epsilon", 1e-3)?), given("scale")?, None)?;
    let shift = scaled(tf::negative(mean * &gain), None, given("offset")?)?;
    (&x * gain + shift).eval()
}

/// Runs `norm` in float32 at least.
fn in_full_precision(a: &Arguments, norm: fn(&Arguments, &Tensor, &Axes) -> Result<Tensor>) -> Result<Tensor> {
    let x = a.x()?;
    let wide = if x.dtype() == DType::Float64 { x.clone() } else { tf::cast(&x, DType::Float32)? };
    tf::cast(norm(a, &wide, &a.last_or_all_axes()?), x.dtype())
}

fn rms_norm(a: &Arguments, x: &Tensor, axes: &Axes) -> Result<Tensor> {
    let inverse = math::rsqrt(tf::reduce_mean(tf::square(x), axes.kept())? + a.or("epsilon", epsilon())?)?;
    scaled(tf::multiply(x, inverse), a.has("scale").then(|| a.like("scale", x)).transpose()?, None)
}

fn layer_norm(a: &Arguments, x: &Tensor, axes: &Axes) -> Result<Tensor> {
    let (mean, variance) = nn::moments(x, axes.kept())?;
    let inverse = math::rsqrt(variance + a.or("epsilon", epsilon())?)?;
    let gamma = along_axes(a, "gamma", x, axes)?;
    if a.or("rms_scaling", false)? {
        return scaled(tf::multiply(x, inverse), gamma, None);
    }
    scaled(((x - mean) * inverse).eval(), gamma, along_axes(a, "beta", x, axes)?)
}

/// The operands are `[batch, positions, heads, width]`. It is spelled so that the compiler fuses it.
fn attention(a: &Arguments) -> Result<Tensor> {
    const MASKED_SCORE: f64 = -0.7 * 3.38953e38;
    let [query, key, value]: [Tensor; 3] =
        Tensors::from(a.promoted(&[a.value("query"), a.value("key"), a.value("value")])?).unpack()?;
    ensure!(query.rank() == Some(4), "the query must have rank 4, not shape {}", query.shape());
    let for_each_head = |x: Tensor| match query.shape().get(2).zip(x.shape().get(2)) {
        Some((heads, groups)) if heads > groups && groups > 0 => tf::repeat(x, size(heads / groups), 2),
        _ => Ok(x),
    };
    let products = tf::einsum("btnh,bsnh->bnts", [query.clone(), for_each_head(key)?])?;
    let mut scores = if products.dtype().size() < 4 { tf::cast(products, DType::Float32)? } else { products };
    let usual_scale = || math::rsqrt(tf::cast(size_of(&query, -1), scores.dtype()));
    scores = tf::multiply(&scores, if a.has("scale") { a.like("scale", &scores) } else { usual_scale() })?;
    if a.has("bias") {
        scores = tf::add(&scores, a.like("bias", &scores))?;
    }

    let earlier = || tf::range(size_of(&scores, 3)?)?.less_equal(tf::expand_dims(tf::range(size_of(&scores, 2)?), 1));
    let masks = [a.has("mask").then(|| truth(a.tensor("mask"))), a.or("is_causal", false)?.then(earlier)];
    if let Some(mask) = masks.into_iter().flatten().reduce(tf::logical_and) {
        scores = tf::where_(mask, scores, MASKED_SCORE)?;
    }
    tf::einsum("bnts,bsnh->btnh", [tf::cast(nn::softmax(scores, ()), query.dtype())?, for_each_head(value)?])
}
