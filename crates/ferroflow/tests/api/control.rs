//! Branches, loops and tensor arrays, eager and traced.

use ferroflow::{self as tf, DType, GradientTape, Result, Tensor, TensorArray, TensorSpec, Variable, s};

use crate::support::{assert_close, assert_invalid, assert_same};

/// Asserts the value of `function` at `x` and the gradient of its sum: eagerly, through a traced call, and with the tape
/// inside the trace. The traces do not know the count of rows.
#[track_caller]
fn assert_everywhere(function: impl Fn(Tensor) -> Result<Tensor> + Copy, x: &[f32], value: &[f32], gradient: &[f32]) {
    let both = |function: &dyn Fn(Tensor) -> Result<Tensor>, x: Tensor| {
        let tape = GradientTape::new();
        tape.watch(&x)?;
        let y = function(x.clone())?;
        Ok((tf::reshape(&y, [-1])?, tape.gradient(&y, &x)?.to_tensor()?))
    };
    let (x, signature) = (tf::constant(x).unwrap(), [TensorSpec::new([-1], DType::Float32)]);
    let traced = tf::function(function).input_signature(signature.clone());
    let taped = tf::function(|x: Tensor| both(&function, x)).input_signature(signature);
    assert_close(tf::reshape(traced.call(&x), [-1]), value);
    for outcome in [both(&function, x.clone()), both(&|x| traced.call(x), x.clone()), taped.call(&x)] {
        let (y, dx) = outcome.unwrap();
        assert_close(y, value);
        assert_close(dx, gradient);
    }
}

#[test]
fn a_branch_runs_and_differentiates_only_the_side_that_is_taken() {
    let function = |x: Tensor| tf::cond(tf::reduce_sum(&x, ())?.greater(0), || tf::square(&x), || (&x * -3).eval());
    assert_everywhere(function, &[1., 2.], &[1., 4.], &[2., 4.]);
    assert_everywhere(function, &[1., -2.], &[-3., 6.], &[-3., -3.]);
}

#[test]
fn cases_fall_back_on_the_last() {
    let switch = |x: Tensor| {
        tf::switch_case(tf::size(&x, ())? - 1, &[&|| (&x * 2).eval(), &|| (&x * 3).eval(), &|| (&x * 4).eval()])
    };
    assert_everywhere(switch, &[1., 2.], &[3., 6.], &[3., 3.]);
    assert_everywhere(switch, &[1.; 5], &[4.; 5], &[4.; 5]);
    let first = |x: Tensor| {
        let (head, double, triple) = (x.slice(s![0])?, || (&x * 2).eval(), || (&x * 3).eval());
        tf::case(&[(head.greater(5)?, &double), (head.greater(0)?, &triple)], &|| tf::negative(&x))
    };
    assert_everywhere(first, &[9.], &[18.], &[2.]);
    assert_everywhere(first, &[-1.], &[1.], &[-1.]);
}

#[test]
fn a_loop_runs_until_its_condition_fails() {
    let grow = |x: Tensor| tf::while_loop(|y: &Tensor| tf::reduce_sum(y, ())?.less(20), |y| (y * &x).eval(), &x);
    assert_everywhere(grow, &[2., 1.], &[32., 1.], &[80., 5.]);
    assert_everywhere(grow, &[30.], &[30.], &[1.]);
}

#[test]
fn a_loop_variable_may_change_shape() {
    let doubling = |x: Tensor| {
        let start = tf::ensure_shape(x.slice(s![..1]), [1])?;
        tf::while_loop(|y: &Tensor| tf::size(y, ())?.less(3), |y| tf::concat([&y, &(&y * 2).eval()?], 0), start)
    };
    assert_everywhere(doubling, &[1., 7.], &[1., 2., 2., 4.], &[9., 0.]);
}

#[test]
fn maps_scans_and_folds_go_over_the_rows() {
    let product = |state: Tensor, row: Tensor| (state * row).eval();
    assert_everywhere(|x| tf::map_fn(|row: Tensor| row.pow(3), x), &[1., 2.], &[1., 8.], &[3., 12.]);
    assert_everywhere(move |x| tf::scan(product, x, 1f32), &[2., 3., 4.], &[2., 6., 24.], &[16., 10., 6.]);
    assert_everywhere(move |x| tf::foldl(product, x, 1f32), &[2., 3., 4.], &[24.], &[12., 8., 6.]);
    let nothing = tf::map_fn(|row: Tensor| tf::stack([&row, &row], 0), tf::zeros([0, 3], ()));
    assert_eq!(nothing.unwrap().shape(), [0, 2, 3]);
}

#[test]
fn an_array_is_read_and_written_in_every_way() {
    let shuffle = |x: Tensor| {
        let array = TensorArray::new(DType::Float32, 0, ())?.unstack(tf::expand_dims(&x, 1))?;
        let array = array.write(0, array.read(1)? * 2)?.scatter([3], array.gather([2])? * 3)?;
        tf::concat([array.concat(), tf::reshape(array.gather([1, 1]), [-1])], 0)
    };
    assert_everywhere(shuffle, &[1., 2., 3.], &[4., 2., 3., 9., 2., 2.], &[0., 5., 4.]);
    let array = TensorArray::new(DType::Int32, 3, tf::TensorArrayOptions::new().element_shape(())).unwrap();
    assert_same(array.write(1, 7).unwrap().stack(), [0, 7, 0]);
    assert_same(array.size(), 3);
}

