//! A tracefs instance of headwatch's own. Nothing outside its directory is ever written.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::mount::{MsFlags, mount};

use crate::{Error, Result, Root};

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const NAME: &str = "instances/headwatch";
const BUFFERS_KIB: usize = 4096;

pub struct Instance {
    /// One for each CPU, with the name of its directory.
    pipes: Vec<(String, File)>,
    /// When this is closed, even by SIGKILL, the kernel stops tracing and frees the buffers.
    _free_buffer: File,
    /// Last, since it cannot be removed while a file in it is open.
    directory: Directory,
}

struct Directory(Root);

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0.0);
    }
}

fn tracefs(root: &Root) -> Option<PathBuf> {
    MOUNT_POINTS.into_iter().map(|point| root.join(point)).find(|point| point.join("instances").is_dir())
}

/// Removes what a daemon that was killed has left.
pub fn remove_leftover(root: &Root) {
    let _ = tracefs(root).map(|tracefs| fs::remove_dir(tracefs.join(NAME)));
}

impl Instance {
    /// It begins with tracing off.
    pub fn create(root: &Root) -> Result<Self> {
        if !nix::unistd::geteuid().is_root() {
            return Err(Error::Absent("only root may trace".into()));
        }
        if root.is_real() && tracefs(root).is_none() {
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
            let _ = mount(Some("tracefs"), MOUNT_POINTS[0], Some("tracefs"), flags, None::<&str>);
        }
        let path =
            tracefs(root).ok_or(Error::Absent(format!("no tracefs at {}", MOUNT_POINTS[0])))?.join(NAME);
        remove_leftover(root);
        fs::create_dir(&path).map_err(|error| refusal(&path, error))?;
        let directory = Directory(Root(path));
        let set = |file: &str, value: &str| write(&directory.0, file, value);
        set("tracing_on", "0")?;
        set("options/disable_on_free", "1")?;
        let free_buffer = directory.0.join("free_buffer");
        let free_buffer =
            File::options().write(true).open(&free_buffer).map_err(|error| refusal(&free_buffer, error))?;
        // Otherwise the kernel does extra work at every switch between tasks.
        let _ = set("options/record-cmd", "0");
        let cpus: Vec<String> = directory.0.list("per_cpu").map_err(|_| locked_down())?.collect();
        set("buffer_size_kb", &(BUFFERS_KIB / cpus.len().max(1)).clamp(64, 1024).to_string())?;
        let pipes = cpus.into_iter().map(|cpu| {
            let path = directory.0.join(format!("per_cpu/{cpu}/trace_pipe_raw"));
            let pipe = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(&path);
            Ok((cpu, pipe.map_err(|error| refusal(&path, error))?))
        });
        Ok(Self { pipes: pipes.collect::<Result<_>>()?, _free_buffer: free_buffer, directory })
    }

    pub fn read(&self, file: &str) -> Result<String> {
        self.directory.0.read(file)
    }

    pub fn switch(&self, file: &str, on: bool) -> Result<()> {
        write(&self.directory.0, file, if on { "1" } else { "0" })
    }

    /// Hands over the pages that are waiting, but no more than a buffer holds, however fast they come.
    pub fn drain(&mut self, page: &mut [u8], mut each: impl FnMut(&[u8])) {
        for (_, pipe) in &mut self.pipes {
            for _ in 0..=(1 << 20) / page.len() {
                // An empty buffer and a CPU that is offline both give an error.
                let Ok(length @ 1..) = pipe.read(page) else { break };
                each(&page[..length]);
            }
        }
    }

    /// The events that were overwritten before they could be read, since the instance was made.
    pub fn overrun(&self) -> u64 {
        let of_cpu = |cpu: &str| {
            let stats = self.read(&format!("per_cpu/{cpu}/stats")).ok()?;
            stats.lines().find_map(|line| line.strip_prefix("overrun: ")?.parse::<u64>().ok())
        };
        self.pipes.iter().filter_map(|(cpu, _)| of_cpu(cpu)).sum()
    }
}

fn write(directory: &Root, file: &str, value: &str) -> Result<()> {
    let path = directory.join(file);
    fs::write(&path, value).map_err(|error| refusal(&path, error))
}

fn locked_down() -> Error {
    Error::Absent("the kernel refuses tracing, as it does in lockdown".into())
}

/// A kernel or a sandbox that forbids tracing is somebody's choice, and no fault.
fn refusal(path: &std::path::Path, error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::NotFound => {
            Error::Absent(format!("tracing is not allowed here: {}: {error}", path.display()))
        }
        _ => Error::at(path, error),
    }
}
