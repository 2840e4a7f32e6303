//! Keras's files. Those under `data/keras` were written by real Keras, through `tools/keras_fixtures.py`.

use std::path::{Path, PathBuf};

use ferroflow::keras::layers::*;
use ferroflow::keras::metrics::{Metric, Precision, Recall};
use ferroflow::keras::models::{clone_model, load_model, model_from_json};
use ferroflow::keras::saving::LoadWeights;
use ferroflow::keras::{self, Config, Fit, Input, Model};
use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors, np, s};
use ferroflow_formats::archive;

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/keras").join(name)
}

/// The arrays `FILE/KIND_0` and so on that Keras recorded.
fn recorded(file: &str, kind: &str) -> Result<Tensors> {
    let arrays = np::load_npz(fixture("expected.npz"))?;
    (0..).map_while(|index| arrays.get(&format!("{file}/{kind}_{index}")).ok()).map(tf::constant).collect()
}

#[track_caller]
fn assert_outputs(model: &Model, file: &str) -> Result<()> {
    let (outputs, expected) = (model.predict(recorded(file, "input")?, ())?, recorded(file, "output")?);
    assert_eq!(outputs.len(), expected.len());
    for (index, (output, expected)) in outputs.iter().zip(&expected).enumerate() {
        println!("{file}, output {index}");
        assert_eq!(output.dtype(), expected.dtype());
        assert_close(output, expected);
    }
    Ok(())
}

#[track_caller]
fn assert_same_weights(model: &Model, other: &Model) {
    assert_eq!(model.weights().len(), other.weights().len());
    model.weights().iter().zip(other.weights()).for_each(|(weight, other)| assert_same(weight, other));
}

/// The model after a trip through each format.
fn reloaded(model: &Model) -> Result<Vec<Model>> {
    let folder = tempfile::tempdir()?;
    let trip = |name| model.save(folder.path().join(name)).and_then(|()| load_model(folder.path().join(name), ()));
    ["model.keras", "model.h5"].into_iter().map(trip).collect()
}

fn quiet() -> Fit<'static> {
    Fit::new().verbose(0)
}

macro_rules! files {
    ($($test:ident $file:literal)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            let model = load_model(fixture($file), ())?;
            assert_outputs(&model, $file)?;
            reloaded(&model)?.iter().try_for_each(|model| assert_outputs(model, $file))
        }
    )*};
}

files! {
    nested_models_of_keras_3 "towers_keras3.keras"
    nested_models_of_keras_2 "towers_keras2.keras"
    nested_models_in_h5 "towers_keras2.h5"
    masks_of_keras_3 "masked_keras3.keras"
    masks_of_keras_2 "masked_keras2.keras"
    operations_of_keras_3 "operations_keras3.keras"
    functions_of_tensorflow "functions_keras2.h5"
    options_that_keras_3_renamed "renamed_keras2.h5"
    time_major_layers "time_major_keras2.h5"
    a_bare_list_of_cudnn_layers "cudnn_keras2.h5"
}

#[test]
fn ops_that_keras_3_lacks_load_but_are_not_saved() -> Result<()> {
    let model = load_model(fixture("shapes_keras2.h5"), ())?;
    assert_outputs(&model, "shapes_keras2.h5")?;
    assert_fails(model.to_json(), ErrorKind::Unimplemented, "the op Shape has no counterpart");
    Ok(())
}

#[test]
fn hard_sigmoid_goes_by_the_version_of_the_file() -> Result<()> {
    for (file, expected) in [("hard_sigmoid_keras2.h5", [0.7, 1.0]), ("hard_sigmoid_keras3.keras", [0.66667, 0.93333])]
    {
        let model = load_model(fixture(file), ())?;
        for model in reloaded(&model)?.iter().chain([&model]) {
            assert_close(model.predict(tf::constant([[1f32, 2.6]]), ()), [expected]);
        }
    }
    Ok(())
}

#[test]
fn names_structure_and_frozen_layers_are_kept() -> Result<()> {
    for file in ["towers_keras3.keras", "towers_keras2.h5"] {
        let model = reloaded(&load_model(fixture(file), ())?)?.remove(0);
        assert_eq!((model.inputs()?.names(), model.outputs()?.names()), (vec!["left", "right"], vec!["gap", "right"]));
        assert_eq!((model.trainable_weights().len(), model.non_trainable_weights().len()), (4, 5));
        assert!(model.get_layer("head")?.trainable_weights().is_empty());
    }
    Ok(())
}

