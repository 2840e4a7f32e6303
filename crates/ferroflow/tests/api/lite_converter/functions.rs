//! Traced functions: the ops, the control flow and the state that convert, and what they become.

use ferroflow::lite::{Converter, Interpreter};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, IntoTensors, Result, Tensor, TensorArray, Tensors, math, nn, s};

use super::{KEY, assert_computes, builtins, converter, noise, traced};
use crate::support::{assert_close, assert_same};

/// Converts a function of a `(None, 4, 6)` tensor, compares the two on a batch of three, and gives the builtins.
fn check<R: IntoTensors>(name: &str, body: impl Fn(&Tensor) -> Result<R>) -> Result<String> {
    check_for(name, &[4, 6], body)
}

fn check_for<R: IntoTensors>(name: &str, sample: &[usize], body: impl Fn(&Tensor) -> Result<R>) -> Result<String> {
    let sizes = Vec::from_iter([-1].into_iter().chain(sample.iter().map(|&size| size as i64)));
    let (function, x) = (traced(&sizes, body)?, noise(&[&[3], sample].concat())?);
    let converted = converter(&function).convert().map_err(|error| error.context(name))?;
    assert_computes(name, &converted, &x.clone().into(), &function.call(x)?)?;
    builtins(&converted)
}

fn unary(name: &str, x: impl tf::IntoTensor) -> Result<Tensor> {
    op(name).input(x).output()
}

fn each(names: &str, call: impl Fn(&str) -> Result<Tensor>) -> Result<Tensors> {
    names.split_whitespace().map(call).collect()
}

fn integers(x: &Tensor, dtype: tf::DType) -> Result<Tensor> {
    tf::cast(x * 5, dtype)
}

#[test]
fn elementwise_ops_convert() -> Result<()> {
    let of_any = "Neg Abs Sign Square Exp Sin Cos Floor Ceil Round Relu Relu6 Elu Selu Tanh Sigmoid LeakyRelu Softmax \
        LogSoftmax Softplus Softsign Expm1 Atan Sinh Cosh IsNan IsInf IsFinite ZerosLike OnesLike L2Loss Size Rank";
    check("unary", |x| each(of_any, |name| unary(name, x)))?;
    check("positive", |x| each("Sqrt Rsqrt Log Log1p Reciprocal Tan", |name| unary(name, tf::abs(x)? * 0.5 + 0.1)))?;

    let of_numbers = "AddV2 Sub Mul Maximum Minimum FloorMod Equal NotEqual Less LessEqual Greater GreaterEqual";
    let binary = |names: &str, x: &Tensor| {
        let other = (tf::abs(x.slice(s![.., ..1]))? + 1).eval()?;
        each(names, |name| op(name).inputs([x, &other]).output())
    };
    check("binary", |x| binary(of_numbers, x))?;
    check("quotients", |x| binary("RealDiv FloorDiv SquaredDifference Atan2 DivNoNan MulNoNan Xlogy Xdivy", x))?;
    check("binary_int32", |x| binary(&format!("{of_numbers} Div FloorDiv"), &integers(x, tf::int32)?))?;
    check("binary_int64", |x| {
        let wide = integers(x, tf::int64)?;
        each(of_numbers, |name| op(name).input(&wide).input(3).output())
    })?;
    check_for("high_rank", &[2, 1, 3, 2], |x| binary(&format!("{of_numbers} RealDiv SquaredDifference"), x))?;
    check("logic", |x| {
        let (low, high) = (x.less(0.5)?, x.greater(-0.5)?);
        let picked = tf::where_(&low, x, x.slice(s![.., .., ..1]));
        Ok((
            tf::logical_and(&low, &high),
            tf::logical_or(&low, tf::logical_not(&high)),
            picked,
            tf::clip_by_value(x, -0.3, 0.7),
        ))
    })?;
    Ok(())
}

