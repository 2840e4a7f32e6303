//! Where Keras 2's weights mean something else than Keras 3's.

use crate::AnyLayer;
use crate::dialect::Quirk;
use crate::prelude::*;
use crate::saving::weights::Saved;

/// Brings the kernels and bias of each `CuDNNLSTM` and `CuDNNGRU` to the usual layout. Their doubled biases give
/// them away, even in a file of weights alone.
pub(in crate::saving) fn convert_cudnn(weights: &[Variable], values: &mut [Saved]) -> Result<()> {
    for (first, weights) in weights.windows(3).enumerate() {
        let [kernel, recurrent, bias] = &mut values[first..first + 3] else { continue };
        let Ok(&[units, width]) = weights[1].shape().dims() else { continue };
        let is_cudnn = weights[1].name().ends_with("/recurrent_kernel")
            && [3 * units, 4 * units].contains(&width)
            && (kernel.shape(), recurrent.shape()) == (weights[0].shape(), weights[1].shape())
            && bias.shape().dims()? == [2 * width]
            && weights[2].name().ends_with("/bias");
        if is_cudnn {
            *kernel = by_gate(kernel, width / units, |gate| tf::transpose(tf::reshape(gate, [units as i64, -1]), ()))?;
            *recurrent = by_gate(recurrent, width / units, |gate| tf::transpose(gate, ()))?;
            let rows = tf::reshape(bias.read(), [2, width])?;
            *bias = Saved::from(if width == 3 * units { rows } else { tf::reduce_sum(rows, 0)? });
        }
    }
    Ok(())
}

fn by_gate(kernel: &Saved, gates: usize, convert: impl Fn(Tensor) -> Result<Tensor>) -> Result<Saved> {
    tf::concat(tf::split(kernel.read(), gates, 1)?.into_iter().map(convert), 1).map(Saved::from)
}

/// Theano convolves where TensorFlow correlates, so its kernels are mirrored. `values` are those of `weights`.
pub(in crate::saving) fn flip_theano_kernels(layer: &AnyLayer, weights: &[Variable], values: &mut [Saved]) {
    let convolutions = layer.flattened().into_iter().filter(|layer| layer.class_name().starts_with("Conv"));
    let mirrored: Vec<_> = convolutions.flat_map(|layer| layer.weights()).collect();
    for (_, value) in weights.iter().zip(values).filter(|(weight, _)| mirrored.contains(weight)) {
        let spatial_axes = value.shape().rank().unwrap_or(0).saturating_sub(2);
        *value = value.map(move |kernel| tf::reverse(kernel, Vec::from_iter(0..spatial_axes as i32)));
    }
}

/// Keras 2 trains nothing inside a frozen model, whatever its layers' flags say.
pub(in crate::saving) fn freeze_nested(model: &AnyLayer) {
    let is_frozen_whole = |layer: &&AnyLayer| !layer.trainable() && layer.dialect().has(Quirk::FreezesWholeModels);
    model.flattened().iter().filter(is_frozen_whole).for_each(|layer| layer.set_trainable(false));
}
