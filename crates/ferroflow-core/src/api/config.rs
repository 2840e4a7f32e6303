//! `tf.config`: settings of the whole process.

/// How many threads compute.
pub mod threading {
    use ferroflow_kernels::parallel;

    /// How many threads share one op: `FERROFLOW_THREADS` or one for each core, until it is set.
    pub fn get_intra_op_parallelism_threads() -> usize {
        parallel::threads()
    }

    /// Sets how many threads share each later op. Zero means one for each core.
    pub fn set_intra_op_parallelism_threads(num_threads: usize) {
        parallel::set_threads(num_threads);
    }
}
