//! Stacking neighbouring elements, and taking stacks apart.

use std::collections::VecDeque;

use crate::padding::{PaddedBatch, Padding};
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
        let for_spec = padding.clone();
        let spec = move |stage: &Self| {
            let input = stage.input_spec()?;
            if input.has_composite() {
                return stage.observed_spec();
            }
            let paddings = for_spec.as_ref().map(|padding| padding.for_each_tensor(&input)).transpose()?;
            let (rows, mut paddings) = (TensorShape::from([drop_remainder.then_some(size)]), paddings.iter().flatten());
            input.reshaped(|own| Ok(rows.concatenate(paddings.next().and_then(Padding::shape).unwrap_or(own))))
        };
        Self::new(vec![self.clone()], cardinality, spec, move |pass| {
            let (mut input, padding) = (pass.input(0).open(), padding.clone());
            let (mut buffer, mut to_skip) = (VecDeque::new(), 0);
            stream(move || {
                input.by_ref().take(to_skip).try_for_each(|element| element.map(drop))?;
                for element in input.by_ref().take(span - buffer.len()) {
                    buffer.push_back(element?);
                }
                if buffer.len() < least {
                    return Ok(None);
                }
                let stacked =
                    stack_elements(stage, &buffer.iter().step_by(stride).collect::<Vec<_>>(), padding.as_ref())?;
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

fn stack_elements(stage: &str, elements: &[&Tensors], padding: Option<&PaddedBatch>) -> Result<Tensors> {
    let first = elements[0];
    if first.has_composite() {
        ensure!(padding.is_none(), "padded_batch: ragged and sparse tensors need no padding; use batch");
        return ferroflow_ops::internal::stack_values(elements).map_err(|error| error.context(stage));
    }
    for element in elements {
        let same_dtypes = element.iter().map(Tensor::dtype).eq(first.iter().map(Tensor::dtype));
        if !same_dtypes || element.names() != first.names() {
            ElementSpec::of(first).check_alike(&ElementSpec::of(element), stage)?;
        }
    }
    let paddings = padding.map(|padding| padding.for_each_tensor(&ElementSpec::of(first))).transpose()?;
    let column = |place| {
        let tensors: Vec<_> = elements.iter().map(|element| &element[place]).collect();
        paddings
            .as_ref()
            .map_or_else(|| stack_equal(place, &tensors), |paddings| paddings[place].stack(place, &tensors))
    };
    first.repack((0..first.len()).map(column).collect::<Result<Vec<_>>>()?)
}
