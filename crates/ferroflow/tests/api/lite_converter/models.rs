//! Keras models and SavedModels, in each mode.

use ferroflow::keras::{self, Input, layers::*};
use ferroflow::lite::{Converter, FromSavedModel, Interpreter, Optimize};
use ferroflow::{self as tf, IntoTensors, Result, Tensor, Tensors};

use super::{KEY, assert_computes, builtins, noise, run, traced};
use crate::support::{assert_close, assert_fails, for_read_back, numbers};

/// Each mode, with how far it may move an output, as a part of the output's largest value. LiteRT is held to the same.
const MODES: [(&str, Optimize, f64); 3] =
    [("float16", Optimize::Float16, 0.005), ("dynamic", Optimize::DynamicRange, 0.05), ("int8", Optimize::Int8, 0.15)];

/// Gives the weights that start as zeros or ones other values, so that folding them shows.
fn unsettle(model: &keras::Model) -> Result<()> {
    let shifted = |weight: &tf::NDArray| match weight.ndim() {
        1 => tf::add(weight, noise(&[weight.size()])? * 0.1),
        _ => tf::constant(weight),
    };
    model.set_weights(model.get_weights()?.iter().map(shifted))
}

/// Compares the model with its file in each mode, and gives the builtins of the float file and of the int8 one.
fn check<M: Into<keras::Model>>(
    name: &str,
    build: impl FnOnce() -> Result<M>,
    inputs: impl IntoTensors,
) -> Result<[String; 2]> {
    let (model, inputs) = (build()?.into(), inputs.into_tensors()?);
    unsettle(&model)?;
    let expected = model.apply(&inputs)?;
    let converter = Converter::from_keras_model(&model)?;
    let floats = converter.convert()?;
    assert_computes(name, &floats, &inputs, &expected)?;

    let mut converted = floats.clone();
    for (mode, optimize, tolerance) in MODES {
        converted = converter.clone().optimizations(optimize).representative_dataset([&inputs]).convert()?;
        let [named, outputs] = run(&converted, &inputs)?;
        for ((output, expected), drift) in outputs.iter().zip(&expected).zip(converted.drift()) {
            let largest = |values: Result<Tensor>| numbers(tf::reduce_max(tf::abs(values), ()))[0];
            let error = largest(tf::subtract(output, expected));
            assert!(error <= tolerance * largest(Ok(expected.clone())), "{name} as {mode}: {drift}");
            assert!((drift.max_error() - error).abs() < 1e-4, "{name} as {mode}: {drift}, not {error}");
        }
        converted.save(for_read_back(&format!("lite_{name}_{mode}.{mode}.tflite"), &named, &expected)?)?;
    }
    Ok([builtins(&floats)?, builtins(&converted)?])
}

/// Rows of tokens that end in padding.
fn tokens() -> Result<Tensor> {
    tf::constant([[3, 9, 4, 1, 28, 17], [12, 5, 0, 0, 0, 0], [7, 22, 7, 2, 0, 0]])
}

fn convnet() -> Result<keras::Sequential> {
    keras::sequential![
        Input::new([12, 12, 3]),
        Conv2D::new(16, 3).padding("same").use_bias(false),
        BatchNormalization::new(),
        ReLU::new().max_value(6.),
        MaxPooling2D::new(2),
        SeparableConv2D::new(72, 3).strides(2).activation("hard_swish"),
        Conv2D::new(8, 2).activation("relu"),
        Flatten::new(),
        Dropout::new(0.5),
        Dense::new(5).activation("softmax"),
    ]
}

fn unet() -> Result<keras::Model> {
    let input = Input::new([8, 8, 2]);
    let skip = Conv2D::new(16, 3).padding("same").dilation_rate(2).activation("elu").apply(&input)?;
    let low = Conv2D::new(16, 3).strides(2).groups(2).apply(ZeroPadding2D::new(1).apply(&skip))?;
    let low = PReLU::new().shared_axes([1, 2]).apply(low)?;
    let learned = Conv2DTranspose::new(8, 3).strides(2).padding("same").activation("relu").apply(&low)?;
    let joined = Concatenate::new().apply([learned, UpSampling2D::new(2).apply(&low)?, skip])?;
    keras::Model::new(
        &input,
        Conv2D::new(1, 1).activation("tanh").apply(GroupNormalization::new().groups(4).apply(joined))?,
    )
}

fn transformer() -> Result<keras::Model> {
    let input = Input::new([6]).dtype(tf::int32);
    let x = LayerNormalization::new().apply(Embedding::new(40, 32).mask_zero(true).apply(&input))?;
    let x = LayerNormalization::new().apply(Add::new().apply([MultiHeadAttention::new(2, 16).apply([&x, &x])?, x]))?;
    let x = Dense::new(64).activation("gelu").apply(x)?;
    keras::Model::new(&input, Dense::new(5).apply(GlobalAveragePooling1D::new().apply(x))?)
}

fn recurrent() -> Result<keras::Sequential> {
    keras::sequential![
        Input::new([6]).dtype(tf::int32),
        Embedding::new(30, 8).mask_zero(true),
        Bidirectional::new(LSTM::new(16).return_sequences(true)),
        GRU::new(6),
        Dense::new(3),
    ]
}

