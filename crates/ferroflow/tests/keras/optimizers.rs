//! The rarer optimizers and their options inside a model, against `tools/keras_training_records.py`.

use ferroflow::keras::models::{load_model, model_from_json};
use ferroflow::keras::optimizers::*;
use ferroflow::keras::{self, ConfigValue, Model, layers::*};
use ferroflow::{self as tf, Result, Tensor, Variable, ensure};
use serde_json::Value;

use crate::records::{RECORDS, compare, list, tensor, tensors};
use crate::support::{assert_close, assert_invalid};

fn as_floats(values: impl IntoIterator<Item = impl tf::IntoTensor>) -> Result<Vec<Tensor>> {
    values.into_iter().map(|value| tf::cast(value, tf::float32)).collect()
}

fn compiled(case: &Value) -> Result<Model> {
    let mut model = model_from_json(&RECORDS["training"]["model"].to_string())?;
    model.set_weights(tensors(&RECORDS["training"]["weights"]))?;
    model.compile(<Optimizer>::from_json(&case["object"])?, "mse", ())?;
    Ok(model)
}

fn train(model: &Model, batches: u64) -> Result<()> {
    let [x, y] = ["x", "y"].map(|name| tensor(&RECORDS["training"][name]));
    (0..batches).try_for_each(|_| model.train_on_batch(&x, &y, ()).map(drop))
}

/// The training is broken off in the middle of an accumulated step, and goes on from each kind of file.
fn check_training(case: &Value) -> Result<()> {
    let (folder, begun) = (tempfile::tempdir()?, compiled(case)?);
    train(&begun, 5)?;
    let through =
        |name: &str| begun.save(folder.path().join(name)).and_then(|()| load_model(folder.path().join(name), ()));
    let (saved, restored) = (folder.path().join("checkpoint"), compiled(case)?);
    let saved = tf::train::Checkpoint::new().with("model", &begun).save(saved)?;
    tf::train::Checkpoint::new().with("model", &restored).restore(saved)?;
    for (way, model) in [(".keras", through("model.keras")?), (".h5", through("model.h5")?), ("checkpoint", restored)] {
        train(&model, RECORDS["training"]["batches"].as_u64().unwrap() - 5)?;
        let optimizer = model.optimizer()?;
        ensure!(case["iterations"] == optimizer.iterations()?, "{way}: the count of steps differs");
        compare(&format!("{way} weights"), &as_floats(model.weights())?, &tensors(&case["weights"]))?;
        compare(&format!("{way} state"), &as_floats(optimizer.variables()?)?, &as_floats(tensors(&case["state"]))?)?;
    }
    Ok(())
}

#[test]
fn weights_and_state_are_those_of_keras_across_a_save() {
    let failure = |(index, case): (usize, &Value)| {
        let error = check_training(case).err()?;
        Some(format!("{index} {}: {:.400}", case["object"]["class_name"], error.message().replace('\n', " ")))
    };
    let failures = Vec::from_iter(list(&RECORDS["training"]["cases"]).iter().enumerate().filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Inside a `LossScaleOptimizer`, Keras's files lack Nadam's product of momenta.
#[test]
fn state_that_a_file_lacks_is_worked_out_again() -> Result<()> {
    let (folder, mut model) = (tempfile::tempdir()?, model_from_json(&RECORDS["training"]["model"].to_string())?);
    model.compile(LossScaleOptimizer::new(Nadam::new().gradient_accumulation_steps(2)), "mse", ())?;
    train(&model, 5)?;
    model.save(folder.path().join("model.keras"))?;
    let loaded = load_model(folder.path().join("model.keras"), ())?;
    compare("state", &as_floats(loaded.optimizer()?.variables()?)?, &as_floats(model.optimizer()?.variables()?)?)
}

#[test]
fn a_step_whose_gradients_overflow_is_skipped_and_halves_the_scale() -> Result<()> {
    let optimizer = LossScaleOptimizer::new(SGD::new().learning_rate(1e-37)).initial_scale(64.0);
    let weight = Variable::new(0f32)?;
    let step = tf::function(|slope: Tensor| optimizer.minimize(|| tf::multiply(&weight, &slope), [&weight]));
    step.call(tf::constant(1e37f32))?;
    assert_eq!((weight.item::<f32>()?, optimizer.iterations()?), (0.0, 0));
    assert_close(optimizer.scale_loss(1f32), 32.0);
    step.call(tf::constant(1e37f32))?;
    assert_close(&weight, -1.0);
    assert_eq!(optimizer.iterations()?, 1);
    Ok(())
}

#[test]
fn a_wrapper_passes_the_rate_on_or_says_whose_it_is() -> Result<()> {
    let scaling = LossScaleOptimizer::new("sgd");
    scaling.set_learning_rate(0.5)?;
    assert_eq!(scaling.optimizers()[0].get_learning_rate()?, 0.5);
    assert_invalid(MultiOptimizer::new(OptimizerMap::new("sgd")).get_learning_rate(), "no one learning rate");
    Ok(())
}

#[test]
fn settings_that_cannot_hold_are_refused() -> Result<()> {
    let overlapping = OptimizerMap::new("sgd").with("out/.*", "adam").with(".*/out/.*", "adam").with(".*/bias", "sgd");
    let refusals: [(AnyOptimizer, &str); 8] = [
        (SGD::new().gradient_accumulation_steps(1).into(), "at least 2"),
        (LossScaleOptimizer::new("sgd").clipnorm(1.0).into(), "optimizers inside it"),
        (LossScaleOptimizer::new(LossScaleOptimizer::new("sgd")).into(), "outermost"),
        (LossScaleOptimizer::new("sdg").into(), "unknown optimizer \"sdg\""),
        (MultiOptimizer::new(overlapping).into(), "matches both"),
        (MultiOptimizer::new(OptimizerMap::new("sgd").with("[", "sgd")).into(), "unclosed"),
        (Muon::new().ns_steps(usize::MAX).into(), "ns_steps"),
        (Ftrl::new().learning_rate_power(0.5).into(), "cannot be positive"),
    ];
    for (optimizer, words) in refusals {
        let mut model = keras::sequential![keras::Input::new([1]), Dense::new(1).name("out")]?;
        model.compile(optimizer, "mse", ())?;
        assert_invalid(model.train_on_batch(tf::ones([1, 1], ()), tf::ones([1, 1], ()), ()), words);
    }
    Ok(())
}
