//! HDF5.

use ferroflow_formats::hdf5::{Attr, Group, Tree};

use crate::*;

fn from_h5py() -> Group {
    Group::open(fixture("h5py.h5"), LIMIT).unwrap()
}

#[test]
fn reads_datasets() {
    let root = from_h5py();
    assert_eq!(root.groups().unwrap(), ["cycle", "links", "types"]);
    for dtype in all_types() {
        assert_eq!(root.group("types").unwrap().dataset(dtype.name()).unwrap(), sample(dtype));
    }
    for (name, expected) in [
        ("fixed_strings", sample(String)),
        ("big_endian", sample(Float32)),
        ("compressed", sample(Float32)),
        ("scalar", array(Int64, &[], [7])),
    ] {
        assert_eq!(root.dataset(name).unwrap(), expected);
    }
}

#[test]
fn reads_attributes_and_writes_them_back() {
    let names = Attr::Strings(vec!["a".into(), "bc".into()]);
    let expected = [
        ("count", Attr::Int(3)),
        ("fixed", "tensorflow".into()),
        ("fixed_names", names.clone()),
        ("names", names),
        ("nothing", Attr::Floats(vec![])),
        ("rate", Attr::Float(0.5)),
        ("sizes", Attr::Ints(vec![1, 2])),
        ("text", "café".into()),
    ];
    let attrs = from_h5py().attrs().unwrap();
    assert_eq!(attrs, expected.clone().map(|(name, value)| (name.to_owned(), value)).into());
    assert_eq!(attrs["nothing"].as_strings(), Some(&[][..]));

    let mut tree = Tree::new();
    for (name, value) in expected {
        tree.set_attr(name, value);
    }
    assert_eq!(Group::from_bytes(tree.into_bytes().unwrap(), "copy", LIMIT).unwrap().attrs().unwrap(), attrs);
}

#[test]
fn stays_inside_the_file_and_its_limits() {
    let root = from_h5py();
    assert_fails(
        root.dataset("links/external"),
        ErrorKind::NotFound,
        &["h5py.h5", "/links/external", "external links"],
    );
    assert_fails(root.dataset("outside"), ErrorKind::Unsupported, &["external files"]);
    assert_fails(root.dataset("unwritten"), ErrorKind::TooLarge, &["limit"]);
    assert_fails(
        (0..1000).try_fold(root.group("cycle").unwrap(), |group, _| group.group("again")),
        ErrorKind::TooLarge,
        &["nest"],
    );
    assert_fails(Group::open(fixture("absent.h5"), LIMIT), ErrorKind::NotFound, &["absent.h5"]);
    assert_fails(Group::open(fixture("stored.npz"), LIMIT), ErrorKind::Corrupt, &["stored.npz", "not HDF5"]);
}

#[test]
fn round_trips_a_large_model() {
    let (config, arrays) = ("{}".repeat(100_000), assortment(all_types()));
    let mut tree = Tree::new();
    tree.set_attr("model_config", config.as_str());
    for index in 0..500 {
        tree.group(&format!("layers/{index}")).set_attr("weight_names", Attr::Strings(vec![]));
    }
    for (name, array) in &arrays {
        tree.set_dataset(&format!("vars/{name}"), array.clone());
    }
    let folder = tempfile::tempdir().unwrap();
    tree.write(folder.path().join("model.h5")).unwrap();

    let root = Group::open(folder.path().join("model.h5"), LIMIT).unwrap();
    assert_eq!(root.attrs().unwrap()["model_config"].as_str(), Some(config.as_str()));
    assert_eq!(root.group("layers").unwrap().groups().unwrap().len(), 500);
    assert_eq!(root.group("layers/499").unwrap().attrs().unwrap()["weight_names"].as_strings(), Some(&[][..]));
    for (name, array) in arrays {
        assert_eq!(root.dataset(&format!("vars/{name}")).unwrap(), array);
    }
}

