//! Max and average pooling, and their gradients.
//!
//! Both are separable, so a pooling runs in stages: the rows and columns, then any other axis that has a window.

use ferroflow_kernels::pool::Pool;
use ferroflow_kernels::window::Window;
use smallvec::SmallVec;

use super::sliding::{
    EXPLICIT_PADDING, FORMAT_2D, FORMAT_3D, Layout, PADDING, Padding, check_sizes, listed_sizes, per_axis, sizes,
};
use crate::ops::cast::cast;
use crate::ops::prelude::*;

const WINDOW: &str = "ksize: ints; strides: ints";
const BACKWARD: &str = "(orig_input: T, orig_output: T, grad: T) -> (output: T)";
const BACKWARD_V2: &str = "(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) -> (output: T)";

pub(super) fn ops() -> Vec<OpDef> {
    let planar = |name, signature| OpDef::new(name, signature).attrs(FORMAT_2D);
    let volumetric = |name, signature| OpDef::new(name, signature).attrs(FORMAT_3D).attrs(WINDOW).attrs(PADDING);
    let max = [
        [
            planar("MaxPool", "(input: T) -> (output: T)").attrs(WINDOW).attrs(EXPLICIT_PADDING),
            planar("MaxPoolGrad", BACKWARD).attrs(WINDOW).attrs(EXPLICIT_PADDING),
            planar("MaxPoolGradGrad", BACKWARD).attrs(WINDOW).attrs(PADDING),
        ],
        [
            planar("MaxPoolV2", "(input: T, ksize: int32, strides: int32) -> (output: T)").attrs(PADDING),
            planar("MaxPoolGradV2", BACKWARD_V2).attrs(PADDING),
            planar("MaxPoolGradGradV2", BACKWARD_V2).attrs(PADDING),
        ],
        [
            volumetric("MaxPool3D", "(input: T) -> (output: T)"),
            volumetric("MaxPool3DGrad", "(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T)")
                .attrs("TInput in floats = float32"),
            volumetric("MaxPool3DGradGrad", BACKWARD),
        ],
    ];
    let spread = "(orig_input_shape: int32, grad: T) -> (output: T)";
    let average = [
        [("AvgPool", "(value: T) -> (output: T)"), ("AvgPoolGrad", spread)]
            .map(|(name, signature)| planar(name, signature).attrs(WINDOW).attrs(PADDING)),
        [volumetric("AvgPool3D", "(input: T) -> (output: T)"), volumetric("AvgPool3DGrad", spread)],
    ];
    max.into_iter().flat_map(max_ops).chain(average.into_iter().flat_map(average_ops)).collect()
}

fn rank(args: &Args) -> usize {
    args.text("data_format").len()
}

/// A checked pooling.
struct Pooling {
    layout: Layout,
    /// One for each axis, with the channels' last.
    windows: SmallVec<[Window; 5]>,
}

impl Pooling {
    fn new(args: &Args, input: &[usize]) -> Inferred<Self> {
        let (layout, rank) = (Layout::of(args), input.len());
        let listed = |name, from_end: usize| -> Inferred<Dims> {
            let given = match args.attr(name) {
                Some(_) => args.int_list(name).into(),
                None => args.vector(args.inputs.len() - from_end)?.ok_or_else(|| Stop::of_rank(rank))?,
            };
            Ok(per_axis(name, &given, rank, layout)?)
        };
        let (ksize, strides, padding) = (listed("ksize", 2)?, listed("strides", 1)?, Padding::of(args, rank)?);
        for (padding, &size) in padding.iter().zip(&ksize) {
            let reaches_input = !matches!(*padding, Padding::Explicit(before, after) if before.max(after) >= size);
            ensure!(reaches_input, "explicit_paddings must be less than the window's size, which is {size}");
        }
        let input = layout.to_last(input);
        let windows = (0..rank).map(|axis| padding[axis].window(input[axis], ksize[axis], strides[axis], 1));
        Ok(Self { layout, windows: windows.collect::<Result<_>>()? })
    }

    fn of_input(args: &Args) -> Inferred<Self> {
        Self::new(args, &sizes(args, 0, rank(args))?)
    }

