//! The guest's real NFS server, measured without headwatch's help.

use std::fs;
use std::process::Command;
use std::sync::Once;
use std::time::Instant;

use headwatch_lab::{Process, sh, sleep, wait_until};

use super::write;

pub const MOUNTD_PORT: u16 = 20048;

/// Stops the server if it runs, and starts it as new with `threads`.
pub fn start(threads: u32) {
    start_versions(threads, "-3");
}

/// Returns the daemons that NFSv3 needs.
pub fn start_with_v3(threads: u32) -> [Process; 2] {
    let rpcbind = Process::start(Command::new("rpcbind").arg("-f"));
    wait_until("rpcbind", 30, || std::net::TcpStream::connect("127.0.0.1:111").is_ok());
    start_versions(threads, "+3");
    [
        Process::start(Command::new("rpc.mountd").args(["--foreground", "--port", &MOUNTD_PORT.to_string()])),
        rpcbind,
    ]
}

fn start_versions(threads: u32, versions: &str) {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        // The kernel would run nfsdcltrack for every client, which is very slow under emulation.
        sh("mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
            rm -f /sbin/nfsdcltrack
            mkdir -p /export /var/lib/nfs/v4recovery
            mount -t tmpfs export /export
            mount -t tmpfs recovery /var/lib/nfs/v4recovery
            exportfs -o rw,insecure,no_root_squash,no_subtree_check,fsid=0 '*:/export'
            rpc.mountd -N 3 >/dev/null 2>&1");
    });
    stop();
    write("/proc/fs/nfsd/max_connections", 0);
    write("/proc/fs/nfsd/versions", versions);
    write("/proc/fs/nfsd/portlist", "tcp 2049");
    write("/proc/fs/nfsd/threads", threads);
    end_grace();
    sh("dmesg --clear");
}

fn end_grace() {
    write("/proc/fs/nfsd/v4_end_grace", "Y");
}

pub fn stop() {
    // 6.12 refuses this for a server that is not running.
    if threads() > 0 {
        write("/proc/fs/nfsd/threads", 0);
    }
}

fn counter(label: &str, field: usize) -> u64 {
    let text = fs::read_to_string("/proc/net/rpc/nfsd").unwrap();
    let line = text.lines().find(|line| line.split(' ').next() == Some(label)).unwrap();
    line.split(' ').nth(field).unwrap().parse().unwrap()
}

pub fn threads() -> u64 {
    counter("th", 1)
}

pub fn accepts() -> u64 {
    counter("net", 4)
}

pub fn max_connections() -> u64 {
    fs::read_to_string("/proc/fs/nfsd/max_connections").unwrap().trim().parse().unwrap()
}

/// Since the server was started.
pub fn complaints() -> usize {
    sh("dmesg").matches("too many open connections").count()
}

pub fn requests_per_second(seconds: u64) -> f64 {
    let (start, before) = (Instant::now(), counter("rpc", 1));
    sleep(seconds);
    (counter("rpc", 1) - before) as f64 / start.elapsed().as_secs_f64()
}

#[track_caller]
pub fn wait_until_reconnects_stop() {
    wait_until("reconnects to stop", 90, || {
        let before = accepts();
        sleep(5);
        accepts() == before
    });
}
