//! What shape rules and kernels see of a call.

use std::cell::Cell;
use std::ops::Deref;

use super::Op;
use crate::value::shape::{Dims, IntoShape, Show, dim, resolve_axis};
use crate::value::tensor::Ints;
use crate::value::tensor::symbol::UNKNOWN_INT;
use crate::{Error, Result, Tensor, TensorShape, TensorSpec, bail, ensure, error};

/// Why a shape rule ended early. On eager inputs only `Invalid` can happen, so kernels can share its helpers.
pub enum Stop {
    /// Too little is known of a symbolic input; this is all that can be said of the outputs.
    Unknown(Box<TensorShape>),
    /// The call is wrong.
    Invalid(Error),
}

/// What a shape rule returns.
pub type Inferred<T> = Result<T, Stop>;

/// A few integers, each of which may be unknown.
pub type PartialInts = smallvec::SmallVec<[Option<i64>; 6]>;

impl Stop {
    /// Ends a check that may be left until more is known.
    pub(crate) fn allow_unknown(self) -> Result<()> {
        match self {
            Self::Unknown(_) => Ok(()),
            Self::Invalid(error) => Err(error),
        }
    }

    /// Nothing is known of the outputs' shapes.
    pub fn unknown() -> Self {
        Self::Unknown(Box::new(TensorShape::unknown()))
    }

    /// Only the outputs' rank is known.
    pub fn of_rank(rank: usize) -> Self {
        Self::Unknown(Box::new(TensorShape::of_rank(rank)))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Invalid(error) => error,
            Stop::Unknown(_) => error!(InvalidArgument, "the rank or value of an input must be known while tracing"),
        }
    }
}

/// An op's attributes and its inputs, which may be symbolic.
pub struct Args<'a> {
    op: &'a Op,
    /// With list arguments flattened.
    pub inputs: &'a [Tensor],
    /// Set when a value that the rule asked for was not known, so that it has to run again with the real one.
    pub(super) missed_a_value: Cell<bool>,
}

impl Deref for Args<'_> {
    type Target = Op;

    fn deref(&self) -> &Op {
        self.op
    }
}

impl<'a> Args<'a> {
    pub(crate) fn new(op: &'a Op, inputs: &'a [Tensor]) -> Self {
        Self { op, inputs, missed_a_value: Cell::new(false) }
    }

