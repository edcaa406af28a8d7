//! Under ParallelCluster's own clustermgtd and slurm_resume, whose logs say what Slurm cannot.

use headwatch_lab::{assert_says, sh, wait_for, wait_until};
use serde_json::Value;

use super::site::{assert_answer, install_headwatch_and_users, submit, why};
use crate::host::slurm::{self, Version};
use crate::scenarios::fleet::control_plane::{ControlPlane, LOGS, Plan, SOUND};

fn with(plan: Plan, scenario: impl FnOnce(&mut ControlPlane) + Send) {
    slurm::with(Version::V24_11, |slurm| {
        install_headwatch_and_users();
        let mut plane = ControlPlane::prepare(slurm, &plan);
        plane.start_clustermgtd();
        scenario(&mut plane);
    });
}

#[track_caller]
fn until(plane: &mut ControlPlane, command: &str, words: &str) {
    wait_until(&format!("{command} to say {words:?}"), 150, || {
        plane.tend();
        sh(&format!("{command} || true")).contains(words)
    });
}

/// The logs are written a moment after Slurm's state changes.
#[track_caller]
fn why_once_it_says(subject: &str, words: &str) -> Value {
    wait_for(&format!("why {subject} to say {words:?}"), 60, || {
        Some(why("root", subject)).filter(|answer| answer.to_string().contains(words))
    })
}

pub fn replaces_nodes() {
    with(Plan { static_nodes: 1, dynamic_nodes: 2, nodes_boot: false, ..SOUND }, |plane| {
        let booting = why_once_it_says("q-st-c-1", "It was given an instance");
        let instance = wait_for("the instance", 60, || plane.running_instances().pop());
        assert_answer(&booting, "booting nobody", &[&instance]);

        plane.nodes_boot = true;
        until(plane, "sinfo -h -n q-st-c-1 -o %t", "idle");
        let loops = plane.loops();
        let lost = submit("--no-requeue -w q-dy-c-1");
        until(plane, &format!("squeue -j {lost} -o %T"), "RUNNING");

        // clustermgtd spares a drained node for as long as it believes that the node is still booting.
        wait_until("a whole loop of clustermgtd", 150, || plane.loops() >= loops + 2);
        plane.nodes_boot = false;
        sh("scontrol update node=q-st-c-1 state=drain reason='ann is looking'");
        plane.terminate(&plane.instance_of("q-dy-c-1").unwrap());
        until(plane, "sinfo -h -n q-st-c-1 -o %E", "Static node maintenance");
        let drained = why("root", "q-st-c-1");
        assert_answer(&drained, "drained-and-replaced nobody", &["ParallelCluster began to replace it"]);
        assert_eq!(drained["first_reason"]["what"], "ann is looking");

        until(plane, &format!("squeue -t all -j {lost} -o %r"), "NodeDown");
        assert_answer(&why("root", &lost), "node-failed administrator", &["q-dy-c-1", "Spot interruption"]);

        plane.refuse_launches(
            "VcpuLimitExceeded You have requested more vCPU capacity than your current vCPU limit.",
        );
        let refused = submit("-w q-dy-c-2");
        until(plane, &format!("scontrol show job {refused}"), "Restarts=1");
        assert_says(
            why_once_it_says(&refused, "vCPU quota"),
            &["its node q-dy-c-2 failed at", "Service Quotas"],
        );
        let node = why_once_it_says("q-dy-c-2", "The launch failed");
        assert_says(&node["first_reason"], &["VcpuLimitExceeded"]);
        assert_says(&node["findings"], &["vCPU quota"]);
        assert!(!node.to_string().contains("state=resume"), "{node:#}");
    });
}

pub fn closes_a_queue() {
    with(Plan { static_nodes: 3, nodes_boot: false, boot_timeout: 15, ..SOUND }, |plane| {
        let job = submit("--begin=now+1day");
        until(plane, &format!("cat {LOGS}/clustermgtd"), "bootstrap failure count");
        let node = why("root", "q-st-c-1");
        assert_eq!(node["findings"][0]["kind"], "fleet-bootstrap-failing", "{node:#}");
        assert_says(&node["history"], &["ParallelCluster counted a failed boot"]);

        until(plane, "sinfo -o %a", "inact");
        // Slurm makes the change, and then complains of the partition.
        sh(&format!("scontrol update job={job} starttime=now || true"));
        until(plane, &format!("squeue -j {job} -o %r"), "PartitionInactive");
        let closed = why_once_it_says(&job, "fleet-protected");
        assert_answer(
            &closed,
            "partition-closed administrator",
            &["fleet-bootstrap-failing", "START_REQUESTED"],
        );
    });
}
