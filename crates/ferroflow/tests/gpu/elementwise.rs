//! Functions of single elements, moving elements, and random ones.

use crate::support::*;

const SPECIAL: [f32; 14] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 6.0, 21.0, 7.0, 1e30, -1e30, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

/// The special values, and others of every size from a millionth to 80.
fn spread(rng: &mut Rng, len: usize) -> Tensor {
    let ordinary =
        (SPECIAL.len()..len).map(|_| 10f32.powf(7.9 * rng.f32() - 6.0) * if rng.bool() { 1.0 } else { -1.0 });
    Tensor::from_vec(SPECIAL.into_iter().chain(ordinary).collect(), [len]).unwrap()
}

#[test]
fn unary_functions_are_as_exact_as_the_cpus() -> Result<()> {
    let names = "Abs Neg Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Tanh Sigmoid Erf Erfc Softplus Softsign Relu \
        Relu6 LeakyRelu Elu Selu Floor Ceil Round Sin Cos Tan IsFinite IsInf IsNan";
    check(1, |rng| {
        let x = spread(rng, 2001);
        names.split(' ').try_for_each(|name| compare(name, Tolerance::Each(2e-5), || op(name).input(&x).output()))?;
        let moderate = (floats(rng, &[400]) * 8).eval()?;
        compare_with_gradients("Gelu", &[moderate], |x| op("FusedGelu").input(&x[0]).output())
    })
}

#[test]
fn binary_functions_agree_on_all_pairs() -> Result<()> {
    let exact = "AddV2 Sub Mul Maximum Minimum Greater GreaterEqual Less LessEqual Equal NotEqual MulNoNan";
    let rounded = "RealDiv DivNoNan Xdivy Xlogy Xlog1py SquaredDifference Pow";
    let gradients = "ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad SigmoidGrad TanhGrad SqrtGrad \
        RsqrtGrad ReciprocalGrad";
    check(1, |rng| {
        let (column, row) = (tf::expand_dims(spread(rng, 37), 1)?, spread(rng, 40));
        exact.split(' ').try_for_each(|name| compare(name, EXACT, || op(name).inputs([&column, &row]).output()))?;
        rounded
            .split(' ')
            .try_for_each(|name| compare(name, Tolerance::Each(3e-5), || op(name).inputs([&column, &row]).output()))?;
        let pair = [floats(rng, &[99]), floats(rng, &[99])];
        gradients.split(' ').try_for_each(|name| compare(name, SUMS, || op(name).inputs(&pair).output()))
    })
}

#[test]
fn a_quotient_of_whole_numbers_is_whole() -> Result<()> {
    check(1, |_| {
        let numbers = on_cpu(|| tf::cast(tf::range((1, 300)), tf::float32))?;
        compare("RealDiv", EXACT, || (tf::expand_dims(&numbers, 1)? * &numbers / &numbers).eval())
    })
}

#[test]
fn casts_flags_and_choices() -> Result<()> {
    check(2, |rng| {
        let (x, len) = (spread(rng, 90), 90);
        let (first, second) = (flags(rng, &[len]), flags(rng, &[3, 1]));
        for dtype in [tf::float16, tf::bfloat16, DType::Bool] {
            compare("Cast", EXACT, || tf::cast(tf::cast(tf::negative(&x), dtype), tf::float32))?;
        }
        compare("Cast", EXACT, || tf::cast(tf::maximum(tf::cast(tf::negative(&x), tf::int32), -7), tf::float32))?;
        compare("logic", EXACT, || {
            let positive = tf::greater(&x, 0)?;
            tf::where_(
                tf::logical_or(tf::logical_not(&positive), tf::logical_and(&positive, &first)),
                &x,
                tf::cast(&second, tf::float32),
            )
        })?;
        compare("halves", EXACT, || tf::multiply(tf::cast(&x, tf::float16), tf::cast(&x, tf::float16)))?;
        let classes = indices(rng, &[5, 3], 9);
        compare("OneHot", EXACT, || {
            op("OneHot").input(&classes).input(7).input(2f32).input(-1f32).attr("axis", 1).output()
        })?;
        compare("fills", EXACT, || Ok(vec![tf::fill([3, 5], 2.5f32)?, tf::ones_like(&x)?, tf::add_n([&x, &x, &x])?]))
    })
}

#[test]
fn slices_joins_and_borders() -> Result<()> {
    check(5, |rng| {
        let dims = shape(rng, 3, 9);
        let (x, other, axis) = (floats(rng, &dims), floats(rng, &dims), rng.i64(0..3));
        let mut order = [0, 1, 2];
        rng.shuffle(&mut order);
        let borders = [(); 3].map(|()| [4 * rng.i32(0..2), rng.i32(0..3)]);
        compare_with_gradients("moves", &[x, other], |x| {
            let joined = tf::concat([x[0].clone(), x[1].clone()], axis)?;
            let halves = tf::split(tf::reverse(&joined, [2 - axis])?, 2, axis)?;
            let stacked = tf::stack([&halves[1], &halves[0]], axis)?;
            let padded = tf::pad(tf::transpose(&joined, order), borders, tf::Pad::new().constant_values(3))?;
            Ok(vec![tf::tile(padded.slice(s![..;-1, .., ..;2]), [1, 2, 1])?, stacked])
        })
    })
}

#[test]
fn a_seed_gives_the_cpus_values() -> Result<()> {
    check(3, |rng| {
        let (dims, key) = (shape(rng, 2, 70), tf::constant([rng.u64(..)])?);
        // The counter carries into its upper words.
        let counter = tf::constant([u64::MAX - rng.u64(..40), rng.u64(..)])?;
        for (name, tolerance) in [
            ("StatelessRandomUniformV2", EXACT),
            ("StatelessRandomNormalV2", SUMS),
            ("StatelessTruncatedNormalV2", SUMS),
        ] {
            compare(name, tolerance, || {
                op(name).input(tf::constant(&dims[..])).inputs([&key, &counter]).input(1).output()
            })?;
        }
        compare("RandomUniform", EXACT, || {
            tf::random::set_seed(7);
            Ok(vec![tf::random::uniform(&dims[..], ())?, tf::random::uniform(&dims[..], ())?])
        })
    })
}
