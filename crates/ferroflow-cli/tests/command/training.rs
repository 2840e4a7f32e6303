//! `fit`: what it learns, remembers and keeps.

use crate::*;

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

const FIT: &str = "fit classes.keras --data pets.csv --target kind";

#[test]
fn a_profile_shows_one_step_that_is_not_saved() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    let printed = folder.run(&format!("{FIT} --epochs 3 --quiet --save out.keras --profile"))?;
    let loss = printed.lines().find(|line| line.ends_with("SoftmaxCrossEntropyWithLogits"));
    assert_eq!(loss.and_then(|line| line.split_whitespace().nth(2)), Some("1"), "{printed}");
    assert_eq!(keras::models::load_model(folder.path("out.keras"), ())?.optimizer()?.iterations()?, 3);
    Ok(())
}

#[test]
fn what_would_lose_the_training_is_said_before_it_starts() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    std::fs::create_dir(folder.path("taken.keras"))?;
    let mut permissions = folder.path("sum.keras").metadata()?.permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.path("sum.keras"), permissions)?;
    for option in ["--save taken.keras", "--save sum.keras", "--save sum.keras/served", "--history taken.keras"] {
        let output = folder.command(&format!("{FIT} {option}")).output()?;
        assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{option}");
    }
    assert!(folder.remarks(FIT)?.contains("will not be kept"));
    Ok(())
}

#[test]
fn nans_never_replace_good_weights() -> Result {
    let folder = Folder::new()?;
    let mut model = folder.model("sum.keras")?;
    model.compile("sgd", "mse", ())?;
    model.save(folder.path("good.keras"))?;
    let before = folder.read("good.keras")?;
    // The first overflows in the loss after some epochs, and the second in the weights at the last step.
    for (rows, epochs) in [("1000,1000,1000,0\n", 20), ("1e25,0,0,1.0000001e25\n", 1)] {
        folder.write("in.csv", rows)?;
        let line =
            format!("fit good.keras --data in.csv --epochs {epochs} --save good.keras --backup-dir backup{epochs}");
        folder.refuses(&line, &["diverged"])?;
    }
    assert!(folder.path("backup20").read_dir()?.next().is_some());

    folder.write("in.csv", "a,b,c,y\n1,2,3,4\n1,nan,3,4\n")?;
    folder.refuses("fit good.keras --data in.csv --save good.keras", &["line 3, column 2 (b)", "finite"])?;
    folder.write("in.json", r#"{"x": [[1, 2, 3], [1, 2, NaN]], "y": [0, 0]}"#)?;
    folder.refuses("fit good.keras --data in.json --save good.keras", &["x[1][2] is NaN"])?;
    assert!(folder.read("good.keras")? == before);
    Ok(())
}

#[test]
fn classes_and_columns_travel_with_the_model() -> Result {
    let folder = Folder::new()?;
    let mut model = keras::sequential![Input::new([2]), Dense::new(3).activation("softmax")]?;
    model.compile(keras::optimizers::SGD::new().learning_rate(0.5), "sparse_categorical_crossentropy", ["accuracy"])?;
    model.save(folder.path("new.keras"))?;
    folder.write("all.csv", "kind,ears,tail length\ncat,1,0\ndog,0,1\nfox,-1,-1\n")?;
    folder.run("fit new.keras --data all.csv --target kind --epochs 50 --save first.h5")?;
    folder.write(
        "fewer.json",
        r#"[{"Tail_Length": 1, "Kind": "Dog", "Ears": 0}, {"Tail_Length": -1, "Kind": "fox", "Ears": -1}]"#,
    )?;
    let printed = folder.run("fit first.h5 --data fewer.json --save second.keras --history history.json")?;
    assert!(printed.starts_with("classes: cat, dog, fox\n"), "{printed}");
    assert_eq!(folder.json("history.json")?["accuracy"][0], 1.0);

    folder.write("bare.csv", "fox,-1,-1\ndog,0,1\n")?;
    folder.run("fit first.h5 --data bare.csv --history history.json")?;
    assert_eq!(folder.json("history.json")?["accuracy"][0], 1.0);

    folder.run("convert second.keras served")?;
    folder.write("in.csv", "id;TAIL LENGTH;ears\n7;0;1\n")?;
    for model in ["second.keras", "served"] {
        assert!(folder.run(&format!("run {model} -i in.csv --top 1"))?.ends_with("  cat\n"));
        assert!(folder.run(&format!("inspect {model}"))?.contains("classes: cat, dog, fox"));
    }
    folder.write("in.csv", "ears,legs\n1,0\n")?;
    folder.refuses("run served -i in.csv", &["\"Tail_Length\"", "--columns"])?;

    folder.write("more.csv", "kind,ears,tail length\nowl,1,0\nbat,0,1\nant,0,0\nelk,1,1\n")?;
    folder.refuses("fit second.keras --data more.csv", &["cat, dog, fox", "no room for ant, bat", "--classes"])?;
    folder.refuses("fit new.keras --data more.csv --target kind", &["4 classes (ant, bat, elk, owl)"])
}

#[test]
fn a_backup_goes_once_the_model_is_saved() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    for _ in 0..2 {
        folder.run(&format!("{FIT} --epochs 2 --backup-dir backup --save out.keras --history history.json"))?;
        assert_eq!(folder.json("history.json")?["loss"].as_array().map(Vec::len), Some(2));
    }
    folder.run(&format!("{FIT} --epochs 2 --backup-dir backup"))?;
    let remarks = folder.remarks(&format!("{FIT} --epochs 2 --backup-dir backup --save late.keras"))?;
    assert!(remarks.contains("nothing was trained"), "{remarks}");
    assert_eq!(folder.model("late.keras")?.optimizer()?.iterations()?, 2);
    Ok(())
}

