//! Well-known image networks, with Keras's layer names and weight order. Their weights come from a file.
//!
//! ```
//! use ferroflow::keras::applications::MobileNetV2;
//!
//! // `.weights(path)` would load a file that Keras publishes or saves.
//! let features = MobileNetV2::new().alpha(0.35).input_shape([96, 96, 3]).include_top(false).pooling("avg").build()?;
//! assert_eq!(features.outputs()?.shape()?.to_string(), "(None, 1280)");
//! assert_eq!(features.count_params(), 410_208);
//! # ferroflow::Result::<()>::Ok(())
//! ```

pub mod efficientnet;
pub mod mobilenet_v2;
pub mod resnet50;
pub mod vgg16;

use std::path::Path;

pub use efficientnet::EfficientNetB0;
pub use mobilenet_v2::MobileNetV2;
pub use resnet50::ResNet50;
pub use vgg16::VGG16;

use crate::layers::*;
use crate::prelude::*;
use crate::{Input, Model};

named_enum! {
    /// How a network without its classifier sums up each channel.
    GlobalPooling "pooling" {
        /// By its mean.
        Average = "avg",
        /// By its greatest value.
        Max = "max",
    }
}

/// Declares a network's builder. The network then has `fn layers(&self, image: &Tensors) -> Result<Tensors>` and
/// `fn model_name(&self, image: &TensorShape) -> String`. A method after `then` gets the model with its weights.
macro_rules! application {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* } $(then $finish:ident)?) => {
        options! {
            $(#[$doc])*
            $name {
                /// Whether it ends in its classifier, as by default.
                include_top: bool = true,
                /// A file of weights; by default they are random.
                weights: std::path::PathBuf as some_into = None,
                /// The height, width and channels; by default 224 by 224 by 3, or any size without the classifier.
                input_shape: TensorShape as some_into = None,
                /// What follows the last features, if there is no classifier.
                pooling: super::GlobalPooling as some_into = None,
                /// By default 1000.
                classes: usize = 1000,
                /// By default softmax.
                classifier_activation: crate::activations::AnyActivation as into = "softmax".into(),
                $($own)*
            }
        }

        impl $name {
            /// Makes the model.
            ///
            /// # Errors
            /// If the input is smaller than 32 by 32, an option is unknown, or the weights do not fit.
            pub fn build(&self) -> Result<crate::Model> {
                self.pooling.check()?;
                let shape = super::image_shape(self.input_shape.as_ref(), self.include_top)?;
                super::assemble(self.model_name(&shape), shape, self.weights.as_deref(), &|image| self.layers(image))
                    $(.and_then(|model| self.$finish(model)))?
            }

            fn classifier(&self) -> Dense {
                Dense::new(self.classes).activation(self.classifier_activation.clone())
            }
        }
    };
}

use application;

fn image_shape(given: Option<&TensorShape>, include_top: bool) -> Result<TensorShape> {
    let shape = given.cloned().unwrap_or_else(|| if include_top { [224, 224, 3] } else { [-1, -1, 3] }.into());
    let is_large_enough = [0, 1].iter().all(|&axis| shape.get(axis).is_none_or(|size| size >= 32));
    ensure!(
        shape.rank() == Some(3) && is_large_enough,
        "input_shape must be at least 32 by 32 by channels, not {shape}"
    );
    Ok(shape)
}

fn assemble(
    name: String,
    shape: TensorShape,
    weights: Option<&Path>,
    layers: &dyn Fn(&Tensors) -> Result<Tensors>,
) -> Result<Model> {
    let image = Tensors::from(Input::new(shape));
    let Some(path) = weights else { return Model::named(name, &image, layers(&image)) };
    let model = Model::named(name, &image, crate::initializers::skipped(|| layers(&image)))?;
    model.load_weights(path, ())?;
    Ok(model)
}

/// What ends a network without its classifier. Only some networks name that layer.
fn pooled(x: Tensors, pooling: &Option<GlobalPooling>, is_named: bool) -> Result<Tensors> {
    match (pooling, is_named) {
        (None, _) => Ok(x),
        (Some(GlobalPooling::Max), true) => GlobalMaxPooling2D::new().name("max_pool").apply(x),
        (Some(GlobalPooling::Max), false) => GlobalMaxPooling2D::new().apply(x),
        (_, true) => GlobalAveragePooling2D::new().name("avg_pool").apply(x),
        (_, false) => GlobalAveragePooling2D::new().apply(x),
    }
}

/// The zeros that `"same"` would add for a stride of 2. An unknown size counts as even.
fn pad_for_halving(x: &Tensors, kernel: usize, name: String) -> Result<Tensors> {
    let shape = x.shape()?;
    let margins = [1, 2].map(|axis| [kernel / 2 + shape.get(axis).map_or(0, |size| size % 2) - 1, kernel / 2]);
    ZeroPadding2D::new(margins).name(name).apply(x)
}

/// A depthwise convolution's input and options, for a stride of 1 or 2.
fn depthwise(x: Tensors, kernel: usize, stride: usize, pad_name: String) -> Result<(Tensors, DepthwiseConv2D)> {
    let layer = DepthwiseConv2D::new(kernel).strides(stride).use_bias(false);
    Ok(if stride == 1 { (x, layer.padding("same")) } else { (pad_for_halving(&x, kernel, pad_name)?, layer) })
}
