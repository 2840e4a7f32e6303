//! Training: datasets, callbacks, a user's own parts, bad input and summaries.

use ferroflow::data::Dataset;
use ferroflow::keras::{self, Fit, Sequential, callbacks::*, layers::*};
use ferroflow::{self as tf, ErrorKind, IntoTensors, Module, Result, Tensor, Tensors, Variable, summary};
use ferroflow_formats::{events::Event, proto, tfrecord};

use crate::support::{assert_close, assert_fails, assert_invalid, numbers};

fn line() -> Result<(Tensor, Tensor)> {
    Ok((tf::constant([[0f32], [1.], [2.], [3.]])?, tf::constant([[1f32], [3.], [5.], [7.]])?))
}

fn regression(rate: f64) -> Result<Sequential> {
    let mut model = keras::sequential![keras::Input::new([1]), Dense::new(1).kernel_initializer("zeros").name("line")]?;
    model.compile(keras::optimizers::SGD::new().learning_rate(rate), "mse", ())?;
    Ok(model)
}

fn quiet<'a>(epochs: usize) -> Fit<'a> {
    Fit::new().epochs(epochs).verbose(0)
}

fn weights(model: &keras::Model) -> Vec<f64> {
    model.weights().iter().flat_map(numbers).collect()
}

#[test]
fn datasets_train_as_arrays_do_and_resume() -> Result<()> {
    let ((x, y), models) = (line()?, [regression(0.05)?, regression(0.05)?, regression(0.05)?, regression(0.05)?]);
    let rows = Dataset::from_tensor_slices((&x, &y))?;
    models[0].fit(&x, &y, quiet(2).batch_size(3).shuffle(false))?;
    models[1].fit_dataset(rows.batch(3, ()), quiet(2))?;
    assert_eq!(weights(&models[0]), weights(&models[1]));
    assert_close(&models[0].predict_dataset(rows.batch(3, ()), ())?[0], &models[0].predict(&x, ())?[0]);
    assert_invalid(models[0].fit_dataset(rows.batch(3, ()).repeat(()), quiet(1)), "steps_per_epoch");

    let (shuffled, folder) = (rows.shuffle(4, ()).batch(1, ()), tempfile::tempdir()?);
    models[2].fit_dataset(&shuffled, quiet(4))?;
    models[3]
        .fit_dataset(&shuffled, quiet(2).callback(ModelCheckpoint::new(folder.path().join("{epoch:02d}.keras"))))?;
    let resumed = keras::models::load_model(folder.path().join("02.keras"), ())?;
    resumed.fit_dataset(&shuffled, quiet(4).initial_epoch(2))?;
    assert_eq!(weights(&resumed), weights(&models[2]));
    Ok(())
}

#[test]
fn callbacks_act_on_a_figure() -> Result<()> {
    let ((x, y), model, folder) = (line()?, regression(0.01)?, tempfile::tempdir()?);
    let (mut best, csv) = (Vec::new(), folder.path().join("log.csv"));
    let scripted = LambdaCallback::new().on_epoch_end(|epoch, logs, training| {
        logs.insert("val_loss", [3.0, 1.0, 2.0, 2.0, 2.0, 0.0][epoch]);
        if epoch == 1 {
            best = weights(training.model());
        }
        Ok(())
    });
    let options = quiet(6)
        .callback(scripted)
        .callback(ReduceLROnPlateau::new().patience(1).factor(0.5).min_lr(0.004))
        .callback(EarlyStopping::new().patience(3).restore_best_weights(true))
        .callback(ModelCheckpoint::new(folder.path().join("best/{epoch}-{val_loss:.1f}.keras")).save_best_only(true))
        .callback(CSVLogger::new(&csv));
    assert_close(model.fit(&x, &y, options)?.get("learning_rate")?, [0.01, 0.01, 0.01, 0.005, 0.004]);
    assert_eq!(weights(&model), best);
    assert!(folder.path().join("best/2-1.0.keras").is_file() && folder.path().join("best").read_dir()?.count() == 2);
    let log = std::fs::read_to_string(csv)?;
    assert!(log.starts_with("epoch,learning_rate,loss,val_loss\n0,") && log.ends_with(",2\n"), "{log}");

    let halving = quiet(2).callback(LearningRateScheduler::new(|_, rate| rate / 2.0));
    assert_close(model.fit(&x, &y, halving)?.get("learning_rate")?, [0.002, 0.001]);
    assert_eq!(regression(1e30)?.fit(&x, &y, quiet(9).callback(TerminateOnNaN::new()))?.epochs(), [0, 1]);
    assert_invalid(model.fit(&x, &y, quiet(1).callback(EarlyStopping::new().monitor("odd"))), "mode");
    assert_invalid(model.fit(&x, &y, quiet(1).callback(ModelCheckpoint::new("model.txt"))), ".keras");
    Ok(())
}

