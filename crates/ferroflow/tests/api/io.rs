//! `tf::io`.

use ferroflow::io::{self, Feature, gfile};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, ByteString, ErrorKind, RaggedTensor, Result, SparseTensor, Tensor, Tensors};

use crate::support::{assert_fails, assert_invalid, assert_same};

#[test]
fn files_are_written_read_and_listed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name| gfile::join([folder.path(), std::path::Path::new(name)]).to_str().unwrap().to_owned();
    io::write_file(path("sub/b.txt"), "bee")?;
    io::write_file(path("a.txt"), "")?;
    assert_same(io::read_file(path("sub/b.txt")), "bee");
    assert_fails(io::read_file(path("c.txt")), ErrorKind::NotFound, "c.txt");
    assert_eq!(gfile::listdir(&folder)?, ["a.txt", "sub"]);
    assert_eq!(gfile::glob(&path("*/*.txt"))?, [folder.path().join("sub/b.txt")]);
    let top = (folder.path().to_owned(), vec!["sub".into()], vec!["a.txt".into()]);
    assert_eq!(gfile::walk(&folder)?, [top, (folder.path().join("sub"), vec![], vec!["b.txt".into()])]);
    Ok(())
}

#[test]
fn a_record_file_appears_when_it_is_closed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("data.tfrecord");
    let mut writer = io::TFRecordWriter::new(&path, ())?;
    writer.write("abc")?;
    assert!(!path.exists());
    writer.close()?;
    let bytes = std::fs::read(&path)?;
    assert_eq!((bytes.len(), &bytes[..8], &bytes[12..15]), (19, &3u64.to_le_bytes()[..], &b"abc"[..]));
    assert_invalid(io::TFRecordWriter::new(&path, "LZ4"), "LZ4");
    Ok(())
}

#[test]
fn tensors_to_and_from_bytes() -> Result<()> {
    let serialized = io::serialize_tensor([1, 2])?;
    assert_same(&serialized, ByteString::from(b"\x08\x03\x12\x04\x12\x02\x08\x02\"\x08\x01\0\0\0\x02\0\0\0"));
    assert_same(io::parse_tensor(&serialized, tf::int32), [1, 2]);
    assert_invalid(io::parse_tensor(&serialized, tf::float32), "int32");
    assert_invalid(io::parse_tensor("text", tf::int32), "not a serialized tensor");
    let padded = io::DecodeRaw::new().little_endian(false).fixed_length(4);
    assert_same(io::decode_raw(["\x01\x02\x03"], tf::int16, padded), [[0x102i16, 0x300]]);
    assert_invalid(io::decode_raw(["a", "bc"], tf::uint8, ()), "same length");
    assert_same(io::encode_base64("hi?>"), "aGk_Pg");
    assert_same(io::decode_base64(["aGk_Pg", "aGk_Pg=="]), ["hi?>"; 2]);
    Ok(())
}

#[test]
fn csv_fields_may_be_quoted_or_missing() -> Result<()> {
    let defaults = || (tf::constant([0i32; 0]), tf::constant("none"), tf::constant([-1f32]));
    let columns = io::decode_csv(["1,\"a,\"\"b\",2.5", "2,,"], defaults(), ())?;
    assert_same(&columns[0], [1, 2]);
    assert_same(&columns[1], ["a,\"b", "none"]);
    assert_same(&columns[2], [2.5f32, -1.]);
    assert_same(io::decode_csv("a;7;b", tf::constant(0), io::DecodeCsv::from(';').select_cols([1])), 7);
    assert_invalid(io::decode_csv(",a,1", defaults(), ()), "required");
    assert_invalid(io::decode_csv("1,a", defaults(), ()), "2 fields");
    assert_invalid(io::decode_csv("1,\"a,1", defaults(), ()), "closing quote");
    Ok(())
}

fn examples() -> Result<Tensor> {
    let first = Tensors::named([("x", tf::constant([1, 2]))]);
    let second = Tensors::named([("x", tf::constant([3])), ("word", tf::constant("hi")), ("y", tf::constant(0.5))]);
    tf::constant([io::serialize_example(first)?, io::serialize_example(second)?])
}

