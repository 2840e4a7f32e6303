//! What a model remembers of its data, and how later files are read by that.

use crate::*;

#[test]
fn a_header_of_another_width_is_no_title() -> Result {
    let folder = Folder::new()?;
    folder.write("train.csv", "y,a,b,c\n0,1,2,3\n")?;
    folder.note("sum.keras", "--data train.csv --target y")?;
    folder.write("in.csv", "# c b a\n3 2 1\n6 5 4\n")?;
    assert_eq!(folder.outputs("noted.keras -i in.csv")?, json!([[321.0], [654.0]]));
    for (arguments, content) in [
        ("noted.keras", "c,b,a,y\n\n3,2,1\n6,5,4\n"),
        ("noted.keras", "# c b a\n3,2,1\n6,5,4\n"),
        ("sum.keras", "p,q,r,notes\n3,2,1\n6,5,4\n"),
        ("sum.keras --header yes --columns 2,3,4", "c\tb\ta\n1\t3\t2\t1\n2\t6\t5\t4\n"),
    ] {
        folder.write("in.csv", content)?;
        folder.refuses(&format!("run {arguments} -i in.csv"), &["line 1 has", "most lines have"])?;
    }
    Ok(())
}

#[test]
fn names_that_are_numbers_are_not_read_as_data() -> Result {
    let folder = Folder::new()?;
    folder.write("train.csv", "2019,2020,2021,y\n1,2,3,0\n")?;
    folder.note("sum.keras", "--data train.csv --header yes")?;
    folder.write("in.csv", "2021,2020,2019\n3,2,1\n")?;
    folder.refuses("run noted.keras -i in.csv", &["line 1", "--header"])?;
    assert_eq!(folder.outputs("noted.keras -i in.csv --header yes")?, json!([[321.0]]));
    Ok(())
}

#[test]
fn a_noted_column_comes_before_the_inputs_name() -> Result {
    let folder = Folder::new()?;
    keras::sequential![Input::new([1]).name("price"), Rescaling::new(1.0), Dense::new(1).kernel_initializer("ones")]?
        .save(folder.path("price.keras"))?;
    folder.write("in.csv", "price,y,net\n100,0,1\n")?;
    folder.note("price.keras", "--data in.csv --columns net")?;
    assert!(folder.run("inspect noted.keras")?.contains("targets: y"));
    assert_eq!(folder.outputs("noted.keras -i in.csv")?, json!([[1.0]]));
    folder.refuses("fit noted.keras --data in.csv --columns y", &["column 2 is both"])
}

#[test]
fn without_a_header_numbers_are_noted() -> Result {
    let folder = Folder::new()?;
    folder.write("in.csv", "0,3,2,1,9\n")?;
    folder.note("sum.keras", "--data in.csv --target 1 --columns 4,3,2")?;
    assert_eq!(folder.outputs("noted.keras -i in.csv")?, json!([[321.0]]));
    folder.write("in.csv", "y,c,b,a,id\n0,3,2,1,9\n")?;
    assert!(folder.remarks("fit noted.keras --data in.csv")?.contains("the target is the column \"y\""));
    folder.write("in.csv", "3,2,1\n")?;
    folder.refuses("run noted.keras -i in.csv", &["columns 4, 3, 2 of a table with 5", "--columns"])
}

#[test]
fn classes_that_are_numbers_go_by_value() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    folder.write("in.csv", "ears,tail,kind\n1,0,1.0\n0,1,2.0\n")?;
    folder.run("fit classes.keras --data in.csv --classes 2,1 --epochs 20 --save out.keras")?;
    assert_eq!(tf::argmax(folder.model("out.keras")?.predict(tf::constant([[3f32, 0.]]), ()), -1)?.item::<i64>()?, 1);
    folder.write("in.csv", "ears,tail,kind\n1,0,1\n0,1,0\n")?;
    folder.refuses("fit out.keras --data in.csv", &["line 3", "not among the classes 2, 1"])
}

#[test]
fn classes_go_with_their_target() -> Result {
    let folder = Folder::new()?;
    folder.classifier()?;
    folder.run("fit classes.keras --data pets.csv --target kind --save out.keras")?;
    for (label, classes) in [("dog", "classes: cat, dog\n"), ("tame", "classes: tame\n")] {
        folder.write("in.csv", format!("ears,tail,other\n1,0,{label}\n"))?;
        assert!(folder.run("fit out.keras --data in.csv --target other")?.starts_with(classes));
    }
    Ok(())
}
