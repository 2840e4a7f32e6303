//! Activations, norms, attention and dilated convolutions are found in each of their spellings.

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, GradientTape, Result, Tensor, Tensors, math, nn};

use super::{noise, ops, ops_of, planned, profiled, profiled_for_shapes};

type Spelling<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

#[test]
fn gelu_is_recognised() -> Result<()> {
    use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
    tf::random::set_seed(13);
    let x = noise([7, 9])?;
    let with_erfc = |x: Tensor, scale: f32| Ok((0.5 * &x * math::erfc(-&x * scale)).eval()?.into());
    let with_erf = |x: Tensor| Ok((&x * (0.5 * (1 + math::erf(&x / SQRT_2)?))).eval()?.into());
    assert_eq!(planned(&x, |x| with_erfc(x, FRAC_1_SQRT_2)), ops(["FusedGelu"]));
    assert_eq!(planned(&x, with_erf), ops(["FusedGelu"]));
    assert_eq!(planned(&x, |x| with_erfc(x, 0.707)), ops(["FusedElementwise"]));
    Ok(())
}

#[test]
fn a_layer_norm_is_recognised_in_every_spelling() -> Result<()> {
    tf::random::set_seed(4);
    let (x, gamma, beta) = (noise([3, 4, 20])?, noise([20])?, noise([20])?);
    let moments = |x: &Tensor| nn::moments(x, tf::Reduce::from(-1).keepdims(true));
    let spellings: [Spelling; _] = [
        &|x| moments(x).and_then(|(mean, variance)| nn::batch_normalization(x, mean, variance, &beta, &gamma, 1e-3)),
        &|x| {
            moments(x)
                .and_then(|(mean, variance)| ((x - mean) * (math::rsqrt(variance + 1e-3)? * &gamma) + &beta).eval())
        },
        &|x| moments(x).and_then(|(mean, variance)| ((x - mean) / tf::sqrt(variance + 1e-3)).eval()),
        &|x| {
            let centered = (x - moments(x)?.0).eval()?;
            let variance = tf::reduce_mean(tf::pow(&centered, 2), tf::Reduce::from(2).keepdims(true))?;
            (&gamma * (centered * math::rsqrt(variance + 1e-5))).eval()
        },
        &|x| {
            let training = nn::FusedBatchNorm::new().data_format("NCHW").is_training(true);
            let (y, ..) = nn::fused_batch_norm(
                tf::reshape(x, [1, 12, 20, 1]),
                tf::ones([12], ()),
                tf::zeros([12], ()),
                training,
            )?;
            (tf::reshape(y, [3, 4, 20]) * &gamma + &beta).eval()
        },
    ];
    for spelling in spellings {
        assert_eq!(planned(&x, |x| Ok(spelling(&x)?.into())), ops(["FusedLayerNorm"]));
    }
    Ok(())
}

#[test]
fn an_rms_norm_is_recognised() -> Result<()> {
    tf::random::set_seed(19);
    let (x, scale) = (noise([3, 4, 20])?, noise([20])?);
    let norm = |x: Tensor, axis: i64| {
        let mean_square = tf::reduce_mean(&x * &x, tf::Reduce::from(axis).keepdims(true))?;
        Ok((x * math::rsqrt(mean_square + 1e-6) * (1 + &scale)).eval()?.into())
    };
    assert_eq!(planned(&x, |x| norm(x, -1)), ops(["FusedRMSNorm"]));
    let over_another_axis = profiled(&x, |x| norm(x, 1));
    assert!(
        over_another_axis.to_string().ends_with("Not fused: the norm at Rsqrt, because no pattern has this spelling.")
    );
    Ok(())
}

/// Keras's spelling, on `[batch, positions, heads, width]`.
fn keras_attention(x: &Tensor, keys: &Tensor, mask: Option<Tensor>) -> Result<Tensors> {
    let mut scores = tf::einsum("aecd,abcd->acbe", [keys.clone(), (x * 0.5).eval()?])?;
    if let Some(mask) = &mask {
        scores = tf::where_(mask, scores, -1e9)?;
    }
    let weights = mask.iter().try_fold(nn::softmax(scores, ())?, |weights, mask| tf::where_(mask, weights, 0))?;
    Ok(tf::einsum("acbe,aecd->abcd", [weights, keys.clone()])?.into())
}

#[test]
fn attention_is_recognised_with_masks_and_grouped_queries() -> Result<()> {
    tf::random::set_seed(8);
    let (x, keys, shared) = (noise([2, 5, 4, 3])?, noise([2, 7, 4, 3])?.read_value()?, noise([2, 7, 2, 3])?);
    let padding = tf::greater(noise([2, 1, 1, 7])?, -0.2)?;
    assert_eq!(planned(&x, |x| keras_attention(&x, &keys, None)), ops(["FusedAttention"]));
    assert_eq!(planned(&x, |x| keras_attention(&x, &keys, Some(padding.clone()))), ops(["FusedAttention"]));

    let repeated = |x: Tensor| {
        let copies = tf::tile(tf::expand_dims(&shared, 3), [1, 1, 1, 2, 1]);
        keras_attention(&x, &tf::reshape(copies, [2, 7, 4, 3])?, None)
    };
    assert_eq!(profiled(&x, repeated).events()[0].inputs(), "(2, 5, 4, 3) (2, 7, 2, 3) (2, 7, 2, 3) (0,) (0,)");
    let grouped = |x: Tensor| {
        let scores = tf::einsum("btkgh,bskh->bkgts", [tf::reshape(x, [2, 5, 2, 2, 3])?, shared.read_value()?]);
        Ok(tf::einsum("bkgts,bskh->btkgh", [nn::softmax(scores, ())?, shared.read_value()?])?.into())
    };
    assert_eq!(planned(&x, grouped), ops(["FusedAttention"]));
    Ok(())
}

