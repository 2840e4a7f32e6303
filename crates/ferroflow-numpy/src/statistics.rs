//! Reductions, averages and differences.

use crate::Variance;
use crate::prelude::*;

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($convert:path, $options:ty) = $method:ident;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("See [`NDArray::", stringify!($method), "`].")]
        #[track_caller]
        pub fn $name(a: impl IntoTensor, options: impl Into<$options>) -> Result<NDArray> {
            eagerly(|| $convert(a))?.$method(options)
        }
    )*};
}

methods! {
    /// The sum.
    sum(array, Reduce) = sum;
    /// The product.
    prod(array, Reduce) = prod;
    /// The mean.
    mean(array, Reduce) = mean;
    /// The variance.
    var(array, Variance) = var;
    /// The standard deviation.
    std(array, Variance) = std;
    /// The least element.
    min(array, Reduce) = min;
    /// The greatest element.
    max(array, Reduce) = max;
    /// The same as [`min`].
    amin(array, Reduce) = min;
    /// The same as [`max`].
    amax(array, Reduce) = max;
    /// Whether any element is not zero.
    any(NDArray::new, Reduce) = any;
    /// Whether no element is zero.
    all(NDArray::new, Reduce) = all;
    /// The position of the least element.
    argmin(NDArray::new, Axis) = argmin;
    /// The position of the greatest element.
    argmax(NDArray::new, Axis) = argmax;
    /// The running sum.
    cumsum(array, Axis) = cumsum;
    /// The running product.
    cumprod(array, Axis) = cumprod;
}

options! {
    /// The keyword arguments of [`average`]. An axis converts into it.
    Average {
        /// The axis to reduce; all by default.
        axis: i64 as some = None,
        /// A weight for each element, or with an axis for each position along it; ones by default.
        weights: TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
    }
    from i64 => axis
}

options! {
    /// The keyword arguments of [`diff`]. An `n` converts into it.
    Diff {
        /// How many times to take differences; once by default.
        n: usize = 1,
        /// The axis to take them along; the last by default.
        axis: i64 = -1,
    }
    from usize => n
}

/// From two neighbours in sorted order, and how far along from the first a place is, to the value there.
type Interpolation = fn(&NDArray, &NDArray, &NDArray) -> Result<NDArray>;

/// The values that the shares `q` of the elements lie below. The axes of `q` come first.
fn quantiles(a: &NDArray, q: &NDArray, options: &Reduce, interpolate: Interpolation) -> Result<NDArray> {
    let (axes, keepdims) = rules::reduced_axes(options, a.ndim())?;
    let size = |axis| if axes.contains(&axis) { keepdims.then_some(1) } else { Some(a.dims()[axis]) };
    let kept: Vec<_> = (0..a.ndim()).filter_map(size).collect();
    let len: usize = axes.iter().map(|&axis| a.dims()[axis]).product();
    let dtype = rules::fractional(a.dtype());
    let shape = [q.dims(), &kept].concat();
    if len == 0 {
        return np::full(shape, f64::NAN, dtype);
    }
    let columns = np::moveaxis(a.astype(dtype), &axes, np::arange(axes.len()))?.reshape([len, a.size() / len]);
    let sorted = np::sort(columns, 0)?;
    let place = (q.ravel() * (len - 1)).eval()?;
    let at = |rows: Result<NDArray>| sorted.slice(s![rows?.astype(DType::Int64)]);
    let (low, high) = (at(np::floor(&place))?, at(np::ceil(&place))?);
    let fraction = np::expand_dims(&place - np::floor(&place), 1)?.astype(dtype)?;
    let values = np::where_(low.equal(&high), &low, interpolate(&low, &high, &fraction));
    // A NaN is sorted last.
    let last = sorted.slice(s![-1])?;
    np::where_(np::isnan(&last), last, values)?.reshape(shape)
}

functions! {
    /// The weighted mean. Weights that sum to zero are an error.
    fn average(a: array, options: into Average) -> NDArray {
        let reduce = options.axis.map_or_else(Reduce::new, Reduce::from).keepdims(options.keepdims);
        let Some(weights) = options.weights else { return a.mean(reduce) };
        let mut weights = array(weights)?;
        if weights.shape() != a.shape() {
            let axis = options.axis.filter(|&axis| a.shape().get(axis).is_some_and(|len| weights.dims() == [len]));
            let Some(axis) = axis else {
                bail!("average: weights of shape {} fit neither shape {} nor the axis", weights.shape(), a.shape())
            };
            weights = np::moveaxis(crate::shapes::at_least(&weights, a.ndim()), -1, axis)?;
        }
        let weights = weights.astype(np::promote_types(rules::fractional(a.dtype()), weights.dtype())?)?;
        let total = weights.sum(reduce.clone())?;
        ensure!(holds(&total)?, "average: the weights sum to zero");
        (sum(a * weights, reduce)? / total).eval()
    }

    /// The middle value, or the mean of the two middle ones; NaN if there is one.
    fn median(a: array, options: into Reduce) -> NDArray {
        quantiles(&a, &array(0.5)?, &options, |low, high, _| ((low + high) / 2).eval())
    }

    /// The values that `q` percent of the elements lie below, interpolated linearly. The axes of `q` come first.
    fn percentile(a: array, q: array, options: into Reduce) -> NDArray {
        ensure!(holds(q.greater_equal(0)? & q.less_equal(100))?, "percentile: q must be from 0 to 100, not {q}");
        quantiles(&a, &(q.astype(DType::Float64)? / 100).eval()?, &options, |low, high, fraction| {
            // Going from the nearer end keeps the result between the two.
            let gap = (high - low).eval()?;
            np::where_(fraction.less(0.5), low + &gap * fraction, high - &gap * (1 - fraction))
        })
    }

    /// Each element less the one before it; for bools, whether they differ.
    fn diff(a: array, options: into Diff) -> NDArray {
        let (a, axis) = Axis::from(options.axis).resolve(&a)?;
        (0..options.n.min(a.dims()[axis])).try_fold(a, |a, _| {
            let (after, before) = (along(&a, axis, 1..)?, along(&a, axis, ..-1)?);
            if a.dtype() == DType::Bool { after.not_equal(before) } else { (after - before).eval() }
        })
    }
}
