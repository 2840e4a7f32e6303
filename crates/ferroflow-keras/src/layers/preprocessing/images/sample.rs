//! A batch of images with what is known about them, in the one form that the image layers work on.

use super::boxes::{BoundingBoxFormat, Boxes};
use crate::engine::dtypes::as_float;
use crate::layers::prelude::*;

const IMAGES: &str = "images";
const LABELS: &str = "labels";
const MASKS: &str = "segmentation_masks";
pub(super) const BOXES: &str = "bounding_boxes";

/// Everything has a batch axis, and images and masks have their channels last.
#[derive(Clone)]
pub(super) struct Sample {
    pub images: Tensor,
    pub labels: Option<Tensor>,
    pub masks: Option<Tensor>,
    pub boxes: Option<Boxes>,
}

/// A number for each image, in the shape and dtype that line up with the images.
pub(super) fn per_image(values: impl IntoTensor, images: &Tensor) -> Result<Tensor> {
    tf::cast(tf::reshape(values, [-1, 1, 1, 1]), images.dtype())
}

/// The named inputs with those of `changed` in place of their namesakes.
pub(super) fn with_fields(inputs: &Tensors, changed: &[(&str, Option<Tensors>)]) -> Result<Tensors> {
    let field = |name: &str| match changed.iter().find(|(key, _)| *key == name) {
        Some((_, Some(new))) => Ok(new.clone()),
        _ => inputs.field(name),
    };
    Tensors::named(inputs.names().into_iter().map(|name| (name, field(name))))
}

impl Sample {
    pub(super) fn of(images: Tensor) -> Self {
        Self { images, labels: None, masks: None, boxes: None }
    }

    /// Runs `work` on a layer's inputs, and gives the result their form.
    pub(super) fn around(
        inputs: &Tensors,
        format: &DataFormat,
        box_format: Option<&BoundingBoxFormat>,
        work: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Tensors> {
        let names = inputs.names();
        let given =
            if names.is_empty() { inputs.single()?.clone() } else { as_float(inputs.field(IMAGES)?.single()?)? };
        let layout = Layout { is_lone: given.rank() == Some(3), channel_axis: format.channel_axis() };
        let field = |name| names.contains(&name).then(|| inputs.field(name)).transpose();
        let box_format = || box_format.ok_or_else(|| error!(InvalidArgument, "{BOXES} need a bounding_box_format"));

        let mut sample = Self::of(layout.read_pixels(&given)?);
        sample.labels = field(LABELS)?.map(|labels| layout.read(labels.single()?)).transpose()?;
        sample.masks = field(MASKS)?.map(|masks| layout.read_pixels(masks.single()?)).transpose()?;
        if let Some(boxes) = field(BOXES)? {
            sample.boxes = Some(Boxes::read(&boxes.map(|part| layout.read(part))?, box_format()?, &sample.extent()?)?);
        }
        let done = work(sample)?;

        let images = layout.write_pixels(&tf::cast(&done.images, given.dtype())?)?;
        if names.is_empty() {
            return Ok(images.into());
        }
        let labels = done.labels.as_ref().map(|labels| layout.write(labels).into_tensors()).transpose()?;
        let masks = done.masks.as_ref().map(|masks| layout.write_pixels(masks).into_tensors()).transpose()?;
        let write_boxes = |boxes: &Boxes| boxes.write(box_format()?, &done.extent()?)?.map(|part| layout.write(part));
        let boxes = done.boxes.as_ref().map(write_boxes).transpose()?;
        with_fields(inputs, &[(IMAGES, Some(images.into())), (LABELS, labels), (MASKS, masks), (BOXES, boxes)])
    }

    /// The width and the height, as `float32`.
    pub(super) fn extent(&self) -> Result<Tensor> {
        tf::cast(tf::stack([size_of(&self.images, 2), size_of(&self.images, 1)], 0), DType::Float32)
    }

    /// Changes the images in a way that moves nothing.
    pub(super) fn recolour(self, change: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self { images: change(self.images)?, ..self })
    }

    /// Moves the pixels of images and masks alike. `change` is told when it has the masks, which it must not blend.
    pub(super) fn move_pixels(self, change: impl Fn(&Tensor, bool) -> Result<Tensor>) -> Result<Self> {
        let masks = self.masks.as_ref().map(|masks| tf::cast(change(masks, true), masks.dtype())).transpose()?;
        Ok(Self { images: change(&self.images, false)?, masks, ..self })
    }

    /// Moves the boxes as `change` moves `[batch, boxes, 4, 2]` points, and keeps them inside the images.
    pub(super) fn move_points(self, change: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Self> {
        let Some(boxes) = &self.boxes else { return Ok(self) };
        Ok(Self { boxes: Some(boxes.moved(change)?.clipped(&self.extent()?)?), ..self })
    }

    pub(super) fn refuse_boxes(&self) -> Result<()> {
        ensure!(self.boxes.is_none(), "as in Keras, this layer takes no {BOXES}");
        Ok(())
    }

    /// Runs the one of `branches` that `index` names, which must keep all shapes.
    pub(super) fn switch(&self, index: &Tensor, branches: &[&dyn Fn(Self) -> Result<Self>]) -> Result<Self> {
        let run = |branch: &dyn Fn(Self) -> Result<Self>| {
            Ok(Tensors::from(branch(self.clone())?.tensors().map(|tensor| tensor.clone()).collect::<Vec<_>>()))
        };
        let closures: Vec<_> = branches.iter().map(|branch| move || run(*branch)).collect();
        let closures: Vec<_> = closures.iter().map(|closure| closure as &dyn Fn() -> Result<Tensors>).collect();
        let results = tf::switch_case(index, &closures)?;
        let mut switched = self.clone();
        for (tensor, result) in switched.tensors().zip(results) {
            *tensor = tf::ensure_shape(result, tensor.shape())?;
        }
        Ok(switched)
    }

    fn tensors(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let boxes = self.boxes.iter_mut().flat_map(|boxes| [&mut boxes.corners, &mut boxes.labels]);
        [&mut self.images].into_iter().chain(&mut self.labels).chain(&mut self.masks).chain(boxes)
    }
}

/// How a layer's inputs differ from a [`Sample`].
struct Layout {
    /// Whether they lack the batch axis.
    is_lone: bool,
    channel_axis: i64,
}

impl Layout {
    fn read(&self, x: &Tensor) -> Result<Tensor> {
        if self.is_lone { tf::expand_dims(x, 0) } else { Ok(x.clone()) }
    }

    fn write(&self, x: &Tensor) -> Result<Tensor> {
        if self.is_lone { tf::squeeze(x, 0) } else { Ok(x.clone()) }
    }

    fn read_pixels(&self, pixels: &Tensor) -> Result<Tensor> {
        let batch = self.read(pixels)?;
        check_rank(batch.shape(), 4)?;
        move_axis(&batch, self.channel_axis, -1)
    }

    fn write_pixels(&self, pixels: &Tensor) -> Result<Tensor> {
        self.write(&move_axis(pixels, -1, self.channel_axis)?)
    }
}
