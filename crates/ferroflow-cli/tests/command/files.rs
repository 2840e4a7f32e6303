//! Files of the wrong kind, and files that must not be replaced.

use crate::*;

#[test]
fn wrong_files_are_named_with_what_they_are() -> Result {
    let folder = Folder::new()?;
    folder.run("convert sum.keras serving/1")?;
    folder.run("convert sum.keras sum.weights.h5")?;
    folder.write("pointer.keras", "version https://git-lfs.github.com/spec/v1\n")?;
    folder.write("cut.keras", &std::fs::read(folder.path("sum.keras"))?[..200])?;
    folder.write("notes.txt", "not a model")?;
    folder.write("other.bin", b"\x08\x08\x12\x07pytorch")?;
    for (name, words) in [
        ("other.bin", "an ONNX model"),
        ("serving", "parent folder"),
        ("sum.weights.h5", "no model"),
        ("pointer.keras", "Git LFS"),
        ("cut.keras", "damaged"),
        ("notes.txt", "frozen graph"),
    ] {
        folder.refuses(&format!("inspect {name}"), &[name, words])?;
    }
    folder.refuses("convert sum.keras sum.onnx", &[".onnx cannot be written"])?;
    assert_eq!(folder.command("run --nonsense").output()?.status.code(), Some(2));
    Ok(())
}

#[test]
fn no_output_replaces_an_input_or_another_output() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    folder.run("convert sum.keras exported")?;
    folder.write("in.json", "[[1, 2, 3]]")?;
    folder.run("convert classes.keras whole.h5")?;
    std::fs::rename(folder.path("whole.h5"), folder.path("whole.weights.h5"))?;
    let names = ["sum.keras", "classes.keras", "pets.csv", "in.json", "exported/saved_model.pb", "whole.weights.h5"];
    let contents = || names.map(|name| folder.read(name).unwrap());
    let (before, fit) = (contents(), "fit classes.keras --data pets.csv --target kind");
    for line in [
        &format!("{fit} --history classes.keras"),
        &format!("{fit} --history exported/../pets.csv"),
        &format!("{fit} --save out.keras --history ./out.keras"),
        &format!("{fit} --save classes.keras --history classes.keras"),
        &format!("{fit} --save whole.weights.h5"),
        "run sum.keras -i row=in.json -o in.json",
        "bench sum.keras -i in.json --trace sum.keras",
        "bench exported -i in.json --trace exported/saved_model.pb",
        "convert sum.keras sum.keras",
    ] {
        folder.refuses(line, &["would replace"])?;
    }
    assert!(contents() == before && !folder.path("out.keras").exists());
    folder.run(&format!("{fit} --save classes.keras"))?;
    assert_eq!(folder.model("classes.keras")?.optimizer()?.iterations()?, 1);
    Ok(())
}

#[test]
fn an_export_replaces_no_checkpoint_of_the_users() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    std::fs::create_dir_all(folder.path("mine/variables"))?;
    folder.write("mine/variables/variables.index", "mine")?;
    folder.refuses("convert sum.keras mine", &["variables.index", "would be replaced"])?;
    folder.refuses("fit classes.keras --data absent.csv --save mine", &["variables.index"])?;
    assert_eq!(folder.read("mine/variables/variables.index")?, b"mine");
    Ok(())
}
