//! `convert` to a `.tflite` file.

use crate::*;

const ROWS: &str = "0,0,0\n1,2,2\n2,0,1\n0.5,1,2.55\n";

#[test]
fn a_keras_model_or_its_export_converts_and_runs() -> Result {
    let folder = Folder::new()?;
    folder.write("in.json", "[[1, 2, 3], [0, 0, 1]]")?;
    folder.run("convert sum.keras exported")?;
    for source in ["sum.keras", "exported"] {
        let report = folder.run(&format!("convert {source} sum.tflite"))?;
        assert_eq!(report, format!("sum.tflite: {} bytes\n", folder.read("sum.tflite")?.len()));
        assert_eq!(folder.outputs("sum.tflite -i row=in.json")?, json!([[321.], [100.]]));
    }
    Ok(())
}

#[test]
fn quantising_reports_how_far_the_outputs_moved() -> Result {
    let folder = Folder::new()?;
    folder.write("rows.csv", ROWS)?;
    let report = folder.run("convert sum.keras sum.tflite --quantize int8 --samples rows.csv")?;
    assert!(report.contains(" bytes\noutput_0 moved by 0."), "{report}");
    let output = folder.outputs("sum.tflite -i rows.csv")?[1][0].as_f64().expect("it is a number");
    assert!(output != 221. && (output - 221.).abs() < 3., "{output}");

    folder.run("convert sum.keras bytes.tflite --quantize int8 --io-type uint8 --samples rows.csv")?;
    assert!(folder.run("inspect bytes.tflite")?.contains("uint8"));
    Ok(())
}

#[test]
fn training_data_serves_as_samples_for_a_fixed_batch() -> Result {
    let folder = Folder::new()?;
    keras::sequential![Input::new([2]).batch_size(2), ReLU::new()]?.save(folder.path("pairs.keras"))?;
    let x = tf::constant([[0f32, 1.], [1., 0.], [0., 255.]])?;
    np::savez(folder.path("data.npz"), [("x", x), ("y", tf::constant([1, 0, 1])?)])?;
    let report = folder.run("convert pairs.keras pairs.tflite --quantize int8 --samples data.npz")?;
    // The last row counts, or the grid would not be one of whole numbers.
    assert!(report.contains("moved by 0.00%"), "{report}");
    let interpreter = tf::lite::Interpreter::new(folder.path("pairs.tflite"), ())?;
    assert_eq!(interpreter.get_input_details()[0].shape_signature(), [2, 2]);
    Ok(())
}

#[test]
fn a_conversion_that_cannot_succeed_writes_nothing() -> Result {
    let folder = Folder::new()?;
    folder.echo()?;
    folder.write("rows.csv", ROWS)?;
    np::save(folder.path("gap.npy"), [[1., f32::NAN, 3.]])?;
    for (line, words) in [
        ("sum.keras out.tflite --quantize int8", "needs --samples"),
        ("sum.keras out.tflite --quantize int8 --samples gap.npy", "\"row\" has a NaN"),
        ("sum.keras out.tflite --io-type int8", "needs --quantize int8"),
        ("sum.keras out.tflite --signature other", "only a SavedModel"),
        ("sum.keras out.h5 --quantize float16", "for a .tflite file"),
        ("rows.csv out.tflite", "neither a Keras model nor a SavedModel"),
        ("echo out.tflite", "Lite: StringLength"),
    ] {
        folder.refuses(&format!("convert {line}"), &[words])?;
    }
    assert!(!folder.path("out.tflite").exists() && !folder.path("out.h5").exists());
    folder.run("convert echo out.tflite --signature serving_default")?;
    Ok(())
}
