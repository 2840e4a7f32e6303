//! `data`: sources in memory, transformations and threads. Expected elements are those of `tf.data`.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex, mpsc};

use ferroflow::data::{AUTOTUNE, Batch, Cardinality, Dataset, Interleave, Options, PaddedBatch, Shuffle, Window};
use ferroflow::{self as tf, Error, ErrorKind, NDArray, Result, Tensor, Tensors, np};

fn range(stop: i64) -> Dataset {
    Dataset::range(stop).unwrap()
}

fn numbers(elements: impl IntoIterator<Item = Result<Tensors>>) -> Vec<i64> {
    elements.into_iter().map(|element| element.unwrap().single().unwrap().item().unwrap()).collect()
}

/// The elements as NumPy prints them, after checking their number against the cardinality.
#[track_caller]
pub fn shown(dataset: &Dataset) -> String {
    let show = |element: Tensors| element.iter().map(|x| x.numpy().unwrap().to_string()).collect::<Vec<_>>().join(",");
    let elements: Vec<_> = dataset.iter().map(|element| show(element.unwrap())).collect();
    assert!([Cardinality::Unknown, Cardinality::Finite(elements.len())].contains(&dataset.cardinality()));
    elements.join(" ").replace('\n', "")
}

fn spec(dataset: &Dataset) -> String {
    dataset.element_spec().unwrap().to_string()
}

#[track_caller]
pub fn failure(dataset: &Dataset) -> Error {
    dataset.iter().find_map(Result::err).expect("the pipeline fails")
}

