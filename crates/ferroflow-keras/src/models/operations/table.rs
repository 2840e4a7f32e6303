//! What each operation computes.

use std::f64::consts::{LN_2, LN_10};

use super::arguments::Arguments;
use super::indexing::get_item;
use crate::activations::Activation;
use crate::dialect::Quirk;
use crate::engine::DtypeRule;
use crate::engine::dtypes::as_float;
use crate::engine::notes::with_logits;
use crate::layers::geometry::{aligned_mask, move_axis, rank_of, resolve};
use crate::prelude::*;

pub(super) struct Definition {
    pub class: &'static str,
    /// Its module in `keras.src.ops`, or none if only TensorFlow has it.
    pub module: Option<&'static str>,
    /// Three groups of parameters, divided by `|`: those of a call, those of the config, and TensorFlow's own.
    pub signature: &'static str,
    pub run: fn(&Arguments) -> Result<Tensors>,
}

impl Definition {
    pub(super) fn parameters(&self, group: usize) -> impl Iterator<Item = &'static str> {
        let names = self.signature.split('|').nth(group).unwrap_or_default().split_whitespace();
        names.map(|name| name.trim_start_matches('*'))
    }

    pub(super) fn takes_indices(&self) -> bool {
        self.parameters(0).any(|name| name.ends_with("indices"))
    }

    pub(super) fn is_variadic(&self) -> bool {
        self.signature.starts_with('*')
    }
}

pub(super) fn find(class: &str) -> Result<&'static Definition> {
    let found = DEFINITIONS.iter().find(|definition| definition.class == class);
    found.ok_or_else(|| error!(Unimplemented, "the operation {class} is not supported"))
}

macro_rules! definitions {
    (|$a:ident| $(in $module:expr => { $($($class:ident)|+ $signature:literal $body:expr;)* })*) => {
        &[$($($(Definition {
            class: stringify!($class),
            module: $module,
            signature: $signature,
            run: |$a| $body.into_tensors(),
        },)+)*)*]
    };
}

