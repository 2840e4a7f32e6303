//! The ops that call the integer kernels.

use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::integer::{
    self, Arithmetic, Filter, Grid, Input, Operand, Output, Requantization, Residual, Saturation,
};
use ferroflow_kernels::pool::Pool;
use ferroflow_kernels::window::Window;
use tf::internal::Op;
use tf::internal::ops::{Args, Call, OpDef, broadcast, dim, spatial_steps, spatial_windows};

use crate::prelude::*;

/// A scale and a zero point for each int8 input. Where the result is int8, the scales are in steps of its grid.
const GRIDS: &str = "scales: floats; zero_points: ints";
/// The result's zero point, and its least and greatest byte.
const SATURATION: &str = "saturation: ints";
const WINDOW: &str = "strides: ints; padding: one of SAME VALID EXPLICIT; explicit_paddings: ints = []";
const DILATIONS: &str = "dilations: ints = [1, 1, 1, 1]";

pub(crate) fn definitions() -> [OpDef; 8] {
    [
        // It only claims to read state, which keeps the compiler from working out what follows ahead of time.
        OpDef::new("LiteInEachCall", "(x: T) -> (y: T)")
            .shape_of_input(0)
            .reads_state()
            .kernel(|call| Ok(call.input(0).clone())),
        OpDef::new("LiteQuantize", "(x: float32) -> (y: int8)")
            .attrs("factor: float")
            .attrs(SATURATION)
            .shape_of_input(0)
            .kernel(quantize),
        OpDef::new("LiteDequantize", "(x: int8) -> (y: float32)").attrs(GRIDS).shape_of_input(0).kernel(dequantize),
        OpDef::new("LiteLookUp", "(x: S, table: T) -> (y: T)")
            .attrs("S in int8 | uint8; T in int8 | uint8")
            .shape_of_input(0)
            .kernel(look_up),
        OpDef::new("LiteCombine", "(a: int8, b: int8) -> (y: int8)")
            .attrs("multiplies: bool")
            .attrs(GRIDS)
            .attrs(SATURATION)
            .shape(|args| args.broadcast_shape())
            .kernel(combine),
        OpDef::new("LitePool", "(x: int8) -> (y: int8)")
            .attrs("takes_max: bool; ksize: ints")
            .attrs(WINDOW)
            .attrs(GRIDS)
            .attrs(SATURATION)
            .shape(
                |args| Ok(pooling(args).map(|pool| [pool.batch, pool.rows.output, pool.cols.output, pool.channels])?),
            )
            .kernel(pool),
        // A residual of shape `[0]` is none. With one, the second and third grids are those of the sum's operands.
        OpDef::new(
            "LiteConvolve",
            "(x: int8, filter: W, bias: int32, multipliers: float32, residual: int8) -> (y: int8)",
        )
        .attrs("W in int8 | uint8; is_depthwise: bool = false; filter_zero_point: int")
        .attrs("sum_saturation: ints = []")
        .attrs(WINDOW)
        .attrs(DILATIONS)
        .attrs(GRIDS)
        .attrs(SATURATION)
        .shape(|args| {
            filter_zero_point(args)?;
            let dims = output_dims(convolution(args, args.flag("is_depthwise"))?);
            let takes_residual = args.input(4).shape() == dims && !args.flag("is_depthwise");
            ensure!(takes_residual || args.input(4).shape() == [0], "the residual does not fit the result");
            Ok(dims)
        })
        .kernel(convolve),
        OpDef::new("LiteConvolveFloats", "(x: float32, filter: int8, scales: float32) -> (y: float32)")
            .attrs(WINDOW)
            .attrs(DILATIONS)
            .shape(|args| Ok(output_dims(convolution(args, false)?)))
            .kernel(convolve_floats),
    ]
}

/// Sets the attributes that these ops share.
pub(super) trait Attributes {
    fn grids<const N: usize>(self, scales: [f32; N], zero_points: [i8; N]) -> Self;
    fn saturation(self, saturation: Saturation) -> Self;
}

impl Attributes for OpBuilder {
    fn grids<const N: usize>(self, scales: [f32; N], zero_points: [i8; N]) -> Self {
        self.attr("scales", scales).attr("zero_points", zero_points.map(i32::from))
    }

    fn saturation(self, Saturation { zero_point, low, high }: Saturation) -> Self {
        self.attr("saturation", [zero_point, low, high].map(i32::from))
    }
}

