//! ResNet-50 (He and others, 2015).

pub use super::vgg16::preprocess_input;
use super::{application, pooled};
use crate::layers::*;
use crate::prelude::*;

application! {
    /// Sixteen residual bottlenecks. It takes what [`preprocess_input`] gives.
    ResNet50 {}
}

fn normalized(convolution: Conv2D, name: &str, x: &Tensors) -> Result<Tensors> {
    let x = convolution.name(format!("{name}_conv")).apply(x)?;
    BatchNormalization::new().axis(3).epsilon(1.001e-5).name(format!("{name}_bn")).apply(x)
}

fn rectified(convolution: Conv2D, name: &str, x: &Tensors) -> Result<Tensors> {
    Activation::new("relu").name(format!("{name}_relu")).apply(normalized(convolution, name, x))
}

fn bottleneck(x: &Tensors, name: &str, filters: usize, stride: usize) -> Result<Tensors> {
    let shortcut = if x.shape()?.get(-1) == Some(4 * filters) {
        x.clone()
    } else {
        normalized(Conv2D::new(4 * filters, 1).strides(stride), &format!("{name}_0"), x)?
    };
    let x = rectified(Conv2D::new(filters, 1).strides(stride), &format!("{name}_1"), x)?;
    let x = rectified(Conv2D::new(filters, 3).padding("same"), &format!("{name}_2"), &x)?;
    let x = normalized(Conv2D::new(4 * filters, 1), &format!("{name}_3"), &x)?;
    Activation::new("relu")
        .name(format!("{name}_out"))
        .apply(Add::new().name(format!("{name}_add")).apply([&shortcut, &x]))
}

impl ResNet50 {
    fn model_name(&self, _: &TensorShape) -> String {
        "resnet50".into()
    }

    fn layers(&self, image: &Tensors) -> Result<Tensors> {
        let x = ZeroPadding2D::new(3).name("conv1_pad").apply(image)?;
        let x = ZeroPadding2D::new(1).name("pool1_pad").apply(rectified(Conv2D::new(64, 7).strides(2), "conv1", &x))?;
        let mut x = MaxPooling2D::new(3).strides(2).name("pool1_pool").apply(x)?;
        for (stage, (filters, blocks, stride)) in (2..).zip([(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]) {
            for block in 1..=blocks {
                x = bottleneck(&x, &format!("conv{stage}_block{block}"), filters, if block == 1 { stride } else { 1 })?;
            }
        }
        if !self.include_top {
            return pooled(x, &self.pooling, true);
        }
        self.classifier().name("predictions").apply(GlobalAveragePooling2D::new().name("avg_pool").apply(x))
    }
}
