//! Matching a call of a restored function to one of its traces, by every argument and default, as Python does.

use std::collections::BTreeMap;
use std::fmt;

use ferroflow_core::internal::graphs::Structure;
use ferroflow_core::{IntoTensor, Result, Tensor, TensorSpec, Tensors, bail};
use ferroflow_formats::proto::{FunctionSpec, NoneValue, StructuredKind, StructuredValue};

use super::leaves::Leaves;

/// An argument of a restored function that is not a tensor: a bool, a number, text, or `()` for `None`.
#[derive(Clone, Debug)]
pub struct PythonValue(StructuredValue);

macro_rules! python_values {
    ($($type:ty: |$value:pat_param| $kind:expr;)*) => {$(
        impl From<$type> for PythonValue {
            fn from($value: $type) -> Self {
                Self(StructuredValue { kind: Some($kind) })
            }
        }
    )*};
}

python_values! {
    (): |()| StructuredKind::None(NoneValue {});
    bool: |flag| StructuredKind::Bool(flag);
    i32: |number| StructuredKind::Int64(number.into());
    i64: |number| StructuredKind::Int64(number);
    f64: |number| StructuredKind::Float64(number);
    &str: |text| StructuredKind::String(text.into());
}

/// The Python values for [`RestoredFunction::call_with`](super::RestoredFunction::call_with), by parameter.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Keywords(BTreeMap<String, PythonValue>);

impl Keywords {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// These and one more.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<PythonValue>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }
}

/// One parameter, with what one trace was made for.
pub(super) struct Parameter<'a> {
    /// Empty if the file does not tell.
    name: &'a str,
    traced_for: &'a StructuredValue,
    leaves: Leaves<'a>,
}

/// The arguments of one call, and what the function's Python signature says about the rest.
pub(super) struct PythonCall<'a> {
    tensors: Tensors,
    keywords: Keywords,
    training: Option<bool>,
    positional_names: Vec<&'a str>,
    defaults: BTreeMap<&'a str, &'a StructuredValue>,
}

fn items(value: Option<&StructuredValue>) -> &[StructuredValue] {
    match value.and_then(|value| value.kind.as_ref()) {
        Some(StructuredKind::List(list) | StructuredKind::Tuple(list)) => &list.values,
        _ => &[],
    }
}

fn fields(value: Option<&StructuredValue>) -> Vec<(&str, &StructuredValue)> {
    match value.and_then(|value| value.kind.as_ref()) {
        Some(StructuredKind::Dict(dict)) => dict.fields.iter().map(|(name, field)| (name.as_str(), field)).collect(),
        Some(StructuredKind::NamedTuple(tuple)) => {
            tuple.values.iter().filter_map(|pair| Some((pair.key.as_str(), pair.value.as_ref()?))).collect()
        }
        _ => Vec::new(),
    }
}

fn text(value: &StructuredValue) -> &str {
    if let Some(StructuredKind::String(text)) = &value.kind { text } else { "" }
}

fn flag(value: &StructuredValue) -> Option<bool> {
    if let Some(StructuredKind::Bool(flag)) = value.kind { Some(flag) } else { None }
}

/// Python's `==`, for which 2 and 2.0 are the same.
fn are_equal(a: &StructuredValue, b: &StructuredValue) -> bool {
    match (&a.kind, &b.kind) {
        (Some(StructuredKind::Int64(integer)), Some(StructuredKind::Float64(float)))
        | (Some(StructuredKind::Float64(float)), Some(StructuredKind::Int64(integer))) => *integer as f64 == *float,
        _ => a == b,
    }
}

fn as_tensor(value: &StructuredValue, spec: &TensorSpec) -> Option<Tensor> {
    match value.kind.as_ref()? {
        StructuredKind::Bool(flag) => flag.into_tensor().ok(),
        StructuredKind::Int64(number) => number.into_tensor_like(spec.dtype).ok(),
        StructuredKind::Float64(number) => number.into_tensor_like(spec.dtype).ok(),
        StructuredKind::String(text) => text.into_tensor().ok(),
        _ => None,
    }
}

impl<'a> PythonCall<'a> {
    pub(super) fn new(
        spec: Option<&'a FunctionSpec>,
        tensors: Tensors,
        keywords: Keywords,
        training: Option<bool>,
    ) -> Self {
        let argspec = BTreeMap::from_iter(fields(spec.and_then(|spec| spec.fullargspec.as_ref())));
        let part = |name: &str| argspec.get(name).copied();
        let receivers = usize::from(spec.is_some_and(|spec| spec.is_method));
        let positional_names: Vec<_> = items(part("args")).iter().skip(receivers).map(text).collect();
        // The defaults are those of the last parameters.
        let positional_defaults = positional_names.iter().copied().rev().zip(items(part("defaults")).iter().rev());
        let defaults = positional_defaults.chain(fields(part("kwonlydefaults"))).collect();
        Self { tensors, keywords, training, positional_names, defaults }
    }

