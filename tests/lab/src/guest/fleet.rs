//! Hundreds of real NFS clients in one guest. Each mount has a host name and an address of its
//! own, so the server sees a separate NFSv4 client with its own connection.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use headwatch_lab::{sh, wait_until};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use socket2::{Domain, Socket, Type};

use super::nfsd::MOUNTD_PORT;

pub const BLOCK: [u8; 4096] = [7; 4096];

/// Threads that repeat some work until they are dropped.
#[derive(Default)]
pub struct Load {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn repeat<Work: FnMut()>(
        &mut self,
        pause: Duration,
        prepare: impl FnOnce() -> Work + Send + 'static,
    ) {
        let stop = self.stop.clone();
        let body = move || {
            let mut work = prepare();
            while !stop.load(SeqCst) {
                work();
                thread::park_timeout(pause);
            }
        };
        self.threads.push(thread::Builder::new().stack_size(128 << 10).spawn(body).unwrap());
    }

    /// With a table of files of its own. That is copied before this returns, since a copy of a later
    /// command's pipe would keep it open for ever.
    pub fn repeat_apart<Work: FnMut()>(
        &mut self,
        pause: Duration,
        prepare: impl FnOnce() -> Work + Send + 'static,
    ) {
        let (copied, wait) = std::sync::mpsc::channel();
        self.repeat(pause, move || {
            keep_files_to_this_thread();
            copied.send(()).unwrap();
            prepare()
        });
        wait.recv().unwrap();
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        // After a failure the server may be gone, and these threads with it.
        for worker in self.threads.drain(..).filter(|_| !thread::panicking()) {
            worker.thread().unpark();
            worker.join().unwrap();
        }
    }
}

#[derive(Default)]
pub struct Fleet {
    idling: Load,
    is_v3: bool,
    mounts: Arc<Mutex<BTreeMap<Ipv4Addr, Arc<File>>>>,
}

pub fn address(client: u32) -> Ipv4Addr {
    Ipv4Addr::new(127, 1, (client / 250) as u8, (client % 250 + 1) as u8)
}

/// From an address of its own. It sends nothing, so nfsd closes it after some six minutes.
pub fn plain_connection(client: u32) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((address(client), 0)).into()).unwrap();
    socket.connect(&SocketAddr::from((Ipv4Addr::LOCALHOST, 2049)).into()).unwrap();
    socket.into()
}

impl Fleet {
    /// Clients that ask something only twice a minute, which leaves an emulated CPU to others.
    pub fn quiet(clients: u32, path: &'static str) -> Self {
        let mut fleet = Self::default();
        fleet.grow_quietly(clients, Duration::ZERO, path);
        fleet
    }

    /// Adds a quiet client every `gap`, until there are `clients`. Mounts get dearer as the fleet grows,
    /// so only a few are under way at a time.
    pub fn grow_quietly(&mut self, clients: u32, gap: Duration, path: &'static str) {
        add_addresses(clients);
        let (first, start) = (self.mounted(), Instant::now());
        for client in first..clients {
            thread::sleep((gap * (client - first)).saturating_sub(start.elapsed()));
            self.add_quiet(client..client + 1, path);
            while self.mounted() + 4 < client {
                thread::sleep(Duration::from_millis(20));
            }
            if (client + 1) % 500 == 0 {
                println!("{} of {clients} clients have mounted", client + 1);
            }
        }
        self.wait_for(clients);
    }

    /// Quiet clients. NFSv3 knows an export by its whole path.
    pub fn over_v3(clients: u32, path: &'static str) -> Self {
        let mut fleet = Self { is_v3: true, ..Self::default() };
        fleet.add_quiet(0..clients, path);
        fleet.wait_for(clients);
        fleet
    }

    /// A path of the export, as that client sees it.
    pub fn path(&self, client: u32, name: &str) -> String {
        format!("/proc/self/fd/{}/{name}", self.mounts.lock().unwrap()[&address(client)].as_raw_fd())
    }

    /// Does not wait for them to mount.
    pub fn add_quiet(&mut self, clients: Range<u32>, path: &'static str) {
        add_addresses(clients.end);
        clients.for_each(|client| self.add(client, path, Duration::from_secs(30)));
    }

    pub fn mounted(&self) -> u32 {
        self.mounts.lock().unwrap().len() as u32
    }

    /// Mounts the export at `path`, `per_second` clients a second, and waits for them all.
    pub fn mount(clients: u32, per_second: u32, path: &'static str) -> Self {
        let fleet = Self::arriving(clients, per_second, path, |_| {});
        fleet.wait_for(clients);
        fleet
    }

    /// Clients that ask something every 3 s. Returns once the last has begun to mount.
    /// `progress` is told of each.
    pub fn arriving(
        clients: u32,
        per_second: u32,
        path: &'static str,
        mut progress: impl FnMut(u32),
    ) -> Self {
        add_addresses(clients);
        let (mut fleet, start) = (Self::default(), Instant::now());
        for client in 0..clients {
            thread::sleep((Duration::from_secs(client.into()) / per_second).saturating_sub(start.elapsed()));
            fleet.add(client, path, Duration::from_secs(3));
            progress(client + 1);
        }
        fleet
    }

    fn add(&mut self, client: u32, path: &'static str, pause: Duration) {
        let (mounts, is_v3) = (self.mounts.clone(), self.is_v3);
        self.idling.repeat(pause, move || {
            let root = Arc::new(mount_as(address(client), path, is_v3));
            mounts.lock().unwrap().insert(address(client), root.clone());
            move || ask(&root)
        });
    }

