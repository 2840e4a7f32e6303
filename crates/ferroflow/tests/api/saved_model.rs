//! SavedModels and GraphDefs: those that `tools/graph_fixtures.py` wrote with TensorFlow, and Ferroflow's own.

use std::path::{Path, PathBuf};

use ferroflow::keras::{self, layers::*};
use ferroflow::saved_model::{self, LoadOptions};
use ferroflow::{
    self as tf, DType, ErrorKind, Graph, GraphDef, Module, Result, Session, Tensor, TensorSpec, Tensors, Variable, np,
};
use ferroflow_formats::{DataType, proto};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, for_read_back};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/graphs").join(name)
}

fn recorded(name: &str) -> Result<Tensors> {
    let arrays = np::load_npz(fixture(&format!("{name}.npz")))?;
    Tensors::named(arrays.files().into_iter().map(|key| (key, arrays.get(key))))
}

#[track_caller]
fn assert_serves(model: &saved_model::SavedModel, name: &str) {
    let outputs = model.signature("serving_default").unwrap().call(recorded(&format!("{name}.inputs"))).unwrap();
    let expected = recorded(&format!("{name}.outputs")).unwrap();
    assert_eq!(outputs.names(), expected.names());
    outputs.iter().zip(&expected).for_each(|(output, expected)| assert_close(output, expected));
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let (source, target) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if source.is_dir() { copy_folder(&source, &target)? } else { std::fs::copy(source, target).map(drop)? }
    }
    Ok(())
}

#[test]
fn version_1_has_frames_references_and_an_asset() -> Result<()> {
    let model = saved_model::load(fixture("version_1"), ())?;
    assert_serves(&model, "version_1");
    assert_eq!((model.variables().len(), model.trainable_variables().len()), (4, 3));
    let count = model.signature("count")?;
    count.call(tf::zeros([2, 2], ()))?;
    assert_same(count.call(tf::zeros([3, 2], ())), 5);
    assert_same(model.variable("calls"), 5);
    Ok(())
}

#[test]
fn an_unsupported_op_matters_only_where_it_is_needed() -> Result<()> {
    let model = saved_model::load(fixture("version_1"), ())?;
    assert!(model.unsupported_ops("serving_default")?.is_empty());
    assert_fails(model.signature("unsupported"), ErrorKind::Unimplemented, "BesselY0, Dawsn");
    let session = Session::new(&Graph::from_graph_def(GraphDef::read(fixture("version_1.pb"))?)?);
    assert_fails(session.run(["after_bessel:0"], [("x", [[1f32, 2.]])]), ErrorKind::Unimplemented, "BesselY0, Dawsn");
    assert_close(session.run(["after_bessel:0"], [("bessel:0", [2f32])]), [3.]);
    Ok(())
}

#[test]
fn version_2_has_functions_and_can_be_fine_tuned() -> Result<()> {
    let (model, inputs) = (saved_model::load(fixture("version_2"), ())?, recorded("version_2.inputs")?);
    assert_serves(&model, "version_2");
    let (weights, tape) = (model.trainable_variables(), tf::GradientTape::new());
    let rows = model.signature("serving_default")?.call(&inputs)?.field("rows")?;
    assert_eq!(weights, [model.variable("weights")?]);
    assert_close(tape.gradient(rows, &weights[0])?, np::load(fixture("version_2.gradient.npy")));

    let (scale, x) = (model.function("scale")?, tf::constant([[1f32, 2.]])?);
    assert_close(scale.call(&x), [[3., 6.]]);
    model.variable("gain")?.assign(5)?;
    assert_close(scale.call(&x), [[5., 10.]]);
    assert_close(scale.call_with_training(&x, true), [[10., 20.]]);
    assert_same(model.function("look_up")?.call(inputs.field("words")), [1i64, -1, 0]);
    assert_invalid(scale.call(tf::constant(1)), "no saved trace takes");
    Ok(())
}

#[test]
fn a_frozen_graph_can_be_fed_and_fetched_anywhere() -> Result<()> {
    let x = recorded("version_1.inputs")?.field("x")?;
    for (name, input, output) in
        [("version_1", "x", "rows:0"), ("version_1", "entry:0", "rows:0"), ("version_2", "x", "Identity:0")]
    {
        let session = Session::new(&Graph::from_graph_def(GraphDef::read(fixture(&format!("{name}.pb")))?)?);
        assert_close(session.run([output], [(input, &x)]), recorded(&format!("{name}.outputs"))?.field("rows"));
        assert_invalid(session.run([output], ()), "the placeholder \"x\" needs a value");
        assert_invalid(session.run([output], [(input, [1f32])]), "must be fed float32 (None, 2)");
    }
    let graph = Graph::new();
    graph.as_default(|| tf::import_graph_def(GraphDef::read(fixture("version_1.pb"))?, ()))?;
    assert_eq!(graph.get_operation_by_name("import/rows")?.op_type(), "AddV2");
    Ok(())
}

