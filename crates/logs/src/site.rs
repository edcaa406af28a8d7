//! A site's own signatures, from the folder beside the config file.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use headwatch_signatures::{Catalogue, File};

pub const FOLDER: &str = "signatures.d";
const MOST_FILES: usize = 64;
const LARGEST: u64 = 1 << 20;

/// In the order of their names. Editors' backups and hidden files are left out.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let is_wanted = |name: &str| !name.starts_with('.') && name.to_lowercase().ends_with(".toml");
    let wanted = entries.flatten().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<PathBuf> = wanted.take(MOST_FILES + 1).map(|entry| entry.path()).collect();
    paths.sort();
    if paths.len() > MOST_FILES {
        Err(io::Error::other(format!("it holds more than {MOST_FILES} files, so none was read")))
    } else {
        Ok(paths)
    }
}

fn read(path: &Path) -> io::Result<File> {
    // Opening a FIFO would block.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut text = String::new();
    if fs::File::open(path)?.take(LARGEST + 1).read_to_string(&mut text)? as u64 > LARGEST {
        return Err(io::Error::other("it is larger than 1 MiB; split it into several files"));
    }
    Ok(File { name: path.display().to_string(), text })
}

/// The catalogue with the files in `folder`, and why any of them was skipped.
pub fn load(folder: &Path) -> (Arc<Catalogue>, Vec<String>) {
    let mut unread = Vec::new();
    let mut note = |path: &Path, error: io::Error| unread.push(format!("{}: {error}", path.display()));
    let paths = list(folder).map_err(|error| note(folder, error)).unwrap_or_default();
    let files: Vec<File> =
        paths.iter().filter_map(|path| read(path).map_err(|error| note(path, error)).ok()).collect();
    let (catalogue, problems) = Catalogue::with_site(&files);
    (
        catalogue,
        [unread, problems].concat().iter().map(|text| headwatch_model::text::printable(text)).collect(),
    )
}

pub type Stamp = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

/// It changes whenever [`load`] might give something else.
pub fn stamp(folder: &Path) -> Stamp {
    let version = |path: &Path| fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
    list(folder).unwrap_or_default().into_iter().map(|path| (path.clone(), version(&path))).collect()
}
