//! Convolutions over two and three axes, and their gradients.
//!
//! A convolution is linear in its input and in its filter, so the gradients of any of its three ops are the other two.

use ferroflow_kernels::Number;
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::window::Window;

use super::sliding::{
    EXPLICIT_PADDING, FORMAT_2D, FORMAT_3D, Layout, PADDING, Padding, check_sizes, listed_sizes, per_axis, sizes,
};
use crate::dispatch::Op;
use crate::ops::prelude::*;
use crate::ops::region::transpose;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Planar,
    Depthwise,
    Volumetric,
}

pub(super) fn ops() -> Vec<OpDef> {
    [Kind::Planar, Kind::Depthwise, Kind::Volumetric].into_iter().flat_map(Kind::ops).collect()
}

impl Kind {
    /// The forward op, and those for the gradients of the input and of the filter.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Planar => ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"],
            Self::Depthwise => {
                ["DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"]
            }
            Self::Volumetric => ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"],
        }
    }

    fn rank(self) -> usize {
        if self == Self::Volumetric { 5 } else { 4 }
    }

    fn define(self, name: &'static str, signature: &'static str) -> OpDef {
        let planar = |def: OpDef| def.attrs(EXPLICIT_PADDING).attrs(FORMAT_2D).attrs("dilations: ints = [1, 1, 1, 1]");
        let def = OpDef::new(name, signature).attrs("strides: ints");
        match self {
            Self::Planar => planar(def).attrs("T in floats | int32; use_cudnn_on_gpu: bool = true"),
            Self::Depthwise => planar(def).attrs("T in floats"),
            Self::Volumetric => {
                def.attrs(PADDING).attrs(FORMAT_3D).attrs("T in floats; dilations: ints = [1, 1, 1, 1, 1]")
            }
        }
    }

    fn ops(self) -> [OpDef; 3] {
        let ([forward, by_input, by_filter], rank) = (self.names(), self.rank());
        let sibling = |name, of: &Operation, inputs: &[&Tensor]| {
            op(name).inputs(inputs.iter().copied()).attrs_of(of.op()).output()
        };
        let of_input = move |of: &Operation, x: &Tensor, filter: &Tensor, dy: &Tensor| {
            sibling(by_input, of, &[&tf::shape(x, ())?, filter, dy])
        };
        let of_filter = move |of: &Operation, x: &Tensor, filter: &Tensor, dy: &Tensor| {
            sibling(by_filter, of, &[x, &tf::shape(filter, ())?, dy])
        };
        let input_gradient = match self {
            Self::Volumetric => self
                .define(by_input, "(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T)")
                .attrs("Tshape in index = int32"),
            _ => self.define(by_input, "(input_sizes: int32, filter: T, out_backprop: T) -> (output: T)"),
        };
        [
            self.define(forward, "(input: T, filter: T) -> (output: T)")
                .shape(move |args| {
                    Ok(self.geometry(args, &sizes(args, 0, rank)?, &sizes(args, 1, rank)?)?.output_dims())
                })
                .kernel(move |call| self.forward(call))
                .gradient(0, move |of, grad| of_input(of, of.input(0), of.input(1), grad))
                .gradient(1, move |of, grad| of_filter(of, of.input(0), of.input(1), grad)),
            input_gradient
                .shape(move |args| Ok(self.input_gradient_shape(args)?))
                .kernel(move |call| self.backward_input(call))
                .gradient(1, move |of, grad| of_filter(of, grad, of.input(1), of.input(2)))
                .gradient(2, move |of, grad| sibling(forward, of, &[grad, of.input(1)])),
            self.define(by_filter, "(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)")
                .shape(move |args| {
                    let filter = listed_sizes(args, 1, rank)?;
                    check_sizes(args, 2, &self.geometry(args, &sizes(args, 0, rank)?, &filter)?.output_dims())?;
                    Ok(filter)
                })
                .kernel(move |call| self.backward_filter(call))
                .gradient(0, move |of, grad| of_input(of, of.input(0), grad, of.input(2)))
                .gradient(2, move |of, grad| sibling(forward, of, &[of.input(0), grad])),
        ]
    }

    /// Checks the sizes of an input, in the op's layout, and of a filter. Both must be of this kind's rank.
    pub(crate) fn geometry(self, op: &Op, input: &[usize], filter: &[usize]) -> Result<Geometry> {
        let (layout, rank) = (Layout::of(op), self.rank());
        let input = layout.to_last(input);
        let steps = |name| -> Result<Dims> {
            let steps = per_axis(name, op.int_list(name), rank, layout)?;
            ensure!(steps[rank - 1] == 1, "{name} must be 1 along the channel axis, not {:?}", op.int_list(name));
            Ok(steps)
        };
        let (strides, dilations, padding) = (steps("strides")?, steps("dilations")?, Padding::of(op, rank)?);
        let window = |axis: usize| padding[axis].window(input[axis], filter[axis - 1], strides[axis], dilations[axis]);

        let (in_channels, filter_in, filter_out) = (input[rank - 1], filter[rank - 2], filter[rank - 1]);
        let mismatch = || error!(InvalidArgument, "{in_channels} input channels do not fit a filter for {filter_in}");
        let (groups, out_channels) = if self == Self::Depthwise {
            let groups = dim::merge(in_channels, filter_in).ok_or_else(mismatch)?;
            (groups, dim::mul(groups, filter_out))
        } else {
            let groups = dim::exact_div(in_channels, filter_in).ok_or_else(mismatch)?;
            ensure!(dim::exact_div(filter_out, groups).is_some(), "{filter_out} filters do not make {groups} groups");
            (groups, filter_out)
        };
        let (rows, cols) = (window(rank - 3)?, window(rank - 2)?);
        let plane = Conv { batch: input[0], rows, cols, in_channels, out_channels, groups };
        Ok(Geometry { layout, depth: (rank == 5).then(|| window(1)).transpose()?, plane })
    }

    fn input_gradient_shape(self, args: &Args) -> Result<Dims> {
        let (rank, layout) = (self.rank(), Layout::of(args));
        let (filter, batch) = (sizes(args, 1, rank)?, sizes(args, 2, rank)?[0]);
        let mut input = if self == Self::Planar && args.input(0).shape() == [2] {
            let spatial = listed_sizes(args, 0, 2)?;
            layout.restore(&[batch, spatial[0], spatial[1], filter[2]])
        } else {
            listed_sizes(args, 0, rank)?
        };
        check_sizes(args, 2, &self.geometry(args, &input, &filter)?.output_dims())?;
        input[0] = input[0].min(batch);
        Ok(input)
    }

    fn forward(self, call: &Call) -> Result<Tensor> {
        if call.input(0).count() == 0 {
            return call.zeros(0);
        }
        let geometry = self.geometry(call, call.input(0).dims(), call.input(1).dims())?;
        let (x, filter) = (geometry.unfold(call.input(0))?, geometry.unfold_filter(call.input(1))?);
        let mut y = Tensor::allocate(x.dtype(), &geometry.layout.to_last(call.output_dims(0)))?;
        with_type!(x.dtype(), floats | signed, T => geometry.conv().forward::<T>(x.data(), filter.data(), y.data_mut()));
        geometry.layout.write(y)
    }

    fn backward_input(self, call: &Call) -> Result<Tensor> {
        if call.input(2).count() == 0 {
            return call.zeros(0);
        }
        let geometry = self.geometry(call, call.output_dims(0), call.input(1).dims())?;
        let (filter, dy) = (geometry.unfold_filter(call.input(1))?, geometry.layout.read(call.input(2))?);
        let mut dx = Tensor::allocate(dy.dtype(), &geometry.unfolded_dims())?;
        with_type!(dy.dtype(), floats | signed, T => geometry.conv().backward_input::<T>(dy.data(), filter.data(), dx.data_mut()));
        geometry.fold(dx)
    }

    fn backward_filter(self, call: &Call) -> Result<Tensor> {
        if call.input(0).count() == 0 || call.input(2).count() == 0 {
            return call.zeros(0);
        }
        let dims = call.output_dims(0);
        let geometry = self.geometry(call, call.input(0).dims(), dims)?;
        let (x, dy) = (geometry.unfold(call.input(0))?, geometry.layout.read(call.input(2))?);
        let mut dfilter = call.allocate(0)?;
        with_type!(x.dtype(), floats | signed, T => geometry.conv().backward_filter::<T>(x.data(), dy.data(), dfilter.data_mut()));
        match *dims {
            [depth, rows, cols, ins, outs] => {
                transpose(&dfilter.reshaped(&[rows, cols, depth, ins, outs]), &[2, 0, 1, 3, 4])
            }
            _ => Ok(dfilter),
        }
    }
}

