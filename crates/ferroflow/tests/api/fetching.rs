//! `get_file`, `keras::datasets` and `hub`, against a server on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ferroflow::keras::datasets::{self, Source, Words};
use ferroflow::keras::utils::{GetFile, get_file};
use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, ErrorKind, Module, Result, hub, np};
use ferroflow_formats::archive;
use tar::EntryType;

use crate::support::{assert_close, assert_fails, assert_invalid, numbers};

const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// Serves files by name until the tests end. A name that starts with `cut` promises a byte more than it sends, and one
/// that starts with `raw` holds the whole reply. A request that is meant for a proxy gets its own head back.
struct Server {
    origin: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn new<const N: usize>(files: [(&'static str, Vec<u8>); N]) -> Result<Self> {
        let (listener, files) = (TcpListener::bind("127.0.0.1:0")?, BTreeMap::from(files));
        let server = Self { origin: format!("http://{}", listener.local_addr()?), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let target = head[0].split(' ').nth(1).unwrap();
                requests.lock().unwrap().push(target.to_owned());
                let name = target[1..].split('?').next().unwrap();
                if !target.starts_with('/') {
                    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}", head.join("\n")).ok();
                    continue;
                }
                if name.starts_with("raw") {
                    stream.write_all(&files[name]).ok();
                    continue;
                }
                let (status, body) = files.get(name).map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
                let length = body.len() + usize::from(name.starts_with("cut"));
                write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").ok();
                stream.write_all(body).ok();
            }
        });
        Ok(server)
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.origin)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// Names are written raw, as the `tar` crate would refuse the bad ones. A link's content is its target.
fn tar_of(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(name, kind, content) in entries {
        let (mut header, (link, content)) =
            (tar::Header::new_gnu(), if kind.is_file() { (&[][..], content) } else { (content, &[][..]) });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link);
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(name: &str, content: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let mut zip = archive::Writer::create(folder.path().join("zip"))?;
    zip.add(name, content, archive::Compression::Deflated)?;
    zip.finish()?;
    Ok(std::fs::read(folder.path().join("zip"))?)
}

fn file_count(folder: impl AsRef<Path>) -> usize {
    tf::io::gfile::walk(folder).unwrap().iter().map(|(_, _, files)| files.len()).sum()
}

#[test]
fn get_file_checks_and_caches() -> Result<()> {
    let (server, cache) = (Server::new([("abc.txt", b"abc".into()), ("cut.txt", b"ab".into())])?, tempfile::tempdir()?);
    let (url, options) = (server.url("abc.txt?v=1"), || GetFile::new().cache_dir(cache.path()).verbose(0));
    assert_fails(get_file(&url, options().file_hash("0".repeat(64))), ErrorKind::DataLoss, ABC_SHA256);
    assert_fails(get_file(&server.url("cut.txt"), options()), ErrorKind::DataLoss, "");
    assert_fails(get_file(&server.url("absent"), options()), ErrorKind::NotFound, "no such file");
    assert_invalid(get_file(&url, options().fname("../abc.txt")), "fname");
    assert_invalid(get_file(&url, options().file_hash("abc")), "file_hash");
    assert_invalid(get_file("abc.txt", options()), "URL");
    assert_eq!((file_count(&cache), server.requests().len()), (0, 3));

    let path = get_file(&url, options().file_hash(ABC_SHA256))?;
    assert_eq!(path, cache.path().join("datasets/abc.txt"));
    get_file(&url, options().file_hash("900150983cd24fb0d6963f7d28e17f72"))?;
    assert_eq!(server.requests().len(), 4);
    std::fs::write(&path, "damaged")?;
    assert_eq!(std::fs::read(get_file(&url, options().file_hash(ABC_SHA256))?)?, b"abc");
    assert!(get_file(&server.url("cut.txt"), options().fname("abc.txt").force_download(true)).is_err());
    assert_eq!(std::fs::read(path)?, b"abc");
    assert_invalid(get_file(&url, options().extract(true)), "not a zip");
    Ok(())
}

fn reply(status: &str, rest: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\n{rest}").into()
}

#[test]
fn only_a_whole_file_is_cached() -> Result<()> {
    let chunked = |body: &str| reply("200 OK", &format!("Transfer-Encoding: chunked\r\n\r\n{body}"));
    let server = Server::new([
        ("raw_inside", chunked("8\r\nabc")),
        ("raw_between", chunked("3\r\nabc\r\n")),
        ("raw_choices", reply("300 Multiple Choices", "Content-Length: 1\r\n\r\n?")),
        ("raw_unchanged", reply("304 Not Modified", "\r\n")),
        ("raw_part", reply("206 Partial Content", "Content-Length: 1\r\n\r\na")),
        ("raw_whole", chunked("3\r\nabc\r\n0\r\n\r\n")),
    ])?;
    let cache = tempfile::tempdir()?;
    let fetch = |name| get_file(&server.url(name), GetFile::new().cache_dir(cache.path()).verbose(0));
    for name in ["raw_inside", "raw_between"] {
        assert_fails(fetch(name), ErrorKind::DataLoss, "broke off");
    }
    for (name, status) in [("raw_choices", "300"), ("raw_unchanged", "304"), ("raw_part", "206")] {
        assert_fails(fetch(name), ErrorKind::Unknown, status);
    }
    assert_eq!(file_count(&cache), 0);
    assert_eq!(std::fs::read(fetch("raw_whole")?)?, b"abc");
    Ok(())
}

#[test]
fn urls_that_end_alike_each_have_their_file() -> Result<()> {
    let server = Server::new([("a/config.json", b"a".into()), ("b/config.json", b"b".into())])?;
    let cache = tempfile::tempdir()?;
    let options = || GetFile::new().cache_dir(cache.path()).verbose(0);
    let fetch = |model: &str, options| get_file(&server.url(&format!("{model}/config.json")), options);
    let paths = ["a", "b", "a", "b"].map(|model| fetch(model, options()).unwrap());
    assert_eq!(paths.map(|path| std::fs::read_to_string(path).unwrap()), ["a", "b", "a", "b"]);
    assert_eq!(server.requests().len(), 2);
    for model in ["a", "b"] {
        assert_eq!(std::fs::read_to_string(fetch(model, options().fname("chosen"))?)?, model);
    }
    Ok(())
}

#[test]
fn a_hash_finds_the_file_whatever_the_query_is() -> Result<()> {
    let (server, cache) = (Server::new([("abc.txt", b"abc".into())])?, tempfile::tempdir()?);
    for name in ["abc.txt?signature=1", "abc.txt?signature=2"] {
        get_file(&server.url(name), GetFile::new().cache_dir(cache.path()).file_hash(ABC_SHA256).verbose(0))?;
    }
    assert_eq!(server.requests().len(), 1);
    Ok(())
}

#[test]
fn archives_that_begin_alike_each_have_their_folder() -> Result<()> {
    let server = Server::new([("v1", zip_of("version", b"v1")?), ("v2", zip_of("version", b"v2")?)])?;
    let cache = tempfile::tempdir()?;
    for version in ["v1", "v2", "v1", "v2"] {
        let options = GetFile::new().cache_dir(cache.path()).fname(format!("data.{version}.zip")).extract(true);
        let folder = get_file(&server.url(version), options.verbose(0))?;
        assert_eq!(std::fs::read_to_string(folder.join("version"))?, version);
    }
    Ok(())
}

#[test]
fn caches_have_pythons_names_and_keep_other_files() -> Result<()> {
    let archive = tar_of(&[("a/b.txt", EntryType::Regular, b"b")]);
    let (server, cache) = (Server::new([("set.tar", archive.clone())])?, tempfile::tempdir()?);
    let path = |name: &str| cache.path().join("datasets").join(name);
    let options = || GetFile::new().cache_dir(cache.path()).extract(true).verbose(0);
    std::fs::create_dir_all(path(""))?;
    for (options, cached, unpacked) in [
        (options(), "set.tar_archive", "set.tar"),
        (options().fname("mine"), "mine_archive", "mine"),
        (options().fname("other.tar.gz"), "other.tar.gz", "other_extracted"),
    ] {
        std::fs::write(path(cached), &archive)?;
        assert_eq!(get_file(&server.url("set.tar"), options)?, path(unpacked));
        assert!(path(unpacked).join("a/b.txt").is_file());
    }
    assert!(server.requests().is_empty());

    std::fs::write(path("mine/a/notes.txt"), "mine")?;
    std::fs::write(path("mine/a/b.txt"), "stale")?;
    get_file(&server.url("set.tar"), options().fname("mine").force_download(true))?;
    assert_eq!([std::fs::read(path("mine/a/notes.txt"))?, std::fs::read(path("mine/a/b.txt"))?], [&b"mine"[..], b"b"]);

    let url = server.url("model");
    let folder_of_url = cache.path().join(format!("{:x}", <sha1::Sha1 as sha1::Digest>::digest(&url)));
    keras::sequential![keras::Input::new([2]), Dense::new(1)]?.export(&folder_of_url)?;
    assert_eq!(hub::resolve(url, hub::Resolve::new().cache_dir(cache.path()))?, folder_of_url);
    Ok(())
}

/// Not a test: a download in a process that has an environment of its own.
#[test]
#[ignore = "the test of proxies runs it"]
fn downloading_process() -> Result<()> {
    let Ok(url) = std::env::var("FERROFLOW_FETCH") else { return Ok(()) };
    let cache = tempfile::tempdir()?;
    let path = get_file(&url, GetFile::new().cache_dir(cache.path()).verbose(0))?;
    println!("{}", std::fs::read_to_string(path)?);
    Ok(())
}

#[test]
fn proxies_and_redirects_go_as_in_python() -> Result<()> {
    let to = |next: &str| reply("302 Found", &format!("Location: /{next}\r\nContent-Length: 0\r\n\r\n"));
    let server = Server::new([
        ("raw1", to("raw2")),
        ("raw2", to("raw3")),
        ("raw3", to("raw4")),
        ("raw4", to("raw5")),
        ("raw5", to("raw6")),
        ("raw6", to("file")),
        ("file", b"came directly".into()),
    ])?;
    let proxy = Server::new([])?.origin.replace("//", "//ada:p%40ss@");
    let fetched = |environment: &[(&str, &str)]| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "--exact", "fetching::downloading_process"]).env_clear();
        let output = command.envs(environment.iter().copied()).env("FERROFLOW_FETCH", server.url("raw1")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert!(fetched(&[("http_proxy", &proxy)]).contains("Basic YWRhOnBAc3M="));
    assert!(fetched(&[("http_proxy", &proxy), ("NO_PROXY", "example.org,127.0.0.1")]).contains("came directly"));
    assert!(fetched(&[("https_proxy", &proxy)]).contains("came directly"));
    Ok(())
}

