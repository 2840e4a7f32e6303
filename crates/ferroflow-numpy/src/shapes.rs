//! Rearranging, repeating and padding one array.

use crate::prelude::*;

options! {
    /// The keyword arguments of [`pad`]. A mode converts into it.
    Pad {
        /// `constant`, which is the default, `edge`, `reflect`, `symmetric` or `wrap`.
        mode: String as into = "constant".into(),
        /// What constant padding uses: a scalar, `[before, after]`, or such a pair for each axis; zero by default.
        constant_values: TensorOption as tensor = None,
    }
    from &str => mode
}

/// `a` with axes of size 1 in front, to have at least `rank`.
pub(crate) fn at_least(a: &NDArray, rank: usize) -> Result<NDArray> {
    a.reshape([&vec![1; rank.saturating_sub(a.ndim())], a.dims()].concat())
}

/// `widths` has two numbers for each axis. Where the paddings of two axes meet, the later axis has its way.
fn pad_with_constants(a: NDArray, widths: &[usize], values: &NDArray) -> Result<NDArray> {
    let padded = |a: NDArray, widths: &[usize], value: &NDArray| {
        let pairs = np::reshape(widths, [a.ndim(), 2]);
        array(tf::pad(a, pairs, tf::Pad::new().constant_values(value)))
    };
    if values.ndim() == 0 {
        return padded(a, widths, values);
    }
    let value_of_each_side = broadcast_to(values, [a.ndim(), 2])?.ravel().iter()?;
    value_of_each_side.enumerate().try_fold(a, |a, (side, value)| {
        let mut one_side = vec![0; widths.len()];
        one_side[side] = widths[side];
        padded(a, &one_side, &value)
    })
}

functions! {
    /// The same elements in another shape, without a copy. One size may be -1, to take what is left.
    fn reshape(a: array, shape: array) -> NDArray {
        a.reshape(shape)
    }

    /// The elements along one axis, without a copy.
    fn ravel(a: array) -> NDArray {
        Ok(a.ravel())
    }

    /// Puts axis `axes[i]` in place `i`; with `()`, reverses the axes.
    fn transpose(a: array, axes: array) -> NDArray {
        a.transpose(axes)
    }

    /// Inserts an axis of size 1, or one at each place of a list.
    fn expand_dims(a: array, axis: array) -> NDArray {
        let mut places = rules::distinct_axes(&axis, a.ndim() + axis.size())?;
        places.sort_unstable();
        places.into_iter().try_fold(a, |a, place| array(tf::expand_dims(a, place)))
    }

    /// Removes an axis of size 1, or several; with `()`, all of them.
    fn squeeze(a: array, axis: array) -> NDArray {
        array(tf::squeeze(a, axis))
    }

    /// Moves an axis, or each of a list, to another place. The others keep their order.
    fn moveaxis(a: array, source: array, destination: array) -> NDArray {
        let (from, to) = (rules::distinct_axes(source, a.ndim())?, rules::distinct_axes(destination, a.ndim())?);
        ensure!(from.len() == to.len(), "moveaxis: {} axes cannot move to {} places", from.len(), to.len());
        let mut others = (0..a.ndim()).filter(|axis| !from.contains(axis));
        let moved_to = |place| to.iter().position(|&to| to == place).map(|index| from[index]);
        a.transpose((0..a.ndim()).filter_map(|place| moved_to(place).or_else(|| others.next())).collect::<Vec<_>>())
    }

    /// Expands `a` to `shape` as broadcasting does.
    fn broadcast_to(a: array, shape: array) -> NDArray {
        array(tf::broadcast_to(a, sizes("a shape", &shape)))
    }

    /// Reverses the elements along an axis, or several; with `()`, along all.
    fn flip(m: array, axis: array) -> NDArray {
        array(tf::reverse(&m, if axis.size() == 0 { np::arange(m.ndim())? } else { axis.ravel() }))
    }

    /// Shifts the elements along an axis, or each of a list, so that those that leave at the end enter at the start.
    /// With `()`, shifts the flattened array.
    fn roll(a: array, shift: array, axis: array) -> NDArray {
        if axis.size() == 0 {
            return roll(a.ravel(), shift, 0)?.reshape(a.dims());
        }
        let len = axis.size().max(shift.size());
        array(tf::roll(a, broadcast_to(integers("a shift", &shift), len), broadcast_to(integers("axes", &axis), len)))
    }

    /// Repeats the whole array `reps` times along its last axes.
    fn tile(a: array, reps: array) -> NDArray {
        let reps = sizes("repetitions", &reps)?;
        let ones = vec![1; a.ndim().saturating_sub(reps.len())];
        array(tf::tile(at_least(&a, reps.len()), [ones, reps].concat()))
    }

    /// Repeats each element along an axis, `repeats` times or as often as the matching entry of a vector says.
    fn repeat(a: array, repeats: array, axis: into Axis) -> NDArray {
        let (a, axis) = axis.resolve(&a)?;
        let counts = broadcast_to(sizes("repeats", &bools_as_integers(repeats)?), a.dims()[axis])?;
        let total = np::arange(number(counts.astype(DType::Float64)?.sum(()))? as i64);
        along(&a, axis, np::searchsorted(counts.cumsum(()), total, "right"))
    }

    /// Adds elements at the edges: a number on every side, `[before, after]` for every axis, or such a pair for each.
    fn pad(a: array, pad_width: array, options: into Pad) -> NDArray {
        let widths = broadcast_to(pad_width, [a.ndim(), 2])?;
        let flat = sizes("pad_width", &widths.ravel())?;
        if options.mode == "constant" {
            let Some(values) = options.constant_values else { return array(tf::pad(a, widths.astype(DType::Int64), ())) };
            let values = array(rules::stored_as(values?, a.dtype()))?;
            return pad_with_constants(a, &flat, &values);
        }
        flat.chunks(2).enumerate().try_fold(a, |a, (axis, widths)| {
            let len = a.dims()[axis] as i64;
            let places = np::arange((-(widths[0] as i64), len.saturating_add(widths[1] as i64)))?;
            ensure!(len > 0 || places.size() == 0, "pad: axis {axis} is empty, so only constants can pad it");
            let mirrored = |period: i64, sum: i64| np::minimum(&places % period, sum - &places % period);
            let sources = match options.mode.as_str() {
                "edge" => np::clip(&places, 0, len - 1),
                "wrap" => (&places % len).eval(),
                "reflect" => mirrored((2 * len - 2).max(1), 2 * len - 2),
                "symmetric" => mirrored(2 * len, 2 * len - 1),
                mode => bail!("pad: mode must be constant, edge, reflect, symmetric or wrap, not {mode:?}"),
            };
            along(&a, axis, sources)
        })
    }
}
