//! TFRecord files.

use ferroflow_formats::proto::{self, BytesList, Example, FeatureKind, FloatList, Int64List};
use ferroflow_formats::tfrecord::{Compression, Reader, Writer};

use crate::*;

pub const FILES: [(&str, Compression); 3] =
    [("plain.tfrecord", Compression::None), ("gzip.tfrecord", Compression::Gzip), ("zlib.tfrecord", Compression::Zlib)];

pub fn read(path: &Path, compression: Compression) -> Result<Vec<Vec<u8>>> {
    Reader::open(path, compression, LIMIT)?.collect()
}

#[test]
fn reads_examples() {
    for (name, compression) in FILES {
        let [example, empty] = read(&fixture(name), compression).unwrap().try_into().unwrap();
        let features = proto::decode::<Example>(&example).unwrap().features.unwrap().feature;
        let expected = [
            FeatureKind::Int64List(Int64List { value: vec![-7] }),
            FeatureKind::FloatList(FloatList { value: vec![0.5] }),
            FeatureKind::BytesList(BytesList { value: vec![b"one".to_vec()] }),
        ];
        assert_eq!(features.into_values().filter_map(|feature| feature.kind).collect::<Vec<_>>(), expected);
        assert!(empty.is_empty());
    }
}

#[test]
fn round_trips_and_bounds_a_record() {
    let folder = tempfile::tempdir().unwrap();
    let (path, records) = (folder.path().join("records"), [vec![], vec![1], vec![2; 200_000]]);
    for (_, compression) in FILES {
        let mut writer = Writer::create(&path, compression).unwrap();
        records.iter().for_each(|record| writer.write(record).unwrap());
        writer.finish().unwrap();
        assert_eq!(read(&path, compression).unwrap(), records);

        let mut bounded = Reader::open(&path, compression, 10).unwrap();
        assert_fails(bounded.nth(2).unwrap(), ErrorKind::TooLarge, &["records", "record 2"]);
        assert!(bounded.next().is_none());
    }
}

#[test]
fn hints_at_the_wrong_compression() {
    assert_fails(
        read(&fixture("gzip.tfrecord"), Compression::None),
        ErrorKind::Corrupt,
        &["gzip.tfrecord", "compressed"],
    );
}