#[test]
fn archives_unpack_inside_their_folder_or_not_at_all() -> Result<()> {
    let root = tempfile::tempdir()?;
    let (outside, cache) = (root.path().join("x").display().to_string(), root.path().join("cache"));
    let plain = tar_of(&[("./a/b.txt", EntryType::Regular, b"b")]);
    let server = Server::new([
        ("good.tar", plain.clone()),
        ("good.tgz", gzip(&plain)),
        ("good.zip", zip_of("a/b.txt", b"b")?),
        ("parent.tar", tar_of(&[("a", EntryType::Regular, b"a"), ("../../../x", EntryType::Regular, b"x")])),
        ("absolute.tar", tar_of(&[(&outside, EntryType::Regular, b"x")])),
        ("symlink.tar", tar_of(&[("up", EntryType::Symlink, b"../../.."), ("up/x", EntryType::Regular, b"x")])),
        ("link.tar", tar_of(&[("same", EntryType::Link, b"../good.tar")])),
        ("parent.zip", zip_of("../../../x", b"x")?),
        ("absolute.zip", zip_of(&outside, b"x")?),
    ])?;
    let unpack = |name| get_file(&server.url(name), GetFile::new().cache_dir(&cache).extract(true).verbose(0));
    for name in ["good.tar", "good.tgz", "good.zip"] {
        assert_eq!(std::fs::read(unpack(name)?.join("a/b.txt"))?, b"b");
    }
    for name in ["parent.tar", "absolute.tar", "symlink.tar", "link.tar", "parent.zip", "absolute.zip"] {
        assert_fails(unpack(name), ErrorKind::PermissionDenied, "the entry");
        let resolved = hub::resolve(server.url(name), hub::Resolve::new().cache_dir(cache.join("hub")).verbose(0));
        assert_fails(resolved, ErrorKind::PermissionDenied, "the entry");
    }
    // The nine archives with the notes of their origins, and the file and the note of each of the three good ones.
    assert_eq!(file_count(&root), 24);
    Ok(())
}

