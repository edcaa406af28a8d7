//! A real Chromium, with no network.

use std::path::Path;

use headwatch_lab::sh;

/// Returns what it prints.
pub fn open(page: &Path, flags: &str) -> String {
    let (page, profile) = (page.canonicalize().unwrap(), tempfile::tempdir().unwrap());
    sh(&format!(
        "timeout 120 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir={:?} \
         $([ $(id -u) != 0 ] || echo --no-sandbox) {flags} file://{page:?}",
        profile.path()
    ))
}
