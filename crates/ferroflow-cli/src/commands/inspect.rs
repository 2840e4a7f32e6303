//! `ferroflow inspect`.

use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ferroflow::TensorShape;
use ferroflow_model::{Description, Port, Signature};
use serde_json::{Value, json};

use crate::schema::Schema;

/// Show a model's inputs, outputs, layers, size, and what it needs that cannot run
#[derive(clap::Args)]
pub struct Inspect {
    /// A SavedModel folder, or a .keras, .h5, .tflite or frozen .pb file
    model: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let model = ferroflow_model::open(&self.model)?;
        let description = model.describe().with_context(|| self.model.display().to_string())?;
        let schema = Schema::of(&*model)?;
        let missing = ferroflow_model::missing_for_training(&self.model)?;
        let text = if self.json {
            let mut report = as_json(&description, &schema);
            report["missing_for_training"] =
                missing.iter().map(|(kind, name)| json!({"kind": kind, "name": name})).collect();
            format!("{report:#}\n")
        } else {
            let lines = missing.iter().map(|(kind, name)| format!("training needs the unknown {kind} {name:?}\n"));
            as_text(&description, &schema)? + &String::from_iter(lines)
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

fn as_text(description: &Description, schema: &Schema) -> Result<String> {
    let mut text = format!("{} with {} parameters\n", description.format, description.parameters);
    let pixels = Vec::from_iter(schema.pixels.map(|range| range.to_string()));
    let trained_on =
        [("columns", &schema.columns), ("targets", &schema.targets), ("classes", &schema.classes), ("pixels", &pixels)];
    for (title, names) in trained_on.into_iter().filter(|(_, names)| !names.is_empty()) {
        writeln!(text, "{title}: {}", names.join(", "))?;
    }
    for Signature { key, inputs, outputs, unsupported } in &description.signatures {
        writeln!(text, "{}", key.as_ref().map_or(String::new(), |key| format!("\nsignature {key}")))?;
        for (side, ports) in [("input ", inputs), ("output", outputs)] {
            ports.iter().try_for_each(|port| writeln!(text, "  {side}  {port}"))?;
        }
        if !unsupported.is_empty() {
            writeln!(text, "  unsupported ops: {}", unsupported.join(", "))?;
        }
    }
    description.summary.iter().try_for_each(|summary| writeln!(text, "\n{summary}"))?;
    Ok(text)
}

fn as_json(description: &Description, schema: &Schema) -> Value {
    let sizes = |shape: &TensorShape| json!(shape.as_list().ok());
    let port = |Port { name, spec, .. }: &Port| json!({"name": name, "dtype": spec.dtype().name(), "shape": sizes(spec.shape())});
    let signatures = description.signatures.iter().map(|signature| {
        json!({
            "key": signature.key,
            "inputs": Value::from_iter(signature.inputs.iter().map(port)),
            "outputs": Value::from_iter(signature.outputs.iter().map(port)),
            "unsupported_ops": signature.unsupported,
        })
    });
    let layers = description.layers.iter().map(|layer| {
        json!({
            "name": layer.name,
            "class": layer.class,
            "output_shapes": Value::from_iter(layer.output_shapes.iter().map(sizes)),
            "parameters": layer.parameters,
        })
    });
    json!({
        "format": description.format,
        "parameters": description.parameters,
        "signatures": Value::from_iter(signatures),
        "trained_on": schema.to_json(),
        "layers": Value::from_iter(layers),
    })
}
