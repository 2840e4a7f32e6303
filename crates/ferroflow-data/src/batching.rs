//! Stacking neighbouring elements, and taking stacks apart.

use std::collections::VecDeque;

use ferroflow_core::NDArray;
use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::numpy::stored_as;

use crate::prelude::*;
use crate::sources::{row_shape, rows};

options! {
    /// The keyword arguments of [`Dataset::batch`].
    Batch {
        /// Leaves out a last batch that is smaller than the others.
        drop_remainder: bool = false,
    }
}

options! {
    /// The keyword arguments of [`Dataset::padded_batch`].
    PaddedBatch {
        /// A shape for each tensor of an element. An unknown size, as all are by default, is the greatest in the batch.
        padded_shapes: Vec<TensorShape> as some_into = None,
        /// One scalar to pad with, or a vector with one for each tensor; zero or the empty string by default.
        padding_values: TensorOption as tensor = None,
        /// Leaves out a last batch that is smaller than the others.
        drop_remainder: bool = false,
    }
}

options! {
    /// The keyword arguments of [`Dataset::window`]. A shift converts into it.
    Window {
        /// How many elements lie from one window's start to the next one's; by default its size.
        shift: usize as some = None,
        /// How many lie from one element of a window to the next; 1 by default.
        stride: usize = 1,
        /// Leaves out the last windows, which are smaller than the others.
        drop_remainder: bool = false,
    }
    from usize => shift
}

/// From the place of a tensor in an element, and that tensor of each element, to their stack.
type Stack = dyn Fn(usize, &[&Tensor]) -> Result<Tensor> + Send + Sync;

fn stack_equal(place: usize, tensors: &[&Tensor]) -> Result<Tensor> {
    let first = tensors[0].shape();
    match tensors.iter().find(|tensor| tensor.shape() != first) {
        Some(other) => bail!(
            "tensor {place} of the elements has shapes {first} and {}, which cannot be stacked; use padded_batch",
            other.shape()
        ),
        None => tf::stack(tensors.iter().copied(), 0),
    }
}

impl PaddedBatch {
    /// The shape to pad tensor `place` to, as far as it is given.
    fn shape(&self, place: usize, own: &TensorShape) -> Result<TensorShape> {
        let Some(shapes) = &self.padded_shapes else { return Ok(own.clone()) };
        let shape = shapes.get(place).filter(|shape| own.rank().is_none() || shape.rank() == own.rank());
        let misfit = || {
            error!(InvalidArgument, "padded_batch: padded_shapes {shapes:?} do not fit tensor {place} of shape {own}")
        };
        shape.cloned().ok_or_else(misfit)
    }

    fn stack(&self, place: usize, tensors: &[&Tensor]) -> Result<Tensor> {
        let (rank, dtype) = (tensors[0].shape().dims()?.len(), tensors[0].dtype());
        let (wanted, mut sizes) = (self.shape(place, &vec![None; rank].into())?, vec![tensors.len()]);
        for (axis, given) in wanted.as_list()?.into_iter().enumerate() {
            sizes
                .push(given.or(tensors.iter().filter_map(|tensor| tensor.shape().get(axis as i64)).max()).unwrap_or(0));
        }
        let mut batch = NDArray::new(tf::zeros(&sizes, dtype))?;
        if let Some(values) = self.padding_values.clone().filter(|_| rank > 0) {
            let values = NDArray::new(values)?;
            let value = if values.ndim() == 0 { values } else { values.slice(tf::s![place])?.into() };
            batch.set(tf::s![...], stored_as(value.into_operand()?, dtype))?;
        }
        for (row, tensor) in tensors.iter().enumerate() {
            let dims = tensor.shape().dims()?;
            let fits = dims.len() == rank && dims.iter().zip(&sizes[1..]).all(|(size, limit)| size <= limit);
            ensure!(fits, "padded_batch: tensor {place} of shape {} cannot be padded to {wanted}", tensor.shape());
            let corner = dims.iter().map(|&size| tf::Index::from(..size));
            batch.set(std::iter::once(row.into()).chain(corner).collect::<Vec<_>>(), *tensor)?;
        }
        Ok(batch.into())
    }
}

impl Dataset {
    /// Stacks each `batch_size` elements along a new first axis. They must agree in shape, unless they are ragged or sparse.
    #[must_use]
    pub fn batch(&self, batch_size: usize, options: impl Into<Batch>) -> Self {
        let window = Window::new().drop_remainder(options.into().drop_remainder);
        self.stacked("batch", batch_size, window, None)
    }

