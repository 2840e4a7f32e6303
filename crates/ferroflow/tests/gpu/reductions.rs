//! Reductions, softmaxes and products of matrices. `ferroflow-gpu` tests each tile of the products.

use crate::support::*;

#[test]
fn reductions_along_any_axes() -> Result<()> {
    check(10, |rng| {
        let mut dims = shape(rng, 3, 9);
        dims[rng.usize(..3)] *= pick(rng, &[1, 30, 2500]);
        let axes =
            Vec::from_iter((0..3).filter(|_| rng.bool()).chain([0]).collect::<std::collections::BTreeSet<i32>>());
        let (x, axis) = (floats(rng, &dims), rng.i64(0..3));
        let reduce = |name, x: &Tensor| op(name).input(x).input(&axes[..]).output();
        compare("Sum", Tolerance::OfLargest(1e-4), || Ok(vec![reduce("Sum", &x)?, reduce("Mean", &x)?]))?;
        compare("Prod", Tolerance::OfLargest(1e-3), || reduce("Prod", &(&x * 0.001 + 1).eval()?))?;
        compare("extremes", EXACT, || {
            let with_ties = tf::round(&x * 20)?;
            let with_nan = tf::where_(tf::greater(&x, 0.999), f32::NAN, &with_ties)?;
            let is_high = tf::greater(&x, 0.9)?;
            let flags = [reduce("Any", &is_high)?, reduce("All", &tf::logical_not(&is_high)?)?];
            let places = [tf::argmax(&with_nan, axis)?, tf::argmin(&with_ties, axis)?];
            Ok([[reduce("Max", &with_nan)?, reduce("Min", &with_ties)?], flags, places].concat())
        })
    })
}

#[test]
fn softmaxes_and_their_losses() -> Result<()> {
    check(6, |rng| {
        let most = pick(rng, &[3, 40, 1500]);
        let dims = [size(rng, 70), size(rng, most)];
        let (logits, labels) = ((floats(rng, &dims) * 9).eval()?, indices(rng, &dims[..1], dims[1]));
        let weights = tf::abs(floats(rng, &dims))?;
        compare("Softmax", SUMS, || Ok(vec![tf::nn::softmax(&logits, ())?, tf::nn::log_softmax(&logits, ())?]))?;
        compare("sparse", SUMS, || op("SparseSoftmaxCrossEntropyWithLogits").inputs([&logits, &labels]).outputs())?;
        compare("dense", SUMS, || op("SoftmaxCrossEntropyWithLogits").inputs([&logits, &weights]).outputs())
    })
}

#[test]
fn products_of_broadcast_batches() -> Result<()> {
    check(4, |rng| {
        let ([m, n, k], flips) = ([(); 3].map(|()| size(rng, 40)), [rng.bool(), rng.bool()]);
        let stored = |batch: [usize; 2], matrix: [usize; 2], is_flipped: bool| {
            [batch[0], batch[1], matrix[usize::from(is_flipped)], matrix[usize::from(!is_flipped)]]
        };
        let factors = [floats(rng, &stored([3, 1], [m, k], flips[0])), floats(rng, &stored([1, 2], [k, n], flips[1]))];
        let multiply =
            |x: &[Tensor]| op("BatchMatMulV2").inputs(x).attr("adj_x", flips[0]).attr("adj_y", flips[1]).output();
        compare_with_gradients("BatchMatMulV2", &factors, multiply)?;
        let halves = [tf::cast(&factors[0], tf::float16)?, tf::cast(&factors[1], tf::float16)?];
        compare("float16", Tolerance::OfLargest(1e-3), || multiply(&halves))?;
        let operands = [floats(rng, &[2, m, 3, k]), floats(rng, &[k, n, 3])];
        compare("Einsum", SUMS, || tf::einsum("bmhk,knh->bhnm", &operands))
    })
}
