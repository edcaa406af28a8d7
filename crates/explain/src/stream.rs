//! From bytes to lines, in constant memory.

use std::io::{self, Read};

use crate::scanner::Scanner;

const BLOCK: usize = 128 << 10;
/// No log line comes near this; a longer one is skipped.
const LONGEST_LINE: usize = 1 << 20;
const MOST_SKIPPED: u64 = 256 << 20;
/// A log that was truncated under its writer begins with as many NULs as it had bytes.
const MOST_NULS: u64 = 4 << 30;

pub(crate) fn scan(plain: &mut dyn Read, scanner: &mut Scanner) -> io::Result<()> {
    let mut text =
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    let mut buffer = vec![0; BLOCK];
    // `held` bytes of an unfinished line are at the buffer's start; `skipped` is of an overlong one.
    let (mut held, mut skipped, mut nuls) = (0, 0, 0);
    loop {
        buffer.resize(buffer.len().max(held + BLOCK), 0);
        let length = text.read(&mut buffer[held..held + BLOCK])?;
        if length == 0 {
            if held > 0 && skipped == 0 {
                scanner.line(&buffer[..held]);
            }
            return Ok(());
        }
        let (mut start, end, from) = (0, held + length, held.saturating_sub(1));
        let mut end_line = |at: usize| {
            if std::mem::take(&mut skipped) == 0 && (at > start || buffer[at] != 0) {
                scanner.line(&buffer[start..at]);
            }
            start = at + 1;
        };
        let fresh = &buffer[from..end];
        if memchr::memchr2(b'\r', 0, fresh).is_none() {
            memchr::memchr_iter(b'\n', fresh).for_each(|at| end_line(from + at));
        } else if held == 0 && fresh.iter().fold(0, |bits, byte| bits | byte) == 0 {
            nuls += length as u64;
            if nuls > MOST_NULS {
                return Err(io::Error::other(
                    "it has more than 4 GiB of NUL bytes, so the rest was not read",
                ));
            }
            continue;
        } else {
            // A carriage return ends a line too, unless a line feed follows, or may in the next block.
            let breaks = memchr::memchr3_iter(b'\n', b'\r', 0, fresh).map(|at| from + at);
            breaks
                .filter(|at| buffer[*at] != b'\r' || at + 1 < end && buffer[at + 1] != b'\n')
                .for_each(end_line);
        }
        buffer.copy_within(start..end, 0);
        held = end - start;
        if held >= LONGEST_LINE {
            if skipped == 0 {
                scanner.overlong_line();
            }
            skipped += std::mem::take(&mut held) as u64;
            if skipped > MOST_SKIPPED {
                return Err(io::Error::other("it has no line break in 256 MiB, so the rest was not read"));
            }
        }
    }
}
