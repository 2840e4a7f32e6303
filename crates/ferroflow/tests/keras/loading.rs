//! What loading and saving refuse, and what they leave alone.

use ferroflow::keras::models::{load_model, model_from_json};
use ferroflow::keras::optimizers::{Adadelta, Adam, AnyOptimizer};
use ferroflow::keras::saving::LoadWeights;
use ferroflow::keras::{self, Model, layers::*};
use ferroflow::{self as tf, ErrorKind, Result};
use ferroflow_formats::archive::{Compression, Reader, Writer};
use ferroflow_formats::hdf5::Tree;
use serde_json::json;

use crate::support::{assert_close, assert_fails, assert_invalid};
use crate::training::doubler;
use crate::versions::fixture;

#[test]
fn a_user_s_layer_is_not_taken_for_a_built_in_one() {
    for file in ["own_layers_3.16.keras", "own_layers_2.21.h5"] {
        let message = load_model(fixture(file), ()).unwrap_err().to_string();
        assert!(message.contains(r#"unknown layer "Softmax", "Pooler""#) && message.contains(").export("), "{message}");
        assert!(!message.contains("Dense"), "{message}");
    }
}

#[test]
fn a_user_s_function_is_not_taken_for_a_built_in_one() -> Result<()> {
    assert_invalid(load_model(fixture("own_activation_3.16.keras"), ()), "unknown activation \"mish\"");
    for version in ["3.16.keras", "2.21.h5"] {
        for (kind, name) in [("loss", "dice"), ("metric", "recall")] {
            let model = load_model(fixture(&format!("own_{kind}_{version}")), ())?;
            assert_fails(model.optimizer(), ErrorKind::FailedPrecondition, &format!("unknown {kind} {name:?}"));
        }
    }
    Ok(())
}

#[test]
fn h5_weights_go_by_position_unless_by_name() -> Result<()> {
    let model = keras::sequential![Input::new([1]), Dense::new(1).name("dense"), Dense::new(1).name("dense_1")]?;
    model.load_weights(fixture("head_before_body.h5"), ())?;
    assert_close(&model.weights()[0], [[3.0]]);
    model.load_weights(fixture("head_before_body.h5"), LoadWeights::new().by_name(true))?;
    assert_close(&model.weights()[0], [[2.0]]);
    Ok(())
}

#[test]
fn weights_alone_do_not_replace_a_whole_model() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, doubler()?);
    let path = folder.path().join("w.h5");
    model.save(&path)?;
    assert_invalid(model.save_weights(&path), "holds a whole model");
    load_model(&path, ()).map(drop)
}

fn stepped(optimizer: impl Into<AnyOptimizer>, steps: usize) -> Result<Model> {
    let mut model = doubler()?;
    model.compile(optimizer, "mse", ())?;
    for _ in 0..steps {
        model.train_on_batch(tf::ones([1, 1], ()), tf::zeros([1, 1], ()), ())?;
    }
    Ok(model)
}

#[test]
fn loading_weights_leaves_a_fresh_optimizer_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("adam.weights.h5");
    stepped(Adam::new(), 3)?.save_weights(&path)?;

    let fine_tuned = stepped(Adam::new().learning_rate(1e-5), 0)?;
    fine_tuned.load_weights(&path, ())?;
    assert_eq!(fine_tuned.optimizer()?.iterations()?, 0);
    assert_eq!(fine_tuned.optimizer()?.get_learning_rate()? as f32, 1e-5);

    let resumed = stepped(Adam::new(), 1)?;
    resumed.load_weights(&path, ())?;
    assert_eq!(resumed.optimizer()?.iterations()?, 3);
    Ok(())
}

#[test]
fn optimizer_state_that_does_not_fit_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("adam.weights.h5");
    stepped(Adam::new(), 3)?.save_weights(&path)?;
    for (model, words) in
        [(stepped(Adadelta::new(), 1)?, "state of Adam"), (stepped(Adam::new().amsgrad(true), 1)?, "another optimizer")]
    {
        let before = model.get_weights()?;
        assert_invalid(model.load_weights(&path, ()), words);
        assert_eq!(model.get_weights()?, before);
    }
    Ok(())
}

/// Whether the model's class has a name that Keras cannot find.
fn is_refused_by_keras(model: &Model) -> Result<bool> {
    let json = model.to_json()?;
    assert_eq!(model_from_json(&json)?.class_name(), model.class_name());
    Ok(json.contains("Keras 3 would"))
}

#[test]
fn keras_refuses_just_the_models_that_it_would_compute_otherwise() -> Result<()> {
    assert!(is_refused_by_keras(&load_model(fixture("stacked_recurrence_2.21.keras"), ())?)?);
    assert!(is_refused_by_keras(&load_model(fixture("merged_masks_2.21.keras"), ())?)?);
    assert!(is_refused_by_keras(&load_model(fixture("normalized_encoding_2.21.keras"), ())?)?);
    assert!(!is_refused_by_keras(&load_model(fixture("joined_encoding_2.21.keras"), ())?)?);
    assert!(!is_refused_by_keras(&load_model(fixture("stacked_recurrence_3.16.keras"), ())?)?);
    assert!(!is_refused_by_keras(&load_model(fixture("image_batch_norm_2.21.keras"), ())?)?);

    let stacked = |mask_zero| {
        let embedding = Embedding::new(5, 2).mask_zero(mask_zero);
        keras::sequential![Input::new([3]), embedding, LSTM::new(2).return_sequences(true), LSTM::new(2)]
            .map(Model::from)
    };
    assert!(is_refused_by_keras(&stacked(true)?)?);
    assert!(!is_refused_by_keras(&stacked(false)?)?);
    Ok(())
}

