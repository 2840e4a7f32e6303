//! The small parts of Keras: initializers, regularizers, constraints, trackers, weights of losses, and the backend.

use ferroflow::keras::initializers::{self as init, Initializer};
use ferroflow::keras::{self, Fit, backend, constraints, layers::*, metrics, regularizers};
use ferroflow::{self as tf, IntoTensors, Module, Result, Tensors};

use crate::support::{assert_close, assert_invalid, numbers};

#[test]
fn initializers_have_keras_spreads() -> Result<()> {
    let draw = |initializer: &dyn Initializer, shape: [usize; 2]| initializer.call(&shape, tf::float32);
    assert_close(draw(&init::Zeros::new(), [1, 2]), [[0, 0]]);
    assert_close(draw(&init::Ones::new(), [1, 2]), [[1, 1]]);
    assert_close(draw(&init::Constant::new(3.0), [1, 2]), [[3, 3]]);
    assert_close(draw(&init::Identity::new().gain(2.0), [2, 2]), [[2, 0], [0, 2]]);
    let rows = draw(&init::Orthogonal::new(), [2, 5])?;
    assert_close(rows.matmul(tf::transpose(&rows, [1, 0])), [[1, 0], [0, 1]]);

    // The variance for 50 inputs and 150 outputs, and how many deviations a value may be from 0.
    let (uniform, truncated, unbounded) = (1.733, 2.274, 6.0);
    let cases: [(&dyn Initializer, f64, f64); 10] = [
        (&init::RandomNormal::new(), 0.0025, unbounded),
        (&init::RandomUniform::new(), 0.0025 / 3.0, uniform),
        (&init::TruncatedNormal::new(), 0.0025 * 0.7737, truncated),
        (&init::GlorotNormal::new(), 0.01, truncated),
        (&init::GlorotUniform::new(), 0.01, uniform),
        (&init::HeNormal::new(), 0.04, truncated),
        (&init::HeUniform::new(), 0.04, uniform),
        (&init::LecunNormal::new(), 0.02, truncated),
        (&init::LecunUniform::new(), 0.02, uniform),
        (&init::VarianceScaling::new().scale(9.0).mode("fan_out"), 0.06, truncated),
    ];
    keras::utils::set_random_seed(0);
    for (initializer, variance, reach) in cases {
        let values: Vec<_> = numbers(draw(initializer, [50, 150])).iter().map(|x| x * x / variance).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let fits = (mean - 1.0).abs() < 0.06 && values.iter().all(|square| square.sqrt() <= reach);
        assert!(fits, "{}: {mean}", initializer.class_name());
    }
    Ok(())
}

#[derive(Module)]
struct Taxed;

impl Layer for Taxed {
    fn call(&self, x: &Tensors, context: &CallContext) -> Result<Tensors> {
        context.add_loss(x.single()? * 100).map(|()| x.clone())
    }
}

#[test]
fn penalties_add_to_the_loss_and_constraints_follow_a_step() -> Result<()> {
    let dense = || Dense::new(1).use_bias(false);
    let step = |layer: Dense| {
        let mut model = keras::sequential![Taxed, layer]?;
        model.build([1, 2])?;
        model.set_weights([[[3f32], [-4.]]])?;
        model.compile(keras::optimizers::SGD::new().learning_rate(0.0), "mse", ())?;
        let loss = model.train_on_batch(tf::constant([[1f32, 0.]]), tf::constant([[3f32]]), ())?.get("loss")?;
        Result::<_>::Ok([vec![loss], numbers(&model.weights()[0])].concat())
    };
    assert_close(step(dense().kernel_regularizer(regularizers::L1::new()))?, [100.07, 3., -4.]);
    assert_close(step(dense().kernel_regularizer(regularizers::L2::new()))?, [100.25, 3., -4.]);
    assert_close(step(dense().kernel_regularizer(regularizers::L1L2::new().l1(1.0).l2(2.0)))?, [157, 3, -4]);
    assert_close(step(dense().kernel_constraint(constraints::MaxNorm::new()))?, [100., 1.2, -1.6]);
    assert_close(step(dense().kernel_constraint(constraints::NonNeg::new()))?, [100, 3, 0]);
    Ok(())
}

