//! Convolutions that do their own padding and dilation.

use tf::{TensorShape, TensorSpec};

use super::editor::Editor;
use crate::converter::graph::{Field, Id, Operator, SAME, VALID};
use crate::prelude::*;

const STRIDES: [&str; 2] = ["stride_h", "stride_w"];
const DILATIONS: [&str; 2] = ["dilation_h", "dilation_w"];

fn is_unpadded_convolution(operator: &Operator) -> bool {
    matches!(operator.name, "CONV_2D" | "DEPTHWISE_CONV_2D") && operator.options.int("padding") == Some(VALID.into())
}

/// A `PAD` before a convolution, if it adds just what `SAME` padding would.
pub(super) fn padded(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let Some(source) = unpadded_input(editor, operator) else { return Ok(None) };
    let inputs = [source, operator.inputs[1], operator.inputs[2]];
    let options = operator.options.clone().with("padding", Field::Case(SAME));
    Ok(Some(editor.add(operator.name, &inputs, options, editor.spec(operator.outputs[0]).clone())))
}

fn unpadded_input(editor: &Editor, convolution: &Operator) -> Option<Id> {
    let pad = editor.made_by(*convolution.inputs.first().filter(|_| is_unpadded_convolution(convolution))?, "PAD")?;
    let same_padding = |axis: usize| {
        let size = editor.shape(pad.inputs[0]).get(axis as i64 + 1);
        let taps = editor.shape(convolution.inputs[1]).get(axis as i64 + 1)?;
        let stride = convolution.options.int(STRIDES[axis])? as usize;
        let reach = (taps - 1) * convolution.options.int(DILATIONS[axis])? as usize + 1;
        let last_step = if stride == 1 { 1 } else { (size?.checked_sub(1)? % stride) + 1 };
        let total = reach.saturating_sub(last_step) as i64;
        Some([total / 2, total - total / 2])
    };
    let wanted = [[0, 0], same_padding(0)?, same_padding(1)?, [0, 0]].concat();
    (editor.ints(pad.inputs[1])? == wanted).then_some(pad.inputs[0])
}

/// A convolution between `SPACE_TO_BATCH_ND` and `BATCH_TO_SPACE_ND`, which is how TensorFlow dilates one.
struct Dilated {
    source: Id,
    convolution: Operator,
    /// One for a sequence, which is convolved as an image of one row, and two for an image.
    dilations: Vec<i64>,
    /// Before and after each spatial axis.
    paddings: Vec<i64>,
}

impl Dilated {
    fn find(editor: &Editor, to_space: &Operator) -> Option<Self> {
        let dilations = editor.ints(*to_space.inputs.get(1).filter(|_| to_space.name == "BATCH_TO_SPACE_ND")?)?;
        // Looks through the reshape between a sequence and its image.
        let maker = |id: Id| match editor.maker(id)? {
            reshape if dilations.len() == 1 && is_between_sequence_and_row(editor, reshape) => {
                editor.maker(reshape.inputs[0])
            }
            maker => Some(maker),
        };
        let convolution = maker(to_space.inputs[0]).filter(|maker| is_unpadded_convolution(maker))?;
        let to_batch = maker(convolution.inputs[0]).filter(|maker| maker.name == "SPACE_TO_BATCH_ND")?;
        let is_plain = STRIDES.iter().chain(&DILATIONS).all(|name| convolution.options.int(name) == Some(1));

        let (paddings, crops) = (editor.ints(to_batch.inputs[2])?, editor.ints(to_space.inputs[2])?);
        let paddings = Vec::from_iter(paddings.iter().zip(crops).map(|(padding, crop)| padding - crop));
        let fits = is_plain && editor.ints(to_batch.inputs[1])? == dilations && paddings.iter().all(|&left| left >= 0);
        fits.then(|| Self { source: to_batch.inputs[0], convolution: convolution.clone(), dilations, paddings })
    }
}

fn is_between_sequence_and_row(editor: &Editor, operator: &Operator) -> bool {
    let Some(&input) = operator.inputs.first().filter(|_| operator.name == "RESHAPE") else { return false };
    let (before, after) = (editor.shape(input), editor.shape(operator.outputs[0]));
    as_row(before).as_ref() == Some(after) || as_row(after).as_ref() == Some(before)
}

/// The shape of a batch of sequences as images of one row.
fn as_row(sequences: &TensorShape) -> Option<TensorShape> {
    let [batch, len, channels] = sequences.as_list().ok()?.try_into().ok()?;
    Some([batch, Some(1), len, channels].into())
}

pub(super) fn dilated(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let Some(Dilated { mut source, convolution, mut dilations, mut paddings }) = Dilated::find(editor, operator) else {
        return Ok(None);
    };
    let result = editor.shape(operator.outputs[0]).clone();
    let result_as_row = as_row(&result);
    if let Some(row) = as_row(editor.shape(source)) {
        let Some(image) = editor.add_reshape(source, &row)? else { return Ok(None) };
        source = image;
        dilations.insert(0, 1);
        paddings.splice(..0, [0, 0]);
    }
    if paddings.iter().any(|&padding| padding > 0) {
        let paddings = [&[0, 0], &paddings[..], &[0, 0]].concat();
        let grown =
            |(axis, pair): (usize, &[i64])| Some(editor.shape(source).get(axis as i64)? as i64 + pair[0] + pair[1]);
        let sizes = Vec::from_iter(paddings.chunks(2).enumerate().map(|pair| grown(pair).unwrap_or(-1)));
        let inputs = [source, editor.add_constant("paddings", Tensor::from_indices(paddings, DType::Int32, &[4, 2]))?];
        source = editor.add("PAD", &inputs, Default::default(), TensorSpec::new(sizes, DType::Float32));
    }

    let mut options = convolution.options;
    for (name, dilation) in DILATIONS.into_iter().zip(dilations) {
        options = options.with(name, Field::Int(dilation as i32));
    }
    let inputs = [source, convolution.inputs[1], convolution.inputs[2]];
    let spec = TensorSpec::new(result_as_row.as_ref().unwrap_or(&result), DType::Float32);
    let image = editor.add(convolution.name, &inputs, options, spec);
    if result_as_row.is_some() { editor.add_reshape(image, &result) } else { Ok(Some(image)) }
}
