//! One function for each parser, which takes any bytes as far as they go: parsed, loaded and run. Each may fail, but not
//! panic, abort or hang. The mutation tests and the targets in `fuzz/` both call them.

use std::fs;
use std::path::{Path, PathBuf};

use ferroflow::io::Feature;
use ferroflow::{self as tf, ByteString, DType, Result, Tensor, TensorSpec, Tensors, Variable, keras};
use ferroflow_formats::proto;

pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_NODES: usize = 5000;
pub const MAX_ROUNDS: usize = 40;

/// Limits that the fixtures keep to, and under which nothing takes long.
pub fn limit() {
    let sizes = tf::Limits::new().max_unpacked_bytes(MAX_BYTES).max_image_bytes(MAX_BYTES).max_tensor_bytes(MAX_BYTES);
    sizes.max_inlined_nodes(MAX_NODES).max_loop_rounds(MAX_ROUNDS).apply();
}

/// A path under `crates/ferroflow/tests`, from that crate or from `fuzz/`.
pub fn fixture(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().find(|folder| folder.join("crates").is_dir());
    root.expect("the tests are in the repository").join("crates/ferroflow/tests").join(name)
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let (source, target) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if source.is_dir() { copy_folder(&source, &target)? } else { fs::copy(source, target).map(drop)? }
    }
    Ok(())
}

/// Gives `read` a folder, which is a copy of a fixture if one is named, with `bytes` as one of its files.
fn in_folder(original: Option<&str>, file: &str, bytes: &[u8], read: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    original.map_or(Ok(()), |original| copy_folder(&fixture(original), folder.path()))?;
    fs::write(folder.path().join(file), bytes)?;
    read(folder.path())
}

/// A tensor that fits a spec.
fn example_of(spec: &TensorSpec) -> Result<Tensor> {
    let sizes = spec.shape().as_list().unwrap_or_default().into_iter().map(|size| size.unwrap_or(2));
    let shape = tf::TensorShape::from(Vec::from_iter(sizes));
    if spec.dtype() == DType::String { tf::fill(&shape, "cat") } else { tf::ones(&shape, spec.dtype()) }
}

fn arguments_for(inputs: &Tensors) -> Result<Tensors> {
    inputs.map(|input| example_of(input.spec()))
}

/// Tries everything, and succeeds if anything did.
fn any(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    results.into_iter().reduce(Result::or).unwrap_or(Ok(()))
}

/// `saved_model.pb`, beside the variables and assets of a model of the same version of TensorFlow.
pub fn saved_model(bytes: &[u8]) -> Result<()> {
    let has_objects =
        proto::decode::<proto::SavedModel>(bytes)?.meta_graphs.iter().any(|meta| meta.object_graph_def.is_some());
    let original = if has_objects { "api/graphs/version_2" } else { "api/graphs/version_1" };
    in_folder(Some(original), "saved_model.pb", bytes, |folder| {
        let model = tf::saved_model::load(folder, ())?;
        let serve = |key| {
            let signature = model.signature(key)?;
            signature.call(arguments_for(&signature.inputs())?).map(drop)
        };
        let call = |name, argument: Result<Tensor>| model.function(name)?.call(argument).map(drop);
        let functions = [call("scale", tf::ones([1, 2], ())), call("look_up", tf::constant(["cat"]))];
        any(model.signature_keys().into_iter().map(serve).chain(functions))
    })
}

/// A GraphDef, with every placeholder fed and every end fetched.
pub fn graph_def(bytes: &[u8]) -> Result<()> {
    let definition = tf::GraphDef::from_bytes(bytes)?;
    let session = tf::Session::new(&tf::Graph::from_graph_def(definition.clone())?);
    let placeholders = session.graph().get_operations().into_iter().filter(|node| node.op_type() == "Placeholder");
    let feeds = Vec::from_iter(
        placeholders.filter_map(|node| Some((node.outputs()[0].clone(), example_of(node.outputs()[0].spec()).ok()?))),
    );
    any(definition.output_nodes().map(|name| session.run([format!("{name}:0")], feeds.clone()).map(drop)))
}

/// What follows a block in a checkpoint's index, and each part of a record.
pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length of the first block of a checkpoint's index.
pub fn first_block_len(index: &[u8]) -> usize {
    (1..).find(|&end| index[end..].starts_with(&checksum(&index[..end]))).expect("a fixture has a block")
}

