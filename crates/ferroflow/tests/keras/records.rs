//! Every layer, loss, metric and optimizer against what real Keras computed in `tools/keras_records.py`,
//! `tools/keras_layer_records.py` and `tools/keras_training_records.py`.

use std::sync::LazyLock;

use ferroflow::keras::{self, Call, ConfigValue, Model, layers::*, losses::AnyLoss, metrics::AnyMetric};
use ferroflow::{self as tf, Result, Tensor, Tensors, ensure};
use serde_json::Value;

pub static RECORDS: LazyLock<Value> = LazyLock::new(|| {
    let read = |bytes: &[u8]| -> Value {
        serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(bytes))).unwrap()
    };
    let mut records = read(include_bytes!("records/records.json.gz"));
    let others = [read(include_bytes!("records/layers.json.gz")), read(include_bytes!("records/training.json.gz"))];
    for (kind, more) in others.iter().flat_map(|other| other.as_object().unwrap()) {
        match records[kind].as_array_mut() {
            Some(known) => known.extend_from_slice(list(more)),
            None => records[kind] = more.clone(),
        }
    }
    records
});

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn tensor(stored: &Value) -> Tensor {
    let (shape, values) = (Vec::<usize>::from_json(&stored["shape"]).unwrap(), list(&stored["values"]).iter());
    match stored["dtype"].as_str().unwrap() {
        "string" => Tensor::from_vec(values.map(|text| tf::ByteString::from(text.as_str().unwrap())).collect(), shape),
        dtype => tf::cast(
            Tensor::from_vec(values.map(|number| number.as_f64().unwrap()).collect(), shape),
            dtype.parse().unwrap(),
        ),
    }
    .unwrap()
}

pub fn tensors(stored: &Value) -> Vec<Tensor> {
    list(stored).iter().map(tensor).collect()
}

pub fn compare(what: &str, got: &[Tensor], wanted: &[Tensor]) -> Result<()> {
    ensure!(got.len() == wanted.len(), "there are {} {what}, not {}", got.len(), wanted.len());
    for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        ensure!(got.spec() == wanted.spec(), "{what} {index}: {:?} is not {:?}", got.spec(), wanted.spec());
        let is_close = match got.dtype() {
            tf::DType::String => got.equal(wanted),
            _ => tf::abs(got - wanted)?
                .less_equal(tf::cast((tf::abs(tf::cast(wanted, tf::float32))? + 1) * 1e-4, got.dtype())),
        };
        ensure!(tf::reduce_all(is_close, ())?.item()?, "{what} {index}: {got} is not {wanted}");
    }
    Ok(())
}

/// Runs `check` on each record, and fails unless each class that the error for an unknown one lists has a record.
fn check_all(kind: &str, unknown: tf::Error, unrecorded: &[&str], check: impl Fn(&Value) -> Result<()>) {
    let failure = |(index, record): (usize, &Value)| {
        let name = record["name"].as_str().or(record["object"]["class_name"].as_str()).unwrap();
        check(record).err().map(|error| format!("{index} {name}: {:.400}", error.message().replace('\n', " ")))
    };
    let failures: Vec<_> = list(&RECORDS[kind]).iter().enumerate().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let (recorded, classes) =
        (RECORDS[kind].to_string(), unknown.message().split_once("built-in ones are ").unwrap().1);
    for class in classes.split(", ").filter(|class| !unrecorded.contains(class)) {
        assert!(recorded.contains(&format!("\"class_name\":\"{class}\"")), "{class} has no record");
    }
}

fn adapt(layer: &keras::AnyLayer, data: Tensor) -> Result<()> {
    match layer.class_name().as_str() {
        "Normalization" => layer.downcast::<Normalization>()?.adapt(data),
        "Discretization" => layer.downcast::<Discretization>()?.adapt(data),
        "StringLookup" => layer.downcast::<StringLookup>()?.adapt(data),
        "IntegerLookup" => layer.downcast::<IntegerLookup>()?.adapt(data),
        _ => layer.downcast::<TextVectorization>()?.adapt(data),
    }
}

fn check_layer(record: &Value) -> Result<()> {
    let (name, weights) = (record["name"].as_str().unwrap(), tensors(&record["weights"]));
    let model = keras::models::model_from_json(&record["model"].to_string())?;
    if record["adapt"].is_null() {
        model.set_weights(&weights)?;
    } else {
        adapt(&model.get_layer(name)?, tensor(&record["adapt"]))?;
    }
    let (inputs, wanted, training) =
        (tensors(&record["inputs"]), tensors(&record["outputs"]), record["training"] == true);
    let run = |model: &Model| model.apply_with(Tensors::from(inputs.clone()), Call::new().training(training));

    let tape = tf::GradientTape::new();
    let mut sources: Vec<_> = inputs.iter().filter(|input| input.dtype().is_floating()).cloned().collect();
    sources.extend(model.trainable_weights().iter().map(|weight| weight.handle().clone()));
    sources.iter().try_for_each(|source| tape.watch(source))?;
    let outputs = run(&model)?;
    compare("outputs", &outputs, &wanted)?;
    let terms = outputs.iter().filter(|output| output.dtype().is_floating());
    let total = terms.map(|output| tf::reduce_sum(tf::math::sin(output), ())).reduce(tf::add);
    if let Some(total) = total.filter(|_| !record["gradients"].is_null()) {
        let gradients = tensors(&record["gradients"]);
        let dense =
            |(got, like): (tf::Gradient, &Tensor)| if got.is_none() { tf::zeros_like(like) } else { tf::constant(got) };
        let got =
            tape.gradient(total?, &sources)?.into_iter().zip(&gradients).map(dense).collect::<Result<Vec<_>>>()?;
        compare("gradients", &got, &gradients)?;
    }
    tape.stop();
    if !training {
        compare("traced outputs", &model.predict(Tensors::from(inputs.clone()), ())?, &wanted)?;
    }

    let copy = keras::models::model_from_json(&model.to_json()?)?;
    copy.set_weights(model.get_weights()?)?;
    compare("outputs from the config", &run(&copy)?, &wanted)?;
    let folder = tempfile::tempdir()?;
    let path = if training {
        folder.path().join("layer.keras")
    } else {
        crate::support::for_read_back(&format!("layer_{name}.keras"), &inputs.clone().into(), &wanted.clone().into())?
    };
    model.save(&path)?;
    compare("outputs from the file", &run(&keras::models::load_model(path, ())?)?, &wanted)
}

