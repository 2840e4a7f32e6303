//! The value of a tensor list, and what is known of one while tracing.

use std::sync::Arc;

use imbl::OrdMap;

use crate::limits::CALL_DEPTH;
use crate::ops::prelude::*;

/// Every op makes a new list, which shares most of its map with the old one. An item that was never written is zeros.
#[derive(Clone)]
pub(crate) struct List {
    pub dtype: DType,
    /// The shape that the items share, or before the first write the one that was declared.
    pub shape: TensorShape,
    pub is_written: bool,
    pub len: usize,
    pub items: OrdMap<usize, Tensor>,
    /// How many levels of lists have lain inside it. Dropping each takes some of the stack.
    depth: usize,
}

impl List {
    pub(super) fn new(dtype: DType, shape: TensorShape, len: usize) -> Self {
        Self { dtype, shape, is_written: false, len, items: OrdMap::new(), depth: 0 }
    }

    pub(crate) fn of(handle: &Tensor) -> Result<&Self> {
        handle.object().ok_or_else(|| error!(InvalidArgument, "the variant is not a tensor list"))
    }

    /// The list itself, or while tracing its dtype and shape.
    pub(crate) fn hinted(handle: &Tensor) -> Option<&Self> {
        handle.hint()?.object()
    }

    pub(super) fn into_handle(self) -> Tensor {
        Tensor::from_object(DType::Variant, Arc::new(self))
    }

    /// Notes that the list holds items of this dtype and shape.
    pub(super) fn admit(&mut self, dtype: DType, shape: &TensorShape) -> Result<()> {
        ensure!(dtype == self.dtype, "a list of {} cannot hold {dtype}", self.dtype);
        self.shape = if self.is_written {
            self.shape.most_specific_compatible_shape(shape)
        } else {
            self.shape.merge_with(shape)?
        };
        self.is_written = true;
        Ok(())
    }

    pub(super) fn position(&self, index: i64) -> Result<usize> {
        let position = usize::try_from(index).ok().filter(|&position| position < self.len);
        position
            .ok_or_else(|| error!(InvalidArgument, "index {index} is out of range for a list of {} items", self.len))
    }

    pub(super) fn set(&mut self, index: i64, item: Tensor, grows: bool) -> Result<()> {
        self.admit(item.dtype(), item.shape())?;
        if grows && let Ok(position) = usize::try_from(index) {
            self.len = self.len.max(position + 1);
        }
        self.store(self.position(index)?, item)
    }

    /// Puts an item in its place, whatever its dtype and shape.
    pub(super) fn store(&mut self, position: usize, item: Tensor) -> Result<()> {
        self.depth = self.depth.max(item.object().map_or(0, |inner: &Self| inner.depth + 1));
        if self.depth > CALL_DEPTH.get() {
            return Err(CALL_DEPTH.exceeded("lists are nested too deep"));
        }
        self.items.insert(position, item);
        Ok(())
    }

    /// An item, or zeros of the shape that `shape` and the list's own give together.
    pub(super) fn get(&self, index: i64, shape: &TensorShape) -> Result<Tensor> {
        let blank = || {
            let shape = if shape.is_fully_defined() { shape.clone() } else { shape.merge_with(&self.shape)? };
            ensure!(shape.is_fully_defined(), "item {index} was never written, and its shape is only known as {shape}");
            Tensor::zeros(self.dtype, shape.raw())
        };
        self.items.get(&self.position(index)?).cloned().map_or_else(blank, Ok)
    }

    pub(super) fn resize(&mut self, len: usize) {
        (self.len, self.items) = (len, self.items.split(&len).0);
    }
}

/// The hint for a symbolic list like this one: all of it but the length and the items.
pub(crate) fn description(handle: &Tensor) -> Option<Tensor> {
    List::hinted(handle).map(|list| List { len: 0, items: OrdMap::new(), ..list.clone() }.into_handle())
}

/// A description that holds of both lists.
pub(crate) fn join_descriptions(a: Option<Tensor>, b: Option<Tensor>) -> Option<Tensor> {
    let (a, b) = (List::of(a.as_ref()?).ok()?, List::of(b.as_ref()?).ok()?);
    let shape = a.shape.most_specific_compatible_shape(&b.shape);
    Some(List { shape, is_written: a.is_written || b.is_written, ..a.clone() }.into_handle())
}

/// Whether a description is true of `list` as well.
pub(crate) fn still_holds(description: Option<&Tensor>, list: &Tensor) -> bool {
    description.and_then(List::hinted).is_none_or(|old| {
        List::hinted(list).is_some_and(|new| old.shape.most_specific_compatible_shape(&new.shape) == old.shape)
    })
}

/// Whether this is a list that was never written to, and whose items' shape is not fully known.
pub(crate) fn lacks_item_shape(handle: &Tensor) -> bool {
    List::of(handle).is_ok_and(|list| !list.is_written && !list.shape.is_fully_defined())
}

/// `handle`, with what is known of the items of `other` if it [lacks](lacks_item_shape) that.
pub(crate) fn with_item_shape_of(handle: &Tensor, other: &Tensor) -> Tensor {
    match (List::of(handle), List::hinted(other)) {
        (Ok(list), Some(other)) if lacks_item_shape(handle) => {
            List { shape: other.shape.clone(), ..list.clone() }.into_handle()
        }
        _ => handle.clone(),
    }
}

/// A list of as many zeros. Items that are lists, or lie in an optional, have no shape in common, so each keeps its place.
pub(crate) fn emptied(handle: &Tensor) -> Result<Tensor> {
    let list = List::of(handle)?;
    let zeros = |(&position, item): (&usize, &Tensor)| match item.dtype() {
        DType::Resource => Ok((position, item.clone())),
        _ => Ok((position, tf::zeros_like(item)?)),
    };
    let items =
        if list.dtype == DType::Variant { list.items.iter().map(zeros).collect::<Result<_>>()? } else { OrdMap::new() };
    Ok(List { items, ..list.clone() }.into_handle())
}