/// One test, because the models draw their weights from the one seed.
#[test]
fn keras_models_convert_in_each_mode() -> Result<()> {
    keras::utils::set_random_seed(1);
    let [floats, integers] = check("convnet", convnet, noise(&[3, 12, 12, 3]))?;
    let layers = "CONV_2D MAX_POOL_2D DEPTHWISE_CONV_2D CONV_2D HARD_SWISH CONV_2D RESHAPE FULLY_CONNECTED SOFTMAX";
    assert_eq!(floats, layers);
    assert_eq!(integers, format!("QUANTIZE {layers} DEQUANTIZE"));

    let [floats, integers] = check("unet", unet, noise(&[3, 8, 8, 2]))?;
    assert!(floats.contains("TRANSPOSE_CONV") && integers.matches("DEQUANTIZE").count() == 1, "{integers}");
    let [floats, _] = check("transformer", transformer, tokens())?;
    assert_eq!((floats.matches("BATCH_MATMUL").count(), floats.matches("GELU").count()), (2, 1));
    let [floats, _] = check("recurrent", recurrent, tokens())?;
    assert_eq!(floats.matches("WHILE").count(), 3);

    let sequence = || {
        let convolution = Conv1D::new(8, 3).padding("causal").dilation_rate(2).activation("relu");
        keras::sequential![Input::new([10, 3]), convolution, AveragePooling1D::new(2), SimpleRNN::new(4)]
    };
    assert!(!check("sequence", sequence, noise(&[3, 10, 3]))?[0].contains("RELU"));
    let volume = || {
        let (down, up) = (Conv3D::new(16, 3).strides([1, 2, 1]), Conv3DTranspose::new(5, 2).strides([1, 1, 2]));
        keras::sequential![Input::new([4, 5, 3, 3]), down.activation("relu"), up]
    };
    assert_eq!(check("volume", volume, noise(&[3, 4, 5, 3, 3]))?[0].matches("CONV_3D").count(), 2);
    Ok(())
}

#[test]
fn inputs_keep_their_names_order_and_open_sizes() -> Result<()> {
    let (right, left) = (Input::new([-1, 2]).name("right"), Input::new([2]).name("left"));
    let summary = LSTM::new(2).go_backwards(true).apply(&right)?;
    let model = keras::Model::new([&right, &left], Subtract::new().apply((summary, &left))?)?;
    let converted = Converter::from_keras_model(&model)?.convert()?;

    let interpreter = Interpreter::from_bytes(converted.as_bytes(), ())?;
    let [first, second] = interpreter.get_input_details() else { panic!("there are two inputs") };
    assert_eq!((first.name(), second.name()), ("serving_default_right:0", "serving_default_left:0"));
    assert_eq!(
        (first.shape().to_string(), first.shape_signature().to_string()),
        ("(1, 1, 2)".into(), "(None, None, 2)".into())
    );
    let inputs = (noise(&[4, 7, 2]), noise(&[4, 2])).into_tensors()?;
    assert_computes("open_sizes", &converted, &inputs, &model.apply(&inputs)?)
}

#[test]
fn a_saved_model_converts_with_the_signatures_that_are_asked_for() -> Result<()> {
    let (folder, weight) = (tempfile::tempdir()?, tf::Variable::new(noise(&[40, 50]))?);
    let forward = traced(&[-1, 40], |x| x.matmul(&weight))?;
    let squashed = traced(&[-1, 40], |x| Tensors::named([("squashed", tf::tanh(x.matmul(&weight)))]))?;
    tf::saved_model::save(&weight, folder.path(), [("other", squashed.clone()), (KEY, forward.clone())])?;

    let all = Converter::from_saved_model(folder.path(), ())?.convert()?;
    let (x, interpreter) = (noise(&[2, 40])?, Interpreter::from_bytes(all.as_bytes(), ())?);
    assert_eq!(interpreter.get_signature_list()?, [KEY, "other"]);
    assert_close(interpreter.get_signature_runner("other")?.call(&x)?.field("squashed"), squashed.call(&x));
    assert_computes("saved", &all, &x.clone().into(), &forward.call(&x)?)?;
    assert!(all.as_bytes().len() < 2 * 4 * 40 * 50, "the signatures share their weights");

    let one = Converter::from_saved_model(folder.path(), FromSavedModel::new().signature_keys(["other".to_owned()]))?;
    assert_eq!(Interpreter::from_bytes(one.convert()?.into_bytes(), ())?.get_signature_list()?, ["other"]);
    Ok(())
}

#[test]
fn keras_s_second_name_for_its_signature_is_left_out() -> Result<()> {
    let (folder, function) = (tempfile::tempdir()?, traced(&[-1, 2], |x| tf::tanh(x))?);
    tf::saved_model::save(&Vec::<tf::Variable>::new(), folder.path(), [("serve", function.clone()), (KEY, function)])?;
    let converter = Converter::from_saved_model(folder.path(), ())?.optimizations(Optimize::Int8);
    let converted = converter.representative_dataset([noise(&[2, 2])]).convert()?;
    assert_eq!(Interpreter::from_bytes(converted.into_bytes(), ())?.get_signature_list()?, [KEY]);
    Ok(())
}

#[test]
fn a_stateful_layer_carries_its_state_from_call_to_call() -> Result<()> {
    let model = keras::sequential![Input::new([3, 2]).batch_size(2), GRU::new(4).stateful(true)]?;
    let (converted, x) = (Converter::from_keras_model(&model)?.convert()?, noise(&[2, 3, 2])?);
    let runner = Interpreter::from_bytes(converted.as_bytes(), ())?.get_signature_runner(KEY)?;
    assert_computes("stateful", &converted, &x.clone().into(), &model.apply(&x)?)?;
    runner.call(&x)?;
    assert_close(runner.call(&x), model.apply(&x));
    Ok(())
}

#[test]
fn a_model_without_declared_inputs_converts_once_it_is_built() -> Result<()> {
    let (model, x) = (keras::Model::from_layer(Dense::new(2)), noise(&[3, 5])?);
    assert_fails(Converter::from_keras_model(&model), tf::ErrorKind::FailedPrecondition, "not built");
    let expected = model.apply(&x)?;
    assert_computes("from_layer", &Converter::from_keras_model(&model)?.convert()?, &x.into(), &expected)
}
