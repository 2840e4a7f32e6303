//! `NDArray`: conversion, indexing, operators, reductions and printing.

use ferroflow::{self as tf, DType, ErrorKind, NDArray, Result, s};
use serde_json::Value;

use crate::support::{assert_close, assert_fails, assert_same};

fn counting<const N: usize>(shape: [usize; N]) -> NDArray {
    NDArray::from_vec((0..shape.iter().product::<usize>() as i32).collect(), shape).unwrap()
}

fn recorded(part: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../data/ndarray.json")).unwrap();
    all[part].as_array().unwrap().clone()
}

fn dtype(name: &Value) -> DType {
    name.as_str().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(words), "{error:?}");
}

#[test]
fn prints_as_numpy_does() -> Result<()> {
    for case in recorded("printed") {
        let hex = case[2].as_str().unwrap();
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let shape: Vec<usize> = serde_json::from_value(case[1].clone()).unwrap();
        let array = NDArray::from_bytes(bytes, dtype(&case[0]), shape)?;
        assert_eq!(array.to_string(), case[3].as_str().unwrap(), "{}", case[0]);
        assert_eq!(format!("{array:?}"), case[4].as_str().unwrap());
    }
    assert_eq!(format!("{:?}", NDArray::new(["a", "é"])?), r"array([b'a', b'\xc3\xa9'], dtype=object)");
    assert_eq!(format!("{:.2}", NDArray::new([1. / 3., 2.5])?), "[0.33 2.5 ]");
    assert_eq!(NDArray::new([0.1, 2.])?.astype(tf::bfloat16)?.to_string(), "[0.1 2. ]");
    assert_eq!(tf::constant([[1f32], [2.]])?.to_string(), "tf.Tensor(\n[[1.]\n [2.]], shape=(2, 1), dtype=float32)");
    Ok(())
}

#[test]
fn promotes_as_numpy_does() -> Result<()> {
    let one = |dtype| NDArray::new([1]).unwrap().astype(dtype).unwrap();
    for case in recorded("promoted") {
        for (other, promoted) in case[1].as_object().unwrap() {
            let product = (one(dtype(&case[0])) * one(other.parse()?)).eval()?;
            assert_eq!((product.dtype(), product == [1]), (dtype(promoted), true), "{} * {other}", case[0]);
        }
    }
    let results =
        [one(tf::uint8) + 1, one(tf::uint8) + 0.5, 0.5 * one(tf::float32), one(tf::bool) + 1, one(tf::int8) / 300];
    let dtypes = results.map(|result| result.eval().unwrap().dtype());
    assert_eq!(dtypes, [tf::uint8, tf::float64, tf::float32, tf::int64, tf::float64]);
    assert_refused((one(tf::uint8) + 300).eval(), "300 does not fit in uint8");
    assert_refused((NDArray::new(["a"])? + 1).eval(), "no dtype in common");
    Ok(())
}

#[test]
fn converts_to_and_from_rust_data() -> Result<()> {
    let x = NDArray::try_from(vec![vec![[1u16, 2]], vec![[3, 4]]])?;
    assert_eq!((x.dims(), x.ndim(), x.size(), x.dtype()), (&[2, 1, 2][..], 3, 4, tf::uint16));
    assert_eq!(x.tolist::<Vec<[Vec<u16>; 1]>>()?, [[[1, 2]], [[3, 4]]]);
    assert_eq!(x.tobytes()?, [1, 0, 2, 0, 3, 0, 4, 0]);
    assert_eq!(NDArray::new(["a", "b"])?.tolist::<Vec<String>>()?, ["a", "b"]);
    assert_eq!(NDArray::new([&x.ravel(), &NDArray::new([0.5; 4])?])?, [[1., 2., 3., 4.], [0.5; 4]]);
    assert_refused(x.tolist::<Vec<u16>>(), "depth 1");
    assert_refused(x.ravel().tolist::<[u16; 3]>(), "array of 3");
    assert_refused(x.as_slice::<f32>(), "cannot be read as float32");
    assert_eq!(x.reshape([-1, 2])?.t()?.astype(tf::float32)?.flatten().to_vec::<f32>()?, [1., 3., 2., 4.]);
    assert_eq!(counting([3, 2]).iter()?.rev().collect::<Vec<_>>(), [[4, 5], [2, 3], [0, 1]]);
    assert!(NDArray::new(1)?.iter().is_err());
    Ok(())
}

