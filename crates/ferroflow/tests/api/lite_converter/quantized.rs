//! What quantised files look like inside, and the values that are hard to quantise.

use ferroflow::lite::{Converted, Interpreter, Optimize};
use ferroflow::{self as tf, ConcreteFunction, Result, Tensor, nn};
use ferroflow_formats::{ArrayData, Bytes, DataType, tflite};

use super::{KEY, builtins, converter, noise, run, traced};
use crate::support::{for_read_back, numbers};

/// Quantises with one sample, and leaves the file for LiteRT.
fn as_int8(name: &str, function: &ConcreteFunction, x: &Tensor) -> Result<Converted> {
    let converted = converter(function).optimizations(Optimize::Int8).representative_dataset([x]).convert()?;
    let [inputs, _] = run(&converted, &x.clone().into())?;
    converted.save(for_read_back(&format!("lite_{name}.int8.tflite"), &inputs, &function.call(x)?)?)?;
    Ok(converted)
}

#[test]
fn int8_follows_the_specification() -> Result<()> {
    let (weights, bias) = (tf::constant([[1f32, -0.02], [-0.25, 0.015]])?, tf::constant([0.25f32, -0.5])?);
    let function = traced(&[-1, 2], |x| nn::softmax(x.matmul(&weights)? + &bias, ()))?;
    let bytes = Bytes::from(as_int8("specified", &function, &tf::constant([[-1f32, 0.], [4.1, 2.]])?)?.into_bytes());
    let model = tflite::Model::parse(&bytes)?;
    let graph = model.subgraph(0)?;
    let operators = graph.operators().collect::<Result<Vec<_>, _>>()?;
    let versions = Vec::from_iter(operators.iter().map(|operator| (&operator.name[..], operator.version)));
    assert_eq!(versions, [("QUANTIZE", 1), ("FULLY_CONNECTED", 4), ("SOFTMAX", 2), ("DEQUANTIZE", 2)]);

    let [input, weights, bias] = [0, 1, 2].map(|index| graph.tensor(operators[1].inputs[index]).unwrap());
    assert!((input.scales[0] - 0.02).abs() < 1e-7 && input.zero_points == [-78]);
    assert_eq!((&weights.scales[..], &weights.zero_points[..]), (&[1. / 127., 0.02 / 127.][..], &[0, 0][..]));
    assert_eq!(tf::internal::from_raw(weights.value(0)?)?.to_vec::<i8>()?, [127, -32, -127, 95]);
    assert_eq!(bias.scales, Vec::from_iter(weights.scales.iter().map(|scale| scale * input.scales[0])));
    assert_eq!(bias.dtype, DataType::Int32);
    let output = graph.tensor(operators[2].outputs[0])?;
    assert_eq!((output.scales, output.zero_points), (vec![1. / 256.], vec![-128]));

    for constant in [weights, bias] {
        let ArrayData::Bytes(stored) = constant.value(0)?.data else { panic!("they are numbers") };
        assert_eq!((stored.as_ptr().addr() - bytes.as_ptr().addr()) % 16, 0);
    }
    Ok(())
}

#[test]
fn a_dead_channel_keeps_its_bias() -> Result<()> {
    let function = traced(&[-1, 2], |x| tf::add(x.matmul([[1f32, 1e-12, 0.], [2., 0., 0.]]), [0f32, 3., -2.]))?;
    assert!(as_int8("dead_channel", &function, &noise(&[5, 2])?)?.drift()[0].max_error() < 0.1);
    Ok(())
}