#[test]
fn does_not_believe_a_chunks_size() {
    let mut bytes = std::fs::read(fixture("h5py.h5")).unwrap();
    let chunk_index = bytes.windows(5).position(|window| window == b"TREE\x01").unwrap();
    let first_size = chunk_index + 24;
    bytes[first_size..][..4].fill(0xff);
    let root = Group::from_bytes(bytes, "damaged", LIMIT).unwrap();
    assert_fails(root.dataset("compressed"), ErrorKind::Corrupt, &["its chunks take"]);
}

#[test]
fn gives_up_on_a_tree_that_shares_its_nodes() {
    let mut bytes = std::fs::read(fixture("h5py.h5")).unwrap();
    let root = bytes.windows(5).position(|window| window == b"TREE\0").unwrap();
    let node = |level: u8, child: usize| {
        let entry = [[0; 8], (child as u64).to_le_bytes()].concat();
        [b"TREE\0", &[level, 2, 0][..], &[0xff; 16], &entry, &entry, &[0; 8]].concat()
    };
    // Forty levels whose two children are the same node make 2^40 leaves.
    let mut top = node(0, 0);
    for level in 1..=40 {
        let child = bytes.len();
        bytes.append(&mut top);
        top = node(level, child);
    }
    bytes[root..][..top.len()].copy_from_slice(&top);
    assert_fails(Group::from_bytes(bytes, "damaged", LIMIT).unwrap().groups(), ErrorKind::Corrupt, &["over and over"]);
}

#[test]
fn passes_over_odd_attributes_soft_links_and_a_user_block() {
    assert_eq!(ferroflow_formats::sniff(fixture("annotated.h5")).unwrap(), ferroflow_formats::FileKind::Hdf5);
    let root = Group::open(fixture("annotated.h5"), LIMIT).unwrap();
    assert_eq!(root.attrs().unwrap()["text"].as_str(), Some("kept"));
    assert_eq!(root.groups().unwrap(), ["layers"]);
    assert_eq!(root.dataset("layers/scalar").unwrap(), array(Int64, &[], [7]));
}

#[test]
fn refuses_a_group_without_a_name_at_once() {
    let mut bytes = std::fs::read(fixture("annotated.h5")).unwrap();
    let name = bytes.windows(7).position(|window| window == b"layers\0").unwrap();
    bytes[name] = 0;
    assert_fails(Group::from_bytes(bytes, "damaged", LIMIT).unwrap().groups(), ErrorKind::Corrupt, &["named \"\""]);
}

#[test]
fn writes_arrays_aligned_and_without_a_copy() {
    let weights = array(UInt8, &[3, 7], 0..21);
    let ferroflow_formats::ArrayData::Bytes(bytes) = &weights.data else { unreachable!() };
    let names = ["größe/ü".to_owned(), "long".repeat(100), "plain".to_owned()];
    let mut tree = Tree::new();
    for name in &names {
        tree.set_dataset(name, weights.clone());
    }

    let (mut offset, mut starts) = (0, Vec::new());
    for piece in tree.to_pieces().unwrap() {
        starts.extend((piece.as_ptr() == bytes.as_ptr()).then_some(offset % 64));
        offset += piece.len();
    }
    assert_eq!(starts, [0; 3]);
    let root = Group::from_bytes(tree.into_bytes().unwrap(), "aligned", LIMIT).unwrap();
    names.iter().for_each(|name| assert_eq!(root.dataset(name).unwrap(), weights));
}

#[test]
fn a_check_finds_what_a_read_would() {
    let values: Vec<f32> = (0..1000u16).map(f32::from).collect();
    let mut builder = hdf5_pure::FileBuilder::new();
    builder.create_dataset("x").with_f32_data(&values).with_shape(&[100, 10]).with_chunks(&[3, 4]).with_fletcher32();
    let mut bytes = builder.finish().unwrap();
    let check = |bytes: &[u8]| Group::from_bytes(bytes.to_vec(), "chunked", LIMIT).unwrap().check_dataset("x");
    assert_eq!(check(&bytes).unwrap(), ferroflow_formats::Info { dtype: Float32, shape: vec![100, 10] });

    let last_value = bytes.windows(4).position(|window| window == 999f32.to_le_bytes()).unwrap();
    bytes[last_value] ^= 1;
    assert_fails(check(&bytes), ErrorKind::Corrupt, &["chunked", "/x"]);
}
