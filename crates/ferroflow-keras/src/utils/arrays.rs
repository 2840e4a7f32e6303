//! Labels and sequences as the arrays that models take.

use tf::NDArray;

use crate::prelude::*;

options! {
    /// The options of [`to_categorical`].
    Classes {
        /// By default one more than the highest label.
        num_classes: usize as some = None,
    }
    from usize => num_classes
}

/// Class numbers as one-hot rows of [`floatx`](crate::backend::floatx). A last axis of size 1 is replaced.
///
/// ```
/// let rows = ferroflow::keras::utils::to_categorical([2, 0], ())?;
/// assert_eq!(rows.to_vec::<f32>()?, [0., 0., 1., 1., 0., 0.]);
/// # ferroflow::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If a label is negative or not below `num_classes`.
pub fn to_categorical(x: impl IntoTensor, options: impl Into<Classes>) -> Result<NDArray> {
    one_hot_rows(tf::cast(x, DType::Int64)?, options.into().num_classes)
}

fn one_hot_rows(labels: Tensor, num_classes: Option<usize>) -> Result<NDArray> {
    let numbers = labels.to_vec::<i64>()?;
    let count = num_classes.unwrap_or_else(|| numbers.iter().max().map_or(0, |&highest| highest.max(0) as usize + 1));
    if let Some(label) = numbers.iter().find(|&&label| label < 0 || label as usize >= count) {
        bail!("to_categorical: the label {label} is not among {count} classes");
    }
    let is_column = labels.rank() > Some(1) && labels.shape().get(-1) == Some(1);
    let labels = if is_column { tf::squeeze(labels, -1)? } else { labels };
    tf::cast(tf::one_hot(labels, count, ()), crate::backend::floatx())?.numpy()
}

named_enum! {
    /// An end of a sequence.
    Side "side" {
        /// The start.
        Pre = "pre",
        /// The end.
        Post = "post",
    }
}

options! {
    /// The options of [`pad_sequences`].
    PadSequences {
        /// By default the longest sequence's length.
        maxlen: usize as some = None,
        /// By default `int32`.
        dtype: DType = DType::Int32,
        /// Where a short sequence is filled; by default at the start.
        padding: Side as into = Side::Pre,
        /// Where a long sequence is cut; by default at the start.
        truncating: Side as into = Side::Pre,
        /// What to fill with; by default 0.
        value: f64 = 0.0,
    }
    from usize => maxlen
}

/// Sequences of numbers, or of equal arrays, filled or cut to one length and stacked.
///
/// ```
/// let rows = ferroflow::keras::utils::pad_sequences([vec![1], vec![2, 3, 4]], 2)?;
/// assert_eq!(rows.to_vec::<i32>()?, [0, 1, 3, 4]);
/// # ferroflow::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If there is no sequence, one is a scalar, or their steps differ in shape.
pub fn pad_sequences(
    sequences: impl IntoIterator<Item = impl IntoTensor>,
    options: impl Into<PadSequences>,
) -> Result<NDArray> {
    let sequences = sequences.into_iter().map(IntoTensor::into_tensor).collect::<Result<Vec<_>>>()?;
    options.into().apply(&sequences).map_err(|error| error.context("pad_sequences"))
}

impl PadSequences {
    fn apply(&self, sequences: &[Tensor]) -> Result<NDArray> {
        self.padding.check().and(self.truncating.check())?;
        let lengths = sequences.iter().map(|sequence| sequence.shape().dim(0)).collect::<Result<Vec<_>>>()?;
        let Some((&longest, sample)) = lengths.iter().zip(sequences).max_by_key(|(length, _)| **length) else {
            bail!("there are no sequences");
        };
        let (maxlen, step) = (self.maxlen.unwrap_or(longest), &sample.shape().dims()?[1..]);
        let blank = tf::fill([&[maxlen], step].concat(), tf::cast(self.value, self.dtype))?;
        let row = |(sequence, &length): (&Tensor, &usize)| {
            let kept = length.min(maxlen);
            if kept == 0 {
                return Ok(blank.clone());
            }
            let start = if self.truncating == Side::Pre { length - kept } else { 0 };
            let steps = tf::cast(sequence.slice(s![start..start + kept]), self.dtype)?;
            let filling = blank.slice(s![kept..])?;
            tf::concat(if self.padding == Side::Pre { [filling, steps] } else { [steps, filling] }, 0)
        };
        tf::stack(sequences.iter().zip(&lengths).map(row).collect::<Result<Vec<_>>>()?, 0)?.numpy()
    }
}
