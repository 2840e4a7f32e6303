//! What a record of one call cannot show: layers that change in training, hold other layers' files, or adapt.

use ferroflow::keras::initializers::AnyInitializer;
use ferroflow::keras::models::{load_model, model_from_json};
use ferroflow::keras::utils::{Cross, Feature, FeatureSpace};
use ferroflow::keras::{self, ConfigValue, Input, Model, layers::*};
use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors, s};

use crate::augmenting::named;
use crate::records::{RECORDS, compare, list, tensor};
use crate::support::{assert_close, assert_invalid};

fn in_training() -> Call {
    Call::new().training(true)
}

#[test]
fn lora_trains_only_its_factors_and_goes_on_training_after_a_load() -> Result<()> {
    let (x, y) = (tf::constant([[1f32, 2., -1.]])?, tf::constant([[3f32, -3.]])?);
    let dense = Dense::new(2).use_bias(false).shared();
    let mut model = keras::sequential![Input::new([3]), dense.clone()]?;
    let (kernel, before) = (dense.layer().kernel()?.read_value()?, model.predict(&x, ())?);
    dense.enable_lora(Lora::new().rank(2).lora_alpha(4.0))?;
    compare("fresh outputs", &model.predict(&x, ())?, &before)?;
    assert!(dense.enable_lora(2).unwrap_err().message().contains("already"));

    model.compile("adam", "mse", ())?;
    let loss = |model: &Model| tf::reduce_sum(tf::square(model.predict(&x, ())? - &y), ())?.item::<f32>();
    let first_loss = loss(&model)?;
    (0..3).try_for_each(|_| model.train_on_batch(&x, &y, ()).map(drop))?;
    assert!(loss(&model)? < first_loss);
    compare("kernels", &[dense.layer().kernel()?.read_value()?], &[kernel])?;

    let folder = tempfile::tempdir()?;
    for name in ["lora.keras", "lora.h5"] {
        model.save(folder.path().join(name))?;
        let mut loaded = load_model(folder.path().join(name), ())?;
        compare(name, &loaded.predict(&x, ())?, &model.predict(&x, ())?)?;
        loaded.compile("adam", "mse", ())?;
        loaded.train_on_batch(&x, &y, ())?;
        assert!(loss(&loaded)? < loss(&model)?, "{name}");
    }
    assert!(Flatten::new().shared().enable_lora(2).unwrap_err().message().contains("not built"));
    Ok(())
}

#[test]
fn spectral_normalization_brings_the_largest_singular_value_to_one() -> Result<()> {
    let dense = Dense::new(2).shared();
    let layer = SpectralNormalization::new(&dense).power_iterations(20).shared();
    layer.build([1, 2])?;
    dense.layer().kernel()?.assign([[4f32, 0.], [0., 1.]])?;
    assert_close(&layer.apply(tf::ones([1, 2], ()))?[0], [[4.0, 1.0]]);
    assert_close(&layer.apply_with(tf::ones([1, 2], ()), in_training())?[0], [[1.0, 0.25]]);
    Ok(())
}

#[test]
fn renorm_corrects_towards_its_averages_within_its_limits() -> Result<()> {
    let clipping = keras::Config::new().with("rmax", 1.5)?.with("dmax", 2.0)?;
    let layer = BatchNormalization::new().renorm(true).renorm_clipping(clipping).momentum(0.5).epsilon(0.0).shared();
    // The batch has a mean of 4 and a deviation of 2, against averages of 0 and 1.
    assert_close(&layer.apply_with(tf::constant([[2f32], [6.]]), in_training())?[0], [[0.5], [3.5]]);
    let averages = tf::concat(&layer.weights()[2..], 0);
    assert_close(averages, [2.0, 2.25, 1.5, 0.04, 1.01]);
    Ok(())
}

#[test]
fn stochastic_depth_drops_whole_samples() -> Result<()> {
    let dropped = StochasticDepth::new(0.75).apply_with(tf::ones([4000, 2], ()), in_training())?.single()?.clone();
    assert_eq!(dropped.slice(s![.., 0])?.to_vec::<f32>()?, dropped.slice(s![.., 1])?.to_vec::<f32>()?);
    assert_close(tf::reduce_max(&dropped, ()), 4.0);
    assert!((tf::reduce_mean(dropped, ())?.item::<f32>()? - 1.0).abs() < 0.2);
    Ok(())
}

