//! Ops on rows of tokens: n-grams, and trimming several segments to one budget.

use std::ops::Range;

use ferroflow_core::ByteString;

use super::rows;
use crate::prelude::*;
use crate::ragged::ops::splits_of;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "TFText>NgramsStringJoin",
            "(input_values: string, input_row_splits: RAGGED_RANK * Tsplits) \
             -> (output_values: string, output_row_splits: RAGGED_RANK * Tsplits)",
        )
        .attrs("width: int; axis: int; string_separator: string; RAGGED_RANK: int = 0; Tsplits in index = int64")
        .shape(ngram_shapes)
        .kernel(ngrams),
        OpDef::new(
            "TFText>RoundRobinTrim",
            "(max_sequence_length: int32, input_values: N * T, input_row_splits: N * Tsplits) \
             -> (values: N * T, row_splits: N * Tsplits)",
        )
        .attrs("Tsplits in index")
        .shape(|args| {
            let (values, splits) = segment_shapes(args)?;
            Ok([vec![TensorShape::of_rank(1); values.len()], splits].concat())
        })
        .composed(trim),
        OpDef::new(
            "TFText>RoundRobinGenerateMasks",
            "(max_sequence_length: int32, input_values: N * T, input_row_splits: N * Tsplits) -> (masks: N * bool)",
        )
        .attrs("Tsplits in index")
        .shape(|args| Ok(segment_shapes(args)?.0))
        .kernel(|call| Segment::all(call)?.iter().map(Segment::mask).collect::<Result<Vec<_>>>()),
    ]
}

fn ngram_width(op: &Op) -> Result<usize> {
    ensure!(op.int("axis") == -1, "n-grams are taken along the last axis, not {}", op.int("axis"));
    ensure!(op.int("width") > 0, "the width must be positive");
    Ok(op.int("width") as usize)
}

fn ngram_shapes(args: &Args) -> Inferred<Vec<TensorShape>> {
    let width = ngram_width(args)?;
    if args.inputs.len() > 1 {
        args.ranked::<1>(0)?;
        let splits = (1..args.inputs.len()).map(|index| Ok(args.ranked::<1>(index)?.into()));
        return std::iter::once(Ok(TensorShape::of_rank(1))).chain(splits).collect();
    }
    let mut dims = Dims::from(args.at_least(0, 1)?);
    let last = dims.len() - 1;
    dims[last] = dim::known(dims[last]).map_or(dim::UNKNOWN, |count| count.saturating_sub(width - 1));
    Ok(vec![dims.into_shape()])
}

fn ngrams(call: &mut Call) -> Result<Vec<Tensor>> {
    let width = ngram_width(call)?;
    let tokens: Vec<&[u8]> = call.input(0).strings().iter().map(AsRef::as_ref).collect();
    let join = |window: &[&[u8]]| ByteString::from(window.join(call.raw_text("string_separator")));
    let Some((splits, outer_splits)) = call.inputs[1..].split_last() else {
        let row_length = call.input(0).dims().last().copied().unwrap_or(1);
        let joined = tokens.chunks(row_length.max(1)).flat_map(|row| row.windows(width)).map(join);
        return Ok(vec![Tensor::from_vec(joined.collect(), call.output_dims(0))?]);
    };
    let rows = rows(splits, tokens.len())?;
    let joined: Vec<_> = rows.iter().flat_map(|row| tokens[row.clone()].windows(width)).map(join).collect();
    let splits = splits_of(rows.iter().map(|row| row.len().saturating_sub(width - 1)), splits.dtype())?;
    Ok([&[joined.into_tensor()?], outer_splits, &[splits]].concat())
}

/// The shapes of the segments' values and of their splits.
fn segment_shapes(args: &Args) -> Result<(Vec<TensorShape>, Vec<TensorShape>)> {
    args.ranked::<0>(0)?;
    let vectors = (1..args.inputs.len()).map(|index| Ok(args.ranked::<1>(index)?.into()));
    let mut values = vectors.collect::<Result<Vec<_>>>()?;
    let splits = values.split_off(values.len() / 2);
    Ok((values, splits))
}

struct Segment {
    rows: Vec<Range<usize>>,
    /// How many tokens each row keeps.
    kept: Vec<usize>,
}

impl Segment {
    fn all(call: &Call) -> Result<Vec<Self>> {
        let budget = call.input(0).data::<i32>()[0].max(0) as usize;
        let (values, splits) = call.inputs[1..].split_at(call.inputs.len() / 2);
        let whole = |(values, splits): (&Tensor, _)| Ok(Self { rows: rows(splits, values.count())?, kept: Vec::new() });
        let mut segments = values.iter().zip(splits).map(whole).collect::<Result<Vec<_>>>()?;
        let batch = segments.first().map_or(0, |segment| segment.rows.len());
        ensure!(
            segments.iter().all(|segment| segment.rows.len() == batch),
            "the segments differ in their number of rows"
        );
        for row in 0..batch {
            let lengths: Vec<usize> = segments.iter().map(|segment| segment.rows[row].len()).collect();
            segments.iter_mut().zip(deal(budget, &lengths)).for_each(|(segment, share)| segment.kept.push(share));
        }
        Ok(segments)
    }

    fn mask(&self) -> Result<Tensor> {
        let rows = self.rows.iter().zip(&self.kept);
        rows.flat_map(|(row, &kept)| (0..row.len()).map(move |index| index < kept)).collect::<Vec<_>>().into_tensor()
    }
}

/// Deals out the budget one token at a time, to each segment that has more.
fn deal(budget: usize, lengths: &[usize]) -> Vec<usize> {
    let rounds = 0..lengths.iter().copied().max().unwrap_or(0);
    let turns = rounds.flat_map(|round| (0..lengths.len()).filter(move |&segment| lengths[segment] > round));
    let mut shares = vec![0; lengths.len()];
    turns.take(budget).for_each(|segment| shares[segment] += 1);
    shares
}

fn trim(call: &mut Call) -> Result<Vec<Tensor>> {
    let segments = Segment::all(call)?;
    let dtype = call.dtype("Tsplits");
    let values =
        segments.iter().zip(&call.inputs[1..]).map(|(segment, values)| tf::boolean_mask(values, segment.mask()?, ()));
    values.chain(segments.iter().map(|segment| splits_of(segment.kept.iter().copied(), dtype))).collect()
}