    fn output_dims(&self) -> Dims {
        self.layout.restore(&self.windows.iter().map(|window| window.output).collect::<Dims>())
    }

    fn stages(&self) -> Vec<Stage> {
        const UNIT: Window = Window { input: 1, output: 1, size: 1, stride: 1, dilation: 1, pad_before: 0 };
        let (windows, rank) = (&self.windows, self.windows.len());
        let is_pooled = |&axis: &usize| windows[axis].size > 1 || windows[axis].stride > 1;
        let others = (1..rank - 3).chain([rank - 1]).filter(is_pooled).map(|axis| axis..axis + 1);
        let mut dims: Dims = windows.iter().map(|window| window.input).collect();
        let stages = std::iter::once(rank - 3..rank - 1).chain(others).map(|axes| {
            let (batch, channels) = (dim::product(&dims[..axes.start]), dim::product(&dims[axes.end..]));
            let (rows, cols) = (windows[axes.start], windows[axes.clone()].get(1).copied().unwrap_or(UNIT));
            let input = dims.clone();
            axes.for_each(|axis| dims[axis] = windows[axis].output);
            Stage { pool: Pool { batch, rows, cols, channels }, input, output: dims.clone() }
        });
        stages.collect()
    }

    /// Each stage of a max pooling with its input.
    fn max_stages(&self, x: &Tensor) -> Result<Vec<(Stage, Tensor)>> {
        let mut stages = Vec::<(Stage, Tensor)>::new();
        for stage in self.stages() {
            let input = stages.last().map_or_else(|| self.layout.read(x), |(last, input)| last.max(input))?;
            stages.push((stage, input));
        }
        Ok(stages)
    }
}

/// A call's pooling of an input of this shape, if it has one stage.
#[cfg(feature = "gpu")]
pub(crate) fn over_pixels(args: &Args, input: &[usize]) -> Inferred<Option<Pool>> {
    Ok(if let [only] = &Pooling::new(args, input)?.stages()[..] { Some(only.pool) } else { None })
}

struct Stage {
    pool: Pool,
    input: Dims,
    output: Dims,
}

/// Runs one of a stage's kernels into a new tensor shaped as the stage's `input` or `output`.
macro_rules! run {
    ($stage:ident.$kernel:ident($first:ident $(, $second:ident)?) -> $side:ident) => {{
        let mut result = Tensor::allocate($first.dtype(), &$stage.$side)?;
        with_type!(result.dtype(), floats, T => $stage.pool.$kernel::<T>($first.data(), $($second.data(),)? result.data_mut()));
        Result::<Tensor>::Ok(result)
    }};
}

impl Stage {
    fn max(&self, x: &Tensor) -> Result<Tensor> {
        run!(self.max(x) -> output)
    }
}

fn max_pool(call: &mut Call) -> Result<Tensor> {
    let (pooling, dtype) = (Pooling::of_input(&call.args())?, call.input(0).dtype());
    // Float64 holds each of the integer types that the op takes exactly.
    let x = pooling.layout.read(&cast(call.input(0), if dtype.is_integer() { DType::Float64 } else { dtype })?)?;
    cast(&pooling.layout.write(pooling.stages().iter().try_fold(x, |x, stage| stage.max(&x))?)?, dtype)
}

fn max_pool_backward(call: &mut Call) -> Result<Tensor> {
    let pooling = Pooling::of_input(&call.args())?;
    let (stages, dy) = (pooling.max_stages(call.input(0))?, pooling.layout.read(call.input(2))?);
    pooling.layout.write(stages.iter().try_rfold(dy, |dy, (stage, x)| run!(stage.max_backward(x, dy) -> input))?)
}

fn max_pool_select(call: &mut Call) -> Result<Tensor> {
    let pooling = Pooling::of_input(&call.args())?;
    let (stages, values) = (pooling.max_stages(call.input(0))?, pooling.layout.read(call.input(2))?);
    pooling.layout.write(stages.iter().try_fold(values, |at, (stage, x)| run!(stage.max_select(x, at) -> output))?)
}