#[test]
fn training_goes_on_as_it_does_in_keras() -> Result<()> {
    for ending in ["keras3.keras", "keras3.h5", "keras2.keras", "keras2.h5", "keras2"] {
        let file = format!("regression_{ending}");
        let model = load_model(fixture(&file), ())?;
        assert_outputs(&model, &file)?;
        assert_eq!(model.optimizer()?.iterations()?, 3);
        let y = np::load_npz(fixture("expected.npz"))?.get(&format!("{file}/y"))?;
        let history = model.fit(recorded(&file, "input")?, tf::constant(y)?, quiet().shuffle(false))?;
        assert_eq!(history.get("mae")?.len(), 1);
        model.weights().iter().zip(recorded(&file, "resumed")?).for_each(|(weight, keras)| assert_close(weight, keras));
    }
    Ok(())
}

#[derive(tf::Module)]
struct MyGate {
    units: usize,
    gain: Option<tf::Variable>,
    projection: Shared<Dense>,
}

impl Layer for MyGate {
    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.gain = Some(context.add_weight("gain", [self.units], "ones")?);
        Ok(())
    }

    fn call(&self, x: &Tensors, context: &CallContext) -> Result<Tensors> {
        Ok(self.gain.iter().fold(tf::sigmoid(self.projection.call(x, context)), tf::multiply)?.into())
    }

    fn config(&self) -> Result<Config> {
        Config::new().with("units", self.units)
    }
}

impl keras::FromConfig for MyGate {
    fn from_config(config: &Config) -> Result<Self> {
        let units = config.get("units")?;
        Ok(Self { units, gain: None, projection: Dense::new(units).shared() })
    }
}

#[test]
fn a_layer_of_ones_own_loads_once_it_is_registered() -> Result<()> {
    let file = "custom_keras3.keras";
    assert_invalid(load_model(fixture(file), ()), "unknown layer \"Gate\"");
    keras::saving::register_layer::<MyGate>("Gate");
    let model = load_model(fixture(file), ())?;
    reloaded(&model)?.iter().chain([&model]).try_for_each(|model| assert_outputs(model, file))?;

    let subclassed = Model::from_layer(model.layers().remove(0));
    reloaded(&subclassed)?.iter().try_for_each(|model| assert_outputs(model, file))
}

fn regression(hidden: usize) -> Result<Model> {
    Ok(keras::sequential![Input::new([2]), Dense::new(hidden).activation("tanh"), Dense::new(1).name("last")]?.into())
}

#[test]
fn weights_load_into_a_model_of_the_same_architecture() -> Result<()> {
    let model = regression(3)?;
    model.load_weights(fixture("resumed.weights.h5"), ())?;
    let expected = recorded("regression_keras3.keras", "resumed")?;
    model.weights().iter().zip(expected).for_each(|(weight, keras)| assert_same(weight, keras));

    model.load_weights(fixture("regression_keras2.h5"), ())?;
    assert_outputs(&model, "regression_keras2.h5")?;
    let folder = tempfile::tempdir()?;
    for name in ["new.weights.h5", "old.h5"] {
        let copy = regression(3)?;
        model.save_weights(folder.path().join(name))?;
        copy.load_weights(folder.path().join(name), ())?;
        assert_same_weights(&copy, &model);
        assert_invalid(load_model(folder.path().join(name), ()), "load_weights");
    }
    Ok(())
}

#[test]
fn weights_that_do_not_fit_change_nothing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, saved) = (folder.path().join("weights.h5"), regression(3)?);
    saved.save_weights(&path)?;
    let model = keras::sequential![Input::new([2]), Dense::new(3), Dense::new(5).name("last")]?;
    let before = model.get_weights()?;
    assert_invalid(model.load_weights(&path, ()), "has shape (3, 5), but the file's has (3, 1)");
    assert_same(&model.weights()[0], &before[0]);

    model.load_weights(&path, LoadWeights::new().skip_mismatch(true))?;
    assert_same(&model.weights()[0], &saved.weights()[0]);
    assert_same(&model.weights()[2], &before[2]);

    let other = keras::sequential![Input::new([3]), Dense::new(1).name("last")]?;
    other.load_weights(&path, LoadWeights::new().by_name(true))?;
    assert_same(&other.weights()[0], &saved.weights()[2]);
    Ok(())
}

