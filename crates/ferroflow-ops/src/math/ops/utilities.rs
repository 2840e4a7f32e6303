//! Small ops that belong to no larger family.

use ferroflow_core::internal::ops::cast;

use crate::prelude::*;
use crate::spelled::spelled;

pub(super) fn ops() -> Vec<OpDef> {
    let cross = OpDef::new("Cross", "(a: T, b: T) -> (product: T)").attrs("T in real").shape(|args| {
        let shape = args.same_shape(0..2)?;
        ensure!(
            shape.rank() != Some(0) && shape.get(-1).is_none_or(|size| size == 3),
            "the last axis must have size 3"
        );
        Ok(shape)
    });
    let norm = OpDef::new("EuclideanNorm", "(input: T, reduction_indices: Tidx) -> (output: T)")
        .attrs("T in floats | complex; Tidx in index = int32; keep_dims: bool = false");
    let without_gradients = [
        OpDef::new("Fingerprint", "(data: T, method: string) -> (fingerprint: uint8)")
            .attrs("T in data")
            .shape(|args| Ok([args.ranked::<0>(1).map(|[]| args.at_least(0, 1))??[0], 8]))
            .kernel(fingerprint),
        OpDef::new(
            "BoostedTreesBucketize",
            "(float_values: num_features * float32, bucket_boundaries: num_features * float32)
                -> (buckets: num_features * int32)",
        )
        .shape(|args| {
            let features = 0..args.inputs.len() / 2;
            Ok(features.map(|index| args.ranked::<1>(index).map(TensorShape::from)).collect::<Result<Vec<_>>>()?)
        })
        .kernel(|call| {
            let (features, boundaries) = call.inputs.split_at(call.inputs.len() / 2);
            features.iter().zip(boundaries).map(bucketize).collect::<Result<Vec<_>>>()
        }),
        OpDef::new("HistogramFixedWidth", "(values: T, value_range: T, nbins: int32) -> (out: dtype)")
            .attrs("T in index | float32 | float64; dtype in index = int32")
            .shape(|args| {
                args.input(1).shape().merge_with(&[2].into())?;
                ensure!(args.size(2)? > 0, "nbins must be positive");
                Ok([args.size(2)?])
            })
            .kernel(histogram),
        OpDef::new("UnravelIndex", "(indices: Tidx, dims: Tidx) -> (output: Tidx)")
            .attrs("Tidx in index = int32")
            .shape(|args| Ok(TensorShape::from(args.ranked::<1>(1)?).concatenate(args.input(0).shape())))
            .kernel(unravel),
        OpDef::new("ToBool", "(input: T) -> (output: bool)").attrs("T in data").shape(|_| Ok(())).composed(|call| {
            let input = call.input(0);
            if input.dims().is_empty() {
                math::not_equal(input, tf::zeros_like(input))
            } else {
                (input.count() > 0).into_tensor()
            }
        }),
        OpDef::new("Empty", "(shape: int32) -> (output: dtype)")
            .attrs("dtype in data; init: bool = false")
            .shape(|args| args.shape_input(0))
            .kernel(|call| call.zeros(0)),
        // It stands in a branch for a value that only another branch computes.
        OpDef::new("FakeParam", "() -> (output: dtype)")
            .attrs("dtype in data; shape: shape")
            .shape(|args| {
                Ok(args.shape_attr("shape").raw().iter().map(|&size| dim::known(size).unwrap_or(0)).collect::<Dims>())
            })
            .kernel(|call| call.zeros(0)),
        OpDef::new("Timestamp", "() -> (ts: float64)").shape(|_| Ok(())).reads_state().kernel(|_| {
            let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
            since_epoch.as_secs_f64().into_tensor_like(DType::Float64)
        }),
    ];
    let mut ops = Vec::from(without_gradients.map(OpDef::not_differentiable));
    ops.extend([
        spelled(cross, &[0, 1], |_, inputs| {
            let turned = |index: usize, steps: i32| op("Roll").input(&inputs[index]).input(-steps).input(-1).output();
            (turned(0, 1)? * turned(1, 2) - turned(0, 2)? * turned(1, 1)).eval()
        }),
        spelled(norm, &[0], |call, inputs| {
            math::sqrt(op("Sum").input(&inputs[0] * math::conj(&inputs[0])).input(&inputs[1]).attrs_of(call).output())
        }),
        OpDef::new("Print", "(input: T, data: U) -> (output: T)")
            .attrs("U: types; message: string = ''; first_n: int = -1; summarize: int = 3")
            .shape_of_input(0)
            .composed(print)
            .writes_state()
            .gradient(0, |_, grad| Ok(grad.clone())),
        on_rows("InplaceUpdate", "TensorScatterUpdate"),
        on_rows("InplaceAdd", "TensorScatterAdd"),
        on_rows("InplaceSub", "TensorScatterSub"),
    ]);
    ops
}

