//! Reductions over a sliding window, which is how JAX writes poolings and running sums.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, Result, Tensor, error, math};

use super::control::while_loop;
use super::reduction::{Combination, Reducer, each};
use super::scope::Call;
use super::sizes::{self, fixed, known};
use super::slicing::{Padding, along, padded};
use super::value::rank;

/// How a window slides along one axis.
struct Window {
    size: Tensor,
    stride: Tensor,
    dilation: Tensor,
    padding: Padding,
}

/// A window of neighbours whose numbers are known.
#[derive(Clone, Copy, PartialEq)]
struct PlainWindow {
    size: i64,
    stride: i64,
    before: i64,
    after: i64,
}

/// It leaves its axis as it is.
const IDLE: PlainWindow = PlainWindow { size: 1, stride: 1, before: 0, after: 0 };

impl Window {
    fn plain(&self) -> Option<PlainWindow> {
        let [before, after, interior] = self.padding.known()?;
        self.unpadded().filter(|_| interior == 0).map(|window| PlainWindow { before, after, ..window })
    }

    /// The window over an input that has its padding already.
    fn unpadded(&self) -> Option<PlainWindow> {
        let window = PlainWindow { size: known(&self.size)?, stride: known(&self.stride)?, ..IDLE };
        (known(&self.dilation)? == 1).then_some(window)
    }
}

/// Both the op, and the custom call whose sizes are operands.
pub(super) fn reduce_window(call: &Call) -> Result<Vec<Tensor>> {
    let body = match call.called_functions().next() {
        Some(name) => call.scope.module.function(name)?,
        None => call.region(0)?,
    };
    let (inputs, reducer) = Reducer::of(call, body)?;
    let windows = windows(call, 2 * inputs.len(), rank(inputs[0].shape())?)?;

    // TensorFlow's poolings refuse a window that is larger than its input, where JAX gives an empty result.
    let is_empty = call.result()?.shape().as_list().is_ok_and(|sizes| sizes.contains(&Some(0)));
    let how = reducer.combination().filter(|how| !is_empty && how.is_neutral(&reducer.initial[0]));
    if let Some((how, plain)) = how.zip(windows.iter().map(Window::plain).collect::<Option<Vec<_>>>())
        && let Some(result) = cumulative(&inputs[0], how, &plain).or_else(|| pooled(&inputs[0], how, &plain))
    {
        return Ok(vec![result?]);
    }

    let paddings = Vec::from_iter(windows.iter().map(|window| window.padding.clone()));
    let pad = |(input, initial): (&Tensor, &Tensor)| padded(input, initial, &paddings);
    let mut reduced = inputs.iter().zip(&reducer.initial).map(pad).collect::<Result<Vec<_>>>()?;
    if let Some((how, plain)) = how.zip(windows.iter().map(Window::unpadded).collect::<Option<Vec<_>>>())
        && let Some(result) = pooled(&reduced[0], how, &plain)
    {
        return Ok(vec![result?]);
    }
    for (axis, window) in windows.iter().enumerate() {
        if known(&window.size) != Some(1) {
            reduced = by_doubling(reduced, axis, window, &reducer)?;
        }
        if known(&window.stride) != Some(1) {
            reduced = each(&reduced, |x| along(x, axis, &fixed(0)?, &fixed(i32::MAX)?, &window.stride))?;
        }
    }
    Ok(reduced)
}

fn windows(call: &Call, first_operand: usize, rank: usize) -> Result<Vec<Window>> {
    let sizes = call.sizes(first_operand, "window_dimensions", rank)?;
    let strides = call.sizes(first_operand + 1, "window_strides", rank)?;
    let base_dilations = call.sizes(first_operand + 2, "base_dilations", rank)?;
    let dilations = call.sizes(first_operand + 3, "window_dilations", rank)?;
    let paddings = Padding::each(&call.sizes(first_operand + 4, "padding", 2 * rank)?, &base_dilations)?;
    let axes = sizes.into_iter().zip(strides).zip(dilations).zip(paddings);
    Ok(axes.map(|(((size, stride), dilation), padding)| Window { size, stride, dilation, padding }).collect())
}

/// A running sum or product, if the window is as long as its one axis and is padded to end, or start, at each element.
fn cumulative(x: &Tensor, how: Combination, windows: &[PlainWindow]) -> Option<Result<Tensor>> {
    let name = match how {
        Combination::Sum => "Cumsum",
        Combination::Product => "Cumprod",
        _ => return None,
    };
    let moving = Vec::from_iter(windows.iter().enumerate().filter(|(_, window)| **window != IDLE));
    let [(axis, &window)] = moving[..] else { return None };
    let size = x.shape().get(axis as i64)? as i64;
    let forward = PlainWindow { size, stride: 1, before: size - 1, after: 0 };
    let backward = PlainWindow { before: 0, after: size - 1, ..forward };
    let scan = || op(name).input(x).input(fixed(axis)).attr("reverse", window == backward).output();
    (window == forward || window == backward).then(scan)
}