/// The place of an error is in its text, after its message.
#[track_caller]
fn assert_named<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidArgument && words.iter().all(|word| error.to_string().contains(word)),
        "{error:?}"
    );
}

#[test]
fn bad_input_is_named_before_any_weight_changes() -> Result<()> {
    let (x, y) = line()?;
    let mut model = keras::sequential![InputLayer::new([1]), Dense::new(2).name("head")]?;
    assert_fails(model.fit(&x, &y, quiet(1)), ErrorKind::FailedPrecondition, "not compiled");
    assert_invalid(model.compile("adom", "mse", ()), "Adam, ");
    model.compile("sgd", "sparse_categorical_crossentropy", ())?;
    let before = weights(&model);
    assert_invalid(model.fit(&x, tf::constant([0, 1]), quiet(1)), "x has 4 samples, but y");
    let late_label = model.fit(&x, tf::constant([0, 1, 0, 2]), quiet(1).batch_size(1).shuffle(false));
    assert_named(late_label, &["label 2 is out of range", "\"head\""]);
    assert_invalid(model.fit(tf::zeros([4, 3], ()), tf::constant([0, 1, 0, 1]), quiet(1)), "shape");
    assert_eq!(weights(&model), before);
    assert_named(Conv2D::new(1, 3).name("edges").apply(&x), &["layer \"edges\"", "(4, 1)"]);
    assert_invalid(StringLookup::new().apply(tf::constant(["a"])), "no vocabulary");
    assert_invalid(StringLookup::new().vocabulary(["a", "a"]).apply(tf::constant(["a"])), "twice");
    assert_invalid(
        IntegerLookup::new().vocabulary([1]).num_oov_indices(0).apply(tf::constant([2])),
        "not in the vocabulary",
    );
    Ok(())
}

#[derive(Default, Module)]
struct Gain(Option<Variable>);

impl Layer for Gain {
    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.0 = Some(context.add_weight("gain", (), "ones")?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        tf::multiply(inputs.single()?, self.0.as_ref().unwrap()).into_tensors()
    }
}

struct Shortfall;

impl keras::losses::Loss for Shortfall {
    fn per_sample(&self, y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor> {
        tf::reduce_sum(y_true - y_pred, -1)
    }
}

#[derive(Module)]
struct Highest(Variable);

impl keras::metrics::Metric for Highest {
    fn update_state(&self, _: &Tensor, y_pred: &Tensor, _: Option<&Tensor>) -> Result<()> {
        self.0.assign(tf::maximum(&self.0, tf::reduce_max(y_pred, ())))
    }

