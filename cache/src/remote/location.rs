//! Where a remote is, and how to get in.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::client::StaticCredentialProvider;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

const KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl Location {
    /// A relative folder is taken from `base`. An error never repeats the text, which may have a password in it.
    pub fn parse(text: &str, base: &Path) -> Result<Self, &'static str> {
        match text.split_once("://") {
            None if text.trim().is_empty() => Err("it is empty"),
            None => Ok(Self::Folder(base.join(text))),
            Some(("file", path)) if path.starts_with('/') => Ok(Self::Folder(path.into())),
            Some(("s3", rest)) if rest.contains(['@', '?']) => {
                Err("credentials and options come from the environment only, as in AWS_ACCESS_KEY_ID")
            }
            Some(("s3", rest)) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let is_in_name = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
                if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric()) || !bucket.chars().all(is_in_name) {
                    return Err("`s3://` must be followed by a bucket's name, and the server goes in AWS_ENDPOINT_URL");
                }
                let prefix = object_store::path::Path::parse(prefix).or(Err("its path has an empty or dotted part"))?;
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.into() })
            }
            Some(_) => Err("write a folder or s3://BUCKET/PREFIX; another server than AWS goes in AWS_ENDPOINT_URL"),
        }
    }

    pub(super) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Folder(folder) => {
                ensure!(folder.is_dir(), "there is no such folder");
                Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?))
            }
            Self::S3 { bucket, prefix } => {
                let client = client(credential(&variable)?)?.with_bucket_name(bucket).build()?;
                Ok(Arc::new(PrefixStore::new(client, object_store::path::Path::parse(prefix)?)))
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(formatter, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(formatter, "s3://{bucket}/{prefix}"),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Nothing if requests are to go unsigned.
fn credential(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<AwsCredential>> {
    if variable("AWS_SKIP_SIGNATURE").is_some_and(|it| ["true", "1"].contains(&&*it.to_lowercase())) {
        return Ok(None);
    }
    for name in KEYS {
        let is_sound = variable(name).is_none_or(|value| value.bytes().all(|byte| byte.is_ascii_graphic()));
        ensure!(is_sound, "{name} has a character that no key has");
    }
    match KEYS.map(variable) {
        [Some(key_id), Some(secret_key), token] => Ok(Some(AwsCredential { key_id, secret_key, token })),
        _ => bail!("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket"),
    }
}

fn client(credential: Option<AwsCredential>) -> Result<AmazonS3Builder> {
    #[allow(deprecated, reason = "its successor is a long C build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let mut builder = AmazonS3Builder::from_env().with_skip_signature(credential.is_none());
    let setting = |key| builder.get_config_value(&key);
    let region = setting(AmazonS3ConfigKey::Region).unwrap_or_default();
    ensure!(region.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)), "AWS_REGION names no region");
    if let Some(endpoint) = setting(AmazonS3ConfigKey::S3Endpoint).or(setting(AmazonS3ConfigKey::Endpoint)) {
        let is_plain = |url: &reqwest::Url| ["http", "https"].contains(&url.scheme()) && !endpoint.contains('@');
        let url = reqwest::Url::parse(&endpoint).ok().filter(is_plain);
        let url = url.context("AWS_ENDPOINT_URL must be http(s)://HOST[:PORT], with no user or password")?;
        builder = builder.with_allow_http(url.scheme() == "http");
    }
    // Always given, since a client without credentials would ask the instance metadata service for some.
    let credential = credential.unwrap_or(AwsCredential { key_id: "".into(), secret_key: "".into(), token: None });
    // Each request has a deadline of ours, which allows for its size, and until which a server's fault is tried again.
    let retry = RetryConfig { backoff: BackoffConfig::default(), max_retries: 3, retry_timeout: Duration::MAX };
    let builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day");
    Ok(builder.with_retry(retry).with_credentials(Arc::new(StaticCredentialProvider::new(credential))))
}

/// The cause of an error, fit to print. Of a server's answer only the code is kept: the rest may quote the request.
pub(super) fn cause(error: &anyhow::Error) -> String {
    without_secrets(&error.root_cause().to_string(), &KEYS.map(variable))
}

fn without_secrets(message: &str, secrets: &[Option<String>]) -> String {
    const LONGEST: usize = 200;
    let message = secrets.iter().flatten().fold(message.to_owned(), |message, secret| message.replace(secret, "***"));
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let status = message.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    let kept = match (status, code) {
        (Some(status), Some(code)) => format!("the server answered {status} ({code})"),
        (Some(status), None) => format!("the server answered {status}"),
        _ => message.split('<').next().unwrap_or_default().to_owned(),
    };
    kept.chars().filter(|it| !it.is_control()).take(LONGEST).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential_of(variables: &[(&str, &str)]) -> Result<Option<AwsCredential>> {
        credential(&|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()))
    }

    #[test]
    fn without_both_keys_there_is_no_client_unless_requests_go_unsigned() {
        for variables in [&[][..], &[(KEYS[0], "id")], &[(KEYS[1], "secret")], &[("AWS_SKIP_SIGNATURE", "false")]] {
            assert!(credential_of(variables).unwrap_err().to_string().contains("set AWS_ACCESS_KEY_ID"));
        }
        assert!(credential_of(&[("AWS_SKIP_SIGNATURE", "true")]).unwrap().is_none());
        assert_eq!(credential_of(&[(KEYS[0], "id"), (KEYS[1], "secret")]).unwrap().unwrap().secret_key, "secret");
        let error = credential_of(&[(KEYS[0], "id"), (KEYS[1], "sec\nret")]).unwrap_err();
        assert_eq!(error.to_string(), "AWS_SECRET_ACCESS_KEY has a character that no key has");
    }

    #[test]
    fn a_location_is_a_folder_or_a_bucket() {
        let parse = |text| Location::parse(text, Path::new("/study")).map(|it| it.to_string());
        assert_eq!(parse("s3://team/thyroid/v1/").unwrap(), "s3://team/thyroid/v1");
        assert_eq!(parse("s3://team").unwrap(), "s3://team");
        assert_eq!(parse("file:///mnt/cache").unwrap(), "/mnt/cache");
        assert_eq!(Location::parse("shared", Path::new("/study")), Ok(Location::Folder("/study/shared".into())));
        for text in ["", "s3://", "s3://id:secret@team", "s3://host:9000/team", "s3://team/a/../b", "gs://team"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