#[test]
fn samples_classes_and_outputs_are_weighted() -> Result<()> {
    let (input, still) = (keras::Input::new([1]), || keras::optimizers::SGD::new().learning_rate(0.0));
    let head = |name| Dense::new(1).kernel_initializer("ones").name(name).apply(&input);
    let (x, y) = (tf::constant([[2f32], [4.]])?, tf::constant([[0f32], [1.]])?);
    let mut model = keras::Model::new(&input, head("only"))?;
    model.compile(still(), "mae", ())?;
    let loss = |options: Fit| Result::<_>::Ok(model.fit(&x, &y, options.verbose(0))?.get("loss")?[0]);
    assert_eq!(loss(Fit::new().class_weight([(0, 1.0), (1, 10.0)]))?, 16.0);
    assert_eq!(loss(Fit::new().sample_weight(tf::constant([4f32, 0.])))?, 4.0);
    assert_eq!(loss(Fit::new().callback(keras::callbacks::ProgbarLogger::new().verbose(2)))?, 2.5);

    let mut model = keras::Model::new(&input, [&head("a")?, &head("b")?])?;
    let factors = keras::LossWeights::named([("a", 1.0), ("b", 0.5)]);
    model.compile_with(keras::Compile::new(still()).loss(["mae", "mse"]).loss_weights(factors))?;
    assert_eq!(model.test_on_batch(&x, (&y, &y).into_tensors(), ())?.get("loss")?, 2.5 + 0.5 * 6.5);
    assert!(model.to_string().contains("Total params: 4"));
    Ok(())
}

#[test]
fn trackers_accumulate() -> Result<()> {
    let each = keras::metrics::MeanTensor::new();
    each.update_state([[1f32, 2.], [3., 4.]])?;
    each.update_state_weighted([[5f32, 6.], [9., 9.]], [3f32, 0.])?;
    assert_close(each.result(), [[4., 5.], [3., 4.]]);
    assert_invalid(each.update_state([1f32]), "had shape");

    let (mean, sum) = (metrics::Mean::new(), metrics::Sum::new());
    mean.update_state([1f32, 2.])?;
    mean.update_state_weighted([9f32], [2f32])?;
    sum.update_state([1f32, 2.])?;
    sum.update_state_weighted([9f32], [2f32])?;
    assert_close([mean.result()?, sum.result()?], [5.25, 21.0]);
    Ok(())
}

#[test]
fn the_backend_has_keras_settings() {
    assert_eq!((backend::floatx(), backend::epsilon()), (tf::float32, 1e-7));
    assert_eq!(backend::image_data_format(), DataFormat::ChannelsLast);
    let name = || keras::AnyLayer::from(Dense::new(1)).name().to_owned();
    backend::clear_session();
    assert_eq!([name(), name()], ["dense", "dense_1"]);
    backend::clear_session();
    assert_eq!(name(), "dense");
}

#[test]
fn evaluation_and_prediction_take_callbacks_and_weights() -> Result<()> {
    use keras::callbacks::{Callback, Training};

    struct Recorder(Vec<String>);
    impl Callback for Recorder {
        fn on_test_batch_end(&mut self, batch: usize, logs: &keras::Logs, _: &mut Training) -> Result<()> {
            self.0.push(format!("test {batch}: {}", logs.get("loss")?));
            Ok(())
        }

        fn on_predict_batch_end(&mut self, batch: usize, outputs: &tf::Tensors, _: &mut Training) -> Result<()> {
            self.0.push(format!("predict {batch}: {}", outputs.shape()?));
            Ok(())
        }
    }

    let mut model = keras::sequential![keras::Input::new([1]), Dense::new(1).kernel_initializer("ones")]?;
    model.compile("sgd", "mse", ())?;
    let (x, y, mut recorder) = (tf::constant([[1f32], [3.]])?, tf::zeros([2, 1], ())?, Recorder(Vec::new()));
    let weights = tf::constant([2f32, 0.])?;
    model.evaluate(
        &x,
        &y,
        keras::Evaluate::new().batch_size(1).verbose(0).sample_weight(&weights).callback(&mut recorder),
    )?;
    model.predict(&x, keras::Predict::new().callback(&mut recorder))?;
    assert_eq!(recorder.0, ["test 0: 2", "test 1: 1", "predict 0: (2, 1)"]);
    assert_eq!(model.train_on_batch(&x, &y, keras::OnBatch::new().sample_weight(&weights))?.get("loss")?, 1.);
    Ok(())
}

#[test]
fn a_one_hot_iou_refuses_class_numbers() -> Result<()> {
    use ferroflow::keras::metrics::{Metric, OneHotMeanIoU};

    let (labels, scores) = (tf::constant([0f32, 1.])?, tf::constant([[0.9f32, 0.1], [0.2, 0.8]])?);
    crate::support::assert_invalid(OneHotMeanIoU::new(2).update_state(&labels, &scores, None), "one-hot");
    Ok(())
}