static DEFINITIONS: &[Definition] = definitions! { |a|
    in Some("numpy") => {
        Absolute | Abs "x" tf::abs(a.x());
        Arccos "x" tf::acos(a.float());
        Arccosh "x" tf::acosh(a.float());
        Arcsin "x" tf::asin(a.float());
        Arcsinh "x" tf::asinh(a.float());
        Arctan "x" tf::atan(a.float());
        Arctanh "x" tf::atanh(a.float());
        Ceil "x" math::ceil(a.float());
        Copy "x" tf::identity(a.x());
        Cos "x" tf::cos(a.float());
        Cosh "x" tf::cosh(a.float());
        Exp "x" tf::exp(a.float());
        Exp2 "x" tf::pow(2, a.float());
        Expm1 "x" math::expm1(a.float());
        Floor "x" tf::floor(a.float());
        Isfinite "x" math::is_finite(a.float());
        Isinf "x" math::is_inf(a.float());
        Isnan "x" math::is_nan(a.float());
        Log "x" math::log(a.float());
        Log10 "x" tf::divide(math::log(a.float()), LN_10);
        Log1p "x" math::log1p(a.float());
        Log2 "x" tf::divide(math::log(a.float()), LN_2);
        LogicalNot "x" tf::logical_not(truth(a.x()));
        Negative "x" tf::negative(a.x());
        Ravel "x" tf::reshape(a.x(), [-1]);
        Reciprocal "x" math::reciprocal(a.float());
        Sign "x" tf::sign(a.x());
        Sin "x" tf::sin(a.float());
        Sinh "x" tf::sinh(a.float());
        Sqrt "x" tf::sqrt(a.float());
        Square "x" tf::square(a.x());
        Tan "x" tf::tan(a.float());
        Tanh "x" tf::tanh(a.float());
        Round "x | decimals" round(a.x()?, a.or("decimals", 0)?);
        Clip "x | x_min x_max" clip(a);
        OnesLike "x | dtype" a.typed("dtype", tf::ones_like(a.x()));
        ZerosLike "x | dtype" a.typed("dtype", tf::zeros_like(a.x()));
        FullLike "x fill_value | dtype" a.typed("dtype", tf::fill(tf::shape(a.x(), ()), a.like("fill_value", &a.x()?)));
        Array "x | dtype" a.typed("dtype", a.x());

        Add "x1 x2" a.pair(|x, y| tf::add(x, y));
        Subtract "x1 x2" a.pair(|x, y| tf::subtract(x, y));
        Multiply "x1 x2" a.pair(|x, y| tf::multiply(x, y));
        Divide | TrueDivide "x1 x2" a.pair(|x, y| if a.keeps_dtypes() { tf::divide(x, y) } else { tf::divide(as_float(x), as_float(y)) });
        DivideNoNan "x1 x2" a.pair(|x, y| math::divide_no_nan(as_float(x), as_float(y)));
        FloorDivide "x1 x2" a.pair(|x, y| floor_divide(a, x, y));
        Mod "x1 x2" a.pair(|x, y| math::floormod(x, y));
        Power "x1 x2" a.pair(|x, y| tf::pow(x, y));
        Maximum "x1 x2" a.pair(|x, y| tf::maximum(x, y));
        Minimum "x1 x2" a.pair(|x, y| tf::minimum(x, y));
        Arctan2 "x1 x2" a.pair(|x, y| tf::atan2(x, y));
        Logaddexp "x1 x2" a.pair(|x, y| tf::add(tf::maximum(x, y), math::softplus(tf::negative(tf::abs(x - y)))));
        Equal "x1 x2" a.pair(|x, y| x.equal(y));
        NotEqual "x1 x2" a.pair(|x, y| x.not_equal(y));
        Greater "x1 x2" a.pair(|x, y| x.greater(y));
        GreaterEqual "x1 x2" a.pair(|x, y| x.greater_equal(y));
        Less "x1 x2" a.pair(|x, y| x.less(y));
        LessEqual "x1 x2" a.pair(|x, y| x.less_equal(y));
        LogicalAnd "x1 x2" a.pair(|x, y| tf::logical_and(truth(x), truth(y)));
        LogicalOr "x1 x2" a.pair(|x, y| tf::logical_or(truth(x), truth(y)));
        LogicalXor "x1 x2" a.pair(|x, y| math::logical_xor(truth(x), truth(y)));
        Where "condition x1 x2" a.pair(|x, y| tf::where_(truth(a.x()), x, y));

        Matmul "x1 x2 | | transpose_a transpose_b adjoint_a adjoint_b" a.pair(|x, y| matmul(a, x, y));
        Dot "x1 x2" a.pair(dot);
        Outer "x1 x2" a.pair(|x, y| tf::multiply(tf::reshape(x, [-1, 1]), tf::reshape(y, [1, -1])));
        Tensordot "x1 x2 | axes" a.pair(|x, y| tf::tensordot(x, y, if a.has("axes") { a.tensor("axes") } else { tf::constant(2) }));
        Einsum "*operands | subscripts" tf::einsum(&a.get::<String>("subscripts")?.replace(' ', ""), a.list()?);

        Sum "x | axis keepdims" tf::reduce_sum(a.widened(), a.reduction()?);
        Prod "x | axis keepdims dtype" tf::reduce_prod(a.typed("dtype", a.widened()), a.reduction()?);
        Mean "x | axis keepdims" tf::reduce_mean(if a.keeps_dtypes() { a.x() } else { a.float() }, a.reduction()?);
        Max | Amax "x | axis keepdims" tf::reduce_max(a.x(), a.reduction()?);
        Min | Amin "x | axis keepdims" tf::reduce_min(a.x(), a.reduction()?);
        Std "x | axis keepdims" math::reduce_std(a.float(), a.reduction()?);
        Var "x | axis keepdims" math::reduce_variance(a.float(), a.reduction()?);
        All "x | axis keepdims" tf::reduce_all(truth(a.x()), a.reduction()?);
        Any "x | axis keepdims" tf::reduce_any(truth(a.x()), a.reduction()?);
        Average "x | axis" tf::reduce_mean(a.float(), a.reduction()?);
        Argmax "x | axis keepdims | output_type" position(a, |x, options| tf::argmax(x, options));
        Argmin "x | axis keepdims | output_type" position(a, |x, options| tf::argmin(x, options));
        Cumsum "x | axis dtype | exclusive reverse" running(a, |x, options| tf::cumsum(x, options));
        Cumprod "x | axis dtype | exclusive reverse" running(a, |x, options| math::cumprod(x, options));
        Sort "x | axis" a.along_last().and_then(|(x, axis)| tf::sort(x, tf::Sort::new().axis(axis)));
        Argsort "x | axis" a.along_last().and_then(|(x, axis)| tf::argsort(x, tf::Sort::new().axis(axis)));

        GetItem "x key" get_item(a);
        Reshape "x | newshape" tf::reshape(a.x(), a.vector("newshape"));
        BroadcastTo "x | shape" tf::broadcast_to(a.x(), a.vector("shape"));
        ExpandDims "x | axis" expand_dims(a.x()?, a.get("axis")?);
        Squeeze "x | axis" tf::squeeze(a.x(), a.or("axis", Vec::<i64>::new())?);
        Transpose "x | axes" transpose(a.x()?, a.get("axes")?);
        Swapaxes "x | axis1 axis2" swap_axes(a.x()?, a.get("axis1")?, a.get("axis2")?);
        Moveaxis "x | source destination" move_axis(&a.x()?, a.get("source")?, a.get("destination")?);
        Flip "x | axis" tf::reverse(a.x(), a.or("axis", all_axes(&a.x()?)?)?);
        Roll "x | shift axis" roll(a);
        Tile "x | repeats" tile(a.x()?, a.vector("repeats")?);
        Repeat "x | repeats axis" a.along().and_then(|(x, axis)| tf::repeat(x, a.tensor("repeats"), axis));
        Pad "x constant_values | pad_width mode" pad(a);
        Concatenate "xs | axis" if a.bound.contains_key("axis") { join(a.list()?, a.get("axis")?) } else { join(a.list()?, Some(0)) };
        Append "x1 x2 | axis" a.pair(|x, y| join(vec![x.clone(), y.clone()], a.get("axis")?));
        Hstack "xs" a.list().and_then(|xs| tf::concat(&xs, i64::from(xs[0].rank() > Some(1))));
        Stack "x | axis" tf::stack(a.list()?, a.or("axis", 0)?);
        Split "x | indices_or_sections axis | sizes" split(a);
        Take "x indices | axis | batch_dims" take(a);
        TakeAlongAxis "x indices | axis" take_along_axis(a);
        Tril "x | k" triangle(a.x()?, a.or("k", 0)?, |offsets, k| offsets.less_equal(k));
        Triu "x | k" triangle(a.x()?, a.or("k", 0)?, |offsets, k| offsets.greater_equal(k));
    }
    in Some("nn") => {
        Relu "x" nn::relu(a.x());
        Relu6 "x" nn::relu6(a.x());
        Sigmoid "x" Activation::Sigmoid.apply(a.x());
        LogSigmoid "x" math::log_sigmoid(a.x());
        Softplus "x" math::softplus(a.x());
        Softsign "x" math::softsign(a.x());
        Silu "x" nn::swish(a.x());
        Selu "x" nn::selu(a.x());
        HardSigmoid "x" Activation::HardSigmoid.apply(a.x());
        HardSilu "x" Activation::HardSwish.apply(a.x());
        HardTanh "x" Activation::HardTanh.apply(a.x());
        LeakyRelu "x | negative_slope" nn::leaky_relu(a.x(), a.or("negative_slope", 0.2)?);
        Elu "x | alpha" elu(a.x()?, a.or("alpha", 1.0)?);
        Gelu "x | approximate" nn::gelu(a.x(), a.or("approximate", true)?);
        Softmax "x | axis" softmax(a);
        LogSoftmax "x | axis" log_softmax(a);
        OneHot "x | num_classes axis dtype | on_value off_value" one_hot(a);
        Normalize "x | axis order epsilon" normalize(a);
        Moments "x | axes keepdims" nn::moments(a.x(), a.reduction()?)?;
        DepthToSpace "x | block_size" tf::depth_to_space(a.x(), a.get("block_size")?, ());
        SpaceToDepth "x | block_size" tf::space_to_depth(a.x(), a.get("block_size")?, ());
    }
    in Some("core") => {
        Cast "x | dtype" a.typed("dtype", a.x());
        ConvertToTensor "x | dtype" a.typed("dtype", a.x());
        StopGradient "x" tf::stop_gradient(a.x());
        Slice "inputs start_indices | shape" tf::slice(a.x(), a.vector("start_indices"), a.vector("shape"));
        Unstack "x | num axis" tf::unstack(a.x(), a.or("axis", 0)?);
    }
    in Some("math") => {
        Erf "x" math::erf(a.float());
        Erfc "x" math::erfc(a.float());
        Rsqrt "x" math::rsqrt(a.float());
        Logsumexp "x | axis keepdims" tf::reduce_logsumexp(a.x(), a.reduction()?);
        TopK "x | k sorted is_stable | index_type" math::top_k(a.x(), a.tensor("k"))?;
    }
    in Some("linalg") => {
        Norm "x | ord axis keepdims" norm(a);
    }
    in Some("image") => {
        Resize "images | size interpolation data_format fill_mode fill_value" resize(a);
    }
    in None => {
        Shape "x | | out_type" a.typed("out_type", tf::shape(a.x(), ()));
        Size "x | | out_type" a.typed("out_type", tf::size(a.x(), ()));
        Range "start | | limit delta dtype" a.typed("dtype", range(a));
        Zeros "shape | | dtype" tf::zeros(a.vector("shape"), a.or("dtype", DType::Float32)?);
        Ones "shape | | dtype" tf::ones(a.vector("shape"), a.or("dtype", DType::Float32)?);
        Fill "dims | | value" tf::fill(a.vector("dims"), a.tensor("value"));
        AddN "inputs" tf::add_n(a.list()?);
        SquaredDifference "x1 x2" a.pair(|x, y| math::squared_difference(x, y));
        MultiplyNoNan "x1 x2" a.pair(|x, y| math::multiply_no_nan(x, y));
        DivV1 "x1 x2" a.pair(|x, y| tf::divide(x, y));
        WhereV1 "condition x1 x2" a.pair(|x, y| tf::where_(aligned_mask(&a.x()?, x), x, y));
        Rint "x" math::rint(a.x());
        GatherNd "params | | indices" tf::gather_nd(a.x(), a.tensor("indices"));
        EnsureShape "x | | shape" tf::ensure_shape(a.x(), a.get::<TensorShape>("shape")?);
        BandPart "x | | num_lower num_upper" tf::linalg::band_part(a.x(), a.tensor("num_lower"), a.tensor("num_upper"));
        MatrixTranspose "x" tf::linalg::matrix_transpose(a.x());
        SequenceMask "lengths | | maxlen dtype" sequence_mask(a);
    }
};

