//! Preparing data, drawing, and the applications.

use std::path::Path;

use ferroflow::keras::applications::{self, EfficientNetB0, MobileNetV2, ResNet50, VGG16};
use ferroflow::keras::preprocessing::text::{Splitting, Tokenizer, text_to_word_sequence};
use ferroflow::keras::{self, layers::*, utils::*};
use ferroflow::{self as tf, ErrorKind, Result, Tensors, s};
use serde_json::Value;

use crate::records::RECORDS;
use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, numbers};

#[test]
fn labels_and_sequences_become_arrays() {
    assert_same(to_categorical([[1u8], [0]], 3), [[0f32, 1., 0.], [1., 0., 0.]]);
    assert_invalid(to_categorical([3], 3), "label 3");
    assert_invalid(to_categorical([-1], ()), "label -1");
    let sequences = [vec![1i64, 2, 3], vec![], vec![4]];
    assert_same(pad_sequences(sequences.clone(), ()), [[1, 2, 3], [0, 0, 0], [0, 0, 4]]);
    let after = PadSequences::from(2).padding("post").truncating("post").value(-1.0).dtype(tf::float32);
    assert_same(pad_sequences(&sequences, after), [[1f32, 2.], [-1., -1.], [4., -1.]]);
    assert_same(pad_sequences([[[1, 2]]], 2), [[[0, 0], [1, 2]]]);
    assert_invalid(pad_sequences(&sequences, PadSequences::new().padding("left")), "pre, post");
}

#[test]
fn a_tokenizer_numbers_words_by_their_counts() -> Result<()> {
    assert_eq!(text_to_word_sequence("A-b c", Splitting::new().lower(false).split("-")), ["A", "b c"]);
    let mut tokenizer = Tokenizer::new().num_words(4);
    assert_fails(tokenizer.texts_to_matrix(["a"], "tfidf"), ErrorKind::FailedPrecondition, "fit_on_texts");
    tokenizer.fit_on_texts(["The cat, the dog.", "a dog"]);
    assert_eq!((tokenizer.word_index()["a"], tokenizer.word_counts()["the"], tokenizer.document_count()), (4, 2, 2));
    assert_eq!(tokenizer.texts_to_sequences(["a cat the dog fish"]), [[3, 1, 2]]);
    assert_eq!(tokenizer.sequences_to_texts([[2, 4, 9, 1]]), ["dog the"]);
    let matrix = |mode| tokenizer.texts_to_matrix(["the the dog"], mode);
    assert_close(matrix("binary"), [[0, 1, 1, 0]]);
    assert_close(matrix("count"), [[0, 2, 1, 0]]);
    assert_close(matrix("tfidf"), [[0., (1. + 2f64.ln()) * 2f64.ln(), (5f64 / 3.).ln(), 0.]]);
    assert_close(tokenizer.sequences_to_matrix([[1, 1, 3, 9]], "freq"), [[0., 0.5, 0., 0.25]]);

    let mut letters = Tokenizer::new().char_level(true).oov_token("?");
    letters.fit_on_texts(["Abb"]);
    assert_eq!((letters.sequences_to_texts([[3, 7, 2]]), &*letters.index_word()[&2]), (vec!["a ? b".to_owned()], "b"));
    pad_sequences(letters.texts_to_sequences(["bz"]), 3).map(|rows| assert_same(rows, [[0, 2, 1]]))
}

fn first(dataset: &tf::data::Dataset) -> Result<Tensors> {
    dataset.iter().next().unwrap()
}

#[test]
fn windows_slide_over_a_series() -> Result<()> {
    let (series, options) = (tf::range(12)?, Timeseries::new().sequence_stride(3).sampling_rate(2).start_index(1));
    let batch = first(&timeseries_dataset_from_array(&series, &series * 10, 3, options.clone().end_index(11))?)?;
    assert_same(&batch[0], [[1, 3, 5], [4, 6, 8]]);
    assert_same(&batch[1], [10, 40]);
    let mixed =
        first(&timeseries_dataset_from_array(&series, Tensors::new(), 1, Timeseries::new().shuffle(true).seed(1))?)?;
    assert_ne!(numbers(&mixed), numbers(&series));
    assert_same(tf::sort(mixed.slice(s![.., 0]), ()), &series);
    assert_invalid(timeseries_dataset_from_array(&series, Tensors::new(), 7, options), "no window");
    Ok(())
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap())?;
    Ok(std::fs::write(path, bytes)?)
}

