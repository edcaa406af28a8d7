//! `history`, and the past that `status` shows.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::fake_aws::list;
use headwatch_lab::{assert_says, sh, wait_for, wait_until};
use serde_json::{Value, json};

use crate::machine::{BINARY, Machine, fixture};

const COPY: &str = "run/headwatch/history.json";

/// `None` until the daemon has kept one, and has searched the recordings.
fn history(daemon: &Headwatch, flags: &[&str]) -> Option<Value> {
    let history: Value =
        serde_json::from_str(&daemon.outcome(&[&["history", "--json"], flags].concat()).1).ok()?;
    (history["reading_recordings"] == false).then_some(history)
}

fn kinds(history: &Value) -> Vec<&str> {
    list(&history["incidents"]).iter().map(|incident| incident["kind"].as_str().unwrap()).collect()
}

#[test]
fn incidents_and_the_last_decision_outlast_a_kill_and_a_reboot() {
    let machine = Machine::server();
    let config = "[recorder]\nenabled = false\n[findings]\nresolve_after = '1s'\nkernel_message_hold = '3s'";
    let mut daemon = machine.headwatch(config).started(&[]);
    daemon.wait_samples(1);
    machine.connect(350);
    wait_until("the raise", 30, || daemon.log().contains("Raised"));
    machine.kernel_says("watchdog: BUG: soft lockup - CPU#2 stuck for 23s! [x:1]");
    let has_ended = |history: &Value| history["incidents"][1]["until"].is_string();
    let told = wait_for("the lockup to be over", 60, || history(&daemon, &[]).filter(has_ended));
    assert_eq!(kinds(&told), ["nfsd-connection-limit", "cpu-lockup"]);
    assert_eq!(told["findings"][1]["severity"], "critical");
    assert_eq!(told["incidents"][0]["raises"][0]["helped"], true);
    assert_says(
        daemon.run(&["history", "--since", "yesterday"]),
        &["2 incidents", "PREVENTED", "That helped"],
    );
    assert_says(daemon.run(&["history", "--since", "2999-01-01"]), &["There is no incident since"]);
    assert_eq!(fs::metadata(machine.path(COPY)).unwrap().permissions().mode() & 0o777, 0o644);

    let file = daemon.state_dir.join("history.json");
    wait_until("the file", 30, || fs::read_to_string(machine.path(COPY)).unwrap().contains(&content(&file)));
    daemon.kill();
    sh(&format!("rm -r {:?} {:?}/state.json", machine.path("run"), daemon.state_dir));
    let remembered =
        ["critical cpu-lockup", "prevented nfsd-connection-limit", "Raised nfsd threads from 16"];
    wait_until("status alone to remember", 30, || daemon.outcome(&["status"]).1.contains(remembered[0]));
    daemon.start(&[]);
    let status = wait_for("a sparkline", 30, || {
        Some(daemon.outcome(&["status"]).1).filter(|it| it.contains("▁ peak 0") && it.contains(remembered[0]))
    });
    assert_says(&status, &remembered);
    assert!(status.lines().count() < 24 && status.lines().all(|line| line.chars().count() <= 80), "{status}");
    let whole = daemon.run(&["status", "--json"]);
    assert!(
        !status.contains("absent") && whole.contains("\"absent\"") && !whole.contains("\"top\""),
        "{status}"
    );
    assert_eq!(history(&daemon, &[]).unwrap()["incidents"], told["incidents"]);
}

/// What a stored file holds, as text.
fn content(file: &std::path::Path) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_once("\"content\":").map_or("no content yet".into(), |(_, content)| content.into())
}

