//! The functions at the top of `tf` that convert, select and rearrange.

use ferroflow::{self as tf, ErrorKind, IntoTensor, Result, Tensor, TensorShape, TensorSpec, Tensors, debugging, nest};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same};

const SQUARE: [[i32; 2]; 2] = [[1, 2], [3, 4]];

#[test]
fn converting() {
    assert_eq!(tf::__version__, env!("CARGO_PKG_VERSION"));
    assert_same(tf::convert_to_tensor(3, tf::float64), 3f64);
    assert_same(tf::saturate_cast([-5, 300], tf::uint8), [0u8, 255]);
    assert_same(tf::bitcast(1f32, tf::int32), 0x3f80_0000);
    assert_same(tf::sequence_mask([1, 2], ()), [[true, false], [true, true]]);
}

#[test]
fn selecting_and_scattering() -> Result<()> {
    assert_same(tf::strided_slice([0, 1, 2, 3, 4], [1], [5], tf::StridedSlice::new().strides([2])), [1, 3]);
    assert_same(tf::gather_nd(SQUARE, [[1, 0], [0, 1]]), [3, 2]);
    assert_same(tf::boolean_mask(SQUARE, [false, true], ()), [[3, 4]]);
    assert_same(tf::where_([true, false], [1, 2], 9), [1, 9]);
    assert_same(tf::where_true([false, true]), [[1i64]]);
    assert_same(tf::scatter_nd([[2], [0], [2]], [1, 2, 3], [3]), [2, 0, 4]);
    assert_same(tf::tensor_scatter_nd_update(SQUARE, [[0, 1]], [7]), [[1, 7], [3, 4]]);
    assert_same(tf::tensor_scatter_nd_add(SQUARE, [[0, 1]], [7]), [[1, 9], [3, 4]]);
    assert_same(tf::dynamic_partition([5, 6, 7, 8], [1, 0, 0, 1], 2)?.to_vec(), [[6, 7], [5, 8]]);
    assert_same(tf::dynamic_stitch([[1, 2], [0, 3]], [[6, 7], [5, 8]]), [5, 6, 7, 8]);
    Ok(())
}

#[test]
fn shapes_and_blocks() -> Result<()> {
    assert_same(tf::broadcast_dynamic_shape([2, 1], [3]), [2, 3]);
    assert_eq!(tf::broadcast_static_shape(&[-1, 1].into(), &[3].into())?, TensorShape::from([-1, 3]));
    let image = tf::reshape(SQUARE, [1, 2, 2, 1])?;
    let (batch, deep) = (tf::space_to_batch(&image, [2, 2], [[0, 0]; 2])?, tf::space_to_depth(&image, 2, ())?);
    assert_same(&batch, [[[[1]]], [[[2]]], [[[3]]], [[[4]]]]);
    assert_same(&deep, [[[[1, 2, 3, 4]]]]);
    assert_same(tf::batch_to_space(batch, [2, 2], [[0, 0]; 2]), &image);
    assert_same(tf::depth_to_space(deep, 2, ()), &image);
    Ok(())
}

#[test]
fn a_shape_that_is_set_is_known_while_tracing_and_checked_when_run() -> Result<()> {
    let width = tf::function(|mut x: Tensor| x.set_shape([-1, 2]).and_then(|()| (&x * x.shape().dim(1)?).eval()));
    let width = width.input_signature([TensorSpec::new([-1, -1], tf::int32)]);
    assert_same(width.call(tf::constant([[1, 2]])), [[2, 4]]);
    assert_invalid(width.call(tf::constant([[1, 2, 3]])), "(1, 3)");
    Ok(())
}

#[test]
fn clipping() -> Result<()> {
    assert_close(tf::clip_by_norm([3f32, 4.], 1, ()), [0.6, 0.8]);
    let (clipped, norm) = tf::clip_by_global_norm([tf::constant(3f32)?, tf::constant(4f32)?], 1)?;
    assert_close((&clipped[0], &clipped[1], norm), [0.6, 0.8, 5.]);
    Ok(())
}

#[test]
fn assertions_show_the_values() -> Result<()> {
    debugging::assert_equal([1, 1], 1, ()).and(debugging::assert_less(1, 2, ()))?;
    debugging::assert_greater_equal(2, 2, ()).and(debugging::assert_positive(1, ()))?;
    assert_invalid(debugging::assert(false, tf::constant([7, 8]), "why"), "7 8");
    assert_invalid(debugging::assert_equal([1, 2], 1, ()), "x == y does not hold");
    assert_invalid(debugging::assert_less(2, 2, ()), "x < y does not hold");
    assert_invalid(debugging::assert_greater_equal(1, 2, ()), "x >= y does not hold");
    assert_invalid(debugging::assert_positive(0, "empty"), "empty");
    assert_same(debugging::check_numerics([1f32], "loss"), [1f32]);
    assert_invalid(debugging::check_numerics([f32::NAN], "loss"), "loss");
    Ok(())
}

#[test]
fn print_writes_each_time_that_a_function_runs() -> Result<()> {
    // The harness captures only Rust's macros, so the test reads a second run of itself.
    if std::env::var_os("FERROFLOW_PRINT").is_some() {
        let options = || tf::Print::new().output_stream("stdout").sep(" is ").end(";");
        let show = tf::function(|x: Tensor| tf::print(("x".into_tensor(), &x), options()).map(|()| x));
        return [[1, 2], [3, 4]].into_iter().try_for_each(|x| show.call(tf::constant(x)).map(drop));
    }
    let mut command = std::process::Command::new(std::env::current_exe()?);
    let output = command.arg("print_writes_each_time").env("FERROFLOW_PRINT", "1").output()?;
    assert!(String::from_utf8_lossy(&output.stdout).contains("x is [1 2];x is [3 4];"), "{output:?}");
    Ok(())
}