#[test]
fn what_int8_cannot_hold_stays_in_floats() -> Result<()> {
    let (x, weights) = (noise(&[5, 6])?, (noise(&[6, 6])? * 0.3).eval()?);
    let without_kernel =
        traced(&[-1, 6], |x| tf::reshape(tf::sin(x.matmul(&weights)), [-1, 3])?.matmul(noise(&[3, 2])))?;
    let converted = as_int8("island", &without_kernel, &x)?;
    let around_sine = "QUANTIZE FULLY_CONNECTED DEQUANTIZE SIN QUANTIZE RESHAPE FULLY_CONNECTED DEQUANTIZE";
    assert_eq!(builtins(&converted)?, around_sine);

    for (name, hidden) in [("huge_mask", -1e9), ("infinite_mask", f32::NEG_INFINITY)] {
        let masked = traced(&[-1, 6], |x| nn::softmax(tf::where_(x.less(1), x.matmul(&weights), hidden), ()))?;
        assert!(as_int8(name, &masked, &x)?.drift()[0].max_error() < 0.02, "{name}");
    }
    let by_addition =
        traced(&[-1, 6], |x| nn::softmax(x.matmul(&weights)? + tf::cast(x.greater(1), tf::float32)? * -1e4, ()))?;
    assert!(as_int8("added_mask", &by_addition, &x)?.drift()[0].max_error() < 0.02);
    Ok(())
}

#[test]
fn a_norm_stays_in_floats_only_if_its_variances_lie_far_apart() -> Result<()> {
    let normalized = traced(&[-1, 40], |x| {
        let centred = tf::subtract(x, tf::reduce_mean(x, tf::Reduce::from(1).keepdims(true)))?;
        let variance = tf::reduce_mean(tf::square(&centred), tf::Reduce::from(1).keepdims(true))?;
        tf::multiply(centred, tf::math::rsqrt(variance + 1e-6))
    })?;
    let (even, uneven) = (noise(&[2, 40])?, tf::multiply(noise(&[2, 40]), [[1f32], [0.05]])?);
    let converted = as_int8("even_norm", &normalized, &even)?;
    assert_eq!(builtins(&converted)?.matches("DEQUANTIZE").count(), 1);
    let layer = tf::keras::Model::from_layer(tf::keras::layers::LayerNormalization::new().epsilon(1e-7));
    let padded = tf::multiply(noise(&[2, 40]), [[1f32], [0.]])?;
    let converted = as_int8("padded_norm", &traced(&[-1, 40], |x| layer.apply(x))?, &padded)?;
    assert!(converted.drift()[0].relative_error() < 0.03, "{converted}");
    let converted = as_int8("uneven_norm", &normalized, &uneven)?;
    // The second row is on a twentieth of the input's grid, which alone accounts for a few percent.
    assert!(
        builtins(&converted)?.contains("RSQRT DEQUANTIZE MUL") && converted.drift()[0].relative_error() < 0.1,
        "{converted}"
    );
    Ok(())
}

#[test]
fn ops_that_share_a_grid_convert() -> Result<()> {
    let function = traced(&[-1, 4, 6], |x| {
        let (small, big) = (tf::sigmoid(x)?, (x * 3).eval()?);
        let padded = tf::raw_ops::op("PadV2").input(&small).input([[0, 0], [1, 0], [0, 0]]).input(-2f32).output();
        let mut results = vec![padded?, tf::concat([&small, &big], 2)?, tf::stack([&small, &big], 1)?];
        results.extend([tf::maximum(&small, &big)?, tf::reduce_max(&big, 1)?, tf::reduce_sum(&small, 2)?]);
        results.extend([tf::tile(&big, [1, 2, 1])?, tf::reverse(&big, [1])?, nn::log_softmax(x, ())?, tf::exp(x)?]);
        results.extend([
            tf::abs(x)?,
            tf::clip_by_value(x, 0, 1)?,
            tf::clip_by_value(x, -1, 1)?,
            nn::leaky_relu(x, 0.2)?,
        ]);
        results.extend(tf::split(&big, 2, 1)?.into_iter().chain(tf::unstack(&small, 1)?));
        Ok(tf::Tensors::from(results))
    })?;
    let converted = as_int8("shared_grids", &function, &noise(&[3, 4, 6])?)?;
    assert!(converted.drift().iter().all(|drift| drift.relative_error() < 0.03), "{converted}");
    Ok(())
}

