//! Fourier transforms over the last one, two or three axes.

use ferroflow_core::internal::ops::region;
use ferroflow_kernels::parallel;
use ferroflow_numerics::fft;

use crate::prelude::*;

/// For each number of axes: the transform and its inverse, for complex and for real signals.
const NAMES: [[&str; 4]; 3] = [
    ["FFT", "IFFT", "RFFT", "IRFFT"],
    ["FFT2D", "IFFT2D", "RFFT2D", "IRFFT2D"],
    ["FFT3D", "IFFT3D", "RFFT3D", "IRFFT3D"],
];
const COMPLEX: &str = "Tcomplex in complex = complex64";
const REAL: &str = "Treal in float32 | float64 = float32";

pub(crate) fn ops() -> Vec<OpDef> {
    (1..=3).flat_map(|axes| [complex(axes, false), complex(axes, true), from_real(axes), to_real(axes)]).collect()
}

fn complex(axes: usize, inverse: bool) -> OpDef {
    let names = NAMES[axes - 1];
    OpDef::new(names[usize::from(inverse)], "(input: Tcomplex) -> (output: Tcomplex)")
        .attrs(COMPLEX)
        .shape(move |args| Ok(Dims::from_slice(args.at_least(0, axes)?)))
        .composed(move |call| (1..=axes).try_fold(call.input(0).clone(), |x, back| transform(x, back, inverse)))
        .gradient(0, move |_, grad| {
            let opposite = op(names[usize::from(!inverse)]).input(grad).output()?;
            let count = points(grad, axes)?;
            if inverse { opposite / count } else { opposite * count }.eval()
        })
}

fn from_real(axes: usize) -> OpDef {
    OpDef::new(NAMES[axes - 1][2], "(input: Treal, fft_length: int32) -> (output: Tcomplex)")
        .attrs(REAL)
        .attrs(COMPLEX)
        .shape(move |args| Ok(halved(&signal_dims(args, axes, "Tcomplex")?)))
        .composed(move |call| {
            let signal = fit(call.input(0), signal_dims(&call.args(), axes, "Tcomplex")?.into_shape())?;
            if signal.count() == 0 {
                return call.zeros(0);
            }
            let spectrum = transform(tf::cast(signal, call.specs[0].dtype)?, 1, false)?;
            (2..=axes).try_fold(fit(&spectrum, call.output_dims(0))?, |x, back| transform(x, back, false))
        })
        .gradient(0, move |forward, grad| {
            let lengths = tf::cast(forward.input(1), DType::Int64);
            let full = fit(grad, tf::concat([sizes_of(grad)?.slice(s![..-(axes as i64)]), lengths], 0))?;
            let signal = op(NAMES[axes - 1][1]).input(&full).output()? * points(&full, axes);
            fit(&math::real(signal)?, sizes_of(forward.input(0)))
        })
}

fn to_real(axes: usize) -> OpDef {
    OpDef::new(NAMES[axes - 1][3], "(input: Tcomplex, fft_length: int32) -> (output: Treal)")
        .attrs(REAL)
        .attrs(COMPLEX)
        .shape(move |args| signal_dims(args, axes, "Treal"))
        .composed(move |call| {
            let dims = call.output_dims(0);
            let half = (2..=axes).try_fold(fit(call.input(0), &*halved(dims))?, |x, back| transform(x, back, true))?;
            // The missing frequencies are the conjugates of those that are there, so they double the real part.
            let weighted = (&half * multiplicities(&half, call.input(1))).eval()?;
            math::real(transform(fit(&weighted, dims)?, 1, true))
        })
        .gradient(0, move |forward, grad| {
            let call = op(NAMES[axes - 1][2]).input(grad / points(grad, axes)).input(forward.input(1));
            let spectrum = call.attr("Tcomplex", forward.input(0).dtype()).output()?;
            fit(&(&spectrum * multiplicities(&spectrum, forward.input(1))).eval()?, sizes_of(forward.input(0)))
        })
}

/// The shape of the real signal: the input's, with `fft_length` for its last sizes.
fn signal_dims(args: &Args, axes: usize, output_type: &str) -> Inferred<Dims> {
    let from = args.input(0).dtype();
    let to = args.dtype(output_type);
    ensure!(from.real_dtype() == to.real_dtype(), "{from} does not go with {output_type} {to}");
    let mut dims = Dims::from_slice(args.at_least(0, axes)?);
    let [given] = args.ranked(1)?;
    ensure!(dim::agree(given, axes), "fft_length must have {axes} sizes, not {given}");
    dims.truncate(dims.len() - axes);
    if given == dim::UNKNOWN {
        dims.extend(std::iter::repeat_n(dim::UNKNOWN, axes));
    } else {
        dims.extend(args.shape_input(1)?);
    }
    Ok(dims)
}

/// The shape of the frequencies of a real signal that are not negative.
fn halved(dims: &[usize]) -> Dims {
    let (&last, others) = dims.split_last().expect("a signal has an axis");
    others.iter().copied().chain([dim::known(last).filter(|&len| len > 0).map_or(last, |len| len / 2 + 1)]).collect()
}

/// How often each of those frequencies occurs in the whole spectrum.
fn multiplicities(half: &Tensor, fft_length: &Tensor) -> Result<Tensor> {
    let doubled = (tf::range(tf::shape(half, ())?.slice(s![-1]))? * 2).eval()?;
    tf::cast(tf::where_(doubled.equal(0)? | doubled.equal(fft_length.slice(s![-1])), 1, 2), half.dtype())
}

/// The number of elements along the last axes, as the dtype of `x`.
fn points(x: &Tensor, axes: usize) -> Result<Tensor> {
    tf::cast(math::reduce_prod(sizes_of(x)?.slice(s![-(axes as i64)..]), ()), x.dtype())
}

/// `x`, cut or padded with zeros at the end of each axis.
fn fit(x: &Tensor, sizes: impl IntoTensor) -> Result<Tensor> {
    let sizes = tf::cast(sizes, DType::Int64)?;
    let kept = math::minimum(sizes_of(x), &sizes)?;
    let zeros = tf::zeros_like(&sizes)?;
    tf::pad(tf::slice(x, &zeros, &kept), tf::stack([zeros, (sizes - kept).eval()?], 1), ())
}

/// Transforms an eager tensor along the axis that is `back` from its end.
fn transform(x: Tensor, back: usize, inverse: bool) -> Result<Tensor> {
    let rank = x.dims().len();
    let len = x.dims()[rank - back];
    let mut order = (0..rank).collect::<Dims>();
    order.swap(rank - back, rank - 1);
    let mut rows = if back == 1 { x } else { region::transpose(&x, &order)? };
    rows.unshare()?;
    let cycles = 16 * rows.count();
    match rows.dtype() {
        _ if cycles == 0 => {}
        DType::Complex64 => {
            parallel::for_each_rows(rows.data_mut(), len, cycles, |_, rows| fft::single(rows, len, inverse))
        }
        _ => parallel::for_each_rows(rows.data_mut(), len, cycles, |_, rows| fft::double(rows, len, inverse)),
    }
    let rows = if inverse { (rows * (1.0 / len as f64)).eval()? } else { rows };
    if back == 1 { Ok(rows) } else { region::transpose(&rows, &order) }
}
