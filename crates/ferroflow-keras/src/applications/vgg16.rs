//! VGG16 (Simonyan and Zisserman, 2014).

use super::{application, pooled};
use crate::layers::*;
use crate::prelude::*;

application! {
    /// Thirteen convolutions and three dense layers. It takes what [`preprocess_input`] gives.
    VGG16 {}
}

/// RGB pixels from 0 to 255 as the ImageNet weights want them: BGR, less ImageNet's mean.
///
/// # Errors
/// If the last axis is not three channels.
pub fn preprocess_input(x: impl IntoTensor) -> Result<Tensor> {
    let x = tf::cast(x, crate::backend::floatx())?;
    ensure!(x.shape().get(-1) == Some(3), "the pictures must have three channels, not the shape {}", x.shape());
    tf::subtract(x.slice(s![..., ..;-1]), tf::cast([103.939, 116.779, 123.68], x.dtype()))
}

impl VGG16 {
    fn model_name(&self, _: &TensorShape) -> String {
        "vgg16".into()
    }

    fn layers(&self, image: &Tensors) -> Result<Tensors> {
        let mut x = image.clone();
        for (block, (filters, depth)) in (1..).zip([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]) {
            for number in 1..=depth {
                let convolution = Conv2D::new(filters, 3).padding("same").activation("relu");
                x = convolution.name(format!("block{block}_conv{number}")).apply(x)?;
            }
            x = MaxPooling2D::new(2).strides(2).name(format!("block{block}_pool")).apply(x)?;
        }
        if !self.include_top {
            return pooled(x, &self.pooling, false);
        }
        x = Flatten::new().name("flatten").apply(x)?;
        for name in ["fc1", "fc2"] {
            x = Dense::new(4096).activation("relu").name(name).apply(x)?;
        }
        self.classifier().name("predictions").apply(x)
    }
}
