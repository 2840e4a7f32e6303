//! `fit` and `evaluate` off their usual path.

use std::sync::{Arc, Barrier, Mutex};

use ferroflow::data::Dataset;
use ferroflow::keras::callbacks::{Callback, Training};
use ferroflow::keras::losses::{Loss, MeanAbsoluteError};
use ferroflow::keras::optimizers::{Adagrad, Adam, AdamW, Optimizer, SGD, UpdateRule};
use ferroflow::keras::{self, Compile, Evaluate, Fit, Logs, Model, Predict, layers::*};
use ferroflow::{self as tf, Result, Tensors};

use crate::support::{assert_close, assert_invalid, numbers};

/// Predicts twice its input.
pub fn doubler() -> Result<Model> {
    let dense = Dense::new(1).kernel_initializer(keras::initializers::Constant::new(2.0));
    Ok(keras::sequential![Input::new([1]), dense]?.into())
}

pub fn quiet() -> Fit<'static> {
    Fit::new().verbose(0)
}

/// Makes the threads take their steps in turn.
struct InStep<'a>(&'a Barrier);

impl Callback for InStep<'_> {
    fn on_test_batch_end(&mut self, _: usize, _: &Logs, _: &mut Training) -> Result<()> {
        self.0.wait();
        Ok(())
    }
}

#[test]
fn threads_that_evaluate_one_model_each_get_their_own_figures() -> Result<()> {
    let mut model = doubler()?;
    model.compile("sgd", "mse", ["mae"])?;
    let barrier = Barrier::new(4);
    let mean_error = |error: f32| {
        let options = Evaluate::new().batch_size(2).verbose(0).callback(InStep(&barrier));
        model.evaluate(tf::zeros([8, 1], ()), tf::fill([8, 1], error), options)?.get("mae")
    };
    let errors = std::thread::scope(|scope| {
        [1., 2., 3., 4.]
            .map(|error| scope.spawn(move || mean_error(error)))
            .map(|thread| thread.join().unwrap().unwrap())
    });
    assert_eq!(errors, [1., 2., 3., 4.]);
    Ok(())
}

#[test]
fn epochs_differ_even_if_the_compiled_optimizer_never_steps() -> Result<()> {
    keras::utils::set_random_seed(1);
    let (mut model, orders) = (doubler()?, Arc::new(Mutex::new(Vec::new())));
    model.compile_with(Compile::new("sgd").run_eagerly(true))?;
    let seen = orders.clone();
    model.set_train_step(move |_, batch| {
        seen.lock().unwrap().push(batch.x()[0].to_vec::<i64>()?);
        Tensors::named([("loss", tf::constant(0f32))])
    });
    let dataset = Dataset::range(20)?.shuffle(20, ()).batch(20, ());
    for _ in 0..2 {
        model.fit_dataset(&dataset, quiet().epochs(2))?;
    }
    assert_eq!(orders.lock().unwrap().iter().collect::<std::collections::HashSet<_>>().len(), 4);
    Ok(())
}

#[test]
fn training_is_an_error_if_no_weight_can_train() -> Result<()> {
    let (mut model, x) = (doubler()?, tf::ones([2, 1], ())?);
    model.compile("sgd", "mse", ())?;
    model.set_trainable(false);
    assert_invalid(model.train_on_batch(&x, &x, ()), "no weight");
    assert_eq!(model.test_on_batch(&x, &x, ())?.get("loss")?, 1.0);
    Ok(())
}

