//! Faults that users reported in similar libraries. A number is that of the report in TensorFlow.NET's tracker.

use ferroflow::{self as tf, GradientTape, Result, Tensor, TensorSpec, Variable, s};

use crate::support::{assert_close, assert_invalid, assert_same};

/// 303.
#[test]
fn a_reused_tensors_gradients_are_summed() -> Result<()> {
    let x = tf::constant(4f32)?;
    let tape = GradientTape::new();
    tape.watch(&x)?;
    assert_close(tape.gradient(&x * &x * &x * 0.5, &x), 24);
    Ok(())
}

/// 800.
#[test]
fn gradients_pass_through_a_slice() -> Result<()> {
    let (w, b) = (Variable::new(2f32)?, Variable::new(1f32)?);
    let tape = GradientTape::new();
    let loss = tf::reduce_sum(tf::square((&w * [1f32, 2., 3.] + &b).eval()?.slice(s![1..3])), ())?;
    let [dw, db] = tape.gradient(&loss, [&w, &b])?;
    assert_close((loss, dw, db), [74, 62, 24]);
    Ok(())
}

/// 722.
#[test]
fn a_slice_with_too_few_starts_is_an_error() {
    assert_invalid(tf::slice(tf::zeros([3, 2, 2], ()), [0, 0], [1, 2, 2]), "3");
}

/// 822.
#[test]
fn a_traced_sum_over_one_axis_has_a_gradient() -> Result<()> {
    let function = tf::function(|x: Tensor| {
        let tape = GradientTape::new();
        tape.watch(&x)?;
        let sums = tf::reduce_sum(tf::reshape(&x, [2, 1])?.matmul(tf::reshape(&x, [1, 2])), 0)?;
        Ok((tape.gradient(&sums, &x)?.to_tensor()?, sums))
    });
    assert_same(function.call(tf::constant([1., 2.])), [[6., 6.], [3., 6.]]);
    Ok(())
}

/// 653.
#[test]
fn part_of_a_variable_can_be_assigned() -> Result<()> {
    let variable = Variable::new(tf::ones([2, 2], ()))?;
    variable.assign_slice(s![0, 0], 9)?;
    assert_invalid(variable.assign_slice(s![0, 1], tf::constant(9)), "int32");
    assert_same(&variable, [[9f32, 1.], [1., 1.]]);
    Ok(())
}

/// 479.
#[test]
fn binary_strings_keep_their_bytes() -> Result<()> {
    let bytes = [0xff, 0xd8, 0x00, 0x80];
    let stacked = tf::stack([tf::ByteString::from(&bytes)], 0)?;
    assert_eq!(*stacked.numpy()?.item::<tf::ByteString>()?, bytes);
    Ok(())
}

/// 208 of the `tensorflow` crate.
#[test]
fn consumers_come_with_their_input_index() -> Result<()> {
    let function = tf::function(|p: Tensor| Ok(((&p + 1).eval()?, (2.0 * &p).eval()?)));
    let consumers = function.get_concrete_function([TensorSpec::new((), tf::float32)])?.inputs()[0].consumers();
    let found: Vec<_> = consumers.iter().map(|(operation, index)| (operation.op_type(), *index)).collect();
    assert_eq!(found, [("AddV2", 0), ("Mul", 1)]);
    Ok(())
}