/// A max pooling, the op that sends gradients to its maxima, and the op that picks values at its maxima.
fn max_ops([forward, scatter, select]: [OpDef; 3]) -> [OpDef; 3] {
    let (scatter_name, select_name) = (scatter.name, select.name);
    // `saved` is the original input, the original output and any inputs that hold the window.
    let sibling = |name, of: &Operation, saved: [&Tensor; 2], window: &[Tensor], grad: &Tensor| {
        op(name).inputs(saved).input(grad).inputs(window).attrs_of(of.op()).output()
    };
    let backward = |def: OpDef, transpose: &'static str, scatters: bool| {
        def.attrs("T in floats = float32")
            .shape(move |args| {
                ensure!(args.input(0).dtype() == args.input(2).dtype(), "grad must have the dtype of orig_input");
                let (input, output) = (sizes(args, 0, rank(args))?, Pooling::of_input(args)?.output_dims());
                check_sizes(args, 1, &output)?;
                let (grad, result) = if scatters { (output, input) } else { (input, output) };
                check_sizes(args, 2, &grad)?;
                Ok(result)
            })
            .kernel(if scatters { max_pool_backward } else { max_pool_select })
            .gradient(0, |of, _| tf::zeros_like(of.input(0)))
            .gradient(1, |of, _| tf::zeros_like(of.input(1)))
            .gradient(2, move |of, grad| match of.op().text("padding") {
                "EXPLICIT" => select_with_explicit_padding(of, grad),
                _ => sibling(transpose, of, [of.input(0), of.input(1)], &of.inputs()[3..], grad),
            })
    };
    [
        forward
            .attrs("T in floats | int8 | int16 | int32 | uint8 | uint16 = float32")
            .shape(|args| Ok(Pooling::of_input(args)?.output_dims()))
            .kernel(max_pool)
            .gradient(0, move |of, grad| {
                sibling(scatter_name, of, [of.input(0), of.output(0)], &of.inputs()[1..], grad)
            }),
        backward(scatter, select_name, true),
        backward(select, scatter_name, false),
    ]
}

/// `MaxPoolGradGrad` takes no explicit padding, so its inputs are padded beforehand.
fn select_with_explicit_padding(of: &Operation, grad: &Tensor) -> Result<Tensor> {
    let paddings = of.op().int_list("explicit_paddings").as_chunks::<2>().0;
    let x = tf::pad(of.input(0), paddings, tf::Pad::new().constant_values(f64::NEG_INFINITY));
    let call = op("MaxPoolGradGrad").input(x).input(of.input(1)).input(tf::pad(grad, paddings, ()));
    let call = call.attr("ksize", of.op().int_list("ksize")).attr("strides", of.op().int_list("strides"));
    call.attr("padding", "VALID").attr("data_format", of.op().text("data_format")).output()
}

fn average_ops([forward, backward]: [OpDef; 2]) -> [OpDef; 2] {
    let (forward_name, backward_name) = (forward.name, backward.name);
    [
        forward
            .attrs("T in floats")
            .shape(|args| Ok(Pooling::of_input(args)?.output_dims()))
            .kernel(|call| {
                let pooling = Pooling::of_input(&call.args())?;
                let x = pooling.layout.read(call.input(0))?;
                pooling.layout.write(pooling.stages().iter().try_fold(x, |x, stage| run!(stage.average(x) -> output))?)
            })
            .gradient(0, move |of, grad| {
                op(backward_name).input(tf::shape(of.input(0), ())).input(grad).attrs_of(of.op()).output()
            }),
        backward
            .attrs("T in floats")
            .shape(|args| {
                let input = listed_sizes(args, 0, rank(args))?;
                check_sizes(args, 1, &Pooling::new(args, &input)?.output_dims())?;
                Ok(input)
            })
            .kernel(|call| {
                let pooling = Pooling::new(&call.args(), call.output_dims(0))?;
                let (stages, dy) = (pooling.stages(), pooling.layout.read(call.input(1))?);
                pooling
                    .layout
                    .write(stages.iter().try_rfold(dy, |dy, stage| run!(stage.average_backward(dy) -> input))?)
            })
            .gradient(1, move |of, grad| op(forward_name).input(grad).attrs_of(of.op()).output()),
    ]
}
