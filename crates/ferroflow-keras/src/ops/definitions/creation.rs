//! Operations that make a tensor of a given shape or range.

use super::prelude::*;
use super::tensorflow::range;
use crate::backend::floatx;
use crate::engine::dtypes::as_float;

definitions! { |a|
    in Some("numpy") => {
        OnesLike "x | dtype" a.typed("dtype", tf::ones_like(a.x()));
        ZerosLike | EmptyLike "x | dtype" a.typed("dtype", tf::zeros_like(a.x()));
        FullLike "x fill_value | dtype" filled(a, tf::shape(a.x(), ())?, a.x()?.dtype());
        Full "fill_value | shape dtype" filled(a, a.vector("shape")?, floatx());
        Array "x | dtype" a.typed("dtype", a.x());
        Arange "start stop step | dtype" a.typed("dtype", range(a, "stop", "step"));
        Linspace "start stop | num endpoint retstep dtype axis" linspace(a);
        Logspace "start stop | num endpoint base dtype axis" logspace(a);
        Geomspace "start stop | num endpoint dtype axis" a.typed("dtype", a.float_pair(|x, y| geometric(a, x, y)));
        Meshgrid "*x | indexing" tf::meshgrid(a.list()?, tf::Meshgrid::new().indexing(a.text("indexing", "xy")?));
        Vander "x | N increasing" vandermonde(a);
    }
    in Some("nn") => {
        OneHot "x | num_classes axis dtype | on_value off_value" one_hot(a);
        MultiHot "inputs | num_classes axis dtype" multi_hot(a);
    }
}

fn filled(a: &Arguments, shape: Tensor, usual: DType) -> Result<Tensor> {
    tf::broadcast_to(a.cast("fill_value", a.or("dtype", usual)?), shape)
}

/// `num` evenly spaced values along the `axis`, and the step between them.
fn spaced(a: &Arguments, start: &Tensor, stop: &Tensor) -> Result<(Tensor, Tensor)> {
    let count: usize = a.or("num", 50)?;
    let intervals = if a.or("endpoint", true)? { count.saturating_sub(1) } else { count };
    let step = ((stop - start) / intervals.max(1)).eval()?;
    let last = if intervals < count { stop.clone() } else { tf::subtract(stop, &step)? };
    let values = move_axis(&tf::linspace(start + tf::zeros_like(stop), last, count)?, 0, a.or("axis", 0)?)?;
    Ok((values, if intervals == 0 { tf::cast(f64::NAN, step.dtype())? } else { step }))
}

fn linspace(a: &Arguments) -> Result<Tensors> {
    let [start, stop] = a.two()?;
    let (mut values, step) = spaced(a, &as_float(&start)?, &as_float(&stop)?)?;
    if a.get::<Option<DType>>("dtype")?.is_some_and(DType::is_integer) {
        values = tf::floor(values)?;
    }
    let values = a.typed("dtype", Ok(values))?;
    if a.or("retstep", false)? { (values, step).into_tensors() } else { values.into_tensors() }
}

fn logspace(a: &Arguments) -> Result<Tensor> {
    let exponents = linspace(a)?.into_tensor()?;
    tf::pow(tf::cast(a.or("base", 10.)?, exponents.dtype()), exponents)
}

fn geometric(a: &Arguments, start: &Tensor, stop: &Tensor) -> Result<Tensor> {
    let (logarithms, _) = spaced(a, &math::log(tf::abs(start))?, &math::log(tf::abs(stop))?)?;
    let signs = tf::expand_dims(tf::sign(start + tf::zeros_like(stop)), a.or("axis", 0)?)?;
    tf::multiply(tf::exp(logarithms), signs)
}

fn vandermonde(a: &Arguments) -> Result<Tensor> {
    let x = a.x()?;
    let rising = tf::range(if a.has("N") { a.tensor("N") } else { size_of(&x, 0) }?)?;
    let exponents = if a.or("increasing", false)? { rising } else { tf::reverse(rising, [0])? };
    tf::pow(tf::expand_dims(&x, -1), tf::cast(exponents, x.dtype()))
}

fn one_hot(a: &Arguments) -> Result<Tensor> {
    let given =
        ["on_value", "off_value"].into_iter().find(|name| a.has(name)).map(|name| a.tensor(name)).transpose()?;
    let dtype = a.or("dtype", given.map_or(DType::Float32, |value| value.dtype()))?;
    let value = |name, default: i32| tf::cast(if a.has(name) { a.tensor(name) } else { tf::constant(default) }, dtype);
    let options = tf::OneHot::new().on_value(value("on_value", 1)).off_value(value("off_value", 0));
    tf::one_hot(tf::cast(a.x(), DType::Int64), a.tensor("num_classes"), options.axis(a.or("axis", -1)?).dtype(dtype))
}

fn multi_hot(a: &Arguments) -> Result<Tensor> {
    let marks = one_hot(a)?;
    let axis = i64::from(a.x()?.rank() > Some(1));
    if marks.dtype() == DType::Bool { tf::reduce_any(marks, axis) } else { tf::reduce_max(marks, axis) }
}
