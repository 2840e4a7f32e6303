//! CSV and plain text, as people save them.

use crate::*;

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
        ("text,label\n", "no rows below its header"),
        ("1,2\n", "float32 (None, 3)"),
        ("[[1, 2, 3], [4, 5]]", "the value[1]"),
    ] {
        folder.write("in.txt", content)?;
        folder.refuses("run sum.keras -i in.txt", &["in.txt", words])?;
    }
    Ok(())
}

#[test]
fn no_row_is_taken_for_a_title_or_a_header() -> Result {
    let folder = Folder::new()?;
    for (content, words) in [
        ("a,b,c\nNA,NA,NA\n1,2,3\n", "line 2, column 1 (a) is \"NA\""),
        ("NA,NA,NA\n1,2,3\n4,5,6\n", "line 1, column 1 is \"NA\""),
        ("a,b,c\n\n#DIV/0!,#REF!,#N/A\n1,2,3\n", "line 3"),
        ("a,b,c\nx,y,z\n1,2,3\n4,5,6\n", "line 2"),
        ("0,1,2\n1.5,2,3\n", "--header"),
        ("0,1,2,3,4,5,6,7\n0,0,5,13,9,1,0,0\n", "--header"),
    ] {
        folder.write("in.csv", content)?;
        folder.refuses("run sum.keras -i in.csv", &[words])?;
    }
    for content in ["Sales, by month, 2024 edition\n\na,b,c\n1,2,3\n", "Year,2024\na,b,c\n1,2,3\n", ",0,1,2\n0,1,2,3\n"]
    {
        folder.write("in.csv", content)?;
        assert_eq!(folder.outputs("sum.keras -i in.csv")?, json!([[321.0]]), "{content}");
    }
    Ok(())
}

#[test]
fn a_table_of_texts_trains_on_every_row() -> Result {
    let folder = Folder::new()?;
    let layers = (Hashing::new(8), Embedding::new(8, 2), Flatten::new(), Dense::new(1).activation("sigmoid"));
    let mut model =
        keras::sequential![Input::new([1]).dtype(tf::DType::String), layers.0, layers.1, layers.2, layers.3]?;
    model.compile("sgd", "binary_crossentropy", ())?;
    model.save(folder.path("texts.keras"))?;
    folder.write("in.csv", format!("text,label\n{}10,pos\n", "so good,pos\nso bad,neg\n".repeat(20)))?;
    let printed = folder.run("fit texts.keras --data in.csv --batch-size 1 --save out.keras")?;
    assert!(printed.starts_with("classes: neg, pos\n"), "{printed}");
    assert_eq!(folder.model("out.keras")?.optimizer()?.iterations()?, 41);
    Ok(())
}

#[test]
fn cells_of_text_stay_as_they_are() -> Result {
    let folder = Folder::new()?;
    folder.echo()?;
    folder.write("in.csv", "text,label\n\"1,000\",0\n\"two\nlines\",1\n\"\"\"so\"\"\",1\nslow; but good,1\n")?;
    assert_eq!(
        folder.outputs("echo -i in.csv --columns text")?,
        json!(["1,000", "two\nlines", "\"so\"", "slow; but good"])
    );
    folder.write("in.csv", "Target\nWalmart\n\"\"\nCostco\n")?;
    assert!(folder.remarks("run echo -i in.csv")?.contains("line 1 is taken for a header"));
    assert_eq!(folder.outputs("echo -i in.csv")?, json!(["Walmart", "", "Costco"]));
    folder.write("in.csv", "a,b:1\nc,d:2\n")?;
    assert_eq!(folder.outputs("echo -i in.csv --columns 1 --delimiter :")?, json!(["a,b", "c,d"]));
    folder.write("in.csv", "text,label\n\"Twas good,1\nbad,0\nsaid \"no,0\n")?;
    folder.refuses("run echo -i in.csv --columns text", &["line 2", "quote"])
}

#[test]
fn plain_text_has_a_sample_to_a_line() -> Result {
    let folder = Folder::new()?;
    folder.echo()?;
    folder.write("in.txt", "[laughs] Well, yes\r\n\r\n\"No; 1,000\r\n")?;
    assert_eq!(folder.outputs("echo -i in.txt")?, json!(["[laughs] Well, yes", "", "\"No; 1,000"]));
    folder.write("in.txt", "id\targs_0\n1\tWell, yes\n")?;
    assert_eq!(folder.outputs("echo -i in.txt")?, json!(["Well, yes"]));
    Ok(())
}

/// The limit is on the heap, and leaves room for the program itself.
#[cfg(target_os = "linux")]
#[test]
fn a_big_table_takes_a_few_times_its_size() -> Result {
    let folder = Folder::new()?;
    keras::sequential![Input::new([1000]), Dense::new(1)]?.save(folder.path("wide.keras"))?;
    let row = ["0.125"; 1000].join(",");
    folder.write("in.csv", format!("{row}\n").repeat(1000))?;
    folder.write("in.json", format!("[{}]", vec![format!("[{row}]"); 1000].join(",")))?;
    for file in ["in.csv", "in.json"] {
        let line = format!("ulimit -d 50000; exec \"$0\" run wide.keras --threads 1 -i {file} -o out.npy");
        let output =
            Command::new("sh").args(["-c", &line, env!("CARGO_BIN_EXE_ferroflow")]).current_dir(&folder.0).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(np::load(folder.path("out.npy"))?.dims(), [1000, 1]);
    }
    Ok(())
}

/// The fuzz targets, on texts with any one or two characters replaced.
#[test]
fn damaged_text_never_panics() {
    let seeds = [
        "T\n\n,a;\"b\";c\r\n0;1,5;2;3\n",
        "# a b\n1 2\n\"\"\n",
        r#"[{"b":[NaN],"c":{"b64":"QQ"}},[[],[2]]]"#,
        r#"{"columns":[0],"data":[[1]]}"#,
        r#"{"0":{"a":1},"1":{"a":{}}}"#,
    ];
    let damaged = |text: &str, shift: usize| {
        Vec::from_iter(text.char_indices().map(|(position, old)| {
            let stray = ["", "\"", ",", "\n", "[", "é", "[]"][(position + shift) % 7];
            [&text[..position], stray, &text[position + old.len_utf8()..]].concat()
        }))
    };
    for once in seeds.iter().flat_map(|seed| damaged(seed, 0)) {
        for text in damaged(&once, once.len()).iter().chain([&once]) {
            ferroflow_cli::fuzzing::table(text.as_bytes()).ok();
            ferroflow_cli::fuzzing::json(text.as_bytes()).ok();
        }
    }
}