fn byte(op: &Op, name: &str, index: usize) -> Result<i8> {
    let byte = op.int_list(name).get(index).and_then(|&value| i8::try_from(value).ok());
    byte.ok_or_else(|| error!(InvalidArgument, "{name} must hold {} values of int8", index + 1))
}

fn grid(op: &Op, input: usize) -> Result<Grid> {
    let scale =
        op.float_list("scales").get(input).ok_or_else(|| error!(InvalidArgument, "input {input} has no scale"))?;
    Ok(Grid { scale: *scale, zero_point: byte(op, "zero_points", input)? })
}

fn saturation(op: &Op) -> Result<Saturation> {
    saturation_in(op, "saturation")
}

fn saturation_in(op: &Op, name: &str) -> Result<Saturation> {
    let part = |index| byte(op, name, index);
    Ok(Saturation { zero_point: part(0)?, low: part(1)?, high: part(2)? })
}

fn quantize(call: &mut Call) -> Result<Tensor> {
    let mut y = call.allocate(0)?;
    integer::quantize(call.input(0).data(), call.float("factor"), saturation(call)?, y.data_mut());
    Ok(y)
}

fn dequantize(call: &mut Call) -> Result<Tensor> {
    let mut y = call.allocate(0)?;
    integer::dequantize(call.input(0).data(), grid(call, 0)?, y.data_mut());
    Ok(y)
}

fn look_up(call: &mut Call) -> Result<Tensor> {
    let table =
        call.input(1).as_bytes()?.try_into().map_err(|_| error!(InvalidArgument, "the table must hold 256 bytes"))?;
    let mut y = call.allocate(0)?;
    integer::look_up(table, call.input(0).as_bytes()?, y.data_mut());
    Ok(y)
}

/// Two operands that are broadcast to each other, as the rows that [`integer::combine`] takes.
pub(super) struct Rows {
    pub len: usize,
    repeats: [usize; 2],
}

impl Rows {
    /// `None` if an operand is spread along an axis that lies between two of its own, before the rows.
    pub(super) fn of(operands: [&[usize]; 2]) -> Option<Self> {
        let result = broadcast(operands[0], operands[1]).ok()?;
        // For each axis of the result from the last on: its size, and whether each operand has it.
        let has = |dims: &[usize], back: usize| dims.iter().rev().nth(back).is_some_and(|&size| size != 1);
        let axes = result.iter().rev().enumerate().filter(|&(_, &size)| size != 1);
        let axes = Vec::from_iter(axes.map(|(back, &size)| (size, operands.map(|dims| has(dims, back)))));
        let (shared, outer) = axes.split_at(axes.iter().take_while(|(_, has)| *has == [true; 2]).count());
        let product =
            |axes: &[(usize, [bool; 2])]| axes.iter().fold(1usize, |all, (size, _)| all.saturating_mul(*size));
        let repeat = |operand: usize| {
            let (spread, rest) = outer.split_at(outer.iter().take_while(|(_, has)| !has[operand]).count());
            rest.is_sorted_by_key(|(_, has)| !has[operand]).then(|| product(spread))
        };
        Some(Self { len: product(shared), repeats: [repeat(0)?, repeat(1)?] })
    }
}

fn combine(call: &mut Call) -> Result<Tensor> {
    let rows = Rows::of([call.input(0).dims(), call.input(1).dims()]);
    let rows = rows.ok_or_else(|| error!(Unimplemented, "its operands are broadcast along alternate axes"))?;
    let operand = |index| {
        grid(call, index).map(|grid| Operand { values: call.input(index).data(), grid, repeat: rows.repeats[index] })
    };
    let (arithmetic, mut y) =
        (if call.flag("multiplies") { Arithmetic::Multiply } else { Arithmetic::Add }, call.allocate(0)?);
    integer::combine(arithmetic, [operand(0)?, operand(1)?], rows.len, saturation(call)?, y.data_mut());
    Ok(y)
}

fn pooling(args: &Args) -> Result<Pool> {
    let images = args.ranked::<4>(0)?;
    let windows = spatial_windows(args, &images, &spatial_steps(args, "ksize", 4)?, &[1, 1])?;
    Ok(Pool { batch: images[0], rows: windows[0], cols: windows[1], channels: images[3] })
}

