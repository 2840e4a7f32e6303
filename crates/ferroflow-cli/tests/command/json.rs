//! JSON: records, and TensorFlow Serving's requests.

use crate::*;

#[test]
fn records_feed_one_input_as_a_tables_rows_do() -> Result {
    let folder = Folder::new()?;
    for content in [
        r#"[{"z": 1, "m": 2, "a": 3}, {"a": 6, "z": 4, "m": 5}]"#,
        "{\"z\": 1, \"m\": 2, \"a\": 3}\n{\"z\": 4, \"m\": 5, \"a\": 6}\n",
        r#"{"z": [1, 4], "m": [2, 5], "a": [3, 6]}"#,
        r#"{"z": {"7": 1, "0": 4}, "m": {"7": 2, "0": 5}, "a": {"7": 3, "0": 6}}"#,
        r#"{"columns": ["z", "m", "a"], "index": [7, 0], "data": [[1, 2, 3], [4, 5, 6]]}"#,
        r#"{"data": [{"z": 1, "m": 2, "a": 3}, {"z": 4, "m": 5, "a": 6}]}"#,
        r#"{"signature_name": "serving_default", "inputs": [[1, 2, 3], [4, 5, 6]]}"#,
    ] {
        folder.write("in.json", content)?;
        assert_eq!(folder.outputs("sum.keras -i in.json")?, json!([[321.0], [654.0]]), "{content}");
    }
    for (content, words) in [
        (r#"[{"a": 1, "b": 2, "c": 3}, {"a": 1, "c": 3}]"#, "record 2 has no \"b\""),
        (r#"[{"a": 1, "b": 2, "c": 3}, {"a": 1, "b": null, "c": 3}]"#, "record 2, field \"b\" is empty"),
        (r#"{"a": {"0": 1, "1": 4}, "b": {"1": 5, "0": 2}}"#, "the same order"),
        (r#"{"0": {"a": 1}, "1": {"a": 2}, "2": {"a": 3}}"#, "orient"),
        ("[[1, 2, 3], 4]", "the value[1] is not a list"),
    ] {
        folder.write("in.json", content)?;
        folder.refuses("run sum.keras -i in.json", &["in.json", words])?;
    }
    Ok(())
}

#[test]
fn nan_and_infinity_are_numbers() -> Result {
    let folder = Folder::new()?;
    folder.write("in.json", "[[NaN, 0, 0], [-Infinity, 0, 0]]")?;
    folder.run("run sum.keras -i in.json -o out.npy")?;
    let outputs = np::load(folder.path("out.npy"))?.to_vec::<f32>()?;
    assert!(outputs[0].is_nan() && outputs[1] == f32::NEG_INFINITY);
    Ok(())
}

#[test]
fn a_serving_request_has_bytes_and_a_signature() -> Result {
    let folder = Folder::new()?;
    folder.echo()?;
    folder.write("in.json", r#"{"instances": [{"b64": "YWJj"}, {"b64": "/w=="}, "a \" NaN"]}"#)?;
    assert_eq!(folder.outputs("echo -i in.json")?, json!(["abc", {"b64": "/w=="}, "a \" NaN"]));
    folder.write("in.json", r#"{"instances": [{"args_0": {"b64": "YWJj"}}], "signature_name": "length"}"#)?;
    assert_eq!(folder.outputs("echo -i in.json")?, json!([3]));
    Ok(())
}

#[test]
fn what_is_not_used_may_be_anything() -> Result {
    let folder = Folder::new()?;
    folder
        .write("in.json", r#"{"tags": [[1], [2, 3], {"a": 1}], "x": [[1, 2, 3]], "y": [0], "by": {"a": {"b": 1}}}"#)?;
    assert!(folder.remarks("fit sum.keras --data in.json --loss mse")?.contains("passes over tags, by"));
    folder.refuses("fit sum.keras --data in.json --loss mse --columns 3,2,1", &["--columns is for tables"])?;
    folder.write("in.json", "[[1, 2, 3]]")?;
    folder.refuses("run sum.keras -i in.json --columns 3,2,1", &["--columns is for tables"])
}