/// Calls are not counted, so any `first_n` but zero prints in all of them.
fn print(call: &mut Call) -> Result<Tensor> {
    if call.int("first_n") != 0 {
        let data = &call.inputs[1..];
        let format = op("StringFormat").inputs(data).attr("template", "%s".repeat(data.len()));
        let values = format.attr("summarize", call.int("summarize")).output();
        let line = math::add(tf::ByteString::from(call.raw_text("message")), values);
        op("PrintV2").input(line).run()?;
    }
    Ok(call.input(0).clone())
}

/// Tensors are values here, so only the output shows the change. Row numbers wrap around.
fn on_rows(name: &'static str, scatter: &'static str) -> OpDef {
    OpDef::new(name, "(x: T, i: int32, v: T) -> (y: T)").attrs("T in data").shape_of_input(0).composed(move |call| {
        let rows = math::floormod(call.input(1), call.input(0).shape().dim(0)?);
        op(scatter).input(call.input(0)).input(tf::expand_dims(rows, -1)).input(call.input(2)).output()
    })
}

/// A row of several strings is hashed by way of the fingerprints of each.
fn fingerprint(call: &mut Call) -> Result<Tensor> {
    ensure!(call.input(1).strings()[0] == "farmhash64", "the only method is farmhash64");
    let data = call.input(0);
    let hash = |bytes: &[u8]| farmhash::fingerprint64(bytes).to_le_bytes();
    let of_strings: Vec<u8> = data.strings().iter().flat_map(|text| hash(text)).collect();
    let mut output = call.allocate(0)?;
    let bytes = if data.dtype() == DType::String { &of_strings } else { data.bytes() };
    let width = bytes.len() / data.dims()[0];
    let is_hashed = data.dtype() == DType::String && width == 8;
    for (index, fingerprint) in output.bytes_mut().chunks_mut(8).enumerate() {
        let row = &bytes[index * width..][..width];
        if is_hashed { fingerprint.copy_from_slice(row) } else { fingerprint.copy_from_slice(&hash(row)) }
    }
    Ok(output)
}

/// The first boundary that is not below each value, or else the last.
fn bucketize((values, boundaries): (&Tensor, &Tensor)) -> Result<Tensor> {
    let bounds = boundaries.data::<f32>();
    let bucket = |value: &f32| bounds.partition_point(|bound| bound < value).min(bounds.len().saturating_sub(1)) as i32;
    Tensor::from_vec(values.data().iter().map(bucket).collect(), values.dims())
}

fn histogram(call: &mut Call) -> Result<Tensor> {
    let range = cast(call.input(1), DType::Float64)?;
    let [low, high] = [0, 1].map(|end| range.data::<f64>()[end]);
    ensure!(low < high, "value_range must rise, not go from {low} to {high}");
    let mut counts = Tensor::zeros(DType::Int64, call.output_dims(0))?;
    let bins = counts.count();
    let step = (high - low) / bins as f64;
    for value in cast(call.input(0), DType::Float64)?.data::<f64>() {
        ensure!(!value.is_nan(), "a histogram cannot count NaN");
        counts.data_mut::<i64>()[(((value - low) / step) as usize).min(bins - 1)] += 1;
    }
    cast(&counts, call.specs[0].dtype)
}

fn unravel(call: &mut Call) -> Result<Tensor> {
    let sizes = call.input(1).ints();
    ensure!(sizes.iter().all(|&size| size > 0), "dims must be positive, not {sizes:?}");
    let mut rest = call.input(0).ints();
    ensure!(rest.iter().all(|&index| index >= 0), "an index is negative");
    let mut coordinates = Tensor::allocate(DType::Int64, call.output_dims(0))?;
    for (row, size) in coordinates.data_mut::<i64>().chunks_mut(rest.len()).zip(&sizes).rev() {
        for (coordinate, index) in row.iter_mut().zip(&mut rest) {
            *coordinate = *index % size;
            *index /= size;
        }
    }
    ensure!(rest.iter().all(|&index| index == 0), "an index is out of range for shape {sizes:?}");
    cast(&coordinates, call.specs[0].dtype)
}