fn truth(x: impl IntoTensor) -> Result<Tensor> {
    tf::cast(x, DType::Bool)
}

/// Flags are added and multiplied as integers.
fn counted(x: Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Bool { tf::cast(x, DType::Int32) } else { Ok(x) }
}

fn all_axes(x: &Tensor) -> Result<Vec<i64>> {
    Ok((0..rank_of(x.shape())? as i64).collect())
}

fn round(x: Tensor, decimals: i32) -> Result<Tensor> {
    let scale = 10f64.powi(decimals);
    match decimals {
        0.. if x.dtype().is_integer() => Ok(x),
        0 => tf::round(x),
        _ => tf::cast(tf::divide(tf::round(as_float(&x)? * scale), scale), x.dtype()),
    }
}

fn floor_divide(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let plain = math::floordiv(x, y)?;
    if !(x.dtype().is_floating() && a.dialect.has(Quirk::ExactFloorDivision)) {
        return Ok(plain);
    }
    let exact = tf::round((x - math::floormod(x, y)?) / y)?;
    tf::where_(math::is_finite(&exact), exact, plain)
}

fn clip(a: &Arguments) -> Result<Tensor> {
    let x = a.x()?;
    tf::clip_by_value(&x, a.like("x_min", &x), a.like("x_max", &x))
}

