//! Quantised layers, against what real Keras did in `tools/keras_policy_records.py`.

use ferroflow::keras::models::{load_model, model_from_json};
use ferroflow::keras::quantizers::{AbsMaxQuantizer, QuantizationConfig, Quantize};
use ferroflow::keras::saving::CustomObjects;
use ferroflow::keras::{self, Config, FromConfig, Input, Model, layers::*};
use ferroflow::{self as tf, DType, ErrorKind, Module, Result, Tensor, Tensors};
use serde_json::Value;

use crate::mixed_precision::{POLICY_RECORDS, compare_within, spacing, values};
use crate::records::{compare, list, tensor, tensors};
use crate::support::{assert_fails, assert_invalid, for_read_back};

fn config_named(name: &str) -> QuantizationConfig {
    let (int8, int4) = (QuantizationConfig::int8(), QuantizationConfig::int4);
    match name {
        "int8" => int8,
        "int8_weights" => int8.activation_quantizer(None),
        "int8_coarse" => int8.activation_quantizer(Some(AbsMaxQuantizer::new().value_range([-15, 15]))),
        "int4" => int4(Some(128)),
        "int4_by_4" => int4(Some(4)),
        "int4_by_3" => int4(Some(3)),
        "int4_channels" => int4(None),
        "int4_rounding" => int4(None).activation_quantizer(Some(AbsMaxQuantizer::new())),
        _ => panic!("no config is called {name}"),
    }
}

fn check_quantized(record: &Value, config: &str, result: &Value) -> Result<()> {
    let (name, x, wanted) = (record["name"].as_str().unwrap(), tensor(&record["x"]), [tensor(&result["output"])]);
    let model = model_from_json(&record["model"].to_string())?;
    model.set_weights(tensors(&record["weights"]))?;
    model.predict(&x, ())?;
    model.quantize(config_named(config))?;
    compare_within("weights", &values(&model.weights())?, &tensors(&result["weights"]), 0.0)?;
    compare("traced outputs", &model.predict(&x, ())?, &wanted)?;

    let tape = tf::GradientTape::new();
    if x.dtype().is_floating() {
        tape.watch(&x)?;
    }
    let outputs = model.apply(&x)?;
    compare("outputs", &outputs, &wanted)?;
    if x.dtype().is_floating() {
        let gradients = tape.gradient(tf::reduce_sum(tf::math::sin(&outputs), ()), [&x])?;
        compare("gradients", &[gradients[0].to_tensor()?], &[tensor(&result["gradient"])])?;
    }
    tape.stop();

    let folder = tempfile::tempdir()?;
    let is_read_back = ["int8", "int4_by_4"].contains(&config) && result["saved"].is_null();
    let exported = if is_read_back && ["heads", "untied"].contains(&name) {
        let named = Tensors::named([(record["model"]["config"]["layers"][0]["name"].as_str().unwrap(), &x)])?;
        for_read_back(&format!("exported_{name}_{config}.saved_model"), &named, &outputs)?
    } else {
        folder.path().join("exported")
    };
    model.export(&exported)?;
    let serve = tf::saved_model::load(exported, ())?.signature("serving_default")?;
    compare("exported outputs", &serve.call(&x)?, &wanted)?;
    model.save(folder.path().join("model.h5"))?;
    compare("outputs from .h5", &load_model(folder.path().join("model.h5"), ())?.apply(&x)?, &wanted)?;

    let path = if is_read_back {
        for_read_back(&format!("{name}_{config}.keras"), &x.clone().into(), &outputs)?
    } else {
        folder.path().join("model.keras")
    };
    model.save(&path)?;
    let loaded = load_model(path, ())?;
    if result["saved"].is_null() {
        return compare("outputs from .keras", &loaded.apply(&x)?, &wanted);
    }
    // The file has codes with LoRA merged in, and those come first.
    let mut stored = loaded.weights();
    stored.retain(|weight| !weight.name().contains("lora"));
    stored.sort_by_key(|weight| !weight.name().ends_with("/kernel"));
    compare_within("merged weights", &values(&stored)?, &tensors(&result["saved"]), 1e-6)
}

