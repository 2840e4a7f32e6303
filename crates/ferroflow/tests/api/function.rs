//! `tf::function`.

use std::sync::Mutex;

use ferroflow::{self as tf, ErrorKind, GradientTape, Result, Tensor, TensorSpec, Tensors, Variable};

use crate::support::{assert_close, assert_fails, assert_invalid};

#[test]
fn it_traces_once_for_each_dtype_and_shape() -> Result<()> {
    let double = tf::function(|x: Tensor| (x * 2).eval());
    assert_close(double.call(tf::constant([1, 2])), [2, 4]);
    assert_close(double.call(tf::constant([3, 4])), [6, 8]);
    assert_eq!(double.tracing_count(), 1);
    assert_close(double.call(tf::constant([1.5, 2.])), [3, 4]);
    assert_close(double.call(tf::constant(5)), 10);
    assert_eq!(double.tracing_count(), 3);
    Ok(())
}

#[test]
fn an_input_signature_serves_every_size_that_fits() -> Result<()> {
    let last_first = tf::function(|x: Tensor| {
        let rows = tf::shape(&x, ())?.slice("0")?;
        tf::reshape(tf::reverse(x, [0]), (rows * 2,))
    });
    let last_first = last_first.input_signature([TensorSpec::new([-1, 2], tf::int32)]);
    assert_close(last_first.call(tf::constant([[1, 2], [3, 4]])), [3, 4, 1, 2]);
    for rows in 0..40 {
        assert_eq!(last_first.call(tf::ones([rows, 2], tf::int32))?.shape(), [2 * rows]);
    }
    assert_eq!(last_first.tracing_count(), 1);
    assert_invalid(last_first.call(tf::constant([[1, 2, 3]])), "int32 (None, 2)");
    Ok(())
}

#[test]
fn reads_and_writes_of_variables_keep_their_order() -> Result<()> {
    let (a, b) = (Variable::new([1f32, 2.])?, Variable::new([10f32, 20.])?);
    let swap_and_bump = tf::function(|| {
        let old = a.read_value()?;
        a.assign(&b)?;
        b.assign(&old)?;
        b.assign_add([1f32, 1.])?;
        Ok((old, a.read_value()?, b.read_value()?))
    });
    let first = swap_and_bump.call(())?;
    let second = swap_and_bump.call(())?;
    assert_close(first, [[1, 2], [10, 20], [2, 3]]);
    assert_close(second, [[10, 20], [2, 3], [11, 21]]);
    Ok(())
}

#[test]
fn reused_buffers_never_change_arguments_or_earlier_results() -> Result<()> {
    let function = tf::function(|x: Tensor| {
        let shifted = (tf::reshape(&x, [2, 1])? + 1).eval()?;
        Ok((tf::square(&shifted)?, tf::negative(tf::reshape(shifted, [2]))?, x))
    });
    let x = tf::constant([1f32, 2.])?;
    let first = function.call(&x)?;
    function.call(tf::constant([7f32, 8.]))?;
    assert_close(first.0, [[4], [9]]);
    assert_close([first.1, first.2, x], [[-2, -3], [1, 2], [1, 2]]);
    Ok(())
}

#[test]
fn gradients_of_any_order_pass_through_nested_calls() -> Result<()> {
    let scale = Variable::new(2f32)?;
    let inner = tf::function(|x: Tensor| (&x * &x * &scale).eval());
    let outer = tf::function(|x: Tensor| (inner.call(&x)? * x).eval());
    let x = tf::constant(3f32)?;
    let tapes = [GradientTape::new(), GradientTape::new()];
    tapes.iter().try_for_each(|tape| tape.watch(&x))?;
    let (dx, dscale) = tapes[1].gradient(outer.call(&x), (&x, &scale))?;
    assert_close((&dx, dscale), [54, 27]);
    assert_close(tapes[0].gradient(dx, &x), 36);
    Ok(())
}

