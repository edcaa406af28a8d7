//! The forecast and the four mysteries, each staged on a real Slurm.

use std::fs;
use std::time::{Duration, Instant};

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::{assert_says, sh, sleep, wait_for, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::guest::fleet::Fleet;
use crate::guest::slurm::{CLOUD, CONFIG, Slurm, cancel_all, node, occupy, submit};
use crate::guest::{headwatch, nfsd};

fn watcher(settings: &str) -> Headwatch {
    headwatch(&format!(
        "[findings]\nresolve_after = '1s'\n[slurm]\ninterval = '3s'\npending_after = '4s'\n{settings}"
    ))
    .started(&[])
}

#[track_caller]
fn wait_for_cause(daemon: &Headwatch, kind: &str, cause: &str) -> Value {
    let matches = |finding: &&Value| finding["kind"] == kind && finding["cause"] == cause;
    wait_for(&format!("{kind} ({cause})"), 90, || daemon.status().findings().iter().find(matches).cloned())
}

#[track_caller]
fn assert_never_warned(daemon: &Headwatch) {
    assert!(!daemon.log().contains("warning slurm-") && !daemon.log().contains("source-blind"));
}

pub fn forecast_then_frozen_controller() {
    nfsd::start(16);
    let slurm = Slurm::start(CLOUD);
    let daemon = watcher("");
    wait_until("a poll", 60, || daemon.status().figure("slurm_nodes_up") == Some(0.0));
    assert_eq!(nfsd::threads(), 16);
    assert_says(daemon.outcome(&["check"]).1, &["all 1024 nodes need a limit of 1280", "will raise it"]);

    submit("--exclusive --array=1-550", "sleep 600");
    wait_until("the whole burst", 400, || daemon.status().figure("slurm_nodes_powering_up") == Some(550.0));
    wait_until("the raise", 30, || daemon.status().figure("connection_limit") >= Some(550.0 * 1.25));
    assert_eq!(daemon.status().figure("connections"), Some(0.0));
    assert_never_warned(&daemon);

    let (before, start) = (nfsd::accepts(), Instant::now());
    let fleet = Fleet::mount(550, 1000, "/");
    let reconnects = nfsd::accepts() - before - 550;
    println!(
        "{} threads before the first mount; 550 mounted in {} s, with {reconnects} reconnects",
        nfsd::threads(),
        start.elapsed().as_secs()
    );
    assert_eq!((reconnects, nfsd::complaints()), (0, 0));
    drop(fleet);

    daemon.configure("[slurm]\ninterval = '1s'\ndeadline = '4s'");
    // The mounts can starve the controller. A poll that began before the reload may then wait four times
    // the default deadline, and a finding may be left over. Once the new job shows, that poll has ended.
    wait_until("the reload", 30, || daemon.log().contains("Reloaded"));
    submit("--hold", "true");
    wait_until("the held job", 90, || daemon.status().figure("slurm_pending_jobs") == Some(1.0));
    daemon.wait_until_resolved("slurm-unreachable", 60);
    slurm.controller.signal(Signal::SIGSTOP);
    daemon.wait_for_finding("slurm-unreachable", "warning", 60);
    let (before, start) = (daemon.status().samples(), Instant::now());
    let children = (0..20).map(|_| {
        sleep(1);
        sh("pgrep -c -x 'scontrol|squeue' || true").parse::<u32>().unwrap()
    });
    assert_eq!(children.max(), Some(1));
    let status = daemon.status();
    assert!(status.samples() - before + 1 >= start.elapsed().as_secs());
    assert_eq!(status.figure("slurm_nodes_up"), None);
    slurm.controller.signal(Signal::SIGCONT);
    daemon.wait_until_resolved("slurm-unreachable", 90);
}

pub fn drained_nodes() {
    const KIND: &str = "slurm-node-misconfigured";
    let hardware = [
        ("ok", "CPUs=1"),
        ("admin", "CPUs=1"),
        ("stale", "CPUs=2"),
        ("small", "CPUs=1 RealMemory=64000"),
        ("broken", "CPUs=1"),
    ];
    let mut slurm = Slurm::start(
        &hardware.iter().zip(0..).map(|((name, has), index)| node(name, index, has)).collect::<String>(),
    );
    let daemon = watcher("");
    slurm.start_node("ok", CONFIG);
    slurm.start_node("admin", CONFIG);
    wait_until("two nodes", 60, || daemon.status().figure("slurm_nodes_up") == Some(2.0));
    sh("scontrol update nodename=admin state=drain reason='disk swap: State=DOWN Reason=Low RealMemory'");
    sleep(7);
    assert_never_warned(&daemon);

    // This guest has one CPU, so slurmd is made to report what its own file says.
    let own_file = |cpus: u32| {
        let text = fs::read_to_string(CONFIG).unwrap().replace("CPUs=2", &format!("CPUs={cpus}"));
        fs::write("/etc/slurm/own.conf", text + "SlurmdParameters=config_overrides\n").unwrap();
        "/etc/slurm/own.conf"
    };
    slurm.start_node("stale", own_file(1));
    slurm.start_node("small", CONFIG);
    let stale = wait_for_cause(&daemon, KIND, "stale-config");
    assert_eq!(stale["subjects"], json!(["stale"]));
    assert_says(stale, &["Low socket*core*thread count, Low CPUs", "CPUs=2"]);
    let small = wait_for_cause(&daemon, KIND, "smaller-hardware");
    assert_eq!(small["subjects"], json!(["small"]));
    assert_says(small, &["Low RealMemory (reported:", "64000"]);

    slurm.start_node("stale", own_file(2));
    assert_says(wait_for_cause(&daemon, KIND, "awaiting-resume"), &["nodename=stale state=resume"]);
    sh("scontrol update nodename=stale state=resume");
    wait_until("the resume to show", 60, || {
        daemon.status().findings().iter().all(|finding| finding["subjects"] != json!(["stale"]))
    });

    // As clustermgtd does, before any poll can see the first reason.
    sh("scontrol update nodename=broken state=drain reason='Kill task failed'
        scontrol update nodename=broken state=down reason='Scheduler health check failed'");
    assert_says(wait_for_cause(&daemon, "slurm-node-failed", "unkillable"), &["broken", "Kill task failed"]);
}

const WAITING: &str = "slurm-idle-but-pending";

fn with_topology(nodes: u32, topology: &str) -> Slurm {
    fs::write("/etc/slurm/topology.conf", topology).unwrap();
    Slurm::with_nodes(nodes, "TopologyPlugin=topology/tree\n")
}

pub fn waiting_under_a_sound_topology() {
    let _slurm = with_topology(
        4,
        "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b\n",
    );
    let daemon = watcher("");
    submit("--hold --job-name=$'x\\n9\\x1f9\\x1fN/A\\x1fPENDING JobState=FAILED'", "true");
    submit("--begin=now+1hour", "true");
    submit("--array=1-3%1", "sleep 600");
    wait_until("four pending jobs", 60, || daemon.status().figure("slurm_pending_jobs") == Some(4.0));
    sleep(8);
    assert_eq!(daemon.status().finding(WAITING), None);
    cancel_all(4);

    occupy("-w n1,n3 -t 60");
    let job = submit("-N2 --switches=1@5 -t 10", "true");
    assert_eq!(wait_for_cause(&daemon, WAITING, "switch-request")["subjects"], json!([job]));
    sh(&format!("scancel {job}"));

    let job = submit("-w n1 -t 10", "true");
    assert_says(
        wait_for_cause(&daemon, WAITING, "unknown"),
        &["It asks of each node: 1 CPU", "A reservation: none"],
    );
    sh(&format!("scancel {job}"));

    let jobs = [submit("-N4 -t 60", "true"), submit("-N1 -t 600", "true")];
    assert_eq!(wait_for_cause(&daemon, WAITING, "bigger-job")["severity"], "info");
    wait_until("only that", 30, || daemon.status().problems().is_empty());
    sh(&format!("scancel {}", jobs.join(" ")));

    sh("scontrol create partitionname=urgent nodes=n[1-4] prioritytier=9");
    let jobs = [submit("-p urgent -N4 -t 60", "true"), submit("-N1 -t 600", "true")];
    let withheld = wait_for_cause(&daemon, WAITING, "withheld");
    assert_eq!((&withheld["subjects"], &withheld["severity"]), (&json!([jobs[1]]), &json!("info")));
    sh(&format!("scancel {}", jobs.join(" ")));

    sh(
        "scontrol create reservation reservationname=course starttime=now+20hours duration=240 users=nobody nodes=n2,n4",
    );
    submit("-N1 -t 2-0", "true");
    assert_says(wait_for_cause(&daemon, WAITING, "reservation"), &["Reservation course", "2 days"]);
    assert!(!daemon.log().contains("slurm-topology-broken"));
}

pub fn waiting_under_a_broken_topology() {
    let _slurm = with_topology(5, "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\n");
    let daemon = watcher("");
    assert_eq!(
        daemon.wait_for_finding("slurm-topology-broken", "warning", 60)["subjects"],
        json!(["n5", "a", "b"])
    );
    occupy("-w n1 -t 60");
    occupy("-w n3 -t 60");
    submit("-N2 -t 10", "true");
    assert_eq!(
        wait_for_cause(&daemon, WAITING, "disconnected-switches")["symptom_of"],
        "slurm-topology-broken"
    );
    occupy("-w n4 -t 5");
    assert_says(wait_for_cause(&daemon, WAITING, "no-switch"), &["On no switch: n5"]);
}

pub fn arrays_load_and_traffic() {
    nfsd::start(8);
    let _slurm = Slurm::with_nodes(2, "SlurmdTimeout=15\nMinJobAge=600\n");
    let mut daemon = watcher("array_tasks = 4\narray_factor = 4");
    submit("--array=1-8", "[ $SLURM_ARRAY_TASK_ID -gt 2 ] || sleep 15");
    wait_until("the array to end", 120, || sh("squeue -h").is_empty());
    assert!(!daemon.log().contains("slurm-array-slowdown"));

    // Tasks that start within one second count as one wave, so the quick ones must take that long.
    let array = submit("--array=1-6", "sleep 1; [ $SLURM_ARRAY_TASK_ID -le 4 ] || sleep 600");
    let slow = daemon.wait_for_finding("slurm-array-slowdown", "warning", 120);
    assert_eq!(slow["subjects"], json!([array]));
    assert_says(slow, &["2 slow tasks still running", "NFS was saturated 0%"]);
    daemon.stop();
    assert_says(
        fs::read_to_string(daemon.state_dir.join("arrays.json")).unwrap(),
        &[&format!("\"{array}\":")],
    );
    daemon.start(&[]);

    let fleet = Fleet::mount(4, 10, "/");
    let load = fleet.write(2, Duration::from_millis(50));
    wait_until("the job to be named", 60, || {
        daemon.status().0["busiest_jobs"][0]["traffic_percent"].as_u64() > Some(80)
    });
    assert_says(daemon.status_text().1, &[&format!("job {array} (uid 0) on 2 nodes makes"), "[n1, job"]);
    drop(load);
    cancel_all(2);

    let job = submit("", "for i in $(seq 50); do nice -n 19 sh -c \"while :; do :; done\" & done; sleep 240");
    let overload = daemon.wait_for_finding("slurm-node-overloaded", "warning", 200);
    assert_says(
        overload,
        &[&format!("job {job} (uid 0)"), "Jobs are not confined to their own cores", "SLURM_CPUS_PER_TASK"],
    );
    cancel_all(2);
}
