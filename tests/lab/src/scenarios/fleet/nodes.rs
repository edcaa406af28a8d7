//! What each version of Slurm really prints about unlike nodes, failed scripts and failed reboots.

use std::fs;

use headwatch_lab::{assert_says, sh, wait_until};
use serde_json::json;

use super::watch::{self, wait_for_cause};
use crate::host::slurm::{self, Version, node};

const WAITING: &str = "slurm-idle-but-pending";

pub fn unlike_nodes_on_22_05() {
    unlike_nodes(Version::V22_05);
}

pub fn unlike_nodes_on_24_11() {
    unlike_nodes(Version::V24_11);
}

fn submit(options: &str) -> String {
    sh(&format!("sbatch --parsable -D / -o /dev/null {options} --wrap true"))
}

fn unlike_nodes(version: Version) {
    slurm::with(version, |slurm| {
        watch::hide_pmix();
        fs::write("/etc/slurm/gres.conf", "NodeName=big Name=gpu Type=a10g File=/dev/null\n").unwrap();
        super::control_plane::script("/run/epilog", "[ ! -e /run/epilog-fails ]");
        let nodes = [
            node("big", 1, "CPUs=4 RealMemory=900 Feature=efa Gres=gpu:a10g:1"),
            node("small", 2, "CPUs=1 RealMemory=100"),
        ];
        slurm.start_controller(&format!(
            "GresTypes=gpu\nSelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nSlurmdParameters=config_overrides\n\
             SchedulerParameters=sched_interval=1,bf_interval=1\nEpilog=/run/epilog\nRebootProgram=/bin/true\nResumeTimeout=5\n\
             {}PartitionName=q Nodes=ALL Default=YES\n",
            nodes.concat()
        ));
        ["big", "small"].into_iter().for_each(|name| slurm.start_node(name));
        wait_until("idle nodes", 120, || sh("sinfo -h -o %t") == "idle");
        sh("salloc --no-shell --exclusive -w big");
        let daemon = watch::daemon("pending_after = '2s'");

        // Slurm gives a reason to the first job in the queue, so each takes its turn there.
        for options in ["--gres=gpu:1", "--gpus=a10g:1", "-C efa", "-c 2", "--mem=500"] {
            let job = submit(options);
            wait_until("its reason", 120, || sh(&format!("squeue -h -j {job} -o %r")) == "Resources");
            daemon.wait_samples(7);
            sh(&format!("scancel {job}"));
        }
        assert!(!daemon.log().contains(WAITING), "{}", daemon.log());
        // The idle node would suit this one.
        let job = submit("-w big");
        assert_eq!(daemon.wait_for_finding(WAITING, "warning", 120)["subjects"], json!([job]));
        sh("scancel -u root");
        wait_until("idle nodes", 120, || sh("sinfo -h -o %t") == "idle");

        sh("touch /run/epilog-fails; scontrol reboot asap big");
        submit("-w small");
        wait_until("the drain", 120, || sh("sinfo -h -n small -o %E") == "Epilog error");
        sh("scontrol update nodename=small reason='Scheduler health check failed'");
        let overwritten = "the reason has since become";
        wait_until("the first reason", 120, || {
            wait_for_cause(&daemon, "script-failed").to_string().contains(overwritten)
        });
        assert_says(wait_for_cause(&daemon, "boot-failed"), &["big", "reboot issued : reboot timed out"]);
    });
}
