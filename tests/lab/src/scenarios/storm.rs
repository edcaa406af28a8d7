//! The founding incident: 550 clients arrive at a server with 16 threads.

use headwatch_lab::{assert_says, sh, sleep, wait_for, wait_until};
use jiff::Timestamp;

use crate::guest::fleet::Fleet;
use crate::guest::{emulator, headwatch, nfsd};

const LIMIT: &str = "nfsd-connection-limit";

pub fn prevented() {
    nfsd::start(16);
    let mut daemon = headwatch("cluster = 'acting'\n[cloudwatch]\nenabled = true").started(&[]);
    let before = nfsd::accepts();
    let _fleet = Fleet::mount(550, 10, "/");
    sleep(6);

    let (reconnects, threads) = (nfsd::accepts() - before - 550, nfsd::threads());
    println!("{reconnects} reconnects, {} kernel complaints, {threads} threads", nfsd::complaints());
    assert_eq!((reconnects, nfsd::complaints()), (0, 0));
    assert!((17..=64).contains(&threads));
    assert_says(daemon.wait_for_finding(LIMIT, "info", 5), &["raised nfsd threads from 16", "permanent"]);
    let samples = daemon.status().samples();
    daemon.assert_replays(&["Raised nfsd threads from 16"]);
    let bytes: u64 = sh(&format!("cat {:?}/recordings/* | wc -c", daemon.state_dir)).parse().unwrap();
    println!("the recording takes {} bytes a second", bytes / samples);
    assert!(bytes / samples * 7 * 86_400 < 224 << 20, "a week must fit under the cap");

    let peak = |metric| emulator().peak("acting", metric);
    assert_eq!(peak("Connections"), Some(550.0));
    assert_eq!(peak("ConnectionLimit"), Some((threads as f64 + 3.0) * 20.0));
    assert_eq!(
        (peak("Raises"), peak("Reconnects"), peak("KernelComplaints")),
        (Some(1.0), Some(0.0), Some(0.0))
    );
    assert_says(emulator().log_messages("/headwatch/acting"), &["Raised nfsd threads from 16"]);
}

/// A dry run sees the storm and pages; a second daemon, started in the middle of it, ends it.
pub fn watched_then_ended() {
    nfsd::start(16);
    let aws = emulator();
    let mut phone = aws.subscriber("phone");
    let mut daemon = headwatch(&format!(
        "cluster = 'demo'\n[cloudwatch]\nenabled = true\n[alerts]\ntopic_arn = '{}'",
        phone.topic
    ));
    daemon.run(&["aws", "apply"]);
    daemon.start(&["--dry-run"]);
    let before = nfsd::accepts();
    let fleet = Fleet::arriving(550, 10, "/", |_| {});
    wait_until("thousands of reconnects", 180, || nfsd::accepts() - before >= 550 + 2000);

    assert_says(
        daemon.wait_for_finding(LIMIT, "critical", 5),
        &["limit of 380", "would raise nfsd threads from 16", "too many open"],
    );
    assert_eq!((nfsd::threads(), nfsd::max_connections()), (16, 0));
    assert_eq!(daemon.status_text().0, 1);
    let lines = daemon.log().lines().count();
    println!(
        "dry run: {} reconnects, {} kernel complaints, {lines} lines in our log",
        nfsd::accepts() - before - 550,
        nfsd::complaints()
    );
    assert!(lines < 25);
    wait_until("the alarm", 90, || aws.alarms("headwatch/demo/connection-limit")[0]["StateValue"] == "ALARM");

    let alert = wait_for("the alert", 10, || phone.messages().first().cloned());
    let logged =
        daemon.log().lines().find(|line| line.contains("critical nfsd-connection-limit")).unwrap().to_owned();
    let time = |text: &str| text.split(' ').next().unwrap().parse::<Timestamp>().unwrap();
    let delay = time(alert["Timestamp"].as_str().unwrap()).duration_since(time(&logged)).as_secs_f64();
    println!(
        "the alert arrived {delay:.1} s after the finding:\n{}\n{}",
        alert["Subject"],
        alert["Message"].as_str().unwrap()
    );
    assert!(delay.abs() < 5.0);

    daemon.stop();
    daemon.start(&[]);
    let samples = wait_for("the raise", 30, || (nfsd::threads() > 16).then(|| daemon.status().samples()));
    println!("started in the storm, it acted within {samples} sample(s)");
    assert!(samples <= 3);
    fleet.wait_for(550);
    nfsd::wait_until_reconnects_stop();
    assert!(nfsd::threads() <= 64);
    wait_until("the recovery notice", 60, || phone.messages().len() >= 2);
    sleep(5);
    assert_eq!(phone.messages().len(), 2, "{:?}", phone.messages());
    assert_says(&phone.messages()[1], &["recovered from nfsd-connection-limit"]);
    daemon.assert_replays(&[
        "would raise nfsd threads",
        "critical nfsd-connection-limit",
        "Raised nfsd threads",
    ]);
}

pub fn untied_kernel_is_left_alone() {
    nfsd::start(16);
    let daemon = headwatch("").started(&[]);
    let _fleet = Fleet::mount(550, 10, "/");
    sleep(10);
    let status = daemon.status();
    assert_eq!(
        (status.figure("connections"), status.finding(LIMIT), nfsd::threads()),
        (Some(550.0), None, 16)
    );
    assert_eq!(nfsd::max_connections(), 0);
}