#[test]
fn sources() -> Result<()> {
    assert_eq!(shown(&Dataset::range((5, -1, -2))?), "5 3 1");
    assert_eq!(shown(&Dataset::range((5, 1))?), "");
    assert_eq!(numbers(Dataset::range((i64::MIN, i64::MAX, i64::MAX))?), [i64::MIN, -1, i64::MAX - 1]);
    let (x, y) = (np::array([[1, 2], [3, 4]])?, np::array(["a", "b"])?);
    assert_eq!(shown(&Dataset::from_tensors((&x, &y))?), "[[1 2] [3 4]],[b'a' b'b']");

    let named = Dataset::from_tensor_slices((Tensors::named([("word", &y), ("ids", &x)]), &y))?;
    assert_eq!(shown(&named), "[1 2],b'a',b'a' [3 4],b'b',b'b'");
    assert_eq!(spec(&named), r#"[{"ids": int32 (2,), "word": string ()}, string ()]"#);
    assert_eq!(named.element_spec()?.items()[0].names(), ["ids", "word"]);
    let ids = named.batch(2, ()).map(|fields: BTreeMap<String, Tensor>, _: Tensor| Ok(fields["ids"].clone()), ());
    assert_eq!(shown(&ids), "[[1 2] [3 4]]");

    let generated = Dataset::from_generator(|| (1..3).map(|len| (tf::range(len), tf::constant(len))));
    assert_eq!((shown(&generated), shown(&generated)), ("[0],1 [0 1],2".into(), "[0],1 [0 1],2".into()));
    assert_eq!(spec(&generated), "[int32 (None,), int32 ()]");

    let error = Dataset::from_tensor_slices((&x, np::arange(3))).unwrap_err();
    assert!(error.message().contains("[int32 (2, 2), int64 (3,)] do not share a first axis"), "{error}");
    assert!(Dataset::range((0, 1, 0)).is_err() && Dataset::range(1.5).is_err());
    Ok(())
}

#[test]
fn choosing_and_combining() -> Result<()> {
    assert_eq!(shown(&range(9).skip(2).take(5).shard(2, 1)), "3 5");
    assert_eq!(shown(&range(2).repeat(2).concatenate(&range(1)).take(9)), "0 1 0 1 0");
    assert_eq!(shown(&Dataset::zip([&range(2).repeat(()), &range(4).skip(1)])), "0,1 1,2 0,3");
    assert_eq!(shown(&range(2).enumerate(5)), "5,0 6,1");
    assert_eq!(shown(&range(6).filter(|x: Tensor| (x % 2).eval()?.equal(0))), "0 2 4");
    assert_eq!(shown(&range(6).filter(|x: NDArray| Ok(x.item::<i64>()? > 3))), "4 5");
    assert_eq!(range(3).filter(|_: Tensor| Ok(false)).repeat(()).iter().count(), 0);
    assert_eq!(shown(&range(4).flat_map(|x: Tensor| Dataset::range(x))), "0 0 1 0 1 2");
    assert_eq!(range(4).reduce(tf::constant(0i64)?, |sum, x: Tensor| (sum + x).eval())?.item::<i64>()?, 6);

    let copies = |x: Tensor| Ok(Dataset::from_tensors(&x)?.repeat(x.item::<i64>()? as usize));
    assert_eq!(shown(&range(6).interleave(copies, 3)), "1 2 3 2 3 4 3 4 5 4 5 4 5 5 5");
    assert_eq!(
        shown(&range(6).interleave(copies, Interleave::from(2).block_length(2))),
        "1 2 2 3 3 3 4 4 5 5 4 4 5 5 5"
    );

    assert_eq!(range(2).repeat(()).batch(3, ()).cardinality(), Cardinality::Infinite);
    assert_eq!(range(2).repeat(()).take(7).batch(3, ()).cardinality().finite(), Some(3));
    assert_eq!(range(2).filter(|_: Tensor| Ok(true)).take(1).cardinality(), Cardinality::Unknown);
    Ok(())
}

#[test]
fn batching() -> Result<()> {
    let whole = Batch::new().drop_remainder(true);
    assert_eq!(shown(&range(5).batch(2, ())), "[0 1] [2 3] [4]");
    assert_eq!(shown(&range(5).batch(2, whole.clone()).unbatch()), "0 1 2 3");
    assert_eq!(shown(&range(2).batch(usize::MAX, ())), "[0 1]");
    assert_eq!(spec(&range(5).batch(2, whole.clone()).batch(2, ())), "int64 (None, 2)");
    assert_eq!(spec(&range(5).batch(2, whole.clone()).concatenate(&range(5).batch(3, whole))), "int64 (None,)");

    assert_eq!(shown(&range(5).window(3, 2)), "[0 1 2] [2 3 4] [4]");
    assert_eq!(shown(&range(7).window(2, 3)), "[0 1] [3 4] [6]");
    assert_eq!(shown(&range(6).window(3, Window::from(1).stride(2).drop_remainder(true))), "[0 2 4] [1 3 5]");

    let ragged = Dataset::range(1..4)?.map(|n: Tensor| Ok((tf::fill((&n,), &n), n)), ());
    assert_eq!(shown(&ragged.padded_batch(2, ())), "[[1 0] [2 2]],[1 2] [[3 3 3]],[3]");
    let to = |len: usize| PaddedBatch::new().padded_shapes([[len].into(), ().into()]).padding_values(9);
    assert_eq!(shown(&ragged.padded_batch(2, to(3).drop_remainder(true))), "[[1 9 9] [2 2 9]],[1 2]");
    assert_eq!(spec(&ragged.padded_batch(2, to(3))), "[int64 (None, 3), int64 (None,)]");
    assert!(failure(&ragged.padded_batch(2, to(2))).message().contains("(3,) cannot be padded to (2,)"));
    assert!(failure(&ragged.batch(2, ())).message().contains("shapes (1,) and (2,)"));
    Ok(())
}

#[test]
fn a_maps_spec_is_traced_or_else_observed() {
    let pairs = range(4).batch(2, Batch::new().drop_remainder(true));
    assert_eq!(spec(&pairs.map(|x: Tensor| Ok((tf::one_hot(&x, 4, ()), x)), ())), "[float32 (2, 4), int64 (2,)]");
    assert_eq!(spec(&pairs.map(|x: NDArray| x.cumsum(()), ())), "int64 (None,)");
}

#[test]
fn wrong_arguments_are_errors_on_iteration() {
    let floats = range(1).map(|x: Tensor| tf::cast(x, tf::float32), ());
    for (dataset, words) in [
        (range(3).batch(0, ()), "batch: the size"),
        (range(3).window(2, 0), "window: the shift"),
        (range(3).shuffle(0, ()), "buffer_size"),
        (range(3).shard(2, 2), "not among 2 shards"),
        (range(3).unbatch(), "first axis"),
        (range(3).concatenate(&floats), "int64 () and float32 ()"),
        (range(3).map(|x: Tensor, _: Tensor| Ok(x), ()), "expected 2 tensors"),
        (range(3).map(|x: Tensor| Ok(x), 0), "num_parallel_calls"),
        (range(3).filter(|x: Tensor| Ok(x)), "bool"),
        (range(3).interleave(|x: Tensor| Dataset::range(x), 0), "cycle_length"),
        (Dataset::zip([]), "at least one"),
    ] {
        let error = failure(&dataset);
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(words), "{error}");
    }
}