fn read_checkpoint(folder: &Path) -> Result<()> {
    let prefix = folder.join("variables/variables");
    let reader = tf::train::load_checkpoint(&prefix)?;
    let read = any(reader.specs()?.keys().map(|key| reader.get_tensor(key).map(drop)));
    let gain = Variable::new(0f32)?;
    let restored = tf::train::Checkpoint::new().with("gain", &gain).restore(&prefix).map(drop);
    read.and(restored).and(tf::saved_model::load(folder, ()).map(drop))
}

/// A checkpoint's index. It is read as it is, and as the first block of a sound one, to get past the checksum.
pub fn checkpoint(bytes: &[u8]) -> Result<()> {
    const MODEL: &str = "api/graphs/version_2";
    const INDEX: &str = "variables/variables.index";
    let sound = fs::read(fixture(MODEL).join(INDEX))?;
    let (len, mut block) = (first_block_len(&sound), bytes.to_vec());
    block.resize(len, 0);
    let mended = [&block, &checksum(&block)[..], &sound[len + 4..]].concat();
    any([bytes, &mended].map(|index| in_folder(Some(MODEL), INDEX, index, read_checkpoint)))
}

/// The graph of objects in a checkpoint.
pub fn checkpoint_objects(bytes: &[u8]) -> Result<()> {
    let (folder, gain) = (tempfile::tempdir()?, Variable::new(0f32)?);
    let prefix = format!("{}/checkpoint", folder.path().display());
    let keys = ["_CHECKPOINTABLE_OBJECT_GRAPH", "gain/.ATTRIBUTES/VARIABLE_VALUE"];
    tf::io::save_v2(&*prefix, keys, [""; 2], (tf::constant(ByteString::from(bytes)), tf::constant(1f32)))?;
    tf::train::Checkpoint::new().with("gain", &gain).restore(&prefix)?.assert_existing_objects_matched()
}

/// A TFRecord file of Examples, under each compression.
pub fn tfrecord(bytes: &[u8]) -> Result<()> {
    in_folder(None, "records", bytes, |folder| {
        any(["", "GZIP", "ZLIB"].map(|compression| {
            let records = tf::data::TFRecordDataset::new(folder.join("records"), compression)?;
            any(records.iter().map(|record| example(&record?.single()?.item::<ByteString>()?)))
        }))
    })
}

/// One record: an Example, or a serialized tensor.
pub fn example(bytes: &[u8]) -> Result<()> {
    let record = tf::constant(ByteString::from(bytes))?;
    let features = [
        ("floats", Feature::fixed_len([2], DType::Float32)),
        ("ints", Feature::var_len(DType::Int64)),
        ("words", Feature::ragged(DType::String)),
    ];
    let tensors = [DType::Float32, DType::String].map(|dtype| tf::io::parse_tensor(&record, dtype).map(drop));
    let lists = [("floats", Feature::fixed_len_sequence([2], DType::Float32).allow_missing(true)), features[1].clone()];
    let sequence = tf::io::parse_single_sequence_example(&record, features.clone(), lists).map(drop);
    any(tensors.into_iter().chain([sequence, tf::io::parse_single_example(&record, features).map(drop)]))
}

fn predict(model: &keras::Model) -> Result<()> {
    model.predict_on_batch(arguments_for(&model.inputs()?)?).map(drop)
}

/// The JSON of a Keras model.
pub fn keras_config(bytes: &[u8]) -> Result<()> {
    predict(&keras::models::model_from_json(&String::from_utf8_lossy(bytes))?)
}

/// A whole `.keras` or `.h5` file.
pub fn keras_file(bytes: &[u8]) -> Result<()> {
    in_folder(None, "model", bytes, |folder| predict(&keras::models::load_model(folder.join("model"), ())?))
}

/// A `.weights.json`, beside the shards that Keras wrote.
pub fn keras_shards(bytes: &[u8]) -> Result<()> {
    let model = keras::sequential![keras::Input::new([2]), keras::layers::Dense::new(3), keras::layers::Dense::new(1)]?;
    let index = "model.weights.json";
    in_folder(Some("keras/records/shards"), index, bytes, |folder| model.load_weights(folder.join(index), ()))
}

/// `keras_metadata.pb`, which holds the configs of a SavedModel that Keras 2 wrote.
pub fn keras_metadata(bytes: &[u8]) -> Result<()> {
    let original = Some("data/keras/regression_keras2");
    in_folder(original, "keras_metadata.pb", bytes, |folder| predict(&keras::models::load_model(folder, ())?))
}

