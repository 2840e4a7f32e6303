//! Telling kinds of file apart.

use std::fs;

use ferroflow_formats::{FileKind, archive, sniff};

use crate::*;

#[test]
fn knows_what_python_wrote() {
    let checkpoint = FileKind::Checkpoint(fixture("sharded"));
    for (name, expected) in [
        ("saved_model", FileKind::SavedModel),
        ("", FileKind::SavedModelParent(fixture("saved_model"))),
        ("saved_model/variables", FileKind::Folder),
        ("sharded", checkpoint.clone()),
        ("sharded.index", checkpoint.clone()),
        ("sharded.data-00001-of-00002", checkpoint),
        ("stored.npz", FileKind::Npz),
        ("h5py.h5", FileKind::Hdf5),
        ("version1.npy", FileKind::Npy),
        ("constants.pb", FileKind::Other),
    ] {
        assert_eq!(sniff(fixture(name)).unwrap(), expected);
    }
    assert_fails(sniff(fixture("absent")), ErrorKind::NotFound, &["absent"]);
}

#[test]
fn goes_by_content() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.h5");
    for (content, expected) in [
        ("", FileKind::Empty),
        ("version https://git-lfs.github.com/spec/v1\n", FileKind::GitLfsPointer),
        ("\n<!DOCTYPE html>", FileKind::Html),
        ("\x1c\0\0\0TFL3", FileKind::TfLite),
        ("PK\x03\x04", FileKind::Zip),
    ] {
        fs::write(&path, content).unwrap();
        assert_eq!(sniff(&path).unwrap(), expected);
    }
    let mut writer = archive::Writer::create(&path).unwrap();
    writer.add("config.json", b"{}", archive::Compression::Stored).unwrap();
    writer.finish().unwrap();
    assert_eq!(sniff(&path).unwrap(), FileKind::Keras);
}

#[test]
fn names_the_files_of_other_frameworks_and_old_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.bin");
    let index = fs::read(fixture("sharded.index")).unwrap();
    for (content, expected) in [
        (&b"\x09\0\0\0\0\0\0\0{\"w\":{}} "[..], FileKind::Safetensors),
        (b"\x08\x08\x12\x07pytorch", FileKind::Onnx),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", FileKind::PyTorch),
        (&fs::read(fixture("saved_model/saved_model.pb")).unwrap(), FileKind::Other),
        // Version 1 is one sorted table, as only the index is now.
        (&index, FileKind::Version1Checkpoint),
    ] {
        fs::write(&path, content).unwrap();
        assert_eq!(sniff(&path).unwrap(), expected);
    }
    assert_fails(ferroflow_formats::bundle::Reader::open(&path), ErrorKind::Unsupported, &["version 1"]);

    let mut writer = archive::Writer::create(&path).unwrap();
    writer.add("model/data.pkl", b"", archive::Compression::Stored).unwrap();
    writer.finish().unwrap();
    assert_eq!(sniff(&path).unwrap(), FileKind::PyTorch);
}