#[test]
fn shuffles_anew_in_each_epoch_and_repeats_with_a_seed() {
    let shuffled = range(30).shuffle(30, 7);
    // A dataset that is derived for each epoch must still move on.
    let epochs = [numbers(&shuffled), numbers(shuffled.prefetch(1)), numbers(shuffled.prefetch(1))];
    assert_eq!(epochs.iter().collect::<HashSet<_>>().len(), 3);
    assert!(epochs.iter().all(|order| np::sort(order, ()).unwrap() == np::arange(30).unwrap()));
    assert_eq!(numbers(range(30).shuffle(30, 7)), epochs[0]);
    assert_eq!(numbers(range(30).shuffle(30, 7).iter_epoch(2)), epochs[2]);

    let twice = numbers(shuffled.repeat(2));
    assert_ne!(twice[..30], twice[30..]);
    let fixed = range(30).shuffle(30, Shuffle::new().reshuffle_each_iteration(false));
    assert_eq!(numbers(&fixed), numbers(&fixed));
    assert!(numbers(range(30).shuffle(3, 1)).iter().zip(0..).all(|(&value, position)| value < position + 3));

    let seeded = |seed| {
        tf::random::set_seed(seed);
        numbers(range(30).shuffle(30, ()))
    };
    assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2));
    let mut orders = BTreeMap::<_, usize>::new();
    let three = range(3).shuffle(3, 0);
    (0..600).for_each(|_| *orders.entry(numbers(&three)).or_default() += 1);
    assert!(orders.len() == 6 && orders.values().all(|count| (65..135).contains(count)), "{orders:?}");
}

#[test]
fn parallel_calls_change_neither_order_nor_random_values() {
    let epochs = |threads: usize| {
        np::random::seed(5);
        let noisy = range(50).map(|x: Tensor| Ok(x * 1000 + np::random::randint(0, 1000, ())), threads).prefetch(3);
        [numbers(&noisy), numbers(&noisy)]
    };
    let [first, second] = epochs(1);
    assert!(first != second && first.iter().map(|value| value / 1000).eq(0..50));
    assert!(first.iter().map(|value| value % 1000).collect::<HashSet<_>>().len() > 40);
    assert!([4, AUTOTUNE].iter().all(|&threads| epochs(threads) == [first.clone(), second.clone()]));

    // No call returns until three are under way.
    let together = Barrier::new(3);
    assert_eq!(shown(&range(6).map(move |x: Tensor| Ok((together.wait(), x).1), 3)), "0 1 2 3 4 5");
    let caller = std::thread::current().id();
    let is_here = range(2).map(move |_: Tensor| tf::constant(std::thread::current().id() == caller), 4);
    assert_eq!(shown(&is_here), "False False");
    assert_eq!(shown(&is_here.with_options(Options::new().private_threadpool_size(1)).take(2)), "True True");
}

fn counted(dataset: &Dataset) -> (Dataset, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    (dataset.map(move |x: Tensors| Ok((counter.fetch_add(1, Ordering::Relaxed), x).1), ()), calls)
}

#[test]
fn work_is_lazy_and_a_cache_keeps_only_a_whole_pass() {
    let (endless, calls) = counted(&range(i64::MAX));
    let mut batches = endless.batch(2, ()).iter();
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    assert!(batches.next().is_some() && calls.load(Ordering::Relaxed) == 2);

    let (source, calls) = counted(&range(5));
    let cached = source.cache();
    assert_eq!(shown(&cached.take(2)), "0 1");
    assert_eq!(shown(&cached.repeat(2)), "0 1 2 3 4 0 1 2 3 4");
    assert_eq!(calls.load(Ordering::Relaxed), 7);
}

#[test]
fn prefetch_works_ahead_and_dropping_stops_all_threads() {
    let (sender, reached) = mpsc::channel();
    let sender = Mutex::new(sender);
    let reporting = move |x: Tensor| Ok((sender.lock().unwrap().send(x.item::<i64>()?), x).1);
    // After the first element the filter passes none, so only the drop can end the search.
    let mut elements =
        range(i64::MAX).map(reporting, 2).filter(|x: Tensor| x.equal(0)).prefetch(2).prefetch(2).into_iter();
    assert_eq!(numbers(elements.next()), [0]);
    assert!(reached.iter().any(|value| value > 100));
    drop(elements);
    reached.try_iter().for_each(drop);
    assert_eq!(reached.try_recv(), Err(mpsc::TryRecvError::Disconnected), "no thread still holds the closure");
}

#[test]
fn an_error_or_panic_reaches_the_caller_in_its_place() {
    for threads in [1, 3] {
        let quotients = range(9).map(|x: Tensor| tf::math::floordiv(6, 2 - x), threads);
        let mut elements = quotients.prefetch(4).iter();
        assert_eq!(numbers(elements.by_ref().take(2)), [3, 6]);
        let error = elements.next().unwrap().unwrap_err().to_string();
        assert!(error.contains("division by zero") && error.contains("in map, at element 2"), "{error}");
        assert!(elements.next().is_none());
        for later in [quotients.skip(5), quotients.shard(4, 3), quotients.window(1, 4), quotients.cache().repeat(())] {
            assert!(failure(&later).message().contains("division by zero"));
        }

        let panicking = range(9).map(|_: Tensor| -> Result<Tensor> { panic!("in the closure") }, threads).prefetch(1);
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| panicking.iter().count())).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"in the closure"));
    }
}