#[test]
fn ops_that_move_elements_convert() -> Result<()> {
    let moved = |x: &Tensor| {
        let mut results = Tensors::new();
        for result in [
            tf::transpose(x, [2, 0, 1]),
            tf::concat([x, x], 1),
            tf::stack([x, x], -1),
            tf::tile(x, [1, 2, 1]),
            tf::reverse(x, [0, -1]),
            tf::gather(x, [3, 0], 1),
            tf::gather_nd(x, [[1, 2], [0, 0]]),
            tf::broadcast_to(x.slice(s![..1]), tf::shape(x, ())),
            op("Slice").input(x).input([0i64, 1, 2]).input([-1i64, 2, 3]).output(),
            x.slice(s![.., 1..;2, -1]),
            x.slice(s![..., tf::np::newaxis, 1..3]),
            x.slice(s![1, tf::np::newaxis, ..;-1]),
            tf::roll(x, [1, -2], [1, 2]),
        ] {
            results.push(result?);
        }
        Ok((results, tf::unstack(x, 1)))
    };
    check("moved", moved)?;
    check("moved_int64", |x| moved(&integers(x, tf::int64)?))?;
    check("moved_bool", |x| moved(&x.less(0)?))?;
    check("parts", |x| Ok((tf::split(x, 2, 1), tf::split(x, [1, -1, 2], -1), tf::linalg::band_part(x, 1, -1))))?;
    check("padded", |x| {
        let padded = |name| op(name).input(x).input([[0, 0], [1, 2], [0, 1]]);
        let mirrored = ["REFLECT", "SYMMETRIC"].map(|mode| padded("MirrorPad").attr("mode", mode).output());
        Ok((padded("Pad").output(), padded("PadV2").input(7f32).output(), mirrored))
    })?;
    check("scattered", |x| op("TensorScatterAdd").input(x).input([[1, 2], [0, 0]]).input(noise(&[2, 6])).output())?;
    check("overwritten", |x| {
        op("TensorScatterUpdate").input(x).input([[1, 2], [0, 3], [1, 2]]).input(noise(&[3, 6])).output()
    })?;
    check("window", |x| op("XlaDynamicSlice").input(x).input([-1, 1, 9]).input([1, 2, 3]).output())?;
    check("passed_on", |x| Ok((x.clone(), x.clone(), tf::constant([1f32, 2.]), tf::shape(x, ()))))?;
    Ok(())
}

#[test]
fn reductions_and_searches_convert() -> Result<()> {
    check("reduced", |x| {
        each("Sum Mean Prod Max Min ArgMax ArgMin Cumsum", |name| op(name).input(x).input(1i64).output())
    })?;
    check("searched", |x| {
        let (is_low, best) = (x.less(0)?, op("TopKV2").input(x).input(2).outputs()?);
        let one_hot = op("OneHot").input(&best[1]).input(6).inputs([1f32, 0.]).output();
        let buckets = op("Bucketize").input(x).attr("boundaries", [-1f32, 0.5]).output();
        Ok((tf::reduce_any(&is_low, 1), tf::reduce_all(&is_low, 2), unary("Where", &is_low), best, one_hot, buckets))
    })?;
    check("segments", |x| {
        op("UnsortedSegmentSum").input(tf::transpose(x, [1, 0, 2])).input([1, 0, 1, 1]).input(2).output()
    })?;
    check_for("spectrum", &[24], |x| tf::abs(op("RFFT").input(x).input([32]).output()))?;
    Ok(())
}

#[test]
fn rarer_ops_convert() -> Result<()> {
    check("rare", |x| {
        let (whole, rows) = (integers(x, tf::int32)?, tf::transpose(x, [1, 0, 2])?);
        let spectrum = op("RFFT").input(x).input([8]).output()?;
        let reversed = op("ReverseSequence").input(&rows).input([2, 6, 0, 3]).attr("seq_dim", 2).output();
        let sparse = op("SparseToDense").input([[0, 1], [1, 2]]).input([2, 3]).input(x.slice(s![0, 0, ..2]));
        let by_row = op("Select").input(x.slice(s![.., 0, 0])?.less(0)).input(x).input(tf::negative(x));
        let unique = op("Unique").input(tf::reshape(&whole, [-1])).outputs();
        let others = [
            op("BitwiseXor").input(&whole).input(5).output(),
            op("RightShift").input(&whole).input(1).output(),
            op("SegmentSum").input(&rows).input([0, 0, 1, 2]).output(),
            op("UnsortedSegmentMax").input(&rows).input([1, 0, 1, 1]).input(2).output(),
            op("DepthToSpace").input(tf::reshape(x, [-1, 2, 3, 4])).attr("block_size", 2).output(),
            op("FakeQuantWithMinMaxVars").input(x).inputs([-1f32, 1.5]).output(),
            tf::range(tf::size(x, ())?),
            tf::pow(tf::abs(x), x),
            tf::cast(tf::abs(&whole), tf::uint8),
            math::real(&spectrum),
            math::imag(&spectrum),
        ];
        Ok((others, reversed, sparse.input(9f32).output(), by_row.output(), unique))
    })?;
    check_for("suppressed", &[4], |x| {
        let call = op("NonMaxSuppressionV4").input(x).input(x.slice(s![.., 0])).input(3).inputs([0.1f32, -9.]);
        call.attr("pad_to_max_output_size", true).outputs()
    })?;
    Ok(())
}

