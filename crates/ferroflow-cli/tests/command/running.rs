//! `run`, `bench` and `inspect` on each kind of model.

use ferroflow_formats::proto;

use crate::*;

#[test]
fn every_format_gives_the_same_outputs() -> Result {
    let folder = Folder::new()?;
    np::savez(folder.path("in.npz"), [("anything", [[1f32, 2., 3.]])])?;
    folder.run("convert sum.keras sum.h5")?;
    folder.run("convert sum.h5 exported")?;
    for model in ["sum.keras", "sum.h5", "exported"] {
        assert_eq!(folder.run(&format!("run {model} --inputs in.npz --outputs out.npz --threads 1"))?, "");
        assert_eq!(np::load_npz(folder.path("out.npz"))?.get("output_0")?.to_vec::<f32>()?, [321.0]);
    }
    assert_eq!(folder.run("run sum.keras -i in.npz")?, "output_0: float32 (1, 1)\n[[321.]]\n");
    assert_eq!(folder.run("run sum.keras -i in.npz --map-weights")?, "output_0: float32 (1, 1)\n[[321.]]\n");
    Ok(())
}

#[test]
fn several_inputs_go_by_name_or_position() -> Result {
    let (folder, a, b) = (Folder::new()?, Input::new([1]).name("a"), Input::new([1]).name("b"));
    keras::Model::new([&*a, &*b], &a - &b)?.save(folder.path("gap.keras"))?;
    np::savez(folder.path("in.npz"), [("input_1", [[1f32]]), ("input_0", [[5f32]])])?;
    np::save(folder.path("five.npy"), [5])?;
    folder.write("one.json", "[1]")?;
    folder.write("in.csv", "b,a\n1,5\n")?;
    folder.write("places.csv", "input_1,input_0\n1,5\n")?;
    folder.refuses("run gap.keras -i in.csv --columns b,a", &["--columns picks for one input"])?;
    for inputs in ["in.npz", "in.csv", "places.csv", "five.npy one.json", "b=one.json a=five.npy"] {
        assert!(folder.run(&format!("run gap.keras -i {inputs}"))?.ends_with("[[4.]]\n"));
    }
    folder.refuses("run gap.keras -i five.npy", &["expects a: float32 (None, 1), b: float32 (None, 1)"])
}

#[test]
fn an_inputs_own_name_comes_before_a_position() -> Result {
    let folder = Folder::new()?;
    let (a, b) = (Input::new([1]).name("input_1"), Input::new([1]).name("input_0"));
    keras::Model::new([&*a, &*b], &a - &b)?.save(folder.path("gap.keras"))?;
    folder.write("in.json", r#"{"input_0": [[1]], "input_1": [[5]]}"#)?;
    assert_eq!(folder.outputs("gap.keras -i in.json")?, json!([[4.0]]));
    Ok(())
}

#[test]
fn inspect_and_bench_print_json() -> Result {
    let folder = Folder::new()?;
    folder.run("convert sum.keras exported")?;
    for model in ["sum.keras", "exported"] {
        let described: Value = serde_json::from_str(&folder.run(&format!("inspect {model} --json"))?)?;
        assert_eq!(described["parameters"], 3);
        assert_eq!(
            described["signatures"][0]["inputs"],
            json!([{"name": "row", "dtype": "float32", "shape": [null, 3]}])
        );
    }
    folder.write("in.csv", "1,2,3")?;
    let timed: Value = serde_json::from_str(&folder.run("bench sum.keras -i in.csv --runs 3 --json")?)?;
    assert!(timed["runs"] == 3 && timed["median_seconds"].is_f64());
    Ok(())
}

#[test]
fn inspect_names_the_python_code_that_a_keras_file_needs() -> Result {
    let folder = Folder::new()?;
    let fixture = |name: &str| std::fs::read(format!("{}/../ferroflow/tests/{name}", env!("CARGO_MANIFEST_DIR")));
    folder.write("code.keras", fixture("keras/records/python_code.keras")?)?;
    folder.refuses("inspect code.keras", &["\"twice\"", "\"shift\", \"scale\"", "\"gap\"", ").export("])?;

    folder.write("loss.keras", fixture("data/versions/own_loss_3.16.keras")?)?;
    assert!(folder.run("inspect loss.keras")?.contains("training needs the unknown loss \"dice\""));
    let described: Value = serde_json::from_str(&folder.run("inspect loss.keras --json")?)?;
    assert_eq!(described["missing_for_training"], json!([{"kind": "loss", "name": "dice"}]));
    Ok(())
}

#[test]
fn a_closed_pipe_ends_quietly() -> Result {
    let folder = Folder::new()?;
    assert!(folder.run("completions bash")?.contains("--batch-size"));
    for line in ["inspect sum.keras", "completions bash"] {
        let (_, writer) = std::io::pipe()?;
        let output = folder.command(line).stdout(writer).output()?;
        assert!(output.status.success() && output.stderr.is_empty());
    }
    Ok(())
}

#[test]
fn a_lite_models_inputs_go_by_its_signature() -> Result {
    let folder = Folder::new()?;
    std::fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../ferroflow/tests/api/lite/gap.tflite"),
        folder.path("gap.tflite"),
    )?;
    folder.write("a.csv", "5")?;
    folder.write("b.csv", "1")?;
    folder.write("both.csv", "B,A\n1,5\n")?;
    for inputs in ["a.csv b.csv", "b=b.csv a=a.csv", "both.csv"] {
        assert_eq!(folder.outputs(&format!("gap.tflite -i {inputs}"))?, json!([[4.0]]));
    }
    assert_eq!(
        folder.run("run gap.tflite -i a.csv b.csv --signature serving_default")?,
        "gap: float32 (1, 1)\n[[4.]]\n"
    );
    folder.refuses("run gap.tflite -i a.csv b.csv --signature other", &["serving_default"])
}