/// A checked convolution. One over three axes runs as one over two: each output plane becomes an image, whose channels
/// are those of all the input planes that it reads.
pub(crate) struct Geometry {
    pub layout: Layout,
    depth: Option<Window>,
    plane: Conv,
}

impl Geometry {
    /// What the kernels run, on inputs with their channels last.
    pub(crate) fn conv(&self) -> Conv {
        let (planes, taps) = self.depth.map_or((1, 1), |depth| (depth.output, depth.size));
        let Conv { batch, in_channels, .. } = self.plane;
        Conv { batch: dim::mul(batch, planes), in_channels: dim::mul(in_channels, taps), ..self.plane }
    }

    /// In the op's layout.
    pub(crate) fn output_dims(&self) -> Dims {
        self.layout.restore(&self.dims(|window| window.output, self.plane.out_channels))
    }

    fn dims(&self, side: fn(Window) -> usize, channels: usize) -> Dims {
        let spatial = self.depth.into_iter().chain([self.plane.rows, self.plane.cols]).map(side);
        [self.plane.batch].into_iter().chain(spatial).chain([channels]).collect()
    }

    fn unfolded_dims(&self) -> [usize; 4] {
        let conv = self.conv();
        [conv.batch, conv.rows.input, conv.cols.input, conv.in_channels]
    }