#[test]
fn threads_share_a_model_or_have_their_own() -> Result<()> {
    let shared = saved_model::load(fixture("version_2"), ())?;
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let own = saved_model::load(fixture("version_2"), ()).unwrap();
                [&shared, &own].repeat(10).into_iter().for_each(|model| assert_serves(model, "version_2"));
            });
        }
    });
    Ok(())
}

#[test]
fn a_model_touches_only_its_own_files_unless_allowed() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, saved_model::load(fixture("version_2"), ())?);
    let text = |path: PathBuf| tf::constant(path.to_str().unwrap());
    let outside = text(folder.path().join("note"))?;
    assert_same(model.signature("read")?.call(text(fixture("version_2/assets/words.txt"))), "dog\ncat\n");
    assert_fails(
        model.signature("read")?.call(text(fixture("version_2/../version_2.pb"))),
        ErrorKind::PermissionDenied,
        "outside",
    );
    assert_fails(model.signature("write"), ErrorKind::PermissionDenied, "allow_file_access");
    let trusted = saved_model::load(fixture("version_2"), LoadOptions::new().allow_file_access(true))?;
    trusted.signature("write")?.call(&outside)?;
    assert_same(trusted.signature("read")?.call(&outside), "written");
    Ok(())
}

#[test]
fn a_wrong_or_damaged_folder_says_what_is_wrong() -> Result<()> {
    let (parent, load) = (tempfile::tempdir()?, |path: &Path| saved_model::load(path, ()));
    let folder = parent.path().join("1");
    copy_folder(&fixture("version_2"), &folder)?;
    assert_invalid(load(parent.path()), "not a SavedModel");
    assert_fails(load(&folder)?.signature("predict"), ErrorKind::NotFound, "serving_default");
    assert_invalid(load(&folder)?.signature("serving_default")?.call(tf::constant(1)), "x: float32 (None, 2)");
    for file in ["variables/variables.data-00000-of-00001", "saved_model.pb"] {
        let bytes = std::fs::read(folder.join(file))?;
        std::fs::write(folder.join(file), &bytes[..bytes.len() / 2])?;
        assert_fails(load(&folder), ErrorKind::DataLoss, file);
    }
    Ok(())
}

/// Saves a signature, and checks that it loads here; `tools/read_back.py` checks that it loads in TensorFlow.
pub fn assert_saves(
    name: &str,
    inputs: &Tensors,
    outputs: &Tensors,
    save: impl Fn(&Path) -> Result<()>,
) -> Result<saved_model::SavedModel> {
    let path = for_read_back(&format!("{name}.saved_model"), inputs, outputs)?;
    save(&path)?;
    let loaded = saved_model::load(&path, ())?;
    loaded
        .signature("serving_default")?
        .call(inputs)?
        .iter()
        .zip(outputs)
        .for_each(|(output, expected)| assert_close(output, expected));
    Ok(loaded)
}

#[test]
fn a_loaded_model_saves_again_with_its_loops_and_table() -> Result<()> {
    for name in ["version_1", "version_2"] {
        let model = saved_model::load(fixture(name), ())?;
        let save =
            |path: &Path| saved_model::save(&model, path, [("serving_default", model.signature("serving_default")?)]);
        assert_saves(name, &recorded(&format!("{name}.inputs"))?, &recorded(&format!("{name}.outputs"))?, save)?;
    }
    Ok(())
}

#[test]
fn a_module_saves_with_its_names_and_effects() -> Result<()> {
    #[derive(Module)]
    struct Tally {
        gain: Variable,
        last: Variable,
    }
    let tally = Tally { gain: Variable::new(2f32)?, last: Variable::new(0f32)? };
    let note = tf::function(|x: Tensor| {
        tally.last.assign(tf::switch_case(
            tf::size(&x, ()),
            &[&|| tf::constant(0f32), &|| tf::reduce_sum(&x * &tally.gain, ())],
        ))?;
        (&tally.last + 1).eval()
    });
    let note = note.get_concrete_function([TensorSpec::new([-1], DType::Float32)])?;
    let (inputs, outputs) = (Tensors::named([("args_0", tf::constant([1f32, 2.]))])?, tf::constant(7f32)?.into());
    let loaded = assert_saves("tally", &inputs, &outputs, |path| {
        saved_model::save(&tally, path, [("serving_default", note.clone())])
    })?;
    assert_close(loaded.variable("last"), 6.);
    assert_invalid(tf::convert_variables_to_constants(&note), "cannot become a constant");
    Ok(())
}

