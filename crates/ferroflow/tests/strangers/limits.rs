//! Each limit that `docs/security.md` states, from just inside it and from past it.

use std::fmt::Debug;

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, ErrorKind, Result, Tensors, keras, np};
use ferroflow_formats::archive::{self, Compression};
use ferroflow_formats::proto::{self, AttrKind, FunctionDef};
use ferroflow_formats::{DataType, RawArray, npy, picture};

use crate::crafting::{constant, function, node, ones, reference, run};
use crate::support::{assert_close, assert_fails};
use crate::targets::{self, MAX_BYTES, MAX_ROUNDS};

#[track_caller]
fn assert_exhausted<T: Debug>(result: Result<T>, words: &str) {
    assert_fails(result, ErrorKind::ResourceExhausted, words);
}

#[test]
fn a_declared_size_must_be_backed_by_bytes() -> Result<()> {
    let four_bytes = proto::TensorProto { tensor_content: vec![0; 4].into(), ..ones() };
    assert_fails(run(vec![constant("c", &[1 << 40], four_bytes)], vec![], "c:0", ()), ErrorKind::DataLoss, "and has 4");

    let (folder, header) =
        (tempfile::tempdir()?, b"{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}\n");
    std::fs::write(folder.path().join("a.npy"), [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header].concat())?;
    assert_fails(np::load(folder.path().join("a.npy")), ErrorKind::DataLoss, "a.npy");
    Ok(())
}

#[test]
fn a_small_file_cannot_unpack_to_much() -> Result<()> {
    let repeated = |count: usize| run(vec![constant("c", &[count as i64], ones())], vec![], "c:0", ());
    assert_eq!(repeated(MAX_BYTES / 4)?.shape()?, [MAX_BYTES / 4]);
    assert_exhausted(repeated(MAX_BYTES / 4 + 1), "the limit is 1048576");

    let (folder, zeros) = (tempfile::tempdir()?, vec![0; MAX_BYTES + 1]);
    let [arrays, model, records] = ["a.npz", "a.keras", "a.tfrecord"].map(|name| folder.path().join(name));
    let array = npy::encode(&RawArray::from_bytes(DataType::UInt8, vec![zeros.len()], zeros.clone())?)?;
    for (path, entry) in [(&arrays, "a.npy"), (&model, "config.json")] {
        let mut writer = archive::Writer::create(path)?;
        writer.add(entry, &array, Compression::Deflated).and_then(|()| writer.finish())?;
    }
    let mut writer = tf::io::TFRecordWriter::new(&records, "GZIP")?;
    writer.write(&zeros).and_then(|()| writer.close())?;
    assert_exhausted(np::load_npz(&arrays), "the limit is 1048576");
    assert_exhausted(keras::models::load_model(&model, ()), "the limit is 1048576");
    assert_exhausted(tf::data::TFRecordDataset::new(records, "GZIP")?.iter().next().unwrap(), "the limit is 1048576");
    Ok(())
}

#[test]
fn an_image_is_measured_before_it_is_decoded() -> Result<()> {
    targets::limit();
    let decode = |side: usize| {
        let pixels = RawArray::from_bytes(DataType::UInt8, vec![side, side, 1], vec![0; side * side])?;
        tf::image::decode_png(tf::ByteString::from(picture::encode(&pixels, picture::Encoding::Png(None))?), ())
    };
    assert_eq!(decode(1000)?.shape(), [1000, 1000, 1]);
    assert_exhausted(decode(1025), "the limit is 1048576");
    Ok(())
}

#[test]
fn an_op_cannot_make_a_larger_tensor_than_is_allowed() -> Result<()> {
    let outer = |side| {
        let factors = [constant("column", &[side, 1], ones()), constant("row", &[side], ones())];
        run([&factors[..], &[node("sum", "AddV2", &["column", "row"], [])]].concat(), vec![], "sum:0", ())
    };
    assert_eq!(outer(512)?.shape()?, [512, 512]);
    assert_exhausted(outer(513), "max_tensor_bytes");
    Ok(())
}

/// Calls `f0` on a one.
fn call(functions: impl IntoIterator<Item = FunctionDef>) -> Result<Tensors> {
    run(vec![constant("one", &[], ones()), node("y", "f0", &["one"], [])], Vec::from_iter(functions), "y:0", ())
}

/// Functions that each have a body which may call the next, down to one that doubles.
fn chain(depth: usize, body: impl Fn(&str) -> Vec<proto::NodeDef>) -> Result<Tensors> {
    let last = function(&format!("f{}", depth - 1), vec![node("y", "AddV2", &["x", "x"], [])]);
    call((1..depth).map(|next| function(&format!("f{}", next - 1), body(&format!("f{next}")))).chain([last]))
}