    /// For each group of each pixel that is read, where its channels start in the input and in the unfolded input.
    fn runs(&self, depth: Window) -> impl Iterator<Item = (usize, usize)> {
        let Conv { batch, rows, cols, in_channels, groups, .. } = self.plane;
        let (runs, len) = (rows.input * cols.input * groups, in_channels / groups);
        let planes = (0..batch * depth.output).flat_map(move |plane| {
            let (volume, output) = (plane / depth.output, plane % depth.output);
            depth
                .taps(output)
                .filter_map(move |tap| Some((volume * depth.input + depth.source(output, tap)?, plane, tap)))
        });
        planes.flat_map(move |(source, plane, tap)| {
            (0..runs).map(move |run| ((source * runs + run) * len, ((plane * runs + run) * depth.size + tap) * len))
        })
    }

    /// Adds each run of `from` to `to`, for pairs of their starts.
    fn add_runs(
        &self,
        starts: &mut dyn Iterator<Item = (usize, usize)>,
        from: &Tensor,
        dims: &[usize],
    ) -> Result<Tensor> {
        let (len, mut to) = (self.plane.in_channels / self.plane.groups, Tensor::zeros(from.dtype(), dims)?);
        with_type!(from.dtype(), floats, T => {
            let (from, to) = (from.data::<T>(), to.data_mut::<T>());
            for (source, target) in starts {
                to[target..][..len].iter_mut().zip(&from[source..]).for_each(|(sum, &term)| *sum = sum.plus(term));
            }
        });
        Ok(to)
    }

    fn unfold(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.layout.read(x)?;
        let Some(depth) = self.depth else { return Ok(x) };
        self.add_runs(&mut self.runs(depth), &x, &self.unfolded_dims())
    }

    /// The transpose of [`unfold`](Self::unfold).
    fn fold(&self, dx: Tensor) -> Result<Tensor> {
        let Some(depth) = self.depth else { return self.layout.write(dx) };
        let dims = self.dims(|window| window.input, self.plane.in_channels);
        self.layout.write(self.add_runs(
            &mut self.runs(depth).map(|(input, unfolded)| (unfolded, input)),
            &dx,
            &dims,
        )?)
    }

    fn unfold_filter(&self, filter: &Tensor) -> Result<Tensor> {
        if self.depth.is_some() { transpose(filter, &[1, 2, 0, 3, 4]) } else { Ok(filter.clone()) }
    }
}
