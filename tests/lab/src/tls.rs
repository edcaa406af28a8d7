//! Real TLS in front of a stand-in: socat, with a certificate from an authority of the test's own.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, sh, wait_for};

pub struct Tls {
    pub port: u16,
    _socat: Process,
    dir: TempDir,
}

impl Tls {
    pub fn before(server: SocketAddr, host: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        sh(&format!(
            "cd {:?}
            make='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
            $make -subj /CN=authority -keyout authority.key -out authority.pem
            $make -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE",
            dir.path()
        ));
        let log = dir.path().join("log");
        let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=server.pem,key=server.key";
        let mut socat = Command::new("socat");
        socat.args(["-d", "-d", listen, &format!("TCP:{server}")]).current_dir(&dir);
        let _socat = Process::start(socat.stderr(File::create(&log).unwrap()));
        let port = wait_for("socat to listen", 30, || {
            let said = fs::read_to_string(&log).ok()?;
            said.split_once("listening on AF=2 127.0.0.1:")?.1.split_once('\n')?.0.parse().ok()
        });
        Self { port, _socat, dir }
    }

    /// For SSL_CERT_FILE.
    pub fn authority(&self) -> PathBuf {
        self.dir.path().join("authority.pem")
    }
}