fn elu(x: Tensor, alpha: f64) -> Result<Tensor> {
    let plain = nn::elu(&x)?;
    if alpha == 1.0 { Ok(plain) } else { tf::where_(x.greater(0), &plain, &plain * alpha) }
}

fn matmul(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.rank() == Some(1) || y.rank() == Some(1) {
        return dot(x, y);
    }
    let is = |name| a.or(name, false);
    let options = tf::linalg::MatMul::new().transpose_a(is("transpose_a")?).transpose_b(is("transpose_b")?);
    tf::matmul(x, y, options.adjoint_a(is("adjoint_a")?).adjoint_b(is("adjoint_b")?))
}

fn dot(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    match (rank_of(x.shape())?, rank_of(y.shape())?) {
        (0, _) | (_, 0) => tf::multiply(x, y),
        (left, right) => tf::tensordot(x, y, [[left - 1], [right.saturating_sub(2)]]),
    }
}

fn position(a: &Arguments, find: fn(&Tensor, tf::Arg) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let found = find(&x, tf::Arg::from(axis).output_type(a.or("output_type", DType::Int32)?));
    match (a.or("keepdims", false)?, a.has("axis")) {
        (false, _) => found,
        (true, true) => tf::expand_dims(found, axis),
        (true, false) => tf::reshape(found, vec![1; rank_of(a.x()?.shape())?]),
    }
}

