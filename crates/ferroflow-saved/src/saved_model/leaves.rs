//! What a saved structure of Python arguments or results holds.

use ferroflow_core::internal::graphs::{Structure, read_dtype, read_shape};
use ferroflow_core::{Result, TensorSpec, error};
use ferroflow_formats::proto::{StructuredKind, StructuredValue};

pub(super) struct Leaves<'a> {
    pub specs: Vec<TensorSpec>,
    /// How the tensors are nested, without all that is not one.
    pub structure: Structure,
    /// The Python values that the function was traced for.
    pub constants: Vec<&'a StructuredValue>,
}

impl<'a> Leaves<'a> {
    pub(super) fn of(value: Option<&'a StructuredValue>) -> Result<Self> {
        let mut leaves = Self { specs: Vec::new(), structure: Structure::flat(0), constants: Vec::new() };
        if let Some(structure) = value.map(|value| leaves.gather(value)).transpose()?.flatten() {
            leaves.structure = structure;
        }
        Ok(leaves)
    }

    /// Collects the leaves of `value`, and returns its structure if there is a tensor in it.
    fn gather(&mut self, value: &'a StructuredValue) -> Result<Option<Structure>> {
        let structure = match &value.kind {
            Some(StructuredKind::Dict(dict)) => {
                let mut fields = Vec::new();
                for (name, field) in &dict.fields {
                    fields.extend(self.gather(field)?.map(|field| (name.clone(), field)));
                }
                Structure::Named(fields)
            }
            Some(StructuredKind::NamedTuple(tuple)) => {
                self.gather_list(tuple.values.iter().filter_map(|pair| pair.value.as_ref()))?
            }
            Some(StructuredKind::List(items) | StructuredKind::Tuple(items)) => self.gather_list(&items.values)?,
            Some(StructuredKind::TensorSpec(spec)) => {
                self.specs.push(TensorSpec::new(read_shape(spec.shape.as_ref()), read_dtype(spec.dtype)?));
                Structure::One
            }
            Some(StructuredKind::TypeSpec(_)) => {
                return Err(error!(Unimplemented, "the function passes a sparse or ragged value; call a signature"));
            }
            _ => {
                self.constants.push(value);
                return Ok(None);
            }
        };
        Ok(Some(structure).filter(|structure| !structure.is_empty()))
    }

    fn gather_list(&mut self, items: impl IntoIterator<Item = &'a StructuredValue>) -> Result<Structure> {
        items.into_iter().filter_map(|item| self.gather(item).transpose()).collect::<Result<_>>().map(Structure::List)
    }
}
