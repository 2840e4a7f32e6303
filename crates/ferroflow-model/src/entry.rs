//! The part of a model that is called.

use std::fmt;

use ferroflow_core::{Result, Tensor, TensorSpec, Tensors, ensure};

pub(crate) const DEFAULT_SIGNATURE: &str = "serving_default";

/// Which part of a model to call.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A signature of a SavedModel or `.tflite` file; by default `serving_default`, or the only one.
    pub signature: Option<String>,
    /// The tensors of a frozen graph to compute; by default those that nothing reads.
    pub fetch: Vec<String>,
}

impl Selection {
    /// With the signature that a request names, unless one is chosen already.
    #[must_use]
    pub fn or_signature(self, requested: Option<&str>) -> Self {
        // A model without signatures would have this one once it is exported.
        let requested = requested.map(str::to_owned).filter(|key| key != DEFAULT_SIGNATURE);
        Self { signature: self.signature.or(requested), ..self }
    }

    pub(crate) fn refuse_signature(&self) -> Result<()> {
        ensure!(
            self.signature.is_none(),
            "only SavedModels and .tflite files have signatures, and this model is neither"
        );
        Ok(())
    }

    pub(crate) fn refuse_fetch(&self) -> Result<()> {
        ensure!(self.fetch.is_empty(), "--fetch is for frozen graphs, and this model is not one");
        Ok(())
    }
}

/// A model as a function from one tensor for each of `inputs` to one for each of `outputs`.
pub struct Entry<'a> {
    /// What the function takes, in order.
    pub inputs: Vec<Port>,
    /// What it returns, in order.
    pub outputs: Vec<Port>,
    /// The function.
    pub call: Box<Call<'a>>,
    /// Whether each row of the outputs is known to come from that row of the inputs alone.
    pub is_per_sample: bool,
}

type Call<'a> = dyn Fn(&[Tensor]) -> Result<Tensors> + 'a;

/// An input or an output.
#[derive(Clone, Debug)]
pub struct Port {
    /// What the model calls it.
    pub name: String,
    /// Its dtype, and what is known of its shape.
    pub spec: TensorSpec,
    /// The name of its position, by which an input can be given too.
    pub alias: Option<String>,
}

impl Port {
    /// A port without an alias.
    pub fn new(name: impl Into<String>, spec: TensorSpec) -> Self {
        Self { name: name.into(), spec, alias: None }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.name, self.spec.dtype(), self.spec.shape())
    }
}