#[test]
fn calls_nest_only_so_deep() {
    let once = |next: &str| vec![node("y", next, &["x"], [])];
    assert_close(chain(64, once), 2);
    assert_exhausted(chain(65, once), "max_call_depth");
    assert_exhausted(call([function("f0", once("f0"))]), "max_call_depth");

    // Branches take the most stack, both while they are imported and while they are planned.
    let branch = |next: &str| {
        let coin = node("coin", "RandomUniform", &["shape"], [("dtype", AttrKind::Type(1))]);
        let shape = constant("shape", &[0], proto::TensorProto { dtype: 3, ..Default::default() });
        let (always, branches) = (
            node("always", "Less", &["coin", "x"], []),
            [("then_branch", reference(next)), ("else_branch", reference("f63"))],
        );
        vec![shape, coin, always, node("y", "If", &["always", "x"], branches)]
    };
    assert_close(chain(64, branch), 2);
}

#[test]
fn calls_that_double_at_each_level_are_cut_short() {
    let twice = |next: &str| vec![node("first", next, &["x"], []), node("y", next, &["first"], [])];
    assert_close(chain(4, twice), 256);
    assert_exhausted(chain(60, twice), "max_inlined_nodes");
}

#[test]
fn a_loop_that_does_not_end_is_stopped() {
    let count_to = |end: usize| {
        let bound = constant("end", &[], proto::TensorProto { float_val: vec![end as f32], ..ones() });
        call([
            function(
                "f0",
                vec![node("y", "While", &["x"], [("cond", reference("more")), ("body", reference("step"))])],
            ),
            function("more", vec![bound, node("y", "LessEqual", &["x", "end"], [])]),
            function("step", vec![constant("one", &[], ones()), node("y", "AddV2", &["x", "one"], [])]),
        ])
    };
    assert_close(count_to(MAX_ROUNDS), MAX_ROUNDS + 1);
    assert_exhausted(count_to(usize::MAX), "max_loop_rounds");
}

#[test]
fn lists_are_bounded_in_length_and_in_depth() -> Result<()> {
    targets::limit();
    let list_of = |name, dtype: tf::DType, size: i32| {
        op(name).input(tf::zeros([0], tf::int32)).input(size).attr("element_dtype", dtype).output()
    };
    let stack = |len| {
        op("TensorListStack")
            .input(list_of("TensorListReserve", tf::float32, len))
            .input(-1)
            .attr("element_dtype", tf::float32)
            .output()
    };
    assert_close(stack(2), [0, 0]);
    assert_exhausted(stack(i32::MAX), "max_tensor_bytes");

    let empty = list_of("EmptyTensorList", tf::DType::Variant, -1)?;
    let nest = |depth| {
        (0..depth).try_fold(empty.clone(), |inner, _| op("TensorListPushBack").input(&empty).input(inner).output())
    };
    assert_close(op("TensorListLength").input(nest(64)).output(), 1);
    assert_exhausted(nest(65), "max_call_depth");
    Ok(())
}

#[test]
fn a_long_chain_of_nodes_takes_no_stack() {
    let link = |at: usize| node(&format!("n{at}"), "Neg", &[&format!("n{}", at - 1)], []);
    let nodes = (1..=20_000).rev().map(link).chain([constant("n0", &[], ones())]);
    assert_close(run(nodes.collect(), vec![], "n20000:0", ()), 1);
}

#[test]
fn deeply_nested_text_and_messages_are_refused() {
    assert_fails(keras::models::model_from_json(&"[".repeat(100_000)), ErrorKind::DataLoss, "recursion limit");
    let wrap = |inner, _| {
        let attr = [("f".into(), proto::AttrValue { value: Some(inner) })].into();
        AttrKind::Func(Box::new(proto::NameAttrList { name: "f".into(), attr }))
    };
    let deep = node("deep", "NoOp", &[], [("_f", (0..40).fold(AttrKind::B(true), wrap))]);
    assert_fails(run(vec![deep], vec![], "deep", ()), ErrorKind::DataLoss, "recursion limit");
}

#[test]
fn a_lite_models_sparse_weights_and_skip_grams_are_bounded() -> Result<()> {
    targets::limit();
    let function =
        |name: &str| tf::lite::Interpreter::from_bytes(crate::lite::CASES[name].model.clone(), ())?.function();
    assert_exhausted(function("densify_vast"), "the limit is 1048576");

    let grams = |words: usize| function("skip_gram_skipping")?.call(tf::constant(["a ".repeat(words)])?);
    assert_eq!(grams(100)?[0].shape(), [9 * 100 - 36]);
    assert_exhausted(grams(10_000), "max_unpacked_bytes");
    Ok(())
}
