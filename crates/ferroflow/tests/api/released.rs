//! What each release wrote, one file of each format, opens in every later one.
//!
//! `WRITE_RELEASED=0.2.0 cargo test --test api released` adds that version's folder. Never change a released one.

use std::path::{Path, PathBuf};

use ferroflow::keras::callbacks::BackupAndRestore;
use ferroflow::keras::quantizers::{QuantizationConfig, Quantize};
use ferroflow::keras::{self, layers::*};
use ferroflow::train::Checkpoint;
use ferroflow::{self as tf, Graph, GraphDef, IntoTensor, Result, Session, Tensor, np};

use crate::support::{assert_close, assert_same};

fn words() -> Result<Tensor> {
    tf::constant([[1, 4, 0], [2, 3, 3]])
}

fn model() -> Result<keras::Model> {
    let input = keras::Input::new([3]).dtype(tf::int32).name("words");
    let hidden = LSTM::new(2).apply(Embedding::new(5, 2).mask_zero(true).apply(&input))?;
    let hidden = (BatchNormalization::new().apply(&hidden)? + &hidden * 0.5).eval()?;
    let mut model = keras::Model::new(&input, Dense::new(1).apply(hidden)?)?;
    model.compile(keras::optimizers::Adam::new().learning_rate(0.1), "mse", ["mae"])?;
    Ok(model)
}

/// The predictions after one more step, which depend on the weights, the compile settings and the optimizer's state.
fn after_a_step(model: &keras::Model) -> Result<Tensor> {
    model.train_on_batch(words(), tf::constant([1f32, -1.]), ())?;
    model.predict(words(), ())?.into_tensor()
}

/// One epoch of one step, unless the backup has that already.
fn fit_with_backup(model: &keras::Model, folder: &Path) -> Result<keras::History> {
    let backup = BackupAndRestore::new(folder.join("backup")).delete_checkpoint(false);
    model.fit(words(), tf::constant([1f32, -1.]), keras::Fit::new().shuffle(false).verbose(0).callback(backup))
}

fn from_python(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/keras").join(file)
}

/// Models whose masks follow their own version of Keras, as a release saved them and as Python did.
const CONVERTED: [(&str, &str); 2] =
    [("converted_from_keras2.keras", "masked_keras2.keras"), ("converted_from_keras3.keras", "masked_keras3.keras")];

fn write_lite(model: &keras::Model, folder: &Path) -> Result<()> {
    let converter = tf::lite::Converter::from_keras_model(model)?.representative_dataset([words()]);
    converter.convert()?.save(folder.join("model.tflite"))?;
    converter.optimizations(tf::lite::Optimize::Int8).convert()?.save(folder.join("int8.tflite"))
}

fn open_lite(folder: &Path, expected: &Tensor) -> Result<()> {
    let predictions = |file| {
        let interpreter = tf::lite::Interpreter::new(folder.join(file), ())?;
        interpreter.get_signature_runner("serving_default")?.call(words()).into_tensor()
    };
    assert_close(predictions("model.tflite"), expected);
    assert!(tf::reduce_max(tf::abs(expected - predictions("int8.tflite")), ())?.item::<f32>()? < 0.01);
    Ok(())
}

fn write(folder: &Path) -> Result<()> {
    std::fs::create_dir(folder)?;
    let model = model()?;
    let predictions = after_a_step(&model)?;
    model.save(folder.join("model.keras"))?;
    model.save(folder.join("model.h5"))?;
    model.save_weights(folder.join("model.weights.h5"))?;
    model.save_weights(folder.join("weights.h5"))?;
    Checkpoint::new().with("model", &model).with("optimizer", model.optimizer()?).save(folder.join("ckpt"))?;
    model.export(folder.join("saved_model"))?;
    let serve = tf::saved_model::load(folder.join("saved_model"), ())?.signature("serving_default")?;
    tf::convert_variables_to_constants(&serve)?.write(folder.join("frozen.pb"))?;
    write_lite(&model, folder)?;
    np::save(folder.join("words.npy"), words())?;
    np::savez_compressed(folder.join("expected.npz"), [("now", predictions), ("next", after_a_step(&model)?)])?;
    fit_with_backup(&keras::models::load_model(folder.join("model.keras"), ())?, folder)?;
    for (converted, original) in CONVERTED {
        keras::models::load_model(from_python(original), ())?.save(folder.join(converted))?;
    }
    write_quantized(folder)?;
    let mut records = tf::io::TFRecordWriter::new(folder.join("words.tfrecord"), ())?;
    records.write(tf::io::serialize_tensor(words())?.item::<tf::ByteString>()?)?;
    records.close()
}

