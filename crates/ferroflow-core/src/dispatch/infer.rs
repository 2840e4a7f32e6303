//! Checking a call against its op's schema and shape rule.

use smallvec::SmallVec;

use super::def::Shapes;
use super::schema::{Arg, ArgType};
use super::{Args, AttrValue, Op, Specs, Stop};
use crate::value::shape::check_rank;
use crate::{DType, Result, Tensor, TensorShape, TensorSpec, ensure, error};

/// More outputs than any real op has. It keeps a corrupt count from exhausting memory.
const MAX_OUTPUTS: i64 = 1 << 22;

pub(crate) struct Inference {
    pub specs: Specs,
    /// Whether the checks saw all that they need, so that a plan need not repeat them when it runs.
    pub is_final: bool,
}

#[inline]
pub(crate) fn infer(op: &Op, inputs: &[Tensor]) -> Result<Inference> {
    match uniform_spec(op, inputs) {
        Some(spec) => Ok(Inference { specs: Specs::from_buf([spec.clone()]), is_final: spec.shape.is_fully_defined() }),
        None => infer_in_full(op, inputs),
    }
}

#[inline]
fn uniform_spec<'a>(op: &Op, inputs: &'a [Tensor]) -> Option<&'a TensorSpec> {
    let schema = (op.def.is_uniform && op.attrs.is_empty()).then(|| op.schema())?;
    let spec = inputs.iter().find(|input| input.rank() != Some(0)).or(inputs.first())?.spec();
    let is_alike =
        |input: &Tensor| input.dtype() == spec.dtype && (input.rank() == Some(0) || *input.shape() == spec.shape);
    (inputs.len() == schema.inputs.len() && schema.attrs[0].dtypes.contains(spec.dtype) && inputs.iter().all(is_alike))
        .then_some(spec)
}

fn infer_in_full(op: &Op, inputs: &[Tensor]) -> Result<Inference> {
    let dtypes = output_dtypes(op, inputs)?;
    let args = Args::new(op, inputs);
    let (mut shapes, is_complete) = match op.def.shape_rule.as_ref().map(|rule| rule(&args)) {
        Some(Ok(shapes)) => (shapes, !args.missed_a_value.get()),
        Some(Err(Stop::Invalid(error))) => return Err(error),
        Some(Err(Stop::Unknown(shape))) => (Shapes::from_buf([*shape]), false),
        None => (Shapes::from_buf([TensorShape::unknown()]), true),
    };
    if shapes.len() != dtypes.len() {
        shapes.resize(dtypes.len(), shapes.first().cloned().unwrap_or_else(TensorShape::unknown));
    }
    shapes.iter().try_for_each(|shape| check_rank(shape.raw().len()))?;
    let specs = shapes.into_iter().zip(dtypes).map(|(shape, dtype)| TensorSpec { shape, dtype }).collect();
    Ok(Inference { specs, is_final: is_complete && inputs.iter().all(|input| input.shape().is_fully_defined()) })
}

/// Checks the inputs' dtypes and that no attribute is missing.
pub(crate) fn output_dtypes(op: &Op, inputs: &[Tensor]) -> Result<SmallVec<[DType; 8]>> {
    let schema = op.schema();
    let args = schema.input_args(op, inputs.len())?;
    for (index, (arg, input)) in args.iter().zip(inputs).enumerate() {
        let name = arg.name;
        let dtype = input.dtype();
        match arg.dtype {
            ArgType::Fixed(fixed) => ensure!(dtype == fixed, "{name} must be {fixed}, not {dtype}"),
            ArgType::Attr(attr) => match args[..index].iter().rposition(|earlier| earlier.dtype == arg.dtype) {
                Some(earlier) => {
                    let other_name = args[earlier].name;
                    let other = inputs[earlier].dtype();
                    ensure!(dtype == other, "{name} is {dtype} but {other_name} is {other}; cast one of them");
                }
                None => {
                    let attr = &schema.attrs[attr];
                    ensure!(attr.dtypes.contains(dtype), "{name} must be one of {}, not {dtype}", attr.dtypes);
                    if let Some(AttrValue::Type(given)) = op.given(attr.name) {
                        ensure!(dtype == *given, "{name} is {dtype} but attribute {} is {given}", attr.name);
                    }
                }
            },
            ArgType::Each(_) => {}
        }
    }
    for attr in &schema.attrs {
        ensure!(
            attr.inferred || attr.default.is_some() || op.given(attr.name).is_some(),
            "attribute {} is missing",
            attr.name
        );
    }

    let given: SmallVec<[DType; 8]> = inputs.iter().map(Tensor::dtype).collect();
    let value = |attr: usize| {
        let name = schema.attrs[attr].name;
        let implied = implied_attr(op, attr, &args, &given);
        implied.or_else(|| op.attr(name).cloned()).ok_or_else(|| error!(InvalidArgument, "attribute {name} is missing"))
    };
    let mut dtypes = SmallVec::new();
    for output in &schema.outputs {
        let count = match output.length.map(value).transpose()? {
            Some(AttrValue::Int(count)) => count,
            _ => 1,
        };
        ensure!((0..=MAX_OUTPUTS).contains(&count), "it cannot have {count} outputs");
        let dtype = match output.dtype {
            ArgType::Fixed(dtype) => AttrValue::Type(dtype),
            ArgType::Attr(attr) | ArgType::Each(attr) => value(attr)?,
        };
        match dtype {
            AttrValue::Type(dtype) => dtypes.extend(std::iter::repeat_n(dtype, count as usize)),
            AttrValue::Types(list) => dtypes.extend(list),
            _ => unreachable!("a type attribute holds types"),
        }
    }
    Ok(dtypes)
}

/// The type, types or length that the inputs imply for an attribute.
pub(crate) fn implied_attr(op: &Op, attr: usize, args: &[&Arg], dtypes: &[DType]) -> Option<AttrValue> {
    if let Some(index) = args.iter().position(|arg| arg.dtype == ArgType::Attr(attr)) {
        return Some(AttrValue::Type(dtypes[index]));
    }
    let list = op.schema().inputs.iter().find(|arg| arg.length == Some(attr) || arg.dtype == ArgType::Each(attr))?;
    let items = args.iter().zip(dtypes).filter(|(arg, _)| arg.name == list.name).map(|(_, dtype)| *dtype);
    Some(if list.length.is_some() { items.count().into() } else { AttrValue::Types(items.collect()) })
}
