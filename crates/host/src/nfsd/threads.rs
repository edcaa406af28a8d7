//! What the nfsd kernel threads are doing.

use std::collections::BTreeMap;
use std::time::Duration;

use headwatch_model::Uptime;
use headwatch_model::tick::ThreadStates;
use procfs::process::StatFlags;

use crate::{Error, ProcFile, Result, Root};

const ALWAYS_LOOKED_AT: usize = 8;
/// Far below the usual limit of 1,024 open files.
const MOST_KEPT_OPEN: usize = 256;
/// A thread that blocks on an otherwise idle server is seen within this many scans.
const MOST_TURNS: usize = 8;
/// Two readings of schedstat in a row have shown no change.
const STUCK_SECONDS: u64 = 7;

#[derive(Default)]
pub struct Threads {
    known: BTreeMap<u32, Seen>,
    /// `th` when /proc was last searched; `None` asks for a new search.
    searched_for: Option<u32>,
    /// Once any thread has idled in state I, state S means busy.
    idles_in_i: bool,
    cpu_ms: u64,
    scans: usize,
}

#[derive(Default)]
struct Seen {
    stat: ProcFile,
    state: Option<char>,
    /// Whether it had used CPU time since the look before.
    ran: bool,
    /// It is not its turn.
    waits: bool,
    cpu_ticks: Option<u64>,
    blocked: Option<Blocked>,
}

/// schedstat changes whenever a thread runs, however briefly.
struct Blocked {
    schedstat: Option<String>,
    unchanged_since: Uptime,
    read_at: Uptime,
}

impl Blocked {
    /// On a busy server every thread is blocked at every look, so this file is read sparingly.
    const READ_EVERY: Duration = Duration::from_millis(3500);

    fn update(earlier: Option<Self>, root: &Root, pid: u32, now: Uptime) -> Self {
        match earlier {
            Some(recent) if now.since(recent.read_at) < Self::READ_EVERY => recent,
            earlier => {
                let schedstat = root.read(format!("/proc/{pid}/schedstat")).ok();
                let unchanged = earlier.filter(|earlier| earlier.schedstat == schedstat);
                Self {
                    schedstat,
                    unchanged_since: unchanged.map_or(now, |it| it.unchanged_since),
                    read_at: now,
                }
            }
        }
    }
}

impl Seen {
    /// Returns the CPU ticks since the last look, or `None` if the thread is gone.
    fn look(&mut self, root: &Root, pid: u32, now: Uptime) -> Option<u64> {
        let (state, ticks) = nfsd_stat(&mut self.stat, root, pid)?;
        let grown = ticks.saturating_sub(self.cpu_ticks.replace(ticks).unwrap_or(ticks));
        let earlier = self.blocked.take();
        self.blocked = (state == 'D').then(|| Blocked::update(earlier, root, pid, now));
        (self.state, self.ran) = (Some(state), grown > 0);
        Some(grown)
    }

    fn is_busy(&self, idles_in_i: bool) -> bool {
        self.state.is_some_and(|state| state != 'I' && (state != 'S' || idles_in_i))
    }
}

impl Threads {
    /// `running` is nfsd's own count of its threads.
    pub fn read(&mut self, root: &Root, running: u32, now: Uptime) -> Result<ThreadStates> {
        if self.searched_for != Some(running) {
            self.search(root, running)?;
        }
        // Most threads of a large pool sleep for hours, so those take turns at being looked at.
        self.scans += 1;
        let turns = self.known.len().div_ceil(ALWAYS_LOOKED_AT).clamp(1, MOST_TURNS);
        let (turn, idles_in_i) = (self.scans % turns, self.idles_in_i);
        self.look_at(root, now, |index, seen| {
            seen.waits =
                seen.state.is_some() && !seen.ran && !seen.is_busy(idles_in_i) && index % turns != turn;
            !seen.waits
        });
        // Where work shows, the count must be exact. One running thread is any ordinary request.
        let ThreadStates { busy, blocked, .. } = self.states();
        if busy > 1 || blocked > 0 {
            self.look_at(root, now, |_, seen| seen.waits);
        }
        Ok(self.states())
    }

    fn search(&mut self, root: &Root, running: u32) -> Result<()> {
        let pids = root.list("/proc")?.filter_map(|name| name.parse().ok());
        let pids = pids.filter(|pid| running > 0 && (self.known.contains_key(pid) || is_nfsd(root, *pid)));
        let pids: Vec<u32> = pids.collect();
        self.known = pids.into_iter().map(|pid| (pid, self.known.remove(&pid).unwrap_or_default())).collect();
        if running > 0 && self.known.is_empty() {
            return Err(Error::at("/proc", "the nfsd threads are hidden from this process"));
        }
        self.searched_for = Some(running);
        Ok(())
    }

