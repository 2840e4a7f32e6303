//! What cannot be converted, and settings and samples that do not fit.

use ferroflow::lite::{Converter, Optimize};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors, math};

use super::{KEY, converter, noise, traced};
use crate::support::{assert_fails, assert_invalid};

#[test]
fn every_op_that_lite_lacks_is_named_at_once() -> Result<()> {
    let main = traced(&[-1, 6], |x| {
        let in_branch = tf::cond(tf::reduce_sum(x, ())?.less(0), || math::lgamma(x), || math::erf(x));
        let spectrum = tf::abs(op("RFFT").input(x).input([6]).output());
        // What no output needs is no obstacle.
        math::digamma(x)?;
        Ok((in_branch, spectrum, tf::exp(tf::cast(tf::asinh(x), tf::float64))))
    })?;
    let other = traced(&[2], |x| op("AsString").input(x).output())?;
    let all =
        "Lite: AsString, Asinh, Erf, Exp on float64, Lgamma, RFFT2D (or RFFT) of a length that is not a power of two";
    let converter = Converter::from_concrete_functions([(KEY, main), ("other", other)]);
    assert_fails(converter.convert(), ErrorKind::Unimplemented, all);
    Ok(())
}

#[test]
fn the_op_that_keeps_lists_from_converting_is_the_one_named() -> Result<()> {
    let popped = traced(&[3, 2], |x| {
        let list = op("TensorListFromTensor").input(x).input([2]).output();
        Ok(op("TensorListPopBack").input(list).input([2]).attr("element_dtype", tf::float32).outputs()?[1].clone())
    })?;
    assert!(converter(&popped).convert().unwrap_err().message().ends_with("Lite: TensorListPopBack"));
    Ok(())
}

#[test]
fn int8_needs_samples_that_fit_and_are_finite() -> Result<()> {
    let int8 = || traced(&[-1, 2], |x| tf::tanh(x)).map(|function| converter(&function).optimizations(Optimize::Int8));
    let with = |sample: Result<Tensor>| int8()?.representative_dataset([noise(&[1, 2]), sample]).convert();
    assert_invalid(int8()?.convert(), "int8 quantisation needs samples");
    assert_invalid(with(tf::constant([[1., f32::NAN]])), "\"args_0\" has a NaN or an infinity");
    assert!(with(tf::constant([[1., f32::INFINITY]])).unwrap_err().to_string().contains("in sample 1"));
    assert_invalid(with(noise(&[2])), "must be float32 (None, 2), not float32 (2,)");
    assert_invalid(int8()?.representative_dataset([noise(&[0, 2])]).convert(), "needs samples");
    assert_invalid(int8()?.representative_dataset([(noise(&[1, 2]), noise(&[1]))]).convert(), "it has 2 tensors");
    let misnamed = Tensors::named([("image", noise(&[1, 2]))]);
    assert_invalid(int8()?.representative_dataset([misnamed]).convert(), "but no \"args_0\"");
    assert_fails(
        int8()?.representative_dataset_for("train", [noise(&[1, 2])]).convert(),
        ErrorKind::NotFound,
        "\"train\"",
    );
    Ok(())
}

#[test]
fn settings_that_do_not_fit_are_errors() -> Result<()> {
    let function = traced(&[2], |x| tf::tanh(x))?;
    assert_invalid(converter(&function).inference_input_type(tf::int8).convert(), "only with int8 quantisation");
    assert_invalid(
        converter(&function).inference_output_type(tf::int32).convert(),
        "float32, int8 or uint8, not int32",
    );
    let twice = Converter::from_concrete_functions([("a", function.clone()), ("a", function)]);
    assert_invalid(twice.convert(), "the same key");

    let unranked = tf::function(|x: Tensor| tf::tanh(x));
    let unranked = unranked.get_concrete_function([tf::TensorSpec::new(tf::TensorShape::unknown(), tf::float32)])?;
    assert_invalid(converter(&unranked).convert(), "the rank of the input \"args_0\" must be known");
    Ok(())
}
