//! The bytes behind each `-f`: a file, the manifests in a folder, or standard input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_MEBIBYTES: u64 = 64;

/// Each file's name and content, in the order given.
pub(super) fn read(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, String> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            files.push(limited("standard input", || Ok((std::io::stdin().lock(), 0)))?);
            continue;
        }
        for path in if path.is_dir() { manifests_in(path)? } else { vec![path.clone()] } {
            let open = || {
                File::open(&path).and_then(|file| Ok((file.try_clone()?, file.metadata()?.len())))
            };
            files.push(limited(&path.display().to_string(), open)?);
        }
    }
    Ok(files)
}

/// `open` gives a reader, and its size if that is known.
fn limited<R: Read>(
    name: &str,
    open: impl FnOnce() -> std::io::Result<(R, u64)>,
) -> Result<(String, Vec<u8>), String> {
    const LIMIT: u64 = MOST_MEBIBYTES << 20;
    let unreadable = |error| format!("cannot read {name}: {error}");
    let (reader, size) = open().map_err(unreadable)?;
    let mut bytes = Vec::new();
    if size > LIMIT
        || reader.take(LIMIT + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > LIMIT
    {
        return Err(format!(
            "{name}: it is larger than {MOST_MEBIBYTES} MiB; split it into several files"
        ));
    }
    Ok((name.to_owned(), bytes))
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default();
        path.is_file()
            && ["yaml", "yml", "json"].iter().any(|one| extension.eq_ignore_ascii_case(one))
    });
    paths.sort();
    if paths.is_empty() {
        return Err(format!("{}: it has no .yaml, .yml or .json file", folder.display()));
    }
    Ok(paths)
}
