//! The models that `tools/lite_cases` wrote, with their inputs and outputs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ferroflow::{self as tf, IntoTensor, Result, Tensor};

#[derive(Default)]
pub struct Case {
    pub model: Vec<u8>,
    pub inputs: Vec<Tensor>,
    /// The outputs of the first call, and of the second if they differ. A model with a test of its own has none.
    pub calls: BTreeMap<usize, Vec<Tensor>>,
    /// The error that is allowed, where LiteRT computes in integers.
    pub tolerance: f64,
}

pub static CASES: LazyLock<BTreeMap<String, Case>> = LazyLock::new(|| read().unwrap());

fn read() -> Result<BTreeMap<String, Case>> {
    let mut file = tempfile::NamedTempFile::new()?;
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut &include_bytes!("models.npz.xz")[..], &mut bytes).unwrap();
    std::io::Write::write_all(&mut file, &bytes)?;
    let archive = tf::np::load_npz(file.path())?;

    let mut cases = BTreeMap::<String, Case>::new();
    for key in archive.files() {
        let parts = Vec::from_iter(key.split('/'));
        let array = archive.get(key)?.into_tensor()?;
        let case = cases.entry(parts[0].to_owned()).or_default();
        match parts[1] {
            "model" => case.model = array.to_vec()?,
            "tolerance" => case.tolerance = array.item()?,
            "input" => case.inputs.push(array),
            call => case.calls.entry(call.parse().unwrap()).or_default().push(array),
        }
    }
    Ok(cases)
}
