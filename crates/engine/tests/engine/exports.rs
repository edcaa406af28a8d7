//! Each way in which an export can fail, beside an administrator's deliberate change.

use headwatch_model::Kind;
use headwatch_model::Severity::{Critical, Warning};
use headwatch_model::Tick;
use headwatch_model::tick::{Export, Filesystem};

use crate::detectors::{check, second, showing};
use crate::head::{Head, edit, export, failed, used, value};

/// /home is in good order for 20 s, and is then changed.
fn changed(tick: &mut Tick, change: fn(&mut Export)) {
    let mut home = export("/home");
    if second(tick) > 20 {
        change(&mut home);
    }
    tick.exports = value(tick, [home, export("/opt")].into());
}

fn with_refusals(tick: &mut Tick, change: fn(&mut Export)) {
    changed(tick, change);
    let refused = 30 * second(tick).saturating_sub(20);
    edit(&mut tick.nfsd, |nfsd| nfsd.refused = refused);
}

fn blind(tick: &mut Tick) {
    tick.exports = failed();
}

#[test]
fn withdrawn() {
    let retired = showing(|tick| changed(tick, |home| (home.clients, home.configured) = Default::default()));
    let never_used = showing(|tick| {
        tick.exports = value(
            tick,
            [Export { clients: String::new(), in_use: false, ..export("/home") }, export("/opt")].into(),
        )
    });
    let fires = showing(|tick| changed(tick, |home| home.clients.clear()));
    check(
        Kind::NFS_EXPORT_FAILED,
        (Warning, "no longer exports /home,"),
        fires,
        &[retired, never_used],
        blind,
    );
}

#[test]
fn read_only() {
    let meant = showing(|tick| changed(tick, |home| (home.read_only, home.writable) = (true, false)));
    let fires = showing(|tick| changed(tick, |home| home.read_only = true));
    check(Kind::NFS_EXPORT_FAILED, (Warning, "/home is mounted ro"), fires, &[meant], blind);
}

#[test]
fn refusing() {
    let harmless = showing(|tick| changed(tick, |home| home.clients = "10.0.0.0/8".into()));
    let deleted_files = showing(|tick| with_refusals(tick, |_| {}));
    let fires = showing(|tick| with_refusals(tick, |home| home.clients = "login".into()));
    check(
        Kind::NFS_EXPORT_FAILED,
        (Warning, "is now exported to login"),
        fires,
        &[harmless, deleted_files],
        blind,
    );
}

#[test]
fn unmounted() {
    let unused = showing(|tick| changed(tick, |home| home.mount_point = "/".into()));
    let fires = showing(|tick| with_refusals(tick, |home| home.mount_point = "/".into()));
    check(Kind::NFS_EXPORT_FAILED, (Warning, "was on /home, and is now on /"), fires, &[unused], blind);
}

#[test]
fn shut_down() {
    fn dead(tick: &mut Tick, mount_point: &str) {
        changed(tick, |_| {});
        tick.filesystems = value(tick, vec![Filesystem { shut_down: true, ..used(mount_point, 10.0) }]);
    }
    let (fires, unexported) = (showing(|tick| dead(tick, "/home")), showing(|tick| dead(tick, "/scratch")));
    check(Kind::NFS_EXPORT_FAILED, (Critical, "/home has shut down"), fires, &[unexported], |tick| {
        tick.filesystems = failed()
    });
}

#[test]
fn it_resolves_when_the_export_returns_and_a_stopped_server_has_a_finding_of_its_own() {
    let mut head = Head::new(8);
    let withdraw = |tick: &mut Tick| changed(tick, |home| home.clients.clear());
    head.run_with(35, withdraw).assert_finds(Kind::NFS_EXPORT_FAILED, Warning, "exportfs -ra");
    assert_eq!(head.run_with(20, |tick| changed(tick, |_| {})).report.findings, []);
    head.restart_nfsd(0);
    assert_eq!(head.run_with(60, withdraw).finding(Kind::NFS_EXPORT_FAILED), None);
}
