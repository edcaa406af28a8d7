//! The morning after: the report in a real browser, and `persist`.

use std::fs;

use headwatch_lab::{assert_says, sh};

use super::Scenario;
use crate::host::{binary, repository};

pub const ON_HOST: &[Scenario] = &[("report_in_a_browser", report_in_a_browser)];
pub const IN_GUEST: &[Scenario] = &[];

pub fn report_in_a_browser() {
    let (binary, out) = (binary(), repository().join("target/lab/report"));
    let page = sh(&format!(
        "rm -rf {out:?}; mkdir -p {out:?}; {binary:?} report -o {out:?}/report.html tests/recordings/v1; cd {out:?}
         browse() {{
             timeout 120 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile \
                 $([ $(id -u) != 0 ] || echo --no-sandbox) \"$@\" file://$PWD/report.html
         }}
         browse --window-size=1100,2200 --screenshot=report.png; browse --dump-dom; rm -rf profile"
    ));
    assert_says(
        &page,
        &[
            "<h1>nfsd is at its limit",
            "<svg",
            "class=\"mark\"",
            "The lasting fix</h2><ul><li>To make it permanent",
        ],
    );
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href="));
    assert!(fs::metadata(out.join("report.png")).unwrap().len() > 20_000);
}
