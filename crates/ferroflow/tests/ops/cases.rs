//! The recorded calls in `data/`.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use ferroflow::{self as tf, Tensor};
use serde_json::Value;

use crate::wire::{self, Request};

/// A call, and TensorFlow's answer to it.
pub struct Case {
    id: Value,
    pub request: Request,
    /// `None` if TensorFlow refuses the call.
    pub outputs: Option<Vec<Option<Tensor>>>,
    pub gradients: Option<Vec<Option<Tensor>>>,
}

pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ops/data")).unwrap();
    let paths: BTreeSet<_> = folder.map(|entry| entry.unwrap().path()).collect();
    let mut lines = Vec::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "xz")) {
        lzma_rs::xz_decompress(&mut &*std::fs::read(path).unwrap(), &mut lines).unwrap();
    }
    str::from_utf8(&lines).unwrap().lines().map(|line| Case::parse(&line.parse().unwrap()).unwrap()).collect()
});

impl Case {
    fn parse(json: &Value) -> tf::Result<Self> {
        let tensors = |key| json.get(key).map(wire::optional_tensors).transpose();
        let (outputs, gradients) = (tensors("outputs")?, tensors("gradients")?);
        Ok(Self { id: json["id"].clone(), request: Request::parse(json)?, outputs, gradients })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.request.inputs.iter().map(|input| input.spec().to_string()).collect();
        write!(f, "{} case {} ({})", self.request.op, self.id, inputs.join(", "))
    }
}
