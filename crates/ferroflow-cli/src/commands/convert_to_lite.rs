//! `ferroflow convert` to a `.tflite` file.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ferroflow::lite::{Converter, Optimize};
use ferroflow::{self as tf, DType, keras};
use ferroflow_formats::{FileKind, atomic, sniff};
use ferroflow_model::Port;

use crate::inputs::samples::Samples;
use crate::schema::Schema;

#[derive(clap::Args)]
pub struct ToLite {
    /// Make the model smaller [default: it stays float32]
    #[arg(long, value_name = "MODE")]
    quantize: Option<Mode>,

    /// With --quantize int8, what the float inputs and outputs become [default: they stay float32]
    #[arg(long, value_name = "TYPE")]
    io_type: Option<IoType>,

    /// A signature of a SavedModel to convert [default: all]
    #[arg(long, value_name = "KEY")]
    signature: Vec<String>,

    #[command(flatten)]
    pub samples: Samples,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// Weights as float16
    Float16,
    /// Big weights as int8
    Dynamic,
    /// Weights and activations as int8, which needs --samples
    Int8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IoType {
    Int8,
    Uint8,
}

impl ToLite {
    /// Whether any of these options is given.
    pub fn is_asked_for(&self) -> bool {
        self.quantize.is_some() || self.io_type.is_some() || !self.signature.is_empty() || self.samples.are_given()
    }

    pub fn execute(&self, source: &Path, target: &Path) -> Result<()> {
        let is_int8 = self.quantize == Some(Mode::Int8);
        ensure!(
            !is_int8 || self.samples.are_given(),
            "--quantize int8 needs --samples, to learn each activation's range"
        );
        ensure!(is_int8 || self.io_type.is_none(), "--io-type needs --quantize int8");
        atomic::check(target)?;

        let (mut converter, schema) = self.open(source)?;
        if self.samples.are_given() {
            converter = self.with_samples(converter, &schema)?;
        }
        let optimize = self.quantize.map(|mode| match mode {
            Mode::Float16 => Optimize::Float16,
            Mode::Dynamic => Optimize::DynamicRange,
            Mode::Int8 => Optimize::Int8,
        });
        let dtype = match self.io_type {
            None => DType::Float32,
            Some(IoType::Int8) => DType::Int8,
            Some(IoType::Uint8) => DType::UInt8,
        };
        let converter = converter.optimizations(optimize).inference_input_type(dtype).inference_output_type(dtype);
        let converted = converter.convert().with_context(|| source.display().to_string())?;
        converted.save(target)?;
        Ok(writeln!(std::io::stdout(), "{}: {converted}", target.display())?)
    }

    fn open(&self, source: &Path) -> Result<(Converter, Schema)> {
        match sniff(source)? {
            FileKind::SavedModel => {
                let model = tf::saved_model::load(source, ())?;
                let keys = Some(self.signature.clone()).filter(|keys| !keys.is_empty());
                Ok((Converter::from_loaded(&model, keys)?, Schema::of(&model)?))
            }
            FileKind::Keras | FileKind::Hdf5 | FileKind::Folder => {
                ensure!(self.signature.is_empty(), "only a SavedModel has signatures to choose from");
                let model = keras::models::load_model(source, keras::saving::LoadModel::new().compile(false))?;
                Ok((Converter::from_keras_model(&model)?, Schema::of(&model)?))
            }
            _ => bail!(
                "{} is neither a Keras model nor a SavedModel, so it cannot become a .tflite file",
                source.display()
            ),
        }
    }

    /// The same files feed every signature.
    fn with_samples(&self, mut converter: Converter, schema: &Schema) -> Result<Converter> {
        let signatures = converter.signatures().to_vec();
        for signature in &signatures {
            let inputs = signature.function.inputs();
            let port = |(position, name): (usize, &String)| Port {
                alias: Some(format!("input_{position}")),
                ..Port::new(name, inputs[position].spec().clone())
            };
            let ports = Vec::from_iter(signature.input_names.iter().enumerate().map(port));
            let calls = self.samples.calls(&ports, schema).with_context(|| match signatures.len() {
                1 => "--samples".to_owned(),
                _ => format!("--samples for the signature {}, which --signature could leave out", signature.key),
            })?;
            converter = converter.representative_dataset_for(&signature.key, calls);
        }
        Ok(converter)
    }
}
