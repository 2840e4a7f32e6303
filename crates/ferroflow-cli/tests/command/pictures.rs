//! Pictures, one by one and in folders.

use crate::*;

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
fn classes_and_pixels_travel_with_the_model() -> Result {
    let folder = Folder::new()?;
    let mut model = keras::sequential![
        Input::new([-1, -1, 3]),
        GlobalAveragePooling2D::new(),
        Dense::new(2).activation("softmax")
    ]?;
    model.compile(keras::optimizers::SGD::new().learning_rate(1.0), "categorical_crossentropy", ["accuracy"])?;
    model.save(folder.path("new.keras"))?;
    for (name, colour) in [("sea", [0, 51, 255]), ("fire", [255, 51, 0])] {
        std::fs::create_dir_all(folder.path("photos").join(name))?;
        for size in 1..=5 {
            image::RgbImage::from_pixel(size, 2, image::Rgb(colour))
                .save(folder.path(&format!("photos/{name}/{size}.png")))?;
        }
    }
    let fit = "fit new.keras --data photos --pixels 0..1 --epochs 5 --batch-size 3 --validation-split 0.2";
    folder.run(&format!("{fit} --save out.keras --history history.json"))?;
    assert_eq!(folder.json("history.json")?["val_accuracy"][4], 1.0);
    assert_eq!(folder.model("out.keras")?.optimizer()?.iterations()?, 15);

    let printed = folder.run("run out.keras -i photos/sea/1.png photos/fire/5.png --top 1")?;
    assert_eq!(printed, folder.run("run out.keras -i photos/sea/1.png photos/fire/5.png --top 1 --pixels 0..1")?);
    assert!(printed.contains("  sea\nphotos/fire/5.png") && printed.ends_with("  fire\n"), "{printed}");
    folder.write("photos/sea/5.png", "broken")?;
    folder.refuses(fit, &["5.png"])
}

/// Whole, the pictures would take 150 MB as floats.
#[cfg(target_os = "linux")]
#[test]
fn many_pictures_take_the_memory_of_a_batch() -> Result {
    let folder = Folder::new()?;
    keras::sequential![Input::new([128, 128, 3]), GlobalAveragePooling2D::new(), Dense::new(1)]?
        .save(folder.path("new.keras"))?;
    for name in ["a", "b"] {
        std::fs::create_dir_all(folder.path("photos").join(name))?;
    }
    image::RgbImage::new(128, 128).save(folder.path("photos/a/0.png"))?;
    for number in 1..768 {
        std::fs::copy(folder.path("photos/a/0.png"), folder.path(&format!("photos/b/{number}.png")))?;
    }
    for arguments in
        ["run new.keras -i photos/*/*.png -o out.npy", "fit new.keras --data photos --loss mse --batch-size 8"]
    {
        let line = format!("ulimit -d 120000; exec \"$0\" {arguments} --pixels 0..1 --threads 1");
        let output =
            Command::new("sh").args(["-c", &line, env!("CARGO_BIN_EXE_ferroflow")]).current_dir(&folder.0).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
