//! Seeded damage to every format: a reader may refuse it, but may not panic, hang or pass the allocator's cap.
//!
//! `FERROFLOW_MUTATIONS` sets the number of damaged copies of each file.

use std::fs;

use ferroflow_formats::hdf5::{Group, Tree};
use ferroflow_formats::proto::{self, AttrKind, CheckpointState, GraphDef, SavedModel};
use ferroflow_formats::{bundle, npy, npz};

use crate::*;

fn mutate(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), original.to_vec());
    if seed.is_multiple_of(8) {
        bytes.truncate(random.usize(..bytes.len()));
        return bytes;
    }
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..bytes.len());
        let end = bytes.len().min(at + random.usize(1..9));
        match random.u8(..4) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = random.u8(..),
            2 => bytes[at..end].fill(0xff),
            _ => bytes[at..end].fill(0),
        }
    }
    bytes
}

fn survives(original: &[u8], read: impl Fn(Vec<u8>) -> Result<()>) {
    read(original.to_vec()).unwrap();
    let rounds = std::env::var("FERROFLOW_MUTATIONS").map_or(400, |rounds| rounds.parse().unwrap());
    let refused = (0..rounds).filter(|&seed| read(mutate(original, seed)).is_err()).count();
    assert!(refused as u64 > rounds / 10, "only {refused} of {rounds} damaged files were refused");
}

fn survives_on_disk(name: &str, read: impl Fn(&Path) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged");
    survives(&load(name), |bytes| {
        fs::write(&path, bytes).unwrap();
        read(&path).inspect_err(|error| assert_eq!(error.path(), Some(&*path), "{error}"))
    });
}

fn load(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

#[test]
fn numpy_files() {
    survives(&load("version2.npy"), |bytes| npy::decode(&bytes).map(drop));
    survives(&npy::encode(&sample(String)).unwrap(), |bytes| npy::decode(&bytes).map(drop));
    for name in ["stored.npz", "big_endian_fortran.npz"] {
        survives_on_disk(name, |path| npz::read(path, LIMIT).map(drop));
    }
}

#[test]
fn records() {
    for (name, compression) in tfrecord::FILES {
        let whole = tfrecord::read(&fixture(name), compression).unwrap();
        survives_on_disk(name, |path| tfrecord::read(path, compression).map(|read| assert!(whole.starts_with(&read))));
    }
}

#[test]
fn protobufs() {
    survives_on_disk("saved_model/saved_model.pb", |path| proto::read::<SavedModel>(path).map(drop));
    survives_on_disk("checkpoint", |path| CheckpointState::read(path).map(drop));
    survives(&load("constants.pb"), |bytes| {
        let attrs = proto::decode::<GraphDef>(&bytes)?.node.into_iter().flat_map(|node| node.attr.into_values());
        all(attrs.map(|attr| match attr.value {
            Some(AttrKind::Tensor(tensor)) => tensor.to_array(LIMIT).map(drop),
            _ => Ok(()),
        }))
    });
}

#[test]
fn checkpoints() {
    let names = ["sharded.index", "sharded.data-00000-of-00002", "sharded.data-00001-of-00002"];
    let read_with = |folder: &Path, name: &str, bytes: Vec<u8>| {
        fs::write(folder.join(name), bytes).unwrap();
        let reader = bundle::Reader::open(folder.join("sharded"))?;
        all(reader.keys().map(|key| reader.read(key).map(drop)))
    };
    let folder = tempfile::tempdir().unwrap();
    names.iter().for_each(|name| fs::write(folder.path().join(name), load(name)).unwrap());
    for name in names {
        survives(&load(name), |bytes| read_with(folder.path(), name, bytes));
        read_with(folder.path(), name, load(name)).unwrap();
    }

    // Damage under a mended checksum reaches the entries.
    let index = load(names[0]);
    let checksum = |block: &[u8]| crc32c::crc32c(block).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let end = (1..).find(|&end| index[end..].starts_with(&checksum(&index[..end]))).unwrap();
    survives(&index[..end], |mut block| {
        block.resize(end, 0);
        read_with(folder.path(), names[0], [&block, &checksum(&block)[..], &index[end + 4..]].concat())
    });
}

#[test]
fn hdf5_files() {
    fn walk(group: &Group, depth: usize) -> Result<()> {
        let sound = |name: &std::string::String| name != "unwritten" && name != "outside";
        let datasets = all(group.datasets()?.into_iter().filter(sound).map(|name| group.dataset(&name).map(drop)));
        let children = if depth < 2 { group.groups()? } else { Vec::new() };
        let groups = all(children.iter().map(|name| walk(&group.group(name)?, depth + 1)));
        group.attrs().and(datasets).and(groups)
    }
    let mut tree = Tree::new();
    tree.set_attr("name", "head").set_dataset("vars/0", sample(Float32)).set_dataset("words", sample(String));
    for original in [load("h5py.h5"), tree.into_bytes().unwrap()] {
        survives(&original, |bytes| walk(&Group::from_bytes(bytes, "damaged", LIMIT)?, 0));
    }
    survives_on_disk("h5py.h5", |path| walk(&Group::open(path, LIMIT)?, 0));
}

/// The first error, after trying everything.
fn all(results: impl Iterator<Item = Result<()>>) -> Result<()> {
    results.collect::<Vec<_>>().into_iter().collect()
}