    fn result(&self) -> Result<Tensor> {
        self.0.read_value()
    }
}

struct BySign;

impl keras::optimizers::UpdateRule for BySign {
    fn update_step(&self, update: &keras::optimizers::Update) -> Result<()> {
        update.variable().assign_sub(update.learning_rate() * tf::sign(update.gradient()))
    }
}

#[test]
fn a_users_own_parts_train_together() -> Result<()> {
    let ((x, y), mut model) = (line()?, keras::sequential![Gain::default()]?);
    let optimizer = keras::optimizers::Optimizer::from_rule(BySign).learning_rate(0.5);
    model.compile(optimizer, Shortfall, [Highest(Variable::new(0f32)?)])?;
    let history = model.fit(&x, &y, quiet(2))?;
    assert_eq!((history.get("loss")?, history.get("highest")?), (&[2.5, 1.75][..], &[3.0, 4.5][..]));
    model.set_train_step(|model, batch| {
        model.weights()[0].assign_add(10)?;
        Tensors::named([("total", tf::reduce_sum(batch.y().single()?, ()))])
    });
    assert_eq!(model.fit(&x, &y, quiet(1))?.get("total")?, [16.0]);
    assert_eq!(weights(&model), [12.0]);
    Ok(())
}

#[test]
fn augmentation_varies_by_image() -> Result<()> {
    let (images, training) = (tf::broadcast_to([[[1f32], [2.]]], [64, 1, 2, 1])?, || Call::new().training(true));
    let flipped = numbers(&RandomFlip::new().mode("horizontal").seed(1).apply_with(&images, training())?[0]);
    let count = |pair: [f64; 2]| flipped.chunks(2).filter(|image| *image == pair).count();
    assert!(count([1., 2.]) > 0 && count([2., 1.]) > 0 && count([1., 2.]) + count([2., 1.]) == 64);
    let crop = RandomCrop::new(1, 1).seed(1).shared();
    let corners: Vec<_> = (0..40).map(|_| numbers(&crop.apply_with(&images, training()).unwrap()[0])[0]).collect();
    assert!(corners.contains(&1.0) && corners.contains(&2.0));
    Ok(())
}

/// The step, tag and tensor of each value in a folder's event file.
fn events(folder: &std::path::Path) -> Result<Vec<(i64, String, Tensor)>> {
    let (file, mut found) = (folder.read_dir()?.next().unwrap()?.path(), Vec::new());
    for record in tfrecord::Reader::open(file, tfrecord::Compression::None, 1 << 20)? {
        let event: Event = proto::decode(&record?)?;
        for value in event.summary.unwrap_or_default().value {
            found.push((event.step, value.tag, tf::internal::from_raw(value.tensor.unwrap().to_array(1 << 20)?)?));
        }
    }
    Ok(found)
}

#[test]
fn summaries_reach_event_files() -> Result<()> {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("written/events");
    std::fs::remove_dir_all(&folder).ok();
    assert!(!summary::scalar("nowhere", 1, 0)?);
    summary::create_file_writer(folder.join("eager"))?.as_default(|| {
        summary::scalar("loss", 0.25, 7)?;
        summary::histogram("spread", [0, 30, 30], 7)?;
        summary::image("picture", tf::ones([1, 2, 3, 1], ()), 7)?;
        summary::text("note", "hello", 7)
    })?;
    let eager = events(&folder.join("eager"))?;
    assert_eq!((eager.len(), eager[0].0, &*eager[0].1, eager[0].2.item::<f32>()?), (4, 7, "loss", 0.25));
    assert_close(tf::gather(&eager[1].2, [0, 29], ()), [[0, 1, 1], [29, 30, 2]]);

    let body = tf::function(|x: Tensor| summary::v1::scalar("loss", &x).and(summary::v1::histogram("spread", &x)));
    let traced = body.get_concrete_function([tf::TensorSpec::new((), tf::float32)])?;
    let (merged, writer) =
        (summary::v1::merge_all(traced.graph())?.unwrap(), summary::v1::FileWriter::new(folder.join("graph"))?);
    writer.add_summary(&tf::Session::new(traced.graph()).run([&merged], [("args:0", 0.25f32)])?[0], 7)?;
    writer.add_graph(traced.graph())?;
    let graph = events(&folder.join("graph"))?;
    assert_eq!((graph.len(), graph[0].2.item::<f32>()?, &*graph[1].1), (2, 0.25, "spread"));

    let merged = summary::merge([summary::v1::scalar("a", 1f32), summary::v1::scalar("b", 2f32)])?;
    summary::FileWriter::new(folder.join("merged"))?.add_summary(&merged, 1)?;
    assert_eq!(Vec::from_iter(events(&folder.join("merged"))?.iter().flat_map(|event| numbers(&event.2))), [1.0, 2.0]);

    let (x, y) = line()?;
    regression(0.0)?.fit(
        &x,
        &y,
        quiet(1).validation_data(&x, &x).callback(TensorBoard::new(&folder).histogram_freq(1)),
    )?;
    let validation = events(&folder.join("validation"))?;
    assert_eq!((&*validation[0].1, validation[0].2.item::<f32>()?), ("epoch_loss", 3.5));
    Ok(())
}