fn running(a: &Arguments, scan: fn(Tensor, tf::Cumulative) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let options = tf::Cumulative::from(axis).exclusive(a.or("exclusive", false)?).reverse(a.or("reverse", false)?);
    scan(a.typed("dtype", counted(x))?, options)
}

fn softmax(a: &Arguments) -> Result<Tensor> {
    match a.last_or_all_axes()?.0[..] {
        [axis] => with_logits(&nn::softmax(a.float(), axis)?, a.float()?),
        _ => tf::exp(log_softmax(a)),
    }
}

fn log_softmax(a: &Arguments) -> Result<Tensor> {
    let (x, axes) = (a.float()?, a.last_or_all_axes()?);
    match axes.0[..] {
        [axis] => nn::log_softmax(x, axis),
        _ => tf::subtract(&x, tf::reduce_logsumexp(&x, axes.kept())),
    }
}

/// Without an axis the parts are flattened, as in NumPy.
fn join(parts: Vec<Tensor>, axis: Option<i64>) -> Result<Tensor> {
    match axis {
        Some(axis) => tf::concat(parts, axis),
        None => tf::concat(parts.iter().map(|part| tf::reshape(part, [-1])), 0),
    }
}

fn roll(a: &Arguments) -> Result<Tensor> {
    let (x, shifts) = (a.x()?, a.vector("shift")?);
    if !a.has("axis") {
        return tf::reshape(tf::roll(tf::reshape(&x, [-1]), tf::reduce_sum(shifts, ()), 0), tf::shape(&x, ()));
    }
    let axes = a.vector("axis")?;
    tf::roll(x, &shifts + tf::zeros_like(&axes), axes + tf::zeros_like(&shifts))
}

fn expand_dims(x: Tensor, axes: Vec<i64>) -> Result<Tensor> {
    let rank = (rank_of(x.shape())? + axes.len()) as i64;
    let mut axes: Vec<_> = axes.into_iter().map(|axis| if axis < 0 { axis + rank } else { axis }).collect();
    axes.sort_unstable();
    axes.into_iter().try_fold(x, tf::expand_dims)
}