/// A model with both modes, in layers that have configs and in an attention's projections, which have none.
fn write_quantized(folder: &Path) -> Result<()> {
    let input = keras::Input::new([3]).dtype(tf::int32);
    let hidden = Embedding::new(5, 6).embeddings_initializer("he_normal").apply(&input)?;
    let model =
        keras::Model::new(&input, Dense::new(3).apply(MultiHeadAttention::new(2, 3).apply([&hidden, &hidden]))?)?;
    model.quantize(Quantize::new("int8").filters(["dense", "query"]))?;
    model.quantize(QuantizationConfig::int4(Some(4)))?;
    model.save(folder.join("quantized.keras"))?;
    np::save(folder.join("quantized.npy"), model.predict(words(), ()))
}

fn open(folder: &Path) -> Result<()> {
    let expected = np::load_npz(folder.join("expected.npz"))?;
    let (now, next) = (expected.get("now")?, expected.get("next")?);
    let restored = |load: &dyn Fn(&keras::Model) -> Result<()>| model().and_then(|model| load(&model).map(|()| model));
    let from_weights = |model: &keras::Model| {
        model.optimizer()?.build(&model.trainable_weights())?;
        model.load_weights(folder.join("model.weights.h5"), ())
    };
    let from_checkpoint = |model: &keras::Model| {
        model.optimizer()?.build(&model.trainable_weights())?;
        let checkpoint = Checkpoint::new().with("model", model).with("optimizer", model.optimizer()?);
        checkpoint.restore(tf::train::latest_checkpoint(folder)?.expect("there is a checkpoint"))?.assert_consumed()
    };
    for model in [
        keras::models::load_model(folder.join("model.keras"), ())?,
        keras::models::load_model(folder.join("model.h5"), ())?,
        restored(&from_weights)?,
        restored(&from_checkpoint)?,
    ] {
        assert_close(model.predict(words(), ()), &now);
        assert_close(after_a_step(&model), &next);
    }
    assert_close(restored(&|model| model.load_weights(folder.join("weights.h5"), ()))?.predict(words(), ()), &now);
    assert_close(
        tf::saved_model::load(folder.join("saved_model"), ())?.signature("serving_default")?.call(words()),
        &now,
    );
    // The first release wrote no Lite files.
    if !folder.ends_with("0.1.0") {
        open_lite(folder, &tf::constant(&now)?)?;
    }
    let resumed = model()?;
    assert!(fit_with_backup(&resumed, folder)?.epochs().is_empty());
    assert_close(resumed.predict(words(), ()), &next);
    let recorded = np::load_npz(from_python("expected.npz"))?;
    for (converted, original) in CONVERTED {
        let model = keras::models::load_model(folder.join(converted), ())?;
        for (index, output) in model.predict(recorded.get(&format!("{original}/input_0")), ())?.iter().enumerate() {
            assert_close(output, recorded.get(&format!("{original}/output_{index}")));
        }
    }
    if !folder.ends_with("0.1.0") {
        let quantized = keras::models::load_model(folder.join("quantized.keras"), ())?;
        assert_close(quantized.predict(words(), ()), np::load(folder.join("quantized.npy")));
    }
    let session = Session::new(&Graph::from_graph_def(GraphDef::read(folder.join("frozen.pb"))?)?);
    assert_close(session.run(["Identity:0"], [("words", words())]), &now);
    assert_same(np::load(folder.join("words.npy")), words());
    let records = tf::data::TFRecordDataset::new([folder.join("words.tfrecord")], ())?;
    assert_same(tf::io::parse_tensor(records.iter().next().expect("there is a record"), tf::int32), words());
    Ok(())
}

#[test]
fn every_release_s_files_open() -> Result<()> {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/released");
    if let Some(version) = std::env::var_os("WRITE_RELEASED") {
        write(&releases.join(version))?;
    }
    assert!(releases.join("0.1.0").is_dir());
    std::fs::read_dir(releases)?.try_for_each(|release| open(&release?.path()))
}