    fn look_at(&mut self, root: &Root, now: Uptime, mut is_due: impl FnMut(usize, &mut Seen) -> bool) {
        let mut gone = Vec::new();
        for (index, (pid, seen)) in self.known.iter_mut().enumerate() {
            if !is_due(index, seen) {
                continue;
            }
            let Some(ticks) = seen.look(root, *pid, now) else {
                gone.push(*pid);
                continue;
            };
            self.cpu_ms = self.cpu_ms.saturating_add(ticks.saturating_mul(1000) / procfs::ticks_per_second());
            self.idles_in_i |= seen.state == Some('I');
            if index >= MOST_KEPT_OPEN {
                seen.stat = ProcFile::default();
            }
        }
        for pid in gone {
            self.known.remove(&pid);
            self.searched_for = None;
        }
    }

    fn states(&self) -> ThreadStates {
        let blocked = self.known.values().filter_map(|seen| seen.blocked.as_ref());
        let stuck = blocked.clone().map(|blocked| blocked.read_at.since(blocked.unchanged_since).as_secs());
        ThreadStates {
            busy: self.known.values().filter(|seen| seen.is_busy(self.idles_in_i)).count() as u32,
            blocked: blocked.count() as u32,
            stuck: Some(stuck.clone().filter(|seconds| *seconds >= STUCK_SECONDS).count() as u32),
            stuck_seconds: stuck.max().unwrap_or(0) as u32,
            cpu_ms: self.cpu_ms,
        }
    }
}

pub fn is_nfsd(root: &Root, pid: u32) -> bool {
    nfsd_stat(&mut ProcFile::default(), root, pid).is_some()
}

/// The state and the CPU ticks. Any user can name a process nfsd; none can make it a kernel thread.
fn nfsd_stat(file: &mut ProcFile, root: &Root, pid: u32) -> Option<(char, u64)> {
    let text = file.read(root, &format!("/proc/{pid}/stat")).ok()?;
    let mut fields =
        text.rsplit_once(')').filter(|(name, _)| name.ends_with(" (nfsd"))?.1.split_ascii_whitespace();
    let state = fields.next()?.chars().next()?;
    let mut number = |skip| fields.nth(skip)?.parse::<u64>().ok();
    let (flags, user, system) = (number(5)?, number(4)?, number(0)?);
    (flags & u64::from(StatFlags::PF_KTHREAD.bits()) != 0).then_some((state, user.saturating_add(system)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tree;

    fn stat(state: char, flags: u32) -> String {
        format!("9 (nfsd) {state} 2 0 0 0 -1 {flags}{}\n", " 0".repeat(43))
    }

    #[test]
    fn state_s_is_busy_only_where_idle_is_i_and_impostors_never_count() {
        let kernel = StatFlags::PF_KTHREAD.bits();
        let (_dir, root) = tree(&[
            ("/proc/10/stat", &stat('D', kernel)),
            ("/proc/11/stat", &stat('S', kernel)),
            ("/proc/12/stat", &stat('S', kernel)),
            ("/proc/13/stat", &stat('R', 0)),
        ]);
        let mut threads = Threads::default();
        assert_eq!(threads.read(&root, 3, Uptime(0)).unwrap().busy, 1);
        std::fs::write(root.join("/proc/12/stat"), stat('I', kernel)).unwrap();
        let later = threads.read(&root, 3, Uptime(4000)).unwrap();
        assert_eq!((later.busy, later.blocked, later.stuck_seconds), (2, 1, 4));
    }

    #[test]
    fn in_a_large_idle_pool_a_lone_blocked_thread_soon_shows_and_a_busy_half_at_once() {
        let (_dir, root) = tree(&[]);
        let set = |pids: std::ops::Range<u32>, state| {
            for directory in pids.map(|pid| root.join(format!("/proc/{pid}"))) {
                std::fs::create_dir_all(&directory).unwrap();
                std::fs::write(directory.join("stat"), stat(state, StatFlags::PF_KTHREAD.bits())).unwrap();
            }
        };
        let mut threads = Threads::default();
        let mut busy = || threads.read(&root, 200, Uptime(0)).unwrap().busy;
        set(0..200, 'I');
        assert_eq!(busy(), 0);
        set(77..78, 'D');
        assert_eq!((0..MOST_TURNS).map(|_| busy()).last(), Some(1));
        set(77..78, 'I');
        assert_eq!(busy(), 0);
        set(0..100, 'R');
        assert_eq!(busy(), 100);
    }
}
