//! TensorFlow's C runtime as the second engine. Name a library with `FERROFLOW_LIBTENSORFLOW`, and run with
//! `--include-ignored --test-threads 1`: one test watches the process's memory.

#[allow(dead_code)]
#[path = "api/support.rs"]
mod support;

use std::path::{Path, PathBuf};

use ferroflow::keras::{self, layers::*};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors, Variable, config, np};
use support::{assert_close, assert_fails, assert_same};

const DEVICE: &str = "/device:TF_CPU:0";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/graphs").join(name)
}

fn recorded(name: &str) -> Result<Tensors> {
    let arrays = np::load_npz(fixture(name))?;
    Tensors::named(arrays.files().into_iter().map(|key| (key, arrays.get(key))))
}

#[test]
fn a_missing_or_wrong_library_is_a_clear_error() {
    if std::env::var_os("FERROFLOW_LIBTENSORFLOW").is_none() {
        assert_fails(config::load_libtensorflow("/no/libtensorflow.so"), ErrorKind::NotFound, "/no/libtensorflow.so");
        #[cfg(target_os = "linux")]
        assert_fails(config::load_libtensorflow("libm.so.6"), ErrorKind::FailedPrecondition, "lacks TF_Version");
        assert_fails(op("Dawsn").input(1f32).output(), ErrorKind::Unimplemented, "FERROFLOW_LIBTENSORFLOW");
    }
    assert_fails(tf::device("TPU:7", || Ok(())), ErrorKind::NotFound, "only /device:CPU:0");
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn an_op_without_a_native_kernel_runs_there() -> Result<()> {
    assert_close(op("MatrixSquareRoot").input([[4f32, 0.], [0., 9.]]).output(), [[2f32, 0.], [0., 3.]]);
    let factors = op("Lu").input([[0f32, 1.], [2., 0.]]).attr("output_idx_type", tf::int64).outputs()?;
    assert_same(&factors[1], [1i64, 0]);
    let words = ["a", "a string too long to be held inline"];
    assert_same(op("DeepCopy").input(words).output(), words);
    assert_fails(op("MatrixSquareRoot").input([[1f32, 2.]]).output(), ErrorKind::InvalidArgument, "square");
    assert_fails(op("NoSuchOp").output(), ErrorKind::Unimplemented, "not even on TensorFlow's runtime");

    let (weight, sum) = (Variable::new([1f32, 1.])?, Variable::new([0f32, 0.])?);
    op("ResourceApplyAdagrad").inputs([weight.handle(), sum.handle()]).input(0.5).input([2f32, -4.]).outputs()?;
    assert_close(&weight, [0.5f32, 1.5]);
    assert_close(&sum, [4f32, 16.]);

    let traced = tf::function(|x: Tensor| {
        let root = op("MatrixSquareRoot").input(x).output()?;
        assert_eq!(root.shape(), [1, 1]);
        (root + 1).eval()
    });
    assert_close(traced.call(tf::constant([[16f32]])), [[5f32]]);
    Ok(())
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn a_model_mixes_native_ops_with_its_own() -> Result<()> {
    let serve = tf::saved_model::load(fixture("mixed"), ())?.signature("serving_default")?;
    let expected = recorded("mixed.outputs.npz")?;
    for device in ["CPU", DEVICE] {
        let outputs = tf::device(device, || serve.call(recorded("mixed.inputs.npz")))?;
        assert_eq!(outputs.names(), expected.names());
        outputs.iter().zip(&expected).for_each(|(output, expected)| assert_close(output, expected));
    }
    Ok(())
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn tensors_and_variables_stay_on_their_device() -> Result<()> {
    assert_eq!(config::list_physical_devices("TF_CPU")?[0].name(), DEVICE);
    let weight = Variable::new([1f32, 2.])?;
    let (square, slope, text) = tf::device("tf_cpu", || {
        weight.assign_add([1f32, 1.])?;
        let tape = tf::GradientTape::new();
        let square = tf::square(&weight)?;
        Ok((square.clone(), tape.gradient(&square, &weight)?.to_tensor()?, tf::strings::upper(["é", "", "a"], ())?))
    })?;
    for tensor in [&square, &slope, &text, &weight.read_value()?] {
        assert_eq!(tensor.device(), DEVICE);
    }
    assert_eq!(tf::add(&square, 1)?.device(), "/device:CPU:0");
    assert_close(&square, [4f32, 9.]);
    assert_close(&slope, [4f32, 6.]);
    assert_same(&text, ["é", "", "A"]);
    weight.assign_sub([2f32, 2.])?;
    assert_close(&weight, [0f32, 1.]);

    config::set_visible_devices(&[], "TF_CPU")?;
    assert_fails(tf::device(DEVICE, || Ok(())), ErrorKind::NotFound, "no device");
    config::set_visible_devices(&config::list_physical_devices(None)?, None)
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn a_function_runs_there_whole_and_a_failed_call_changes_nothing() -> Result<()> {
    let total = Variable::new(0f32)?;
    let add = tf::function(|x: Tensor| {
        total.assign_add(&x)?;
        tf::debugging::check_numerics(tf::cond(x.greater(0), || tf::sqrt(&total), || tf::math::log(&x))?, "result")
    });
    assert_close(tf::device(DEVICE, || add.call(tf::constant(4f32))), 2f32);
    assert_close(add.call(tf::constant(5f32)), 3f32);
    // Op by op, the sum would have been assigned before the check failed.
    assert_fails(tf::device(DEVICE, || add.call(tf::constant(-1f32))), ErrorKind::InvalidArgument, "NaN");
    assert_close(tf::device(DEVICE, || add.call(tf::constant(7f32))), 4f32);
    Ok(())
}

fn trained(device: &str, is_recurrent: bool) -> Result<keras::Model> {
    keras::utils::set_random_seed(3);
    let input = keras::Input::new([6, 2]);
    let hidden = LayerNormalization::new().apply(Conv1D::new(4, 3).activation("relu").apply(&input))?;
    let hidden = if is_recurrent { LSTM::new(3).apply(hidden)? } else { Flatten::new().apply(hidden)? };
    let mut model = keras::Model::new(&input, Dense::new(3).activation("softmax").apply(hidden)?)?;
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])?;
    let (x, y) = (tf::random::normal([20, 6, 2], ())?, (tf::range(20)? % 3).eval()?);
    tf::device(device, || model.fit(x, y, keras::Fit::new().epochs(3).batch_size(8).verbose(0)))?;
    Ok(model)
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn a_model_trains_there_to_the_native_weights() -> Result<()> {
    for is_recurrent in [false, true] {
        for (there, native) in
            trained(DEVICE, is_recurrent)?.weights().iter().zip(trained("CPU", is_recurrent)?.weights())
        {
            assert_eq!(there.read_value()?.device(), DEVICE);
            assert_close(there, native);
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn a_hundred_thousand_calls_leave_memory_flat() -> Result<()> {
    let resident_kilobytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    let (total, text) = (Variable::new([0f32; 64])?, tf::constant(["a string too long to be held inline"])?);
    let step = tf::function(|x: Tensor| total.assign_add(op("Dawsn").input(x).output()));
    let calls = |count: usize| {
        tf::device(DEVICE, || {
            (0..count).try_for_each(|_| {
                step.call(tf::constant([1f32; 64]))?;
                total.assign_sub([0.5f32; 64])?;
                tf::strings::upper(&text, ())?.numpy().map(drop)
            })
        })
    };
    calls(2000)?;
    let before = resident_kilobytes();
    calls(100_000)?;
    // The smallest allocation, lost in each round, would come to 3 MB.
    let growth = resident_kilobytes().saturating_sub(before);
    assert!(growth < 1000, "memory grew by {growth} kB");
    Ok(())
}

#[test]
#[ignore = "needs FERROFLOW_LIBTENSORFLOW"]
fn an_op_that_counts_paths_is_not_taken_for_one_that_opens_files() -> Result<()> {
    let decode = tf::function(|logits: Tensor| {
        let call = op("CTCBeamSearchDecoder").input(logits).input([2]).attr("beam_width", 2).attr("top_paths", 1);
        Ok(call.outputs()?[1].clone())
    });
    let logits = tf::constant([[[9f32, 0., 0.]], [[0., 9., 0.]]])?;
    let (folder, traced) = (tempfile::tempdir()?, decode.get_concrete_function([logits.spec().clone()])?);
    tf::saved_model::save(&Vec::<Variable>::new(), folder.path(), [("serving_default", traced)])?;
    assert_same(tf::saved_model::load(folder.path(), ())?.signature("serving_default")?.call(logits), [0i64, 1]);
    Ok(())
}