#[test]
fn a_keras_model_exports_and_freezes() -> Result<()> {
    keras::utils::set_random_seed(0);
    let words = keras::Input::new([-1]).dtype(DType::Int32).name("words");
    let steps = Bidirectional::new(LSTM::new(3).return_sequences(true))
        .apply(Embedding::new(9, 4).mask_zero(true).apply(&words));
    let model = keras::Model::new(&words, GRU::new(2).apply(LayerNormalization::new().apply(steps)))?;
    let inputs = Tensors::named([("words", tf::constant([[3, 1, 0], [8, 2, 5]]))])?;
    let outputs = model.apply(&inputs)?;
    let loaded = assert_saves("words", &inputs, &outputs, |path| model.export(path))?;
    assert_eq!(loaded.trainable_variables().len(), model.weights().len());

    let frozen = tf::convert_variables_to_constants(&loaded.signature("serving_default")?)?;
    frozen.write(for_read_back("frozen.pb", &inputs, &outputs)?)?;
    assert_close(Session::new(&Graph::from_graph_def(frozen)?).run(["Identity:0"], [("words", &inputs)]), outputs);
    Ok(())
}

#[test]
fn arrays_are_written_for_numpy() -> Result<()> {
    let array: Tensors = tf::constant([[1.5, -2.], [0., 1e9]])?.into();
    let (npy, npz) = (for_read_back("array.npy", &array, &array)?, for_read_back("array.npz", &array, &array)?);
    np::save(&npy, &array)?;
    np::savez_compressed(&npz, [("output_0", &array)])?;
    assert_same(np::load(npy), np::load_npz(npz)?.get("output_0"));
    Ok(())
}

#[test]
fn ops_of_old_and_quantisation_aware_graphs_give_tensorflow_s_values() -> Result<()> {
    let session = Session::new(&Graph::from_graph_def(GraphDef::read(fixture("older_ops.pb"))?)?);
    let (inputs, expected) = (recorded("older_ops.inputs")?, recorded("older_ops.outputs")?);
    let outputs = session.run(expected.names(), [("x", &inputs)])?;
    assert_eq!(outputs.len(), 11);
    outputs.iter().zip(&expected).for_each(|(output, expected)| assert_close(output, expected));
    Ok(())
}

#[test]
fn a_saved_second_derivative_passes_through_a_branch_in_a_loop() -> Result<()> {
    let model = saved_model::load(fixture("curvature"), ())?;
    let curvature = model.signature("serving_default")?.call(recorded("curvature.inputs")?)?;
    assert_close(&curvature[0], &recorded("curvature.outputs")?[0]);
    Ok(())
}

#[test]
fn keras_3_s_variables_are_restored_inside_a_plain_module() -> Result<()> {
    let model = saved_model::load(fixture("wrapped_keras"), ())?;
    assert_close(model.signature("serving_default")?.call(tf::constant([[1f32, 2.]])), [[7.]]);
    assert_eq!(model.variables().len(), 2);
    Ok(())
}

#[test]
fn a_restored_function_picks_its_trace_by_every_argument_and_default() -> Result<()> {
    let (model, x) = (saved_model::load(fixture("traces"), ())?, tf::constant(10f32)?);
    let k = |k: i32| saved_model::Keywords::new().with("k", k);
    let times = model.function("times")?;
    assert_close((times.call(&x), times.call_with(&x, k(3))), [20., 30.]);
    assert_invalid(times.call_with(&x, k(4)), "k=3");

    let no_default = model.function("no_default")?;
    assert_invalid(no_default.call(&x), "choose one with call_with");
    assert_close(no_default.call_with(&x, k(2)), 20.);

    let flags = model.function("flags")?;
    assert_close((flags.call(&x), flags.call_with_training(&x, true)), [-10., -9.]);

    let minus = model.function("minus")?;
    assert_close(minus.call(Tensors::named([("y", tf::constant(1f32)), ("x", Ok(x.clone()))])), -9.);
    assert_close(minus.call(&x), 9.5);
    Ok(())
}