#[test]
fn a_traced_training_step_fits_a_line() -> Result<()> {
    let (w, b) = (Variable::new(0f32)?, Variable::new(0f32)?);
    let step = tf::function(|x: Tensor, y: Tensor| {
        let tape = GradientTape::new();
        let loss = tf::reduce_mean(tf::square(&w * x + &b - y), ())?;
        let [dw, db] = tape.gradient(loss, [&w, &b])?;
        w.assign_sub(dw * 0.2)?;
        b.assign_sub(db * 0.2)
    });
    (0..200).try_for_each(|_| step.call((tf::constant([0f32, 1., 2.]), tf::constant([1f32, 4., 7.]))))?;
    assert_close((&w, &b), [3, 1]);
    Ok(())
}

#[test]
fn names_pass_in_and_out() -> Result<()> {
    let function = tf::function(|pair: Tensors| Tensors::named([("difference", pair.field("a")? - pair.field("b"))]));
    let result = function.call(Tensors::named([("b", tf::constant(1)), ("a", tf::constant(5))]))?;
    assert_close(result.field("difference"), 4);
    Ok(())
}

#[test]
fn an_error_at_run_time_names_the_node_and_spoils_nothing() -> Result<()> {
    let pick = tf::function(|index: Tensor| tf::name_scope("pick", || tf::gather([10, 20], index, ())));
    let error = pick.call(tf::constant(2)).unwrap_err();
    assert!(error.to_string().contains("pick/GatherV2") && error.message().contains("index 2"), "{error}");
    assert_eq!(error.location().unwrap().file(), file!());
    assert_close(pick.call(tf::constant(1)), 20);
    Ok(())
}

#[test]
fn a_symbolic_tensor_has_no_values_and_cannot_escape() -> Result<()> {
    let escaped = Mutex::new(None);
    let leaky = tf::function(|x: Tensor| {
        assert!(!tf::executing_eagerly());
        assert_fails(x.item::<i32>(), ErrorKind::FailedPrecondition, "symbolic");
        *escaped.lock().unwrap() = Some(x.clone());
        Ok(x)
    });
    leaky.call(tf::constant(1))?;
    let escaped = escaped.lock().unwrap().take().unwrap();
    assert_fails(tf::negative(&escaped), ErrorKind::FailedPrecondition, "escaped");
    assert!(tf::function(|| tf::negative(&escaped)).call(()).is_err());
    Ok(())
}

#[test]
fn a_deep_graph_is_built_run_and_dropped_without_recursion() {
    let count_up = tf::function(|x: Tensor| (0..30_000).try_fold(x, |x, _| tf::add(x, 1)));
    assert_close(count_up.call(tf::constant(0)), 30_000);
}

#[test]
fn threads_share_one_function() {
    let function = tf::function(|x: Tensor| tf::reduce_sum(tf::square(x), ()));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let function = &function;
            scope.spawn(move || {
                (1..50).for_each(|len| assert_close(function.call(tf::fill([len], thread)), len * thread * thread));
            });
        }
    });
}

#[test]
fn a_tape_inside_watches_an_argument_that_is_a_variable() -> Result<()> {
    let slope = tf::function(|x: Tensor| {
        let tape = GradientTape::new();
        tape.gradient_with(&x * &x, &x, tf::UnconnectedGradients::Zero)?.to_tensor()
    });
    let x = Variable::new(3f32)?;
    assert_close(slope.call(&x), 6.);
    assert_close(tf::function(|x: Tensor| slope.call(x)).call(&x), 6.);
    assert_close(slope.call(x.read_value()), 0.);
    x.set_trainable(false);
    assert_close(slope.call(&x), 0.);
    Ok(())
}

#[test]
fn it_may_make_a_variable_once_but_not_on_each_run() -> Result<()> {
    let count = |total: &Variable| total.assign_add(1).and_then(|()| total.read_value());
    let anew = tf::function(|| count(&Variable::new(0f32)?));
    assert_fails(anew.call(()), ErrorKind::FailedPrecondition, "makes a new variable each time");

    let kept = std::sync::OnceLock::new();
    let lazy = tf::function(|| count(kept.get_or_init(|| Variable::new(0f32).unwrap())));
    assert_close((lazy.call(()), lazy.call(())), [1., 2.]);
    Ok(())
}
