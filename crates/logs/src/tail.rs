//! Follows a log file across rotation, whether by renaming or by truncating.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// clustermgtd saves the 64 KiB of an instance's console as one line.
const LONGEST_LINE: u64 = 80 << 10;

#[derive(Default)]
pub struct Tail {
    /// With the offset after the last whole line.
    open: Option<(File, u64)>,
}

impl Tail {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Of what is new, and at first of the whole file, it reads only the last `most` bytes.
    pub fn read(&mut self, path: &Path, most: u64, mut each: impl FnMut(&str)) -> io::Result<()> {
        if let Some((file, offset)) = &mut self.open {
            *offset = drain(file, *offset, most, &mut each)?;
            match fs::metadata(path) {
                Ok(named) if named.ino() == file.metadata()?.ino() => return Ok(()),
                // Renamed, and its successor is not there yet.
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                _ => {}
            }
        }
        // Opening a FIFO would block, and a device has no end.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut file = File::open(path)?;
        let offset = drain(&mut file, 0, most, &mut each)?;
        self.open = Some((file, offset));
        Ok(())
    }
}

/// Reads from `offset`, but no more than the last `most` bytes.
fn drain(file: &mut File, offset: u64, most: u64, each: &mut impl FnMut(&str)) -> io::Result<u64> {
    let size = file.metadata()?.len();
    let unread = if size < offset { 0 } else { offset };
    let mut offset = unread.max(size.saturating_sub(most));
    // The rest of a line could pass for a whole one, and may be text that a user chose.
    let mut is_cut = offset > unread;
    file.seek(SeekFrom::Start(offset))?;
    let mut reader = BufReader::new(file.take(size - offset));
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
        if length < LONGEST_LINE && !line.ends_with(b"\n") {
            return Ok(offset);
        }
        offset += length;
        if !std::mem::replace(&mut is_cut, !line.ends_with(b"\n")) {
            each(String::from_utf8_lossy(&line).trim_end());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_line_is_lost_or_repeated_across_either_kind_of_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let (path, rotated) = (dir.path().join("log"), dir.path().join("log.1"));
        let append = |path: &Path, text: &str| {
            write!(File::options().append(true).create(true).open(path).unwrap(), "{text}").unwrap()
        };
        let (mut tail, mut seen) = (Tail::default(), Vec::new());
        let mut read = || tail.read(&path, 100, |line| seen.push(line.to_owned())).unwrap();
        append(&path, "one\ntw");
        read();
        fs::rename(&path, &rotated).unwrap();
        append(&rotated, "o\n");
        read();
        append(&rotated, "three\n");
        append(&path, "four, which is long\n");
        read();
        fs::write(&path, "five\n").unwrap();
        read();
        assert_eq!(seen, ["one", "two", "three", "four, which is long", "five"]);
    }
}
