//! Helpers around models.

/// Seeds all randomness: initial weights, dropout and shuffling. See [`ferroflow_core::random::set_seed`].
pub fn set_random_seed(seed: u64) {
    ferroflow_core::random::set_seed(seed);
}