#[test]
fn a_dataset_with_another_hash_is_refused() -> Result<()> {
    let (server, cache) = (Server::new([("mnist.npz", b"abc".into())])?, tempfile::tempdir()?);
    let mirror = Source::new().origin(server.url("")).cache_dir(cache.path()).verbose(0);
    assert_fails(datasets::mnist::load_data(mirror.clone()), ErrorKind::DataLoss, "not 731c5ac6");
    assert_fails(datasets::mnist::load_data(mirror.folder(cache.path())), ErrorKind::NotFound, "mnist.npz");
    assert_eq!((server.requests(), file_count(&cache)), (vec!["/mnist.npz".to_owned()], 0));
    Ok(())
}

/// Python 2's pickle of a dictionary of lists of small numbers.
fn pickled(fields: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = b"\x80\x02}(".to_vec();
    for (key, values) in fields {
        bytes.extend([&[b'U', key.len() as u8], key.as_bytes(), b"]("].concat());
        bytes.extend(values.iter().flat_map(|&value| [b'K', value]).chain(*b"e"));
    }
    [&bytes[..], b"u."].concat()
}

#[test]
fn picture_datasets_load_from_a_folder() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), gzip(bytes));
    for (split, label) in [("train", 7), ("t10k", 8)] {
        write(&format!("{split}-images-idx3-ubyte.gz"), &[0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 5, 6])?;
        write(&format!("{split}-labels-idx1-ubyte.gz"), &[0, 0, 8, 1, 0, 0, 0, 1, label])?;
    }
    let ((x, y), (_, y_test)) = datasets::fashion_mnist::load_data(folder.path())?;
    assert_eq!(
        (x.dims(), numbers(&x), numbers(y), numbers(y_test)),
        (&[1, 1, 2][..], vec![5., 6.], vec![7.], vec![8.])
    );
    write("t10k-labels-idx1-ubyte.gz", &[0, 0, 8, 1, 0])?;
    assert_fails(datasets::fashion_mnist::load_data(folder.path()), ErrorKind::DataLoss, "IDX");

    let planes = [[10; 1024], [20; 1024], [30; 1024]].concat();
    let batch = |label| {
        pickled(&[("data", &planes), ("labels", &[label]), ("fine_labels", &[50]), ("coarse_labels", &[label])])
    };
    let archive = |names: &[&str]| {
        let batches: Vec<_> = (0..).zip(names).map(|(label, _)| batch(label)).collect();
        tar_of(
            &names
                .iter()
                .zip(&batches)
                .map(|(name, batch)| (*name, EntryType::Regular, &batch[..]))
                .collect::<Vec<_>>(),
        )
    };
    write("cifar-10-python.tar.gz", &archive(&["c/data_batch_2", "c/test_batch", "c/data_batch_1"]))?;
    let ((x, y), (_, y_test)) = datasets::cifar10::load_data(folder.path())?;
    assert_eq!((x.dims(), &numbers(&x)[..4]), (&[2, 32, 32, 3][..], &[10., 20., 30., 10.][..]));
    assert_close(tf::concat([y, y_test], 0), [[2], [0], [1]]);
    write("cifar-100-python.tar.gz", &archive(&["c/train", "c/test"]))?;
    assert_close(datasets::cifar100::load_data(folder.path())?.0.1, [[50]]);
    let coarse = datasets::cifar100::Options::from(folder.path()).label_mode("coarse");
    assert_close(datasets::cifar100::load_data(coarse)?.1.1, [[1]]);
    Ok(())
}

