//! The modules that `tools/jax_fixtures.py` exported from JAX, with the inputs and outputs of some runs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ferroflow::{self as tf, ByteString, DType, IntoTensor, Result, Tensor, TensorShape, Tensors};

#[derive(Default)]
pub struct Case {
    pub module: Vec<u8>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Default)]
pub struct Run {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// That of the first output's squares for the first input, if it was recorded.
    pub gradient: Vec<Tensor>,
}

pub static CASES: LazyLock<BTreeMap<String, Case>> = LazyLock::new(|| read().unwrap());

fn read() -> Result<BTreeMap<String, Case>> {
    let mut file = tempfile::NamedTempFile::new()?;
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut &include_bytes!("modules.npz.xz")[..], &mut bytes).unwrap();
    std::io::Write::write_all(&mut file, &bytes)?;
    let archive = tf::np::load_npz(file.path())?;

    let mut cases = BTreeMap::<String, Case>::new();
    for key in archive.files() {
        let (parts, array) = (Vec::from_iter(key.split('/')), archive.get(key)?.into_tensor()?);
        let case = cases.entry(parts[0].to_owned()).or_default();
        let [_, run, kind, _] = parts[..] else {
            case.module = array.to_vec()?;
            continue;
        };
        case.runs.resize(run.parse::<usize>().unwrap() + 1, Run::default());
        let run = case.runs.last_mut().unwrap();
        match kind {
            "input" => run.inputs.push(array),
            "output" => run.outputs.push(array),
            _ => run.gradient.push(array),
        }
    }
    Ok(cases)
}

impl Case {
    pub fn call(&self, inputs: &[Tensor]) -> Result<Tensors> {
        self.call_module(&self.module, inputs)
    }

    /// Calls another module in place of this one.
    pub fn call_module(&self, module: &[u8], inputs: &[Tensor]) -> Result<Tensors> {
        let dtypes: Vec<DType> = self.runs[0].outputs.iter().map(Tensor::dtype).collect();
        let call = tf::raw_ops::op("XlaCallModule").inputs(inputs).attr("version", 10);
        let call =
            call.attr("module", ByteString::from(module)).attr("Sout", vec![TensorShape::unknown(); dtypes.len()]);
        call.attr("Tout", dtypes).outputs()
    }
}