    #[track_caller]
    pub fn wait_for(&self, clients: u32) {
        wait_until("every client to mount", 300, || self.mounted() == clients);
    }

    fn roots(&self) -> Vec<Arc<File>> {
        self.mounts.lock().unwrap().values().cloned().collect()
    }

    /// Synchronous writers, dealt out over the clients from the first on. A failed write is a panic.
    pub fn write(&self, writers: usize, pause: Duration) -> Load {
        self.open_files(writers, pause, |file| file.write_all_at(&BLOCK, 0).unwrap())
    }

    /// Writers that go on whatever the server answers.
    pub fn write_regardless(&self, writers: usize, pause: Duration) -> Load {
        self.open_files(writers, pause, |file| drop(file.write_all_at(&BLOCK, 0)))
    }

    fn open_files(&self, writers: usize, pause: Duration, work: fn(&File)) -> Load {
        let mut load = Load::default();
        let opened = Arc::new(Barrier::new(writers + 1));
        for path in self.files(writers) {
            let opened = opened.clone();
            load.repeat(pause, move || {
                let file = open_for_sync_writes(&path);
                opened.wait();
                let file = file.unwrap();
                move || work(&file)
            });
        }
        opened.wait();
        load
    }

    fn files(&self, count: usize) -> Vec<String> {
        let roots = self.roots().into_iter().cycle().take(count);
        roots
            .enumerate()
            .map(|(index, root)| format!("/proc/self/fd/{}/file{index}", root.as_raw_fd()))
            .collect()
    }

    /// Each writer opens its file, writes for `burst`, and closes it. All rest, and begin again together.
    pub fn write_in_bursts(&self, writers: usize, burst: Duration, rest: Duration) -> Load {
        let (mut load, began) = (Load::default(), Instant::now());
        for path in self.files(writers) {
            load.repeat(Duration::ZERO, move || {
                move || {
                    let cycles = began.elapsed().div_duration_f64(burst + rest) as u32;
                    let start = began + (burst + rest) * cycles;
                    let file = open_for_sync_writes(&path).unwrap();
                    while start.elapsed() < burst {
                        file.write_all_at(&BLOCK, 0).unwrap();
                    }
                    drop(file);
                    thread::sleep((burst + rest).saturating_sub(start.elapsed()));
                }
            });
        }
        load
    }

    /// Every client makes subdirectories in one directory, whose lock lets one through at a time.
    pub fn crowd_one_directory(&self) -> Load {
        let mut load = Load::default();
        for (client, root) in self.roots().into_iter().enumerate() {
            let mut names = (0..).map(move |n| format!("/proc/self/fd/{}/{client}-{n}", root.as_raw_fd()));
            load.repeat(Duration::ZERO, move || move || fs::create_dir(names.next().unwrap()).unwrap());
        }
        load
    }

    /// Requests that need only CPU, as fast as they are answered.
    pub fn hammer(&self, askers: usize) -> Load {
        let mut load = Load::default();
        for root in self.roots().into_iter().cycle().take(askers) {
            load.repeat(Duration::ZERO, move || move || ask(&root));
        }
        load
    }
}

/// Otherwise every child of this process would flush its NFS files as it starts, and wait for that.
fn keep_files_to_this_thread() {
    unshare(CloneFlags::CLONE_FILES).unwrap();
}

fn open_for_sync_writes(path: &str) -> std::io::Result<File> {
    keep_files_to_this_thread();
    File::options().write(true).create(true).truncate(false).custom_flags(nix::libc::O_SYNC).open(path)
}

/// A request that no client cache can answer.
fn ask(root: &File) {
    let _ = nix::sys::statvfs::fstatvfs(root);
}

/// As a /32 on `lo`, a server address is also the source address of whoever connects to it.
pub fn add_addresses(clients: u32) {
    static ADDED: AtomicU32 = AtomicU32::new(0);
    let new = ADDED.fetch_max(clients, SeqCst)..clients;
    let commands: Vec<String> =
        new.map(|client| format!("address add {}/32 dev lo\n", address(client))).collect();
    if !commands.is_empty() {
        fs::write("/run/addresses", commands.concat()).unwrap();
        sh("ip -batch /run/addresses");
    }
}

/// The mount is detached at once and lives as long as the file, so the mount table stays that of
/// a real head node.
fn mount_as(address: Ipv4Addr, path: &str, is_v3: bool) -> File {
    unshare(CloneFlags::CLONE_NEWUTS).unwrap();
    nix::unistd::sethostname(format!("node-{address}")).unwrap();
    let point = format!("/run/clients/{address}");
    fs::create_dir_all(&point).unwrap();
    let (kind, options) = match is_v3 {
        true => ("nfs", format!("vers=3,nolock,port=2049,mountport={MOUNTD_PORT},mountproto=tcp")),
        false => ("nfs4", format!("vers=4.2,clientaddr={address}")),
    };
    let options = format!("{options},hard,noresvport,addr={address}");
    let source = format!("{address}:{path}");
    // In a storm, a mount can be evicted halfway.
    wait_until("a mount", 300, || {
        mount(Some(source.as_str()), point.as_str(), Some(kind), MsFlags::empty(), Some(options.as_str()))
            .is_ok()
    });
    let root = File::open(&point).unwrap();
    umount2(point.as_str(), MntFlags::MNT_DETACH).unwrap();
    root
}
