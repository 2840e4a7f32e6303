//! Training one model in several processes, each on its share of every batch.

mod averaging;
#[cfg(feature = "mpi")]
mod mpi;

use std::sync::Arc;

pub(crate) use averaging::{Averaging, averaged};

use crate::prelude::*;

/// What the ranks do together. All must make the same calls in the same order.
pub(crate) trait Ranks: Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn sum_f32(&self, values: &mut [f32]) -> Result<()>;
    fn sum_f64(&self, values: &mut [f64]) -> Result<()>;
    /// From rank 0.
    fn broadcast(&self, bytes: &mut [u8]) -> Result<()>;
    fn leave(&self);
}

/// The processes that train together. Give it to [`Fit::strategy`](crate::Fit::strategy), or use its sums in a loop of
/// your own. Every process must make the same calls on it in the same order.
///
/// Dropping it leaves the job: if the others still have work, they get an error rather than wait.
pub struct Strategy {
    pub(crate) ranks: Arc<dyn Ranks>,
    pub(crate) auto_shard: bool,
}

impl Strategy {
    /// Whether every process has all the data and `fit` deals the batches out, which is the default. Otherwise each has
    /// its own part, of any length.
    #[must_use]
    pub fn auto_shard(mut self, auto_shard: bool) -> Self {
        self.auto_shard = auto_shard;
        self
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.rank()
    }

    /// How many processes there are.
    pub fn num_replicas_in_sync(&self) -> usize {
        self.ranks.size()
    }

    /// Whether this is rank 0, which alone should log and save.
    pub fn is_chief(&self) -> bool {
        self.rank() == 0
    }

    /// Each tensor's sum over the processes. It can be traced, and has no gradient.
    ///
    /// # Errors
    /// If a tensor is not of real numbers, the processes' sizes differ, or one has left.
    pub fn all_reduce_sum(&self, values: impl IntoTensors) -> Result<Tensors> {
        let values = values.into_tensors()?;
        values.repack(averaging::sum(self.ranks.clone(), &values)?)
    }

    /// Gives the variables rank 0's values. Those of strings are left as they are.
    ///
    /// # Errors
    /// If the processes' variables differ in number or size, or one has left.
    pub fn broadcast_variables(&self, variables: &[Variable]) -> Result<()> {
        for variable in variables.iter().filter(|variable| variable.dtype() != DType::String) {
            let value = variable.read_value()?;
            let mut bytes = value.as_bytes()?.to_vec();
            self.ranks.broadcast(&mut bytes)?;
            variable.assign(Tensor::from_bytes(bytes, value.dtype(), value.shape())?)?;
        }
        Ok(())
    }
}

impl Drop for Strategy {
    fn drop(&mut self) {
        self.ranks.leave();
    }
}

impl std::fmt::Debug for Strategy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<Strategy: rank {} of {}>", self.rank(), self.num_replicas_in_sync())
    }
}
