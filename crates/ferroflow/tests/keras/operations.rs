//! Every operation of `keras.ops` against what real Keras computed in `tools/keras_operation_records.py`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ferroflow::keras::{self, ConfigValue, Model, layers::*, ops, ops::Keywords};
use ferroflow::{self as tf, Result, Tensor, Tensors, ensure};
use serde_json::Value;

use crate::records::list;

static RECORDS: LazyLock<Value> = LazyLock::new(|| {
    let file = flate2::read::GzDecoder::new(&include_bytes!("records/operations.json.gz")[..]);
    serde_json::from_reader(std::io::BufReader::new(file)).unwrap()
});

/// Keras's operations that no file can hold, with the reason.
const EXCEPTIONS: [(&str, &str); 4] = [
    ("Abs Amax Amin Conj", "it is an alias, which Keras saves under the other name"),
    ("AssociativeScan Cond ForiLoop JVP Map Scan Switch VectorizedMap WhileLoop", "it takes a Python function"),
    ("SegmentReduction", "it is only the base class of others"),
    ("Arange ViewAsComplex", "Keras fails on it inside a model, so it is only called here"),
];

fn numbers(stored: &Value) -> Vec<f64> {
    let number = |value: &Value| value.as_f64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap());
    list(&stored["values"]).iter().map(number).collect()
}

fn tensor(stored: &Value) -> Result<Tensor> {
    let shape = Vec::<usize>::from_json(&stored["shape"])?;
    tf::cast(Tensor::from_vec(numbers(stored), shape), stored["dtype"].as_str().unwrap().parse()?)
}

fn compare(model: &Model, case: &Value) -> Result<()> {
    let input = |name: &Value| tensor(&RECORDS["inputs"][name.as_str().unwrap()]);
    let inputs = list(&case["inputs"]).iter().map(input).collect::<Result<Tensors>>()?;
    let traced = tf::function(|inputs: Tensors| model.apply(inputs));
    for outputs in [model.apply(&inputs)?, traced.call(&inputs)?] {
        ensure!(outputs.len() == list(&case["outputs"]).len(), "there are {} outputs", outputs.len());
        for (got, stored) in outputs.iter().zip(list(&case["outputs"])) {
            let (wanted, slack) = (tensor(stored)?, if got.dtype().is_floating() { 3e-5 } else { 0. });
            let is_close =
                |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= slack * (1. + b.abs());
            let values = |tensor: &Tensor| tf::cast(tensor, tf::float64)?.to_vec::<f64>();
            let agrees = got.spec() == wanted.spec() && values(got)?.into_iter().zip(values(&wanted)?).all(is_close);
            ensure!(agrees, "{got} is not {wanted}");
        }
    }
    Ok(())
}

#[test]
fn each_computes_what_keras_does_and_is_saved_again() -> Result<()> {
    let mut written = Vec::new();
    let mut check = |case: &Value| {
        let model = keras::models::model_from_json(case["model"].as_str().unwrap())?;
        compare(&model, case)?;
        let saved = model.to_json()?;
        compare(&keras::models::model_from_json(&saved)?, case)?;
        written.push(serde_json::json!({"model": saved, "inputs": case["inputs"], "outputs": case["outputs"]}));
        Ok(())
    };
    let describe = |case: &Value, error: tf::Error| format!("{}: {}", case["name"], error.message().replace('\n', ""));
    let failures =
        Vec::from_iter(list(&RECORDS["cases"]).iter().filter_map(|case| Some(describe(case, check(case).err()?))));
    assert!(failures.is_empty(), "{}", failures.join("\n"));

    // `tools/read_back.py` has Keras load these.
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("written");
    std::fs::create_dir_all(&folder)?;
    let all = serde_json::json!({"inputs": RECORDS["inputs"], "cases": written});
    Ok(std::fs::write(folder.join("operations.json"), all.to_string())?)
}

#[test]
fn all_of_keras_are_there_but_for_the_exceptions() {
    let models = String::from_iter(list(&RECORDS["cases"]).iter().map(|case| case["model"].as_str().unwrap()));
    let is_recorded = |class: &str| models.contains(&format!("\"class_name\": \"{class}\""));
    let all = list(&RECORDS["classes"]).iter().map(|class| class.as_str().unwrap());
    let excepted = BTreeSet::from_iter(EXCEPTIONS.iter().flat_map(|(classes, _)| classes.split(' ')));
    assert_eq!(BTreeSet::from_iter(all.filter(|class| !is_recorded(class))), excepted);
}

