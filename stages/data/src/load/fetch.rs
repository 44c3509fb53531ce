//! Finding a file: at its path, in a mirror, or on the web.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::limits::MAX_DOWNLOAD_BYTES;

const MIRROR: &str = "FOLDWISE_MIRROR";

/// The SHA-256 checksum of what is read, which is also written to `copy`.
pub fn checksum(mut source: impl Read, mut copy: impl Write) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            read => {
                hasher.update(&buffer[..read]);
                copy.write_all(&buffer[..read])?;
            }
        }
    }
}

pub fn locate(path: PathBuf, sha256: Option<&String>, urls: &[String], may_download: bool) -> Result<PathBuf> {
    let shown = path.display();
    ensure!(!path.is_dir(), "{shown} is a folder: list its files in `path`");
    if path.exists() {
        return Ok(path);
    }
    let Some(sha256) = sha256 else { bail!("there is no file {shown}") };
    let mirror = std::env::var_os(MIRROR).filter(|folder| !folder.is_empty());
    if let Some(found) = mirror.and_then(|mirror| in_mirror(mirror.as_ref(), &path, sha256)) {
        return Ok(found);
    }
    let mut sources = Vec::new();
    for url in urls {
        match may_download.then(|| download(url, &path, sha256)) {
            Some(Ok(())) => return Ok(path),
            Some(Err(error)) => sources.push(format!("{url} (failed: {error:#})")),
            None => sources.push(format!("{url} (`run` downloads it)")),
        }
    }
    let from = if sources.is_empty() { String::new() } else { format!(" from {}", sources.join(" or ")) };
    bail!("there is no file {shown}: get it{from} and put it there, or anywhere under the folder that {MIRROR} names")
}

/// A file with this checksum under the folder. Files of the same name are tried first.
fn in_mirror(mirror: &Path, path: &Path, sha256: &str) -> Option<PathBuf> {
    let (mut folders, mut files) = (vec![mirror.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // A link to a folder is not followed, so the walk ends.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) { &mut folders } else { &mut files }
                .push(entry.path());
        }
    }
    files.sort_by_key(|file| (file.file_name() != path.file_name(), file.clone()));
    let sum = |file: &Path| checksum(File::open(file)?, io::sink());
    files.into_iter().find(|file| file.is_file() && sum(file).is_ok_and(|sum| sum.eq_ignore_ascii_case(sha256)))
}

/// Nothing appears at `path` unless it is whole and has the checksum.
fn download(url: &str, path: &Path, sha256: &str) -> Result<()> {
    #[allow(deprecated, reason = "its successor is a long C build, and the checksum vouches for what is downloaded")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let agent = ureq::Agent::config_builder()
        .tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(cryptography).build())
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_per_read(Some(Duration::from_secs(60)))
        .build()
        .new_agent();
    let body = agent.get(url).call()?.into_body().into_reader();
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    let mut file = file.with_context(|| format!("cannot write in {}", folder.display()))?;
    let found = checksum(body.take(MAX_DOWNLOAD_BYTES), &mut file)?;
    ensure!(found.eq_ignore_ascii_case(sha256), "its checksum is {found}, not the one in `sha256`");
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
