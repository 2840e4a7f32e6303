//! [`TensorDetails`].

use tf::{TensorShape, TensorSpec};

use crate::prelude::*;

/// What a model says of one of its inputs or outputs.
#[derive(Clone, Debug)]
pub struct TensorDetails {
    name: String,
    index: usize,
    pub(crate) spec: TensorSpec,
    shape_signature: TensorShape,
    quantization: Option<(f32, i64)>,
}

impl TensorDetails {
    pub(crate) fn of(subgraph: &tflite::Subgraph, number: i32) -> Result<Self> {
        let info = subgraph.tensor(number)?;
        let spec = TensorSpec::new(&info.shape[..], tf::internal::from_data_type(info.dtype)?);
        let shape_signature =
            if info.shape_signature.is_empty() { spec.shape().clone() } else { info.shape_signature.into() };
        let quantization = info.scales.first().map(|&scale| (scale, info.zero_points.first().copied().unwrap_or(0)));
        Ok(Self { name: info.name, index: number as usize, spec, shape_signature, quantization })
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number by which it is set or read.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The dtype.
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// The present shape.
    pub fn shape(&self) -> &TensorShape {
        self.spec.shape()
    }

    /// The shape, with the sizes that are meant to change as unknown.
    pub fn shape_signature(&self) -> &TensorShape {
        &self.shape_signature
    }

    /// The scale and zero point of a quantised tensor, whose integer `q` stands for `scale * (q - zero_point)`.
    pub fn quantization(&self) -> Option<(f32, i64)> {
        self.quantization
    }
}
