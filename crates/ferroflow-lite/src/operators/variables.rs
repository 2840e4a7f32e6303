//! Resource variables.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tf::internal::Nesting;
use tf::{TensorShape, TensorSpec, Variable};

use crate::import::{Loaded, Place, Resource};
use crate::prelude::*;

/// What a handle holds. The file gives no dtype or shape with it, so the variable is made by its first assignment.
struct Slot {
    name: String,
    /// What all its reads expect.
    read_shape: Option<TensorShape>,
    variable: OnceLock<Variable>,
}

impl Slot {
    /// A size is fixed only if the reads expect it, since a variable may grow.
    fn spec(&self, first: &Tensor) -> TensorSpec {
        let (Some(read), Ok(sizes)) = (&self.read_shape, first.shape().as_list()) else { return first.spec().clone() };
        let fixed = |(axis, size): (i64, Option<usize>)| size.filter(|_| read.get(axis) == size);
        TensorSpec::new(Vec::from_iter((0..).zip(sizes).map(fixed)), first.dtype())
    }
}

/// A variable's container and name.
type Name = (String, String);

/// The shapes that a file declares where it reads and assigns its variables.
#[derive(Default)]
pub(crate) struct Declared {
    /// A number for each variable. Many operators may share one long name.
    numbers: BTreeMap<Name, usize>,
    reads: BTreeMap<usize, TensorShape>,
    assignments: BTreeMap<Place, (usize, TensorShape)>,
}

impl Declared {
    fn of(loaded: &Loaded) -> Result<&Self> {
        loaded.declared.get_or_init(|| Self::read(&tflite::Model::parse(&loaded.bytes)?)).as_ref().map_err(Clone::clone)
    }

    fn read(model: &tflite::Model) -> Result<Self> {
        const BYTES_OF_A_VISIT: usize = 64;
        let (mut found, visits) = (Self::default(), Nesting::default());
        for number in 0..model.subgraph_count() {
            let subgraph = model.subgraph(number)?;
            let mut names = BTreeMap::new();
            let shape_of = |value| {
                let tensor = subgraph.tensor(value)?;
                visits.count(tensor.shape.len() + tensor.shape_signature.len()).map(|()| declared_shape(tensor))
            };
            for (position, operator) in subgraph.operators().enumerate() {
                let operator = operator?;
                visits.count(1)?;
                match (&*operator.name, &operator.inputs[..], &operator.outputs[..]) {
                    ("VAR_HANDLE", _, &[handle]) => {
                        let (name, next) = (name_of(&operator)?, found.numbers.len());
                        visits.count((name.0.len() + name.1.len()) / BYTES_OF_A_VISIT)?;
                        names.insert(handle, *found.numbers.entry(name).or_insert(next));
                    }
                    ("READ_VARIABLE", &[handle], &[value]) if names.contains_key(&handle) => {
                        let shape = shape_of(value)?;
                        let read = found.reads.entry(names[&handle]);
                        read.and_modify(|all| *all = all.most_specific_compatible_shape(&shape)).or_insert(shape);
                    }
                    ("ASSIGN_VARIABLE", &[handle, value], _) if names.contains_key(&handle) => {
                        let shape = shape_of(value)?;
                        found.assignments.insert((number, position), (names[&handle], shape));
                    }
                    _ => {}
                }
            }
        }
        Ok(found)
    }
}

fn name_of(handle: &tflite::Operator) -> Result<Name> {
    Ok((handle.options.text(0)?, handle.options.text(1)?))
}

/// A tensor of unknown rank is written like a scalar.
fn declared_shape(tensor: tflite::TensorInfo) -> TensorShape {
    match (tensor.shape.is_empty(), tensor.shape_signature.is_empty()) {
        (true, _) => TensorShape::unknown(),
        (false, true) => tensor.shape.into(),
        (false, false) => tensor.shape_signature.into(),
    }
}

/// Whether this operator assigns a value that the variable's reads have no room for. TensorFlow's converter writes that
/// for a variable that grows, and LiteRT then reads only a part of it.
pub(crate) fn outgrows_reads(loaded: &Loaded, assignment: Place) -> Result<bool> {
    let Declared { reads, assignments, .. } = Declared::of(loaded)?;
    let Some((name, shape)) = assignments.get(&assignment) else { return Ok(false) };
    Ok(reads.get(name).is_some_and(|read| !read.is_compatible_with(shape)))
}

pub(super) fn handle(node: &Node) -> Result<Tensor> {
    let key = name_of(node.operator)?;
    let declared = Declared::of(node.loaded)?;
    let read_shape = declared.numbers.get(&key).and_then(|number| declared.reads.get(number)).cloned();
    let (container, name) = key;
    let slot = Slot { name: name.clone(), read_shape, variable: OnceLock::new() };
    let make = || Ok(Tensor::from_object(DType::Resource, Arc::new(slot)));
    node.loaded.resource(Resource::Variable(container, name), make)
}

fn slot(handle: &Tensor) -> Option<&Slot> {
    handle.hint()?.object()
}

/// The variable behind a handle, which may also come from a Flex op.
fn variable(handle: &Tensor) -> Result<Variable> {
    let Some(Slot { name, variable, .. }) = slot(handle) else {
        let known = handle.hint().and_then(Variable::from_handle);
        return known.ok_or_else(|| error!(InvalidArgument, "its input is not the handle of a known variable"));
    };
    variable.get().cloned().ok_or_else(|| error!(FailedPrecondition, "variable {name:?} is read before it is assigned"))
}

/// An input as TensorFlow's ops take it.
pub(super) fn for_tensorflow(input: Tensor) -> Result<Tensor> {
    if slot(&input).is_some() { Ok(variable(&input)?.handle().clone()) } else { Ok(input) }
}

pub(super) fn read(node: &Node) -> Result<Tensor> {
    variable(node.input(0)?)?.read_value()
}

pub(super) fn assign(node: &Node) -> Result<Tensors> {
    let (handle, value) = (node.input(0)?, node.input(1)?);
    if let Some(slot) = slot(handle) {
        slot.variable.get_or_init(|| Variable::uninitialized(&slot.name, slot.spec(value)));
    }
    variable(handle)?.assign(value)?;
    Ok(Tensors::new())
}
