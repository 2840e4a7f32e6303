//! `np`'s functions against NumPy's results, which tools/numpy_results.py records from the tables here.

use ferroflow::{self as tf, ErrorKind, IntoTensors, NDArray, Reduce, Result, np, s};
use serde_json::Value;

/// The arrays that the script has under the same names.
fn inputs() -> Result<[NDArray; 5]> {
    Ok([
        np::array([[3, -1, 4], [1, 5, -9]])?,
        np::array([[0.5f32, -1.25, 2.5], [3.75, 0.1, -0.6]])?,
        np::arange(24)?.reshape([2, 3, 4])?,
        np::array([2.0, np::nan, -np::inf, 0.0, 2.0, np::nan])?,
        np::array([200u8, 3, 0, 3])?,
    ])
}

fn differences(python: &str, recorded: &Value, got: Result<tf::Tensors>) -> Result<Option<String>> {
    let recorded: Vec<(String, Vec<usize>, String)> = serde_json::from_value(recorded[python].clone()).expect(python);
    let Ok(arrays) = &got else { return Ok(Some(format!("{python}: {got:?}"))) };
    let mut agrees = arrays.len() == recorded.len();
    for (array, (dtype, shape, values)) in arrays.iter().zip(&recorded) {
        let tolerance = match array.dtype() {
            tf::float16 => 1e-3,
            tf::float32 => 1e-6,
            _ => 1e-13,
        };
        let is_close = |(got, want): (&f64, f64)| match want.is_finite() {
            true => (got - want).abs() <= tolerance * want.abs().max(1.0),
            false => got.to_string() == want.to_string(),
        };
        let (got, wanted) = (tf::cast(array, tf::float64)?, values.split_whitespace().map(|n| n.parse().unwrap()));
        agrees &= array.dtype().name() == dtype && array.shape().dims()? == shape;
        agrees &= got.as_slice()?.iter().zip(wanted).all(is_close);
    }
    Ok((!agrees).then(|| format!("{python}: got {arrays:?}, but NumPy gives {recorded:?}")))
}

macro_rules! check {
    ($($python:literal => $rust:expr;)*) => {{
        let recorded: Value = serde_json::from_str(include_str!("../data/numpy.json")).unwrap();
        let wrong = [$(differences($python, &recorded, $rust.into_tensors())?),*];
        assert!(wrong.iter().all(Option::is_none), "{}", wrong.into_iter().flatten().collect::<Vec<_>>().join("\n"));
        Ok(())
    }};
}

#[test]
fn creation() -> Result<()> {
    let [a, f, _, _, u] = &inputs()?;
    check! {
        "array([pi, e, euler_gamma, inf, nan])" => np::array([np::pi, np::e, np::euler_gamma, np::inf, np::nan]);
        "asarray(a, float32)" => np::asarray(a, np::float32);
        "a[:, newaxis]" => a.slice(s![.., np::newaxis]);
        "arange(2, 5), arange(5, 2), arange(9, -3, -4)" => [np::arange(2..5), np::arange((5, 2)), np::arange((9, -3, -4))];
        "arange(1, 1.3, 0.1), arange(1.0, 0)" => [np::arange((1, 1.3, 0.1)), np::arange((1.0, 0))];
        "linspace(0, 1, 4), linspace(2, 3, 1)" => [np::linspace(0, 1, 4), np::linspace(2, 3, 1)];
        "linspace(0, f[0], 3, endpoint=False)" => np::linspace(0, f.slice("0"), np::Linspace::new().num(3).endpoint(false));
        "zeros(2), zeros((), bool), ones((1, 2), int8)" => [np::zeros(2, ()), np::zeros((), np::bool), np::ones([1, 2], np::int8)];
        "empty((2, 0))" => np::empty([2, 0], ());
        "full((2, 2), [1.5, 2]), full(1, 7, uint8)" => [np::full([2, 2], [1.5, 2.], ()), np::full(1, 7, np::uint8)];
        "zeros_like(f), ones_like(a, float16)" => [np::zeros_like(f, ()), np::ones_like(a, np::float16)];
        "full_like(u, 9)" => np::full_like(u, 9, ());
        "eye(2), eye(2, 3, 1, int32)" => [np::eye(2, ()), np::eye(2, np::Eye::new().m(3).k(1).dtype(np::int32))];
        "frombuffer(b'abcd', uint16)" => np::frombuffer(b"abcd", np::uint16);
        "meshgrid(u, f[0])" => np::meshgrid([u, &*f.slice("0")?], ());
        "meshgrid(u, u[:2], indexing='ij')" => np::meshgrid([u, &*u.slice(":2")?], "ij");
    }
}