#[test]
fn shares_memory_until_it_is_written() -> Result<()> {
    let tensor = tf::constant([1, 2, 3])?;
    let mut array = tensor.numpy()?;
    assert_eq!(tf::Tensor::from(&array).as_bytes()?.as_ptr(), tensor.as_bytes()?.as_ptr());
    let mut tail = NDArray::from(array.slice("1:")?);
    tail.as_mut_slice::<i32>()?[0] = 9;
    array.set(s![-1], 7)?;
    assert!(tensor.numpy()? == [1, 2, 3] && array == [1, 2, 7] && tail == [9, 3]);
    let address = array.as_bytes()?.as_ptr();
    array.set(s![1..], array.slice(s![..-1])?)?;
    assert!(array == [1, 1, 2] && array.as_bytes()?.as_ptr() == address);
    assert_ne!(array.copy()?.as_bytes()?.as_ptr(), address);
    Ok(())
}

#[test]
fn indexes_by_positions_and_ranges() -> Result<()> {
    let element = NDArray::new([5, 6, 7, 8])?.slice(s![1])?;
    assert_eq!((element.item::<i32>()?, element.ndim()), (6, 0));
    assert_eq!(counting([3, 2]).slice(s![.., 1])?, [1, 3, 5]);
    let x = counting([2, 3, 4]);
    assert_eq!(x.slice(s![.., 1..-1, ..;-1])?, [[[7, 6, 5, 4]], [[19, 18, 17, 16]]]);
    assert_eq!(x.slice(s![-1, ..., NewAxis, 3..0;-2])?, [[[15, 13]], [[19, 17]], [[23, 21]]]);
    assert_eq!(x.slice(s![5.., ..;i64::MIN, -9..i64::MAX])?.dims(), [0, 1, 4]);
    assert_refused(x.slice(s![0, 3]), "index 3 is out of range for axis 1 of size 3");
    assert_refused(x.slice(s![0, 0, 0, 0]), "too long");
    assert_refused(x.slice(s![..., ...]), "one ellipsis");
    assert_refused(x.slice(s![0.5..]), "must be an integer");
    Ok(())
}

#[test]
fn indexes_by_masks_and_arrays() -> Result<()> {
    assert_eq!(counting([3, 2]).slice(s![[false, true, true]])?, [[2, 3], [4, 5]]);
    let x = counting([2, 3, 4]);
    assert_eq!(x.slice(s![(&x % 10).eval()?.equal(0)])?, [0, 10, 20]);
    assert_eq!(x.slice(s![.., [2, 0], [-1, 1]])?, [[11, 1], [23, 13]]);
    assert_eq!(x.slice(s![[[0], [1]], [0, 2], ..;-3])?, [[[3, 0], [11, 8]], [[15, 12], [23, 20]]]);
    // Arrays, and positions beside them, that a range parts put their axes first.
    assert_eq!(x.slice(s![[0, 1], .., [1, 2]])?, [[1, 5, 9], [14, 18, 22]]);
    assert_eq!(x.slice(s![1, .., [0, 3]])?, [[12, 16, 20], [15, 19, 23]]);
    assert_eq!(x.slice(s![.., x.slice(s![0])?.greater(9)])?, [[10, 11], [22, 23]]);
    assert_eq!(x.slice(s![NDArray::new(false)])?.dims(), [0, 2, 3, 4]);
    assert_eq!(x.slice(s![.., Vec::<i32>::new()])?.dims(), [2, 0, 4]);
    assert_eq!(NDArray::new(["a", "b"])?.slice(s![[1, 1, 0]])?, ["b", "b", "a"]);
    assert_refused(x.slice(s![.., [0, -4]]), "index -4 is out of range for axis 1");
    assert_refused(x.slice(s![[u64::MAX]]), "out of range");
    assert_refused(x.slice(s![[true]]), "mask of shape (1,)");
    assert_refused(x.slice(s![[0, 1], [0, 1, 2]]), "cannot be broadcast");
    assert_refused(x.slice(s![[0.5]]), "not float64");
    Ok(())
}