/// NumPy's `RandomState(113)` gives the permutations 1 0 3 2 4, and then 1 0.
#[test]
fn shuffled_datasets_come_in_pythons_order() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (x, y) = (np::array([[1, 2], [2, 3], [3, 4], [4, 5], [5, 6]])?, np::arange(5)?);
    let (x_test, y_test) = (np::array([[1], [9]])?, np::arange(2)?);
    np::savez(
        folder.path().join("imdb"),
        [("x_train", &x), ("y_train", &y), ("x_test", &x_test), ("y_test", &y_test)],
    )?;
    for name in ["reuters", "california_housing"] {
        np::savez(folder.path().join(name), [("x", &x), ("y", &y)])?;
    }
    let words = || Words::from(folder.path());
    let ((texts, labels), (test_texts, _)) = datasets::imdb::load_data(words().num_words(7))?;
    assert_eq!(texts, [[1, 5, 6], [1, 4, 5], [1, 2, 2], [1, 6, 2], [1, 2, 2]]);
    assert_eq!((labels.to_vec::<i64>()?, test_texts), (vec![1, 0, 3, 2, 4], vec![vec![1, 2], vec![1, 4]]));
    assert_invalid(datasets::imdb::load_data(words().maxlen(3)), "maxlen");
    let bare = words().start_char(None).oov_char(None).index_from(0).skip_top(2).test_split(0.5);
    let ((texts, _), (test_texts, _)) = datasets::reuters::load_data(bare)?;
    assert_eq!((texts, test_texts), (vec![vec![2, 3], vec![2]], vec![vec![4, 5], vec![3, 4], vec![5]]));
    for name in ["imdb", "reuters"] {
        std::fs::write(folder.path().join(format!("{name}_word_index.json")), format!("{{\"{name}\": 4}}"))?;
    }
    assert_eq!(datasets::imdb::get_word_index(folder.path())?["imdb"], 4);
    assert_eq!(datasets::reuters::get_word_index(folder.path())?["reuters"], 4);

    let ((_, values), (features, _)) = datasets::california_housing::load_data(folder.path())?;
    assert_eq!((numbers(values), numbers(features)), (vec![1., 0., 3., 2.], vec![5., 6.]));
    Ok(())
}