#[test]
fn a_causal_mask_is_never_made() -> Result<()> {
    tf::random::set_seed(20);
    let causal = |x: Tensor| {
        let length = tf::shape(&x, ())?.slice(tf::s![1])?;
        let ones = tf::ones(tf::stack([tf::constant(1)?, length.clone(), length], 0), tf::int32)?;
        let mask = tf::greater_equal(math::cumsum(&ones, 1), math::cumsum(&ones, 2));
        keras_attention(&x, &x, Some(tf::expand_dims(mask, 1)?))
    };
    for profile in profiled_for_shapes(&[-1, -1, 2, 3], &[&[2, 5, 2, 3], &[3, 70, 2, 3], &[1, 9, 2, 3]], causal) {
        assert_eq!(ops_of(&profile), ops(["FusedAttention"]));
        assert!(profile.events()[0].inputs().ends_with("(0,) (0,)"));
    }
    Ok(())
}

#[test]
fn attention_is_recognised_as_batched_products() -> Result<()> {
    tf::random::set_seed(21);
    let (x, bias) = (noise([2, 5, 3, 4])?, noise([2, 1, 1, 5])?);
    let against = || tf::linalg::MatMul::new().transpose_b(true);
    let as_bert = |x: Tensor| {
        let heads = tf::transpose(x, [0, 2, 1, 3])?;
        let weights = nn::softmax(tf::matmul(&heads, &heads, against())? / 2 + &bias + 1e-9, ());
        Ok(tf::transpose(tf::matmul(weights, heads, ()), [0, 2, 1, 3])?.into())
    };
    assert_eq!(planned(&x, as_bert), ops(["FusedAttention"]));
    let as_bart = |x: Tensor| {
        let heads = tf::reshape(tf::transpose(x, [0, 2, 1, 3]), [6, 5, 4])?;
        let scores = tf::reshape(tf::matmul(&heads, &heads, against()), [2, 3, 5, 5]) + &bias;
        let attended = tf::matmul(nn::softmax(tf::reshape(scores, [6, 5, 5])? + 1e-9, ()), heads, ());
        Ok(tf::transpose(tf::reshape(attended, [2, 3, 5, 4]), [0, 2, 1, 3])?.into())
    };
    assert_eq!(planned(&x, as_bart), ops(["FusedAttention"]));

    let (positions, hidden) = (noise([6, 5, 5])?, tf::greater(noise([2, 1, 5, 5])?, -0.3)?);
    let as_deberta = |x: Tensor| {
        let heads = tf::reshape(tf::transpose(x, [0, 2, 1, 3]), [6, 5, 4])?;
        let scores = tf::reshape(tf::matmul(&heads, &heads, against()) + &positions, [2, 3, 5, 5]);
        let weights = tf::where_(&hidden, 0, nn::softmax(tf::where_(&hidden, f32::NEG_INFINITY, scores), ()));
        let attended = tf::matmul(tf::reshape(weights, [6, 5, 5]), heads, ());
        Ok(tf::transpose(tf::reshape(attended, [2, 3, 5, 4]), [0, 2, 1, 3])?.into())
    };
    assert_eq!(planned(&x, as_deberta), ops(["FusedAttention"]));

    let with_weights = |x: Tensor| {
        let weights = nn::softmax(tf::matmul(&x, &x, against()), ())?;
        Ok([tf::matmul(&weights, x, ())?, weights].into())
    };
    let reasons = Vec::from_iter(
        profiled(&x, with_weights).unfused().map(|unfused| format!("{}: {}", unfused.kind(), unfused.reason())),
    );
    assert_eq!(reasons, ["attention: the result of its Softmax is also read elsewhere"]);
    Ok(())
}

#[test]
fn dilated_and_causal_convolutions_copy_nothing() -> Result<()> {
    tf::random::set_seed(22);
    let (x, kernel) = (noise([2, 11, 6])?, noise([3, 6, 6])?);
    let causal = |x: &Tensor, zeros: i32| tf::pad(x, [[0, 0], [zeros, 0], [0, 0]], ());
    let by_blocks = |x: Tensor| {
        let batched = op("SpaceToBatchND").input(causal(&x, 8)).input([4]).input([[0, 1]]).output();
        let convolved = nn::conv1d(batched, &kernel, 1, "VALID", ());
        Ok((nn::relu(op("BatchToSpaceND").input(convolved).input([4]).input([[0, 1]]).output())? + x).eval()?.into())
    };
    assert_eq!(planned(&x, by_blocks), ops(["FusedConv2D"]));

    let gradients = |x: Tensor| {
        let tape = GradientTape::new();
        tape.watch(&x)?;
        let y = tf::sin(nn::conv1d(causal(&x, 4), &kernel, 1, "VALID", nn::Conv::new().dilations(2)));
        let (by_input, by_kernel) = tape.gradient(y, (&x, &kernel))?;
        Ok([by_input.to_tensor()?, by_kernel.to_tensor()?].into())
    };
    assert!(planned(&x, gradients).is_disjoint(&ops(["Pad", "Slice"])));
    Ok(())
}
