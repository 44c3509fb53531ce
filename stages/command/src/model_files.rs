//! The files that a program saved, as tables and back. Four bytes make a number, least significant first.

use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Table};

const MOST_BYTES: u64 = 2 << 30;

pub fn store(folder: &Path, holds_rows: bool) -> Result<Artifact> {
    let (mut files, mut unvisited) = (Vec::new(), vec![String::new()]);
    while let Some(within) = unvisited.pop() {
        for entry in fs::read_dir(folder.join(&within)).context("the program removed its `model` folder")? {
            let entry = entry?;
            let name = entry.file_name().into_string().ok().context("the name of a file in `model` is not UTF-8")?;
            let (path, file) = (format!("{within}{name}"), entry.metadata()?);
            ensure!(file.is_dir() || file.is_file(), "`model/{path}` is a link or a device: save the file itself");
            if file.is_dir() { unvisited.push(path + "/") } else { files.push((path, file.len())) }
        }
    }
    ensure!(!files.is_empty(), "the program saved no file in the `model` folder");
    ensure!(files.iter().map(|(_, bytes)| bytes).sum::<u64>() <= MOST_BYTES, "the model's files are over 2 GiB");
    files.sort();

    let (mut lengths, mut words) = (Vec::new(), Vec::new());
    for (path, _) in &files {
        let mut bytes = fs::read(folder.join(path)).with_context(|| format!("cannot read `model/{path}`"))?;
        lengths.push(u32::try_from(bytes.len())?);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        words.extend(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    }
    let listing = Table::new().with_text("path", files.iter().map(|(path, _)| path)).with("bytes", lengths);
    // A file may be named after a level, too.
    let marked = |table: Table| if holds_rows { table.holding_rows() } else { table };
    Ok(Artifact::new().with("model", marked(listing)).with("content", marked(Table::new().with("word", words))))
}

pub fn restore(artifact: &Artifact, folder: &Path) -> Result<()> {
    let (listing, mut words) = (artifact.table("model")?, artifact.table("content")?.indices("word")?);
    for (path, &length) in listing.text("path")?.iter().zip(listing.indices("bytes")?) {
        // The artifact may have come from a remote.
        let is_inside = |path: &&str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        let path = folder.join(path.filter(is_inside).context("the stored model names a file outside its folder")?);
        let content = words.split_off(..length.div_ceil(4) as usize).context("the stored model is cut short")?;
        let bytes: Vec<u8> = content.iter().flat_map(|word| word.to_le_bytes()).take(length as usize).collect();
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, bytes))?;
    }
    Ok(())
}
