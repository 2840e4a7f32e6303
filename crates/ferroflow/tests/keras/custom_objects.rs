//! Files that need Python code. `records/python_code.keras` was written by real Keras.

use ferroflow::keras::models::{clone_model, load_model, model_from_json};
use ferroflow::keras::saving::{CustomObjects, missing_objects};
use ferroflow::keras::{self, CallContext, Config, FromConfig, Layer, initializers::Ones, losses::MeanAbsoluteError};
use ferroflow::keras::{metrics::MeanSquaredError, optimizers::schedules::Schedule};
use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors};
use serde_json::json;

use crate::support::{assert_close, assert_fails, assert_invalid};

const FILE: &str = "tests/keras/records/python_code.keras";

/// As a layer it doubles, and as a schedule it is constant.
#[derive(tf::Module)]
struct Own;

impl FromConfig for Own {
    fn from_config(_: &Config) -> Result<Self> {
        Ok(Self)
    }
}

impl Layer for Own {
    fn call(&self, x: &Tensors, _: &CallContext) -> Result<Tensors> {
        Ok(tf::multiply(x, 2)?.into())
    }
}

impl Schedule for Own {
    fn call(&self, _: &Tensor) -> Result<Tensor> {
        tf::constant(0.125f32)
    }
}

fn for_predicting() -> CustomObjects {
    let lambdas = CustomObjects::new().lambda("shift", |x| tf::add(x, 1)).lambda("scale", |x| tf::multiply(x, 2));
    lambdas.layer::<Own>("twice").initializer::<Ones>("Units")
}

#[test]
fn the_error_lists_all_that_is_missing_and_the_line_that_exports() -> Result<()> {
    let message = load_model(FILE, ()).unwrap_err().to_string();
    for words in [
        r#"unknown activation "twice"; unknown initializer "Units"; unknown Lambda layer "shift", "scale"; and"#,
        r#"training alone, unknown learning-rate schedule "Steady"; unknown loss "gap"; unknown metric "closeness"."#,
        &format!(" keras.models.load_model({FILE:?}, compile=False, "),
        r#"custom_objects={"twice": twice, "Units": Units}, safe_mode=False).export("exported")"#,
    ] {
        assert!(message.contains(words), "{message}");
    }
    let left = CustomObjects::new().lambda("shift", |x| tf::add(x, 1)).scope(|| missing_objects(FILE))?;
    let needed = left.iter().filter(|object| !object.is_for_training).map(|object| &object.name);
    assert_eq!(Vec::from_iter(needed), ["twice", "Units", "scale"]);
    Ok(())
}

#[test]
fn stand_ins_hold_for_one_load() -> Result<()> {
    let model = load_model(FILE, for_predicting())?;
    assert_close(model.predict(tf::ones([1, 2], ()), ()), [[10.0]]);
    let all_three = r#""Steady"; unknown loss "gap"; unknown metric "closeness""#;
    assert_fails(model.optimizer(), ErrorKind::FailedPrecondition, all_three);
    assert_invalid(load_model(FILE, ()), "\"twice\"");
    assert_invalid(clone_model(&model), "\"shift\", \"scale\"");
    assert_close(for_predicting().scope(|| clone_model(&model))?.predict(tf::ones([1, 2], ()), ()), [[10.0]]);
    Ok(())
}

#[test]
fn a_model_with_stand_ins_trains_and_is_saved() -> Result<()> {
    let objectives = for_predicting().loss::<MeanAbsoluteError>("gap").metric::<MeanSquaredError>("closeness");
    let objects = objectives.schedule::<Own>("Steady").schedule::<Own>("Own");
    let (folder, model) = (tempfile::tempdir()?, load_model(FILE, objects.clone())?);
    let logs = model.train_on_batch(tf::ones([1, 2], ()), tf::zeros([1, 1], ()), ())?;
    assert_eq!((logs.get("loss")?, logs.get("closeness")?), (10.0, 100.0));
    for path in ["model.keras", "model.h5"].map(|name| folder.path().join(name)) {
        model.save(&path)?;
        let again = load_model(&path, objects.clone())?;
        assert_close(again.predict(tf::ones([1, 2], ()), ()), [[6.0]]);
        assert_eq!(again.optimizer()?.iterations()?, 1);
    }
    Ok(())
}

#[test]
fn a_stand_in_with_a_built_in_name_is_not_saved_as_that() -> Result<()> {
    let text = keras::sequential![keras::Input::new([1]), keras::layers::Softmax::new()]?.to_json()?;
    let model = CustomObjects::new().layer::<Own>("Softmax").scope(|| model_from_json(&text))?;
    assert_close(model.predict(tf::ones([1, 1], ()), ()), [[2.0]]);
    assert_invalid(model_from_json(&model.to_json()?), "unknown layer \"Softmax\"");
    Ok(())
}

#[test]
fn unsupported_operations_are_listed_together() {
    let model = |layers| json!({"class_name": "Model", "config": {"layers": layers, "input_layers": []}});
    let function = |name| json!({"class_name": "TFOpLambda", "name": name, "config": {"function": name}});
    let raw = json!({"class_name": "TensorFlowOpLayer", "name": "raw", "config": {"node_def": {"op": "EagerPyFunc"}}});
    let older =
        model(json!([function("map_fn"), function("abs"), model(json!([function("nest.map_structure"), raw]))]));
    let all = r#"unsupported operation "tf.map_fn", "tf.nest.map_structure", "EagerPyFunc""#;
    assert_fails(model_from_json(&older.to_string()), ErrorKind::Unimplemented, all);

    let operation = |class| json!({"module": "keras.src.ops.core", "class_name": class, "config": {}});
    let mut current = model(json!([operation("Scan"), operation("Cast"), operation("Cond")]));
    current["module"] = "keras".into();
    assert_fails(model_from_json(&current.to_string()), ErrorKind::Unimplemented, r#"operation "Scan", "Cond". If"#);
}
