//! Seeded damage to valid files, through each of the [`targets`].
//!
//! `FERROFLOW_MUTATIONS=500..9000` tries other seeds, and with `--nocapture` names each before it runs. The valid files are
//! left in `target/tmp/seeds`, where `cargo fuzz` can start from them, and so is the last damaged one.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, ByteString, Result, Tensor, Tensors};
use ferroflow_formats::{archive, hdf5, tflite};

use crate::mutators;
use crate::targets::{self, fixture};

type Mutator = fn(&[u8], &mut Rng) -> Vec<u8>;

fn survives(
    name: &str,
    target: fn(&[u8]) -> Result<()>,
    originals: &[Vec<u8>],
    mutators: &[Mutator],
    rounds: u64,
) -> Result<()> {
    targets::limit();
    let corpus = Path::new(env!("CARGO_TARGET_TMPDIR")).join("seeds").join(name);
    fs::create_dir_all(&corpus)?;
    target(&originals[0])?;
    for (number, original) in originals.iter().enumerate() {
        fs::write(corpus.join(number.to_string()), original)?;
    }

    let chosen = std::env::var("FERROFLOW_MUTATIONS").ok().and_then(|range| {
        let (start, end) = range.split_once("..").unwrap_or(("0", &range));
        Some(start.parse().ok()?..end.parse().ok()?)
    });
    let (mut ran, mut refused, mut panicked) = (0, 0, Vec::new());
    for seed in chosen.clone().unwrap_or(0..rounds) {
        let random = &mut Rng::with_seed(seed);
        let (original, mutate) =
            (&originals[random.usize(..originals.len())], mutators[random.usize(..mutators.len())]);
        let damaged = mutate(original, random);
        if chosen.is_some() {
            eprintln!("{name}: seed {seed}, after {ran} ran and {refused} were refused");
            fs::write(corpus.with_extension("last"), &damaged)?;
        }
        match catch_unwind(|| target(&damaged).is_ok()) {
            Ok(true) => ran += 1,
            Ok(false) => refused += 1,
            Err(_) => panicked.push(seed),
        }
    }
    assert!(panicked.is_empty(), "{name} panicked on the seeds {panicked:?}");
    // Damage that is always refused never reaches a kernel, and damage that never is misses what matters.
    assert!(ran > 0 && refused > 0, "{ran} ran and {refused} were refused");
    Ok(())
}

macro_rules! mutation_tests {
    ($($target:ident: $rounds:literal of $($mutator:ident)+, $originals:expr;)*) => {$(
        #[test]
        fn $target() -> Result<()> {
            survives(stringify!($target), targets::$target, &$originals, &[$(mutators::$mutator),+], $rounds)
        }
    )*};
}

mutation_tests! {
    saved_model: 100 of protobuf, read("api/graphs", "version_1/saved_model.pb version_2/saved_model.pb")?;
    graph_def: 300 of graph graph protobuf, [read("api/graphs", "version_1.pb version_2.pb")?, frozen_networks()?].concat();
    checkpoint: 100 of bytes, read("api/graphs", "version_2/variables/variables.index")?;
    checkpoint_objects: 60 of protobuf, [objects()?];
    tfrecord: 200 of bytes, [record_file("")?, record_file("GZIP")?, record_file("ZLIB")?];
    example: 1000 of protobuf bytes, records()?;
    keras_config: 600 of json, [configs()?, layer_configs()?].concat();
    keras_file: 100 of bytes, read("data/keras", "regression_keras2.h5 regression_keras3.keras time_major_keras2.h5")?;
    keras_shards: 60 of json bytes, read("keras/records/shards", "model.weights.json")?;
    keras_metadata: 60 of protobuf, read("data/keras", "regression_keras2/keras_metadata.pb")?;
    tflite: 3000 of words words bytes, lite_models()?;
    flexbuffer: 3000 of bytes, custom_options()?;
    stablehlo: 600 of bytes, modules("dense scan scan_0.9.0 scatter_add take conv_transposed_3 odd_pool argmax sort");
    fast_tokenizer: 800 of words bytes, read("api/text", "fast_encoder.bin fast_decoder.bin fast_wordpiece.bin")?;
    sentencepiece: 400 of protobuf bytes, read("api/text", "unigram.model bpe.model word.model char.model")?;
    slice: 2000 of index, [b"..., 1:-1, ::-2".to_vec()];
    media: 1000 of bytes, pictures_and_sounds()?;
}

fn read(folder: &str, names: &str) -> Result<Vec<Vec<u8>>> {
    names.split(' ').map(|name| Ok(fs::read(fixture(folder).join(name))?)).collect()
}

fn bytes_of(string: Result<Tensor>) -> Result<Vec<u8>> {
    Ok(string?.item::<ByteString>()?.to_vec())
}