#[test]
fn assigns_through_every_kind_of_index() -> Result<()> {
    let mut x = NDArray::new([[0f32; 3]; 3])?;
    x.set(s![[0, 1, 2], [[2, 0, 1]]], 1)?;
    assert_eq!(x, [[0, 0, 1], [1, 0, 0], [0, 1, 0]]);
    x.set(s![..;-2, 1..], [[[5], [6]]])?;
    x.set(s![x.equal(0)], -1)?;
    x.set(s![[1, 1]], [[7], [8]])?;
    assert_eq!(x, [[-1, 6, 6], [8, 8, 8], [-1, 5, 5]]);

    let mut bytes = NDArray::new([1u8, 2])?;
    bytes.set(s![..], [3., 4.])?;
    assert_refused(bytes.set(s![0], 2.5), "astype");
    assert_refused(bytes.set(s![..], [1, 256]), "astype");
    assert_refused(bytes.set(s![[0, 2]], 0), "out of range");
    assert_refused(bytes.set(s![..], [1, 2, 3]), "shape (3,)");
    assert_eq!(bytes, [3, 4]);
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
fn reaches_past_two_gibibytes() -> Result<()> {
    const ROW: usize = 1 << 30;
    // The system provides zeroed pages only as they are touched.
    let mut x = NDArray::from_vec(vec![0u8; 3 * ROW], [3, ROW])?;
    x.set(s![-1, -1], 7)?;
    x.set(s![[2], [-2]], 6)?;
    assert_eq!(x.slice(s![2, -3..])?, [0, 6, 7]);
    assert_eq!(x.ravel().slice(s![[3 * ROW - 1]])?, [7]);
    assert_eq!(x.as_slice::<u8>()?[3 * ROW - 1], 7);
    Ok(())
}

#[test]
fn operators_have_numpys_meaning() -> Result<()> {
    let (x, flags) = (NDArray::new([-7, 7])?, NDArray::new([true, false])?);
    assert_eq!((2 * &x - [[1], [2]] + x.pow(2)).eval()?, [[34, 62], [33, 61]]);
    assert_eq!(((&x / 2).eval()?, (&x % 3).eval()?), (NDArray::new([-3.5, 3.5])?, NDArray::new([2, 1])?));
    assert_eq!(x.floordiv(2)?, [-4, 3]);
    assert_eq!(NDArray::new([1., -1., 1.])?.floordiv([0.1, 0.3, 0.])?, [9., -4., f64::INFINITY]);
    assert_eq!((-NDArray::new([1u8])?).eval()?, [255]);
    assert_eq!((!&flags | (&flags & x.less(0))).eval()?, [true, true]);
    assert_eq!(((&flags + &flags) ^ true).eval()?, [false, true]);
    assert_eq!(((!&x & 12 | 1) ^ [2u8, 0]).eval()?, [7, 9]);
    assert_eq!(NDArray::new([0u8, 255])?.less(300)?, [true, true]);
    assert_eq!(NDArray::new([-1, i64::MAX])?.less([u64::MAX, 1 << 63])?, [true, true]);
    assert_eq!(counting([2, 2]).matmul([0.5, 1.])?, [1., 4.]);
    assert_eq!(NDArray::new([1u8, 2])?.matmul([[1u8], [3]])?, [7]);
    assert!(x != [[-7, 7]] && x != [-7., 7.000001] && NDArray::new([f32::NAN])? != [f32::NAN]);
    assert_refused(x.floordiv(0), "division by zero");
    assert_refused((&flags - &flags).eval(), "bools");
    assert_eq!((&x + [1, 2, 3]).eval().unwrap_err().location().map(|at| at.line()), Some(line!()));

    let mut y = NDArray::new([1f32, 2.])?;
    y.assign_add(&x)?;
    y.assign_mul(3)?;
    y.assign_sub(1)?;
    y.assign_div(2)?;
    assert_eq!(y.to_vec::<f32>()?, [-9.5, 13.]);
    assert_refused(x.clone().assign_div(1), "cannot be updated");
    Ok(())
}

#[test]
fn stays_eager_while_tensors_are_traced_and_taped() -> Result<()> {
    let (x, w) = (NDArray::new([1f32, 2.])?, tf::Variable::new(3f32)?);
    let tape = tf::GradientTape::new();
    let y = tf::reduce_sum(&x * &w, ())?;
    assert_eq!(tape.gradient(&y, &w)?.numpy()?.item::<f32>()?, 3.);
    let traced = tf::function(move |t: tf::Tensor| (t * (&x * 2).eval()?.sum(())?.item::<f32>()?).eval());
    assert_eq!(traced.call(tf::constant(2f32))?.item::<f32>()?, 12.);
    Ok(())
}

#[test]
fn reduces_along_axes() -> Result<()> {
    let x = NDArray::new([[7u8, 2, 9], [4, 8, 3]])?;
    assert_eq!(x.min(1)?, [2, 3]);
    assert_eq!(counting([2, 3, 4]).max([0, 2])?, [15, 19, 23]);
    assert_eq!(x.prod(())?.item::<u64>()?, 12096);
    assert_eq!(x.greater(3)?.sum(0)?.to_vec::<i64>()?, [2, 1, 1]);
    assert_eq!(x.mean(tf::Reduce::new().axis(1).keepdims(true))?, [[6.], [5.]]);
    assert_eq!((x.var(0)?, x.std(0)?), (NDArray::new([2.25, 9., 9.])?, NDArray::new([1.5, 3., 3.])?));
    assert_eq!((x.argmax(())?.item::<i64>()?, x.argmin(1)?.to_vec::<i64>()?), (2, vec![1, 2]));
    assert_eq!(NDArray::new([[1., f64::NAN], [1., 0.]])?.argmax(1)?, [1, 0]);
    assert!(x.cumsum(())? == [7, 9, 18, 22, 30, 33] && x.cumprod(0)? == [[7, 2, 9], [28, 16, 27]]);
    assert!(x.all(())?.item::<bool>()? && x.less(3)?.any(1)? == [true, false]);
    assert_refused(counting([2, 0]).max(1), "no elements");
    assert_refused(x.sum(2), "axis 2");
    Ok(())
}

#[test]
fn shuffles_whole_rows() -> Result<()> {
    let (mut x, ordered) = (counting([20, 2]), counting([20, 2]));
    tf::np::random::seed(1);
    x.shuffle()?;
    assert_ne!(x, ordered);
    assert_eq!(x.slice(s![tf::argsort(x.slice(s![.., 0]), ())])?, ordered);
    Ok(())
}

#[test]
fn its_methods_pass_gradients_to_a_variable() -> Result<()> {
    let (x, w) = (NDArray::new([[1f64, 2.]])?, tf::Variable::new([[3f32], [4.]])?);
    let tape = tf::GradientTape::new().persistent(true);
    assert_close(tape.gradient(x.matmul(&w), &w)?, [[1.], [2.]]);
    assert_close(tape.gradient(x.t()?.pow(&w), &w)?, [[0.], [16. * 2f64.ln()]]);
    tape.stop();

    let traced = tf::function(|| x.matmul(&w));
    assert_close(traced.call(()), [[11.]]);
    w.assign([[1f32], [1.]])?;
    assert_close(traced.call(()), [[3.]]);
    Ok(())
}

#[test]
fn np_refuses_to_cut_a_gradient_or_fix_a_variable() -> Result<()> {
    use tf::np;
    let (mut x, w) = (NDArray::new([1f32, 2.])?, tf::Variable::new([3f32, 4.])?);
    let tape = tf::GradientTape::new();
    let y = tf::square(&w)?;
    let results = [np::dot(&x, &w), np::sum(&y, ()), np::add(&x, &y), np::stack([&y, &y], 0), np::exp(&w)];
    results.into_iter().for_each(|result| assert_fails(result, ErrorKind::FailedPrecondition, "a tape watches"));
    assert_fails(x.assign_add(&w), ErrorKind::FailedPrecondition, "a tape watches");
    assert_fails(x.set(s![..], &y), ErrorKind::FailedPrecondition, "a tape watches");
    assert_same(np::argmax(&y, ()), 1i64);
    assert_same(x.less(&y), [true, true]);
    assert_same(np::sum(y.numpy(), ()), 25f32);
    assert_close(tape.gradient(&y, &w)?, [6., 8.]);
    assert_same(np::sum(&y, ()), 25f32);

    let frozen = |work: &dyn Fn() -> Result<NDArray>| tf::function(|| work().map(tf::Tensor::from)).call(());
    assert_fails(frozen(&|| np::dot(&x, &w)), ErrorKind::FailedPrecondition, "present value");
    assert_fails(frozen(&|| np::array(&w)), ErrorKind::FailedPrecondition, "present value");
    assert_fails(frozen(&|| x.less(&w)), ErrorKind::FailedPrecondition, "present value");
    Ok(())
}

#[test]
fn a_tensor_is_not_the_array_that_it_was_made_of() -> Result<()> {
    let n = NDArray::new(3f32)?;
    let (p, q) = (tf::constant(&n)?, tf::Tensor::from(&n));
    let tape = tf::GradientTape::new();
    tape.watch([&p, &q])?;
    let [by_p, by_q] = tape.gradient(&p * &n + &q * 10, [&p, &q])?;
    assert_close((by_p, by_q), [3., 10.]);
    Ok(())
}

#[test]
fn a_slice_is_read_only_until_it_is_copied() -> Result<()> {
    let x = counting([2, 2]);
    let row: tf::NDArrayView = x.slice(s![1])?;
    assert_eq!((&row + x.slice(s![0]) * &row).eval()?, [2, 6]);
    let mut own = row.copy()?;
    own.set(s![0], 9)?;
    assert!(own == [9, 3] && row == [2, 3] && x.iter()?.next_back().is_some_and(|last| last == row));
    Ok(())
}

#[test]
fn bare_integers_have_64_bits() {
    use tf::np;
    assert_same(np::power(2, 40), 1i64 << 40);
    assert_same(np::square(100_000), 10_000_000_000i64);
    assert_same(np::where_([true, false], 1, 0), [1i64, 0]);
    assert_same(np::full([1], 7, ()), [7i64]);
    assert_same(np::full([1], 7u8, ()), [7u8]);
    assert_same(np::add([1], 1), [2i32]);
}
