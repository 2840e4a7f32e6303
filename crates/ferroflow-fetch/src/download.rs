//! One download over HTTP or HTTPS.

use std::io::{Read, Write};

use ferroflow_core::{Result, ensure, error};

use crate::Hash;
use crate::progress::{Progress, print};

/// Whether the text is an HTTP or HTTPS URL.
pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// Writes what is at `url` to `file`. After an error, the caller must throw that away.
pub fn download(url: &str, file: &mut (dyn Write + Send), hash: Option<&Hash>, verbose: u8) -> Result<()> {
    ensure!(is_url(url), "{url:?} is not an http:// or https:// URL");
    // The blocking client must not be used on a thread of an async runtime, which the caller's may be.
    let outcome = std::thread::scope(|scope| scope.spawn(|| transfer(url, file, hash, verbose)).join());
    outcome
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .map_err(|error| error.context(format_args!("the download of {url}")))
}

fn transfer(url: &str, file: &mut dyn Write, hash: Option<&Hash>, verbose: u8) -> Result<()> {
    let (mut body, length) = request(url)?;
    if verbose > 0 {
        print(format_args!("Downloading data from {url}\n"));
    }
    let mut progress = Progress::new(verbose, length);
    let mut hasher = hash.map(Hash::hasher);
    let mut buffer = vec![0; 1 << 16];
    let mut done = 0;
    let cut_short =
        |cause: std::io::Error| error!(DataLoss, "the reply broke off: {}", with_causes(&cause)).with_source(cause);
    while let count @ 1.. = body.read(&mut buffer).map_err(cut_short)? {
        file.write_all(&buffer[..count])?;
        hasher.iter_mut().try_for_each(|hasher| hasher.write_all(&buffer[..count]))?;
        done += count;
        progress.update(done, &"");
    }
    progress.finish(&"");
    hash.zip(hasher).map_or(Ok(()), |(hash, hasher)| hash.check(hasher))
}

/// The body of the reply, and its length if the server tells it. A body that ends early fails to read.
///
/// The client takes its proxies and its trusted certificates from the environment.
#[cfg(feature = "download")]
fn request(url: &str) -> Result<(Box<dyn Read>, Option<usize>)> {
    let describe = |cause: reqwest::Error| error!(Unknown, "{}", with_causes(&cause)).with_source(cause);
    let client = reqwest::blocking::Client::builder()
        .user_agent(concat!("ferroflow/", env!("CARGO_PKG_VERSION")))
        .https_only(url.starts_with("https://"))
        // This is for each read, and not for the whole download.
        .timeout(std::time::Duration::from_secs(60));
    let reply = client.build().and_then(|client| client.get(url).send()).map_err(describe)?;
    let length = reply.content_length().and_then(|length| length.try_into().ok());
    match reply.status().as_u16() {
        200 | 203 => Ok((Box::new(reply), length)),
        404 => Err(error!(NotFound, "the server has no such file")),
        401 | 403 | 407 => Err(error!(PermissionDenied, "the server answered {}", reply.status())),
        _ => Err(error!(Unknown, "the server answered {}", reply.status())),
    }
}

/// The client's errors name the real cause, such as an unknown certificate, only at the end of their chain.
fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

#[cfg(not(feature = "download"))]
fn request(_: &str) -> Result<(Box<dyn Read>, Option<usize>)> {
    Err(error!(Unimplemented, "downloads need Ferroflow's cargo feature \"download\""))
}
