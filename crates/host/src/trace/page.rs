//! The pages of the kernel's ring buffer, as `trace_pipe_raw` hands them over.

use super::format::Field;

const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;
const MISSED_EVENTS: u64 = 1 << 31;
/// The rest of a page's `commit` holds flags.
const LENGTH: u64 = (1 << 27) - 1;

#[derive(Clone, Copy)]
pub struct PageLayout {
    timestamp: Field,
    commit: Field,
    data: Field,
}

impl PageLayout {
    /// From events/header_page.
    pub fn parse(header: &str) -> Option<Self> {
        let field = |name| Field::named(header, name);
        Some(Self { timestamp: field("timestamp")?, commit: field("commit")?, data: field("data")? })
    }

    pub fn size(self) -> usize {
        self.data.offset + self.data.size
    }

    /// Whether the kernel overwrote events before this page.
    pub fn follows_a_gap(self, page: &[u8]) -> bool {
        self.commit.number(page).is_some_and(|commit| commit & MISSED_EVENTS != 0)
    }

    /// Each record, with its time in nanoseconds.
    pub fn records(self, page: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
        let length = (self.commit.number(page).unwrap_or(0) & LENGTH) as usize;
        let mut rest = page.get(self.data.offset..self.data.offset + length).unwrap_or_default();
        let mut time = self.timestamp.number(page).unwrap_or(0);
        std::iter::from_fn(move || {
            loop {
                let header = word(&mut rest)?;
                let (kind, delta) = (header & 31, u64::from(header >> 5));
                let length = match kind {
                    TIME_EXTEND | TIME_STAMP => {
                        let base = if kind == TIME_STAMP { 0 } else { time };
                        time = base.wrapping_add(u64::from(word(&mut rest)?) << 27 | delta);
                        continue;
                    }
                    PADDING if delta == 0 => return None,
                    // These give their length in the next word, which counts itself.
                    0 | PADDING => word(&mut rest)?.checked_sub(4)?,
                    words => words * 4,
                };
                let record = rest.split_off(..length as usize)?;
                time = time.wrapping_add(delta);
                if kind != PADDING {
                    return Some((time, record));
                }
            }
        })
    }
}

fn word(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?))
}