/// Sends each signal some epochs after the one before. Returns the number of the last epoch that was begun.
#[cfg(unix)]
fn interrupt(mut command: Command, signals: &[&str]) -> Result<usize> {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let lines = BufReader::new(child.stdout.take().ok_or("no output")?).lines().map_while(std::io::Result::ok);
    let mut epochs = lines.filter(|line| line.starts_with("Epoch "));
    for signal in signals {
        assert!(epochs.nth(1).is_some(), "it ended before {signal}");
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status()?.success());
    }
    let begun = 2 * signals.len() + epochs.count();
    assert!(child.wait()?.success());
    Ok(begun)
}

#[cfg(unix)]
#[test]
fn a_signal_saves_what_was_trained() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    // If the tests run under `nohup`, a child would ignore SIGHUP too. A handler is not passed on.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, std::sync::Arc::default())?;
    for signal in ["INT", "TERM", "HUP"] {
        let begun = interrupt(folder.command(&format!("{FIT} --epochs 100000000 --save {signal}.keras")), &[signal])?;
        assert_eq!(folder.model(&format!("{signal}.keras"))?.optimizer()?.iterations()?, begun as u64);
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn under_nohup_a_hangup_stops_nothing() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    let mut command = Command::new("nohup");
    command.arg(env!("CARGO_BIN_EXE_ferroflow")).args(FIT.split(' ')).args(["--epochs", "1500"]).current_dir(&folder.0);
    assert_eq!(interrupt(command, &["HUP"])?, 1500);
    Ok(())
}

/// The whole job, on real data. `tools/read_back.py` goes on from here, and converts the export for TensorFlow Lite.
#[cfg(unix)]
#[test]
fn digits_are_trained_resumed_exported_and_predicted() -> Result {
    let folder = Folder::new()?;
    let digits =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../ferroflow/examples/digits/digits.csv"))?;
    let header = Vec::from_iter((0..64).map(|pixel| format!("pixel{pixel}"))).join(",") + ",digit";
    let rows = Vec::from_iter(digits.lines());
    let (training, held_out) = rows.split_at(rows.len() - 200);
    folder.write("digits.csv", [&[&*header], training].concat().join("\n"))?;
    let reversed = |row: &&str| Vec::from_iter(row.rsplit(',')).join(";");
    folder.write("reversed.csv", Vec::from_iter([&[&*header], held_out].concat().iter().map(reversed)).join("\r\n"))?;
    keras::utils::set_random_seed(1);
    let layers = (Rescaling::new(1.0 / 16.0), Dense::new(32).activation("gelu"), Dense::new(10).activation("softmax"));
    let mut model = keras::sequential![Input::new([64]).name("pixels"), layers.0, layers.1, layers.2]?;
    model.compile(keras::optimizers::Adam::new().learning_rate(0.01), "sparse_categorical_crossentropy", ())?;
    model.save(folder.path("new.keras"))?;

    let fit = |epochs: usize| format!("fit new.keras --data digits.csv --seed 3 --epochs {epochs}");
    let resumable = "--backup-dir backup --save trained.keras";
    let epochs = 5 + interrupt(folder.command(&format!("{} {resumable}", fit(1_000_000))), &["TERM"])?;
    assert!(folder.remarks(&format!("{} {resumable}", fit(epochs)))?.to_lowercase().contains("resum"));
    folder.run(&format!("{} --save unbroken.keras", fit(epochs)))?;
    assert!(folder.model("trained.keras")?.get_weights()? == folder.model("unbroken.keras")?.get_weights()?);

    let others = ["assets/logo.png", "variables/notes.txt"];
    for name in others {
        std::fs::create_dir(folder.path(name).with_file_name(""))?;
        folder.write(name, "mine")?;
    }
    folder.run("convert trained.keras .")?;
    assert!(others.iter().all(|name| folder.path(name).is_file()));

    folder.run("run . -i reversed.csv -o scores.npz")?;
    let scores = np::load_npz(folder.path("scores.npz"))?.get("output_0")?;
    let cells = held_out.iter().flat_map(|row| row.split(',')).map(|cell| cell.parse::<f32>().unwrap());
    let table = tf::Tensor::from_vec(cells.collect(), [held_out.len(), 65])?;
    let labels = tf::cast(table.slice(tf::s![.., 64]), tf::int64)?;
    let right = tf::equal(tf::argmax(&scores, -1), labels)?.to_vec::<bool>()?.into_iter().filter(|&is_right| is_right);
    assert!(right.count() > 170);

    let written = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("written");
    assert!(folder.command("convert trained.keras").arg(written.join("digits")).status()?.success());
    std::fs::remove_dir_all(written.join("digits.for_lite")).ok();
    std::fs::rename(written.join("digits"), written.join("digits.for_lite"))?;
    np::savez(written.join("digits.inputs.npz"), [("pixels", table.slice(tf::s![.., ..64]))])?;
    Ok(np::savez(written.join("digits.outputs.npz"), [("output_0", scores)])?)
}

