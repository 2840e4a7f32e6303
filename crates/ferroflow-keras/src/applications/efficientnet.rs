//! EfficientNet-B0 (Tan and Le, 2019).

use super::{application, depthwise, pad_for_halving, pooled};
use crate::Model;
use crate::initializers::VarianceScaling;
use crate::layers::*;
use crate::prelude::*;

/// Each stage's filters, blocks, kernel size and first stride.
const STAGES: [(usize, u8, usize, usize); 7] =
    [(16, 1, 3, 1), (24, 2, 3, 2), (40, 2, 5, 2), (80, 3, 3, 2), (112, 3, 5, 1), (192, 4, 5, 2), (320, 1, 3, 1)];
const BLOCK_COUNT: f64 = 16.0;
const DROP_RATE: f64 = 0.2;
const IMAGENET_MEANS: [f64; 3] = [0.485, 0.456, 0.406];
const IMAGENET_DEVIATIONS: [f64; 3] = [0.229, 0.224, 0.225];

application! {
    /// Sixteen inverted residual blocks with squeeze and excitation. It takes pixels from 0 to 255 as they are.
    EfficientNetB0 {
        /// Whether to add the rescaling that Keras adds for `weights="imagenet"`. By default it is added for the
        /// published weights and those fine-tuned from them, which are known by their statistics of ImageNet.
        imagenet_rescaling: bool as some = None,
    }
    then with_rescaling_if_needed
}

fn initializer() -> VarianceScaling {
    VarianceScaling::new().scale(2.0).mode("fan_out")
}

fn pointwise(filters: usize) -> Conv2D {
    Conv2D::new(filters, 1).padding("same").kernel_initializer(initializer())
}

fn normalized(x: Result<Tensors>, prefix: &str) -> Result<Tensors> {
    BatchNormalization::new().axis(3).name(format!("{prefix}_bn")).apply(x)
}

fn activated(x: Result<Tensors>, prefix: &str) -> Result<Tensors> {
    Activation::new("swish").name(format!("{prefix}_activation")).apply(normalized(x, prefix))
}

struct Block {
    name: String,
    filters: usize,
    kernel: usize,
    stride: usize,
    /// From 0, over the whole network.
    position: usize,
}

impl Block {
    fn apply(&self, input: Tensors) -> Result<Tensors> {
        let name = |part: &str| format!("{}_{part}", self.name);
        let (channels, mut x) = (input.shape()?.dim(-1)?, input.clone());
        if self.position > 0 {
            x = activated(pointwise(6 * channels).use_bias(false).name(name("expand_conv")).apply(x), &name("expand"))?;
        }
        let (x, layer) = depthwise(x, self.kernel, self.stride, name("dwconv_pad"))?;
        let x = activated(layer.depthwise_initializer(initializer()).name(name("dwconv")).apply(x), &self.name)?;

        let width = x.shape()?.dim(-1)?;
        let gates = GlobalAveragePooling2D::new().name(name("se_squeeze")).apply(&x);
        let gates = Reshape::new([1, 1, width as i64]).name(name("se_reshape")).apply(gates);
        let gates = pointwise(channels / 4).activation("swish").name(name("se_reduce")).apply(gates);
        let gates = pointwise(width).activation("sigmoid").name(name("se_expand")).apply(gates)?;
        let x = Multiply::new().name(name("se_excite")).apply([&x, &gates]);

        let x =
            normalized(pointwise(self.filters).use_bias(false).name(name("project_conv")).apply(x), &name("project"))?;
        if channels != self.filters || self.stride != 1 {
            return Ok(x);
        }
        let dropout = Dropout::new(DROP_RATE * self.position as f64 / BLOCK_COUNT).noise_shape([-1, 1, 1, 1]);
        Add::new().name(name("add")).apply([&dropout.name(name("drop")).apply(x)?, &input])
    }
}

/// Whether the model's normalization holds deviations in the place of variances, as the published weights have them.
fn has_published_statistics(model: &Model) -> Result<bool> {
    let [mean, variance, ..] = &model.weights()[..] else { return Ok(false) };
    let is_near = |weight: &Variable, published: [f64; 3]| {
        let values = tf::cast(weight, DType::Float64)?.to_vec::<f64>()?;
        let is_close = |(value, wanted): (&f64, f64)| (value - wanted).abs() < 1e-3;
        Result::<_>::Ok(values.len() == 3 && values.iter().zip(published).all(is_close))
    };
    Ok(is_near(mean, IMAGENET_MEANS)? && is_near(variance, IMAGENET_DEVIATIONS)?)
}

impl EfficientNetB0 {
    fn with_rescaling_if_needed(&self, model: Model) -> Result<Model> {
        if self.imagenet_rescaling.is_none() && has_published_statistics(&model)? {
            return self.clone().imagenet_rescaling(true).build();
        }
        Ok(model)
    }

    fn model_name(&self, _: &TensorShape) -> String {
        "efficientnetb0".into()
    }

    fn layers(&self, image: &Tensors) -> Result<Tensors> {
        let mut x = Normalization::new().axis(3).apply(Rescaling::new(1.0 / 255.0).apply(image))?;
        if self.imagenet_rescaling == Some(true) {
            x = Rescaling::new(IMAGENET_DEVIATIONS.map(|deviation| 1.0 / deviation.sqrt())).apply(x)?;
        }
        let stem = Conv2D::new(32, 3).strides(2).use_bias(false).kernel_initializer(initializer()).name("stem_conv");
        x = activated(stem.apply(pad_for_halving(&x, 3, "stem_conv_pad".into())), "stem")?;
        let mut position = 0;
        for (stage, (filters, count, kernel, stride)) in (1..).zip(STAGES) {
            for index in 0..count {
                let name = format!("block{stage}{}", char::from(b'a' + index));
                x = Block { name, filters, kernel, stride: if index == 0 { stride } else { 1 }, position }.apply(x)?;
                position += 1;
            }
        }
        x = activated(pointwise(1280).use_bias(false).name("top_conv").apply(x), "top")?;
        if !self.include_top {
            return pooled(x, &self.pooling, true);
        }
        x = Dropout::new(DROP_RATE)
            .name("top_dropout")
            .apply(GlobalAveragePooling2D::new().name("avg_pool").apply(x))?;
        let initializer = VarianceScaling::new().scale(1.0 / 3.0).mode("fan_out").distribution("uniform");
        self.classifier().kernel_initializer(initializer).name("predictions").apply(x)
    }
}