#[test]
fn weight_decay_spares_weights_by_a_pattern_of_their_own_names() -> Result<()> {
    let decayed = |pattern: &str| {
        let dense = Dense::new(1).kernel_initializer("ones").bias_initializer("ones").name("bias_net");
        let weights = keras::sequential![Input::new([1]), dense, LayerNormalization::new().center(false)]?.weights();
        let optimizer = AdamW::new().learning_rate(1.0).weight_decay(0.5).exclude_from_weight_decay([pattern]);
        optimizer.apply_gradients(weights.iter().map(|weight| (tf::zeros_like(weight).unwrap(), weight)))?;
        Result::<_>::Ok(weights.iter().flat_map(numbers).collect::<Vec<_>>())
    };
    assert_eq!(decayed("gamma|beta")?, [0.5, 0.5, 1.0]);
    assert_eq!(decayed("bias")?, [0.5, 1.0, 0.5]);
    assert_invalid(decayed("("), "exclude_from_weight_decay");
    Ok(())
}

/// A table after some steps, whose gradients are rows or else whole.
fn trained_table<R: UpdateRule>(optimizer: Optimizer<R>, is_sparse: bool) -> Result<tf::Tensor> {
    let table = tf::Variable::new(tf::ones([6, 16], ()))?;
    for (step, rows) in [[0, 2], [2, 3], [3, 0], [0, 2]].into_iter().enumerate() {
        let values = tf::sin(tf::reshape(tf::cast(tf::range(32), tf::float32)? + step, [2, 16]))?;
        let gradient = tf::Gradient::from(tf::IndexedSlices::new(values, rows, [6, 16])?);
        optimizer.apply_gradients([(if is_sparse { gradient } else { gradient.to_tensor()?.into() }, &table)])?;
        // Restoring the optimizer's state sets rows moving that have never had a gradient.
        for slot in optimizer.variables()?.iter().filter(|slot| step == 1 && slot.shape() == table.shape()) {
            slot.assign_add(tf::ones_like(slot)? * 0.25)?;
        }
    }
    table.read_value()
}

#[test]
fn updating_a_table_by_rows_is_the_same_as_updating_all_of_it() -> Result<()> {
    assert_close(trained_table(Adam::new(), true)?, trained_table(Adam::new(), false)?);
    assert_close(trained_table(Adagrad::new(), true)?, trained_table(Adagrad::new(), false)?);
    Ok(())
}

#[test]
fn steps_without_a_batch_size_cover_all_samples() -> Result<()> {
    assert_eq!(doubler()?.predict(tf::ones([100, 1], ()), Predict::new().steps(2))?.shape()?, [100, 1]);
    Ok(())
}

#[test]
fn a_sample_s_weight_holds_for_all_its_steps() {
    let errors = [[[1f32], [1.]], [[9.], [9.]]];
    assert_close(MeanAbsoluteError::new().call_weighted(errors, tf::zeros([2, 2, 1], ()), [1f32, 0.]), 0.5);
}

#[test]
fn sample_weights_for_an_unknown_output_are_refused() -> Result<()> {
    let (mut model, x) = (doubler()?, tf::ones([2, 1], ())?);
    model.compile("sgd", "mse", ())?;
    let weights = Tensors::named([("misspelt", tf::ones([2], ()))])?;
    assert_invalid(model.fit(&x, &x, quiet().sample_weight(weights)), "misspelt");
    Ok(())
}

#[test]
fn validation_data_wins_over_a_split() -> Result<()> {
    let (mut model, x) = (doubler()?, tf::zeros([4, 1], ())?);
    model.compile("sgd", "mae", ())?;
    let options = quiet().validation_data(&x, tf::ones([4, 1], ())).validation_split(0.5);
    assert_eq!(model.fit(&x, &x, options)?.get("val_loss")?, [1.0]);
    Ok(())
}

#[test]
fn the_average_of_a_weight_that_is_thawed_late_starts_at_its_value() -> Result<()> {
    let (base, x) = (doubler()?, tf::zeros([2, 1], ())?);
    base.set_trainable(false);
    let mut model = keras::sequential![Input::new([1]), &base, Dense::new(1)]?;
    model.compile(SGD::new().use_ema(true), "mse", ())?;
    model.fit(&x, &x, quiet())?;
    base.set_trainable(true);
    model.fit(&x, &x, quiet())?;
    assert_close(&base.weights()[0], [[2.0]]);
    Ok(())
}
