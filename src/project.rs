//! Where a pipeline's cache, lock file and results are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldwise_cache::Cache;

use crate::git;

const CACHE_FOLDER: &str = ".foldwise";

pub struct Project {
    pub cache: Cache,
    /// The pipeline's folder, as an absolute path.
    pub folder: PathBuf,
    pub lock: PathBuf,
    /// The folder that holds a folder of results per pipeline.
    pub results: PathBuf,
    /// Tells this pipeline's runs from those of others that share the cache.
    pub id: String,
}

impl Project {
    /// The pipeline's file need not exist. `cache` replaces the default place of the cache.
    pub fn of(pipeline: &Path, cache: Option<&Path>) -> Result<Self> {
        let given_folder = pipeline.parent().unwrap_or(Path::new(""));
        let folder = Path::new(".").join(given_folder).canonicalize();
        let folder = folder.with_context(|| format!("cannot open the folder {}", given_folder.display()))?;
        let cache = cache_for(&folder, cache);
        // Relative where the cache moves with the pipeline, so that a moved folder keeps its named runs.
        let within = cache.root().parent().and_then(|root| folder.strip_prefix(root).ok()).unwrap_or(&folder);
        let id = within.join(pipeline.file_name().unwrap_or_default()).to_string_lossy().into_owned();
        Ok(Self { cache, folder, lock: pipeline.with_extension("lock"), results: given_folder.join("results"), id })
    }
}

/// The cache of pipelines in the absolute path `folder`.
pub fn cache_for(folder: &Path, chosen: Option<&Path>) -> Cache {
    Cache::at(chosen.map_or_else(|| git::root(folder).unwrap_or(folder).join(CACHE_FOLDER), Path::to_owned))
}