    /// One of the flat inputs.
    pub fn input(&self, index: usize) -> &'a Tensor {
        &self.inputs[index]
    }

    /// The name that the schema gives an input, for messages.
    pub fn input_name(&self, index: usize) -> &'static str {
        self.schema().input_args(self.op, self.inputs.len()).map_or("an input", |args| args[index].name)
    }

    /// An input's sizes, some of which may be [`dim::UNKNOWN`].
    pub fn dims(&self, index: usize) -> Inferred<&'a [usize]> {
        let shape = self.input(index).shape();
        shape.rank().map(|_| shape.raw()).ok_or_else(Stop::unknown)
    }

    /// The sizes of an input that must have exactly `N` axes.
    pub fn ranked<const N: usize>(&self, index: usize) -> Result<[usize; N]> {
        let shape = self.input(index).shape();
        if shape.rank().is_none() {
            return Ok([dim::UNKNOWN; N]);
        }
        let wrong_rank =
            |_| error!(InvalidArgument, "{} must have rank {N}, not shape {shape}", self.input_name(index));
        shape.raw().try_into().map_err(wrong_rank)
    }

    /// The sizes of an input that must have at least `rank` axes.
    pub fn at_least(&self, index: usize, rank: usize) -> Inferred<&'a [usize]> {
        let dims = self.dims(index)?;
        ensure!(
            dims.len() >= rank,
            "{} must have rank {rank} or more, not shape {}",
            self.input_name(index),
            Show(dims)
        );
        Ok(dims)
    }

    /// An input whose values decide the shape, if they are all known.
    pub(crate) fn value(&self, index: usize) -> Option<&'a Tensor> {
        let input = self.input(index);
        self.missed_a_value.set(self.missed_a_value.get() || input.is_symbolic());
        (!input.is_symbolic()).then_some(input)
    }

    /// The elements of an integer input of any rank, if they are all known.
    pub fn ints(&self, index: usize) -> Option<Ints> {
        self.value(index).map(Tensor::ints)
    }

    /// The elements of an integer input that must be a vector, if they are all known.
    pub(crate) fn vector(&self, index: usize) -> Result<Option<Ints>> {
        self.ranked::<1>(index)?;
        Ok(self.ints(index))
    }

    /// The value of an integer input that must be a scalar, if it is known.
    pub(crate) fn scalar(&self, index: usize) -> Result<Option<i64>> {
        self.ranked::<0>(index)?;
        Ok(self.ints(index).map(|values| values[0]))
    }

    /// A scalar input that must not be negative, or [`dim::UNKNOWN`].
    pub fn size(&self, index: usize) -> Result<usize> {
        self.partial_size(index, self.scalar(index)?)
    }

    /// The value of an integer input of any rank that must have one element, if it is known.
    pub(crate) fn lone_int(&self, index: usize) -> Result<Option<i64>> {
        let shape = self.input(index).shape();
        ensure!(
            shape.num_elements().is_none_or(|count| count == 1),
            "{} must be one value, not of shape {shape}",
            self.input_name(index)
        );
        Ok(self.ints(index).map(|values| values[0]))
    }

    /// A scalar input as an axis of a tensor of `rank`. If it is unknown, the outputs have `output_rank`.
    pub(crate) fn axis(&self, index: usize, rank: usize, output_rank: usize) -> Inferred<usize> {
        Ok(resolve_axis(self.scalar(index)?.ok_or_else(|| Stop::of_rank(output_rank))?, rank)?)
    }

    /// The elements of a short integer input, each of which may be unknown.
    pub(crate) fn partial_ints(&self, index: usize) -> Inferred<PartialInts> {
        if let Some(values) = self.ints(index) {
            return Ok(values.into_iter().map(Some).collect());
        }
        let hinted = self.input(index).hinted_ints().ok_or_else(Stop::unknown)?;
        Ok(hinted.into_iter().map(|value| (value != UNKNOWN_INT).then_some(value)).collect())
    }

    /// A vector input that holds a shape.
    pub fn shape_input(&self, index: usize) -> Inferred<Dims> {
        self.ranked::<1>(index)?;
        Ok(self.partial_ints(index)?.into_iter().map(|size| self.partial_size(index, size)).collect::<Result<_>>()?)
    }

    /// A value of an input that may be unknown, as a size.
    pub(crate) fn partial_size(&self, index: usize, value: Option<i64>) -> Result<usize> {
        value.map_or(Ok(dim::UNKNOWN), |size| self.non_negative(index, size))
    }

    /// A value of an input, as a size.
    pub(crate) fn non_negative(&self, index: usize, value: i64) -> Result<usize> {
        match usize::try_from(value) {
            Ok(size) => Ok(size),
            Err(_) => bail!("{} must not be negative, but holds {value}", self.input_name(index)),
        }
    }

    /// The shape that some inputs must all have.
    pub fn same_shape(&self, inputs: impl IntoIterator<Item = usize>) -> Result<TensorShape> {
        inputs.into_iter().try_fold(TensorShape::unknown(), |shape, index| shape.merge_with(self.input(index).shape()))
    }

    /// The shape that all inputs broadcast to.
    pub fn broadcast_shape(&self) -> Inferred<TensorShape> {
        let mut dims = Dims::from_slice(self.dims(0)?);
        for index in 1..self.inputs.len() {
            let other = self.dims(index)?;
            if *dims != *other {
                dims = crate::value::shape::broadcast(&dims, other)?;
            }
        }
        Ok(dims.into_shape())
    }
}

/// An op's attributes, its eager inputs, and what the shape rule said of its outputs.
pub struct Call<'a> {
    /// The op with its attributes.
    pub op: &'a Op,
    /// A kernel may take one to overwrite it, once nothing can fail any more.
    pub inputs: &'a mut [Tensor],
    /// One for each output.
    pub specs: &'a [TensorSpec],
}

impl Deref for Call<'_> {
    type Target = Op;

    fn deref(&self) -> &Op {
        self.op
    }
}

impl<'a> Call<'a> {
    /// One of the flat inputs.
    pub fn input(&self, index: usize) -> &Tensor {
        &self.inputs[index]
    }

    /// The shape rule's view of the call, for helpers that both share.
    pub fn args(&self) -> Args<'_> {
        Args::new(self.op, self.inputs)
    }

    /// The sizes that the shape rule gave an output.
    pub fn output_dims(&self, output: usize) -> &'a [usize] {
        self.specs[output].shape.raw()
    }

    /// An output of the inferred shape, to be overwritten in full.
    pub fn allocate(&self, output: usize) -> Result<Tensor> {
        Tensor::allocate(self.specs[output].dtype, self.output_dims(output))
    }

    /// An output of the inferred shape, filled with zeros.
    pub fn zeros(&self, output: usize) -> Result<Tensor> {
        Tensor::zeros(self.specs[output].dtype, self.output_dims(output))
    }
}
