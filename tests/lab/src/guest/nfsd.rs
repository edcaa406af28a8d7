//! The guest's real NFS server, measured without headwatch's help.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;
use std::sync::Once;
use std::time::Instant;

use headwatch_lab::{Process, sh, sleep, wait_until};
use netlink_packet_core::{NLM_F_ACK, NLM_F_REQUEST, NlasIterator};

use super::write;

pub const MOUNTD_PORT: u16 = 20048;

/// Stops the server if it runs, and starts it as new with `threads`.
pub fn start(threads: u32) {
    // Linux 5.10 also has NFSv2, which would need rpcbind.
    start_versions(threads, if sh("uname -r").starts_with("5.") { "-2 -3" } else { "-3" });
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
    if fs::exists("/proc/fs/nfsd/max_connections").unwrap() {
        write("/proc/fs/nfsd/max_connections", 0);
    } else {
        write("/proc/fs/nfsd/nfsv4gracetime", 10);
    }
    write("/proc/fs/nfsd/versions", versions);
    write("/proc/fs/nfsd/portlist", "tcp 2049");
    write("/proc/fs/nfsd/threads", threads);
    end_grace();
    sh("dmesg --clear");
}

fn end_grace() {
    match fs::write("/proc/fs/nfsd/v4_end_grace", "Y\n") {
        // Linux 7 refuses, so it has to run out.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            wait_until("the grace period to end", 120, || sh("cat /proc/fs/nfsd/v4_end_grace") == "Y");
        }
        written => written.unwrap(),
    }
}

/// From Linux 7.0, the pool then grows and shrinks by itself. Only netlink can ask for that.
pub fn make_dynamic(least: u32, most: u32) {
    const FAMILIES: u16 = 16;
    let (get_family, family_id, family_name) = (3, 1, 2);
    let (threads_set, server_threads, server_min_threads) = (2, 1, 5);
    let socket = netlink_sys::Socket::new(netlink_sys::protocols::NETLINK_GENERIC).unwrap();
    let call = |family: u16, flags: u16, command: u8, attributes: &[(u16, &[u8])]| {
        let mut body = vec![command, 1, 0, 0];
        for (kind, value) in attributes {
            body.extend([&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), *value].concat());
            body.resize(body.len().next_multiple_of(4), 0);
        }
        let length = (16 + body.len() as u32).to_ne_bytes();
        socket
            .send(&[&length[..], &family.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat(), 0)
            .unwrap();
        socket.recv_from_full().unwrap().0.split_off(16)
    };
    let answer = call(FAMILIES, NLM_F_REQUEST, get_family, &[(family_name, b"nfsd\0")]);
    let id = NlasIterator::new(&answer[4..]).flatten().find(|it| it.kind() == family_id).unwrap();
    let counts = [(server_threads, &most.to_ne_bytes()[..]), (server_min_threads, &least.to_ne_bytes()[..])];
    let nfsd = u16::from_ne_bytes(id.value().try_into().unwrap());
    assert_eq!(call(nfsd, NLM_F_REQUEST | NLM_F_ACK, threads_set, &counts)[..4], [0; 4]);
}

/// The setting, which with dynamic threads is the most that may run.
pub fn most_threads() -> u64 {
    sh("cat /proc/fs/nfsd/pool_threads").parse().unwrap()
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

/// 0 where it is not set, and on Linux 7, which has no such file.
pub fn max_connections() -> u64 {
    fs::read_to_string("/proc/fs/nfsd/max_connections").map_or(0, |text| text.trim().parse().unwrap())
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