#[test]
fn a_list_of_arrays_is_sliced_into_its_items() -> Result<()> {
    let list = vec![np::array([1, 2])?, np::array([3, 4])?];
    assert_eq!(shown(&Dataset::from_tensor_slices(list.clone())?), "[1 2] [3 4]");
    assert_eq!(shown(&Dataset::from_tensor_slices((list.clone(), np::arange(2)))?), "[1 2],0 [3 4],1");
    assert_eq!(shown(&Dataset::from_tensors(list)?), "[[1 2] [3 4]]");
    assert!(Dataset::from_tensor_slices([np::array([1, 2]), np::array([3])]).is_err());
    Ok(())
}

#[test]
fn ragged_tensors_are_sliced_and_batched_by_their_rows() -> Result<()> {
    let words = tf::ragged::constant([vec![1, 2], vec![3], vec![]])?;
    assert_eq!(shown(&Dataset::from_tensor_slices((&words, tf::range(3)))?), "[1 2],0 [3],1 [],2");
    assert_eq!(shown(&Dataset::from_tensors(&words)?.unbatch()), "[1 2] [3] []");

    let sentences = Dataset::from_tensor_slices(tf::RaggedTensor::from_row_lengths(&words, [1, 2])?)?;
    let padded = |rows: tf::RaggedTensor| rows.to_tensor(());
    assert_eq!(shown(&sentences.map(padded, ())), "[[1 2]] [[3] [0]]");
    assert_eq!(shown(&sentences.batch(2, ()).map(padded, ())), "[[[1 2]  [0 0]] [[3 0]  [0 0]]]");
    Ok(())
}

#[test]
fn sparse_tensors_are_sliced_and_batched_by_their_rows() -> Result<()> {
    let rows = Dataset::from_tensor_slices(tf::SparseTensor::new([[2, 0], [0, 1]], [7, 5], [3, 2])?)?;
    let dense = |entries: tf::SparseTensor| tf::sparse::to_dense(&entries, ());
    assert_eq!(shown(&rows.map(dense, ())), "[0 5] [0 0] [7 0]");
    assert_eq!(shown(&rows.batch(2, ()).map(dense, ())), "[[0 5] [0 0]] [[7 0]]");
    Ok(())
}

#[test]
fn long_chains_of_stages_fit_a_threads_stack() {
    let chained = |length, stage: fn(&Dataset) -> Dataset| {
        let last = (0..length).fold(range(1), |dataset, _| stage(&dataset));
        assert_eq!(spec(&last), "int64 ()");
        numbers(&last)
    };
    let check = move || {
        assert_eq!(chained(10_000, |dataset| dataset.concatenate(&range(1))).len(), 10_001);
        assert_eq!(chained(10_000, |dataset| range(1).concatenate(dataset)).len(), 10_001);
        assert_eq!(chained(5_000, |dataset| dataset.map(|x: Tensor| Ok(x + 1), ())), [5_000]);
        assert_eq!(
            chained(1_000, |dataset| dataset.take(9).shuffle(2, ()).repeat(1).batch(1, ()).unbatch().cache()),
            [0]
        );
    };
    std::thread::spawn(check).join().unwrap();
}

#[test]
fn named_tensors_are_padded_by_their_names() -> Result<()> {
    let named =
        |tokens: Result<Tensor>, labels: Result<Tensor>| Tensors::named([("tokens", tokens), ("labels", labels)]);
    let elements = Dataset::from_tensors(named(tf::constant([7]), tf::constant([1])))?;
    let by_name = PaddedBatch::new()
        .padded_shapes_like(named(tf::constant([3]), tf::constant([2])))
        .padding_values_like(named(tf::constant(0), tf::constant(-100)));
    assert_eq!(shown(&elements.padded_batch(1, by_name)), "[[   1 -100]],[[7 0 0]]");
    let by_position = PaddedBatch::new().padding_values([0, -100]);
    assert!(failure(&elements.padded_batch(1, by_position)).message().contains("padding_values_like"));
    Ok(())
}

#[test]
fn each_use_of_a_dataset_draws_anew_however_its_epoch_starts() {
    let noise = range(20).map(|_: Tensor| np::random::randint(0, 1 << 40, ()), ());
    let uniform = || tf::random::Uniform::new().maxval(1i64 << 40).dtype(tf::int64);
    let views = range(20).map(move |_: Tensor| tf::random::uniform((), uniform()), ());
    for once in [noise, views, range(20).shuffle(20, ())] {
        let twice = once.concatenate(&once);
        for epoch in 0..2 {
            let drawn = numbers(twice.iter());
            assert_ne!(drawn[..20], drawn[20..]);
            assert_eq!(drawn, numbers(twice.iter_epoch(epoch)));
        }
    }
}