#[test]
fn a_convolutional_lstm_keeps_its_states_and_drops_out() -> Result<()> {
    let x = tf::random::normal([2, 4, 3, 2], ())?;
    let whole = ConvLSTM1D::new(2, 2).dropout(0.5).recurrent_dropout(0.5).shared();
    let expected = whole.apply(&x)?;
    let stateful = ConvLSTM1D::new(2, 2).stateful(true).shared();
    stateful.build([2, 2, 3, 2])?;
    stateful.set_weights(whole.get_weights()?)?;
    stateful.apply(x.slice(s![.., ..2]))?;
    compare("outputs", &stateful.apply(x.slice(s![.., 2..]))?, &expected)?;
    assert!(compare("outputs", &whole.apply_with(&x, in_training())?, &expected).is_err());
    Ok(())
}

#[test]
fn categories_count_by_their_weights() -> Result<()> {
    let call = Call::new().tensors("count_weights", tf::constant([[0.5f32, 2., 0.25]]));
    let counts = CategoryEncoding::new(3).output_mode("count").apply_with(tf::constant([[2, 0, 2]]), call)?;
    assert_close(&counts[0], [[2.0, 0.0, 0.75]]);
    Ok(())
}

#[test]
fn fourier_kernels_have_the_windows_of_scipy() -> Result<()> {
    for record in list(&RECORDS["windows"]) {
        let kernel = AnyInitializer::from_json(&record["object"])?.get()?.call(&[7, 1, 3], tf::float32)?;
        compare(&record["object"]["config"].to_string(), &[kernel], &[tensor(&record["value"])])?;
    }
    Ok(())
}

#[test]
fn a_feature_space_loads_adapts_and_starts_a_model_as_in_keras() -> Result<()> {
    let record = &RECORDS["feature_space"];
    let (table, wanted) = (named(&record["inputs"])?, [tensor(&record["outputs"])]);
    let loaded = load_model("tests/keras/records/feature_space.keras", ())?;
    compare("loaded features", &loaded.apply(&table)?, &wanted)?;

    let features = [
        ("size", Feature::float_normalized()),
        ("age", Feature::float_discretized(2)),
        ("city", Feature::string_categorical()),
        ("raw", Feature::float()),
        ("rooms", Feature::integer_categorical()),
        ("id", Feature::integer_hashed(3)),
    ];
    let space = FeatureSpace::new(features).crosses([Cross::new(["city", "age"], 4)]).shared();
    space.adapt(&table)?;
    let model = Model::new(space.get_inputs()?, space.get_encoded_features()?)?;
    let columns: Tensors = table.map(|column| tf::expand_dims(column, 1))?;
    let folder = tempfile::tempdir()?;
    for model in [model, Model::from_layer(space)] {
        model.save(folder.path().join("space.keras"))?;
        compare("features", &load_model(folder.path().join("space.keras"), ())?.predict(&columns, ())?, &wanted)?;
    }
    Ok(())
}

#[test]
fn an_exported_model_is_a_layer_that_trains_and_loads_only_from_beside_its_file() -> Result<()> {
    let (home, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let inner = keras::sequential![Input::new([2]), Dense::new(1).kernel_initializer("ones")]?;
    inner.export(home.path().join("exported"))?;
    let mut model =
        keras::sequential![Input::new([2]), TFSMLayer::new(home.path().join("exported"), "serving_default")?]?;
    let x: Tensor = tf::constant([[1f32, 2.]])?;
    assert_close(&model.predict(&x, ())?[0], [[3.0]]);
    model.compile("sgd", "mse", ())?;
    model.train_on_batch(&x, tf::constant([[0f32]]), ())?;

    model.save(home.path().join("outer.keras"))?;
    assert_close(&load_model(home.path().join("outer.keras"), ())?.predict(&x, ())?[0], [[2.64]]);
    model.save(elsewhere.path().join("outer.keras"))?;
    let refusal = load_model(elsewhere.path().join("outer.keras"), ()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    assert_eq!(model_from_json(&model.to_json()?).unwrap_err().kind(), ErrorKind::PermissionDenied);
    Ok(())
}

#[test]
fn lora_inside_an_attention_is_not_saved_where_it_would_not_open() -> Result<()> {
    let (x, attention) = (keras::Input::new([3, 4]), MultiHeadAttention::new(2, 2).shared());
    let model = keras::Model::new(&x, attention.apply([&x, &x])?)?;
    attention.layers()[0].enable_lora(1)?;
    let folder = tempfile::tempdir()?;
    assert_invalid(model.save(folder.path().join("model.h5")), "LoRA");
    assert!(!folder.path().join("model.h5").exists());
    Ok(())
}

#[test]
fn adaptive_pooling_takes_any_size() -> Result<()> {
    let model = keras::sequential![keras::Input::new([-1, 1]), AdaptiveAveragePooling1D::new(2)]?;
    assert_close(model.predict_on_batch(tf::constant([[[1f32], [2.], [6.]]])), [[[1.5], [4.]]]);
    assert_close(model.predict_on_batch(tf::constant([[[1f32], [2.], [6.], [8.]]])), [[[1.5], [7.]]]);
    Ok(())
}