#[test]
fn bfloat16_is_saved_as_float32() -> Result {
    let folder = Folder::new()?;
    let narrow = tf::function(|x: tf::Tensor| tf::cast(x, tf::DType::BFloat16));
    let signature = narrow.get_concrete_function([tf::TensorSpec::new([-1], tf::float32)])?;
    tf::saved_model::save(&Vec::<tf::Variable>::new(), folder.path("narrow"), [("serving_default", signature)])?;
    folder.write("in.json", "[1.5]")?;
    folder.run("run narrow -i in.json -o out.npz")?;
    assert_eq!(np::load_npz(folder.path("out.npz"))?.get("output_0")?.to_vec::<f32>()?, [1.5]);
    Ok(())
}

#[test]
fn rows_are_split_into_batches_only_where_they_are_samples() -> Result {
    let folder = Folder::new()?;
    folder.write("in.csv", String::from_iter((1..=70).map(|row| format!("{row},0,0\n"))))?;
    assert_eq!(folder.outputs("sum.keras -i in.csv")?, Value::from_iter((1..=70).map(|row| [f64::from(row)])));

    let below_top = tf::function(|x: tf::Tensor| (tf::reduce_max(&x, ())? - x).eval());
    let signature = below_top.get_concrete_function([tf::TensorSpec::new([-1, 3], tf::float32)])?;
    tf::saved_model::save(&Vec::<tf::Variable>::new(), folder.path("below"), [("serving_default", signature)])?;
    assert_eq!(folder.outputs("below -i in.csv")?[0][0], 69.0);
    assert_eq!(folder.outputs("below -i in.csv --batch-size 10")?[0][0], 9.0);
    Ok(())
}

#[test]
fn inspect_fails_where_run_would() -> Result {
    let folder = Folder::new()?;
    folder.run("convert sum.keras exported")?;
    std::fs::remove_dir_all(folder.path("exported/variables"))?;
    folder.refuses("inspect exported", &["weights are missing"])?;

    // A function that calls itself passes the limit on the depth of calls.
    let call =
        proto::NodeDef { name: "call".into(), op: "again".into(), input: vec!["x".into()], ..Default::default() };
    let argument = |name: &str| vec![proto::ArgDef { name: name.into(), r#type: 1, ..Default::default() }];
    let signature = proto::OpDef {
        name: "again".into(),
        input_arg: argument("x"),
        output_arg: argument("y"),
        ..Default::default()
    };
    let ret = [("y".to_owned(), "call:y:0".to_owned())].into();
    let function =
        proto::FunctionDef { signature: Some(signature), node_def: vec![call.clone()], ret, ..Default::default() };
    let graph = tf::Graph::new();
    graph.as_default(|| tf::compat::v1::named(tf::constant(1f32)?, "x"))?;
    let mut graph: proto::GraphDef = proto::decode(&graph.as_graph_def()?.to_bytes())?;
    graph.node.push(call);
    graph.library = Some(proto::FunctionDefLibrary { function: vec![function], ..Default::default() });
    proto::write(folder.path("deep.pb"), &graph)?;
    folder.refuses("inspect deep.pb", &["max_call_depth"])?;
    folder.refuses("run deep.pb", &["max_call_depth"])
}
