//! Dtype policies, against what real Keras did in `tools/keras_policy_records.py`.

use std::sync::LazyLock;

use ferroflow::keras::mixed_precision::{DTypePolicy, global_policy, set_global_policy};
use ferroflow::keras::models::{load_model, model_from_json};
use ferroflow::keras::optimizers::{LossScaleOptimizer, SGD};
use ferroflow::keras::{self, Compile, Input, Model, Weight, layers::*};
use ferroflow::{self as tf, DType, ErrorKind, Module, Result, Tensor, Tensors, Variable, ensure};
use serde_json::Value;

use crate::records::{RECORDS, list, tensor, tensors};
use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, numbers};

pub static POLICY_RECORDS: LazyLock<Value> = LazyLock::new(|| {
    let unpacked = flate2::read::GzDecoder::new(&include_bytes!("records/policies.json.gz")[..]);
    serde_json::from_reader(std::io::BufReader::new(unpacked)).unwrap()
});

/// The distance between 1 and the next number of a dtype of 16 bits.
pub fn spacing(dtype: DType) -> f64 {
    if dtype == DType::Float16 { 2f64.powi(-10) } else { 2f64.powi(-7) }
}

/// Fails unless the tensors have the same dtypes and shapes, and differ by at most `tolerance` times one more than their size.
pub fn compare_within(what: &str, got: &[Tensor], wanted: &[Tensor], tolerance: f64) -> Result<()> {
    ensure!(got.len() == wanted.len(), "there are {} {what}, not {}", got.len(), wanted.len());
    for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        ensure!(got.spec() == wanted.spec(), "{what} {index}: {:?} is not {:?}", got.spec(), wanted.spec());
        let is_close = |(a, b): (f64, f64)| a == b || (a - b).abs() <= tolerance * (1.0 + b.abs());
        ensure!(numbers(got).into_iter().zip(numbers(wanted)).all(is_close), "{what} {index}: {got} is not {wanted}");
    }
    Ok(())
}

pub fn values(weights: &[Variable]) -> Result<Vec<Tensor>> {
    weights.iter().map(Variable::read_value).collect()
}

fn loss_scale(model: &Model) -> Result<f32> {
    model.optimizer()?.scale_loss(1f32)?.item()
}

#[test]
fn mixed_models_predict_export_train_and_resume_as_in_keras() -> Result<()> {
    for record in list(&POLICY_RECORDS["mixed"]) {
        let (name, policy) = (record["name"].as_str().unwrap(), DTypePolicy::new(record["policy"].as_str().unwrap())?);
        let (x, y, wanted) = (tensor(&record["x"]), tensor(&record["y"]), [tensor(&record["output"])]);
        let tolerance = 2.0 * spacing(policy.compute_dtype());
        let mut model = model_from_json(&record["model"].to_string())?;
        model.set_weights(tensors(&record["weights"]))?;
        compare_within(name, &model.apply(&x)?, &wanted, tolerance)?;
        compare_within(name, &model.predict(&x, ())?, &wanted, tolerance)?;
        let folder = tempfile::tempdir()?;
        model.export(folder.path().join("exported"))?;
        let serve = tf::saved_model::load(folder.path().join("exported"), ())?.signature("serving_default")?;
        compare_within(name, &serve.call(&x)?, &wanted, tolerance)?;

        let (optimizer, loss) = (SGD::new().learning_rate(0.05), "categorical_crossentropy");
        if policy.compute_dtype() == DType::Float16 {
            model.compile(LossScaleOptimizer::new(optimizer).initial_scale(256.0), loss, ())?;
        } else {
            model.compile(optimizer, loss, ())?;
        }
        for (loss, file) in list(&record["losses"]).iter().zip(["model.keras", "model.h5"]) {
            let got = model.train_on_batch(&x, &y, ())?.get("loss")?;
            assert!((got - loss.as_f64().unwrap()).abs() < 2.0 * tolerance, "{name}: {got} is not {loss}");
            model.save(folder.path().join(file))?;
            model = load_model(folder.path().join(file), ())?;
        }
        assert_eq!(model.optimizer()?.iterations()?, 2);
        compare_within(name, &values(&model.weights())?, &tensors(&record["trained"]), tolerance / 2.0)?;
    }
    Ok(())
}

/// Gives every float32 layer of a config the policy, and leaves the inputs.
fn set_policies(config: &mut Value, policy: &str) {
    if config["class_name"] == "DTypePolicy" && config["config"]["name"] == "float32" {
        config["config"]["name"] = policy.into();
    }
    match config {
        Value::Array(items) => items.iter_mut().for_each(|item| set_policies(item, policy)),
        Value::Object(entries) => entries.values_mut().for_each(|item| set_policies(item, policy)),
        _ => {}
    }
}