/// `tools/read_back.py` converts it, and compares.
#[test]
fn an_export_is_written_as_the_lite_converter_needs_it() -> Result<()> {
    keras::utils::set_random_seed(0);
    let layers =
        (Conv2D::new(4, 2), BatchNormalization::new(), GlobalAveragePooling2D::new(), Dense::new(3).activation("gelu"));
    let model = keras::sequential![
        keras::Input::new([4, 4, 3]).name("image"),
        CenterCrop::new(3, 3),
        layers.0,
        layers.1,
        GroupNormalization::new().groups(2),
        layers.2,
        layers.3
    ]?;
    let inputs = Tensors::named([("image", tf::random::normal([2, 4, 4, 3], ()))])?;
    let outputs = model.apply(&inputs[0])?;
    let path = for_read_back("pictures.for_lite", &inputs, &outputs)?;
    model.export(&path)?;
    assert_close(saved_model::load(&path, ())?.signature("serving_default")?.call(inputs), outputs);

    let saved: proto::SavedModel = proto::read(path.join("saved_model.pb"))?;
    let graph = saved.meta_graphs[0].graph_def.as_ref().unwrap();
    for variable in graph.node.iter().filter(|node| node.op == "VarHandleOp") {
        let shared_name = &variable.attr["shared_name"].value;
        assert!(matches!(shared_name, Some(proto::AttrKind::S(name)) if name[..] == *variable.name.as_bytes()));
    }

    // The pooling has one mean, and the group norm's expansion two.
    let nodes = graph.library.iter().flat_map(|library| &library.function).flat_map(|function| &function.node_def);
    let means = Vec::from_iter(nodes.filter(|node| node.op == "Mean"));
    assert!(means.len() >= 3);
    for mean in means {
        let axes_type = &mean.attr["Tidx"].value;
        assert!(matches!(axes_type, Some(proto::AttrKind::Type(code)) if *code == DataType::Int32.code()));
    }
    Ok(())
}

#[test]
fn an_export_replaces_the_earlier_model_and_nothing_else() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    copy_folder(&fixture("version_2"), folder.path())?;
    let (others, earlier) =
        (["assets/logo.png", "variables/notes.txt"], ["fingerprint.pb", "variables/variables.data-00001-of-00002"]);
    others.iter().chain(&earlier).try_for_each(|name| std::fs::write(path(name), "text"))?;
    keras::sequential![keras::Input::new([2]), Dense::new(1)]?.export(&folder)?;
    assert!(others.iter().all(|name| path(name).is_file()) && !earlier.iter().any(|name| path(name).exists()));
    assert_eq!(saved_model::load(&folder, ())?.variables().len(), 2);

    std::fs::remove_dir_all(path("variables"))?;
    assert_fails(saved_model::load(&folder, ()), ErrorKind::NotFound, "weights are missing");
    Ok(())
}

#[test]
fn an_unsupported_op_is_named_by_what_reads_it() -> Result<()> {
    let node = |name: &str, op: &str, inputs: &[&str]| proto::NodeDef {
        name: name.into(),
        op: op.into(),
        input: inputs.iter().map(|&input| input.into()).collect(),
        ..Default::default()
    };
    let node = vec![
        node("odd", "Unheard", &[]),
        node("passed", "Identity", &["odd"]),
        node("stopped", "StopGradient", &["passed"]),
        node("second", "Neg", &["odd:1"]),
    ];
    let bytes = proto::encode(&proto::GraphDef { node, ..Default::default() });
    let session = Session::new(&Graph::from_graph_def(GraphDef::from_bytes(&bytes)?)?);
    for tensor in ["stopped:0", "second:0"] {
        assert_fails(session.run([tensor], ()), ErrorKind::Unimplemented, "Unheard");
    }
    Ok(())
}

#[test]
fn an_error_of_the_system_is_the_source() {
    let error = GraphDef::read(fixture("absent.pb")).unwrap_err();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
}

#[test]
fn a_slice_whose_end_is_computed_stays_so_in_an_export() -> Result<()> {
    let shortened = tf::function(|x: Tensor| {
        let end = (tf::shape(&x, DType::Int64)? - [2i64, 0]).eval();
        tf::raw_ops::op("StridedSlice").input(&x).input([0i64, 0]).input(end).input([1i64, 1]).output()
    });
    let signature = shortened.get_concrete_function([TensorSpec::new([-1, 1], DType::Int32)])?;
    let folder = tempfile::tempdir()?;
    saved_model::save(&Vec::<Variable>::new(), &folder, [("serving_default", signature)])?;
    let served = saved_model::load(&folder, ())?.signature("serving_default")?;
    assert_same(served.call(tf::constant([[1], [2], [3], [4]])), [[1], [2]]);
    Ok(())
}

#[test]
fn a_trace_for_a_ragged_argument_leaves_the_dense_one_callable() -> Result<()> {
    let total = saved_model::load(fixture("traces"), ())?.function("total")?;
    assert_close(total.call(tf::constant(10f32)), 10.);
    Ok(())
}
