//! The mean of the ranks' gradients, which every optimizer takes during a distributed step.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use tf::internal::call_on_host;
use tf::{Gradient, IndexedSlices};

use super::Ranks;
use crate::prelude::*;

/// Small tensors travel together, up to this many elements, since each message costs a round trip.
const BUCKET: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Averaging {
    ranks: Arc<dyn Ranks>,
    /// This rank's part of the step's samples. A traced step reads it on each run.
    share: Arc<Mutex<f64>>,
}

thread_local! {
    static ACTIVE: RefCell<Option<Averaging>> = const { RefCell::new(None) };
}

impl Averaging {
    pub(crate) fn new(ranks: Arc<dyn Ranks>) -> Self {
        Self { ranks, share: Arc::default() }
    }

    pub(crate) fn during<R>(&self, share: f64, step: impl FnOnce() -> R) -> R {
        struct End;
        impl Drop for End {
            fn drop(&mut self) {
                ACTIVE.take();
            }
        }

        *self.share.lock() = share;
        ACTIVE.set(Some(self.clone()));
        let _end = End;
        step()
    }

    fn mean(&self, own: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self { ranks, share } = self.clone();
        call_on_host(move |own| weighted_sum(&*ranks, own, *share.lock()), own)
    }

    /// All ranks' rows one after another, as one process would have had them. Only these travel, not the whole table.
    fn gathered(&self, own: &IndexedSlices) -> Result<IndexedSlices> {
        let (rank, size) = (self.ranks.rank(), self.ranks.size());
        let count = tf::one_hot(rank, size, DType::Int32)? * tf::size(own.indices(), ())?;
        let counts = sum(self.ranks.clone(), &[count.eval()?])?.remove(0);
        let [before, after] = [s![..rank], s![rank + 1..]].map(|others| tf::reduce_sum(counts.slice(others), ()));
        let gaps = tf::expand_dims(tf::stack([before, after], 0), 0)?;
        // Each rank puts its rows in their place among zeros, so that the sum holds all.
        let placed = |rows: &Tensor| {
            let other_axes =
                rows.rank().ok_or_else(|| error!(InvalidArgument, "a sparse gradient's rank is unknown"))? - 1;
            tf::pad(rows, tf::concat([&gaps, &tf::zeros([other_axes, 2], DType::Int32)?], 0), ())
        };
        let (values, indices) =
            (self.mean(&[placed(own.values())?])?, sum(self.ranks.clone(), &[placed(own.indices())?])?);
        IndexedSlices::new(&values[0], &indices[0], own.dense_shape())
    }
}

/// The gradients of the whole batch, from those of this rank's part.
pub(crate) fn averaged(gradients: Vec<Gradient>) -> Result<Vec<Gradient>> {
    let Some(averaging) = ACTIVE.with_borrow(Clone::clone) else { return Ok(gradients) };
    let dense = gradients.iter().filter(|gradient| gradient.as_indexed_slices().is_none());
    let mut means = averaging.mean(&dense.map(Gradient::to_tensor).collect::<Result<Vec<_>>>()?)?.into_iter();
    let whole = |gradient: &Gradient| match gradient.as_indexed_slices() {
        Some(slices) => averaging.gathered(slices).map(Gradient::from),
        None => Ok(means.next().into()),
    };
    gradients.iter().map(whole).collect()
}

pub(super) fn sum(ranks: Arc<dyn Ranks>, own: &[Tensor]) -> Result<Vec<Tensor>> {
    call_on_host(move |own| weighted_sum(&*ranks, own, 1.0), own)
}

fn weighted_sum(ranks: &dyn Ranks, tensors: &[Tensor], weight: f64) -> Result<Vec<Tensor>> {
    let (mut sums, mut filled) = (Vec::new(), 0);
    let size = |tensor: &Tensor| tensor.shape().num_elements().unwrap_or(0);
    let share_bucket = |first: &Tensor, next: &Tensor| {
        filled += size(first);
        let fits = first.dtype() == next.dtype() && filled + size(next) <= BUCKET;
        filled *= usize::from(fits);
        fits
    };
    for bucket in tensors.chunk_by(share_bucket) {
        let dtype = bucket[0].dtype();
        ensure!(dtype.is_floating() || dtype.is_integer(), "{dtype} cannot be summed over the ranks");
        let all = match dtype {
            DType::Float32 => summed(bucket, weight as f32, |values| ranks.sum_f32(values))?,
            _ => tf::cast(summed(bucket, weight, |values| ranks.sum_f64(values)), dtype)?,
        };
        let mut start = 0;
        for tensor in bucket {
            sums.push(tf::reshape(all.slice(s![start..start + size(tensor)]), tensor.shape())?);
            start += size(tensor);
        }
    }
    Ok(sums)
}

fn summed<T>(bucket: &[Tensor], weight: T, sum: impl FnOnce(&mut [T]) -> Result<()>) -> Result<Tensor>
where
    T: tf::Element + Copy + std::ops::Mul<Output = T>,
{
    let mut values = Vec::new();
    for tensor in bucket {
        values.extend(tf::cast(tensor, T::DTYPE)?.as_slice::<T>()?.iter().map(|&value| value * weight));
    }
    sum(&mut values)?;
    let len = values.len();
    Tensor::from_vec(values, [len])
}