fn check_mixed_layer(record: &Value, of_keras: &Value) -> Result<()> {
    let mut config = record["model"].clone();
    set_policies(&mut config, "mixed_float16");
    let model = model_from_json(&config.to_string())?;
    model.set_weights(tensors(&record["weights"]))?;
    let tape = tf::GradientTape::new();
    let outputs = model.apply_with(tensors(&record["inputs"]), Call::new().training(record["training"] == true))?;

    // Keras's crops give float32 just when they resize. Here they always keep to the policy.
    let is_crop = ["center_crop", "random_crop"].iter().any(|crop| record["name"].as_str().unwrap().starts_with(crop));
    let of_keras = if is_crop { &Value::from(["float16"]) } else { of_keras };
    let dtypes = Value::from_iter(outputs.iter().map(|output| output.dtype().name()));
    ensure!(of_keras.is_null() || dtypes == *of_keras, "the outputs are {dtypes}, not {of_keras}");
    for (output, exact) in outputs.iter().zip(tensors(&record["outputs"])).filter(|(x, _)| x.dtype().is_floating()) {
        let output = tf::cast(output, exact.dtype())?;
        let error = tf::reduce_mean(tf::abs(&output - &exact), ())? / (tf::reduce_mean(tf::abs(&exact), ())? + 1);
        ensure!(numbers(error)[0] < 0.01, "{output} is far from float32's {exact}");
    }
    let weights = model.trainable_weights();
    if !weights.is_empty() {
        for (gradient, weight) in tape.gradient(tf::reduce_sum(&outputs[0], ()), &weights)?.iter().zip(&weights) {
            ensure!(gradient.is_none() || gradient.to_tensor()?.dtype() == weight.dtype(), "a gradient is narrow");
        }
    }
    Ok(())
}

#[test]
fn every_layer_runs_with_mixed_precision_and_gives_the_dtypes_of_keras() {
    let (records, dtypes) = (list(&RECORDS["layers"]), list(&POLICY_RECORDS["output_dtypes"]));
    assert_eq!(records.len(), dtypes.len(), "tools/keras_policy_records.py must run after the other recorders");
    let failure = |(record, dtypes): (&Value, &Value)| {
        let error = check_mixed_layer(record, dtypes).err()?;
        Some(format!("{}: {:.300}", record["name"], error.message().replace('\n', " ")))
    };
    let failures: Vec<_> =
        records.iter().zip(dtypes).filter(|(record, _)| record["adapt"].is_null()).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn compile_scales_the_loss_only_for_mixed_float16() -> Result<()> {
    for (policy, is_wanted, scale) in [
        ("mixed_float16", true, 32768.0),
        ("mixed_float16", false, 1.0),
        ("mixed_bfloat16", true, 1.0),
        ("float16", true, 1.0),
    ] {
        set_global_policy(policy)?;
        let mut model = keras::sequential![Input::new([2]), Dense::new(1)]?;
        model.compile_with(Compile::new("sgd").loss("mse").auto_scale_loss(is_wanted))?;
        let folder = tempfile::tempdir()?;
        model.save(folder.path().join("model.keras"))?;
        let loaded = load_model(folder.path().join("model.keras"), ())?;
        assert_eq!((loss_scale(&model)?, loss_scale(&loaded)?), (scale, scale), "{policy}");
    }
    keras::backend::clear_session();
    assert_eq!(global_policy().name(), "float32");
    Ok(())
}

#[test]
fn a_step_that_overflows_is_skipped_and_halves_the_scale() -> Result<()> {
    set_global_policy("mixed_float16")?;
    let mut model = keras::sequential![Input::new([1]), Dense::new(1).kernel_initializer("ones").use_bias(false)]?;
    keras::backend::clear_session();
    model.compile(SGD::new().learning_rate(0.25), "mse", ["mae"])?;
    // The gradient is 2, and float16 holds neither 65536 nor the loss of 1000 squared.
    let step = |y: f32| model.train_on_batch(tf::constant([[1f32]]), tf::constant([[y]]), ());
    step(0.0)?;
    assert_eq!((model.weights()[0].item::<f32>()?, loss_scale(&model)?), (1.0, 16384.0));
    step(0.0)?;
    assert_eq!((model.weights()[0].item::<f32>()?, loss_scale(&model)?), (0.5, 16384.0));
    assert_eq!(step(1000.5)?.get("loss")?, 1e6);
    Ok(())
}

#[test]
fn the_loss_scaling_in_the_files_of_keras_goes_on() -> Result<()> {
    for (file, record) in POLICY_RECORDS["scaled_files"].as_object().unwrap() {
        let model = load_model(format!("tests/keras/records/policies/{file}"), ())?;
        assert_eq!(Some(f64::from(loss_scale(&model)?)), record["scale"].as_f64(), "{file}");
        assert_eq!(model.predict(tensor(&record["x"]), ())?[0].dtype(), DType::Float16);
        model.train_on_batch(tensor(&record["x"]), tensor(&record["y"]), ())?;
        compare_within(file, &values(&model.weights())?, &tensors(&record["trained"]), spacing(DType::Float16))?;
    }
    Ok(())
}

#[derive(Default, Module)]
struct Remembering {
    gain: Option<Variable>,
    exact: Option<Variable>,
    last: Option<Variable>,
}

impl Layer for Remembering {
    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.gain = Some(context.add_weight("gain", (), "ones")?);
        self.exact = Some(context.add_weight("exact", (), Weight::from("ones").autocast(false))?);
        self.last = Some(context.add_weight("last", (), Weight::from("zeros").trainable(false))?);
        Ok(())
    }

    fn call(&self, x: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [gain, exact, last] = [&self.gain, &self.exact, &self.last].map(|weight| weight.as_ref().unwrap());
        last.assign(tf::reduce_sum(x, ()))?;
        Ok([(x * gain + tf::ones((), context.compute_dtype())).eval()?, exact.read_value()?].into())
    }
}

