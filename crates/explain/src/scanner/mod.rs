//! Recognises each line from its content, so several formats may share one pasted session.

mod blocks;
mod counters;
mod listings;
mod messages;
mod repeats;

use std::borrow::Cow;

use blocks::Block;
use headwatch_model::text::{clipped, printable};
use headwatch_signatures::Catalogue;
use headwatch_signatures::line::{self, JournalEntry, LogLine};
use headwatch_slurm::parse::records;

use crate::Input;
use crate::case::{Case, LineRef};
use crate::prefix::{self, Prefix};
use crate::table::Table;

/// Mail programs wrap at about 76 columns, so a much longer line is whole.
const WRAP_WIDTH: usize = 100;
/// An input with more lines was not pasted into a mail, and is worth reading faster.
const LONGEST_PASTE: u64 = 2000;
const MOST_PROBLEMS: usize = 5;

/// A reply quotes with "> ", and joined files keep their marks.
fn trimmed(line: &str) -> &str {
    line.trim().trim_start_matches(['>', ' ', '\u{feff}'])
}

pub(crate) struct Scanner<'a> {
    case: &'a mut Case,
    catalogue: &'a Catalogue,
    input: Input,
    messages: messages::State,
    repeats: repeats::Repeats,
    listing: listings::Listing,
    /// Whatever may go on in the next line.
    block: Option<Block>,
    /// The line at which that began, and the time and host that were put before it.
    block_start: (u64, String, String),
    table: Option<Table>,
    awaits_first_row: bool,
    /// The last host that was put before a line.
    prefix_host: String,
}

impl<'a> Scanner<'a> {
    pub fn new(case: &'a mut Case, catalogue: &'a Catalogue, name: &str) -> Self {
        let input = Input::named(name);
        let messages = messages::State::new(case.citations.begin(&input.name), name);
        let (repeats, listing, block, block_start, table, awaits_first_row, prefix_host) = Default::default();
        Self {
            case,
            catalogue,
            input,
            messages,
            repeats,
            listing,
            block,
            block_start,
            table,
            awaits_first_row,
            prefix_host,
        }
    }

    pub fn finish(mut self) -> Input {
        self.end_block();
        self.end_listing();
        self.count_repeats();
        self.input
    }

    pub fn overlong_line(&mut self) {
        self.input.lines += 1;
        self.problem(self.input.lines, "it is longer than 1 MiB, so it was skipped");
    }

    fn problem(&mut self, line: u64, problem: impl std::fmt::Display) {
        if self.input.problems.len() < MOST_PROBLEMS {
            self.input.problems.push(format!("line {line}: {problem}"));
        }
    }

    fn recognised(&mut self, format: &'static str) {
        if !self.input.formats.contains(&format) {
            self.input.formats.push(format);
        }
    }

    #[inline]
    pub fn line(&mut self, bytes: &[u8]) {
        self.input.lines += 1;
        let is_plain_log = self.input.lines > LONGEST_PASTE
            && self.block.is_none()
            && self.table.is_none()
            && !self.messages.reader.is_following();
        if !(is_plain_log && self.repeats.count(bytes, self.input.lines)) {
            self.read(bytes, is_plain_log);
        }
    }

    fn read(&mut self, bytes: &[u8], may_repeat: bool) {
        let mut whole = String::from_utf8_lossy(bytes);
        // Mail and web pages turn spaces into no-break ones.
        if whole.contains('\u{a0}') {
            whole = whole.replace('\u{a0}', " ").into();
        }
        // Slurm does not colour its records, so a code in one is a part of what somebody typed.
        if whole.contains('\x1b') && blocks::record_key(trimmed(&whole)).is_none() {
            whole = prefix::without_colour(&whole).into();
        }
        let (prefix, rest) = prefix::strip(whole.trim_start_matches('\u{feff}'), &self.prefix_host);
        if !prefix.host.is_empty() {
            prefix.host.clone_into(&mut self.prefix_host);
        }
        let line = trimmed(rest);
        if line.is_empty() {
            if !matches!(self.block, Some(Block::Record(_))) {
                self.end_block();
            }
            return;
        }
        if self.continues_block(line, rest.starts_with([' ', '\t'])) {
            return;
        }
        self.end_block();
        let logged = with_prefix(line::split(line), prefix);
        if may_repeat && matches!(whole, Cow::Borrowed(_)) && !logged.program.is_empty() {
            self.log_line_that_may_repeat(&whole, &logged);
        } else if !self.begins_something(line, &logged, prefix) {
            self.unrecognised(self.input.lines, line);
        }
    }

