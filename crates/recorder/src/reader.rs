//! Reads one segment, as far as it is sound.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use flate2::read::MultiGzDecoder;
use headwatch_model::{Settings, Tick};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::format::{Frame, Header, Line, NextLine, SUFFIX, VERSION};
use crate::members::Members;
use crate::migrate;

const LONGEST_LINE: u64 = 8 << 20;
/// How loosely the size of the tick is known.
const MEASURE_EVERY: u64 = 64 << 10;
/// About how much JSON the frames of one batch stand for.
const BATCH_BYTES: u64 = 2 << 20;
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
    line: String,
    members: Members,
    /// The bytes of the tick's JSON when it was last measured, and those of the patches since.
    measured: u64,
    unmeasured: u64,
    settings: Option<Arc<Settings>>,
}

impl Segment {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut lines = BufReader::new(MultiGzDecoder::new(File::open(path)?));
        let mut line = String::new();
        let first: Value = parse_line(&mut lines, &mut line).unwrap_or_default();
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
            line,
            members: Members::default(),
            measured: 0,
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
        let lines = std::iter::from_fn(|| parse_line::<Glimpse>(&mut self.lines, &mut self.line));
        lines.take(MOST_TICKS as usize).any(|line| line.events.is_some())
    }

    /// Hands over every frame, while another thread reads the next ones.
    pub(crate) fn read_ahead(&mut self, mut each: impl FnMut(&mut Frame)) {
        let ((read, batches), (used, spent)) = (sync_channel(1), sync_channel(3));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut has_more = true;
                while has_more {
                    // Memory is freed much sooner by the thread that took it.
                    let mut batch: Vec<Frame> = spent.try_recv().unwrap_or_default();
                    batch.clear();
                    let mut bytes = 0;
                    while has_more && bytes < BATCH_BYTES {
                        has_more = self.next().map(|frame| batch.push(frame)).is_some();
                        bytes += self.measured + self.unmeasured;
                    }
                    has_more &= read.send(batch).is_ok();
                }
            });
            for mut batch in batches {
                batch.iter_mut().for_each(&mut each);
                let _ = used.try_send(batch);
            }
        });
    }

    fn read_frame(&mut self) -> io::Result<Option<Frame>> {
        let Some(line) = read_line(&mut self.lines, &mut self.line)? else { return Ok(None) };
        let mut line = serde_json::Deserializer::from_str(line);
        let Line { tick, settings, events, action } = line.deserialize_map(NextLine(&mut self.members))?;
        line.end()?;
        let Some(has_followed) = tick else {
            self.stopped = true;
            // Reaching the end checks the checksum.
            return self.lines.fill_buf().map(|_| None);
        };
        let broken = || io::Error::other("a line does not follow from the one before");
        if self.sample - self.header.sample >= MOST_TICKS {
            return Err(broken());
        }
        // Patches add up, but any tick must fit a segment's first line.
        self.unmeasured += self.line.len() as u64;
        if self.unmeasured > self.measured + MEASURE_EVERY {
            (self.measured, self.unmeasured) = (serde_json::to_vec(&self.members.json)?.len() as u64, 0);
            if self.measured > LONGEST_LINE {
                return Err(io::Error::other("a tick passes 8 MiB"));
            }
        }
        self.settings = settings.map(Arc::new).or(self.settings.take());
        let settings = self.settings.clone().ok_or_else(broken)?;
        let Members { tick, json } = &mut self.members;
        let has_complaints = tick.kernel_log.value().is_some_and(|log| !log.events.is_empty());
        match self.header.headwatch_recording {
            1 if has_complaints || !has_followed => *tick = migrate::from_version_1(json)?,
            _ if !has_followed => *tick = Tick::deserialize(&*json)?,
            _ => {}
        }
        let frame = Frame { sample: self.sample, tick: tick.clone(), settings, events, action };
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

fn read_line<'a>(lines: &mut impl BufRead, line: &'a mut String) -> io::Result<Option<&'a str>> {
    line.clear();
    match lines.take(LONGEST_LINE).read_line(line)? as u64 {
        0 => Ok(None),
        LONGEST_LINE => Err(io::Error::other("a line passes 8 MiB")),
        _ => Ok(Some(line)),
    }
}

/// `None` at the end, and at any damage.
fn parse_line<T: DeserializeOwned>(lines: &mut impl BufRead, line: &mut String) -> Option<T> {
    serde_json::from_str(read_line(lines, line).ok()??).ok()
}
