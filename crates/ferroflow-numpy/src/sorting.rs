//! Sorting, and what follows from an order.

use ferroflow_core::ByteString;

use crate::prelude::*;

/// Numbers in the same order as the elements, for the dtypes that the sorting ops do not take.
fn keys(a: &NDArray) -> Result<NDArray> {
    match a.dtype() {
        DType::Bool => a.astype(DType::UInt8),
        DType::String => {
            let strings = a.as_slice::<ByteString>()?;
            let mut sorted: Vec<_> = strings.iter().collect();
            sorted.sort_unstable();
            let rank = |string| sorted.partition_point(|&other| other < string) as i64;
            NDArray::from_vec(strings.iter().map(rank).collect(), a.dims())
        }
        _ => Ok(a.clone()),
    }
}

/// The flattened elements in order, and for each whether it differs from the one before. All NaNs count as one.
fn runs(a: &NDArray) -> Result<(NDArray, NDArray)> {
    let sorted = sort(a.ravel(), ())?;
    let (before, after) = (sorted.slice(s![..-1])?, sorted.slice(s![1..])?);
    let mut is_first = np::ones(sorted.size(), DType::Bool)?;
    is_first.set(s![1..], after.not_equal(&before)? & !np::isnan(&before)?)?;
    Ok((sorted, is_first))
}

functions! {
    /// The elements in rising order along an axis, by default the last. NaN counts as the greatest.
    fn sort(a: array, axis: into Axis) -> NDArray {
        let (a, axis) = axis.or(-1).resolve(&a)?;
        if a.dtype().is_numeric() {
            return array(tf::sort(a, axis as i64));
        }
        let rows = np::moveaxis(a, axis, -1)?;
        let sorted = tf::gather(&rows, argsort(&rows, ()), tf::Gather::new().batch_dims(rows.ndim() as i64 - 1));
        np::moveaxis(sorted, -1, axis)
    }

    /// The int64 positions that would [`sort`] the elements. Equal ones keep their order.
    fn argsort(a: values, axis: into Axis) -> NDArray {
        let (a, axis) = axis.or(-1).resolve(&a)?;
        array(tf::argsort(keys(&a), axis as i64))?.astype(DType::Int64)
    }

    /// Where each of `v` would go in the rising vector `a`, as int64: `"left"` of its equals, which `()` also means, or
    /// `"right"`.
    fn searchsorted(a: values, v: values, side: into tf::SearchSorted) -> NDArray {
        ensure!(a.ndim() == 1, "searchsorted: shape {} is not that of a vector", a.shape());
        let both = keys(&np::concatenate([&a, &v.ravel()], 0)?)?;
        let found = tf::searchsorted(both.slice(s![..a.size()]), both.slice(s![a.size()..]), side.out_type(DType::Int64));
        np::reshape(found, v.dims())
    }

    /// The distinct elements in rising order.
    ///
    /// ```
    /// # use {ferroflow_core as tf, ferroflow_numpy as np};
    /// assert_eq!(np::unique(["dog", "cat", "dog"])?, ["cat", "dog"]);
    /// assert_eq!(np::unique_inverse(["dog", "cat", "dog"])?.1, [1, 0, 1]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    fn unique(a: array) -> NDArray {
        runs(&a).and_then(|(sorted, is_first)| sorted.slice(s![is_first])).map(NDArray::from)
    }

    /// The [`unique`] elements, and how often each occurs.
    fn unique_counts(a: array) -> (NDArray, NDArray) {
        let (sorted, is_first) = runs(&a)?;
        Ok((sorted.slice(s![&is_first])?.into(), np::bincount(is_first.cumsum(())? - 1, ())?))
    }

    /// The [`unique`] elements, and for each element of `a` its position among them.
    fn unique_inverse(a: array) -> (NDArray, NDArray) {
        let values = unique(&a)?;
        searchsorted(&values, a, ()).map(|positions| (values, positions))
    }
}
