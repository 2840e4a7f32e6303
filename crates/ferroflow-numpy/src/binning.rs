//! Counting values in bins.

use crate::prelude::*;

options! {
    /// The keyword arguments of [`bincount`].
    Bincount {
        /// What each element adds to its bin, in place of one.
        weights: TensorOption as tensor = None,
        /// The least number of bins.
        minlength: usize = 0,
    }
}

options! {
    /// The keyword arguments of [`histogram`]. A number of bins converts into it.
    Histogram {
        /// The number of equal bins, 10 by default, or a rising vector of their edges.
        bins: TensorOption as tensor = None,
        /// The outer edges of equal bins; by default the least and greatest element.
        range: (f64, f64) as some = None,
        /// What each element adds to its bin, in place of one.
        weights: TensorOption as tensor = None,
        /// Scales the result so that the area under it is 1.
        density: bool = false,
    }
    from usize => bins
}

fn equal_bins(a: &NDArray, bins: &NDArray, range: Option<(f64, f64)>) -> Result<NDArray> {
    let count = sizes("the number of bins", bins)?[0];
    let (low, high) = match range {
        Some(range) => range,
        None if a.size() == 0 => (0.0, 1.0),
        None => (number(a.min(()))?, number(a.max(()))?),
    };
    ensure!(
        count > 0 && low <= high && (high - low).is_finite(),
        "histogram: {count} bins cannot span {low} to {high}"
    );
    let margin = if low == high { 0.5 } else { 0.0 };
    let dtype = rules::fractional(a.dtype());
    // Edges that come from the elements are spaced in their dtype, which decides on which side of an edge some fall.
    let end = |end: f64| np::asarray(end, if range.is_some() { DType::Float64 } else { dtype });
    np::linspace(end(low - margin), end(high + margin), count + 1)?.astype(dtype)
}

functions! {
    /// How often each integer from zero to the greatest occurs in a vector: int64, or float64 with weights.
    fn bincount(x: array, options: into Bincount) -> NDArray {
        ensure!(x.ndim() == 1, "bincount: shape {} is not that of a vector", x.shape());
        let x = x.astype(if x.dtype() == DType::Bool { DType::UInt8 } else { x.dtype() })?;
        let mut counting = math::Bincount::new().minlength(options.minlength).dtype(DType::Int64);
        if let Some(weights) = options.weights {
            let weights = array(weights)?.astype(DType::Float64)?;
            ensure!(weights.size() == x.size(), "bincount: {} weights for {} elements", weights.size(), x.size());
            counting = counting.weights(weights);
        }
        array(math::bincount(x, counting))
    }

    /// How many elements fall in each bin, and the bins' edges. A bin holds its left edge, and the last also its right.
    fn histogram(a: values, options: into Histogram) -> (NDArray, NDArray) {
        let bins = array(options.bins.unwrap_or(10.into_operand()))?;
        let edges = if bins.ndim() == 0 { equal_bins(&a, &bins, options.range)? } else { bins };
        let widths = np::diff(edges.astype(DType::Float64), ())?;
        ensure!(widths.ndim() == 1 && widths.size() > 0, "histogram: shape {} does not hold bins' edges", edges.shape());
        ensure!(holds(widths.greater_equal(0))?, "histogram: the edges must rise, unlike {edges}");
        let is_inside = (a.greater_equal(edges.slice(s![0]))? & a.less_equal(edges.slice(s![-1]))).eval()?;
        let mut counting = Bincount::new().minlength(widths.size());
        let weights = options.weights.map(array).transpose()?;
        if let Some(weights) = &weights {
            counting = counting.weights(weights.slice(s![&is_inside]));
        }
        let counts = bincount(np::searchsorted(edges.slice(s![1..-1]), a.slice(s![is_inside]), "right"), counting)?;
        if options.density {
            return Ok(((&counts / widths / counts.sum(())).eval()?, edges));
        }
        Ok((counts.astype(weights.map_or(DType::Int64, |weights| weights.dtype()))?, edges))
    }
}
