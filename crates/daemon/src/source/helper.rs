//! A child process for the calls that can block unkillably.
//!
//! A thread stuck in such a call keeps its whole process alive, locks and sockets included, and
//! the daemon could never be restarted. A stuck child holds only its own pipes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use headwatch_host::nfsd::controls;
use headwatch_host::{Error, Result, Root, storage};
use headwatch_model::Uptime;
use headwatch_model::change::Change;
use headwatch_model::tick::{Limits, Pools};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::runtime_dir::RuntimeDir;

/// Each helper holds one of this many locks for life, so restarts cannot pile up stuck ones.
const MOST_HELPERS: u32 = 4;

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Answered with [`Controls`].
    Controls,
    /// Answered with `Written`.
    Apply { change: Change, not_after: Uptime },
    /// Answered with a `Result` of `Filesystem`s.
    Filesystems { slurm_state: Option<String> },
}

pub type Controls = (Result<Limits>, Result<Pools>);

/// A raise may be waiting for the child, and to build the parser of all commands would be most of its start.
pub fn root_if_this_is_one() -> Option<Root> {
    let [_, command, _, root] = Vec::from_iter(std::env::args_os()).try_into().ok()?;
    (command == "helper").then(|| Root(root.into()))
}

/// The child's side. It ends when the daemon's end of the pipe closes.
///
/// The daemon keeps this function in memory, but not `main`. So it is not inlined there, and does not return.
#[inline(never)]
pub fn serve(root: &Root) -> ! {
    let _ = nix::sys::prctl::set_name(c"headwatch-help");
    std::process::exit(answer_calls(root).is_err().into())
}

fn answer_calls(root: &Root) -> io::Result<()> {
    for line in io::stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Call::Controls => serde_json::to_string(&(controls::limits(root), controls::pools(root))),
            Call::Apply { change, not_after } => {
                serde_json::to_string(&controls::apply(root, &change, not_after))
            }
            Call::Filesystems { slurm_state } => {
                serde_json::to_string(&storage::filesystems(root, slurm_state.as_deref()))
            }
        };
        writeln!(io::stdout(), "{}", answer?)?;
    }
    Ok(())
}

pub struct Helpers {
    pub nfsd: Helper,
    pub statfs: Helper,
}

impl Helpers {
    /// Each starts when it is first called.
    pub fn new(root: &Root) -> Self {
        let [nfsd, statfs] =
            ["nfsd", "statfs"].map(|name| Helper { name, root: root.clone(), running: None });
        Self { nfsd, statfs }
    }

    /// Call before any thread starts or any file is opened. A copy of this process shares its memory,
    /// where a new one would take a megabyte, and is ready at once.
    #[allow(unsafe_code)]
    pub fn forked(root: &Root) -> Self {
        let mut helpers = Self::new(root);
        let each: [fn(&mut Self) -> &mut Helper; 2] = [|both| &mut both.nfsd, |both| &mut both.statfs];
        for helper in each {
            let Ok((ours, its)) = helper(&mut helpers).pipes() else { continue };
            // SAFETY: there is no other thread yet, so the child may do whatever this process could.
            match unsafe { fork() } {
                Ok(ForkResult::Parent { child }) => helper(&mut helpers).running = Some((child, ours)),
                Ok(ForkResult::Child) => {
                    drop((helpers, ours));
                    its.adopt(root).unwrap_or_else(|_| std::process::exit(1));
                    serve(root)
                }
                Err(_) => {}
            }
        }
        helpers
    }
}

struct DaemonsEnds {
    calls: PipeWriter,
    answers: BufReader<PipeReader>,
}

/// A child's standard streams. To have the lock as standard error also keeps it off the daemon's log.
struct ChildsEnds {
    calls: PipeReader,
    answers: PipeWriter,
    lock: File,
}

impl ChildsEnds {
    fn adopt(self, root: &Root) -> io::Result<()> {
        dup2_stdin(self.calls)?;
        dup2_stdout(self.answers)?;
        dup2_stderr(self.lock)?;
        std::env::set_current_dir(working_directory(root))
    }
}

fn working_directory(root: &Root) -> &'static str {
    if root.is_real() { "/" } else { "." }
}

pub struct Helper {
    name: &'static str,
    root: Root,
    running: Option<(Pid, DaemonsEnds)>,
}

impl Helper {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Blocks for as long as the child does.
    pub fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        self.exchange(call).map_err(|error| {
            if let Some((child, _)) = self.running.take() {
                let _ = kill(child, Signal::SIGKILL).and_then(|()| waitpid(child, None));
            }
            Error::at("helper process", error)
        })
    }

    fn exchange<T: DeserializeOwned>(&mut self, call: &Call) -> io::Result<T> {
        let running = self.running.take().map_or_else(|| self.start(), Ok)?;
        let (_, ends) = self.running.insert(running);
        ends.calls.write_all(format!("{}\n", serde_json::to_string(call)?).as_bytes())?;
        let mut line = String::new();
        ends.answers.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    fn start(&self) -> io::Result<(Pid, DaemonsEnds)> {
        let (ours, its) = self.pipes()?;
        // This path still works after an upgrade has replaced the file.
        let child =
            (Command::new("/proc/self/exe").arg0("headwatch").args(["helper", "--root"]).arg(&self.root.0))
                .current_dir(working_directory(&self.root))
                .stdin(its.calls)
                .stdout(its.answers)
                .stderr(its.lock)
                .spawn()?;
        Ok((Pid::from_raw(child.id() as i32), ours))
    }

    fn pipes(&self) -> io::Result<(DaemonsEnds, ChildsEnds)> {
        let directory = RuntimeDir::own(&self.root);
        let lock =
            (0..MOST_HELPERS).find_map(|slot| directory.lock(&format!("{}-{slot}", self.name)).transpose());
        let lock = lock.ok_or_else(|| io::Error::other("earlier ones are still stuck in the kernel"))??;
        let (calls, answers) = (io::pipe()?, io::pipe()?);
        Ok((
            DaemonsEnds { calls: calls.1, answers: BufReader::new(answers.0) },
            ChildsEnds { calls: calls.0, answers: answers.1, lock },
        ))
    }
}
