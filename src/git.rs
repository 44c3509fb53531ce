//! The little that foldwise asks of git. It only ever reads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The top of the working tree that the absolute path `folder` is in.
pub fn root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output_of(folder, arguments)?).into_owned())
}

fn output_of(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).output().context("cannot start git")?;
    ensure!(output.status.success(), "git {} failed: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// The commit that a revision names, if any.
pub fn commit(folder: &Path, revision: &str) -> Option<String> {
    let found =
        git(folder, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]);
    found.ok().map(|commit| commit.trim().to_owned())
}

/// A file, named from `folder`, as it was at a commit, if it was there.
pub fn file_at(folder: &Path, commit: &str, name: &str) -> Result<Option<Vec<u8>>> {
    let listed = git(folder, &["--literal-pathspecs", "ls-tree", "-z", commit, "--", name])?;
    blobs(&listed).next().map(|(blob, _)| output_of(folder, &["cat-file", "blob", blob])).transpose()
}

/// The text of every file whose name ends in `suffix`, in the working tree or at any branch or tag.
pub fn files_everywhere(root: &Path, suffix: &str) -> Result<Vec<String>> {
    let mut commits: BTreeSet<String> =
        git(root, &["rev-list", "--no-walk", "--all"])?.lines().map(str::to_owned).collect();
    commits.extend(commit(root, "HEAD"));
    let mut found = BTreeSet::new();
    for commit in commits {
        let listed = git(root, &["ls-tree", "-r", "-z", &commit])?;
        found.extend(blobs(&listed).filter(|(_, path)| path.ends_with(suffix)).map(|(blob, _)| blob.to_owned()));
    }
    let mut texts = found.iter().map(|blob| git(root, &["cat-file", "blob", blob])).collect::<Result<Vec<_>>>()?;
    texts.extend(working_files(root, suffix)?.iter().filter_map(|path| std::fs::read_to_string(root.join(path)).ok()));
    Ok(texts)
}

/// The files in or below `folder` whose names end in `suffix` and that git does not ignore, named from there.
pub fn working_files(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let listed =
        git(folder, &["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", &format!("*{suffix}")])?;
    Ok(listed.split_terminator('\0').map(PathBuf::from).collect())
}

/// The id and path of each file that `ls-tree -z` lists.
fn blobs(listed: &str) -> impl Iterator<Item = (&str, &str)> {
    listed.split('\0').filter_map(|entry| entry.split_once(" blob ")?.1.split_once('\t'))
}