#[test]
fn rearranging() -> Result<()> {
    let [a, f, c, _, u] = &inputs()?;
    check! {
        "reshape(a, (-1, 2)), ravel(f)" => [np::reshape(a, [-1, 2]), np::ravel(f)];
        "transpose(a), transpose(c, (1, -1, 0))" => [np::transpose(a, ()), np::transpose(c, [1, -1, 0])];
        "expand_dims(u, -1), expand_dims(u, (2, 0))" => [np::expand_dims(u, -1), np::expand_dims(u, [2, 0])];
        "squeeze([[[1.0]]]), squeeze([[[1.0]]], 1)" => [np::squeeze([[[1.]]], ()), np::squeeze([[[1.]]], 1)];
        "moveaxis(c, 0, -1), moveaxis(c, (0, 1), (2, 0))" => [np::moveaxis(c, 0, -1), np::moveaxis(c, [0, 1], [2, 0])];
        "broadcast_to(u, (2, 4))" => np::broadcast_to(u, [2, 4]);
        "flip(a), flip(a, -1)" => [np::flip(a, ()), np::flip(a, -1)];
        "roll(a, 1), roll(a, -1, 1), roll(a, 1, (0, 1))" => [np::roll(a, 1, ()), np::roll(a, -1, 1), np::roll(a, 1, [0, 1])];
        "tile(a, 2), tile(u, (2, 1))" => [np::tile(a, 2), np::tile(u, [2, 1])];
        "repeat(a, 2), repeat(a, [0, 2, 1], 1)" => [np::repeat(a, 2, ()), np::repeat(a, [0, 2, 1], 1)];
        "pad(a, 1), pad(u, (0, 2), constant_values=7)" => [np::pad(a, 1, ()), np::pad(u, [0, 2], np::Pad::new().constant_values(7))];
        "pad(a, [[0, 1], [2, 0]], 'edge')" => np::pad(a, [[0, 1], [2, 0]], "edge");
        "[pad(a[0], 7, x) for x in ('wrap', 'reflect', 'symmetric')]" => ["wrap", "reflect", "symmetric"].map(|x| np::pad(a.slice("0"), 7, x));
        "concatenate([a, f], -1), stack([u, u], 1)" => [np::concatenate([a, f], -1), np::stack([u, u], 1)];
        "hstack([u, u]), hstack([a, a]), vstack([u, u])" => [np::hstack([u, u]), np::hstack([a, a]), np::vstack([u, u])];
        "dstack([u, u]), dstack([a, c])" => [np::dstack([u, u]), np::dstack([a, c])];
        "split(u, 2), split(a, [1, -1, 9], 1)" => (np::split(u, 2, 0), np::split(a, [1, -1, 9], 1));
    }
}

