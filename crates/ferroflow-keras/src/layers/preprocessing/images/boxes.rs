//! Bounding boxes, and the ways of writing them.

use super::sample::{BOXES, with_fields};
use crate::layers::prelude::*;

named_enum! {
    /// What the four numbers of a bounding box are. They count pixels, or with `Rel` shares of the image's sides.
    BoundingBoxFormat "bounding_box_format" {
        /// Left, top, right, bottom.
        Xyxy = "xyxy",
        /// Top, left, bottom, right.
        Yxyx = "yxyx",
        /// Left, top, width, height.
        Xywh = "xywh",
        /// The centre's x and y, width, height.
        CenterXywh = "center_xywh",
        /// The centre's y and x, height, width.
        CenterYxhw = "center_yxhw",
        /// [`Xyxy`](Self::Xyxy) in shares.
        RelXyxy = "rel_xyxy",
        /// [`Yxyx`](Self::Yxyx) in shares.
        RelYxyx = "rel_yxyx",
        /// [`Xywh`](Self::Xywh) in shares.
        RelXywh = "rel_xywh",
        /// [`CenterXywh`](Self::CenterXywh) in shares.
        RelCenterXywh = "rel_center_xywh",
    }
}

impl BoundingBoxFormat {
    fn is_relative(&self) -> bool {
        matches!(self, Self::RelXyxy | Self::RelYxyx | Self::RelXywh | Self::RelCenterXywh)
    }

    fn is_centred(&self) -> bool {
        matches!(self, Self::CenterXywh | Self::CenterYxhw | Self::RelCenterXywh)
    }

    fn has_sides(&self) -> bool {
        self.is_centred() || matches!(self, Self::Xywh | Self::RelXywh)
    }

    /// Turns this format's order of the axes into x before y, or back.
    fn reordered(&self, boxes: Tensor) -> Result<Tensor> {
        let has_y_first = matches!(self, Self::Yxyx | Self::CenterYxhw | Self::RelYxyx);
        if has_y_first { tf::gather(boxes, [1, 0, 3, 2], 2) } else { Ok(boxes) }
    }
}

#[derive(Clone)]
pub(super) struct Boxes {
    /// `[batch, boxes, 4]`: left, top, right and bottom, in pixels.
    pub corners: Tensor,
    /// The class of each box, which is -1 for one that does not count.
    pub labels: Tensor,
}

fn halves(boxes: &Tensor) -> Result<[Tensor; 2]> {
    tf::split(boxes, 2, -1)?.unpack()
}

impl Boxes {
    /// `extent` is the images' width and height.
    pub(super) fn read(given: &Tensors, format: &BoundingBoxFormat, extent: &Tensor) -> Result<Self> {
        let numbers = tf::ensure_shape(tf::cast(given.field("boxes")?, DType::Float32), [-1, -1, 4])?;
        let [mut start, mut end] = halves(&format.reordered(numbers)?)?;
        if format.is_centred() {
            start = (start - &end / 2).eval()?;
        }
        if format.has_sides() {
            end = tf::add(&start, end)?;
        }
        let scaled = |point| if format.is_relative() { tf::multiply(point, extent) } else { Ok(point) };
        Ok(Self {
            corners: tf::concat([scaled(start), scaled(end)], -1)?,
            labels: given.field("labels").into_tensor()?,
        })
    }

    pub(super) fn write(&self, format: &BoundingBoxFormat, extent: &Tensor) -> Result<Tensors> {
        let scaled = |point| if format.is_relative() { tf::divide(point, extent) } else { Ok(point) };
        let [start, end] = halves(&self.corners)?.map(scaled);
        let (mut first, mut second) = (start?, end?);
        if format.has_sides() {
            second = tf::subtract(second, &first)?;
        }
        if format.is_centred() {
            first = (first + &second / 2).eval()?;
        }
        let numbers = format.reordered(tf::concat([first, second], -1)?)?;
        Tensors::named([("boxes", numbers), ("labels", self.labels.clone())])
    }

    /// The boxes around what `change` makes of the four corners of each.
    pub(super) fn moved(&self, change: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Self> {
        let points = change(tf::gather(&self.corners, [[0, 1], [2, 1], [2, 3], [0, 3]], 2)?)?;
        let corners = tf::concat([tf::reduce_min(&points, 2), tf::reduce_max(&points, 2)], -1)?;
        Ok(Self { corners, labels: self.labels.clone() })
    }

    /// The parts inside the image. A box of which nothing is left no longer counts.
    pub(super) fn clipped(self, extent: &Tensor) -> Result<Self> {
        let corners = tf::minimum(tf::maximum(self.corners, 0), tf::tile(extent, [2]))?;
        let [start, end] = halves(&corners)?;
        let is_left = tf::reduce_all(end.greater(start), -1)?;
        Ok(Self { corners, labels: tf::where_(aligned_mask(&is_left, &self.labels), &self.labels, -1)? })
    }

    /// For each image, the boxes of the images that its row of `sources` names.
    pub(super) fn gathered(&self, sources: &Tensor) -> Result<Self> {
        let gather = |part: &Tensor| {
            let by_source = tf::unstack(tf::gather(part, sources, 0), 1)?;
            tf::concat(by_source, 1)
        };
        Ok(Self { corners: gather(&self.corners)?, labels: gather(&self.labels)? })
    }
}

configurable! {
    /// Cuts or pads each image's list of bounding boxes to `max_number`.
    MaxNumBoundingBoxes {
        new(max_number: usize)
        options {
            /// The numbers and the label of a box that is added; by default -1.
            fill_value: i64 = -1,
            /// How the boxes are written, which Keras wants to know.
            bounding_box_format: BoundingBoxFormat as some_into = None,
        }
        harmless ["data_format"]
    }
}

impl Layer for MaxNumBoundingBoxes {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        if !inputs.names().contains(&BOXES) {
            return Ok(inputs.clone());
        }
        let boxes = inputs.field(BOXES)?;
        let rank = rank_of(boxes.field("boxes")?.shape()?)?;
        ensure!(matches!(rank, 2 | 3), "boxes must have rank 2 or 3, not {rank}");
        let fitted = |part: &Tensor| {
            let by_box = move_axis(part, rank as i64 - 2, 0)?;
            let shape = tf::concat([tf::stack([size(self.max_number)], 0), tf::shape(&by_box, ())?.slice(s![1..])], 0);
            let padding = tf::broadcast_to(tf::cast(self.fill_value, part.dtype()), shape)?;
            move_axis(&tf::concat([by_box, padding], 0)?.slice(s![..self.max_number])?, 0, rank as i64 - 2)
        };
        with_fields(inputs, &[(BOXES, Some(boxes.map(fitted)?))])
    }
}
