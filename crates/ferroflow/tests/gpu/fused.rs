//! Norms, attention, recurrences and Adam.

use crate::support::*;

#[test]
fn layer_and_rms_norms() -> Result<()> {
    check(4, |rng| {
        let (most_rows, most_width) = pick(rng, &[(9, 700), (5000, 24)]);
        let dims = [size(rng, most_rows), 1 + size(rng, most_width) + pick(rng, &[2, 3])];
        let inputs = [floats(rng, &dims), floats(rng, &dims[1..]), floats(rng, &dims[1..])];
        compare_with_gradients("FusedLayerNorm", &inputs, |x| {
            op("FusedLayerNorm").inputs(x).attr("epsilon", 1e-3).output()
        })?;
        compare_with_gradients("FusedRMSNorm", &inputs[..2], |x| {
            op("FusedRMSNorm").inputs(x).attr("epsilon", 1e-3).output()
        })
    })
}

#[test]
fn batch_and_group_norms() -> Result<()> {
    check(6, |rng| {
        let dims = [rng.usize(2..5), pick(rng, &[3, 90, 3000]), 2 * size(rng, 20)];
        // A mean far from zero would spoil a variance from plain squares.
        let inputs = [(floats(rng, &dims) + 10).eval()?, floats(rng, &dims[2..]), floats(rng, &dims[2..])];
        let (groups, across_batch) = if dims[1] == 3 && rng.bool() { (2, false) } else { (dims[2], true) };
        compare_with_gradients("FusedGroupNorm", &inputs, |x| {
            op("FusedGroupNorm")
                .inputs(x)
                .attr("epsilon", 1e-3)
                .attr("groups", groups)
                .attr("across_batch", across_batch)
                .outputs()
        })
    })
}

#[test]
fn attention_with_masks_groups_and_dropout() -> Result<()> {
    check(6, |rng| {
        let [batch, groups, sharers] = [(); 3].map(|()| rng.usize(1..=2));
        let ([queries, keys], [key_width, value_width]) =
            ([(); 2].map(|()| size(rng, 90)), [(); 2].map(|()| size(rng, 16)));
        let heads = groups * sharers;
        let operands =
            [[batch, queries, heads, key_width], [batch, keys, groups, key_width], [batch, keys, groups, value_width]];
        let operands = operands.map(|dims| floats(rng, &dims));
        let mask = if rng.bool() { flags(rng, &[batch, 1, queries, keys]) } else { none(DType::Bool) };
        let bias = if rng.bool() { floats(rng, &[1, heads, 1, keys]) } else { none(tf::float32) };
        let seeds = rng.bool().then(|| indices(rng, &[batch, heads, queries], 1 << 30));
        let [causal, zeroes_masked] = [rng.bool(), rng.bool()];
        compare_with_gradients("FusedAttention", &operands, |x| {
            let call = op("FusedAttention").inputs(x).inputs([&mask, &bias]).inputs(&seeds).attr("scale", 0.7);
            let call = call.attr("causal", causal).attr("zeroes_masked", zeroes_masked);
            call.attr("dropout", if seeds.is_some() { 0.3 } else { 0.0 }).outputs().map(|both| both[0].clone())
        })
    })
}

