//! `np`'s files: `.npy`, `.npz`, object arrays and text. tools/numpy_results.py writes the fixtures.

use std::fs;
use std::path::{Path, PathBuf};

use ferroflow::{self as tf, ErrorKind, NDArray, Result, np};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

#[test]
fn saved_arrays_load_again() -> Result<()> {
    let (folder, x) = (tempfile::tempdir()?, np::array([[1.5f32], [2.]])?);
    let path = |name| folder.path().join(name);
    np::save(path("x.v1"), &x)?;
    assert_eq!(np::load(path("x.v1.npy"))?.to_vec::<f32>()?, [1.5, 2.]);
    np::savez(path("stored"), [("x", &x), ("words", &np::array(["a", "bc"])?)])?;
    np::savez_compressed(path("small.npz"), [("zeros", np::zeros(10_000, ()))])?;

    let stored = np::load_npz(path("stored.npz"))?;
    assert!(stored.files() == ["x", "words"] && stored.get("x")? == x && stored.get("words")? == ["a", "bc"]);
    assert!(stored.get("y").unwrap_err().message().contains(r#"["x", "words"]"#));
    assert_eq!(np::load_npz(path("small.npz"))?.get("zeros")?, np::zeros(10_000, ())?);
    assert!(fs::metadata(path("small.npz"))?.len() < 1000);
    assert!(np::load(path("small.npz")).unwrap_err().message().contains("load_npz"));
    assert_eq!(np::load(path("absent.npy")).unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn object_arrays_load_as_data() -> Result<()> {
    let archive = np::load_npz(fixture("objects.npz"))?;
    for reviews in [archive.objects("reviews")?, np::load_objects(fixture("objects_protocol2.npy"))?] {
        let [ids, empty, mixed, matrix, scalar] = <[NDArray; 5]>::try_from(reviews).unwrap();
        assert_eq!(ids.to_vec::<i64>()?, [1, 300, 70000, -5, 1 << 40]);
        assert!(empty.dims() == [0] && mixed == [1.5, 2.] && scalar.item::<f32>()? == 0.5);
        assert_eq!(matrix.tolist::<[[i16; 2]; 2]>()?, [[1, 3], [2, 4]]);
    }
    assert_eq!(archive.get("labels")?, [1, 0]);
    assert_eq!(archive.get("words")?, [["café", "to"], ["café", "fro"]]);
    assert_eq!(archive.objects("nested")?, [np::array([[true], [false]])?, np::array([["a", "b"]])?]);
    assert!(archive.get("reviews").unwrap_err().message().contains("Npz::objects"));
    assert!(np::load(fixture("objects_with_code.npy")).unwrap_err().message().contains("fractions.Fraction"));
    Ok(())
}

#[test]
fn a_damaged_pickle_is_an_error() -> Result<()> {
    let (whole, folder) = (fs::read(fixture("objects_protocol2.npy"))?, tempfile::tempdir()?);
    let path = folder.path().join("damaged.npy");
    for at in 0..whole.len() {
        fs::write(&path, &whole[..at])?;
        assert_eq!(np::load_objects(&path).unwrap_err().kind(), ErrorKind::DataLoss);
        for byte in [0, b'h', b'e', 0xff] {
            fs::write(&path, [&whole[..at], &[byte], &whole[at + 1..]].concat())?;
            // A changed number is still a number, but the objects cannot become more or fewer.
            assert!(np::load_objects(&path).map_or(true, |objects| objects.len() == 5));
        }
    }
    Ok(())
}

#[test]
fn text_is_written_as_numpy_writes_it() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let written =
        |x: &NDArray, options| np::savetxt(file.path(), x, options).map(|()| fs::read_to_string(file.path()).unwrap());
    let (x, format) = (np::array([[0.1, -2.5], [np::nan, np::inf]])?, |fmt| np::Savetxt::from(',').fmt(fmt));
    assert_eq!(written(&x, np::Savetxt::new())?, "1.000000000000000056e-01 -2.500000000000000000e+00\nnan inf\n");
    assert_eq!(np::loadtxt(file.path(), ())?.tobytes()?, x.tobytes()?);
    assert_eq!(written(&x, format("%.2f").header("a,b"))?, "# a,b\n0.10,-2.50\nnan,inf\n");
    assert_eq!(written(&x, format("%s"))?, "0.1,-2.5\nnan,inf\n");
    assert_eq!(written(&np::array([i64::MAX, -1])?, format("%d"))?, "9223372036854775807\n-1\n");
    assert_eq!(written(&x, format("%x")).unwrap_err().kind(), ErrorKind::Unimplemented);
    Ok(())
}

#[test]
fn text_is_read_as_people_save_it() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let read = |text: &str, options: np::Loadtxt| {
        fs::write(file.path(), text)?;
        np::loadtxt(file.path(), options)
    };
    let commas = || np::Loadtxt::from(',');
    assert_eq!(read("\u{feff}1, 2 # first\r\n\r\n3,4e1\r\n", commas())?, [[1, 2], [3, 40]]);
    assert_eq!(read("\"1\",\"2\"\n \n3,4,\n", commas())?, [[1, 2], [3, 4]]);
    assert_eq!(read("1 2\r3 4\r", np::Loadtxt::new())?.shape(), [2, 2]);
    assert_eq!(read("name,x\na,1\nb,-2", commas().skiprows(1).usecols(-1).dtype(np::int8))?.to_vec::<i8>()?, [1, -2]);
    assert_eq!(read("a\tb", np::Loadtxt::new().dtype(tf::string).ndmin(2))?, [["a", "b"]]);
    assert_eq!(read("a, b\n,\n", commas().dtype(tf::string))?, [["a", " b"], ["", ""]]);
    for (text, options, words) in [
        ("1,2\n\n3", commas(), "line 3: 1 cells"),
        ("1,2\n,\n3,4", commas(), "line 2: the row has no numbers"),
        ("1\nx", commas(), "line 2: `x` is not float64"),
        ("1,2\n#DIV/0!,3", commas(), "line 2: `#DIV/0!` is not float64"),
        ("1;2", commas(), "if ';' parts the cells, give it as delimiter"),
        ("256", commas().dtype(np::uint8), "line 1: `256` is not uint8"),
        ("1,2", commas().usecols([0, -3]), "no column -3"),
    ] {
        let error = read(text, options).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains(file.path().to_str().unwrap()), "{error}");
    }
    Ok(())
}

#[test]
fn an_entry_that_cannot_be_read_spoils_no_other() -> Result<()> {
    let archive = np::load_npz(fixture("mixed_entries.npz"))?;
    assert_eq!(archive.files(), ["settings", "nothing", "day", "x"]);
    assert_eq!(archive.get("x")?, [1, 2]);
    for name in ["settings", "nothing", "day"] {
        assert!(archive.get(name).unwrap_err().message().contains(name));
    }
    Ok(())
}

#[test]
fn a_text_files_name_may_ask_for_gzip() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table.txt.gz");
    np::savetxt(&path, [[1, 2], [3, 4]], ())?;
    assert!(fs::read(&path)?.starts_with(b"\x1f\x8b") && np::loadtxt(&path, ())? == [[1, 2], [3, 4]]);
    assert_eq!(np::savetxt(path.with_extension("bz2"), [1], ()).unwrap_err().kind(), ErrorKind::Unimplemented);
    Ok(())
}

#[test]
fn text_cells_of_another_encoding_are_refused() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), b"caf\xe9")?;
    assert!(np::loadtxt(file.path(), np::Loadtxt::new().dtype(tf::string)).unwrap_err().message().contains("UTF-8"));
    Ok(())
}