#[test]
fn pictures_load_from_folders() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, shade) in [("b/1.png", 30u8), ("a/deep/1.PNG", 20), ("a/2.png", 10), ("b/2.png", 40), (".c/1.png", 0)] {
        let png = tf::image::encode_png([[[shade], [shade + 2]]])?.item::<tf::ByteString>()?;
        write(&folder.path().join(name), &png)?;
    }
    write(&folder.path().join("a/notes.txt"), b"")?;
    let grey = LoadImg::from([1, 4]).color_mode("grayscale");
    assert_same(img_to_array(load_img(folder.path().join("a/2.png"), grey)), [[[10f32], [10.], [12.], [12.]]]);

    let options = || ImageDirectory::new().image_size([1, 1]).color_mode("grayscale");
    let all = image_dataset_from_directory(&folder, options().shuffle(false))?;
    assert_eq!((numbers(&first(&all)?[0]), all.labels()), (vec![11., 21., 31., 41.], &[0, 0, 1, 1][..]));
    assert_same(&first(&all)?[1], [0, 0, 1, 1]);
    // NumPy's `RandomState(1)` gives the permutation 3 2 0 1.
    let split = || options().validation_split(0.25).subset("validation");
    let held = image_dataset_from_directory(&folder, split().seed(1).label_mode("categorical"))?;
    assert_eq!(
        (held.file_paths(), numbers(&first(&held)?[1])),
        (&[folder.path().join("a/deep/1.PNG")][..], vec![1., 0.])
    );
    assert_invalid(image_dataset_from_directory(&folder, split()), "seed");

    let mut model = keras::sequential![Flatten::new(), Dense::new(1).kernel_initializer("zeros")]?;
    model.compile("sgd", "mse", ())?;
    let binary = image_dataset_from_directory(&folder, options().label_mode("binary"))?;
    assert_eq!(model.fit_dataset(&binary, keras::Fit::new().verbose(0))?.get("loss")?, [0.5]);
    write(&folder.path().join("b/2.png"), b"broken")?;
    assert!(first(&all).unwrap_err().to_string().contains("2.png"));
    Ok(())
}

#[test]
fn photographs_are_turned_upright_on_request() -> Result<()> {
    let corner = tf::pad(tf::fill([8, 8, 1], tf::constant(255u8)), [[0, 8], [0, 16], [0, 0]], ())?;
    let (jpeg, folder) = (tf::image::encode_jpeg(corner, 100)?.item::<tf::ByteString>()?, tempfile::tempdir()?);
    let path = folder.path().join("photo.jpg");
    // Where EXIF's orientations put the first corner of what is stored: the rows, then its row and column in blocks.
    let corners = [[2, 0, 0], [2, 0, 2], [2, 1, 2], [2, 1, 0], [3, 0, 0], [3, 0, 1], [3, 2, 1], [3, 2, 0]];
    for (orientation, [rows, row, column]) in (1..).zip(corners) {
        let note =
            [&b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation], &[0; 6]]
                .concat();
        write(&path, &[&jpeg[..2], &note, &jpeg[2..]].concat())?;
        let pixels = load_img(&path, LoadImg::new().exif_transpose(true))?;
        assert_eq!((pixels.shape().dim(0)?, pixels.slice(s![8 * row, 8 * column, 0])?.item::<u8>()?), (8 * rows, 255));
    }
    Ok(())
}

#[test]
fn texts_load_from_folders() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write(&folder.path().join("good/1.txt"), b"fine film")?;
    write(&folder.path().join("bad/1.txt"), b"dull")?;
    let options = || TextDirectory::new().shuffle(false).max_length(4);
    let batch =
        first(&*text_dataset_from_directory(&folder, options().class_names(vec!["good".into(), "bad".into()]))?)?;
    assert_same(&batch[0], ["fine", "dull"]);
    assert_same(&batch[1], [0, 1]);
    assert_same(first(&*text_dataset_from_directory(&folder, options().label_mode("none"))?), ["dull", "fine"]);
    assert_invalid(text_dataset_from_directory(&folder, options().class_names(vec!["odd".into()])), "bad, good");
    assert_fails(image_dataset_from_directory(&folder, ()), ErrorKind::NotFound, "png");
    Ok(())
}

