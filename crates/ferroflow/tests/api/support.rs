//! Assertions that the topics share.

use std::fmt::Debug;

use ferroflow::{self as tf, ErrorKind, IntoTensor, Result};

/// The elements of a real tensor, in row-major order.
#[track_caller]
pub fn numbers(tensor: impl IntoTensor) -> Vec<f64> {
    tf::cast(tensor, tf::float64).unwrap().to_vec().unwrap()
}

/// Asserts that `actual` has the shape of `expected`, and its values to about five digits.
#[track_caller]
pub fn assert_close(actual: impl IntoTensor, expected: impl IntoTensor) {
    let (actual, expected) = (actual.into_tensor().unwrap(), expected.into_tensor().unwrap());
    assert_eq!(actual.shape(), expected.shape());
    let (actual, expected) = (numbers(actual), numbers(expected));
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 2e-5 * (1.0 + b.abs());
    assert!(actual.iter().zip(&expected).all(is_close), "{actual:?} is not {expected:?}");
}

/// Asserts that two tensors, of any dtype, have the same dtype, shape and elements.
#[track_caller]
pub fn assert_same(actual: impl IntoTensor, expected: impl IntoTensor) {
    let (actual, expected) = (actual.into_tensor().unwrap(), expected.into_tensor().unwrap());
    assert_eq!(actual.spec(), expected.spec());
    assert_eq!(actual.to_vec::<tf::ByteString>().ok(), expected.to_vec().ok());
    assert!(actual.as_bytes().ok() == expected.as_bytes().ok(), "{actual} is not {expected}");
}

/// Asserts that a call fails with an error of `kind` whose message holds `words`.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(words), "expected {kind:?} with {words:?}, got {error:?}");
}

/// [`assert_fails`] for `InvalidArgument`.
#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, words: &str) {
    assert_fails(result, ErrorKind::InvalidArgument, words);
}

/// Where a test writes a file for `tools/read_back.py` to open with real TensorFlow. `file` is the case's name and an
/// extension; TensorFlow must compute these outputs from these inputs.
pub fn for_read_back(file: &str, inputs: &tf::Tensors, outputs: &tf::Tensors) -> Result<std::path::PathBuf> {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("written");
    std::fs::create_dir_all(&folder)?;
    for (side, tensors) in [("input", inputs), ("output", outputs)] {
        let key =
            |index: usize| tensors.names().get(index).map_or(format!("{side}_{index}"), |name| (*name).to_owned());
        let name = file.split('.').next().unwrap();
        tf::np::savez(folder.join(format!("{name}.{side}s.npz")), (0..tensors.len()).map(key).zip(tensors))?;
    }
    Ok(folder.join(file))
}