/// A model that Keras 2 saved, which can be called as it is, and takes a `training` flag.
const REGRESSION: &str = "tests/data/keras/regression_keras2";

#[test]
fn hub_resolves_folders_archives_and_urls() -> Result<()> {
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_dir_all(".", REGRESSION)?;
    let (packed, cache) = (gzip(&builder.into_inner()?), tempfile::tempdir()?);
    let server = Server::new([("model/1", packed.clone()), ("other", zip_of("a.txt", b"a")?)])?;
    let options = || hub::Resolve::new().cache_dir(cache.path().join("hub")).verbose(0);
    assert_invalid(hub::resolve(server.url("other"), options()), "not a SavedModel");
    assert_eq!(file_count(&cache), 0);

    let file = cache.path().join("model.tar.gz");
    std::fs::write(&file, packed)?;
    let first_weight = |handle: &str| hub::load(handle, options()).map(|model| numbers(&model.variables()[0]));
    let expected = numbers(&keras::models::load_model(REGRESSION, ())?.weights()[0]);
    for handle in [REGRESSION, file.to_str().unwrap(), &server.url("model/1"), &server.url("model/1")] {
        assert_eq!(first_weight(handle)?, expected);
    }
    assert_eq!(server.requests()[1..], ["/model/1?tf-hub-format=compressed"]);
    assert_eq!(hub::resolve(REGRESSION, options())?, Path::new(REGRESSION));
    assert_fails(hub::resolve("absent", options()), ErrorKind::NotFound, "");
    Ok(())
}

