//! Reads what Python wrote (see `tools/format_fixtures.py`), round-trips each writer, and damages every format.

mod atomic;
mod bundle;
mod damage;
mod hdf5;
mod numpy;
mod proto;
mod sniff;
mod tfrecord;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use ferroflow_formats::DataType::{self, *};
use ferroflow_formats::{ErrorKind, RawArray, Result};

/// A reader that believes a damaged size aborts the tests, even where the system would have lent it the pages.
#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, 64 << 20);

const LIMIT: usize = 1 << 20;

const NUMPY_TYPES: [DataType; 15] = [
    Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32, Float64, Complex64, Complex128,
    String,
];

fn all_types() -> impl Iterator<Item = DataType> {
    NUMPY_TYPES.into_iter().chain([BFloat16])
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// One element of the fixtures' arrays.
fn element(dtype: DataType, value: u8) -> Vec<u8> {
    let (single, double) = (f32::from(value).to_le_bytes(), f64::from(value).to_le_bytes());
    match dtype {
        Bool => vec![u8::from(value != 0)],
        Float16 => [0u16, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500][usize::from(value)].to_le_bytes().to_vec(),
        BFloat16 => single[2..].to_vec(),
        Float32 => single.to_vec(),
        Float64 => double.to_vec(),
        Complex64 => [single, 1f32.to_le_bytes()].concat(),
        Complex128 => [double, 1f64.to_le_bytes()].concat(),
        String => ["", "one", "café"][usize::from(value)].into(),
        _ => u64::from(value).to_le_bytes()[..dtype.size().unwrap()].to_vec(),
    }
}

fn array(dtype: DataType, shape: &[usize], values: impl IntoIterator<Item = u8>) -> RawArray {
    let elements: Vec<_> = values.into_iter().map(|value| element(dtype, value)).collect();
    match dtype {
        String => RawArray::from_strings(shape.to_vec(), elements).unwrap(),
        _ => RawArray::from_bytes(dtype, shape.to_vec(), elements.concat()).unwrap(),
    }
}

/// The array that the fixtures hold for each type.
fn sample(dtype: DataType) -> RawArray {
    if dtype == String { array(dtype, &[3], 0..3) } else { array(dtype, &[2, 3], 0..6) }
}

/// Named arrays of the given types, with a scalar and an empty array of each.
fn assortment(types: impl IntoIterator<Item = DataType>) -> Vec<(std::string::String, RawArray)> {
    let variants = |dtype| {
        [
            (format!("{dtype}"), sample(dtype)),
            (format!("{dtype}_scalar"), array(dtype, &[], [2])),
            (format!("{dtype}_empty"), array(dtype, &[2, 0], [])),
        ]
    };
    types.into_iter().flat_map(variants).collect()
}

fn listing(folder: &Path) -> Vec<std::string::String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "expected {words:?} in: {error}");
}