#[test]
fn elementwise() -> Result<()> {
    let [a, f, _, v, u] = &inputs()?;
    check! {
        "add(a, f), subtract(u, 4), multiply(f, 2)" => [np::add(a, f), np::subtract(u, 4), np::multiply(f, 2)];
        "divide(a, 0), floor_divide(f, 0.3), remainder(a, -4)" => [np::divide(a, 0), np::floor_divide(f, 0.3), np::remainder(a, -4)];
        "power(a, 2), power(2, f), square(u)" => [np::power(a, 2), np::power(2, f), np::square(u)];
        "maximum(v, 1), minimum(a, 0.5)" => [np::maximum(v, 1), np::minimum(a, 0.5)];
        "equal(v, v), not_equal(a, 1), less(a, f)" => [np::equal(v, v), np::not_equal(a, 1), np::less(a, f)];
        "less_equal(u, 3), greater(u, -1), greater_equal(f, 0.1)" => [np::less_equal(u, 3), np::greater(u, -1), np::greater_equal(f, 0.1)];
        "sqrt(a), sqrt(u), exp(f), log(v)" => [np::sqrt(a), np::sqrt(u), np::exp(f), np::log(v)];
        "expm1(f), log1p(f), sin(a), cos(f), tan(f)" => [np::expm1(f), np::log1p(f), np::sin(a), np::cos(f), np::tan(f)];
        "arcsin(f), arccos(f), arctan(v), arctan2(a, 2)" => [np::arcsin(f), np::arccos(f), np::arctan(v), np::arctan2(a, 2)];
        "sinh(f), cosh(f), tanh(v)" => [np::sinh(f), np::cosh(f), np::tanh(v)];
        "abs(a), negative(u), sign(v), sign(u)" => [np::abs(a), np::negative(u), np::sign(v), np::sign(u)];
        "floor(f), ceil(f), floor(a)" => [np::floor(f), np::ceil(f), np::floor(a)];
        "round(f), round(f, 1), round(a * 5, -1), round(u)" => [np::round(f, ()), np::round(f, 1), np::round(a * 5, -1), np::round(u, ())];
        "clip(a, 0, 3.5), clip(v, -1, 1), clip(u, -5, 100)" => [np::clip(a, 0, 3.5), np::clip(v, -1, 1), np::clip(u, -5, 100)];
        "logical_and(u, True), logical_or(v, 0)" => [np::logical_and(u, true), np::logical_or(v, 0)];
        "logical_xor(u, 1), logical_not(u)" => [np::logical_xor(u, 1), np::logical_not(u)];
        "isnan(v), isinf(v), isfinite(v), isinf(u)" => [np::isnan(v), np::isinf(v), np::isfinite(v), np::isinf(u)];
        "isclose(v, v + 1e-6), isclose(1, v)" => [np::isclose(v, v + 1e-6, ()), np::isclose(1, v, ())];
        "isclose(v, v + 1, 0, 1, True)" => np::isclose(v, v + 1, np::Tolerance::new().rtol(0.).atol(1.).equal_nan(true));
        "array([allclose(a, a + 1e-9), allclose(a, f)])" => np::array([np::allclose(a, a + 1e-9, ())?, np::allclose(a, f, ())?]);
        "array([array_equal(a, a * 1.0), array_equal(a, u)])" => np::array([np::array_equal(a, a * 1.0)?, np::array_equal(a, u)?]);
    }
}

#[test]
fn statistics() -> Result<()> {
    let [a, f, c, v, u] = &inputs()?;
    check! {
        "sum(u), prod(a, 0), mean(c, (0, 2)), mean(f)" => [np::sum(u, ()), np::prod(a, 0), np::mean(c, [0, 2]), np::mean(f, ())];
        "amin(a, 1), amax(v), min(f), max(u > 3)" => [np::amin(a, 1), np::amax(v, ()), np::min(f, ()), np::max(u.greater(3), ())];
        "var(a), std(f, 1, ddof=1)" => [np::var(a, ()), np::std(f, np::Variance::new().axis(1).ddof(1))];
        "any(u), all(u), argmax(v), argmin(a, 0)" => [np::any(u, ()), np::all(u, ()), np::argmax(v, ()), np::argmin(a, 0)];
        "cumsum(u), cumprod(f, 1)" => [np::cumsum(u, ()), np::cumprod(f, 1)];
        "average(a, 0), average(a, 0, [1, 3])" => [np::average(a, 0), np::average(a, np::Average::new().axis(0).weights([1, 3]))];
        "average(f, weights=a, keepdims=True)" => np::average(f, np::Average::new().weights(a).keepdims(true));
        "median(a), median(f, 1), median(v), median(v[2:5])" => [np::median(a, ()), np::median(f, 1), np::median(v, ()), np::median(v.slice("2:5"), ())];
        "percentile(c, [0, 33, 100], (0, 2), keepdims=True)" => np::percentile(c, [0, 33, 100], Reduce::from([0, 2]).keepdims(true));
        "diff(u), diff(a, 2), diff(a > 0, axis=0)" => [np::diff(u, ()), np::diff(a, 2), np::diff(a.greater(0), np::Diff::new().axis(0))];
        "bincount(u[1:]), bincount([1, 1], [0.5, 2], 3)" => [np::bincount(u.slice("1:"), ()), np::bincount([1, 1], np::Bincount::new().weights([0.5, 2.]).minlength(3))];
        "histogram(a), histogram(f, 3), histogram([1.0], 2)" => [np::histogram(a, ()), np::histogram(f, 3), np::histogram([1.], 2)];
        "histogram(a, [0.0, 1, 4], weights=f, density=True)" => np::histogram(a, np::Histogram::new().bins([0., 1., 4.]).weights(f).density(true));
        "histogram(v, 1, (0, 2))" => np::histogram(v, np::Histogram::from(1).range((0., 2.)));
    }
}