    /// The parameters in a trace's signature, which is Python's `(args, kwargs)`, in the order of their tensors.
    pub(super) fn parameters(&self, signature: Option<&'a StructuredValue>) -> Result<Vec<Parameter<'a>>> {
        let pair = items(signature);
        let names = self.positional_names.iter().copied().chain(std::iter::repeat(""));
        let parameter = |(name, traced_for)| Ok(Parameter { name, traced_for, leaves: Leaves::of(Some(traced_for))? });
        names.zip(items(pair.first())).chain(fields(pair.get(1))).map(parameter).collect()
    }

    /// The number of the trace that this call means, and its tensor arguments.
    pub(super) fn choose(&self, traces: &[Vec<Parameter<'a>>]) -> Result<(usize, Vec<Tensor>)> {
        let all_fitting = |prefers_inference| {
            let fitting = |(index, trace): (_, &Vec<_>)| Some((index, self.bind(trace, prefers_inference)?));
            Vec::from_iter(traces.iter().enumerate().filter_map(fitting))
        };
        let mut fitting =
            Some(all_fitting(false)).filter(|found| !found.is_empty()).unwrap_or_else(|| all_fitting(true));
        let constants = |index: usize| Vec::from_iter(traces[index].iter().flat_map(|each| &each.leaves.constants));
        let listed = |indices: &mut dyn Iterator<Item = usize>| {
            let signature = |index: usize| Vec::from_iter(traces[index].iter().map(Parameter::to_string)).join(", ");
            Vec::from_iter(indices.map(|index| format!("({})", signature(index)))).join(" and ")
        };
        let Some(&(first, _)) = fitting.first() else {
            let specs = Vec::from_iter(self.tensors.iter().map(Tensor::spec));
            bail!(
                "no saved trace takes {specs:?} with these keywords and the defaults; the function was saved for {}",
                listed(&mut (0..traces.len()))
            );
        };
        if fitting.iter().any(|&(index, _)| constants(index) != constants(first)) {
            let choices = listed(&mut fitting.iter().map(|&(index, _)| index));
            bail!("the function was saved for {choices}; choose one with call_with");
        }
        Ok(fitting.swap_remove(0))
    }

    /// The trace's tensor arguments, if it is one for this call. Keras saves traces for `training` true and false though
    /// its default is `None`, which `prefers_inference` takes for false.
    fn bind(&self, trace: &[Parameter], prefers_inference: bool) -> Option<Vec<Tensor>> {
        let has_parameter = |name: &String| trace.iter().any(|parameter| parameter.name == name);
        self.keywords.0.keys().all(has_parameter).then_some(())?;
        let training_at = (trace.iter().position(|parameter| parameter.name == "training"))
            .or_else(|| trace.iter().position(|parameter| flag(parameter.traced_for).is_some()));
        let names = self.tensors.names();
        let are_by_name = !names.is_empty() && names.iter().all(|name| has_parameter(&(*name).to_owned()));
        let mut in_order: &[Tensor] = if are_by_name { &[] } else { &self.tensors };

        let mut bound = Vec::new();
        for (position, Parameter { name, traced_for, leaves }) in trace.iter().enumerate() {
            let default = self.defaults.get(name).copied();
            let is_training = training_at == Some(position);
            let is_inference =
                is_training && default.is_none_or(|default| prefers_inference && flag(default).is_none());
            let training = self.training.filter(|_| is_training).or(is_inference.then_some(false));
            let training = training.filter(|_| flag(traced_for).is_some() || !leaves.specs.is_empty());
            let training = training.map(PythonValue::from);
            let given = self.keywords.0.get(*name).or(training.as_ref()).map(|given| &given.0);
            let value = given.or(default);

            if leaves.specs.is_empty() {
                let is_named_too = are_by_name && names.contains(name);
                (!is_named_too && value.is_none_or(|value| are_equal(value, traced_for))).then_some(())?;
            } else if are_by_name && names.contains(name) {
                let field = self.tensors.field(name).ok()?;
                (field.len() == leaves.specs.len()).then_some(())?;
                bound.extend(field);
            } else if in_order.is_empty() || self.keywords.0.contains_key(*name) {
                let [spec] = &leaves.specs[..] else { return None };
                bound.push(as_tensor(value?, spec)?);
            } else {
                has_same_names(&leaves.structure, &names).then_some(())?;
                bound.extend_from_slice(in_order.split_off(..leaves.specs.len())?);
            }
        }
        let specs = trace.iter().flat_map(|parameter| &parameter.leaves.specs);
        let fits = in_order.is_empty() && specs.zip(&bound).all(|(spec, tensor)| spec.is_compatible_with(tensor));
        fits.then_some(bound)
    }
}

/// Whether tensors with these names, if they have any, may fill a parameter of this structure.
fn has_same_names(structure: &Structure, names: &[&str]) -> bool {
    match structure {
        Structure::Named(fields) => names.is_empty() || fields.iter().map(|(name, _)| name).eq(names),
        _ => true,
    }
}

impl fmt::Display for Parameter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constants = self.leaves.constants.iter().map(|constant| match &constant.kind {
            Some(StructuredKind::Bool(flag)) => flag.to_string(),
            Some(StructuredKind::Int64(number)) => number.to_string(),
            Some(StructuredKind::Float64(number)) => format!("{number:?}"),
            Some(StructuredKind::String(text)) => format!("{text:?}"),
            Some(StructuredKind::None(_)) => "None".to_owned(),
            _ => "a Python value".to_owned(),
        });
        let leaves = Vec::from_iter(self.leaves.specs.iter().map(TensorSpec::to_string).chain(constants)).join(", ");
        if self.name.is_empty() { f.write_str(&leaves) } else { write!(f, "{}={leaves}", self.name) }
    }
}