    /// As [`batch`](Self::batch), with each axis first padded at its end to one size.
    #[must_use]
    pub fn padded_batch(&self, batch_size: usize, options: impl Into<PaddedBatch>) -> Self {
        let options = options.into();
        self.stacked("padded_batch", batch_size, Window::new().drop_remainder(options.drop_remainder), Some(options))
    }

    /// Sliding windows of `size` elements, each stacked along a new first axis.
    ///
    /// In Python a window is a dataset, and this is `window(size, ...).flat_map(lambda w: w.batch(size))`.
    ///
    /// ```
    /// # use {ferroflow_core::{self as tf, NDArray}, ferroflow_data::{Dataset, Window}};
    /// let windows = Dataset::range(4)?.window(3, Window::new().shift(1).drop_remainder(true));
    /// assert_eq!(windows.iter_as().collect::<tf::Result<Vec<NDArray>>>()?, [[0, 1, 2], [1, 2, 3]]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    #[must_use]
    pub fn window(&self, size: usize, options: impl Into<Window>) -> Self {
        self.stacked("window", size, options.into(), None)
    }

    /// A batch is a window that moves on by its own size.
    fn stacked(&self, stage: &'static str, size: usize, window: Window, padding: Option<PaddedBatch>) -> Self {
        let (shift, Window { stride, drop_remainder, .. }) = (window.shift.unwrap_or(size), window);
        if let Some((name, _)) =
            [("size", size), ("shift", shift), ("stride", stride)].iter().find(|given| given.1 == 0)
        {
            return Self::refusing(error!(InvalidArgument, "{stage}: the {name} must be at least 1"));
        }
        let span = (size - 1).saturating_mul(stride).saturating_add(1);
        let least = if drop_remainder { span } else { 1 };
        let cardinality = self.cardinality().map(|len| Some(len.checked_sub(least).map_or(0, |room| room / shift + 1)));
        let stack: Arc<Stack> = match padding.clone() {
            Some(padding) => Arc::new(move |place, tensors| padding.stack(place, tensors)),
            None => Arc::new(stack_equal),
        };
        let spec = move |stage: &Self| {
            let (rows, mut place) = (TensorShape::from([drop_remainder.then_some(size)]), 0);
            let input = stage.input_spec()?;
            if input.has_composite() {
                return stage.observed_spec();
            }
            input.reshaped(|own| {
                place += 1;
                Ok(rows
                    .concatenate(&padding.as_ref().map_or(Ok(own.clone()), |padding| padding.shape(place - 1, own))?))
            })
        };
        Self::new(vec![self.clone()], cardinality, spec, move |pass| {
            let (mut input, stack) = (pass.input(0).open(), stack.clone());
            let (mut buffer, mut to_skip) = (VecDeque::new(), 0);
            stream(move || {
                input.by_ref().take(to_skip).try_for_each(|element| element.map(drop))?;
                for element in input.by_ref().take(span - buffer.len()) {
                    buffer.push_back(element?);
                }
                if buffer.len() < least {
                    return Ok(None);
                }
                let stacked = stack_elements(stage, &buffer.iter().step_by(stride).collect::<Vec<_>>(), &*stack)?;
                to_skip = shift - buffer.drain(..shift.min(buffer.len())).len();
                Ok(Some(stacked))
            })
        })
    }

    /// An element for each row of each element: the inverse of [`batch`](Self::batch).
    #[must_use]
    pub fn unbatch(&self) -> Self {
        let spec = |stage: &Self| {
            let input = stage.input_spec()?;
            if input.has_composite() { stage.observed_spec() } else { input.reshaped(row_shape) }
        };
        Self::new(vec![self.clone()], Cardinality::Unknown, spec, |pass| {
            let rows = |batch: Result<Tensors>| {
                batch
                    .and_then(|batch| rows(batch, "unbatch"))
                    .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            };
            Ok(Box::new(pass.input(0).open().flat_map(rows)))
        })
    }
}

fn stack_elements(stage: &str, elements: &[&Tensors], stack: &Stack) -> Result<Tensors> {
    let first = elements[0];
    if first.has_composite() {
        ensure!(stage != "padded_batch", "padded_batch: ragged and sparse tensors need no padding; use batch");
        return tf::internal::stack_values(elements).map_err(|error| error.context(stage));
    }
    for element in elements {
        let same_dtypes = element.iter().map(Tensor::dtype).eq(first.iter().map(Tensor::dtype));
        if !same_dtypes || element.names() != first.names() {
            ElementSpec::of(first).check_alike(&ElementSpec::of(element), stage)?;
        }
    }
    let column = |place| stack(place, &elements.iter().map(|element| &element[place]).collect::<Vec<_>>());
    first.repack((0..first.len()).map(column).collect::<Result<Vec<_>>>()?)
}