#[test]
fn reshapes_that_restore_axes_become_options() -> Result<()> {
    let dense = |x: &Tensor| tf::reshape(tf::reshape(x, [-1, 6])?.matmul(noise(&[6, 5])), [-1, 4, 5]);
    assert_eq!(check("tensordot", dense)?, "FULLY_CONNECTED");
    assert_eq!(check("kept_axis", |x| tf::reshape(tf::reduce_mean(x, 1), [-1, 1, 6]))?, "MEAN");
    assert_eq!(check("other_axis", |x| tf::reshape(tf::reduce_mean(x, 1), [-1, 6, 1]))?, "MEAN RESHAPE");
    Ok(())
}

#[test]
fn einsum_becomes_one_product() -> Result<()> {
    let with_weights = |name, equation, shape: &[usize]| check(name, |x| tf::einsum(equation, [x, &noise(shape)?]));
    assert_eq!(with_weights("einsum_dense", "abc,cd->abd", &[6, 5])?, "FULLY_CONNECTED");
    assert_eq!(with_weights("einsum_heads", "abc,cde->abde", &[6, 2, 3])?, "FULLY_CONNECTED RESHAPE");
    assert_eq!(with_weights("einsum_joined", "...bc,bcd->...d", &[4, 6, 5])?, "RESHAPE FULLY_CONNECTED");
    with_weights("einsum_by_row", "abc,bcd->dab", &[4, 6, 5])?;
    assert_eq!(check("einsum_scores", |x| tf::einsum("aqd,akd->akq", [x, &tf::tanh(x)?]))?, "TANH BATCH_MATMUL");
    check("einsum_others", |x| {
        each("abc,abc->a abc,ade->ad abc,abc-> abc,ade->abcde", |equation| tf::einsum(equation, [x, x]))
    })?;
    check("einsum_alone", |x| tf::einsum("abc->ca", [x]))?;
    Ok(())
}

/// An op on images, with the same stride along both axes.
fn windowed(name: &str, x: &Tensor, stride: i32, padding: &str) -> tf::raw_ops::OpBuilder {
    op(name).input(x).attr("strides", [1, stride, stride, 1]).attr("padding", padding)
}

#[test]
fn a_convolution_takes_in_its_padding_dilation_norm_and_activation() -> Result<()> {
    let image = [8, 8, 2];
    let filter = || noise(&[3, 3, 2, 4]);
    let block = |x: &Tensor| {
        let padded = tf::pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]], ())?;
        let convolved = nn::bias_add(windowed("Conv2D", &padded, 2, "VALID").input(filter()).output(), noise(&[4]), ());
        let statistics = [noise(&[4]), noise(&[4]), noise(&[4]), tf::abs(noise(&[4]))];
        let normalized =
            op("FusedBatchNormV3").input(convolved).inputs(statistics).attr("is_training", false).outputs()?;
        tf::clip_by_value(&normalized[0], 0, 6)
    };
    assert_eq!(check_for("block", &image, block)?, "CONV_2D");

    let atrous = |x: &Tensor| {
        let spread = op("SpaceToBatchND").input(x).input([2, 2]).input([[2, 2], [2, 2]]).output()?;
        let convolved = windowed("Conv2D", &spread, 1, "VALID").input(filter()).output();
        op("BatchToSpaceND").input(convolved).input([2, 2]).input([[0, 0], [0, 0]]).output()
    };
    assert_eq!(check_for("atrous", &image, atrous)?, "CONV_2D");

    let grouped = |x: &Tensor| windowed("Conv2D", x, 1, "SAME").input(noise(&[3, 3, 1, 4])).output();
    assert_eq!(check_for("grouped", &image, grouped)?, "DEPTHWISE_CONV_2D");

    // What is read twice must not be changed for one reader.
    let shared = |x: &Tensor| {
        let convolved = windowed("Conv2D", x, 1, "SAME").input(filter()).output()?;
        Ok((nn::relu(&convolved), (&convolved * 3).eval()))
    };
    assert_eq!(check_for("shared", &image, shared)?, "CONV_2D RELU MUL");
    let by_pixel = |x: &Tensor| tf::add(windowed("Conv2D", x, 2, "SAME").input(filter()).output(), noise(&[4, 1]));
    assert_eq!(check_for("by_pixel", &image, by_pixel)?, "CONV_2D ADD");
    Ok(())
}

