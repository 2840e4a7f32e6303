//! `tf::lookup`.

use ferroflow::lookup::{KeyValueTensorInitializer as Pairs, *};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, ErrorKind, Result, Tensor};

use crate::support::{assert_fails, assert_invalid, assert_same};

#[test]
fn a_static_table_works_eagerly_and_traced() -> Result<()> {
    let table = StaticHashTable::new(Pairs::new([3i64, -1], ["three", "minus one"])?, "?")?;
    assert_same(table.lookup([[3i64], [0]]), [["three"], ["?"]]);
    assert_same(tf::function(|keys: Tensor| table.lookup(keys)).call(tf::constant([-1i64])), ["minus one"]);
    assert_same(table.size(), 2i64);
    assert_same(table.export()?.1, ["minus one", "three"]);
    assert_invalid(table.lookup("3"), "maps int64 to string");
    assert_fails(StaticHashTable::new(Pairs::new([1, 1], [2, 3])?, 0), ErrorKind::FailedPrecondition, "two");
    Ok(())
}

#[test]
fn a_vocabulary_file_with_buckets_gives_tensorflows_ids() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("words.txt");
    let read = |keys, dtype, values| TextFileInitializer::new(&path, tf::string, keys, dtype, values, ());
    let lines = || read(TextFileIndex::WholeLine, tf::int64, TextFileIndex::LineNumber);
    assert_fails(StaticHashTable::new(lines(), -1), ErrorKind::NotFound, "words.txt");

    std::fs::write(&path, "\u{feff}a\r\nb\n\r\n")?;
    let vocabulary = StaticVocabularyTable::new(lines(), 5)?;
    assert_same(vocabulary.lookup(["b", "a", "hello"]), [1i64, 0, 3]);
    assert_same(vocabulary.size(), 7i64);

    let columns = || read(TextFileIndex::Column(1), tf::float32, TextFileIndex::Column(0));
    assert_invalid(StaticHashTable::new(columns(), 0), "line 1 has no column 1");
    std::fs::write(&path, "0.5\tx\n2\ty")?;
    assert_same(StaticHashTable::new(columns(), 0)?.lookup(["y", "x"]), [2f32, 0.5]);
    Ok(())
}

#[test]
fn a_mutable_table_takes_changes() -> Result<()> {
    let table = MutableHashTable::new(tf::string, tf::float64, -1)?;
    table.insert(["a", "b", "a"], [1., 2., 3.])?;
    table.remove(["b", "c"])?;
    assert_same(table.lookup(["a", "b"]), [3., -1.]);
    assert_same(table.export()?.0, ["a"]);
    Ok(())
}

fn mutable_table(container: &str, shared_name: &str) -> Result<Tensor> {
    let call = op("MutableHashTable").attr("key_dtype", tf::int32).attr("value_dtype", tf::int32);
    call.attr("container", container).attr("shared_name", shared_name).output()
}

fn insert_and_count(table: &Tensor, key: &Tensor) -> Result<Tensor> {
    op("LookupTableInsert").inputs([table, key, key]).outputs()?;
    op("LookupTableSize").input(table).output()
}

#[test]
fn a_node_keeps_its_table_whatever_the_shapes() {
    let count = tf::function(|keys: Tensor| insert_and_count(&mutable_table("", "")?, &keys));
    let count = count.input_signature([tf::TensorSpec::new([-1], tf::int32)]);
    assert_same(count.call(tf::constant([1])), 1i64);
    assert_same(count.call(tf::constant([2, 3])), 3i64);
}

#[test]
fn a_name_is_shared_inside_its_container_while_the_table_lives() -> Result<()> {
    let held = mutable_table("one", "shared")?;
    insert_and_count(&held, &tf::constant(1)?)?;
    assert_same(insert_and_count(&mutable_table("one", "shared")?, &tf::constant(2)?), 2i64);
    assert_same(insert_and_count(&mutable_table("other", "shared")?, &tf::constant(2)?), 1i64);
    drop(held);
    assert_same(insert_and_count(&mutable_table("one", "shared")?, &tf::constant(3)?), 1i64);
    Ok(())
}

#[test]
fn values_may_be_rows() -> Result<()> {
    let call = op("MutableHashTableOfTensorsV2").attr("key_dtype", tf::int64).attr("value_dtype", tf::int32);
    let table = call.attr("value_shape", [2]).output()?;
    op("LookupTableInsertV2").input(&table).input([5i64]).input([[1, 2]]).outputs()?;
    assert_same(op("LookupTableFindV2").input(&table).input([0i64, 5]).input([8, 9]).output(), [[8, 9], [1, 2]]);
    Ok(())
}

#[test]
fn a_vocabularys_lines_may_end_in_cr_alone() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    for (text, ids) in [("a\rb\r", [0i64, 1, -1]), ("a\rb\nb\n", [-1, 1, 0])] {
        std::fs::write(file.path(), text)?;
        let (keys, values) = (TextFileIndex::WholeLine, TextFileIndex::LineNumber);
        let entries = TextFileInitializer::new(file.path(), tf::string, keys, tf::int64, values, ());
        assert_same(StaticHashTable::new(entries, -1)?.lookup(["a", "b", "a\rb"]), ids);
    }
    Ok(())
}
