//! JSON behind a line with its format and its hash, so that a torn or edited file is noticed.

use anyhow::Result;
use foldwise_table::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: &str = "foldwise 1 ";

pub fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_string(value)? + "\n";
    Ok(format!("{FORMAT}{}\n{json}", Digest::of_bytes(json.as_bytes())).into_bytes())
}

pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (hash, json) = str::from_utf8(bytes).ok()?.strip_prefix(FORMAT)?.split_once('\n')?;
    (hash.parse::<Digest>().ok()? == Digest::of_bytes(json.as_bytes())).then(|| serde_json::from_str(json).ok())?
}