#[test]
fn other_windows_convert() -> Result<()> {
    check_for("windows", &[6, 8, 2], |x| {
        let explicit = |name| windowed(name, x, 1, "EXPLICIT").attr("explicit_paddings", [0, 0, 1, 0, 0, 1, 0, 0]);
        let first =
            |name| op(name).input(x).attr("data_format", "NCHW").attr("strides", [1, 1, 2, 1]).attr("padding", "SAME");
        let resized = |name| op(name).input(x).input([9, 5]).attr("half_pixel_centers", true).output();
        Ok([
            explicit("Conv2D").input(noise(&[2, 3, 2, 3])).output(),
            explicit("MaxPool").attr("ksize", [1, 2, 3, 1]).output(),
            first("Conv2D").input(noise(&[3, 2, 6, 3])).output(),
            first("AvgPool").attr("ksize", [1, 1, 3, 2]).output(),
            windowed("DepthwiseConv2dNative", x, 2, "SAME").input(noise(&[3, 2, 2, 2])).output(),
            windowed("Conv2D", x, 1, "VALID").input(tf::reshape(tf::reduce_mean(x, 0), [2, 3, 2, 8])).output(),
            resized("ResizeBilinear"),
            resized("ResizeNearestNeighbor"),
            op("SpaceToDepth").input(x).attr("block_size", 2).output(),
            op("FusedBatchNormV3").input(x).inputs([[2f32, 3.]; 4]).outputs().map(|outputs| outputs[0].clone()),
            op("LRN").input(x).attr("depth_radius", 1).output(),
        ])
    })?;
    Ok(())
}

#[test]
fn activations_in_several_ops_become_one() -> Result<()> {
    let root = std::f32::consts::SQRT_2;
    assert_eq!(check("gelu", |x| nn::gelu(x, false))?, "GELU");
    assert_eq!(check("gelu_tanh", |x| nn::gelu(x, true))?, "GELU");
    assert_eq!(check("gelu_erf", |x| (x * (math::erf(x / root)? + 1) * 0.5).eval())?, "GELU");
    assert_eq!(check("gelu_erfc", |x| (0.5 * x * math::erfc(tf::negative(x)? / root)).eval())?, "GELU");
    assert_eq!(check("hard_swish", |x| (x * (nn::relu6(x + 3)? / 6)).eval())?, "HARD_SWISH");
    assert_eq!(check("twice_hard_swish", |x| (x * nn::relu6(x + 3)? / 3).eval())?, "HARD_SWISH MUL");
    assert_eq!(check("not_hard_swish", |x| (x * nn::relu6(x + 2)).eval())?, "ADD MUL");
    let negative = |x: &Tensor| nn::relu(tf::negative(x));
    assert_eq!(check("prelu", |x| (nn::relu(x)? + noise(&[6])? * negative(x)).eval())?, "PRELU");
    assert_eq!(check("leaky", |x| (nn::relu(x)? - 0.3 * negative(x)?).eval())?, "LEAKY_RELU");
    Ok(())
}

#[test]
fn branches_and_loops_convert() -> Result<()> {
    let branching = |x: &Tensor| {
        let by_sum = |bound: f32| tf::cond(tf::reduce_sum(x, ())?.less(bound), || tf::tanh(x), || Ok(x.clone()));
        let by_size = |offset: i32| {
            let index = tf::add(tf::shape(x, ())?.slice(s![0]), offset);
            tf::switch_case(index, &[&|| tf::sin(x), &|| tf::cos(x), &|| tf::exp(x)])
        };
        Ok([by_sum(-1e3), by_sum(1e3), by_size(-3), by_size(-2), by_size(-4)])
    };
    assert_eq!(check("branches", branching)?.matches("IF").count(), 5);

    let scanning = |x: &Tensor| {
        let steps = tf::transpose(x, [1, 0, 2])?;
        tf::scan(
            |state: Tensor, row: Tensor| tf::tanh(state.matmul(noise(&[6, 6]))? + row),
            &steps,
            x.slice(s![.., 0])?,
        )
    };
    check("scan", scanning)?;

    let growing = |x: &Tensor| {
        let rows = TensorArray::new(tf::float32, 0, tf::TensorArrayOptions::new().dynamic_size(true))?;
        let count = tf::shape(x, ())?.slice(s![0])?;
        let (_, rows): (Tensor, TensorArray) = tf::while_loop(
            |(index, _): &(Tensor, TensorArray)| index.less(&count),
            |(index, rows)| Ok((tf::add(&index, 1)?, rows.write(&index, tf::square(tf::gather(x, &index, ())))?)),
            (0, rows),
        )?;
        Ok((rows.stack(), rows.read(1), rows.size()))
    };
    assert!(check("growing", growing)?.contains("WHILE"));
    Ok(())
}

