//! `.npy`, `.npz` and the zip archives under them.

use ferroflow_formats::archive::{self, Compression};
use ferroflow_formats::{ArrayData, ErrorKind, npy, npz};

use crate::*;

#[test]
fn reads_every_type_in_the_archives_order() {
    for name in ["stored.npz", "big_endian_fortran.npz"] {
        assert_eq!(
            npz::read(fixture(name), LIMIT).unwrap(),
            NUMPY_TYPES.map(|dtype| (dtype.to_string(), sample(dtype)))
        );
    }
}

#[test]
fn reads_every_version() {
    for name in ["version1.npy", "version2.npy", "version3.npy"] {
        assert_eq!(npy::read(fixture(name)).unwrap(), array(UInt8, &[2, 3, 4], 0..24));
    }
}

#[test]
fn round_trips() {
    let folder = tempfile::tempdir().unwrap();
    let (path, arrays) = (folder.path().join("arrays"), assortment(NUMPY_TYPES));
    for compression in [Compression::Stored, Compression::Deflated] {
        npz::write(&path, arrays.iter().map(|(name, array)| (name.as_str(), array)), compression).unwrap();
        assert_eq!(npz::read(&path, LIMIT).unwrap(), arrays);
    }
    npy::write(&path, &sample(Float32)).unwrap();
    assert_eq!(npy::read(&path).unwrap(), sample(Float32));
}

#[test]
fn writes_the_bytes_that_numpy_does() {
    let mut archive = archive::Reader::open(fixture("stored.npz")).unwrap();
    for dtype in NUMPY_TYPES {
        assert_eq!(npy::encode(&sample(dtype)).unwrap(), archive.read(&format!("{dtype}.npy"), LIMIT).unwrap());
    }
    assert_fails(archive.read("absent", LIMIT), ErrorKind::NotFound, &["stored.npz", "absent"]);
}

#[test]
fn refuses_what_it_cannot_hold() {
    assert_fails(npy::read(fixture("object.npy")), ErrorKind::Unsupported, &["object.npy", "pickle"]);
    assert_fails(npy::read(fixture("structured.npy")), ErrorKind::Unsupported, &["structured arrays"]);
    assert_fails(npy::encode(&sample(BFloat16)), ErrorKind::Unsupported, &["bfloat16"]);
    assert_fails(npz::read(fixture("stored.npz"), 1000), ErrorKind::TooLarge, &["stored.npz", "limit"]);
    let short = RawArray { data: ArrayData::Bytes(vec![0].into()), ..sample(Int32) };
    assert_fails(npy::encode(&short), ErrorKind::InvalidArgument, &["needs 24 bytes, got 1"]);
}

#[test]
fn does_not_believe_the_header() {
    for (descr, shape, kind) in [
        ("<f4", "1000000000,", ErrorKind::Corrupt),
        ("<f4", "-1,", ErrorKind::Corrupt),
        ("<f4", "0, 9999999999, 9999999999", ErrorKind::TooLarge),
        ("|S0", "1000000000,", ErrorKind::TooLarge),
    ] {
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape})}}");
        assert_fails(
            npy::decode(&[b"\x93NUMPY\x01\0", &[text.len() as u8, 0][..], text.as_bytes()].concat()),
            kind,
            &[],
        );
    }
}