#[test]
fn recurrences_in_both_directions() -> Result<()> {
    check(8, |rng| {
        let (name, gates, reset_after) = pick(
            rng,
            &[
                ("FusedLSTM", 4, true),
                ("FusedLSTM", 4, true),
                ("FusedGRU", 3, true),
                ("FusedGRU", 3, true),
                ("FusedGRU", 3, false),
            ],
        );
        let (steps, batch, units) = (rng.usize(1..6), pick(rng, &[1, 5, 131]), size(rng, 14));
        let [time_major, reverse, zeroes_masked] = [(); 3].map(|()| rng.bool());
        let leading = if time_major { [steps, batch] } else { [batch, steps] };
        let mask = if rng.bool() { flags(rng, &leading) } else { none(DType::Bool) };
        let dropout = if rng.bool() { floats(rng, &[batch, units]) } else { none(tf::float32) };
        let last = if gates == 4 { floats(rng, &[batch, units]) } else { floats(rng, &[gates * units]) };
        let inputs = [
            floats(rng, &[leading[0], leading[1], gates * units]),
            floats(rng, &[units, gates * units]),
            floats(rng, &[batch, units]),
            last,
        ];
        compare_with_gradients(name, &inputs, |x| {
            let call = op(name).inputs([&x[0], &x[1], &mask, &dropout, &x[2], &x[3]]).attr("time_major", time_major);
            let call = call.attr("reverse", reverse).attr("zeroes_masked", zeroes_masked);
            let outputs = if gates == 3 { call.attr("reset_after", reset_after) } else { call }.outputs()?;
            // The last states have gradients too.
            let states = (&outputs[1] + &outputs[outputs.len() - 2]).eval()?;
            (&outputs[0] + tf::expand_dims(states, i32::from(!time_major))).eval()
        })
    })
}

#[test]
fn adam_on_whole_gradients_and_on_rows() -> Result<()> {
    check(4, |rng| {
        let (dims, count) = ([size(rng, 30), size(rng, 9)], pick(rng, &[2, 300]));
        let [weights, whole] = [floats(rng, &dims), floats(rng, &dims)];
        let (ids, rows) = (indices(rng, &[count], dims[0]), floats(rng, &[count, dims[1]]));
        compare("FusedAdam", SUMS, || {
            let variables = [
                Variable::new(&weights)?,
                Variable::new(tf::zeros_like(&weights))?,
                Variable::new(tf::zeros_like(&weights))?,
            ];
            let adam = |name| {
                let call = op(name).inputs(variables.iter().map(Variable::handle));
                call.attr("momentum_rate", 0.1).attr("velocity_rate", 0.01).attr("epsilon", 1e-7)
            };
            adam("FusedSparseAdam").inputs([&ids, &rows]).input(0.1f32).run()?;
            adam("FusedAdam").input(&whole).input(tf::reduce_max(&whole, ())).run()?;
            variables.iter().map(Variable::read_value).collect::<Result<Vec<_>>>()
        })
    })
}

#[test]
fn products_with_quantized_weights() -> Result<()> {
    check(16, |rng| {
        let (k, n, transpose_b) = (size(rng, 40), size(rng, 40), rng.bool());
        let (dtype, packs_int4) =
            pick(rng, &[(tf::bfloat16, false), (tf::float16, false), (tf::int8, false), (tf::int8, true)]);
        let (group_size, [lines, len]) = (pick(rng, &[k, 6]), if transpose_b { [n, k] } else { [k, n] });
        let codes = floats(rng, &[lines, if packs_int4 { len.div_ceil(2) } else { len }]);
        let codes = on_cpu(|| tf::cast(&codes * if dtype == tf::int8 { 127.0 } else { 1e-4 }, dtype))?;
        let grids = [k.div_ceil(group_size) * n];
        let (scales, zero_points) = ((floats(rng, &grids) * 1e4).eval()?, (floats(rng, &grids) * 8).eval()?);
        let zero_points =
            if dtype == tf::int8 && rng.bool() { on_cpu(|| tf::cast(zero_points, tf::int8))? } else { none(tf::int8) };
        let (rounding, x) = (pick(rng, &["none", "symmetric", "asymmetric"]), floats(rng, &[3, 2, k]));
        compare_with_gradients("FusedQuantizedMatMul", &[x], |x| {
            let call = op("FusedQuantizedMatMul").inputs([&x[0], &codes, &scales, &zero_points]).attr("columns", n);
            let call =
                call.attr("transpose_b", transpose_b).attr("packs_int4", packs_int4).attr("group_size", group_size);
            call.attr("input_rounding", rounding).output()
        })
    })
}
