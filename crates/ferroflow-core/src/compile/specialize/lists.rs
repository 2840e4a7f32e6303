//! Doing without the lists of a loop that has been unrolled or fused.

use std::collections::hash_map::Entry;

use ferroflow_ir::Size;

use super::{MOST_UNROLLED_ROUNDS, Specializer};
use crate::graph::{Edge, Node};
use crate::ops::lists::List;
use crate::value::shape::dim;
use crate::{Result, Tensor, TensorShape, TensorSpec, op};

/// Whether a tensor of these sizes is sure to have a shape.
fn surely_has(sizes: &[Size], shape: &TensorShape) -> bool {
    let agrees = |(size, &wanted): (&Size, &usize)| wanted == dim::UNKNOWN || *size == Size::Fixed(wanted);
    shape.rank().is_none_or(|rank| rank == sizes.len() && sizes.iter().zip(shape.raw()).all(agrees))
}

fn index(tensor: &Tensor) -> Option<usize> {
    usize::try_from(tensor.item::<i32>().ok()?).ok()
}

impl Specializer<'_> {
    /// What a node that reads a list gives, if that is at hand without the list. It must have the promised spec.
    pub(super) fn without_list(
        &mut self,
        node: &Node,
        inputs: &[Tensor],
        promised: &TensorSpec,
    ) -> Result<Option<Tensor>> {
        // Only the list ops can cut and stack variants.
        if promised.dtype == crate::DType::Variant {
            return Ok(None);
        }
        let value = match (node.op.name(), self.listed_tensor(&inputs[0])) {
            ("TensorListGetItem", Some(rows)) => self.row(&rows, &inputs[1]).transpose()?,
            ("TensorListStack", Some(rows)) => Some(rows),
            ("TensorListStack", None) => {
                self.written_items(&inputs[0]).map(|items| crate::stack(items, 0)).transpose()?
            }
            _ => None,
        };
        let sizes = value.as_ref().and_then(|value| self.sizes(value));
        let fits = sizes.is_some_and(|sizes| surely_has(&sizes, &promised.shape) && !sizes.contains(&Size::Fixed(0)));
        Ok(value.filter(|value| fits && value.dtype() == promised.dtype))
    }

    /// The tensor whose rows a list is.
    pub(super) fn listed_tensor(&mut self, list: &Tensor) -> Option<Tensor> {
        let rows = self.maker(list, "TensorListFromTensor")?.inputs[0];
        Some(self.tensor(rows))
    }

    /// An edge of the new graph as dispatch takes it: a constant is not symbolic.
    pub(super) fn tensor(&self, edge: Edge) -> Tensor {
        self.graph.node(edge.node).constant().cloned().unwrap_or_else(|| self.graph.tensor(edge))
    }

    fn row(&mut self, rows: &Tensor, position: &Tensor) -> Option<Result<Tensor>> {
        let (edge, position) = (self.edge(rows)?, index(position)?);
        let count =
            self.sizes(rows)?.first()?.fixed().filter(|&count| position < count && count <= MOST_UNROLLED_ROUNDS)?;
        let unpacked = match self.rows.entry(edge) {
            Entry::Occupied(unpacked) => Ok(unpacked.into_mut()),
            Entry::Vacant(place) => {
                op("Unpack").input(rows).attr("num", count).run().map(|unpacked| place.insert(unpacked))
            }
        };
        Some(unpacked.map(|unpacked| unpacked[position].clone()))
    }

    /// The items of a list, if each has been written at a known place and they are alike.
    fn written_items(&mut self, list: &Tensor) -> Option<Vec<Tensor>> {
        let (mut writes, mut list) = (Vec::new(), list.clone());
        while let Some(write) = self.maker(&list, "TensorListSetItem") {
            writes.push((index(&self.tensor(write.inputs[1]))?, self.tensor(write.inputs[2])));
            list = self.tensor(write.inputs[0]);
        }
        // The latest write to a place counts, and was met first.
        writes.sort_by_key(|&(place, _)| place);
        writes.dedup_by_key(|&mut (place, _)| place);
        let (places, items): (Vec<_>, Vec<_>) = writes.into_iter().unzip();

        let (list, sizes) = (list.object::<List>()?, self.sizes(items.first()?)?);
        let are_alike =
            items.iter().all(|item| item.dtype() == list.dtype && self.sizes(item).as_ref() == Some(&sizes));
        let is_filled = places.into_iter().eq(0..list.len);
        (is_filled && are_alike && surely_has(&sizes, &list.shape)).then_some(items)
    }
}