#[test]
fn arrays_are_weighted_and_others_are_named() -> Result {
    let folder = Folder::new()?;
    let model = keras::sequential![Input::new([1]), Dense::new(1).use_bias(false)]?;
    model.set_weights([[[0f32]]])?;
    model.save(folder.path("zero.keras"))?;
    let arrays = [("x", [1f32, 1.]), ("y", [1., 2.]), ("sample_weight", [4., 0.]), ("id", [7., 8.])];
    np::savez(folder.path("in.npz"), arrays.map(|(name, values)| (name, tf::constant(values).unwrap())))?;
    folder.write("in.json", r#"{"x": [1, 1], "y": [1, 2], "sample_weight": [4, 0], "id": [7, 8]}"#)?;
    for file in ["in.npz", "in.json"] {
        let remarks = folder.remarks(&format!("fit zero.keras --data {file} --loss mse --history history.json"))?;
        assert!(remarks.contains("passes over id"), "{remarks}");
        assert_eq!(folder.json("history.json")?["loss"][0], 2.0);
    }
    Ok(())
}

#[test]
fn a_backup_serves_only_its_own_run() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    folder.run(&format!("{FIT} --epochs 3 --backup-dir backup --history first.json"))?;
    folder.write("other.csv", "kind,tail,ears\ndog,0,1\ncat,1,0\n")?;
    folder.refuses("fit classes.keras --data other.csv --target kind --backup-dir backup", &["backup", "columns"])?;
    folder.run(&format!("{FIT} --epochs 2 --backup-dir backup --save out.keras"))?;
    folder.run(&format!("{FIT} --epochs 4 --backup-dir backup --save out.keras --history all.json"))?;
    let (first, all) = (folder.json("first.json")?, folder.json("all.json")?);
    assert!(all["epoch_seconds"][2] == first["epoch_seconds"][2] && all["loss"][3].is_f64());
    assert!(folder.path("backup").read_dir()?.next().is_none());
    Ok(())
}

#[test]
fn an_infinite_validation_loss_loses_no_weights() -> Result {
    let folder = Folder::new()?;
    folder.write("in.csv", "1,0,0,1\n1e30,0,0,0\n")?;
    let remarks = folder.remarks("fit sum.keras --data in.csv --loss mse --validation-split 0.5 --save out.keras")?;
    assert!(remarks.contains("val_loss is inf") && folder.path("out.keras").exists(), "{remarks}");
    Ok(())
}

#[test]
fn a_model_in_mixed_float16_gets_loss_scaling() -> Result {
    use ferroflow::keras::{self, layers::Dense};
    let folder = Folder::new()?;
    let dense = Dense::new(1).use_bias(false).kernel_initializer("zeros").dtype("mixed_float16");
    keras::sequential![keras::Input::new([1]), dense]?.save(folder.path("mixed.keras"))?;
    // The gradient is below the least float16.
    folder.write("small.csv", "0.0001,0.0001\n")?;
    folder.run("fit mixed.keras --data small.csv --loss mse --optimizer sgd --save out.keras")?;
    assert!(keras::models::load_model(folder.path("out.keras"), ())?.weights()[0].to_vec::<f32>()?[0] > 0.);
    Ok(())
}
