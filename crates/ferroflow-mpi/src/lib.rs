//! The processes that `mpirun` started, and sums and broadcasts among them. Open MPI is loaded at run time, so nothing
//! links against it.
//!
//! Each exchange begins by comparing what the ranks are about to do, and leaving is an exchange too. So a rank that
//! fails, or has another model, gives the others an error rather than a hang.
//!
//! This serves the `ferroflow` crate, and may change in any release.

#![allow(unsafe_code)]

mod open_mpi;

use open_mpi::{OpenMpi, Reduction};
use parking_lot::Mutex;

/// A value, or a sentence on why there is none.
pub type Result<T> = std::result::Result<T, String>;

/// This process's place among the ranks. A process can join once.
pub struct World {
    rank: usize,
    size: usize,
    /// `None` once this rank has left. The lock keeps calls from overlapping, as MPI was promised.
    mpi: Mutex<Option<OpenMpi>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    SumSingles,
    SumDoubles,
    Broadcast,
    Leave,
}

/// MPI counts elements in an `int`.
const LONGEST_MESSAGE: usize = 1 << 28;

/// How many processes the launcher says that it started. MPICH's and Intel's say it in `PMI_SIZE`.
fn launched_ranks() -> Option<usize> {
    let names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
    names.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

impl World {
    /// Joins the other ranks. Outside `mpirun` the process is a world of one.
    pub fn join() -> Result<Self> {
        let mpi = OpenMpi::start()?;
        let (rank, size) = mpi.place()?;
        if let Some(launched) = launched_ranks().filter(|&launched| size == 1 && launched > 1) {
            mpi.finalize()?;
            return Err(format!(
                "{launched} processes were launched, but Open MPI has each on its own, so the launcher is another \
                 MPI's; start them with Open MPI's mpirun"
            ));
        }
        Ok(Self { rank, size, mpi: Mutex::new(Some(mpi)) })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes there are.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum_f32(&self, values: &mut [f32]) -> Result<()> {
        self.exchange(Intent::SumSingles, values, |mpi, part| mpi.all_reduce(part, Reduction::Sum))
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum_f64(&self, values: &mut [f64]) -> Result<()> {
        self.exchange(Intent::SumDoubles, values, |mpi, part| mpi.all_reduce(part, Reduction::Sum))
    }

    /// Replaces the bytes by those of rank 0.
    pub fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        self.exchange(Intent::Broadcast, bytes, OpenMpi::broadcast)
    }

    /// Waits for the others' next exchange, and leaves. That exchange fails, unless they are leaving too.
    pub fn leave(&self) {
        // Whether or not they were, all have left now.
        self.exchange::<u8>(Intent::Leave, &mut [], |_, _| Ok(())).ok();
    }

    fn exchange<T>(
        &self,
        intent: Intent,
        values: &mut [T],
        each: impl Fn(&OpenMpi, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        let mut joined = self.mpi.lock();
        let mpi = joined.take().ok_or("the ranks have parted")?;
        let (code, len) = (f64::from(intent as u8), values.len() as f64);
        let mut extremes = [code, -code, len, -len];
        mpi.all_reduce(&mut extremes, Reduction::Max)?;
        let [most_code, least_code, most_len, least_len] = extremes.map(f64::abs);
        let refusal = if most_code == f64::from(Intent::Leave as u8) {
            "another rank has stopped; its own message says why".to_owned()
        } else if most_code != least_code || most_len != least_len {
            format!(
                "the ranks are out of step, with {least_len} and {most_len} values to exchange; do they run one program on one model?"
            )
        } else {
            values.chunks_mut(LONGEST_MESSAGE).try_for_each(|part| each(&mpi, part))?;
            *joined = Some(mpi);
            return Ok(());
        };
        // Every rank has come to the same conclusion, so none waits for another here.
        mpi.finalize().and(Err(refusal))
    }
}
