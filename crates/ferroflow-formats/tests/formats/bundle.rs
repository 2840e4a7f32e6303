//! Checkpoints.

use std::fs;

use ferroflow_formats::Info;
use ferroflow_formats::bundle::{Reader, Writer};

use crate::*;

#[test]
fn reads_every_type_from_several_threads() {
    let reader = &Reader::open(fixture("sharded")).unwrap();
    assert_eq!(reader.keys().len(), all_types().count() + 2);
    std::thread::scope(|scope| {
        for dtype in all_types() {
            scope.spawn(move || assert_eq!(reader.read(dtype.name()).unwrap(), sample(dtype)));
        }
    });
    assert_fails(reader.read("absent"), ErrorKind::NotFound, &["sharded.index", "`absent`"]);
    assert_fails(reader.read_into("int8", &mut [0; 5]), ErrorKind::InvalidArgument, &["needs 6 bytes"]);
}

#[test]
fn joins_slices() {
    let reader = Reader::open(fixture("sharded")).unwrap();
    assert_eq!(reader.info("wide").unwrap(), Info { dtype: UInt8, shape: vec![2, 200] });
    let mut wide = [0; 400];
    reader.read_into("wide", &mut wide).unwrap();
    assert_eq!(wide, std::array::from_fn(|index| (index % 251) as u8));
    assert_eq!(reader.read("words").unwrap(), sample(String));
}

#[test]
fn round_trips_over_an_earlier_bundle() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("ckpt");
    let many = (0..2500).map(|index| (format!("layer/{index}"), array(Int32, &[], [index as u8]))).collect();
    for arrays in [assortment(all_types()), many, Vec::new()] {
        let mut writer = Writer::create(&prefix).unwrap();
        arrays.iter().for_each(|(key, array)| writer.add(key, array).unwrap());
        writer.finish().unwrap();

        let reader = Reader::open(&prefix).unwrap();
        assert_eq!(reader.keys().len(), arrays.len());
        arrays.iter().for_each(|(key, array)| assert_eq!(&reader.read(key).unwrap(), array));
        assert_eq!(listing(folder.path()), ["ckpt.data-00000-of-00001", "ckpt.index"]);
    }
}

#[test]
fn writes_the_bytes_that_tensorflow_does() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(folder.path().join("ckpt")).unwrap();
    let (numeric, string) = NUMPY_TYPES.split_at(NUMPY_TYPES.len() - 1);
    for &dtype in [numeric, &[BFloat16], string].concat().iter() {
        writer.add(dtype.name(), &sample(dtype)).unwrap();
    }
    assert_fails(writer.add("bool", &sample(Bool)), ErrorKind::InvalidArgument, &["two tensors", "`bool`"]);
    assert_fails(writer.add("", &sample(Bool)), ErrorKind::InvalidArgument, &["not a valid key"]);
    writer.finish().unwrap();
    let written = fs::read(folder.path().join("ckpt.data-00000-of-00001")).unwrap();
    assert_eq!(written, fs::read(fixture("sharded.data-00000-of-00002")).unwrap());
}

#[test]
fn names_the_shard_at_fault() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(fixture("sharded.index"), folder.path().join("sharded.index")).unwrap();
    let reader = Reader::open(folder.path().join("sharded")).unwrap();
    let shard = "sharded.data-00000-of-00002";
    assert_fails(reader.read("bool"), ErrorKind::NotFound, &[shard]);
    fs::write(folder.path().join(shard), [1; 6]).unwrap();
    assert_fails(reader.read("bool"), ErrorKind::Corrupt, &[shard, "`bool`", "checksum"]);
    assert_fails(reader.info("int8"), ErrorKind::Corrupt, &[shard, "truncated"]);
}
