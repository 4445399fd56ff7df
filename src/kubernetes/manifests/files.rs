//! The bytes behind each `-f`: a file, the manifests in a folder, or standard input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_MEBIBYTES: u64 = 64;
const MOST_MEBIBYTES_IN_ALL: usize = 128;

pub(super) const KUSTOMIZATION: &str =
    "it is a kustomization; render it first: kubectl kustomize FOLDER | fleetnode plan -f -";
const CHART: &str =
    "it is a Helm chart; render it first: helm template FOLDER | fleetnode plan -f -";
/// Files beside which manifests are not yet what would be applied.
const UNRENDERED: [(&str, &str); 4] = [
    ("kustomization.yaml", KUSTOMIZATION),
    ("kustomization.yml", KUSTOMIZATION),
    ("Kustomization", KUSTOMIZATION),
    ("Chart.yaml", CHART),
];

/// Each file's name and content, in the order given.
pub(super) fn read(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, String> {
    let (mut files, mut total) = (Vec::new(), 0);
    let mut add = |(name, bytes): (String, Vec<u8>)| {
        total += bytes.len();
        if total > MOST_MEBIBYTES_IN_ALL << 20 {
            return Err(format!(
                "{name}: with it, the files pass {MOST_MEBIBYTES_IN_ALL} MiB; give fewer"
            ));
        }
        files.push((name, bytes));
        Ok(())
    };
    for path in paths {
        if path == Path::new("-") {
            add(limited("standard input", || Ok((std::io::stdin().lock(), 0)))?)?;
            continue;
        }
        let marks = |name: &str| path.ends_with(name) || path.join(name).is_file();
        if let Some((_, cause)) = UNRENDERED.iter().find(|(name, _)| marks(name)) {
            return Err(format!("{}: {cause}", path.display()));
        }
        for path in if path.is_dir() { manifests_in(path)? } else { vec![path.clone()] } {
            let open = || {
                File::open(&path).and_then(|file| Ok((file.try_clone()?, file.metadata()?.len())))
            };
            add(limited(&path.display().to_string(), open)?)?;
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
            "{name}: it is larger than {MOST_MEBIBYTES} MiB; export fewer namespaces or kinds"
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_must_be_rendered_first_is_refused() {
        for (name, _) in UNRENDERED {
            let folder = tempfile::tempdir().unwrap();
            let [marker, web] = [name, "web.yaml"].map(|name| folder.path().join(name));
            [&marker, &web].iter().for_each(|file| std::fs::write(file, "").unwrap());
            for path in [folder.path().to_owned(), marker] {
                assert!(read(&[path]).unwrap_err().contains("render it first"), "{name}");
            }
            assert_eq!(read(&[web]).unwrap().len(), 1);
        }
    }
}