#[test]
fn a_hub_layer_is_frozen_or_fine_tuned() -> Result<()> {
    let (x, y) = (tf::constant([[1f32, 2.], [0., -1.]])?, tf::constant([[3f32], [-2.]])?);
    let trained = |base: keras::AnyLayer| {
        let mut model = keras::sequential![keras::Input::new([2]), base, Dense::new(1).kernel_initializer("ones")]?;
        model.compile("sgd", "mse", ())?;
        model.fit(&x, &y, keras::Fit::new().epochs(3).verbose(0)).map(|_| model)
    };
    let flat = |layer: &keras::AnyLayer| layer.weights().iter().flat_map(numbers).collect::<Vec<_>>();
    let frozen = hub::KerasLayer::new(REGRESSION, ())?;
    let before = flat(&frozen);
    trained((&frozen).into())?;
    assert_eq!(flat(&frozen), before);

    // The same layers as ordinary ones, through a signature and as the saved object, take the same steps.
    let layers = keras::sequential![keras::Input::new([2]), Dense::new(3).activation("tanh"), Dense::new(1)]?;
    layers.set_weights(frozen.get_weights()?)?;
    let (expected, tunable) = (flat(&*trained(layers.into())?), || hub::LayerOptions::new().trainable(true));
    let by_signature = trained(hub::KerasLayer::new(REGRESSION, tunable().signature("serving_default"))?.into())?;
    let model = trained(hub::KerasLayer::new(REGRESSION, tunable())?.into())?;
    assert_close(flat(&by_signature), expected.clone());
    assert_close(flat(&model), expected);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("tuned.keras");
    model.save(&path)?;
    assert_invalid(keras::models::load_model(&path, ()), "unknown layer \"KerasLayer\"");
    keras::saving::register_layer::<hub::KerasLayer>("KerasLayer");
    assert_eq!(flat(&*keras::models::load_model(&path, ())?), flat(&model));

    let ids = hub::KerasLayer::new("tests/api/graphs/version_2", hub::LayerOptions::new().output_key("ids"))?;
    let recorded = |side, name| np::load_npz(format!("tests/api/graphs/version_2.{side}.npz"))?.get(name);
    let inputs = tf::Tensors::named([("x", recorded("inputs", "x")?), ("words", recorded("inputs", "words")?)])?;
    assert_close(ids.apply(inputs), recorded("outputs", "ids"));
    Ok(())
}

#[test]
fn a_hub_layer_trains_only_what_its_model_lists_as_trainable() -> Result<()> {
    #[derive(Module)]
    struct Affine {
        variables: Vec<tf::Variable>,
        trainable_variables: Vec<tf::Variable>,
    }
    let (gain, offset, folder) = (tf::Variable::new(2f32)?, tf::Variable::new(3f32)?, tempfile::tempdir()?);
    let affine = tf::function(|x: tf::Tensor| (x * &gain + &offset).eval());
    let signature = affine.get_concrete_function([tf::TensorSpec::new([-1, 1], tf::float32)])?;
    let module = Affine { variables: vec![gain.clone(), offset.clone()], trainable_variables: vec![gain.clone()] };
    tf::saved_model::save(&module, &folder, [("serving_default", signature)])?;

    let layer = hub::KerasLayer::new(folder.path(), hub::LayerOptions::new().trainable(true))?;
    let mut model = keras::sequential![keras::Input::new([1]), &layer]?;
    model.compile(keras::optimizers::SGD::new().learning_rate(0.1), "mse", ())?;
    model.fit(tf::constant([[1f32]]), tf::constant([[0f32]]), keras::Fit::new().verbose(0))?;
    assert_close(layer.weights().iter().flat_map(numbers).collect::<Vec<_>>(), [1., 3.]);
    Ok(())
}
