//! `data`: the sources that read files.

use std::fs;
use std::path::Path;

use ferroflow::data::{Column, Csv, CsvDataset, Dataset, ListFiles, TFRecordDataset, TextLineDataset};
use ferroflow::{self as tf, ByteString, ErrorKind, Result, Tensor};
use ferroflow_formats::tfrecord::{Compression, Writer};

use crate::data::{failure, shown};

fn write_records(path: &Path, compression: Compression) -> Result<()> {
    let mut writer = Writer::create(path, compression)?;
    [&b"one"[..], b"", b"\xff\n"].iter().try_for_each(|record| writer.write(record))?;
    Ok(writer.finish()?)
}

#[test]
fn records_are_read_until_one_is_damaged() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("train.tfrecord");
    for (name, compression) in [("GZIP", Compression::Gzip), ("ZLIB", Compression::Zlib), ("", Compression::None)] {
        write_records(&path, compression)?;
        assert_eq!(shown(&TFRecordDataset::new([&path, &path], name)?.take(4)), r"b'one' b'' b'\xff\n' b'one'");
    }
    let whole = fs::read(&path)?;
    fs::write(&path, &whole[..whole.len() - 1])?;
    let error = failure(&TFRecordDataset::new(&path, ())?);
    assert!(error.kind() == ErrorKind::DataLoss && error.message().contains("train.tfrecord: record 2"), "{error}");
    assert_eq!(failure(&TFRecordDataset::new(folder.path().join("absent"), ())?).kind(), ErrorKind::NotFound);
    assert!(TFRecordDataset::new(&path, "zip").unwrap_err().message().contains("GZIP"));
    Ok(())
}

#[test]
fn lines_come_from_listed_files() -> Result<()> {
    const GZIP_OF_TWO_LINES: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xab\xe0\xaa\xe4\x02\0\x18\xf9\x70\x9c\x04\0\0\0";
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    fs::write(path("a.txt"), "\u{feff}a1\r\n\r\na3")?;
    fs::write(path("b.txt"), "b1\rb2\r")?;
    fs::write(path("c.txt"), "")?;
    let names = Dataset::list_files(path("*.txt"), ListFiles::new().shuffle(false))?;
    assert_eq!(shown(&TextLineDataset::new(&names, ())?), "b'a1' b'' b'a3' b'b1' b'b2'");
    let lines = |name: Tensor| Ok(TextLineDataset::new(name, ())?.prefetch(1));
    assert_eq!(shown(&names.interleave(lines, 2)), "b'a1' b'b1' b'' b'b2' b'a3'");
    let shuffled = Dataset::list_files(path("*.txt"), ListFiles::new().seed(1))?;
    assert!((0..9).any(|_| shown(&shuffled) != shown(&names)));
    assert_eq!(Dataset::list_files(path("*.csv"), ()).unwrap_err().kind(), ErrorKind::NotFound);

    fs::write(path("lines.gz"), GZIP_OF_TWO_LINES)?;
    assert_eq!(shown(&TextLineDataset::new(path("lines.gz"), "GZIP")?), "b'x' b'y'");
    assert!(failure(&TextLineDataset::new(path("a.txt"), "GZIP")?).message().contains("a.txt, line 1"));
    fs::write(path("wide"), b"\xff\xfea\0")?;
    assert!(failure(&TextLineDataset::new(path("wide"), ())?).message().contains("UTF-16"));

    // The line's ending straddles two reads.
    let long = "x".repeat((64 << 10) - 1);
    fs::write(path("long"), format!("{long}\r\n{long}{long}"))?;
    let len = |line: Result<Tensor>| line.unwrap().item::<ByteString>().unwrap().len() / long.len();
    assert!(TextLineDataset::new(path("long"), ())?.iter_as().map(len).eq([1, 2]));
    Ok(())
}