#[test]
fn a_layer_of_ones_own_reads_and_writes_its_weights_in_the_compute_dtype() -> Result<()> {
    let layer = Remembering::default().dtype("mixed_bfloat16");
    let outputs = layer.apply(tf::constant([1f32, 2.]))?;
    assert_same(&outputs[0], tf::cast([2, 3], DType::BFloat16));
    assert_same(&outputs[1], 1f32);
    assert_same(&layer.weights()[2], 3f32);
    Ok(())
}

#[test]
fn states_and_statistics_stay_in_float32() -> Result<()> {
    let x = tf::random::normal([2, 4, 3], ())?;
    let whole = GRU::new(2).dtype("mixed_float16");
    let expected = whole.apply(&x)?;
    let stateful = GRU::new(2).stateful(true).dtype("mixed_float16");
    stateful.build([2, 2, 3])?;
    stateful.set_weights(whole.get_weights()?)?;
    stateful.apply(x.slice(tf::s![.., ..2]))?;
    compare_within("outputs", &stateful.apply(x.slice(tf::s![.., 2..]))?, &expected, spacing(DType::Float16))?;

    // The variance is beyond float16.
    let norm = BatchNormalization::new().momentum(0.0).dtype("mixed_float16");
    assert_close(&norm.apply_with(tf::constant([[-1000f32], [1000.]]), Call::new().training(true))?[0], [[-1], [1]]);
    assert_close(&norm.weights()[3], [1e6]);
    Ok(())
}

#[test]
fn unknown_policies_are_errors() {
    assert_invalid(Dense::new(1).dtype("mixed").apply(tf::ones([1, 1], ())), "unknown dtype policy \"mixed\"");
    assert_invalid(set_global_policy("int8_from_float32"), "quantize the model");
    assert_invalid(set_global_policy("int32"), "floating-point");
    assert_fails(DTypePolicy::new("gptq/4/128_from_float32"), ErrorKind::Unimplemented, "gptq");
}

#[test]
fn a_sigmoid_that_has_rounded_to_one_still_learns() -> Result<()> {
    let dense = Dense::new(1).use_bias(false).kernel_initializer("ones").activation("sigmoid").dtype("mixed_bfloat16");
    let mut model = keras::sequential![Input::new([1]), dense]?;
    model.compile("sgd", "binary_crossentropy", ())?;
    assert_close(model.train_on_batch(tf::constant([[10f32]]), tf::constant([[0f32]]), ())?.get("loss")? as f32, 10f32);
    assert!(model.weights()[0].to_vec::<f32>()?[0] < 0.95);
    Ok(())
}

#[test]
fn mixed_and_int4_models_convert_to_lite() -> Result<()> {
    let ids = tf::constant([[1, 8, 3]])?;
    let dense = Dense::new(4).activation("gelu").dtype("mixed_float16");
    let model = keras::sequential![Input::new([3]).dtype(tf::int32), Embedding::new(9, 6), dense]?;
    model.quantize("int4")?;
    let converted = tf::lite::Converter::from_keras_model(&model)?.convert()?;
    let outputs = tf::lite::Interpreter::from_bytes(converted.as_bytes(), ())?.function()?.call(&ids)?;
    let wanted = numbers(&model.predict(&ids, ())?[0]);
    assert!(numbers(&outputs[0]).iter().zip(wanted).all(|(got, want)| (got - want).abs() < 1e-3));
    Ok(())
}