#[test]
fn layers_get_the_codes_of_keras_and_compute_what_it_does() {
    let mut failures = Vec::new();
    for record in list(&POLICY_RECORDS["quantized"]) {
        for (config, result) in record["results"].as_object().unwrap() {
            let failure = check_quantized(record, config, result).err().map(|error| error.message().replace('\n', " "));
            failures.extend(failure.map(|failure| format!("{} as {config}: {failure:.300}", record["name"])));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_files_of_keras_load_and_are_saved_again() -> Result<()> {
    let (ids, folder) = (tensor(&POLICY_RECORDS["ids"]), tempfile::tempdir()?);
    for (file, output) in POLICY_RECORDS["files"].as_object().unwrap() {
        let wanted = [tensor(output)];
        let tolerance = if wanted[0].dtype() == DType::Float32 { 1e-5 } else { 2.0 * spacing(wanted[0].dtype()) };
        let model = load_model(format!("tests/keras/records/policies/{file}"), ())?;
        compare_within(file, &model.predict(&ids, ())?, &wanted, tolerance)?;
        model.save(folder.path().join(file))?;
        compare_within(file, &load_model(folder.path().join(file), ())?.predict(&ids, ())?, &wanted, tolerance)?;
    }
    Ok(())
}

fn two_layers() -> Result<keras::Sequential> {
    keras::sequential![
        Input::new([6]),
        Dense::new(4).name("first"),
        LayerNormalization::new(),
        Dense::new(2).name("last")
    ]
}

fn policies(model: &Model) -> Vec<String> {
    model.layers().iter().filter(|layer| !layer.weights().is_empty()).map(|layer| layer.dtype_policy().name()).collect()
}

#[test]
fn filters_choose_the_layers_and_quantised_ones_stay() -> Result<()> {
    let model = two_layers()?;
    model.quantize(Quantize::new("int8").filters(["^la"]))?;
    model.quantize("int4")?;
    assert_eq!(policies(&model), ["int4/128_from_float32", "float32", "int8_from_float32"]);
    assert_invalid(model.quantize("int8"), "left to quantize");
    assert_eq!(policies(&keras::models::clone_model(&model)?), policies(&model));
    Ok(())
}

#[test]
fn a_trained_model_is_quantised_and_trains_on_with_lora() -> Result<()> {
    let (x, y) = (tf::random::normal([8, 6], ())?, tf::random::normal([8, 2], ())?);
    let mut model = two_layers()?;
    model.compile("adam", "mse", ())?;
    model.train_on_batch(&x, &y, ())?;
    model.quantize("int4")?;
    let first = model.get_layer("first")?;
    first.enable_lora(2)?;
    let (codes, factor) = (values(&first.non_trainable_weights())?, first.trainable_weights()[2].clone());
    let losses = (0..5).map(|_| model.train_on_batch(&x, &y, ())?.get("loss")).collect::<Result<Vec<_>>>()?;
    assert!(losses[4] < losses[0], "{losses:?}");
    assert!(factor.to_vec::<f32>()?.iter().any(|&value| value != 0.0));
    compare_within("codes", &values(&first.non_trainable_weights())?, &codes, 0.0)?;

    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model.keras"))?;
    let resumed = load_model(folder.path().join("model.keras"), ())?;
    resumed.train_on_batch(&x, &y, ())?;
    assert_eq!(resumed.optimizer()?.iterations()?, 6);
    Ok(())
}

#[derive(Module)]
struct Block {
    heads: Shared<MultiHeadAttention>,
    projection: Shared<Dense>,
}

impl FromConfig for Block {
    fn from_config(_: &Config) -> Result<Self> {
        Ok(Self { heads: MultiHeadAttention::new(2, 2).shared(), projection: Dense::new(3).shared() })
    }
}

impl Layer for Block {
    fn call(&self, x: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.projection.call(self.heads.call([&x[0], &x[0]], context), context)
    }
}

#[test]
fn the_parts_of_a_layer_of_ones_own_stay_quantised_in_files() -> Result<()> {
    let (x, folder) = (tf::random::normal([2, 3, 4], ())?, tempfile::tempdir()?);
    let model = keras::sequential![Input::new([3, 4]), Block::from_config(&Config::new())?]?;
    model.quantize(QuantizationConfig::int8().activation_quantizer(None))?;
    // Keras would round the inputs of the attention's projections.
    assert!(model.to_json()?.contains("Keras 3 would compute this model otherwise"));
    for file in ["model.keras", "model.h5"] {
        model.save(folder.path().join(file))?;
        let loaded = load_model(folder.path().join(file), CustomObjects::new().layer::<Block>("Block"))?;
        compare_within(file, &loaded.predict(&x, ())?, &model.predict(&x, ())?, 0.0)?;
    }
    Ok(())
}

#[test]
fn what_cannot_be_quantised_is_an_error_that_changes_nothing() -> Result<()> {
    let model = two_layers()?;
    for mode in ["float8", "gptq", "awq", "ternary"] {
        assert_fails(model.quantize(mode), ErrorKind::Unimplemented, mode);
        let saved = model.to_json()?.replace("\"float32\",\"units\"", &format!("\"{mode}_from_float32\",\"units\""));
        assert_fails(model_from_json(&saved), ErrorKind::Unimplemented, mode);
    }
    assert_invalid(model.quantize("int3"), "unknown quantization mode");
    assert_invalid(model.quantize(QuantizationConfig::int4(Some(0))), "block_size must be positive");
    assert_invalid(model.quantize(Quantize::new("int8").filters(["("])), "filters");
    model.get_layer("last")?.weights()[0].assign(tf::fill([4, 2], f32::NAN))?;
    assert_invalid(model.quantize("int8"), "NaNs");
    assert_eq!(policies(&model), ["float32"; 3]);

    assert_fails(Dense::new(1).shared().quantize("int8"), ErrorKind::FailedPrecondition, "not built");
    let half = Dense::new(1).dtype("mixed_float16");
    half.build([1, 2])?;
    assert_invalid(half.quantize("int8"), "float16");
    assert_invalid(Conv1D::new(1, 1).dtype("int8_from_float32").build([1, 2, 2]), "cannot be quantised");
    Ok(())
}

#[test]
fn weights_that_do_not_fit_the_quantisation_are_refused() -> Result<()> {
    let (folder, [float, by_3, by_4]) = (tempfile::tempdir()?, [two_layers()?, two_layers()?, two_layers()?]);
    by_3.quantize(QuantizationConfig::int4(Some(3)))?;
    by_4.quantize(Quantize::new(QuantizationConfig::int4(Some(4))).filters(["first"]))?;
    by_4.quantize(QuantizationConfig::int4(Some(3)))?;
    // Six terms make two groups in both.
    let path = folder.path().join("model.weights.h5");
    by_3.save_weights(&path)?;
    assert_fails(by_4.load_weights(&path, ()), ErrorKind::Unimplemented, "first/g_idx");
    let weights: Vec<Tensor> = values(&by_3.weights())?;
    assert_fails(by_4.set_weights(weights), ErrorKind::Unimplemented, "first/g_idx");
    assert_invalid(float.load_weights(&path, ()), "has 2 weights, but the file has 5");
    Ok(())
}

#[test]
fn a_refusal_changes_no_layer_and_a_distributed_layer_stays_float() -> Result<()> {
    let einsum = EinsumDense::new("abc,bcd->ad", [2]);
    let model = keras::sequential![Input::new([3, 4]), Dense::new(4), TimeDistributed::new(Dense::new(4)), einsum]?;
    let count_of_codes = || model.weights().iter().filter(|weight| weight.dtype() == DType::Int8).count();
    let by_column = QuantizationConfig::int8().weight_quantizer(AbsMaxQuantizer::new().axis([0]));
    assert_invalid(model.quantize(by_column), "must be [0, 1] for this layer");
    assert_eq!(count_of_codes(), 0);
    model.quantize("int8")?;
    assert_eq!(count_of_codes(), 2);
    Ok(())
}
