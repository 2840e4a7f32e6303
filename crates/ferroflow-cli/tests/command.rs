//! The command, as users run it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ferroflow::keras::{self, Input, layers::*};
use ferroflow::{self as tf, np};
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A folder to run the command in, with `sum.keras`, which computes `a + 10 b + 100 c`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Result<Self> {
        let folder = Self(tempfile::tempdir()?);
        let model = keras::sequential![Input::new([3]).name("row"), Dense::new(1).use_bias(false)]?;
        model.set_weights([[[1f32], [10.], [100.]]])?;
        model.save(folder.path("sum.keras"))?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result {
        Ok(std::fs::write(self.path(name), content)?)
    }

    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.path(name))?)?)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ferroflow"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line).output()?;
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &[&str]) -> Result {
        let output = self.command(line).output()?;
        let message = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(1) && words.iter().all(|word| message.contains(word)), "{message}");
        Ok(())
    }

    /// Saves `classes.keras`, which tells two classes apart by two features.
    fn classifier(&self) -> Result {
        keras::utils::set_random_seed(1);
        let mut model = keras::sequential![Input::new([2]), Dense::new(2).activation("softmax")]?;
        model.compile(keras::optimizers::SGD::new().learning_rate(0.5), "categorical_crossentropy", ["accuracy"])?;
        model.save(self.path("classes.keras"))?;
        self.write("pets.csv", "kind,ears,tail\ndog,1,0\ncat,0,1\ndog,2,0\ncat,0,2\n")
    }
}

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
    Ok(())
}

#[test]
fn inputs_as_people_save_them_give_one_result() -> Result {
    let folder = Folder::new()?;
    let utf16: Vec<u8> = "\u{feff}a\tb\tc\n1.5\t2\t3\n4\t5\t6\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "1.5,2,3\n4,5,6",
        "\u{feff}a,b,c\r\n1.5,2,3\r\n\r\n,,\r\n4,5,6\r\n",
        "Measurements, March;;\n\na;b;c\n1,5;2;3\n4;5;6\n",
        "\"a\", \"b\", \"c\",\n\"1.5\", 2 , 3,\n 4,5,\"6\",\n",
        ",a,b,c\n0,1.5,2,3\n1,4,5,6\n",
        "1.5e0  2 3\n4 5 6\n",
        "\u{feff}[[1.5, 2, 3], [4, 5, 6]]",
        "{\"instances\": [{\"row\": [1.5, 2, 3]}, {\"row\": [4, 5, 6]}]}",
    ];
    for content in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        folder.write("in.txt", content)?;
        folder.run("run sum.keras -i in.txt -o out.json")?;
        assert_eq!(folder.json("out.json")?, json!({"output_0": [[321.5], [654.0]]}));
    }
    folder.write("in.csv", "note,c,b,a\nfirst,3,2,1\n")?;
    assert!(folder.run("run sum.keras -i in.csv --columns a,b,c")?.ends_with("[[321.]]\n"));
    Ok(())
}

#[test]
fn doubtful_inputs_name_their_place() -> Result {
    let folder = Folder::new()?;
    for (content, words) in [
        ("1,2,3\n\n4,x,6\n7,8,9\n", "line 3, column 2"),
        ("1,2,3\n4,5\n7,8,9\n", "line 2 has 2 cells"),
        ("1,2,3\n4,,6\n7,8,9\n", "line 2, column 2 is empty"),
        ("1,x,3\n4,5,6\n", "--header"),
        ("1;2;3\n1,234;5;6\n", "line 2: the comma"),
        ("1,2\n", "float32 (None, 3)"),
        ("[[1, 2, 3], [4, 5]]", "the value[1]"),
    ] {
        folder.write("in.txt", content)?;
        folder.refuses("run sum.keras -i in.txt", &["in.txt", words])?;
    }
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
    for inputs in ["in.npz", "in.csv", "five.npy one.json", "b=one.json a=five.npy"] {
        assert!(folder.run(&format!("run gap.keras -i {inputs}"))?.ends_with("[[4.]]\n"));
    }
    folder.refuses("run gap.keras -i five.npy", &["expects a: float32 (None, 1), b: float32 (None, 1)"])
}

#[test]
fn pictures_are_resized_classified_and_trained_on() -> Result {
    let folder = Folder::new()?;
    keras::sequential![Input::new([2, 2, 3]), GlobalAveragePooling2D::new()]?.save(folder.path("colour.keras"))?;
    keras::sequential![Input::new([2, 2, 3]), Flatten::new(), Dense::new(1)]?.save(folder.path("new.keras"))?;
    for (name, colour) in [("sea", [0, 51, 255]), ("fire", [255, 51, 0])] {
        std::fs::create_dir_all(folder.path("photos").join(name))?;
        image::RgbImage::from_pixel(5, 4, image::Rgb(colour)).save(folder.path(&format!("photos/{name}/1.png")))?;
    }
    folder.write("names.txt", "red\r\ngreen\r\nblue\r\n")?;
    let printed = folder.run("run colour.keras -i photos/sea/1.png --pixels 0..1 --top 2 --labels names.txt")?;
    assert!(printed.ends_with("photos/sea/1.png\n    1.0000  blue\n    0.2000  green\n"), "{printed}");
    assert!(folder.run("fit new.keras --data photos --loss mse")?.starts_with("classes: fire, sea\n"));
    Ok(())
}

#[test]
fn fit_learns_from_a_table_and_saves() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    let line = "fit classes.keras --data pets.csv --target kind --epochs 20 --save out.keras --history history.json";
    assert!(folder.run(line)?.starts_with("classes: cat, dog\n"));
    let history = folder.json("history.json")?;
    assert_eq!((&history["accuracy"][19], history["epoch_seconds"].as_array().map(Vec::len)), (&json!(1.0), Some(20)));
    let model = keras::models::load_model(folder.path("out.keras"), ())?;
    assert_eq!(model.optimizer()?.iterations()?, 20);
    assert_eq!(tf::argmax(model.predict(tf::constant([[3f32, 0.]]), ()), -1)?.item::<i64>()?, 1);

    folder.refuses("fit classes.keras --data pets.csv --target kind --save missing/out.keras", &["no folder"])?;
    folder.refuses("fit classes.keras --data pets.csv --target legs", &["pets.csv", "kind, ears, tail"])?;
    folder.refuses("fit sum.keras --data pets.csv", &["sum.keras", "--loss"])
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_what_was_trained() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    let line = "fit classes.keras --data pets.csv --target kind --epochs 100000000 --save out.keras";
    let mut child = folder.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("no output")?).lines().map_while(std::io::Result::ok);
    assert!(lines.any(|line| line.starts_with("Epoch 2/")));
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status()?.success());
    drop(lines);
    assert!(child.wait()?.success());
    assert!(keras::models::load_model(folder.path("out.keras"), ())?.optimizer()?.iterations()? > 0);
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
fn wrong_files_are_named_with_what_they_are() -> Result {
    let folder = Folder::new()?;
    folder.run("convert sum.keras serving/1")?;
    folder.run("convert sum.keras sum.weights.h5")?;
    folder.write("pointer.keras", "version https://git-lfs.github.com/spec/v1\n")?;
    folder.write("cut.keras", &std::fs::read(folder.path("sum.keras"))?[..200])?;
    folder.write("notes.txt", "not a model")?;
    for (name, words) in [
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
