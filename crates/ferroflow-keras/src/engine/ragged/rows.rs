//! How flat values fall into rows, and the work that needs to know it.

use tf::RaggedTensor;
use tf::ragged::ToTensor;

use crate::engine::notes::{mask_of, rows_of, with_mask, with_rows};
use crate::layers::geometry::aligned_mask;
use crate::prelude::*;

/// The splits of each ragged axis, outermost first. There is at least one.
#[derive(Clone)]
pub(crate) struct Rows(Vec<Tensor>);

/// How the values of a row become one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pooling {
    Sum,
    Mean,
    Max,
    Min,
}

fn lengths(splits: &Tensor) -> Result<Tensor> {
    tf::subtract(splits.slice(s![1..]), splits.slice(s![..-1]))
}

fn splits_from(lengths: Tensor) -> Result<Tensor> {
    tf::pad(tf::cumsum(lengths, 0), [[1, 0]], ())
}

fn row_count(splits: &Tensor) -> Result<Tensor> {
    tf::subtract(tf::size(splits, DType::Int64), 1)
}

/// The row of each item.
fn row_ids(splits: &Tensor) -> Result<Tensor> {
    tf::repeat(tf::range(row_count(splits)), lengths(splits), 0)
}

impl Rows {
    /// `None` if there are no splits, as for a dense tensor.
    pub(crate) fn new(splits: &[Tensor]) -> Option<Self> {
        (!splits.is_empty()).then(|| Self(splits.to_vec()))
    }

    pub(crate) fn splits(&self) -> &[Tensor] {
        &self.0
    }

    /// The number of ragged axes.
    pub(crate) fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of outermost rows.
    pub(crate) fn samples(&self) -> Result<Tensor> {
        row_count(&self.0[0])
    }

    fn innermost(&self) -> &Tensor {
        &self.0[self.rank() - 1]
    }

    /// The rows inside the steps, once the steps of all samples are one batch.
    pub(crate) fn inside_steps(&self) -> Option<Self> {
        Self::new(&self.0[1..])
    }

    /// Gives each sample its steps back, from a batch of all steps, which may be ragged itself.
    pub(crate) fn around_steps(&self, steps: &Tensor) -> Result<Tensor> {
        let inner = rows_of(steps).map_or(&[][..], Self::splits);
        with_rows(steps, Self::new(&[&self.0[..1], inner].concat()))
    }

    /// These rows with other flat values, packed.
    pub(crate) fn holding(&self, values: &Tensor) -> Result<Tensor> {
        with_rows(values, Some(self.clone()))
    }

    /// The same as users know it.
    pub(crate) fn ragged_tensor(&self, values: &Tensor) -> Result<RaggedTensor> {
        Tensors::from([std::slice::from_ref(values), &self.0].concat()).unpack()
    }

    /// The spec of these rows with flat values of the spec `flat`.
    pub(crate) fn spec_around(&self, flat: &TensorSpec) -> TensorSpec {
        let Ok(sizes) = flat.shape().as_list() else { return flat.clone() };
        let samples = self.0[0].shape().get(0).map(|splits| splits.saturating_sub(1));
        let shape = [samples].into_iter().chain(vec![None; self.rank()]).chain(sizes.into_iter().skip(1));
        TensorSpec::new(shape.collect::<TensorShape>(), flat.dtype())
    }

    /// Fails, now or when the graph runs, unless the rows have the same lengths as those of `other`.
    pub(crate) fn check_same(&self, other: &Self, complaint: &str) -> Result<()> {
        ensure!(self.rank() == other.rank(), "{complaint}");
        let mut distinct = self.0.iter().zip(&other.0).filter(|(own, other)| own.id() != other.id());
        distinct.try_for_each(|(own, other)| tf::debugging::assert_equal(own, other, complaint))
    }

    /// Flat values as samples of one step, so that their axes have the numbers that they have in these rows.
    pub(crate) fn as_samples(&self, flat: &Tensor) -> Result<Tensor> {
        (0..self.rank()).try_fold(flat.clone(), |flat, _| tf::expand_dims(flat, 1))
    }

    /// Repeats what each sample has for each of its flat values.
    pub(crate) fn for_each_value(&self, of_samples: &Tensor) -> Result<Tensor> {
        let given = tf::shape(of_samples, DType::Int64)?.slice(s![0]);
        tf::debugging::assert_equal(given, self.samples(), "the ragged and the dense tensor differ in their samples")?;
        self.0.iter().try_fold(of_samples.clone(), |items, splits| tf::gather(items, row_ids(splits), ()))
    }

    /// The values in rows of one length. The filler is zero or false by default.
    pub(crate) fn padded(&self, values: &Tensor, filler: Option<i64>) -> Result<Tensor> {
        let options = ToTensor::new().shape(self.spec_around(values.spec()).shape().clone());
        self.ragged_tensor(values)?.to_tensor(filler.into_iter().fold(options, ToTensor::default_value))
    }

    /// The flat values of a [padded](Self::padded) tensor with one ragged axis. If it has been reversed along that
    /// axis, each row's values come after its padding.
    pub(crate) fn unpadded(&self, padded: &Tensor, is_reversed: bool) -> Result<Tensor> {
        let (splits, ids) = (self.innermost(), row_ids(self.innermost())?);
        let width = tf::shape(padded, DType::Int64)?.slice(s![1])?;
        let starts = if is_reversed { tf::subtract(splits.slice(s![1..]), width)? } else { splits.clone() };
        let columns = tf::subtract(tf::range(tf::size(&ids, DType::Int64)), tf::gather(starts, &ids, ()))?;
        op("GatherNd").input(padded).input(tf::stack([ids, columns], 1)).output()
    }

