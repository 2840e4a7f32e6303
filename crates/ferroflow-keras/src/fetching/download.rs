//! One download over HTTP or HTTPS.

use std::io::{Read, Write};

use super::Hash;
use crate::Logs;
use crate::callbacks::progress::{Progress, print};
use crate::prelude::*;

pub(crate) fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// Writes what is at `url` to `file`. After an error, the caller must throw that away.
pub(crate) fn download(url: &str, file: &mut dyn Write, hash: Option<&Hash>, verbose: u8) -> Result<()> {
    ensure!(is_url(url), "{url:?} is not an http:// or https:// URL");
    transfer(url, file, hash, verbose).map_err(|error| error.context(format_args!("the download of {url}")))
}

fn transfer(url: &str, file: &mut dyn Write, hash: Option<&Hash>, verbose: u8) -> Result<()> {
    let (mut body, length) = request(url)?;
    if verbose > 0 {
        print(format_args!("Downloading data from {url}\n"));
    }
    let (mut progress, mut hasher) = (Progress::new(verbose, length), hash.map(Hash::hasher));
    let (mut buffer, mut done) = (vec![0; 1 << 16], 0);
    while let count @ 1.. = body.read(&mut buffer)? {
        file.write_all(&buffer[..count])?;
        hasher.iter_mut().try_for_each(|hasher| hasher.write_all(&buffer[..count]))?;
        done += count;
        progress.update(done, &Logs::new());
    }
    progress.finish(&Logs::new());
    hash.zip(hasher).map_or(Ok(()), |(hash, hasher)| hash.check(hasher))
}

/// The body of the reply, and its length if the server tells it. A body that ends early fails to read.
#[cfg(feature = "download")]
fn request(url: &str) -> Result<(Box<dyn Read>, Option<usize>)> {
    let describe = |cause| match cause {
        ureq::Error::Status(404, _) => error!(NotFound, "the server has no such file"),
        ureq::Error::Status(code @ (401 | 403), _) => error!(PermissionDenied, "the server answered {code}"),
        ureq::Error::Status(code, _) => error!(Unknown, "the server answered {code}"),
        ureq::Error::Transport(cause) => error!(Unknown, "{cause}"),
    };
    let address = ureq::get(url).request_url().map_err(describe)?;
    // To a proxy, these names would mean its own machine.
    let is_local = ["localhost", "127.0.0.1", "[::1]"].contains(&address.host());
    let patience = std::time::Duration::from_secs(60);
    let agent = ureq::builder().try_proxy_from_env(!is_local).https_only(address.scheme() == "https");
    let reply = agent.timeout_connect(patience).timeout_read(patience).build().get(url).call().map_err(describe)?;
    let length = reply.header("Content-Length").and_then(|length| length.parse().ok());
    Ok((reply.into_reader(), length))
}

#[cfg(not(feature = "download"))]
fn request(_: &str) -> Result<(Box<dyn Read>, Option<usize>)> {
    Err(error!(Unimplemented, "downloads need Ferroflow's cargo feature \"download\""))
}
