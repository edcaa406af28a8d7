//! Slurm's commands fail in ways that a real Slurm cannot be made to.

use std::fs;

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::fake_aws::list;
use headwatch_lab::{assert_says, sh, wait_until};

use crate::machine::Machine;
use crate::recordings::replay;

const FAILED: &str = "slurm-node-failed";

fn fail_nodes(machine: &Machine, count: u32) {
    let script = "#!/bin/sh\n[ $4 != nodes ] || { echo NodeName=ok CPUTot=1 State=IDLE; seq -f 'NodeName=n%g CPUTot=1 State=DOWN Reason=Prolog error'";
    machine.slurm(&format!("{script} {count}; }}"));
}

fn watcher(machine: &Machine) -> Headwatch {
    let config =
        "[findings]\nresolve_after = '2s'\nblind_after = '0s'\n[slurm]\ninterval = '1s'\ndeadline = '2s'";
    machine.headwatch(config).started(&[])
}

#[test]
fn a_slow_squeue_costs_only_the_queue() {
    let machine = Machine::laptop();
    fail_nodes(&machine, 1);
    machine.program("squeue", "#!/bin/sh\nsleep 600");
    let daemon = watcher(&machine);
    assert_says(daemon.wait_for_finding("source-blind", "warning", 30), &["slurm-queue"]);
    assert_eq!(daemon.status().problems(), [FAILED, "source-blind"]);
}

#[test]
fn an_sdiag_that_fails_is_said_to_and_costs_only_the_controllers_load() {
    let machine = Machine::laptop();
    fail_nodes(&machine, 1);
    machine.program("sdiag", "#!/bin/sh\necho something else");
    let daemon = watcher(&machine);
    assert_says(daemon.wait_for_finding("source-blind", "warning", 30), &["slurm-sdiag", "not understood"]);
    assert_eq!(daemon.status().problems(), [FAILED, "source-blind"]);
    assert_eq!(daemon.status().figure("slurm_requests_per_second"), None);
}

#[test]
fn a_scontrol_that_vanishes_resolves_nothing() {
    let machine = Machine::laptop();
    fail_nodes(&machine, 1);
    let daemon = watcher(&machine);
    daemon.wait_for_finding(FAILED, "warning", 30);
    fs::remove_file(machine.path("usr/bin/scontrol")).unwrap();
    daemon.wait_for_finding("source-blind", "warning", 30);
    daemon.wait_samples(4);
    assert_eq!(daemon.status().problems(), [FAILED, "source-blind"]);
}

#[test]
fn growth_is_logged_and_a_replay_keeps_each_episode_at_its_peak() {
    let machine = Machine::laptop();
    fail_nodes(&machine, 1);
    let mut daemon = watcher(&machine);
    let failed = || daemon.status().finding(FAILED).map_or(0, |finding| list(&finding["subjects"]).len());
    for count in [1, 400, 30, 0, 2] {
        fail_nodes(&machine, count);
        wait_until(&format!("{count} failed nodes"), 30, || failed() == count as usize);
    }
    daemon.stop();
    assert_eq!(daemon.log().matches("warning slurm-node-failed").count(), 3, "{}", daemon.log());
    let replayed = replay(&format!("{:?}", daemon.state_dir));
    let episodes = list(&replayed["findings"]).iter().filter(|finding| finding["kind"] == FAILED);
    let episodes = episodes.map(|finding| (list(&finding["subjects"]).len(), finding["until"].is_string()));
    assert_eq!(Vec::from_iter(episodes), [(400, true), (2, false)]);
}

#[test]
fn check_compares_the_largest_fleet_with_the_cap_on_nfsv4_clients() {
    let machine = Machine::server();
    machine.write("etc/exports", "/home *(rw)\n");
    sh(&format!(
        "mkdir {:?}; sed -i 's/^MemTotal.*/MemTotal: 1900000 kB/' {:?}",
        machine.path("proc/fs/nfsd/clients"),
        machine.path("proc/meminfo")
    ));
    machine.write("proc/sys/kernel/osrelease", "6.1.0");
    for (nodes, verdict) in [(1500, "PROBLEM: Slurm can start 1500 nodes"), (1000, "ok: all 1000 nodes fit")]
    {
        machine.slurm(&format!("#!/bin/sh\n[ $4 != partitions ] || echo PartitionName=p Nodes=n[1-{nodes}]"));
        assert_says(machine.headwatch("").outcome(&["check"]).1, &[verdict]);
    }
}