#[test]
fn selecting_sorting_and_multiplying() -> Result<()> {
    let [a, f, c, v, u] = &inputs()?;
    check! {
        "where(a > 0, f, 0), where(u, 1.5, u)" => [np::where_(a.greater(0), f, 0), np::where_(u, 1.5, u)];
        "nonzero(a > 1), nonzero(v)" => [np::nonzero(a.greater(1)), np::nonzero(v)];
        "take(a, [[-1], [0]]), take(c, 1, 1)" => [np::take(a, [[-1], [0]], ()), np::take(c, 1, 1)];
        "diag(a, 1), diag(a, -1), diag(a, 5), diag(u[:2], -1)" => [np::diag(a, 1), np::diag(a, -1), np::diag(a, 5), np::diag(u.slice(":2"), -1)];
        "triu(c, 1), tril(f), tril(u, -1)" => [np::triu(c, 1), np::tril(f, 0), np::tril(u, -1)];
        "sort(v), sort(a, 0), sort(a > 0), sort(u > 0)" => [np::sort(v, ()), np::sort(a, 0), np::sort(a.greater(0), ()), np::sort(u.greater(0), ())];
        "argsort(v, stable=True), argsort(f, 0)" => [np::argsort(v, ()), np::argsort(f, 0)];
        "searchsorted([1, 3, 3], f), searchsorted([1, 3, 3], 3, 'right')" => [np::searchsorted([1, 3, 3], f, ()), np::searchsorted([1, 3, 3], 3, "right")];
        "unique(v), unique(a > 0), unique(u[:0])" => [np::unique(v), np::unique(a.greater(0)), np::unique(u.slice(":0"))];
        "unique_counts(u), unique_inverse(a % 2)" => [np::unique_counts(u), np::unique_inverse(a % 2)];
        "dot(u, u), dot(a, f.T), dot(a, c), dot(c, u)" => [np::dot(u, u), np::dot(a, f.t()), np::dot(a, c), np::dot(c, u)];
        "dot(0.5, a), matmul(a[0], c), matmul(a > 0, a.T < 0)" => [np::dot(0.5, a), np::matmul(a.slice("0"), c), np::matmul(a.greater(0), a.t()?.less(0))];
        "outer(u, f)" => np::outer(u, f);
    }
}

#[test]
fn indexing() -> Result<()> {
    let [a, _, c, _, u] = &inputs()?;
    check! {
        "c[[1, 0], None, [0, 2]], c[:, [0, 2], ..., [1, 3]]" => [c.slice(s![[1, 0], NewAxis, [0, 2]]), c.slice(s![.., [0, 2], ..., [1, 3]])];
        "c[::-1, 1, [[3], [0]]], c[0, ::-1, u > 0]" => [c.slice(s![..;-1, 1, [[3], [0]]]), c.slice(s![0, ..;-1, u.greater(0)])];
        "c[a > 0, 1::2], c[a > 3, [0, -1]]" => [c.slice(s![a.greater(0), 1..;2]), c.slice(s![a.greater(3), [0, -1]])];
        "c[:, True, 1], c[array(1), :, array(2)]" => [c.slice(s![.., np::array(true), 1]), c.slice(s![np::array(1), .., np::array(2)])];
        "c[:, :0, [1]], c[:0][:, 2], c[:, :0][[1]]" => [c.slice(s![.., ..0, [1]]), c.slice(":0")?.slice(":, 2"), c.slice(":, :0")?.slice(s![[1]])];
    }
}

#[test]
fn norms() -> Result<()> {
    use np::linalg::{Norm, norm};
    let [a, f, c, _, u] = &inputs()?;
    check! {
        "linalg.norm(c), linalg.norm(f, axis=1)" => [norm(c, ()), norm(f, Norm::new().axis(1))];
        "[linalg.norm(u, x) for x in (0, 1, 2, 3, inf, -inf)]" => [0., 1., 2., 3., np::inf, -np::inf].map(|x| norm(u, x));
        "[linalg.norm(a, x) for x in (1, -1, inf, 'fro')]" => [norm(a, 1), norm(a, -1), norm(a, np::inf), norm(a, "fro")];
        "linalg.norm(c, 1, (2, 0), True)" => norm(c, Norm::from(1).axis([2, 0]).keepdims(true));
    }
}

