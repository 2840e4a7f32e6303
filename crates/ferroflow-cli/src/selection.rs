//! The arguments that pick a part of a model.

use ferroflow_model::Selection;

#[derive(clap::Args)]
pub struct SelectionArgs {
    /// The signature of a SavedModel or .tflite file to call [default: serving_default, or the only one]
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,

    /// A tensor of a frozen graph to compute, such as logits:0 [default: those that nothing reads]
    #[arg(long, value_name = "TENSOR")]
    fetch: Vec<String>,
}

impl SelectionArgs {
    /// The user's choice, or else the signature that a request names.
    pub fn or_signature(&self, requested: Option<&str>) -> Selection {
        Selection { signature: self.signature.clone(), fetch: self.fetch.clone() }.or_signature(requested)
    }
}
