//! Reads one segment, as far as it is sound.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use headwatch_model::{Settings, Tick};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::format::{Frame, Header, Line, SUFFIX, VERSION};
use crate::{migrate, patch};

const LONGEST_LINE: u64 = 8 << 20;
/// Far more than the writer puts in a segment.
const MOST_TICKS: u64 = 100_000;

/// The segments in a directory, oldest first.
pub fn segments(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(directory)?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| number(path).is_some());
    paths.sort_by_key(|path| number(path));
    Ok(paths)
}

pub(crate) fn number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.split_once('-')?.0.parse::<u32>().ok().map(u64::from)
}

pub struct Segment {
    pub header: Header,
    /// The daemon was stopped on purpose after the last frame.
    pub stopped: bool,
    /// Why reading ended early. A segment that is merely unfinished is not damaged.
    pub damage: Option<String>,
    lines: BufReader<MultiGzDecoder<File>>,
    sample: u64,
    tick: Value,
    /// The bytes of patches since the tick was last measured.
    unmeasured: u64,
    settings: Option<Arc<Settings>>,
}

impl Segment {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut lines = BufReader::new(MultiGzDecoder::new(File::open(path)?));
        let (first, _): (Value, _) = read_line(&mut lines).ok().flatten().unwrap_or_default();
        let header: Header = match first["headwatch_recording"].as_u64() {
            None => return Err(io::Error::other("not a headwatch recording, or damaged at its start")),
            Some(version) if version > VERSION.into() => {
                return Err(io::Error::other(format!("format version {version} needs a later headwatch")));
            }
            Some(_) => serde_json::from_value(first)?,
        };
        Ok(Self {
            sample: header.sample,
            header,
            stopped: false,
            damage: None,
            lines,
            tick: Value::Null,
            unmeasured: 0,
            settings: None,
        })
    }

    /// Whether the live run had anything to tell. It builds no tick, so it is far quicker than a replay.
    pub fn has_events(mut self) -> bool {
        #[derive(Deserialize)]
        struct Glimpse {
            events: Option<IgnoredAny>,
        }
        let lines = std::iter::from_fn(|| read_line::<Glimpse>(&mut self.lines).ok().flatten());
        lines.take(MOST_TICKS as usize).any(|(line, _)| line.events.is_some())
    }

    fn read_frame(&mut self) -> io::Result<Option<Frame>> {
        let Some((line, length)) = read_line::<Line>(&mut self.lines)? else { return Ok(None) };
        let Some(patch) = line.tick else {
            self.stopped = true;
            // Reaching the end checks the checksum.
            return self.lines.fill_buf().map(|_| None);
        };
        let broken = || io::Error::other("a line does not follow from the one before");
        patch::apply(&mut self.tick, patch)
            .filter(|()| self.sample - self.header.sample < MOST_TICKS)
            .ok_or_else(broken)?;
        // Patches add up, but any tick must fit a segment's first line.
        self.unmeasured += length;
        if self.unmeasured > LONGEST_LINE {
            self.unmeasured = 0;
            if serde_json::to_vec(&self.tick)?.len() as u64 > LONGEST_LINE {
                return Err(io::Error::other("a tick passes 8 MiB"));
            }
        }
        self.settings = line.settings.map(Arc::new).or(self.settings.take());
        let settings = self.settings.clone().ok_or_else(broken)?;
        let frame = Frame {
            sample: self.sample,
            tick: match self.header.headwatch_recording {
                1 => migrate::from_version_1(&self.tick)?,
                _ => Tick::deserialize(&self.tick)?,
            },
            settings,
            events: line.events,
            action: line.action,
        };
        self.sample = self.sample.checked_add(1).ok_or_else(broken)?;
        Ok(Some(frame))
    }
}

impl Iterator for Segment {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        self.read_frame().unwrap_or_else(|error| {
            self.damage = (error.kind() != ErrorKind::UnexpectedEof).then(|| error.to_string());
            None
        })
    }
}

/// With its length.
fn read_line<T: DeserializeOwned>(lines: &mut impl BufRead) -> io::Result<Option<(T, u64)>> {
    let mut line = Vec::new();
    match lines.take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(None),
        LONGEST_LINE => Err(io::Error::other("a line passes 8 MiB")),
        length => Ok(Some((serde_json::from_slice(&line)?, length))),
    }
}