fn transpose(x: Tensor, axes: Option<Vec<i64>>) -> Result<Tensor> {
    let Some(axes) = axes else { return tf::transpose(x, ()) };
    tf::transpose(&x, axes.into_iter().map(|axis| resolve(axis, x.shape())).collect::<Result<Vec<_>>>()?)
}

fn swap_axes(x: Tensor, first: i64, second: i64) -> Result<Tensor> {
    let mut order = all_axes(&x)?;
    order.swap(resolve(first, x.shape())?, resolve(second, x.shape())?);
    tf::transpose(x, order)
}

fn tile(x: Tensor, repeats: Tensor) -> Result<Tensor> {
    let (rank, count) = (rank_of(x.shape())?, repeats.shape().dim(0)?);
    let x = (rank..count).try_fold(x, |x, _| tf::expand_dims(x, 0))?;
    tf::tile(x, if count < rank { tf::concat([tf::constant(vec![1; rank - count])?, repeats], 0)? } else { repeats })
}

fn pad(a: &Arguments) -> Result<Tensor> {
    let (x, mut options) = (a.x()?, tf::Pad::new().mode(a.or("mode", "constant".to_owned())?.to_uppercase()));
    if a.has("constant_values") {
        options = options.constant_values(a.like("constant_values", &x));
    }
    tf::pad(&x, tf::broadcast_to(a.tensor("pad_width"), [rank_of(x.shape())?, 2]), options)
}

fn split(a: &Arguments) -> Result<Tensors> {
    let (x, axis) = (a.x()?, a.or("axis", 0)?);
    if a.has("sizes") {
        return tf::split(x, a.vector("sizes"), axis);
    }
    if a.value("indices_or_sections").is_number() {
        return tf::split(x, a.get::<usize>("indices_or_sections")?, axis);
    }
    let ends: Vec<i64> = a.get("indices_or_sections")?;
    let part = |index: usize| {
        let mut key = vec![tf::Index::from(..); resolve(axis, x.shape())?];
        let start = index.checked_sub(1).map_or(0, |before| ends[before]);
        key.push(ends.get(index).map_or_else(|| (start..).into(), |&end| (start..end).into()));
        x.slice(key)
    };
    (0..=ends.len()).map(part).collect()
}

/// Negative indices count from the end.
fn indices_into(x: &Tensor, axis: i64, a: &Arguments) -> Result<Tensor> {
    let indices = tf::cast(a.tensor("indices"), DType::Int32)?;
    tf::where_(indices.less(0), &indices + tf::shape(x, ())?.slice(s![axis]), &indices)
}

fn take(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let batch_dims = a.or("batch_dims", 0)?;
    // TensorFlow's default axis is the first after the batch axes.
    let axis = if axis == 0 { batch_dims } else { axis };
    tf::gather(&x, indices_into(&x, axis, a), tf::Gather::new().axis(axis).batch_dims(batch_dims))
}

fn take_along_axis(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let (indices, x) = (move_axis(&indices_into(&x, axis, a)?, axis, -1)?, move_axis(&x, axis, -1)?);
    let shape_part = |x: &Tensor, part| tf::shape(x, ())?.slice(part);
    let leading = tf::broadcast_dynamic_shape(shape_part(&x, s![..-1]), shape_part(&indices, s![..-1]))?;
    let spread = |x: &Tensor| tf::broadcast_to(x, tf::concat([leading.clone(), shape_part(x, s![-1..])?], 0));
    let last = rank_of(x.shape())? as i64 - 1;
    move_axis(&tf::gather(spread(&x), spread(&indices), tf::Gather::new().axis(last).batch_dims(last))?, -1, axis)
}

fn triangle(x: Tensor, k: i32, keeps: fn(Tensor, i32) -> Result<Tensor>) -> Result<Tensor> {
    let steps = |axis| tf::range(tf::shape(&x, ())?.slice(s![axis])?);
    tf::where_(keeps(tf::subtract(steps(-1), tf::expand_dims(steps(-2), 1))?, k), &x, tf::zeros_like(&x))
}

