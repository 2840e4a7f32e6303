//! Running a function over the rows of tensors, with a state carried from each to the next.

use super::repeat;
use crate::dispatch::copies::OpCopy;
use crate::{ConcreteFunction, Result, Tensor, TensorArray, Tensors, bail, ensure, executing_eagerly, s};

/// Up to this many rows are traced one by one, which lets the passes and the gradient see all of their ops.
const MOST_UNROLLED: usize = 256;

/// From the carried state and one row of each sequence to the new state and that row's outputs.
type Advance<'a> = &'a dyn Fn(&[Tensor], &[Tensor]) -> Result<(Vec<Tensor>, Vec<Tensor>)>;

/// Returns the last state, and each output stacked over the rows.
///
/// # Errors
/// If the sequences differ in length, or `advance` fails.
pub fn sweep(advance: Advance, carried: Vec<Tensor>, sequences: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let Some(first) = sequences.first() else { bail!("there is no sequence to go over") };
    for sequence in sequences {
        let shape = sequence.shape();
        let agrees = |pair: (usize, usize)| pair.0 == pair.1;
        let fits = sequence.rank() != Some(0) && shape.get(0).zip(first.shape().get(0)).is_none_or(agrees);
        ensure!(fits, "the sequences must have one count of rows, not shapes {} and {shape}", first.shape());
    }
    match sequences.iter().map(|sequence| sequence.shape().get(0)).min().flatten() {
        Some(len) if len > 0 && (len <= MOST_UNROLLED || executing_eagerly()) => {
            unrolled(advance, carried, sequences, len)
        }
        _ => looped(advance, carried, sequences),
    }
}

fn unrolled(
    advance: Advance,
    mut carried: Vec<Tensor>,
    sequences: &[Tensor],
    len: usize,
) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let rows = sequences.iter().map(|sequence| crate::unstack(sequence, 0)).collect::<Result<Vec<_>>>()?;
    let mut outputs: Vec<Vec<Tensor>> = Vec::with_capacity(len);
    for index in 0..len {
        let made;
        let row: Vec<_> = rows.iter().map(|rows| rows[index].clone()).collect();
        (carried, made) = OpCopy::current().in_round(index).during(|| advance(&carried, &row))?;
        ensure!(outputs.first().is_none_or(|first| first.len() == made.len()), "each row must give as many outputs");
        outputs.push(made);
    }
    let stacked = (0..outputs[0].len()).map(|output| crate::stack(outputs.iter().map(|made| &made[output]), 0));
    Ok((carried, stacked.collect::<Result<_>>()?))
}

fn looped(advance: Advance, carried: Vec<Tensor>, sequences: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let len = crate::shape(&sequences[0], ())?.slice(s![0])?;
    let inputs = sequences.iter().map(TensorArray::from_tensor).collect::<Result<Vec<_>>>()?;
    let rows = |index: &Tensor| inputs.iter().map(|input| input.read(index)).collect::<Result<Vec<_>>>();
    let zero = crate::constant(0)?;
    // The outputs' dtypes are needed before the loop, and a trace finds them without running anything.
    let sample = |index: Tensors| Ok(advance(&carried, &rows(&index[0])?)?.1.into());
    let samples = ConcreteFunction::trace_like("row", &zero.clone().into(), &sample)?.outputs();
    let collector = |sample: &Tensor| {
        TensorArray::new(sample.dtype(), &len, crate::TensorArrayOptions::new().element_shape(sample.shape()))
    };
    let collectors = samples.iter().map(collector).collect::<Result<Vec<_>>>()?;

    type State = (Tensor, Vec<Tensor>, Vec<TensorArray>);
    let body = |state: Tensors| {
        let (index, carried, collectors): State = state.unpack()?;
        let (carried, made) = advance(&carried, &rows(&index)?)?;
        let written = collectors.iter().zip(made).map(|(collector, made)| collector.write(&index, made));
        crate::IntoTensors::into_tensors((&index + 1, carried, written.collect::<Vec<_>>()))
    };
    let initial = crate::IntoTensors::into_tensors((zero, carried.clone(), collectors))?;
    let (_, carried, collectors): State = repeat(&|state| state[0].less(&len), &body, initial)?.unpack()?;
    Ok((carried, collectors.iter().map(TensorArray::stack).collect::<Result<_>>()?))
}