    /// One value for each innermost row, from those that `mask` leaves. As in TensorFlow, the mean of an empty row is
    /// NaN, and its extreme is the dtype's opposite limit.
    pub(crate) fn pooled(
        &self,
        values: &Tensor,
        mask: Option<&Tensor>,
        how: Pooling,
        keepdims: bool,
    ) -> Result<Tensor> {
        let (mut ids, count) = (row_ids(self.innermost())?, row_count(self.innermost())?);
        if let Some(mask) = mask {
            // A negative segment is left out.
            ids = tf::where_(mask, ids, -1)?;
        }
        let mut pooled = match how {
            Pooling::Sum | Pooling::Mean => math::unsorted_segment_sum(values, &ids, &count),
            Pooling::Max => math::unsorted_segment_max(values, &ids, &count),
            Pooling::Min => math::unsorted_segment_min(values, &ids, &count),
        }?;
        if how == Pooling::Mean {
            let sizes = math::unsorted_segment_sum(tf::cast(tf::ones_like(&ids), values.dtype()), &ids, &count)?;
            pooled = tf::divide(&pooled, aligned_mask(&sizes, &pooled))?;
        }
        let pooled = if keepdims { tf::expand_dims(pooled, 1)? } else { pooled };
        with_rows(&pooled, Self::new(&self.0[..self.rank() - 1]))
    }

    /// The softmax within each innermost row.
    pub(crate) fn softmax(&self, scores: &Tensor) -> Result<Tensor> {
        let (ids, count) = (row_ids(self.innermost())?, row_count(self.innermost())?);
        let highest = tf::stop_gradient(math::unsorted_segment_max(scores, &ids, &count))?;
        let powers = tf::exp(tf::subtract(scores, tf::gather(highest, &ids, ())))?;
        let totals = math::unsorted_segment_sum(&powers, &ids, &count)?;
        self.holding(&tf::divide(powers, tf::gather(totals, &ids, ()))?)
    }

    /// Joins packed tensors along their only ragged axis: each sample has its steps of one after those of another.
    pub(crate) fn concat_steps(parts: &[Tensor]) -> Result<Tensor> {
        let joined = Self::concat_values(parts)?;
        if parts.iter().all(|part| mask_of(part).is_none()) {
            return Ok(joined);
        }
        let packed_mask = |part: &Tensor| {
            let all_steps = || tf::ones(tf::shape(part, ())?.slice(s![..-1]), DType::Bool);
            with_rows(&mask_of(part).cloned().map_or_else(all_steps, Ok)?, rows_of(part).cloned())
        };
        let masks = parts.iter().map(packed_mask).collect::<Result<Vec<_>>>()?;
        with_mask(&joined, Some(&with_rows(&Self::concat_values(&masks)?, None)?))
    }

    /// [`concat_steps`](Self::concat_steps) without the masks.
    fn concat_values(parts: &[Tensor]) -> Result<Tensor> {
        let only_splits = |part| match rows_of(part).map(Self::splits) {
            Some([splits]) => Ok(splits),
            _ => bail!("to be joined along a ragged axis, each input must have one ragged axis"),
        };
        let splits = tf::stack(parts.iter().map(only_splits).collect::<Result<Vec<_>>>()?, 0)?;
        let all = concat_samples(parts)?;
        let by_part = tf::reshape(tf::range(row_count(only_splits(&all)?)), [parts.len() as i64, -1])?;
        let by_sample = tf::reshape(tf::transpose(by_part, ()), [-1])?;
        let values = pick_samples(&all, &|rows| tf::gather(rows, &by_sample, ()))?;
        with_rows(&values, Self::new(&[tf::reduce_sum(splits, 0)?]))
    }
}

/// The samples of a dense or packed tensor that `pick` takes from the first axis of a dense one.
pub(crate) fn pick_samples(x: &Tensor, pick: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let Some(rows) = rows_of(x) else { return pick(x) };
    let (starts, ends) = (rows.0[0].slice(s![..-1])?, rows.0[0].slice(s![1..])?);
    let picked = tf::ragged::range(pick(&starts), pick(&ends), 1)?;
    let all_steps = with_rows(x, rows.inside_steps())?;
    let steps = pick_samples(&all_steps, &|steps| tf::gather(steps, picked.flat_values(), ()))?;
    Rows(vec![picked.row_splits().clone()]).around_steps(&steps)
}

/// Joins dense or packed tensors along their first axis.
pub(crate) fn concat_samples(parts: &[Tensor]) -> Result<Tensor> {
    let ragged_rank = parts.first().map_or(0, super::ragged_rank);
    ensure!(
        parts.iter().all(|part| super::ragged_rank(part) == ragged_rank),
        "the batches differ in their ragged axes"
    );
    let joined =
        |axis: usize| splits_from(tf::concat(parts.iter().filter_map(rows_of).map(|rows| lengths(&rows.0[axis])), 0)?);
    let splits = (0..ragged_rank).map(joined).collect::<Result<Vec<_>>>()?;
    with_rows(&tf::concat(parts, 0)?, Rows::new(&splits))
}