#[test]
fn nests_flatten_and_pack() -> Result<()> {
    let [a, b, c] = [1, 2, 3].map(|value| tf::constant(value).unwrap());
    let nested = Tensors::named([("z", Tensors::from(a.clone())), ("pair", Tensors::from(vec![b, c]))])?;
    assert_eq!((nest::is_nested(&nested), nest::is_nested(&a.into())), (true, false));
    assert_same(nest::flatten(&nested)?, [2, 3, 1]);
    assert_same(nest::pack_sequence_as(&nested, tf::unstack([7, 8, 9], 0))?.field("z"), 9);
    let negated = nest::map_structure(|leaf| tf::negative(leaf), &nested)?;
    assert_same(negated.field("z"), -1);
    nest::assert_same_structure(&nested, negated)?;
    assert_invalid(nest::assert_same_structure(&nested, nest::flatten(&nested)?), "differ");
    Ok(())
}

#[test]
fn a_function_captures_tensors_and_variables_and_can_step_out_of_its_trace() -> Result<()> {
    let (offset, gain) = (tf::constant(1f32)?, tf::Variable::new(2f32)?);
    let function = tf::function(|x: Tensor| {
        let first_gain = tf::init_scope(|| gain.read_value()?.item::<f32>())?;
        (x * &gain + &offset + f64::from(first_gain)).eval()
    });
    let concrete: tf::ConcreteFunction = function.get_concrete_function([TensorSpec::new((), tf::float32)])?;
    gain.assign(10)?;
    assert_same(concrete.call(tf::constant(3f32)), 33f32);
    assert_eq!(concrete.variables(), [gain]);
    Ok(())
}

#[test]
fn tensors_are_saved_and_restored_by_name() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let prefix = &*format!("{}/new/weights", folder.path().display());
    let save =
        tf::function(|x: Tensor| tf::io::save_v2(prefix, ["x", "name"], [""; 2], (&x, tf::constant("a"))).map(|()| x));
    save.call(tf::constant(SQUARE))?;
    let restored = tf::io::restore_v2(prefix, ["name", "x"], ["", "2 2 -:1,1"], [tf::string, tf::int32])?;
    assert_same(&restored[0], "a");
    assert_same(&restored[1], [[2], [4]]);
    assert_same(tf::train::load_checkpoint(prefix)?.get_tensor("x"), SQUARE);
    assert_invalid(tf::io::restore_v2(prefix, ["x"], [""], [tf::float32]), "saved as int32");
    for slice in ["2 2 -:1,2", "2 3 -:-", "2 2 -", "-", "2 2 -:18446744073709551615,1", "2 2 -:-1,1"] {
        assert_invalid(tf::io::restore_v2(prefix, ["x"], [slice], [tf::int32]), "is not a slice");
    }
    assert_fails(tf::io::save_v2(prefix, ["x"], ["2 0,1"], tf::constant([1])), ErrorKind::Unimplemented, "slice");
    Ok(())
}

#[test]
fn making_and_rearranging() -> Result<()> {
    assert_eq!(tf::constant(1u8)?.dtype(), tf::dtypes::uint8);
    assert_same((tf::zeros_like([7, 8]), tf::ones_like([7, 8])), [[0, 0], [1, 1]]);
    assert_same(tf::rank(SQUARE), 2);
    assert_same(tf::squeeze([[[1], [2]]], ()), [1, 2]);
    assert_same(tf::roll([1, 2, 3], 1, 0), [3, 1, 2]);
    assert_same(tf::repeat([1, 2], [2, 1], 0), [1, 1, 2]);
    assert_same(tf::split([1, 2, 3, 4], 2, 0)?.to_vec(), SQUARE);
    assert_same(tf::meshgrid([[1, 2], [3, 4]], ())?.to_vec(), [[[1, 2], [1, 2]], [[3, 3], [4, 4]]]);
    let (values, places) = tf::unique([9, 4, 9], ())?;
    assert_same(values, [9, 4]);
    assert_same(places, [0, 1, 0]);
    Ok(())
}

#[test]
fn linspace_spans_vectors_along_a_new_axis() {
    assert_same(tf::linspace([0f32, 10.], [1f32, 20.], 2), [[0f32, 10.], [1., 20.]]);
    assert_same(tf::linspace([0f32, 1.], 5, 1), [[0f32, 1.]]);
    assert_same(tf::linspace(0f32, f32::INFINITY, 3), [0., f32::INFINITY, f32::INFINITY]);
}

#[test]
fn a_sequence_mask_has_the_length_that_is_asked_for() -> Result<()> {
    assert_eq!(tf::sequence_mask([1u8, 2], 300)?.shape(), [2, 300]);
    assert_same(tf::sequence_mask([1.5f32, 2.5], 3), [[true, false, false], [true, true, false]]);
    assert_same(tf::sequence_mask([1.5f32, 2.5], ()), [[true, true, false], [true, true, true]]);
    Ok(())
}

#[test]
fn only_a_cast_changes_a_tensors_dtype() -> Result<()> {
    assert_invalid(tf::convert_to_tensor(tf::constant(1i64 << 40), tf::int32), "use cast");
    assert_invalid(tf::convert_to_tensor(tf::Variable::new(1f32)?, tf::float64), "use cast");
    assert_same(tf::convert_to_tensor(tf::np::arange(2), tf::int32), [0, 1]);
    Ok(())
}
