//! Ragged tensors packed into variants, which is how loops and lists carry them.

use std::sync::Arc;

use ferroflow_core::internal::ops::{rows, stacked};

use super::ops::{nested_splits, row_count, splits_of};
use crate::prelude::*;

/// One ragged tensor, which is dense if it has no splits.
struct Packed {
    /// The row lengths of each ragged axis, outermost first.
    lengths: Vec<Vec<usize>>,
    values: Tensor,
}

pub(super) fn ops() -> Vec<OpDef> {
    const DTYPES: &str = "Tvalues in data; Tsplits in index = int64";
    vec![
        OpDef::new(
            "RaggedTensorToVariant",
            "(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues) -> (encoded_ragged: variant)",
        )
        .attrs(DTYPES)
        .attrs("batched_input: bool; RAGGED_RANK: int = 0")
        .shape(|args| {
            let [rows] = match (args.flag("batched_input"), args.inputs.len()) {
                (false, _) => return Ok(TensorShape::scalar()),
                (true, 1) => [args.at_least(0, 1)?[0]],
                (true, _) => [row_count(args.ranked::<1>(0)?[0])?],
            };
            Ok([rows].into())
        })
        .kernel(pack)
        .gradients(|forward, grads| {
            let (values, splits) = forward.inputs().split_last().expect("the schema has values");
            let outer = splits.first().cloned().map_or_else(|| 0i64.into_tensor(), Ok);
            let call = op("RaggedTensorToVariantGradient").input(&grads[0]).input(outer).input(tf::shape(values, ()));
            let mut gradients = vec![Gradient::NONE; splits.len()];
            gradients.push(call.attr("Tvalues", values.dtype()).output()?.into());
            Ok(gradients)
        }),
        OpDef::new(
            "RaggedTensorFromVariant",
            "(encoded_ragged: variant)
                -> (output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues)",
        )
        .attrs(DTYPES)
        .attrs("input_ragged_rank: int")
        .shape(|args| {
            let mut shapes = vec![TensorShape::of_rank(1); args.int("output_ragged_rank") as usize];
            shapes.push(TensorShape::unknown());
            Ok(shapes)
        })
        .composed(unpack)
        .gradients(|forward, grads| {
            let splits = &forward.outputs()[..grads.len() - 1];
            let rank = forward.input(0).rank().unwrap_or(splits.len().min(1));
            ensure!(rank <= 1, "only a scalar or a vector of ragged tensors has a gradient");
            let call = op("RaggedTensorToVariant").inputs(splits).input(&grads[splits.len()]);
            Ok(vec![call.attr("batched_input", rank == 1).output()?.into()])
        }),
        OpDef::new(
            "RaggedTensorToVariantGradient",
            "(encoded_ragged_grad: variant, row_splits: Tsplits, dense_values_shape: int32)
                -> (dense_values_grad: Tvalues)",
        )
        .attrs(DTYPES)
        .shape(|args| args.shape_input(2))
        .composed(gather_gradients)
        .gradient(0, |forward, grad| {
            let splits = Some(forward.input(1)).filter(|splits| splits.rank() != Some(0));
            let call = op("RaggedTensorToVariant").inputs(splits).input(grad);
            call.attr("batched_input", forward.input(0).rank() != Some(0)).output()
        }),
    ]
}

