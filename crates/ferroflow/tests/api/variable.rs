//! `Variable`.

use ferroflow::{self as tf, Result, Variable, VariableOptions, s};

use crate::support::{assert_close, assert_invalid, assert_same};

#[test]
fn updates_reach_clones_but_not_values_already_read() -> Result<()> {
    let initial = tf::constant([1f32, 2.])?;
    let variable = Variable::new(&initial)?;
    variable.clone().assign_add([10f32, 20.])?;
    let seen = variable.read_value()?;
    variable.assign_sub([1f32, 1.])?;
    variable.assign_slice(s![0], 0)?;
    assert_close(&variable, [0, 21]);
    assert_close(seen, [11, 22]);
    assert_close(initial, [1, 2]);
    Ok(())
}

#[test]
fn slices_and_rows_can_be_assigned() -> Result<()> {
    let variable = Variable::new(tf::zeros([3, 2], tf::int32))?;
    variable.assign_slice(s![..;-1, 1], [1, 2, 3])?;
    variable.scatter_add([0, 0], [[1, 1], [10, 10]])?;
    variable.scatter_sub([1], 1)?;
    variable.scatter_update([2], [[7, 8]])?;
    assert_same(&variable, [[11, 14], [-1, 1], [7, 8]]);
    assert_same(variable.sparse_read([2]), [[7, 8]]);
    Ok(())
}

#[test]
fn a_failed_update_changes_nothing() -> Result<()> {
    let variable = Variable::new([1f32, 2.])?;
    assert_invalid(variable.assign([1f32]), "(1,)");
    assert_invalid(variable.assign_add([1, 2]), "int32");
    assert_invalid(variable.scatter_update([0, 2], [5f32, 5.]), "index 2");
    assert_invalid(variable.assign_slice(s![2], 5), "2");
    assert_close(&variable, [1, 2]);
    Ok(())
}

#[test]
fn options_set_the_name_dtype_and_a_loose_shape() -> Result<()> {
    let step = Variable::with_options(3, VariableOptions::new().name("step").dtype(tf::int64))?;
    assert!(step.to_string().starts_with("<tf.Variable 'step' shape=() dtype=int64, numpy="), "{step}");
    let words = Variable::with_options(["a"], VariableOptions::new().shape([-1]))?;
    words.assign(["b", "c"])?;
    assert_same(&words, ["b", "c"]);
    assert_invalid(words.assign("d"), "(None,)");
    Ok(())
}

#[test]
fn updates_from_many_threads_all_count() -> Result<()> {
    let counter = Variable::new(0i64)?;
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..500).for_each(|_| counter.assign_add(1).unwrap()));
        }
    });
    assert_eq!(counter.item::<i64>()?, 4000);
    Ok(())
}