    fn unrecognised(&mut self, number: u64, line: &str) {
        if std::mem::take(&mut self.awaits_first_row) && self.table.is_some() && !blocks::is_prompt(line) {
            self.problem(number, "this row does not fit the header above it");
        }
        if blocks::is_typed_command(line) && self.input.lines <= LONGEST_PASTE {
            return;
        }
        self.input.unrecognised_lines += 1;
        self.input.first_unrecognised.get_or_insert_with(|| (number, printable(&clipped(line, 80))));
    }

    fn begin(&mut self, block: Block, prefix: Prefix) -> bool {
        (self.block, self.block_start) =
            (Some(block), (self.input.lines, prefix.time.into(), prefix.host.into()));
        true
    }

    /// Whether the line was understood, or may be once its block is whole.
    fn begins_something(&mut self, line: &str, logged: &LogLine, prefix: Prefix) -> bool {
        let number = self.input.lines;
        if blocks::record_key(line).is_some() {
            return self.begin(Block::Record(line.into()), prefix);
        }
        if !logged.program.is_empty() {
            self.table = None;
            if line.len() <= WRAP_WIDTH && number <= LONGEST_PASTE && !self.messages.reader.is_following() {
                return self.begin(Block::Log(line.into()), prefix);
            }
            return self.message(logged, number, 1).is_understood;
        }
        if self.listed(line, prefix.host, number) {
            self.table = None;
            return true;
        }
        if let Some(table) = Table::from_header(line) {
            (self.table, self.awaits_first_row) = (Some(table), true);
            return self.begin(Block::Header, prefix);
        }
        if self.table.as_ref().is_some_and(|table| table.row(line).is_some()) {
            return self.begin(Block::Row(line.into()), prefix);
        }
        if let Some(entry) = JournalEntry::parse(line) {
            self.recognised("journal");
            self.message(&with_prefix(entry.line(), prefix), number, 1);
            return true;
        }
        if blocks::is_prompt(line) {
            self.messages.note_file_name(line);
            self.table = None;
        }
        // The last may be the first part of a wrapped row.
        self.stands_alone(&logged.message, LineRef { line: number, time: logged.time })
            || self.message(logged, number, 1).is_understood
            || self.table.as_ref().is_some_and(|table| !table.is_complete(line))
                && self.begin(Block::Row(line.into()), prefix)
    }

    /// Lines that need no context: counters and settings.
    fn stands_alone(&mut self, line: &str, place: LineRef) -> bool {
        let format = if self.nfsd_counter(line, place) {
            "/proc/net/rpc/nfsd"
        } else if self.allowance(line, place) {
            "ethtool -S"
        } else if line.starts_with("No reservations in the system") {
            self.case.saved.cluster.reservations.get_or_insert_default();
            "scontrol"
        } else if records::setting(line, &mut self.case.saved.cluster.config) {
            "Slurm settings"
        } else {
            return line.starts_with("Message from syslogd@");
        };
        self.recognised(format);
        true
    }
}

/// A line's own time and host are the better ones.
fn with_prefix<'a>(mut line: LogLine<'a>, prefix: Prefix<'a>) -> LogLine<'a> {
    for (own, given) in [(&mut line.time, prefix.time), (&mut line.host, prefix.host)] {
        if own.is_empty() {
            *own = given;
        }
    }
    line
}