/// A `.tflite` file.
pub fn tflite(bytes: &[u8]) -> Result<()> {
    let mut interpreter = tf::lite::Interpreter::from_bytes(bytes, ())?;
    for input in interpreter.get_input_details().to_vec() {
        interpreter.set_tensor(input.index(), example_of(&TensorSpec::new(input.shape(), input.dtype())))?;
    }
    let described = interpreter.count_params().and(interpreter.unsupported_ops());
    interpreter.invoke().and(described.map(drop))
}

/// The options of a custom operator in a `.tflite` file.
pub fn flexbuffer(bytes: &[u8]) -> Result<()> {
    Ok(ferroflow_formats::tflite::Flex::parse(bytes).map(drop)?)
}

/// What stands between NumPy's brackets, for reading and for writing.
pub fn slice(bytes: &[u8]) -> Result<()> {
    let (text, cube) = (&*String::from_utf8_lossy(bytes), tf::reshape(tf::range(24), [2, 3, 4])?);
    let rows = tf::RaggedTensor::from_row_lengths([1, 2, 3], [2i64, 0, 1])?;
    let reads = [cube.slice(text).map(drop), cube.numpy()?.slice(text).map(drop), rows.slice(text).map(drop)];
    any(reads.into_iter().chain([Variable::new(&cube)?.assign_slice(text, 0)]))
}

/// An image or a sound.
pub fn media(bytes: &[u8]) -> Result<()> {
    let contents = tf::constant(ByteString::from(bytes))?;
    let header = tf::image::extract_jpeg_shape(&contents).map(drop);
    any([header, tf::image::decode_image(&contents, 3).map(drop), tf::audio::decode_wav(&contents, ()).map(drop)])
}

const TEXTS: [&str; 3] = ["The ﬁne  Café's<sep> 日本 foxes!", "", "others"];

/// A SentencePiece model.
pub fn sentencepiece(bytes: &[u8]) -> Result<()> {
    let round_trip = |nbest_size| {
        let tokenizer = tf::text::SentencepieceTokenizer::new(bytes)?.nbest_size(nbest_size).add_eos(true);
        tokenizer.detokenize(tokenizer.tokenize_with_offsets(TEXTS)?.0).map(drop)
    };
    any([0, 4, -1].map(round_trip))
}

/// The model of one of TensorFlow Text's fast ops.
pub fn fast_tokenizer(bytes: &[u8]) -> Result<()> {
    let (model, texts) = (tf::constant(bytes)?, tf::constant(TEXTS)?);
    let (ids, splits) = ([3, 0, 9], [0i64, 3]);
    let op = tf::raw_ops::op;
    let encoder = op("TFText>FastSentencepieceTokenize").input(&model).input(&texts).input(0).input(0f32);
    let fast = [
        encoder.input(true).input(true).input(false),
        op("TFText>FastSentencepieceDetokenize").input(&model).input(ids).input(splits),
        op("FastWordpieceTokenizeWithOffsets").input(&texts).input(&model),
        op("TFText>FastWordpieceDetokenize").input(ids).input(splits).input(&model),
        op("FastBertNormalize").input(&texts).input(&model).attr("get_offsets", true),
    ];
    any(fast.map(|call| call.run().map(drop)))
}

/// A StableHLO module, which is called on each set of inputs that a seed takes.
pub fn stablehlo(bytes: &[u8]) -> Result<()> {
    let floats = |shape: &[i32]| tf::ones(shape, ());
    let arguments = [
        vec![floats(&[2, 20]), floats(&[20, 16]), floats(&[16])],
        vec![floats(&[4, 2, 3]), floats(&[3, 3])],
        vec![floats(&[6, 3]), tf::constant([1, 7]), floats(&[2, 3])],
        vec![floats(&[6, 3]), tf::constant([[1, 7]])],
        vec![floats(&[2, 3, 4, 2]), floats(&[3, 3, 2, 3])],
        vec![floats(&[2, 7])],
        vec![floats(&[2, 5, 3])],
    ];
    let call = |inputs: Vec<Tensor>| {
        let call = tf::raw_ops::op("XlaCallModule").inputs(inputs).attr("version", 10).attr("Tout", [DType::Float32]);
        call.attr("module", ByteString::from(bytes)).attr("Sout", [tf::TensorShape::unknown()]).outputs()
    };
    let traced = |inputs: Vec<Result<Tensor>>| tf::function(call).call(inputs.into_iter().collect::<Result<Vec<_>>>()?);
    any(arguments.map(|inputs| traced(inputs).map(drop)))
}
