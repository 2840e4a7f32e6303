//! A model reads only its own folder and writes no file, unless the caller allows it.

use std::fs;

use ferroflow::{self as tf, ErrorKind, Result, keras};
use ferroflow_formats::proto::{self, AttrKind, AttrList};
use serde_json::json;

use crate::crafting::{constant, node, run, text};
use crate::support::{assert_fails, assert_invalid, assert_same};
use crate::targets::{copy_folder, fixture};

#[test]
fn an_imported_graph_touches_no_file_unless_allowed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let strings = || [("dtypes", AttrKind::List(Box::new(AttrList { r#type: vec![7], ..Default::default() })))];
    let list = |name, value| constant(name, &[1], text(value));
    let nodes = vec![
        constant("path", &[], text(folder.path().join("note"))),
        constant("words", &[], text("words")),
        list("keys", "key"),
        list("slices", ""),
        node("write", "WriteFile", &["path", "words"], []),
        node("read", "ReadFile", &["path"], []),
        node("save", "SaveV2", &["path", "keys", "slices", "words"], strings()),
        node("restore", "RestoreV2", &["path", "keys", "slices"], strings()),
        node("probe", "ConfinedPath", &["path"], [("folder", AttrKind::S(folder.path().to_str().unwrap().into()))]),
    ];
    for fetch in ["write", "read:0", "save", "restore:0", "probe:0"] {
        assert_fails(run(nodes.clone(), vec![], fetch, ()), ErrorKind::PermissionDenied, "allow_file_access");
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 0);

    let trusted = |fetch| run(nodes.clone(), vec![], fetch, tf::ImportOptions::new().allow_file_access(true));
    assert_same(trusted("write").and_then(|_| trusted("read:0")), "words");
    assert_same(trusted("save").and_then(|_| trusted("restore:0")), "words");
    Ok(())
}

#[test]
fn a_sampler_s_vocabulary_is_a_file_like_any_other() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "only,3")?;
    let [one, path] = [AttrKind::I(1), AttrKind::S(file.path().to_str().unwrap().into())];
    let sizes = ["num_true", "num_sampled", "range_max"].map(|name| (name, one.clone()));
    let [num_true, num_sampled, range_max] = sizes;
    let attrs = [num_true, num_sampled, range_max, ("unique", AttrKind::B(false)), ("vocab_file", path)];
    let classes = proto::TensorProto { dtype: 9, ..Default::default() };
    let nodes =
        vec![constant("true", &[1, 1], classes), node("draw", "FixedUnigramCandidateSampler", &["true"], attrs)];
    assert_fails(run(nodes.clone(), vec![], "draw:0", ()), ErrorKind::PermissionDenied, "allow_file_access");
    assert_same(run(nodes, vec![], "draw:0", tf::ImportOptions::new().allow_file_access(true)), [0i64]);
    Ok(())
}

#[test]
fn a_file_cannot_hold_the_ops_that_only_passes_add() {
    for op in tf::internal::op_summaries().into_iter().filter(|op| op.is_internal && op.name != "ConfinedPath") {
        assert_fails(run(vec![node("y", op.name, &[], [])], vec![], "y", ()), ErrorKind::Unimplemented, op.name);
    }
}

#[test]
fn a_keras_config_cannot_name_an_op_that_touches_files() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let node_def = json!({"name": "write", "op": "WriteFile", "input": ["path", "x"]});
    let layers = json!([
        {"class_name": "InputLayer", "name": "x", "inbound_nodes": [],
         "config": {"name": "x", "batch_input_shape": [], "dtype": "string"}},
        {"class_name": "TensorFlowOpLayer", "name": "write", "inbound_nodes": [[["x", 0, 0, {}]]],
         "config": {"name": "write", "node_def": node_def, "constants": {"0": folder.path().join("note")}}},
    ]);
    let graph =
        json!({"name": "model", "layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["x", 0, 0]]});
    let config = json!({"class_name": "Functional", "config": graph, "keras_version": "2.4.0"});
    assert_fails(keras::models::model_from_json(&config.to_string()), ErrorKind::PermissionDenied, "WriteFile");
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    Ok(())
}

#[test]
fn a_model_cannot_tell_which_files_exist_outside() -> Result<()> {
    let read = tf::saved_model::load(fixture("api/graphs/version_2"), ())?.signature("read")?;
    let read = |name| read.call(tf::constant(fixture("api/graphs").join(name).to_str().unwrap()));
    assert_fails(read("version_2.pb"), ErrorKind::PermissionDenied, "outside the model's folder");
    assert_fails(read("missing.pb"), ErrorKind::PermissionDenied, "outside the model's folder");
    assert_fails(read("version_2/missing.pb"), ErrorKind::NotFound, "No such file");
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_asset_cannot_be_a_link_to_outside_nor_any_file_a_pipe() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let (folder, secret) = (parent.path().join("model"), parent.path().join("secret"));
    let load = || tf::saved_model::load(&folder, ());
    copy_folder(&fixture("api/graphs/version_2"), &folder)?;
    fs::rename(folder.join("assets/words.txt"), &secret)?;
    std::os::unix::fs::symlink(&secret, folder.join("assets/words.txt"))?;
    assert_fails(load(), ErrorKind::PermissionDenied, "outside the model's folder");

    for file in ["assets/words.txt", "variables/variables.data-00000-of-00001", "variables/variables.index"] {
        fs::remove_file(folder.join(file))?;
        assert!(std::process::Command::new("mkfifo").arg(folder.join(file)).status()?.success());
        assert_invalid(load(), "not a regular file");
    }
    Ok(())
}

#[test]
fn a_meta_graph_touches_no_file() -> Result<()> {
    let (folder, graph) = (tempfile::tempdir()?, tf::Graph::new());
    let (meta, note) = (folder.path().join("model.meta"), folder.path().join("note"));
    let node = vec![constant("path", &[], text(&note)), node("write", "WriteFile", &["path", "path"], [])];
    let graph_def = Some(proto::GraphDef { node, ..Default::default() });
    proto::write(&meta, &proto::MetaGraphDef { graph_def, ..Default::default() })?;
    graph.as_default(|| tf::compat::v1::train::import_meta_graph(&meta))?;
    assert_fails(tf::Session::new(&graph).run(["write"], ()), ErrorKind::PermissionDenied, "WriteFile");
    assert!(!note.exists());
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_keras_folders_weights_may_be_links_but_not_its_vocabulary() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let (zipped, folder) = (parent.path().join("model.keras"), parent.path().join("model"));
    let vocabulary = folder.join("assets/layers/string_lookup/vocabulary.txt");
    let lookup = keras::Layer::shared(keras::layers::StringLookup::new());
    lookup.adapt(["cat"])?;
    keras::sequential![keras::Input::new([1]).dtype(tf::string), &lookup]?.save(&zipped)?;
    fs::create_dir_all(vocabulary.parent().unwrap())?;
    let link = |content: &[u8], at: &std::path::Path| {
        let outside = parent.path().join(at.file_name().unwrap());
        fs::write(&outside, content).and_then(|()| std::os::unix::fs::symlink(outside, at))
    };
    let mut archive = ferroflow_formats::archive::Reader::open(zipped)?;
    for name in ["config.json", "metadata.json", "model.weights.h5"] {
        link(&archive.read(name, usize::MAX)?, &folder.join(name))?;
    }
    let look_up = || keras::models::load_model(&folder, ())?.apply(tf::constant([["dog"]]));

    fs::write(&vocabulary, "[UNK]\ndog")?;
    assert_same(look_up(), [[1i64]]);
    fs::remove_file(&vocabulary).and_then(|()| link(b"[UNK]\nsecret", &vocabulary))?;
    assert_fails(look_up(), ErrorKind::PermissionDenied, "outside the model's folder");
    Ok(())
}