fn one_hot(a: &Arguments) -> Result<Tensor> {
    let given =
        ["on_value", "off_value"].into_iter().find(|name| a.has(name)).map(|name| a.tensor(name)).transpose()?;
    let dtype = a.or("dtype", given.map_or(DType::Float32, |value| value.dtype()))?;
    let value = |name, default: i32| tf::cast(if a.has(name) { a.tensor(name) } else { tf::constant(default) }, dtype);
    let options = tf::OneHot::new().on_value(value("on_value", 1)).off_value(value("off_value", 0));
    tf::one_hot(tf::cast(a.x(), DType::Int64), a.tensor("num_classes"), options.axis(a.or("axis", -1)?).dtype(dtype))
}

fn vector_norm(x: Tensor, order: f64, axes: tf::Reduce) -> Result<Tensor> {
    match order {
        1.0 => tf::reduce_sum(tf::abs(x), axes),
        2.0 => math::reduce_euclidean_norm(x, axes),
        _ if order > f32::MAX.into() => tf::reduce_max(tf::abs(x), axes),
        _ if order > 0.0 => tf::pow(tf::reduce_sum(tf::pow(tf::abs(x), order), axes), order.recip()),
        _ => Err(error!(Unimplemented, "a norm of order {order} is not supported")),
    }
}

fn norm(a: &Arguments) -> Result<Tensor> {
    let is_euclidean = !a.has("ord") || matches!(a.value("ord").as_str(), Some("euclidean" | "fro"));
    let axes = a.or("axis", all_axes(&a.x()?)?)?;
    ensure!(is_euclidean || axes.len() == 1, "a matrix norm of order {} is not supported", a.value("ord"));
    vector_norm(a.float()?, if is_euclidean { 2.0 } else { a.get("ord")? }, a.reduction()?)
}

fn normalize(a: &Arguments) -> Result<Tensor> {
    let (x, epsilon) = (a.float()?, a.or("epsilon", crate::backend::epsilon())?);
    let axes = if a.bound.contains_key("axis") { a.reduction()? } else { tf::Reduce::from(-1) }.keepdims(true);
    match a.or("order", 2.0)? {
        2.0 => tf::multiply(&x, math::rsqrt(tf::maximum(tf::reduce_sum(tf::square(&x), axes), epsilon * epsilon))),
        order => tf::divide(&x, tf::maximum(vector_norm(x.clone(), order, axes), epsilon)),
    }
}

fn resize(a: &Arguments) -> Result<Tensor> {
    ensure!(a.value("data_format") != "channels_first", "resizing with channels first is not supported");
    let name = match a.or("interpolation", "bilinear".to_owned())?.as_str() {
        "bilinear" => "ResizeBilinear",
        "nearest" => "ResizeNearestNeighbor",
        "bicubic" => "ResizeBicubic",
        other => return Err(error!(Unimplemented, "resizing by {other:?} is not supported")),
    };
    let x = a.x()?;
    let resized = op(name).input(&x).input(a.vector("size")).attr("half_pixel_centers", true).output()?;
    if resized.dtype() == x.dtype() {
        Ok(resized)
    } else {
        DtypeRule::Resized.cast_output(&resized, x.dtype(), a.dialect)
    }
}

fn range(a: &Arguments) -> Result<Tensor> {
    let (zero, one) = (0.into(), 1.into());
    let (start, limit) = if a.has("limit") { (a.value("start"), a.value("limit")) } else { (&zero, a.value("start")) };
    op("Range").inputs(a.promoted(&[start, limit, if a.has("delta") { a.value("delta") } else { &one }])?).output()
}

fn sequence_mask(a: &Arguments) -> Result<Tensor> {
    let options = tf::SequenceMask::new().dtype(a.or("dtype", DType::Bool)?);
    tf::sequence_mask(a.x(), if a.has("maxlen") { options.maxlen(a.tensor("maxlen")) } else { options })
}