fn pack(call: &mut Call) -> Result<Tensor> {
    let (values, splits) = call.inputs.split_last().expect("the schema has values");
    ensure!(splits.is_empty() || values.rank() > Some(0), "the values of a ragged tensor cannot be a scalar");
    let levels = if splits.is_empty() { Vec::new() } else { nested_splits(splits, values)? };
    let lengths = |bounds: &[usize]| bounds.windows(2).map(|span| span[1] - span[0]).collect();
    let variant = |packed: Packed| Tensor::from_object(DType::Variant, Arc::new(packed));
    let &[count] = call.output_dims(0) else {
        return Ok(variant(Packed {
            lengths: levels.iter().map(|level| lengths(level)).collect(),
            values: values.clone(),
        }));
    };
    let inner = &values.dims()[1..];
    let row = |row: usize| {
        let mut span = row..row + 1;
        let mut own = Vec::new();
        for level in &levels {
            own.push(lengths(&level[span.start..=span.end]));
            span = level[span.start]..level[span.end];
        }
        let dims = if levels.is_empty() { inner.into() } else { stacked(span.len(), inner) };
        let values = values.view(span.start * dim::product(inner), &dims);
        variant(Packed { lengths: own.into_iter().skip(1).collect(), values })
    };
    let mut packed = rows::with_capacity(count)?;
    packed.extend((0..count).map(row));
    Ok(Tensor::from_variants(packed, &[count]))
}

fn opened<'a>(call: &Call, variant: &'a Tensor) -> Result<&'a Packed> {
    let dtype = call.dtype("Tvalues");
    let packed = variant.object::<Packed>().filter(|packed| packed.values.dtype() == dtype);
    packed.ok_or_else(|| error!(InvalidArgument, "the variant is not a ragged tensor of {dtype}"))
}

/// The size of a row that got no gradient is taken from the splits.
fn gather_gradients(call: &mut Call) -> Result<Tensor> {
    let variants = call.input(0).variants();
    if variants.iter().all(Tensor::is_zero_variant) {
        return call.zeros(0);
    }
    let splits = call.input(1).ints();
    let width = dim::product(call.output_dims(0).get(1..).unwrap_or_default());
    let flat = |(row, variant): (usize, &Tensor)| {
        if !variant.is_zero_variant() {
            return tf::reshape(&opened(call, variant)?.values, [-1]);
        }
        let len = splits.get(row..row + 2).map_or(1, |span| span[1].abs_diff(span[0]) as usize);
        Tensor::zeros(call.specs[0].dtype, &[dim::mul(len, width)])
    };
    tf::reshape(tf::concat(variants.iter().enumerate().map(flat), 0), call.input(2))
}

fn unpack(call: &mut Call) -> Result<Vec<Tensor>> {
    let elements = call.input(0).variants().iter().map(|variant| opened(call, variant)).collect::<Result<Vec<_>>>()?;
    let batch = call.input(0).dims();
    let outputs = call.specs.len() - 1;
    // A vector of dense tensors may also stack into a dense tensor.
    let is_dense = outputs == 0 && batch.len() == 1;
    let rank = outputs.checked_sub(batch.len()).or(is_dense.then_some(0));
    let Some(rank) = rank.filter(|&rank| [-1, rank as i64].contains(&call.int("input_ragged_rank"))) else {
        bail!("output_ragged_rank must be input_ragged_rank plus the rank of the variants")
    };
    ensure!(elements.iter().all(|element| element.lengths.len() == rank), "the elements must have ragged rank {rank}");
    let parts = elements.iter().map(|element| &element.values);
    let values = match &elements[..] {
        [] => Tensor::zeros(call.dtype("Tvalues"), &[0])?,
        [lone] if batch.is_empty() => lone.values.clone(),
        _ if is_dense => return Ok(vec![tf::stack(parts, 0)?]),
        _ => tf::concat(parts, 0)?,
    };
    let mut levels = Vec::new();
    for axis in 1..batch.len() {
        let mut uniform = rows::with_capacity(dim::product(&batch[..axis]))?;
        uniform.resize(dim::product(&batch[..axis]), batch[axis]);
        levels.push(uniform);
    }
    if !batch.is_empty() && !is_dense {
        let rows = |element: &&Packed| {
            element.lengths.first().map_or_else(|| element.values.shape().dim(0), |outer| Ok(outer.len()))
        };
        levels.push(elements.iter().map(rows).collect::<Result<_>>()?);
    }
    levels.extend((0..rank).map(|axis| elements.iter().flat_map(|element| &element.lengths[axis]).copied().collect()));
    levels.into_iter().map(|lengths| splits_of(lengths, call.dtype("Tsplits"))).chain([Ok(values)]).collect()
}
