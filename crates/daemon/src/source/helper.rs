//! A child process for the calls that can block unkillably.
//!
//! A thread stuck in such a call keeps its whole process alive, locks and sockets included, and
//! the daemon could never be restarted. A stuck child holds only its own pipes.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use headwatch_host::nfsd::controls;
use headwatch_host::{Error, Result, Root, storage};
use headwatch_model::Uptime;
use headwatch_model::change::Change;
use headwatch_model::tick::{Limits, Pools};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Exit;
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
pub fn serve(root: &Root) -> anyhow::Result<Exit> {
    let _ = nix::sys::prctl::set_name(c"headwatch-help");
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
    Ok(Exit::Fine)
}

pub struct Helper {
    name: &'static str,
    root: Root,
    running: Option<(Child, ChildStdin, BufReader<ChildStdout>)>,
}

impl Helper {
    pub fn new(name: &'static str, root: &Root) -> Self {
        Self { name, root: root.clone(), running: None }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Blocks for as long as the child does.
    pub fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        self.exchange(call).map_err(|error| {
            if let Some((mut child, ..)) = self.running.take() {
                let _ = child.kill().and_then(|()| child.wait());
            }
            Error::at("helper process", error)
        })
    }

    fn exchange<T: DeserializeOwned>(&mut self, call: &Call) -> io::Result<T> {
        let running = self.running.take().map_or_else(|| self.start(), Ok)?;
        let (_, input, output) = self.running.insert(running);
        input.write_all(format!("{}\n", serde_json::to_string(call)?).as_bytes())?;
        let mut line = String::new();
        output.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    fn start(&self) -> io::Result<(Child, ChildStdin, BufReader<ChildStdout>)> {
        let directory = RuntimeDir::own(&self.root);
        let lock =
            (0..MOST_HELPERS).find_map(|slot| directory.lock(&format!("{}-{slot}", self.name)).transpose());
        let lock = lock.ok_or_else(|| io::Error::other("earlier ones are still stuck in the kernel"))??;
        // This path still works after an upgrade has replaced the file.
        let mut child =
            (Command::new("/proc/self/exe").arg0("headwatch").args(["helper", "--root"]).arg(&self.root.0))
                .current_dir(if self.root.is_real() { "/" } else { "." })
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                // Handing the lock over as standard error also keeps the child off the daemon's log.
                .stderr(lock)
                .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok((child, input, BufReader::new(output)))
    }
}