fn objects() -> Result<Vec<u8>> {
    let checkpoint = tf::train::load_checkpoint(fixture("api/graphs/version_2/variables/variables"))?;
    bytes_of(checkpoint.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH"))
}

fn records() -> Result<Vec<Vec<u8>>> {
    let features = [
        ("floats", tf::constant([1f32, 2.])),
        ("ints", tf::constant([3i64, 400])),
        ("words", tf::constant(["a b", "c"])),
    ];
    let example = tf::io::serialize_example(Tensors::named(features))?.to_vec();
    Ok(vec![
        example,
        bytes_of(tf::io::serialize_tensor([[1f32, 2.]]))?,
        bytes_of(tf::io::serialize_tensor(["one", "two"]))?,
    ])
}

fn record_file(compression: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let mut writer = tf::io::TFRecordWriter::new(folder.path().join("records"), compression)?;
    records()?.iter().try_for_each(|record| writer.write(record))?;
    writer.close()?;
    Ok(fs::read(folder.path().join("records"))?)
}

/// Networks of the kinds that the passes fuse, so that damage reaches the fused kernels.
fn frozen_networks() -> Result<Vec<Vec<u8>>> {
    keras::utils::set_random_seed(0);
    let (image, steps) = (keras::Input::new([6, 6, 3]), keras::Input::new([3, 4]));
    let wide = ReLU::new().apply(BatchNormalization::new().apply(Conv2D::new(4, 3).padding("same").apply(&image)))?;
    let narrow = Conv2D::new(4, 1).apply(DepthwiseConv2D::new(3).padding("same").activation("relu").apply(&wide))?;
    let pooled = Flatten::new().apply(MaxPooling2D::new(2).apply(Add::new().apply([&wide, &narrow])))?;
    let attended = LayerNormalization::new().apply(MultiHeadAttention::new(2, 2).apply([&steps, &steps]))?;
    let networks = [
        (&image, Dense::new(3).activation("softmax").apply(pooled)?),
        (&image, Conv2DTranspose::new(2, 3).strides(2).apply(AveragePooling2D::new(2).apply(&image))?),
        (&steps, Dense::new(2).activation("gelu").apply(attended)?),
        (&steps, LSTM::new(2).apply(&steps)?),
    ];
    let freeze = |(input, output): (&keras::Input, Tensors)| {
        let model = keras::Model::new(input, output)?;
        let function =
            tf::function(|x: Tensor| model.apply(x)).get_concrete_function([model.inputs()?[0].spec().clone()])?;
        Ok(tf::convert_variables_to_constants(&function)?.to_bytes())
    };
    networks.into_iter().map(freeze).collect()
}

/// A config of each kind of layer, as Keras recorded it.
fn layer_configs() -> Result<Vec<Vec<u8>>> {
    let file = flate2::read::GzDecoder::new(fs::File::open(fixture("keras/records/records.json.gz"))?);
    let records: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(file)).expect("the records are JSON");
    Ok(records["layers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|record| record["model"].to_string().into_bytes())
        .collect())
}

/// The configs that each version of Keras wrote into the fixtures.
fn configs() -> Result<Vec<Vec<u8>>> {
    let of_archive = |name| {
        Ok(archive::Reader::open(fixture(&format!("data/keras/{name}.keras")))?.read("config.json", usize::MAX)?)
    };
    let of_hdf5 = |name| {
        let attrs = hdf5::Group::open(fixture(&format!("data/keras/{name}_keras2.h5")), usize::MAX)?.attrs()?;
        Ok(attrs["model_config"].as_str().expect("a config is text").into())
    };
    let archives = ["masked_keras3", "operations_keras3", "towers_keras3"].map(of_archive);
    archives.into_iter().chain(["cudnn", "functions", "shapes", "time_major", "towers"].map(of_hdf5)).collect()
}

fn pictures_and_sounds() -> Result<Vec<Vec<u8>>> {
    const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";
    let bmp = [0, 0, 54, 40, 2, 1, 0x18_0001, 0, 8, 0, 0, 0, 0, 0x0403_0201, 0x0605].map(u32::to_le_bytes);
    let pixels = tf::cast(tf::reshape(tf::range(17 * 9 * 3), [17, 9, 3]), tf::uint8)?;
    let jpeg = |progressive| tf::image::encode_jpeg(&pixels, tf::image::EncodeJpeg::new().progressive(progressive));
    let encoded = [
        tf::image::encode_png(&pixels),
        jpeg(false),
        jpeg(true),
        tf::audio::encode_wav([[0.5f32, 0.], [-1., 1.]], 8000),
    ];
    encoded.into_iter().map(bytes_of).chain([Ok(GIF.to_vec()), Ok([b"BM", bmp.as_flattened()].concat())]).collect()
}

fn modules(names: &str) -> Vec<Vec<u8>> {
    names.split(' ').map(|name| crate::jax::CASES[name].module.clone()).collect()
}

fn lite_models() -> Result<Vec<Vec<u8>>> {
    let converted = read("api/lite", "assorted.tflite dynamic_range.tflite int8.tflite lstm.tflite variable.tflite")?;
    // They have many operators each, and the others one or two.
    let often = std::iter::repeat_n(converted, 4).flatten();
    Ok(often.chain(crate::lite::CASES.values().map(|case| case.model.clone())).collect())
}

fn custom_options() -> Result<Vec<Vec<u8>>> {
    let mut options = Vec::new();
    for name in ["detection_regular", "landmarks", "own_op", "flex_math"] {
        let file = crate::lite::CASES[name].model.clone().into();
        let model = tflite::Model::parse(&file)?;
        for operator in model.subgraph(0)?.operators() {
            options.extend(Some(operator?.custom_options.to_vec()).filter(|bytes| !bytes.is_empty()));
        }
    }
    Ok(options)
}
