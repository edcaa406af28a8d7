use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Enough for /proc/net/tcp with 200,000 sockets, the largest file read whole.
const LARGEST_FILE: u64 = 32 << 20;

/// The directory that stands for `/`. Tests point it at a tree of their own.
#[derive(Clone, Debug, PartialEq)]
pub struct Root(pub PathBuf);

impl Root {
    pub fn is_real(&self) -> bool {
        self.0 == Path::new("/")
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    pub(crate) fn open(&self, path: impl AsRef<Path>) -> Result<File> {
        File::open(self.join(&path)).map_err(|error| Error::io(&path, error))
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<String> {
        text(&self.open(&path)?, path)
    }

    pub fn read_bytes(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        bytes(&self.open(&path)?, path)
    }

    /// Reads a file and parses it; a failure to parse names the file.
    pub fn parse<T>(&self, path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        parse(&self.read(path)?).ok_or_else(|| Error::at(path, "unexpected content"))
    }

    pub fn list(&self, path: impl AsRef<Path>) -> Result<impl Iterator<Item = String> + 'static> {
        let entries = fs::read_dir(self.join(&path)).map_err(|error| Error::io(&path, error))?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()))
    }
}

fn bytes(file: &File, path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|error| Error::io(&path, error))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::at(path, "larger than 32 MiB"));
    }
    Ok(bytes)
}

pub(crate) fn text(file: &File, path: impl AsRef<Path>) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes(file, path)?).into_owned())
}

#[cfg(test)]
pub(crate) fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, Root) {
    let dir = tempfile::tempdir().unwrap();
    let root = Root(dir.path().into());
    for (path, text) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    (dir, root)
}