#[test]
fn inputs_and_outputs_may_be_integers() -> Result<()> {
    let (function, x) = (traced(&[-1, 2], |x| x.matmul([[1f32], [1.]]))?, tf::constant([[0f32, 255.], [100., 50.]])?);
    for (dtype, zero_point) in [(tf::uint8, 0), (tf::int8, -128)] {
        let converter = converter(&function).optimizations(Optimize::Int8).representative_dataset([&x]);
        let converted = converter.inference_input_type(dtype).inference_output_type(dtype).convert()?;
        assert!(converted.drift()[0].max_error() < 1e-3);
        let runner = Interpreter::from_bytes(converted.as_bytes(), ())?.get_signature_runner(KEY)?;
        for (_, port) in runner.get_input_details().iter().chain(runner.get_output_details()) {
            assert_eq!((port.dtype(), port.quantization()), (dtype, Some((1., zero_point))));
        }
        let [inputs, outputs] = run(&converted, &tf::cast(&x + zero_point as f32, dtype)?.into())?;
        assert_eq!(numbers(&outputs), [255., 150.].map(|sum| sum + zero_point as f64));
        converted.save(for_read_back(&format!("lite_ends_{dtype}.tflite"), &inputs, &outputs)?)?;
    }
    Ok(())
}

#[test]
fn weights_shrink_unless_float16_cannot_hold_them() -> Result<()> {
    let size = |scale: f32, optimize: Option<Optimize>| {
        let function = traced(&[-1, 100], |x| x.matmul(noise(&[100, 200])? * scale))?;
        let converted =
            converter(&function).optimizations(optimize).representative_dataset([noise(&[4, 100])]).convert()?;
        assert!(converted.drift()[0].relative_error() < 0.02, "{converted}");
        Result::<_>::Ok(converted.as_bytes().len() / 20_000)
    };
    assert_eq!(
        [size(1., None)?, size(1., Some(Optimize::Float16))?, size(1., Some(Optimize::DynamicRange))?],
        [4, 2, 1]
    );
    assert_eq!([size(1e5, Some(Optimize::Float16))?, size(1e-7, Some(Optimize::Float16))?], [4, 4]);
    Ok(())
}

#[test]
fn drift_counts_the_predictions_that_change() -> Result<()> {
    // The second row's lead is less than a step.
    let x = tf::constant([[0f32, 25.5], [10., 10.01], [3., 1.], [5., 7.]])?;
    let converted = as_int8("tie", &traced(&[-1, 2], |x| nn::relu(x))?, &x)?;
    let drift = &converted.drift()[0];
    assert_eq!((drift.signature(), drift.output(), drift.top_agreement()), (KEY, "output_0", Some(0.75)));
    assert!((drift.max_error() - 0.01).abs() < 1e-4 && converted.to_string().contains("75.0% of its rows"));
    Ok(())
}

#[test]
fn huge_fillers_tiny_probabilities_and_indices_stay_floats() -> Result<()> {
    let (x, weights, table) = (noise(&[4, 6, 6, 3])?, noise(&[3, 5])?, noise(&[25, 4])?);
    let function = traced(&[-1, 6, 6, 3], |x| {
        let padded = tf::raw_ops::op("MaxPool").input(x).attr("ksize", [1, 3, 3, 1]).attr("strides", [1, 2, 2, 1]);
        let padded = padded.attr("padding", "EXPLICIT").attr("explicit_paddings", [0, 0, 1, 1, 1, 1, 0, 0]).output()?;
        let masked = tf::reduce_max(tf::where_(x.less(1), x, -1e9f32), [1, 2])?;
        let rows = tf::gather(&table, tf::cast(tf::abs(x)? * 10, tf::int32), ());
        Ok((padded.matmul(&weights), masked.matmul(&weights), rows, nn::log_softmax(x * 30, ())))
    })?;
    for drift in as_int8("fragile", &function, &x)?.drift() {
        assert!(drift.relative_error() < 0.05, "{drift:?}");
    }
    let blank = converter(&function).optimizations(Optimize::Int8).representative_dataset([tf::zeros_like(&x)]);
    crate::support::assert_invalid(blank.convert(), "the samples are all zero");
    Ok(())
}