#[test]
fn plain_ops_and_shared_layers_are_saved() -> Result<()> {
    let (input, shared) = (Input::new([2, 3]), Dense::new(3).activation(PReLU::new()).shared());
    let h = shared.apply(&input)?;
    let mixed = tf::concat([(&h + &h * 0.5).eval()?, tf::tanh(&h)?.slice(s![.., ..;-1, 1..])?], -1)?;
    let nested = keras::sequential![Input::new([2, 3]), &shared]?;
    let model = Model::new(&input, (tf::reduce_mean(mixed, 1)?, nested.apply(&h)?))?;
    let x = tf::reshape(tf::linspace(-1f32, 1f32, 12), [2, 2, 3])?;
    for copy in reloaded(&model)? {
        assert_eq!(copy.weights().len(), 3);
        copy.predict(&x, ())?.iter().zip(model.predict(&x, ())?).for_each(|(copied, own)| assert_close(copied, own));
    }
    let unsaved = Model::new(&input, tf::math::squared_difference(&h, &input)?)?;
    assert_fails(unsaved.to_json(), ErrorKind::Unimplemented, "SquaredDifference");
    Ok(())
}

#[test]
fn json_and_clones_have_the_architecture_and_fresh_weights() -> Result<()> {
    let model = load_model(fixture("towers_keras3.keras"), ())?;
    for copy in [model_from_json(&model.to_json()?)?, clone_model(&model)?] {
        assert_eq!(copy.to_json()?, model.to_json()?);
        assert_ne!(copy.weights()[0].to_vec::<f32>()?, model.weights()[0].to_vec::<f32>()?);
        copy.set_weights(model.get_weights()?)?;
        assert_outputs(&copy, "towers_keras3.keras")?;
    }
    Ok(())
}

/// A model that draws random numbers while it trains, and data for it.
fn seeded() -> Result<(Model, Tensor, Tensor)> {
    keras::utils::set_random_seed(5);
    let mut model = keras::sequential![
        Input::new([3]),
        Dense::new(8),
        BatchNormalization::new(),
        Dropout::new(0.3),
        Dense::new(1)
    ]?;
    model.compile("adam", "mse", ())?;
    Ok((model.into(), tf::random::normal([20, 3], ())?, tf::random::normal([20, 1], ())?))
}

#[test]
fn seeded_runs_agree_and_resuming_equals_not_stopping() -> Result<()> {
    let run = |epochs| {
        let (model, x, y) = seeded()?;
        model.fit(&x, &y, quiet().batch_size(8).epochs(epochs)).map(|_| (model, x, y))
    };
    let (whole, ..) = run(4)?;
    assert_same_weights(&run(4)?.0, &whole);

    let (half, x, y) = run(2)?;
    for resumed in reloaded(&half)? {
        resumed.fit(&x, &y, quiet().batch_size(8).initial_epoch(2).epochs(4))?;
        assert_same_weights(&resumed, &whole);
    }
    Ok(())
}

/// A copy of a `.keras` fixture with its config changed.
fn edited(file: &str, folder: &Path, old: &str, new: &str) -> Result<PathBuf> {
    let (mut source, path) = (archive::Reader::open(fixture(file))?, folder.join("edited.keras"));
    let mut target = archive::Writer::create(&path)?;
    for name in source.names().to_vec() {
        let mut bytes = source.read(&name, usize::MAX)?;
        if name == "config.json" {
            let config = String::from_utf8_lossy(&bytes);
            assert!(config.contains(old));
            bytes = config.replace(old, new).into_bytes();
        }
        target.add(&name, &bytes, archive::Compression::Stored)?;
    }
    target.finish()?;
    Ok(path)
}

#[test]
fn bad_files_are_errors_that_name_the_file_and_the_cause() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let refused = |path: &Path, words: &str| {
        let text = load_model(path, ()).unwrap_err().to_string();
        assert!(text.contains(words) && text.contains(&*path.to_string_lossy()), "{text}");
    };
    let path = folder.path().join("bad");
    for file in ["towers_keras3.keras", "towers_keras2.h5"] {
        let whole = std::fs::read(fixture(file))?;
        std::fs::write(&path, &whole[..whole.len() / 2])?;
        refused(&path, "truncated");
    }
    std::fs::write(&path, "version https://git-lfs.github.com/spec/v1\n")?;
    refused(&path, "Git LFS");
    refused(&fixture("expected.npz"), "NumPy");
    for (old, new, words) in [
        ("\"units\": 2", "\"units\": 5", "has shape (4, 5)"),
        ("\"units\": 4", "\"units\": 4, \"dropout\": 0.5", "dropout"),
        ("\"Subtract\"", "\"Lambda\"", "never run"),
        ("[\"left\", 0, 0]", "[\"subtract\", 0, 0]", "depend on it"),
        ("\"layers\":", "\"layers\"", "not valid JSON"),
    ] {
        refused(&edited("towers_keras3.keras", folder.path(), old, new)?, words);
    }
    Ok(())
}