#[test]
fn theano_s_kernels_are_mirrored() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, mut file) = (folder.path().join("theano.h5"), Tree::new());
    file.set_attr("backend", "theano").set_attr("layer_names", vec!["conv".to_owned()]);
    let kernel = tf::internal::to_raw(&tf::constant([[[1f32]], [[2.]], [[3.]]])?)?;
    file.group("conv").set_attr("weight_names", vec!["kernel".to_owned()]).set_dataset("kernel", kernel);
    file.write(&path)?;

    let model = keras::sequential![Input::new([3, 1]), Conv1D::new(1, 3).use_bias(false)]?;
    model.load_weights(&path, ())?;
    assert_close(model.predict(tf::constant([[[1f32], [0.], [0.]]]), ()), [[[3.0]]]);
    Ok(())
}

#[test]
fn state_that_does_not_fit_stops_training_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, x) = (folder.path().join("frozen.keras"), tf::ones([1, 1], ())?);
    let mut model = keras::sequential![Input::new([1]), Dense::new(1), Dense::new(1)]?;
    model.compile("adam", "mse", ())?;
    model.train_on_batch(&x, &x, ())?;
    model.save(&path)?;
    let mut original = Reader::open(&path)?;
    let edited = folder.path().join("edited.keras");
    let mut copy = Writer::create(&edited)?;
    for name in ["metadata.json", "config.json", "model.weights.h5"] {
        let mut bytes = original.read(name, 1 << 20)?;
        if name == "config.json" {
            bytes = String::from_utf8_lossy(&bytes).replace(r#""amsgrad":false"#, r#""amsgrad":true"#).into();
        }
        copy.add(name, &bytes, Compression::Stored)?;
    }
    copy.finish()?;

    let loaded = load_model(edited, ())?;
    assert_eq!(loaded.test_on_batch(&x, &x, ())?.get("loss")?, model.test_on_batch(&x, &x, ())?.get("loss")?);
    assert_fails(loaded.train_on_batch(&x, &x, ()), ErrorKind::FailedPrecondition, "compile the model anew");
    Ok(())
}

#[test]
fn dropout_in_older_json_follows_the_model() -> Result<()> {
    let model = model_from_json(&std::fs::read_to_string(fixture("dropout_3.10.json"))?)?;
    let dropped = model.apply_with(tf::ones([50, 2], ()), keras::Call::new().training(true))?;
    assert_close(tf::reduce_min(&dropped[0], ()), 0f32);
    Ok(())
}

/// The JSON of a model of one layer on inputs of size 1, as a `.h5` file holds it.
fn json_around(version: &str, class: &str, config: serde_json::Value) -> String {
    let input = json!({"class_name": "InputLayer", "config": {"name": "x", "batch_shape": [null, 1]}});
    let layers = json!([input, {"class_name": class, "config": config}]);
    json!({"class_name": "Sequential", "config": {"name": "model", "layers": layers}, "keras_version": version})
        .to_string()
}

#[test]
fn names_that_came_later_or_belong_to_an_application_are_the_user_s() {
    let activation = json_around("2.21.0", "Activation", json!({"name": "last", "activation": "squareplus"}));
    assert_invalid(model_from_json(&activation), "unknown activation \"squareplus\"");

    let depth = |name| json!({"name": name, "trainable": true, "drop_path_rate": 0.5});
    assert_invalid(model_from_json(&json_around("2.21.0", "StochasticDepth", depth("own"))), "StochasticDepth");
    assert!(model_from_json(&json_around("2.21.0", "StochasticDepth", depth("block_stochastic_depth"))).is_ok());
}

#[test]
fn a_function_of_keras_ops_is_an_activation_with_its_own_defaults() -> Result<()> {
    for (name, expected) in [("gelu", -0.003_637_4), ("sin", -0.141_12), ("abs", 3.)] {
        let function =
            json!({"module": "keras.ops", "class_name": "function", "config": name, "registered_name": name});
        let model =
            model_from_json(&json_around("3.16.0", "Activation", json!({"name": "last", "activation": function})))?;
        let again = model_from_json(&model.to_json()?)?;
        assert_close(again.predict_on_batch(tf::constant([[-3f32]])), [[expected]]);
    }
    Ok(())
}

#[test]
fn keras_s_attention_takes_a_mask_off_from_inside_a_model_too() -> Result<()> {
    let steps = keras::Input::new([2, 1]);
    let inner = Model::new(&steps, MultiHeadAttention::new(1, 1).apply([&steps, &steps])?)?;
    let x = keras::Input::new([2, 1]);
    let masked = Masking::new().apply(&x)?;
    let attended = Flatten::new().apply(inner.apply(&masked)?)?;
    let model = Model::new(&x, [&attended[0], &GlobalAveragePooling1D::new().apply(&masked)?[0]])?;
    let mean = |model: &Model| model.predict_on_batch(tf::constant([[[4f32], [0.]]])).map(|outputs| outputs[1].clone());
    assert_close(mean(&model), [[4.]]);

    let mut config: serde_json::Value = serde_json::from_str(&model.to_json()?).unwrap();
    config.as_object_mut().unwrap().retain(|key, _| !key.starts_with("ferroflow"));
    config["keras_version"] = "3.16.0".into();
    assert_close(mean(&model_from_json(&config.to_string())?), [[2.]]);
    Ok(())
}
