//! MobileNetV2 (Sandler and others, 2018).

use super::{application, depthwise, pooled};
use crate::layers::*;
use crate::prelude::*;

/// Each stage's filters, blocks and first stride.
const STAGES: [(usize, usize, usize); 7] =
    [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)];

application! {
    /// Seventeen inverted residual blocks. It takes what [`preprocess_input`] gives.
    MobileNetV2 {
        /// What every layer's width is multiplied by; by default 1.
        alpha: f64 = 1.0,
    }
}

/// Pixels from 0 to 255 as the ImageNet weights want them: from -1 to 1.
///
/// # Errors
/// If they are not numbers.
pub fn preprocess_input(x: impl IntoTensor) -> Result<Tensor> {
    (tf::cast(x, crate::backend::floatx())? / 127.5 - 1).eval()
}

/// The nearest multiple of 8 that loses at most a tenth.
fn rounded(filters: f64) -> usize {
    let nearest = ((filters + 4.0) as usize / 8 * 8).max(8);
    if (nearest as f64) < 0.9 * filters { nearest + 8 } else { nearest }
}

fn normalized(x: Result<Tensors>, name: impl Into<String>) -> Result<Tensors> {
    BatchNormalization::new().momentum(0.999).name(name).apply(x)
}

fn rectified(x: Result<Tensors>, name: impl Into<String>) -> Result<Tensors> {
    ReLU::new().max_value(6.0).name(name).apply(x)
}

fn inverted_residual(input: Tensors, number: usize, filters: usize, stride: usize) -> Result<Tensors> {
    let name =
        |part: &str| if number == 0 { format!("expanded_conv_{part}") } else { format!("block_{number}_{part}") };
    let pointwise = |filters, part| Conv2D::new(filters, 1).padding("same").use_bias(false).name(name(part));
    let (channels, mut x) = (input.shape()?.dim(-1)?, input.clone());
    if number > 0 {
        x = rectified(normalized(pointwise(6 * channels, "expand").apply(x), name("expand_BN")), name("expand_relu"))?;
    }
    let (x, layer) = depthwise(x, 3, stride, name("pad"))?;
    let x =
        rectified(normalized(layer.name(name("depthwise")).apply(x), name("depthwise_BN")), name("depthwise_relu"))?;
    let x = normalized(pointwise(filters, "project").apply(x), name("project_BN"))?;
    if channels == filters && stride == 1 { Add::new().name(name("add")).apply([&input, &x]) } else { Ok(x) }
}

impl MobileNetV2 {
    fn model_name(&self, image: &TensorShape) -> String {
        format!("mobilenetv2_{:.2}_{}", self.alpha, image.get(0).map_or("None".into(), |rows| rows.to_string()))
    }

    fn layers(&self, image: &Tensors) -> Result<Tensors> {
        ensure!(self.alpha > 0.0 && self.alpha <= 100.0, "alpha must be above 0 and at most 100, not {}", self.alpha);
        let stem = Conv2D::new(rounded(32.0 * self.alpha), 3).strides(2).padding("same").use_bias(false).name("Conv1");
        let mut x = rectified(normalized(stem.apply(image), "bn_Conv1"), "Conv1_relu")?;
        let blocks = STAGES.into_iter().flat_map(|(filters, count, stride)| {
            (0..count).map(move |index| (filters as f64, if index == 0 { stride } else { 1 }))
        });
        for (number, (filters, stride)) in blocks.enumerate() {
            x = inverted_residual(x, number, rounded((filters * self.alpha).floor()), stride)?;
        }
        let head = Conv2D::new(rounded(1280.0 * self.alpha.max(1.0)), 1).use_bias(false).name("Conv_1");
        let x = rectified(normalized(head.apply(x), "Conv_1_bn"), "out_relu")?;
        if !self.include_top {
            return pooled(x, &self.pooling, false);
        }
        self.classifier().name("predictions").apply(GlobalAveragePooling2D::new().apply(x))
    }
}