#[test]
fn decompositions() -> Result<()> {
    use np::linalg::{self, Svd};
    let ([a, _, c, _, u], m) = (&inputs()?, &np::array([[4., 1., -2.], [1., 3., 0.5], [-2., 0.5, 6.]])?);
    let fitted = |a: &NDArray, b: Result<NDArray>| {
        linalg::lstsq(a, b, ()).map(|(x, errors, rank, s)| (x, errors, np::array(rank), s))
    };
    // The sign of each singular vector and eigenvector is arbitrary.
    let unsigned = |parts: Result<tf::Tensors>| parts?.map(|part| tf::abs(part));
    assert_eq!(linalg::inv([[1, 2], [2, 4]]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    check! {
        "linalg.inv(m), linalg.det(a[:, :2])" => [linalg::inv(m), linalg::det(a.slice(":, :2"))];
        "linalg.solve(m, a[0]), linalg.solve(m, c)" => [linalg::solve(m, a.slice("0")), linalg::solve(m, c)];
        "[abs(x) for x in linalg.svd(a)]" => unsigned(linalg::svd(a, ()).into_tensors());
        "[abs(x) for x in linalg.svd(a, False)]" => unsigned(linalg::svd(a, Svd::new().full_matrices(false)).into_tensors());
        "[abs(x) for x in linalg.eigh(m)]" => unsigned(linalg::eigh(m).into_tensors());
        "linalg.qr(a.T), linalg.qr(a.T, 'complete')" => [linalg::qr(a.t(), ()), linalg::qr(a.t(), "complete")];
        "[(x, e, int64(r), s) for x, e, r, s in [linalg.lstsq(a.T, u[1:]), linalg.lstsq(a, a)]]" => [fitted(&a.t()?, np::array(u.slice("1:"))), fitted(a, np::array(a))];
        "[linalg.norm(a, x) for x in (2, -2, 'nuc')]" => [linalg::norm(a, 2), linalg::norm(a, -2), linalg::norm(a, "nuc")];
    }
}

#[test]
fn strings_sort_by_their_bytes() -> Result<()> {
    assert_eq!(np::sort([["b", "c"], ["a", "d"]], 0)?, [["a", "c"], ["b", "d"]]);
    let (words, counts) = np::unique_counts(["to", "be", "to"])?;
    assert!(words == ["be", "to"] && counts == [1, 2]);
    Ok(())
}

#[test]
fn bad_arguments_are_errors_at_the_callers_line() -> Result<()> {
    let [a, f, _, v, u] = &inputs()?;
    let refused = [
        (np::arange((0, 1, 0)), "step"),
        (np::arange(np::inf), "inf"),
        (np::zeros([2, -1], ()), "negative"),
        (np::frombuffer(b"abc", np::int16), "not 3"),
        (np::full_like(u, 0.5, ()), "astype"),
        (np::concatenate(Vec::<NDArray>::new(), 0), "at least one"),
        (np::moveaxis(a, [0, 0], [0, 1]), "twice"),
        (np::pad(a, 1, "mean"), "symmetric"),
        (np::repeat(a, -1, ()), "negative"),
        (np::take(a, 6, ()), "out of range"),
        (np::percentile(f, 101, ()), "0 to 100"),
        (np::average(u, np::Average::new().weights([0; 4])), "zero"),
        (np::histogram(v, ()).map(|both| both.0), "NaN"),
        (np::random::choice(3, np::random::Choice::from(4).replace(false)), "4 rows"),
        (np::random::choice(2, np::random::Choice::new().p([0.5, 0.6])), "sum to"),
        (np::random::normal(0, -1, ()), "negative"),
        (np::linalg::norm(a, 3), "not 3"),
    ];
    for (result, words) in refused {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(words), "{error:?}");
        assert_eq!(error.location().map(|at| at.file()), Some(file!()), "{error:?}");
    }
    assert_eq!(np::ones([1i64 << 31, 1 << 31], ()).unwrap_err().kind(), ErrorKind::ResourceExhausted);
    Ok(())
}

#[test]
fn random_values_repeat_and_have_their_distribution() -> Result<()> {
    use np::random::{self, Choice};
    let is_near = |got: Result<NDArray>, want: &[f64]| np::allclose(got, want, np::Tolerance::new().atol(0.1));
    random::seed(3);
    let (first, mut rng) = (random::rand([2, 3])?, random::default_rng(3));
    random::seed(3);
    assert_eq!(rng.clone().random(4)?, rng.random(4)?);
    assert_eq!(random::random([2, 3])?, first, "a generator leaves the shared stream alone");

    for normal in [random::normal([0, 5], 2, [4000, 2])?, rng.normal([0, 5], 2, [4000, 2])?] {
        assert!(is_near(normal.mean(0), &[0., 5.])? && is_near(normal.std(0), &[2.])?);
    }
    assert!(is_near(random::randn(4000)?.std(()), &[1.])? && is_near(rng.standard_normal(4000)?.std(()), &[1.])?);
    for uniform in [random::uniform(-1, 3, 4000)?, rng.uniform(-1, 3, 4000)?] {
        assert!(is_near(np::percentile(uniform, [0, 50, 100], ()), &[-1., 1., 3.])?);
    }
    assert_eq!(random::normal([0, 1], 1, ())?.dims(), [2]);
    assert!(np::unique(random::randint(-1, 2, 99))? == [-1, 0, 1] && np::unique(rng.integers(0, 2, 99))? == [0, 1]);

    let (ordered, mut shuffled) = (np::arange(20)?, [np::arange(20)?, np::arange(20)?]);
    random::shuffle(&mut shuffled[0])?;
    rng.shuffle(&mut shuffled[1])?;
    let all = Choice::from(20).replace(false);
    let drawn = [
        random::permutation(20)?,
        rng.permutation(&ordered)?,
        rng.choice(20, all.clone())?,
        rng.choice(20, all.p([0.05; 20]))?,
    ];
    for order in shuffled.into_iter().chain(drawn) {
        assert!(order != ordered && np::sort(order, ())? == ordered);
    }
    let words = random::choice(["a", "b", "c"], Choice::from(4000).p([0.2, 0., 0.8]))?;
    assert!(np::unique(&words)? == ["a", "c"] && is_near(words.equal("c")?.mean(()), &[0.8])?);
    assert_eq!(random::choice([[1, 2]], ())?, [1, 2]);
    Ok(())
}

#[test]
fn edges_that_are_easy_to_get_wrong() -> Result<()> {
    let x = np::linspace(0, 1000, 10_000)?.astype(np::float32)?;
    let (line, _, rank, _) = np::linalg::lstsq(np::stack([np::array(&x), np::ones_like(&x, ())], 1), &x * 2 + 500, ())?;
    let tenths = (np::arange(11)? / 10).eval()?.astype(np::float32)?;
    let [.., u] = inputs()?;
    check! {
        "[(x, r) for t in [float32(linspace(0, 1000, 10000))] for x, _, r, _ in [linalg.lstsq(stack([t, t ** 0], 1), t * 2 + 500)]]" => [Ok(line), np::asarray(rank, np::int32)];
        "linalg.lstsq([[1, 0], [2, 0]], [1, 2], -1)[0]" => np::linalg::lstsq([[1, 0], [2, 0]], [1, 2], -1.0)?.0;
        "histogram(float32(arange(11) / 10))" => np::histogram(&tenths, ());
        "histogram(u, 2, weights=arange(4))[0]" => np::histogram(&u, np::Histogram::from(2).weights(np::arange(4)))?.0;
        "average(u, weights=float32([1, 2, 3, 4]))" => np::average(&u, np::Average::new().weights([1f32, 2., 3., 4.]));
        "pad(int32([[1]]), 1, constant_values=(7, 8))" => np::pad([[1]], 1, np::Pad::new().constant_values([7, 8]));
        "repeat(u[:2], [True, False])" => np::repeat(u.slice(":2"), [true, false], ());
        "take(u, [True, False])" => np::take(&u, [true, false], ());
        "linalg.norm([], inf)" => np::linalg::norm([0f64; 0], np::inf);
    }
}

#[test]
fn a_median_beside_an_infinity_is_that_infinity() -> Result<()> {
    assert_eq!(np::median([[-np::inf, 0.], [0., np::inf]], 1)?, [-np::inf, np::inf]);
    assert_eq!(np::percentile([-np::inf, 0.], [50], ())?, [-np::inf]);
    Ok(())
}