#[test]
fn a_variable_that_a_signature_assigns_stays_one() -> Result<()> {
    let (total, weight) = (tf::Variable::new([1f32, 2.])?, tf::Variable::new(10f32)?);
    let add = traced(&[2], |x| total.assign_add(x).and_then(|()| total.read_value()))?;
    let read = traced(&[2], |x| (x + total.read_value()? * &weight).eval())?;
    let step = tf::constant([0.5f32, 1.])?;
    let converter = Converter::from_concrete_functions([("read", read), (KEY, add)]);
    let converted = converter.representative_dataset([&step]).convert()?;
    assert_eq!(converted.drift()[0].max_error(), 0.);
    assert_close(&total, [1f32, 2.]);
    assert_computes("variable", &converted, &step.clone().into(), &tf::constant([1.5f32, 3.])?.into())?;

    let interpreter = Interpreter::from_bytes(converted.as_bytes(), ())?;
    assert_eq!(interpreter.get_signature_list()?, [KEY, "read"]);
    interpreter.get_signature_runner(KEY)?.call(&step)?;
    assert_close(interpreter.get_signature_runner("read")?.call(&step), [15.5f32, 31.]);
    Ok(())
}

#[test]
fn half_precision_computes_in_float32() -> Result<()> {
    let weights = tf::Variable::new(tf::cast([[0.5f32, -2.], [1.25, 3.]], tf::bfloat16))?;
    let function = traced(&[-1, 2], |x| {
        let product = tf::cast(x, tf::bfloat16)?.matmul(&weights)?;
        tf::cond(x.slice(s![0, 0])?.less(0), || tf::cast([[7f32]], tf::bfloat16), || nn::relu(&product + 1))
    })?;
    let (converted, x) = (converter(&function).convert()?, tf::constant([[1.001f32, 2.]])?);
    assert_computes("bfloat16", &converted, &x.into(), &tf::constant([[4.0005f32, 4.998]])?.into())
}

#[test]
fn a_table_of_words_converts() -> Result<()> {
    let entries = tf::lookup::KeyValueTensorInitializer::new(["cat", "dog"], [4i64, 7])?;
    let table = tf::lookup::StaticHashTable::new(entries, -1i64)?;
    let find = tf::function(|words: Tensor| table.lookup(words));
    let converted = converter(&find.get_concrete_function([tf::TensorSpec::new([-1], tf::string)])?).convert()?;
    let (words, ids) = (tf::constant(["dog", "emu", "cat"])?, tf::constant([7i64, -1, 4])?);
    assert_same(&super::run(&converted, &words.clone().into())?[1], &ids);
    assert_computes("table", &converted, &words.into(), &ids.into())
}

#[test]
fn empty_slices_small_arguments_and_unknown_sizes_that_broadcast() -> Result<()> {
    let function = traced(&[-1, 4], |x| {
        let (small, first_rows) = ((x * 1e-8).eval()?, x.slice(s![..tf::shape(x, ())?.slice(s![0])? - 2])?);
        let joined = tf::concat([x.slice(s![.., ..0]), tf::multiply(x, 2)], 1);
        let logarithm = tf::math::log(tf::math::softplus(x - 20));
        Ok((
            joined,
            tf::math::log1p(&small)? * 1e8,
            tf::math::expm1(&small)? * 1e8,
            logarithm,
            tf::atan2(x, first_rows),
        ))
    })?;
    let x = noise(&[3, 4])?;
    assert_computes("edges", &converter(&function).convert()?, &x.clone().into(), &function.call(&x)?)
}