#[test]
fn csv_is_read_as_people_save_it() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let read = |text: &str, options: Csv| {
        fs::write(file.path(), text)?;
        CsvDataset::new(file.path(), [Column::required(tf::int32), Column::with_default("?")], options)
    };
    let saved = read("\u{feff}\"1\",\"a, \"\"b\"\"\r\nc\"\r\n\r\n 2 ,\r\n3,5\" nail\r\n", Csv::new())?;
    assert_eq!(shown(&saved), r#"1,b'a, "b"\r\nc' 2,b'?' 3,b'5" nail'"#);
    assert_eq!(saved.element_spec()?.to_string(), "[int32 (), string ()]");
    assert_eq!(shown(&read("1, \"a,b\" \n  \n,\n \"2\" , c,\n", Csv::new())?), "1,b'a,b' 2,b' c'");
    let options = Csv::new().header(true).field_delim(';').na_value("NA").select_cols([2, 0]).use_quote_delim(false);
    assert_eq!(shown(&read("name;x;id\n\"a;0;7\nNA;0;8", options)?), r#"7,b'"a' 8,b'?'"#);

    for (text, words) in [
        ("1,\"a\r\nb\"\r\n\r\nx,c\r\n", "line 4: in column 0, `x` is not int32"),
        ("1,a\n2\n", "line 2: 1 cells, where 2"),
        ("1;a", "if ';' parts the cells, give it as field_delim"),
        (",a", "line 1: column 0 is empty"),
        ("3000000000,a", "line 1: in column 0, `3000000000`"),
        ("1,a\n2,\"b\n3,c\n", "line 2: a quote is never closed"),
        ("1,\"a\"b", "line 1: text follows a closing quote"),
    ] {
        let error = failure(&read(text, Csv::new())?).to_string();
        assert!(error.contains(words) && error.contains(file.path().to_str().unwrap()), "{error}");
    }
    assert!(CsvDataset::new(file.path(), [tf::bool], ()).unwrap_err().message().contains("not bool"));
    assert!(read("", Csv::new().select_cols([0])).is_err() && read("", Csv::new().field_delim('é')).is_err());
    Ok(())
}

#[test]
fn compressed_records_are_read_from_an_empty_or_unclosed_file() -> Result<()> {
    use std::io::Write;

    use flate2::write::{GzEncoder, ZlibEncoder};

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("train.tfrecord");
    write_records(&path, Compression::None)?;
    let records = fs::read(&path)?;
    let flushed = |name: &str, bytes: &[u8]| {
        let (file, level) = (fs::File::create(&path)?, flate2::Compression::default());
        let mut encoder: Box<dyn Write> = if name == "GZIP" {
            Box::new(GzEncoder::new(file, level))
        } else {
            Box::new(ZlibEncoder::new(file, level))
        };
        encoder.write_all(bytes)?;
        encoder.flush()?;
        let unclosed = fs::read(&path)?;
        drop(encoder);
        fs::write(&path, unclosed)
    };
    for name in ["GZIP", "ZLIB"] {
        fs::write(&path, "")?;
        assert_eq!(shown(&TFRecordDataset::new(&path, name)?) + &shown(&TextLineDataset::new(&path, name)?), "");
        flushed(name, &records)?;
        assert_eq!(shown(&TFRecordDataset::new(&path, name)?), r"b'one' b'' b'\xff\n'");
        flushed(name, &records[..records.len() - 1])?;
        assert_eq!(failure(&TFRecordDataset::new(&path, name)?).kind(), ErrorKind::DataLoss);
    }
    Ok(())
}

#[test]
fn a_stray_cr_adds_no_line() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), "one\rtwo\nthree\n")?;
    assert_eq!(shown(&TextLineDataset::new(file.path(), ())?), "b'onetwo' b'three'");
    fs::write(file.path(), "long ".repeat(100_000) + "\nsecond\rline\n")?;
    assert_eq!(TextLineDataset::new(file.path(), ())?.iter().count(), 2);
    Ok(())
}