#[test]
fn layers_compute_what_keras_does() {
    // A Lambda holds code, which no config carries. The other two have tests of their own.
    check_all(
        "layers",
        keras::AnyLayer::from_config("?", &keras::Config::new()).unwrap_err(),
        &["Lambda", "FeatureSpace", "TFSMLayer"],
        check_layer,
    );
}

fn scored(record: &Value) -> [Tensor; 3] {
    ["y_true", "y_pred", "sample_weight"].map(|name| tensor(&record[name]))
}

/// Lets a loss from a config be called as a built-in one is.
struct Loaded(AnyLoss);

impl keras::losses::Loss for Loaded {
    fn per_sample(&self, y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor> {
        self.0.get()?.per_sample(y_true, y_pred)
    }

    fn reduction_kind(&self) -> keras::losses::Reduction {
        self.0.get().unwrap().reduction_kind()
    }
}

#[test]
fn losses_compute_what_keras_does() {
    use keras::losses::{Loss, SigmoidFocalCrossEntropy};
    check_all("losses", AnyLoss::from("?").check().unwrap_err(), &["SigmoidFocalCrossEntropy"], |record| {
        let ([y_true, y_pred, weights], loss) = (scored(record), AnyLoss::from_json(&record["object"])?);
        let loss = Loaded(AnyLoss::from_json(&loss.to_json()?)?);
        let figures = [loss.call(&y_true, &y_pred)?, loss.call_weighted(y_true, y_pred, weights)?];
        compare("figures", &figures, &tensors(&record["figures"]))
    });
    // Keras has no such loss: (0.25 + 0.75) × 0.5² × ln 2.
    crate::support::assert_close(SigmoidFocalCrossEntropy::new().call([[1f32, 0.]], [[0.5f32, 0.5]]), 0.173_286_8);
}

#[test]
fn metrics_compute_what_keras_does() -> Result<()> {
    use keras::metrics::{HammingLoss, Metric};
    check_all("metrics", AnyMetric::from("?").check().unwrap_err(), &["HammingLoss"], |record| {
        let ([y_true, y_pred, weights], metric) = (scored(record), AnyMetric::from_json(&record["object"])?);
        let metric = AnyMetric::from_json(&metric.to_json()?)?;
        // Keras cuts the fractions off an IoU's weights, and warns of that. Ferroflow keeps them.
        let weights = if metric.get()?.class_name().ends_with("IoU") { tf::math::floor(weights)? } else { weights };
        let figure = |weights: Option<&Tensor>| {
            metric.get()?.reset_state()?;
            for half in [0..5, 5..12] {
                let part = |all: &Tensor| all.slice(tf::s![half.clone()]);
                metric.get()?.update_state(
                    &part(&y_true)?,
                    &part(&y_pred)?,
                    weights.map(part).transpose()?.as_ref(),
                )?;
            }
            metric.get()?.result()
        };
        compare("figures", &[figure(None)?, figure(Some(&weights))?], &tensors(&record["figures"]))
    });
    let hamming = HammingLoss::new().threshold(0.5);
    hamming.update_state(&tf::constant([[1, 0, 1, 0]])?, &tf::constant([[0.9f32, 0.8, 0.7, 0.1]])?, None)?;
    assert_eq!(hamming.result()?.item::<f32>()?, 0.25);
    Ok(())
}

#[test]
fn optimizers_step_as_in_keras() {
    let unknown = keras::Sequential::new().compile("?", "mse", ()).unwrap_err();
    check_all("optimizers", unknown, &[], |record| {
        let optimizer = <keras::optimizers::Optimizer>::from_json(&record["object"])?;
        let weight = tf::Variable::new([1f32, -2., 0.5])?;
        (0..5).try_for_each(|_| optimizer.minimize(|| tf::reduce_sum(tf::square(&weight), ()), [&weight]).map(drop))?;
        compare("weights", &[weight.read_value()?], &[tensor(&record["weight"])])
    });
}

#[test]
fn vocabularies_load_from_keras_assets() -> Result<()> {
    let model = keras::models::load_model("tests/keras/records/adapted.keras", ())?;
    let outputs = model.predict((tf::constant(["b b a z"])?, tf::constant([[4i64, 5, 6, 4]])?), ())?;
    crate::support::assert_close(&outputs[0], [[0.632_373_33, 2.0 * 0.510_825_63, 0.0, std::f64::consts::LN_2]]);
    assert_eq!(outputs[1].to_vec::<i64>()?, [2, 1, 0, 2]);
    Ok(())
}
