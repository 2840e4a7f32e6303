//! A Lite graph as plain data, which the later stages rewrite.

use tf::{TensorShape, TensorSpec};
pub(super) use tflite::write::{Field, Operator, Options, Quantization};

use crate::prelude::*;

/// A value's position in its graph.
pub(super) type Id = usize;

/// The cases of the schema's enum of paddings.
pub(super) const SAME: i8 = 0;
pub(super) const VALID: i8 = 1;

#[derive(Clone)]
pub(super) struct Value {
    pub name: String,
    pub spec: TensorSpec,
    pub constant: Option<Tensor>,
    pub quantization: Option<Quantization>,
}

/// A signature's graph, or a function's. Values that nothing uses any longer stay until it is written.
#[derive(Clone, Default)]
pub(super) struct Graph {
    pub name: String,
    pub values: Vec<Value>,
    /// In the order in which they run.
    pub operators: Vec<Operator>,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
}

impl Graph {
    pub(super) fn add_value(&mut self, name: impl Into<String>, spec: TensorSpec) -> Id {
        self.values.push(Value { name: name.into(), spec, constant: None, quantization: None });
        self.values.len() - 1
    }

    pub(super) fn add_constant(&mut self, name: impl Into<String>, value: impl IntoTensor) -> Result<Id> {
        let value = value.into_tensor()?;
        let id = self.add_value(name, value.spec().clone());
        self.values[id].constant = Some(value);
        Ok(id)
    }

    /// A constant vector of int32.
    pub(super) fn add_ints(&mut self, name: &str, ints: &[i64]) -> Result<Id> {
        self.add_constant(name, Tensor::from_indices(ints, DType::Int32, &[ints.len()]))
    }

    /// Appends an operator with one output, which is named after its first input.
    pub(super) fn emit(&mut self, name: &'static str, inputs: &[Id], options: Options, spec: TensorSpec) -> Id {
        let origin = inputs.first().and_then(|&input| self.values[input].name.split(';').next()).unwrap_or_default();
        let output = self.add_value(format!("{origin};{}", name.to_lowercase()), spec);
        self.operators.push(Operator { name, inputs: inputs.to_vec(), outputs: vec![output], options });
        output
    }

    pub(super) fn spec(&self, id: Id) -> &TensorSpec {
        &self.values[id].spec
    }

    pub(super) fn shape(&self, id: Id) -> &TensorShape {
        self.spec(id).shape()
    }

    pub(super) fn dtype(&self, id: Id) -> DType {
        self.spec(id).dtype()
    }

    pub(super) fn is_float(&self, id: Id) -> bool {
        self.dtype(id) == DType::Float32
    }

    pub(super) fn constant(&self, id: Id) -> Option<&Tensor> {
        self.values[id].constant.as_ref()
    }

    /// The value of what must be a constant.
    pub(super) fn known(&self, id: Id) -> Result<&Tensor> {
        self.constant(id).ok_or_else(|| error!(Internal, "{:?} is not a constant", self.values[id].name))
    }

    /// The elements of an integer constant.
    pub(super) fn ints(&self, id: Id) -> Option<Vec<i64>> {
        self.constant(id).filter(|value| value.dtype().is_integer()).map(|value| value.ints().to_vec())
    }

    /// The elements of a float constant.
    pub(super) fn floats(&self, id: Id) -> Option<&[f32]> {
        self.constant(id)?.as_slice().ok()
    }

    /// The value of a float constant that has one element.
    pub(super) fn scalar(&self, id: Id) -> Option<f32> {
        <[f32; 1]>::try_from(self.floats(id)?).ok().map(|[value]| value)
    }

    /// How often each value is read, by operators or as an output.
    pub(super) fn reader_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        for &id in self.operators.iter().flat_map(|operator| &operator.inputs).chain(&self.outputs) {
            counts[id] += 1;
        }
        counts
    }

    /// Removes the operators whose results nothing needs.
    pub(super) fn prune(&mut self) {
        let mut is_needed = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&output| is_needed[output] = true);
        let mut kept = Vec::new();
        for operator in self.operators.drain(..).rev() {
            if may_have_effect(&operator) || operator.outputs.iter().any(|&output| is_needed[output]) {
                operator.inputs.iter().for_each(|&input| is_needed[input] = true);
                kept.push(operator);
            }
        }
        self.operators.extend(kept.into_iter().rev());
    }
}

/// A branch or loop that has come this far is needed, if not for its outputs then for a variable that it assigns.
pub(super) fn may_have_effect(operator: &Operator) -> bool {
    operator.outputs.is_empty() || matches!(operator.name, "IF" | "WHILE")
}

/// The operand of a `RESHAPE` to `shape`, unless that has more unknown sizes than one -1 can stand for.
pub(super) fn fixed_sizes(shape: &TensorShape) -> Option<Vec<i64>> {
    let sizes = shape.as_list().ok()?;
    let unknown = sizes.iter().filter(|size| size.is_none()).count();
    let is_determined = unknown == 0 || (unknown == 1 && !sizes.contains(&Some(0)));
    is_determined.then(|| sizes.iter().map(|size| size.map_or(-1, |size| size as i64)).collect())
}

/// Where the operands of a convolution or `FULLY_CONNECTED` are. Each of these has a bias, if only of zeros.
#[derive(Clone, Copy)]
pub(super) struct Weighted {
    pub data: usize,
    pub weights: usize,
    pub bias: usize,
    /// The axis of the weights that runs over the output's channels.
    pub channel_axis: usize,
}

impl Weighted {
    pub(super) fn of(builtin: &str) -> Option<Self> {
        let (data, bias, channel_axis) = match builtin {
            "CONV_2D" | "FULLY_CONNECTED" => (0, 2, 0),
            "DEPTHWISE_CONV_2D" => (0, 2, 3),
            "CONV_3D" => (0, 2, 4),
            "TRANSPOSE_CONV" => (2, 3, 0),
            "CONV_3D_TRANSPOSE" => (2, 3, 3),
            _ => return None,
        };
        Some(Self { data, weights: 1, bias, channel_axis })
    }
}

/// The case of the schema's enum of types for a dtype that it has.
pub(super) fn type_field(dtype: DType) -> Field {
    Field::Case(tflite::write::type_code(tf::internal::to_data_type(dtype)).unwrap_or_default())
}
