//! The compiler's steps, and whole functions.

use ferroflow::nn;

use crate::support::*;

#[test]
fn convolutions_with_the_work_around_them() -> Result<()> {
    check(3, |rng| {
        let channels = 1 + size(rng, 15);
        let (filter, pointwise) = (floats(rng, &[3, 3, channels, 1]), floats(rng, &[1, 1, channels, channels]));
        let (row, wide) = (floats(rng, &[channels]), floats(rng, &[3, 3, 5, channels]));
        let block = tf::function(|x: Tensor| {
            let y = nn::swish(nn::depthwise_conv2d(&x, &filter, 2, "SAME", ()) * &row)?;
            let gate = tf::sigmoid(tf::reduce_mean(&y, tf::Reduce::from([1, 2]).keepdims(true)))?;
            let z = (nn::relu(nn::conv2d(&y * gate, &pointwise, 1, "SAME", ()) + &row)? - &y).eval()?;
            let spread = nn::conv2d_transpose(&z, &wide, [2, 13, 9, 5], 2, "SAME", ())?;
            Ok((nn::leaky_relu(&spread, ())?, nn::gelu(z, true)?))
        });
        let x = floats(rng, &[2, 13, 9, channels]);
        compare("a block", SUMS, || block.call(&x))
    })
}

#[test]
fn one_plan_serves_changing_sizes_and_weights() -> Result<()> {
    check(1, |rng| {
        let (kernel, bias) = (Variable::new(floats(rng, &[700, 6]))?, floats(rng, &[6]));
        let dense = tf::function(|x: Tensor| tf::tanh(x.matmul(&kernel * 0.1)? + &bias));
        for rows in [3, 8, 1, 50] {
            let x = floats(rng, &[rows, 700]);
            compare("a dense layer", SUMS, || dense.call(&x))?;
            on_gpu(|| kernel.assign_add(floats(rng, &[700, 6])))?;
        }
        Ok(())
    })
}

#[test]
fn updates_leave_values_that_were_read_alone() -> Result<()> {
    check(1, |rng| {
        let (first, ids, rows) = (floats(rng, &[6, 8]), indices(rng, &[9], 6), floats(rng, &[9, 8]));
        compare("an update", SUMS, || {
            let total = Variable::new(&first)?;
            let update = tf::function(|rows: Tensor| {
                let before = total.read_value()?;
                total.assign_sub(tf::tanh(&before)? * tf::math::unsorted_segment_sum(rows, &ids, 6) * 0.5)?;
                tf::reduce_sum(&total, ())
            });
            let mut seen = Vec::new();
            for round in 0..4 {
                seen.push(update.call(&rows)?);
                seen.extend((round % 2 == 1).then(|| total.read_value()).transpose()?);
            }
            Ok(seen)
        })
    })
}

#[test]
fn a_loop_asks_the_gpu_only_for_its_condition() -> Result<()> {
    check(1, |rng| {
        let halve = tf::function(|x: Tensor| {
            tf::while_loop(|x: &Tensor| tf::greater(tf::reduce_max(x, ()), 1), |x: Tensor| (x * 0.5).eval(), x)
        });
        let x = (tf::abs(floats(rng, &[40]))? * 6).eval()?;
        let (got, profile) = tf::profiler::profile(|| on_gpu(|| halve.call(&x)));
        assert_agree("a loop", &got?, &on_cpu(|| halve.call(&x))?, EXACT);
        assert_eq!(profile.trips().len(), 4, "{profile}");
        Ok(())
    })
}