#[test]
fn examples_parse_into_dense_sparse_and_ragged_tensors() -> Result<()> {
    let first = examples()?.slice("0")?;
    assert_same(&first, ByteString::from(b"\n\r\n\x0b\n\x01x\x12\x06\x1a\x04\n\x02\x01\x02"));
    assert_same(io::parse_single_example(first, [("x", Feature::fixed_len([2, 1], tf::int64))]), [[1i64], [2]]);

    let features = [
        ("x", Feature::ragged(tf::int64)),
        ("y", Feature::fixed_len((), tf::float32).default_value(9)),
        ("word", Feature::var_len(tf::string)),
    ];
    let parsed = tf::function(|batch: Tensor| io::parse_example(batch, features.clone())).call(examples())?;
    assert_same(parsed.field("x")?.unpack::<RaggedTensor>()?.to_tensor(()), [[1i64, 2], [3, 0]]);
    assert_same(parsed.field("y"), [9f32, 0.5]);
    assert_same(tf::sparse::to_dense(&parsed.field("word")?.unpack::<SparseTensor>()?, ()), [[""], ["hi"]]);
    let sequence = Feature::fixed_len_sequence((), tf::int64).default_value(-1);
    assert_same(io::parse_example(examples(), [("x", sequence)]), [[1i64, 2], [3, -1]]);
    Ok(())
}

#[test]
fn the_older_parsing_ops_take_their_keys_elsewhere() -> Result<()> {
    let with_types = |call: tf::raw_ops::OpBuilder| {
        call.attr("sparse_types", [tf::int64]).attr("dense_shapes", [tf::TensorShape::scalar()]).input(9f32).outputs()
    };
    let batch = with_types(op("ParseExample").input(examples()).input([""; 0]).inputs(["x", "y"]))?;
    assert_same(&batch[0], [[0i64, 0], [0, 1], [1, 0]]);
    assert_same(&batch[3], [9f32, 0.5]);
    let single = op("ParseSingleExample").input(examples()?.slice("0")).attr("num_sparse", 1);
    let single = with_types(single.attr("sparse_keys", ["x"]).attr("dense_keys", ["y"]))?;
    assert_same(&single[0], [[0i64], [1]]);
    assert_same(&single[3], 9f32);
    Ok(())
}

#[test]
fn a_bad_example_names_the_feature() {
    let parse = |name, feature| io::parse_example(examples(), [(name, feature)]);
    assert_invalid(parse("y", Feature::fixed_len((), tf::float32)), "feature \"y\": it is required");
    assert_invalid(parse("x", Feature::fixed_len([2], tf::int64)), "example 1 has 1 values");
    assert_invalid(parse("x", Feature::var_len(tf::string)), "not a list of string");
    assert_invalid(io::parse_example(["\n\x7f"], [("x", Feature::var_len(tf::string))]), "example 0");
}

#[test]
fn patterns_match_what_they_do_in_tensorflow() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let top = folder.path().to_str().unwrap();
    for name in ["top.txt", "a/1.txt", "a/deep/2.txt", "a-b/3.txt", "b/4.txt"] {
        io::write_file(format!("{top}/{name}"), "")?;
    }
    let found = |pattern| gfile::glob(&format!("{top}/{pattern}")).unwrap();
    assert_eq!(found("**/*.txt"), ["a-b/3.txt", "a/1.txt", "b/4.txt"].map(|name| folder.path().join(name)));
    assert_eq!(found("[^a]/**.txt"), [folder.path().join("b/4.txt")]);
    assert_eq!(gfile::glob("./Cargo.tom?")?[0].to_str(), Some("./Cargo.toml"));
    assert_eq!(gfile::glob(".//Cargo.tom?")?, [std::path::Path::new("./Cargo.toml")]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_walk_follows_links_but_not_round_a_circle() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    io::write_file(path("cats/1.png").to_str().unwrap(), "")?;
    std::fs::create_dir(path("train"))?;
    std::os::unix::fs::symlink("../cats", path("train/cats"))?;
    std::os::unix::fs::symlink(".", path("train/again"))?;
    assert_eq!(gfile::walk(path("train"))?[1..], [(path("train/cats"), vec![], vec!["1.png".into()])]);
    Ok(())
}

#[test]
fn single_examples_have_no_batch_axis_until_they_are_batched() -> Result<()> {
    let parse = |example: Tensor, feature| io::parse_single_example(example, [("x", feature)])?.field("x");
    assert_same(parse(examples()?.slice("0")?, Feature::ragged(tf::int64)), [1i64, 2]);
    let parsed =
        tf::data::Dataset::from_tensor_slices(examples())?.map(move |one| parse(one, Feature::var_len(tf::int64)), ());
    let batch: SparseTensor = parsed.batch(2, ()).iter_as().next().unwrap()?;
    assert_same(tf::sparse::to_dense(&batch, ()), [[1i64, 2], [3, 0]]);
    Ok(())
}