#[test]
fn the_functions_take_keywords_and_promote_as_keras_does() -> Result<()> {
    let x = tf::constant([[3, 1], [0, 8]])?;
    assert_eq!(ops::multiply(&x, 0.5)?.to_vec::<f32>()?, [1.5, 0.5, 0., 4.]);
    assert_eq!(ops::sort(&x, ())?.to_vec::<i32>()?, [1, 3, 0, 8]);
    assert_eq!(ops::sort(&x, 0)?.to_vec::<i32>()?, [0, 1, 3, 8]);
    assert_eq!(ops::sort(&x, Keywords::new().none("axis"))?.to_vec::<i32>()?, [0, 1, 3, 8]);
    assert_eq!(ops::quantile(&x, [0f32, 1.], Keywords::new().axis(1).keepdims(true))?.shape(), [2, 2, 1]);
    assert_eq!(ops::einsum("ij,jk->ik", [&x, &x])?.to_vec::<i32>()?, [9, 11, 0, 64]);
    assert_eq!(ops::pad(&x, [[0, 0], [1, 0]], "reflect")?.to_vec::<i32>()?, [1, 3, 1, 8, 0, 8]);
    assert_eq!(ops::vander([2], Keywords::new().n(3))?.to_vec::<i32>()?, [4, 2, 1]);
    assert_eq!(ops::split(&x, 2, 1)?[1].to_vec::<i32>()?, [1, 8]);
    assert_eq!(ops::ones_like(&x, tf::float64)?.dtype(), tf::float64);
    assert_eq!(ops::rearrange(&x, "(a b) c -> c a b", &[("a", 1)])?.shape(), [2, 1, 2]);
    assert_eq!(ops::image::resize(tf::ones([4, 4, 1], ()), [2, 3], "nearest")?.shape(), [2, 3, 1]);
    assert_eq!(ops::arange(1, Keywords::new().stop(6).step(2))?.to_vec::<i32>()?, [1, 3, 5]);
    assert_eq!(ops::imag(ops::view_as_complex(&x))?.to_vec::<f32>()?, [1., 8.]);
    assert_eq!(ops::histogram(&x, Keywords::new().bins(2).range([0, 6]))?[0].to_vec::<f32>()?, [2., 1.]);
    let error = ops::sum(&x, Keywords::new().axes(1)).unwrap_err();
    assert!(error.message().contains("no keyword axes; the keywords are axis, keepdims"), "{error}");
    Ok(())
}

#[test]
fn a_function_between_layers_is_trained_through_and_saved() -> Result<()> {
    keras::utils::set_random_seed(1);
    let input = keras::Input::new([3]);
    let hidden = ops::rms_normalization(Dense::new(6).apply(&input)?, Keywords::new().epsilon(1e-3))?;
    let mut model = Model::new(&input, ops::median(ops::diff(hidden, 2)?, Keywords::new().axis(1).keepdims(true))?)?;
    model.compile("sgd", "mse", ())?;
    let (x, y) = (tf::random::normal([8, 3], ())?, tf::ones([8, 1], ())?);
    let history = model.fit(&x, &y, keras::Fit::new().epochs(20).verbose(0))?;
    let losses = history.get("loss")?;
    assert!(losses[19] < 0.8 * losses[0], "{losses:?}");

    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model.keras"))?;
    let revived = keras::models::load_model(folder.path().join("model.keras"), ())?;
    assert_eq!(revived.predict(&x, ())?[0].to_vec::<f32>()?, model.predict(&x, ())?[0].to_vec::<f32>()?);
    Ok(())
}

#[test]
fn narrow_dtypes_widen_where_keras_widens_them() -> Result<()> {
    let row = tf::constant([[100i8, 100]])?;
    assert_eq!(ops::matmul(&row, tf::transpose(&row, ()))?.to_vec::<i32>()?, [20_000]);
    assert_eq!(ops::square([true, false])?.to_vec::<i32>()?, [1, 0]);
    assert_eq!(ops::divide([1i64], [4i64])?.to_vec::<f64>()?, [0.25]);
    Ok(())
}

#[test]
fn shapes_stay_known_beside_unknown_sizes() -> Result<()> {
    assert_eq!(ops::squeeze(keras::Input::new([1, 3]), ())?.shape().to_string(), "(None, 3)");
    let padding = Keywords::new().pad_to_aspect_ratio(true);
    let resized = ops::image::resize(keras::Input::new([-1, -1, 3]), [4, 4], padding)?;
    assert_eq!(resized.shape().to_string(), "(None, 4, 4, 3)");
    Ok(())
}