/// A pooling of sequences, of images, or of volumes that have their padding already.
fn pooled(x: &Tensor, how: Combination, windows: &[PlainWindow]) -> Option<Result<Tensor>> {
    let fits = |window: &PlainWindow| [window.before, window.after].iter().all(|edge| (0..window.size).contains(edge));
    let is_pooling = matches!(how, Combination::Sum | Combination::Max) && x.dtype().is_floating();
    if !is_pooling || !windows.iter().all(fits) {
        return None;
    }
    match *windows {
        [IDLE, along, IDLE] => {
            let image = tf::expand_dims(x, 1).and_then(|image| pool(&image, how, &[IDLE, IDLE, along, IDLE], "NHWC"));
            Some(tf::squeeze(image, [1]))
        }
        [IDLE, _, _, IDLE] => Some(pool(x, how, windows, "NHWC")),
        [IDLE, IDLE, _, _] => Some(pool(x, how, windows, "NCHW")),
        [IDLE, _, _, _, IDLE] if windows.iter().all(|window| window.before == 0 && window.after == 0) => {
            Some(pool(x, how, windows, "NDHWC"))
        }
        _ => None,
    }
}

fn pool(images: &Tensor, how: Combination, windows: &[PlainWindow], data_format: &str) -> Result<Tensor> {
    let sizes = Vec::from_iter(windows.iter().map(|window| window.size));
    let strides = Vec::from_iter(windows.iter().map(|window| window.stride));
    let amounts = Vec::from_iter(windows.iter().flat_map(|window| [window.before, window.after]));
    let call = |name| op(name).attr("ksize", sizes.clone()).attr("strides", strides).attr("data_format", data_format);
    let is_volume = windows.len() == 5;
    if how == Combination::Max && is_volume {
        return call("MaxPool3D").input(images).attr("padding", "VALID").output();
    } else if how == Combination::Max {
        return call("MaxPool").input(images).attr("padding", "EXPLICIT").attr("explicit_paddings", amounts).output();
    }
    let images = tf::pad(images, tf::reshape(amounts, [-1, 2]), ())?;
    let count: f64 = sizes.iter().map(|&size| size as f64).product();
    let mean = call(if is_volume { "AvgPool3D" } else { "AvgPool" });
    tf::multiply(mean.input(images).attr("padding", "VALID").output(), count)
}

/// Reduces every window along one axis. Runs of 1, 2, 4 and more elements are each made from two of the last length, and
/// a window is made of the runs that the bits of its size name.
fn by_doubling(inputs: Vec<Tensor>, axis: usize, window: &Window, reducer: &Reducer) -> Result<Vec<Tensor>> {
    let count = inputs.len();
    let mut result_sizes = sizes::sizes(&inputs[0])?;
    let reach = tf::multiply(tf::subtract(&window.size, 1), &window.dilation)?;
    let window_count = tf::maximum(tf::subtract(&result_sizes[axis], reach), 0)?;
    result_sizes[axis] = window_count.clone();

    // The state is the bits that are left, the elements that are covered, the length of a run, the runs and the totals.
    let step = |state: &[Tensor]| {
        let [bits, covered, run_len, tensors @ ..] = state else {
            return Err(error!(Internal, "a loop lost its state"));
        };
        let (runs, totals) = tensors.split_at(count);
        let part = |start: &Tensor, len: &Tensor| {
            each(runs, |runs| along(runs, axis, start, &tf::add(start, len)?, &fixed(1)?))
        };
        let bit = math::floormod(bits, 2)?;
        let extended = reducer.combine(totals, &part(&tf::multiply(covered, &window.dilation)?, &window_count)?)?;
        let totals =
            extended.iter().zip(totals).map(|(extended, total)| tf::where_(tf::equal(&bit, 1), extended, total));

        let distance = tf::multiply(run_len, &window.dilation)?;
        let pair_count = tf::maximum(tf::subtract(sizes::size(&runs[0], axis), &distance), 0)?;
        let longer = reducer.combine(&part(&fixed(0)?, &pair_count)?, &part(&distance, &pair_count)?)?;
        let counters =
            [math::floordiv(bits, 2), tf::add(covered, tf::multiply(&bit, run_len)), tf::multiply(run_len, 2)];
        counters.into_iter().chain(longer.into_iter().map(Ok)).chain(totals).collect()
    };
    let first = [vec![window.size.clone(), fixed(0)?, fixed(1)?], inputs, reducer.filled(&result_sizes)?].concat();
    let mut last = while_loop(|state| tf::greater(&state[0], 0), step, first)?;
    Ok(last.split_off(last.len() - count))
}