#[test]
fn an_unknown_loss_stops_training_but_not_prediction() -> Result<()> {
    let (folder, file) = (tempfile::tempdir()?, "regression_keras3.keras");
    let mut model = load_model(edited(file, folder.path(), "\"mse\"", "\"my_loss\"")?, ())?;
    assert_outputs(&model, file)?;
    assert_fails(model.optimizer(), ErrorKind::FailedPrecondition, "unknown loss \"my_loss\"");
    model.compile("sgd", "mse", ())?;
    assert_eq!(model.optimizer()?.iterations()?, 0);
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_earlier_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, model) = (folder.path().join("model.keras"), regression(3)?);
    model.save(&path)?;
    let closure = keras::sequential![Input::new([2]), Lambda::new(|x| tf::square(x))]?;
    assert_fails(closure.save(&path), ErrorKind::Unimplemented, "Lambda");
    assert_invalid(model.save(folder.path().join("model.pb")), "must end in .keras");
    assert_same_weights(&load_model(&path, ())?, &model);
    assert_eq!(std::fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

#[test]
fn adapted_statistics_are_saved() -> Result<()> {
    let standardize = Normalization::new().shared();
    standardize.adapt([[0f32, 10.], [2., 30.]])?;
    for model in reloaded(&keras::sequential![Input::new([2]), &standardize]?.into())? {
        assert_close(model.predict(tf::constant([[3f32, 10.]]), ()), [[2.0, -1.0]]);
    }
    Ok(())
}

#[test]
fn precision_and_recall_count_positives() -> Result<()> {
    let (truth, scores) = (tf::constant([[0, 1, 1, 1]])?, tf::constant([[0.9f32, 0.2, 0.6, 0.8]])?);
    let figure = |metric: &dyn Metric| metric.update_state(&truth, &scores, None).and_then(|()| metric.result());
    assert_close(figure(&Precision::new().thresholds([0.5, 0.7])), [2.0 / 3.0, 0.5]);
    assert_close(figure(&Recall::new().top_k(2)), 1.0 / 3.0);
    assert_close(figure(&Recall::new().class_id(2)), 1.0);
    Ok(())
}

#[test]
fn repeated_rows_of_a_sparse_gradient_count_as_in_keras() -> Result<()> {
    use keras::optimizers::{Adam, Adamax, Optimizer, RMSprop, SGD, UpdateRule};
    fn first_row<R: UpdateRule>(optimizer: Optimizer<R>) -> Result<f32> {
        let (weight, optimizer) = (tf::Variable::new([[0f32], [0.]])?, optimizer.learning_rate(1.0));
        for rows in [[0, 0, 1], [0, 0, 0]] {
            optimizer.apply_gradients([(tf::IndexedSlices::new([[3f32], [-1.], [2.]], rows, [2, 1])?, &weight)])?;
        }
        Ok(weight.to_vec()?[0])
    }
    for (row, keras) in [
        (first_row(Adam::new())?, -1.5136),
        (first_row(Adam::new().global_clipnorm(1.0))?, -1.9652),
        (first_row(Adamax::new())?, -1.0088),
        (first_row(RMSprop::new())?, -4.6375),
        (first_row(SGD::new().momentum(0.1).clipnorm(1.0))?, -1.657),
        (first_row(SGD::new().momentum(0.1).clipvalue(2.5))?, -5.15),
    ] {
        assert!((row - keras).abs() < 1e-4, "{row} is not {keras}");
    }
    Ok(())
}

#[test]
fn a_discretization_is_not_exported_before_it_adapts() -> Result<()> {
    let (bins, folder) = (Discretization::new().num_bins(2).shared(), tempfile::tempdir()?);
    let model = keras::sequential![keras::Input::new([1]), &bins]?;
    assert_invalid(model.export(folder.path()), "adapt it first");
    bins.adapt([1f32, 2., 3., 4.])?;
    model.export(folder.path())
}