fn pool(call: &mut Call) -> Result<Tensor> {
    let (pool, saturation, mut y) = (pooling(&call.args())?, saturation(call)?, call.allocate(0)?);
    if call.flag("takes_max") {
        integer::max_pool(&pool, call.input(0).data(), [saturation.low, saturation.high], y.data_mut());
    } else {
        integer::average_pool(&pool, call.input(0).data(), grid(call, 0)?, saturation, y.data_mut());
    }
    Ok(y)
}

/// Checks the images, the filter, and that each further input has a value for each output channel.
fn convolution(args: &Args, is_depthwise: bool) -> Result<Conv> {
    let (images, [filters, height, width, in_channels]) = (args.ranked::<4>(0)?, args.ranked(1)?);
    let (out_channels, groups) = if is_depthwise { (in_channels, in_channels) } else { (filters, 1) };
    let fits = dim::merge(images[3], in_channels).is_some() && in_channels > 0 && (filters == 1 || !is_depthwise);
    ensure!(fits, "the filter {} does not fit the images {}", args.input(1).shape(), args.input(0).shape());
    for input in 2..args.inputs.len().min(4) {
        ensure!(args.ranked(input)? == [out_channels], "{} must hold {out_channels} values", args.input_name(input));
    }
    let windows = spatial_windows(args, &images, &[height, width], &spatial_steps(args, "dilations", 4)?)?;
    let conv = Conv { batch: images[0], rows: windows[0], cols: windows[1], in_channels, out_channels, groups };
    ensure!(integer::suits(&conv), "the padding or a stride is too large for the images");
    Ok(conv)
}

fn output_dims(conv: Conv) -> [usize; 4] {
    [conv.batch, conv.rows.output, conv.cols.output, conv.out_channels]
}

fn filter_zero_point(args: &Args) -> Result<i32> {
    let (zero_point, dtype) = (args.int("filter_zero_point"), args.input(1).dtype());
    let lowest = if dtype.is_unsigned() { 0 } else { -128 };
    ensure!((lowest..lowest + 256).contains(&zero_point), "the filter's zero point {zero_point} is not a {dtype}");
    Ok(zero_point as i32)
}

fn convolve(call: &mut Call) -> Result<Tensor> {
    let is_depthwise = call.flag("is_depthwise");
    let (conv, mut y) = (convolution(&call.args(), is_depthwise)?, call.allocate(0)?);
    let input = Input { values: call.input(0).data(), grids: &[grid(call, 0)?] };
    let filter = Filter {
        values: call.input(1).as_bytes()?,
        is_transposed: !is_depthwise,
        is_unsigned: call.input(1).dtype().is_unsigned(),
        zero_point: filter_zero_point(&call.args())?,
    };
    let requantization =
        Requantization { bias: call.input(2).data(), multipliers: call.input(3).data(), saturation: saturation(call)? };
    if is_depthwise {
        integer::depthwise(&conv, input, filter, requantization, y.data_mut());
    } else if call.input(4).count() == 0 {
        integer::convolve(&conv, input, filter, Output::Int8(y.data_mut(), requantization));
    } else {
        let (grids, saturation) = ([grid(call, 1)?, grid(call, 2)?], saturation_in(call, "sum_saturation")?);
        let residual = Residual { values: call.input(4).data(), grids, saturation };
        integer::convolve(&conv, input, filter, Output::Summed(y.data_mut(), requantization, residual));
    }
    Ok(y)
}

fn convolve_floats(call: &mut Call) -> Result<Tensor> {
    let (mut conv, mut y) = (convolution(&call.args(), false)?, call.allocate(0)?);
    // XNNPACK takes a pointwise convolution for a dense layer, so each pixel gets a grid of its own.
    let keeps_pixels = |window: Window| (window.size, window.stride, window.input) == (1, 1, window.output);
    if keeps_pixels(conv.rows) && keeps_pixels(conv.cols) {
        conv = integer::pointwise(conv.batch * conv.rows.input * conv.cols.input, conv.in_channels, conv.out_channels);
    }
    let (x, filter) = (call.input(0).data(), Filter::signed(call.input(1).as_bytes()?, true));
    integer::convolve_dynamic(&conv, x, integer::Rounding::Asymmetric, filter, call.input(2).data(), y.data_mut());
    Ok(y)
}