#[test]
fn a_traced_loop_keeps_its_effects_and_gives_variables_their_gradients() -> Result<()> {
    let (gain, rounds) = (Variable::new(2f32)?, Variable::new(0)?);
    let slope = tf::function(|count: Tensor| {
        let tape = GradientTape::new();
        let body =
            |(i, y): (Tensor, Tensor)| rounds.assign_add(1).and_then(|()| Ok(((i + 1).eval()?, (y * &gain).eval()?)));
        let (_, power) = tf::while_loop(|(i, _)| i.less(&count), body, (0, 1f32))?;
        tape.gradient(&power, &gain)?.to_tensor()
    });
    assert_close(slope.call(tf::constant(3)), 12.);
    assert_same(&rounds, 3);
    Ok(())
}

#[test]
fn misuse_is_an_error() -> Result<()> {
    let mixed = tf::function(|flag: Tensor| tf::cond(flag, || tf::constant(1), || tf::constant(1f32)));
    assert_invalid(mixed.call(tf::constant(true)), "the same dtypes");
    assert_invalid(tf::while_loop(|i: &Tensor| i.less(1), |i| tf::cast(i, DType::Float32), 0), "but returns");
    let array = TensorArray::new(DType::Float32, 2, ())?;
    assert_invalid(array.read(2), "out of range");
    assert_invalid(array.read(0), "never written");
    assert_invalid(array.write(0, [1f32])?.write(1, [1f32, 2.])?.stack(), "not compatible");
    assert_invalid(
        tf::map_fn(|(a, b): (Tensor, Tensor)| tf::add(a, b), (tf::ones([2], ()), tf::ones([3], ()))),
        "one count of rows",
    );
    Ok(())
}

#[test]
fn map_fn_goes_over_the_rows_of_a_ragged_tensor() -> Result<()> {
    let rows = tf::ragged::constant([vec![1f32, 2.], vec![3.], vec![]])?;
    let sums = |rows: tf::RaggedTensor| tf::map_fn(|row: Tensor| tf::reduce_sum(row, ()), rows);
    assert_close(sums(rows.clone()), [3., 3., 0.]);
    assert_close(tf::function(sums).call(rows), [3., 3., 0.]);
    Ok(())
}

#[test]
fn a_tensor_array_of_fixed_size_refuses_a_write_past_its_end() -> Result<()> {
    let fixed = TensorArray::new(tf::int32, 2, ())?;
    assert_invalid(fixed.write(2, 1), "out of range");
    assert_invalid(fixed.unstack([1, 2, 3]), "fixed size");
    let fill = |array: TensorArray| {
        let write = |(i, array): (Tensor, TensorArray)| Ok(((&i + 1).eval()?, array.write(&i, &i)?));
        tf::while_loop(|(i, _): &(Tensor, TensorArray)| i.less(3), write, (0, array))?.1.stack()
    };
    assert_invalid(fill(fixed.clone()), "out of range");
    assert_invalid(tf::function(|| fill(fixed.clone())).call(()), "out of range");
    assert_same(fill(TensorArray::new(tf::int32, 2, tf::TensorArrayOptions::new().dynamic_size(true))?), [0, 1, 2]);
    Ok(())
}

/// Asserts that `function` gives for no rows of two values what it gives eagerly, however much a trace knows.
#[track_caller]
fn assert_traces_take_no_rows(function: impl Fn(Tensor) -> Result<Tensor> + Copy, dims: &[usize]) {
    let empty = tf::zeros([0, 2], ()).unwrap();
    assert_eq!(function(empty.clone()).unwrap().shape().dims().unwrap(), dims);
    assert_eq!(tf::function(function).call(&empty).unwrap().shape().dims().unwrap(), dims);
    for shape in [[-1, 2], [-1, -1]] {
        let traced = tf::function(function).input_signature([TensorSpec::new(shape, tf::float32)]);
        traced.call(tf::ones([3, 2], ())).unwrap();
        assert_eq!(traced.call(&empty).unwrap().shape().dims().unwrap(), dims, "traced for {shape:?}");
    }
}