#[test]
fn models_and_histories_are_drawn() -> Result<()> {
    let (input, folder) = (keras::Input::new([1]), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let hidden = Dense::new(1).name("<script>&").apply(Dense::new(4).apply(&input))?;
    let mut model = keras::Model::new(&input, &hidden + &input)?;
    plot_model(&model, folder.join("model.svg"), PlotModel::new().show_layer_names(true).show_shapes(true))?;
    let svg = std::fs::read_to_string(folder.join("model.svg"))?;
    assert_eq!((svg.matches("<rect").count(), svg.matches("\"arrow\"").count()), (4, 3));
    assert!(svg.contains(">&lt;script&gt;&amp; (Dense)<") && svg.contains(">(None, 4)<"), "{svg}");
    assert_invalid(plot_model(&model, folder.join("model.png"), ()), ".svg");

    let x = tf::constant([[1f32], [2.]])?;
    model.compile("sgd", "mse", ["mae"])?;
    let history =
        model.fit(&x, -&x, keras::Fit::new().epochs(6).validation_data(&x, &x).validation_freq(3).verbose(0))?;
    plot_history(&history, folder.join("history.svg"))?;
    let svg = std::fs::read_to_string(folder.join("history.svg"))?;
    // After the legend's line comes the curve of the loss.
    let across = |class: &str| {
        let curve = svg.split(&format!("class=\"{class}\" d=\"M")).nth(2).unwrap().split('"').next().unwrap();
        curve.split(" L").map(|point| point.split(',').next().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(across("training"), ["80.0", "188.0", "296.0", "404.0", "512.0", "620.0"]);
    assert_eq!(across("validation"), ["296.0", "620.0"]);
    assert!(svg.contains(">val_mae<"));
    assert_invalid(plot_history(&Default::default(), folder.join("history.svg")), "no epochs");
    Ok(())
}

/// Each layer's class and config as Ferroflow reads them, and the layers that feed it.
fn architecture(model: &Value) -> Result<Vec<String>> {
    let describe = |layer: &Value| {
        let class = layer["class_name"].as_str().unwrap();
        if class == "InputLayer" {
            return Ok(format!("{} {}", layer["name"], layer["config"]["batch_shape"]));
        }
        let config = keras::AnyLayer::from_config(class, &layer["config"].to_string().parse()?)?.get_config()?;
        let calls = layer["inbound_nodes"].to_string();
        let sources: Vec<_> =
            calls.split("keras_history").skip(1).map(|rest| rest.split(']').next().unwrap()).collect();
        Ok(format!("{class} {config} {sources:?}"))
    };
    model["config"]["layers"].as_array().unwrap().iter().map(describe).collect()
}

/// The counts are those of Keras's networks without their tops, and then the tops' for five classes.
macro_rules! application_tests {
    ($($test:ident $name:ident $count:expr;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            let (model, recorded) = ($name::new().input_shape([33, 32, 3]).classes(5).build()?, &RECORDS["applications"][stringify!($name)]);
            let (got, wanted) = (architecture(&serde_json::from_str(&model.to_json()?).unwrap())?, architecture(recorded)?);
            got.iter().zip(&wanted).for_each(|(got, wanted)| assert_eq!(got, wanted));
            assert_eq!((got.len(), model.count_params()), (wanted.len(), $count));
            assert_eq!(model.name(), recorded["config"]["name"]);
            Ok(())
        }
    )*};
}

application_tests! {
    resnet50_is_keras_network ResNet50 23_587_712 + 2049 * 5;
    mobilenet_v2_is_keras_network MobileNetV2 2_257_984 + 1281 * 5;
    vgg16_is_keras_network VGG16 14_714_688 + (513 + 4097) * 4096 + 4097 * 5;
    efficientnet_b0_is_keras_network EfficientNetB0 4_049_571 + 1281 * 5;
}

#[test]
fn applications_take_weights_from_a_file() -> Result<()> {
    let (small, folder) = (MobileNetV2::new().alpha(0.35).include_top(false).pooling("max"), tempfile::tempdir()?);
    let (model, path) = (small.build()?, folder.path().join("small.weights.h5"));
    model.save_weights(&path)?;
    let image = applications::mobilenet_v2::preprocess_input(tf::fill([1, 32, 32, 3], 255))?;
    assert_close(&image, tf::ones([1, 32, 32, 3], ()));
    assert_same(small.clone().weights(&path).build()?.apply(&image), model.apply(&image));
    assert_invalid(small.alpha(0.5).weights(&path).build(), "has shape");
    assert_invalid(VGG16::new().input_shape([16, 16, 3]).build(), "at least 32");
    assert_close(applications::resnet50::preprocess_input([[200u8, 100, 0]]), [[-103.939, -16.779, 76.32]]);
    Ok(())
}

#[test]
fn hidden_files_count_in_a_seeded_split_as_in_python() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("a"))?;
    ["._1.txt", ".hidden.txt", "1.txt", "2.txt"]
        .iter()
        .try_for_each(|name| std::fs::write(folder.path().join("a").join(name), ""))?;
    // NumPy's `RandomState(1)` gives the permutation 3 2 0 1.
    for (subset, expected) in [("training", &["2.txt", "1.txt"][..]), ("validation", &[".hidden.txt"])] {
        let options = TextDirectory::new().validation_split(0.25).seed(1).subset(subset);
        let found = text_dataset_from_directory(&folder, options)?;
        assert_eq!(Vec::from_iter(found.file_paths().iter().map(|path| path.file_name().unwrap())), expected);
    }
    Ok(())
}

#[test]
fn efficientnet_rescales_for_the_published_weights() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("b0.weights.h5");
    let network = EfficientNetB0::new().include_top(false).input_shape([32, 32, 3]);
    let rescalings =
        |model: &keras::Model| model.layers().iter().filter(|layer| layer.class_name() == "Rescaling").count();
    let model = network.build()?;
    model.weights()[0].assign([0.485f32, 0.456, 0.406])?;
    model.weights()[1].assign([0.229f32, 0.224, 0.225])?;
    model.save_weights(&path)?;
    assert_eq!((rescalings(&model), rescalings(&network.weights(&path).build()?)), (1, 2));
    Ok(())
}
