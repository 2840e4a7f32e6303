//! Random matrices with orthonormal rows or columns.

use super::Initializer;
use super::random::draw;
use crate::prelude::*;

configurable! {
    /// A random matrix whose rows or columns, whichever are fewer, are orthonormal. All axes but the last count as rows.
    Orthogonal {
        new()
        options {
            /// The length of each; 1 by default.
            gain: f64 = 1.0,
            /// Makes every call give the same values.
            seed: u64 as some = None,
        }
    }
}

impl Initializer for Orthogonal {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let [_, .., columns] = *shape else { bail!("Orthogonal needs two axes or more, not shape {shape:?}") };
        let normal = draw(self.seed, || tf::random::normal(shape, DType::Float64))?;
        let mut values = normal.to_vec::<f64>()?;
        let rows = values.len() / columns.max(1);
        let (count, len) = (rows.min(columns), rows.max(columns));
        orthonormalize(&mut values, len.max(1));
        let vectors = Tensor::from_vec(values, [count, len])?;
        let matrix = if rows < columns { vectors } else { tf::transpose(vectors, ())? };
        tf::cast(tf::reshape(matrix * self.gain, shape), dtype)
    }
}

/// Modified Gram-Schmidt, which on normal draws gives the uniform distribution over such matrices.
fn orthonormalize(values: &mut [f64], len: usize) {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut rest = values;
    while let Some((vector, later)) = rest.split_at_mut_checked(len) {
        let norm = dot(vector, vector).sqrt();
        vector.iter_mut().for_each(|value| *value /= norm);
        for other in later.chunks_mut(len) {
            let overlap = dot(vector, other);
            other.iter_mut().zip(&*vector).for_each(|(value, unit)| *value -= overlap * unit);
        }
        rest = later;
    }
}