#[test]
fn loops_over_no_rows_are_traced_as_they_run() {
    assert_traces_take_no_rows(|x| tf::map_fn(|row: Tensor| (row * 2).eval(), x), &[0, 2]);
    assert_traces_take_no_rows(|x| tf::map_fn(|row: Tensor| tf::concat([&row, &row], 0), x), &[0, 4]);
    assert_traces_take_no_rows(|x| tf::map_fn(|row: Tensor| tf::reduce_sum(row, ()), x), &[0]);
    let add = |sum: Tensor, row: Tensor| (sum + row).eval();
    assert_traces_take_no_rows(|x| tf::scan(add, x, tf::zeros([2], ())), &[0, 2]);
    assert_traces_take_no_rows(|x| tf::foldl(add, x, tf::zeros([2], ())), &[2]);
    assert_traces_take_no_rows(|x| TensorArray::new(tf::float32, 0, ())?.unstack(x)?.stack(), &[0, 2]);

    let squares = |x: &Tensor| tf::map_fn(|row: Tensor| tf::square(row), x);
    let of_some_rows = |x: Tensor| squares(&tf::boolean_mask(&x, tf::reduce_sum(&x, 1)?.greater(9), ())?);
    assert_traces_take_no_rows(of_some_rows, &[0, 2]);
    let under_a_tape = |x: Tensor| {
        let tape = GradientTape::new();
        tape.watch(&x).and_then(|()| squares(&x))
    };
    assert_traces_take_no_rows(under_a_tape, &[0, 2]);
}

#[test]
fn an_empty_axis_unstacks_to_nothing() -> Result<()> {
    let unstack = |x: Tensor| tf::unstack(x, 0);
    assert!(unstack(tf::zeros([0, 2], ())?)?.is_empty());
    assert!(tf::function(unstack).call(tf::zeros([0, 2], ()))?.is_empty());
    Ok(())
}

#[test]
fn a_gru_takes_no_steps_after_other_shapes() -> Result<()> {
    use tf::keras::layers::*;
    for return_sequences in [false, true] {
        let gru = GRU::new(3).return_sequences(return_sequences);
        let model = tf::keras::sequential![tf::keras::Input::new([-1, 2]), gru]?;
        let eager = model.apply(tf::zeros([1, 0, 2], ()))?;
        assert_same(model.predict(tf::zeros([1, 0, 2], ()), ()), &eager);
        for shape in [[2, 4, 2], [3, 1, 2], [1, 2, 2]] {
            model.predict(tf::ones(shape, ()), ())?;
        }
        assert_same(model.predict(tf::zeros([1, 0, 2], ()), ()), &eager);
        let traced =
            tf::function(|x: Tensor| model.apply(x)).input_signature([TensorSpec::new([-1, -1, 2], tf::float32)]);
        assert_same(traced.call(tf::zeros([1, 0, 2], ())), eager);
    }
    Ok(())
}

/// The first three derivatives of the sum of `function`, each summed to make the next.
fn derivatives(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Vec<Tensor>> {
    let tapes = [(); 3].map(|()| GradientTape::new());
    tapes.iter().try_for_each(|tape| tape.watch(x))?;
    let mut found = vec![function(x)?];
    for tape in tapes.iter().rev() {
        found.push(tape.gradient(&found[found.len() - 1], x)?.to_tensor()?);
    }
    Ok(found.split_off(1))
}

#[test]
fn higher_derivatives_pass_through_traced_branches_and_loops() -> Result<()> {
    let weight = Variable::new(0.5f32)?;
    let branch = |x: &Tensor| tf::cond(tf::reduce_sum(x, ())?.greater(0), || tf::sin(x * x), || tf::exp(x * &weight));
    let repeated = |x: &Tensor| {
        let goes_on = |(_, rounds): &(Tensor, Tensor)| rounds.less(tf::size(x, ()));
        let step = |(y, rounds): (Tensor, Tensor)| Ok(((branch(&y)? * x).eval()?, (rounds + 1).eval()?));
        Ok(tf::while_loop(goes_on, step, (x, 0))?.0)
    };
    let mapped = |x: &Tensor| tf::map_fn(|item: Tensor| tf::cos(&item * &item * tf::reduce_sum(x, ())), x);
    for function in [&branch as &dyn Fn(&Tensor) -> Result<Tensor>, &repeated, &mapped] {
        let signature = [TensorSpec::new([-1], DType::Float32)];
        let inside = tf::function(|x: Tensor| derivatives(function, &x)).input_signature(signature.clone());
        let slope = tf::function(|x: Tensor| Ok(derivatives(function, &x)?.remove(0))).input_signature(signature);
        for x in [tf::constant([0.3f32, 0.9])?, tf::constant([-0.7f32, 0.2, 0.1])?] {
            let expected = derivatives(function, &x)?;
            inside.call(&x)?.iter().zip(&expected).for_each(|(traced, eager)| assert_close(traced, eager));
            assert_close(&derivatives(|x| slope.call(x), &x)?[0], &expected[1]);
        }
    }
    Ok(())
}

#[test]
fn a_penalty_on_a_loops_gradient_trains_the_weights_inside_it() -> Result<()> {
    let weight = Variable::new(1.5f32)?;
    let step = |x: Tensor| {
        let (outer, inner) = (GradientTape::new(), GradientTape::new());
        inner.watch(&x)?;
        let grown = tf::while_loop(|y: &Tensor| y.less(3), |y| (y * &weight).eval(), &x)?;
        let slope = inner.gradient(grown, &x)?;
        outer.gradient(slope, &weight)?.to_tensor()
    };
    // Three rounds make the slope w³.
    assert_close(tf::function(step).call(tf::constant(1f32)), 3. * 1.5f32 * 1.5);
    Ok(())
}
