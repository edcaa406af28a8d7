//! What people and their programs do to an export, as culprits and as victims.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::fleet::{BLOCK, Load};

/// Someone who saves a small file two or three times a second, as an editor does.
pub struct Editor {
    _load: Load,
    saves: Arc<Mutex<Vec<Duration>>>,
}

impl Editor {
    pub fn at_work_in(directory: String) -> Self {
        let (mut load, saves) = (Load::default(), Arc::<Mutex<Vec<_>>>::default());
        let times = saves.clone();
        load.repeat_apart(Duration::from_millis(400), move || {
            move || {
                let (start, draft) = (Instant::now(), format!("{directory}/draft"));
                File::create(&draft).and_then(|mut file| file.write_all(&BLOCK)).unwrap();
                fs::rename(&draft, format!("{directory}/notes")).unwrap();
                times.lock().unwrap().push(start.elapsed());
            }
        });
        Self { _load: load, saves }
    }

    /// The median of the last five.
    pub fn save_takes(&self) -> Duration {
        let mut last: Vec<Duration> = self.saves.lock().unwrap().iter().rev().take(5).copied().collect();
        last.sort();
        last[last.len() / 2]
    }
}

/// Moves nearly all of the bytes, out of the server's cache.
pub fn cached_reader(file: String) -> Load {
    let mut load = Load::default();
    load.repeat_apart(Duration::from_millis(15), move || direct_read(&file, 32 << 10));
    load
}

/// Each read makes exactly one request to the disk. `local` is the same file's path on the server.
pub fn uncached_reader(file: String, local: String) -> Load {
    let mut load = Load::default();
    load.repeat_apart(Duration::from_millis(100), move || {
        let (mut read, local) = (direct_read(&file, BLOCK.len()), File::open(local).unwrap());
        move || {
            posix_fadvise(&local, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
            read();
        }
    });
    load
}

/// Past the client's cache.
fn direct_read(path: &str, bytes: usize) -> impl FnMut() + use<> {
    #[repr(align(4096))]
    struct Aligned([u8; 32 << 10]);
    let file = File::options().read(true).custom_flags(nix::libc::O_DIRECT).open(path).unwrap();
    let mut buffer = Box::new(Aligned([0; _]));
    move || file.read_exact_at(&mut buffer.0[..bytes], 0).unwrap()
}

/// One for each of `files`. Those that pause are spread evenly over the pause.
pub fn sync_writers(files: impl ExactSizeIterator<Item = String>, pause: Duration) -> Load {
    let (mut load, count) = (Load::default(), files.len() as u32);
    for (index, path) in (0..).zip(files) {
        let is_local = !path.starts_with("/proc/");
        let prepare = move || {
            std::thread::sleep(pause * index / count);
            let mut options = File::options();
            let file = options.write(true).create(true).custom_flags(nix::libc::O_SYNC).open(path).unwrap();
            move || file.write_all_at(&BLOCK, 0).unwrap()
        };
        // A local program's files stay where /proc shows them.
        if is_local { load.repeat(pause, prepare) } else { load.repeat_apart(pause, prepare) }
    }
    load
}

pub fn create_and_remove(files: impl Iterator<Item = String>) -> Load {
    let mut load = Load::default();
    for path in files {
        load.repeat_apart(Duration::ZERO, move || {
            move || File::create(&path).map(drop).and_then(|()| fs::remove_file(&path)).unwrap()
        });
    }
    load
}

/// Names that do not exist, so that no cache has the answer.
pub fn look_up_names(directory: String) -> Load {
    let (mut load, mut names) =
        (Load::default(), (0..).map(move |number| format!("{directory}/no-{number}")));
    load.repeat_apart(Duration::from_millis(100), move || {
        move || assert!(!fs::exists(names.next().unwrap()).unwrap())
    });
    load
}
