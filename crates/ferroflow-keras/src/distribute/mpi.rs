//! The ranks of an MPI job.

use ferroflow_mpi::World;

use super::{Ranks, Strategy};
use crate::prelude::*;

impl Strategy {
    /// Joins the processes that Open MPI's `mpirun` started; outside it there is one. A process can join once.
    ///
    /// # Errors
    /// If Open MPI's library is not found, by its usual name or at `FERROFLOW_LIBMPI`, or another MPI's
    /// launcher started the processes.
    pub fn mpi() -> Result<Self> {
        let world = World::join().map_err(|cause| error!(FailedPrecondition, "{cause}"))?;
        Ok(Self { ranks: std::sync::Arc::new(world), auto_shard: true })
    }
}

fn cancelled(cause: String) -> tf::Error {
    tf::Error::new(tf::ErrorKind::Cancelled, cause)
}

impl Ranks for World {
    fn rank(&self) -> usize {
        self.rank()
    }

    fn size(&self) -> usize {
        self.size()
    }

    fn sum_f32(&self, values: &mut [f32]) -> Result<()> {
        self.sum_f32(values).map_err(cancelled)
    }

    fn sum_f64(&self, values: &mut [f64]) -> Result<()> {
        self.sum_f64(values).map_err(cancelled)
    }

    fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        self.broadcast(bytes).map_err(cancelled)
    }

    fn leave(&self) {
        self.leave();
    }
}