#[test]
fn an_upgrade_gets_its_past_from_the_recordings_and_keeps_it_when_they_are_gone() {
    let machine = Machine::server();
    let mut daemon = machine.headwatch("");
    assert_eq!(daemon.outcome(&["history"]).0, 2);
    sh(&format!("cp -r {:?} {:?}", fixture("released/7e31f2e/throttled-disk"), daemon.state_dir));
    let before = history(&daemon, &[]).unwrap();
    assert_eq!(kinds(&before), ["nfsd-storage-bound"]);
    assert_eq!(before["incidents"][0]["raises"][0]["helped"], false);
    assert_says(daemon.outcome(&["replay"]).1, &["Trial failed"]);

    daemon.start(&[]);
    wait_until("the search", 60, || machine.path(COPY).exists() && history(&daemon, &[]).is_some());
    daemon.stop();
    sh(&format!("rm -r {:?} {:?}/recordings", machine.path("run"), daemon.state_dir));
    assert_eq!(history(&daemon, &[]).unwrap()["incidents"], before["incidents"]);
}

#[test]
fn recordings_from_another_head_have_a_history_too_and_explain_says_so() {
    let machine = Machine::laptop();
    let (headwatch, folder) = (machine.headwatch(""), fixture("released/7e31f2e/throttled-disk"));
    let [folder, recordings, empty] =
        [folder.clone(), folder.join("recordings"), machine.path("dev")].map(|it| it.display().to_string());
    assert_eq!(kinds(&history(&headwatch, &[&folder]).unwrap()), ["nfsd-storage-bound"]);
    for (command, path, words) in [
        ("explain", recordings, "Give its folder to `headwatch history`"),
        ("history", empty.clone(), "no recording in"),
        ("history", empty + "/kmsg", "not a headwatch recording"),
    ] {
        let (code, said) = headwatch.outcome(&[command, &path]);
        assert_says(said, &[words]);
        assert_eq!(code, 2);
    }
}

#[test]
fn a_history_that_hangs_holds_up_no_raise_and_is_not_overwritten() {
    let machine = Machine::server();
    let mut daemon = machine.headwatch("");
    let file = daemon.state_dir.join("history.json");
    sh(&format!("mkdir {:?}; mkfifo {file:?}", daemon.state_dir));
    machine.connect(350);
    daemon.start(&[]);
    wait_until("the raise", 30, || !list(&daemon.status().0["recent_incidents"]).is_empty());
    assert_eq!(daemon.wait_for_finding("sink-failing", "warning", 60)["subjects"][0], "history");
    assert!(machine.threads() == 32 && !file.is_file());
    fs::write(&file, fs::read(fixture("state/history-v1.json")).unwrap()).unwrap();
    wait_until("the file to be saved again", 30, || file.is_file());
    assert_says(content(&file), &["nfsd-storage-bound", "nfsd-connection-limit"]);
}

/// By the CPU's time, which a loaded machine does not stretch.
#[test]
fn a_full_store_of_three_weeks_answers_within_a_second() {
    let machine = Machine::laptop();
    let daemon = machine.headwatch("");
    let mut stored: Value =
        serde_json::from_slice(&fs::read(fixture("state/history-v1.json")).unwrap()).unwrap();
    let one = stored["content"]["ended"][0].take();
    let count = (1 << 20) / one[1].as_u64().unwrap() as usize;
    let dated = |index: usize| {
        let ago = jiff::SignedDuration::from_hours(21 * 24) / count as i32 * (count - index) as i32;
        let mut incident = one.clone();
        (incident[0]["since"], incident[0]["until"]) =
            [(); 2].map(|()| json!(jiff::Timestamp::now() - ago)).into();
        incident
    };
    stored["content"]["ended"] = (0..count).map(dated).collect();
    fs::create_dir(&daemon.state_dir).unwrap();
    fs::write(daemon.state_dir.join("history.json"), stored.to_string()).unwrap();
    let said = sh(&format!(
        "TIMEFORMAT='%U %S'; {{ time {BINARY} history --config {:?} --root {:?}; }} 2>&1",
        daemon.config_file(),
        machine.path("")
    ));
    let seconds: f64 = said.lines().last().unwrap().split(' ').map(|it| it.parse::<f64>().unwrap()).sum();
    assert!(said.starts_with(&format!("{count} incidents")) && seconds < 1.0, "{seconds} s");
    assert_eq!(kinds(&history(&daemon, &["--since", "7 days"]).unwrap()).len().abs_diff(count / 3) / 2, 0);
}
