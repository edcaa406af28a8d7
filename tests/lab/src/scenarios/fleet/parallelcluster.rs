//! What a fleet does on good days and bad. Each scenario checks the daemon, and then `explain` on the
//! logs that were left.

use std::fs;

use headwatch_lab::daemon::Headwatch;
use headwatch_lab::{assert_says, sh, wait_until};
use serde_json::Value;

use super::control_plane::{ControlPlane, FAILURES_TO_PROTECT, LOGS, Plan, SOUND, script};
use super::watch::{self, assert_only, explained, history, the};
use crate::host::repository;
use crate::host::slurm::{self, Version};

const BOOTSTRAP: &str = "fleet-bootstrap-failing";
const PROTECTED: &str = "fleet-protected";
const SHORTAGE: &str = "slurm-capacity-shortage";
const FAILED: &str = "slurm-node-failed";
/// Slurm ends or requeues a job whose node goes down, and says so.
const JOB_LOST: &str = "info slurm-job-failed";
const NO_CAPACITY: &str = "InsufficientInstanceCapacity We currently do not have sufficient c5.large capacity in the Availability Zone you requested.";

struct Cluster {
    daemon: Headwatch,
    plane: ControlPlane,
    name: &'static str,
}

/// The daemon is there first, as after an install from OnNodeConfigured.
fn cluster(name: &'static str, plan: Plan, scenario: impl FnOnce(&mut Cluster) + Send) {
    slurm::with(Version::V24_11, |slurm| {
        let plane = ControlPlane::prepare(slurm, &plan);
        scenario(&mut Cluster {
            daemon: watch::daemon("launch_after = '40s'\nlog_wait = '20s'"),
            plane,
            name,
        });
    });
}

impl Cluster {
    #[track_caller]
    fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        wait_until(what, 150, || {
            self.plane.tend();
            holds(self) || {
                headwatch_lab::sleep(1);
                false
            }
        });
    }

    fn start(&mut self) {
        self.plane.start_clustermgtd();
        self.settle();
    }

    /// Lets clustermgtd go through one whole loop, and the daemon see it.
    fn settle(&mut self) {
        let loops = self.plane.loops();
        self.until("a loop of clustermgtd", |it| it.plane.loops() >= loops + 2);
        self.daemon.wait_samples(3);
    }

    #[track_caller]
    fn until_state(&mut self, node: &str, state: &str) {
        self.until(&format!("{node} to be {state}"), |_| sh(&format!("sinfo -h -n {node} -o %t")) == state);
    }

    #[track_caller]
    fn until_found(&mut self, kind: &str, words: &str) -> Value {
        let mut found = None;
        self.until(&format!("{kind} to say {words:?}"), |it| {
            found = it.findings().into_iter().find(|it| it["kind"] == kind && it.to_string().contains(words));
            found.is_some()
        });
        found.unwrap()
    }

    #[track_caller]
    fn until_only(&mut self, expected: &[&str]) -> Vec<Value> {
        let mut findings = Vec::new();
        self.until(&format!("only {expected:?}"), |it| {
            findings = it.findings();
            watch::gist(&findings) == expected.iter().map(ToString::to_string).collect()
        });
        findings
    }

    fn findings(&self) -> Vec<Value> {
        self.daemon.status().findings().to_vec()
    }

    fn figure(&self, name: &str) -> Option<f64> {
        self.daemon.status().figure(name)
    }

    #[track_caller]
    fn assert_never_found_more_than(&mut self, expected: &[&str]) {
        assert_only(&history(&mut self.daemon), expected);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let kept = repository().join("target/lab/runs/fleet").join(self.name);
        sh(&format!("rm -rf {kept:?}; mkdir -p {kept:?}; cp -r /var/log/. {kept:?}"));
    }
}

fn submit(options: &str, command: &str) -> String {
    sh(&format!("sbatch --parsable -D / -o /dev/null {options} --wrap '{command}'"))
}

fn state_of(job: &str) -> String {
    sh(&format!("squeue -h -t all -j {job} -o %T"))
}

pub fn scale_up_and_down() {
    let plan = Plan { static_nodes: 2, dynamic_nodes: 2, nodes_boot: false, ..SOUND };
    cluster("scale-up-and-down", plan, |cluster| {
        cluster.start();
        // Slurm calls these two down, and the forecast of NFS clients must count them all the same.
        let job = submit("-N 4", "true");
        cluster.until("the static nodes in the forecast", |it| {
            it.figure("slurm_nodes_powering_up") == Some(2.0)
        });
        assert_eq!(cluster.figure("slurm_nodes_unhealthy"), Some(0.0));
        sh("scontrol show nodes >/var/log/nodes; sinfo -R >/var/log/reasons");
        assert_only(&explained(&cluster.daemon), &[]);
        sh("rm /var/log/nodes /var/log/reasons");

        cluster.plane.nodes_boot = true;
        cluster.until("the job to end", |_| state_of(&job) == "COMPLETED");
        cluster.until("the scale-down", |it| it.plane.running_instances().len() == 2);
        cluster.settle();
        assert_eq!(
            ["fleet_boot_failures", "slurm_nodes_up"].map(|it| cluster.figure(it)),
            [Some(0.0), Some(2.0)]
        );
        assert_only(&explained(&cluster.daemon), &[]);
        cluster.assert_never_found_more_than(&[]);
    });
}

pub fn static_nodes_never_join() {
    let plan = Plan { static_nodes: 3, dynamic_nodes: 1, nodes_boot: false, boot_timeout: 30, ..SOUND };
    cluster("static-nodes-never-join", plan, |cluster| {
        cluster.plane.start_clustermgtd();
        cluster.until("three instances", |it| it.plane.running_instances().len() == 3);
        let first_instances = cluster.plane.running_instances();

        cluster.until_found(BOOTSTRAP, &format!("3 of {FAILURES_TO_PROTECT}"));
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            assert_only(&findings, &["warning fleet-bootstrap-failing"]);
            let finding = the(BOOTSTRAP, &findings);
            assert_says(&finding["summary"], &["queue q", "3 more failures"]);
            assert_says(
                &finding["fix"],
                &["pcluster get-cluster-log-events -n demo --log-stream-name ip-10-"],
            );
            let fix = finding["fix"].as_str().unwrap();
            assert!(
                first_instances.iter().any(|id| fix.contains(&format!(".{id}.cloud-init-output`"))),
                "{fix}"
            );
        }
        assert_eq!(cluster.figure("fleet_boot_failures"), Some(3.0));

        cluster.plane.print_on_consoles(
            "[    0.000000] Linux version 6.1.0\r\n[    2.100000] piix4_smbus: error: SMBus base address uninitialized\r\n\
             [   71.402113] cloud-init[1873]: Failed to execute OnNodeConfigured script 1 s3://demo/setup.sh, return code: 1.\r\n",
        );
        cluster.until_found(PROTECTED, "START_REQUESTED");
        cluster.until_found(BOOTSTRAP, "OnNodeConfigured");
        cluster.settle();
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            let problems = watch::problems(&findings);
            assert_only(&problems, &["warning fleet-bootstrap-failing", "critical fleet-protected"]);
            assert_says(&problems[0]["summary"], &["OnNodeConfigured"]);
            let protected = the(PROTECTED, &problems);
            assert_eq!(
                (&protected["subjects"][0], &protected["symptom_of"]),
                (&"q".into(), &BOOTSTRAP.into())
            );
            assert_says(
                &protected["fix"],
                &["pcluster update-compute-fleet -n demo --status START_REQUESTED"],
            );
            assert!(!Value::from(problems).to_string().contains("state=resume"));
        }
        assert_eq!(cluster.daemon.status().0["figures"]["fleet_protected"], true);

        cluster.plane.nodes_boot = true;
        cluster.plane.request("START_REQUESTED", "RUNNING");
        cluster.until("the way out to work", |it| it.daemon.status().finding(PROTECTED).is_none());
        cluster.until("the nodes", |it| it.figure("slurm_nodes_up") == Some(3.0));
        assert!(explained(&cluster.daemon).iter().all(|it| it["kind"] != PROTECTED));
        cluster
            .assert_never_found_more_than(&["warning fleet-bootstrap-failing", "critical fleet-protected"]);
    });
}

pub fn dynamic_nodes_time_out() {
    let plan = Plan { dynamic_nodes: 3, nodes_boot: false, boot_timeout: 20, ..SOUND };
    cluster("dynamic-nodes-time-out", plan, |cluster| {
        cluster.start();
        submit("--no-requeue -N 2", "true");
        cluster.until("two instances", |it| it.plane.running_instances().len() == 2);
        let instances = cluster.plane.running_instances();
        cluster.until_found(BOOTSTRAP, "4 more failures");
        for findings in
            [cluster.until_only(&["warning fleet-bootstrap-failing", JOB_LOST]), explained(&cluster.daemon)]
        {
            assert_only(&findings, &["warning fleet-bootstrap-failing", JOB_LOST]);
            let finding = the(BOOTSTRAP, &findings);
            assert_says(&finding["subjects"], &["q-dy-c-1", "q-dy-c-2"]);
            assert!(instances.iter().any(|id| finding["fix"].to_string().contains(id)), "{finding:#}");
        }
        cluster.assert_never_found_more_than(&["warning fleet-bootstrap-failing", JOB_LOST]);
    });
}

pub fn no_capacity_then_a_quota() {
    cluster("no-capacity-then-a-quota", Plan { static_nodes: 1, dynamic_nodes: 2, ..SOUND }, |cluster| {
        cluster.start();
        cluster.until_state("q-st-c-1", "idle");
        cluster.plane.refuse_launches(NO_CAPACITY);
        submit("--no-requeue -w q-dy-c-1", "true");
        cluster.until_found(SHORTAGE, "q-dy-c-2");
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            assert_only(&findings, &["warning slurm-capacity-shortage", JOB_LOST]);
            assert_says(the(SHORTAGE, &findings), &["EC2 cannot supply", "Networking/SubnetIds"]);
        }

        cluster.plane.refuse_launches(
            "VcpuLimitExceeded You have requested more vCPU capacity than your current vCPU limit of 2 allows.",
        );
        cluster.until_state("q-dy-c-2", "idle~");
        submit("--no-requeue -w q-dy-c-2", "true");
        cluster.until_found(SHORTAGE, "vCPU quota");
        cluster.settle();
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            assert_only(&findings, &["warning slurm-capacity-shortage", JOB_LOST]);
            let quota =
                Vec::from_iter(findings.into_iter().filter(|it| it["cause"] == "pcluster-vcpu-quota"));
            assert_says(the(SHORTAGE, &quota), &["vCPU quota", "Service Quotas", "q-dy-c-2"]);
        }
        cluster.assert_never_found_more_than(&["warning slurm-capacity-shortage", JOB_LOST]);
    });
}

/// Static nodes keep the reason of a healthy boot, however often their launch fails.
pub fn full_subnet_leaves_no_node() {
    const KIND: &str = "fleet-launch-failing";
    cluster("full-subnet-leaves-no-node", Plan { static_nodes: 2, ..SOUND }, |cluster| {
        cluster.plane.refuse_launches(
            "InsufficientFreeAddressesInSubnet There are not enough free addresses in subnet 'subnet-0abc'.",
        );
        cluster.start();
        for findings in [cluster.until_only(&["warning fleet-launch-failing"]), explained(&cluster.daemon)] {
            assert_only(&findings, &["warning fleet-launch-failing"]);
            assert_says(the(KIND, &findings), &["no free IP address", "Networking/SubnetIds"]);
        }
        let job = submit("", "true");
        let page = cluster.until_found(FAILED, "No node is usable, with 1 job waiting");
        assert_eq!((&page["severity"], &page["symptom_of"]), (&"critical".into(), &KIND.into()));

        cluster.plane.allow_launches();
        cluster.until("the job to run", |_| state_of(&job) == "COMPLETED");
        cluster.until_only(&["warning fleet-launch-failing"]);
    });
}

pub fn instance_vanishes_under_a_job() {
    cluster("instance-vanishes-under-a-job", Plan { dynamic_nodes: 2, ..SOUND }, |cluster| {
        cluster.start();
        let job = submit("--no-requeue -w q-dy-c-1", "sleep 600");
        cluster.until("the job to run", |_| state_of(&job) == "RUNNING");
        cluster.plane.terminate(&cluster.plane.instance_of("q-dy-c-1").unwrap());
        cluster.until_found(FAILED, "Spot interruption");
        cluster.settle();
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            assert_only(&findings, &["warning slurm-node-failed", JOB_LOST]);
            assert_says(the(FAILED, &findings), &["q-dy-c-1", "ended without ParallelCluster asking"]);
        }
        cluster.assert_never_found_more_than(&["warning slurm-node-failed", JOB_LOST]);
    });
}

/// clustermgtd overwrites both sorts of reason with the same words.
pub fn administrators_drain_then_a_prologs() {
    let plan =
        Plan { static_nodes: 2, dynamic_nodes: 1, slurm: "Prolog=/run/prolog\nSuspendExcParts=q\n", ..SOUND };
    cluster("administrators-drain", plan, |cluster| {
        script("/run/prolog", "exit 0");
        cluster.start();
        let job = submit("-N 3", "true");
        cluster.until("the job to end", |_| state_of(&job) == "COMPLETED");
        let replace = |cluster: &mut Cluster, node: &str, cause: &str| {
            let old = cluster.plane.instance_of(node);
            sh(cause);
            cluster
                .until("a new instance", |it| it.plane.instance_of(node).is_some_and(|new| Some(new) != old));
            cluster.until_state(node, "idle");
            cluster.settle();
        };
        replace(
            cluster,
            "q-st-c-1",
            "scontrol update nodename=q-st-c-1,q-dy-c-1 state=drain reason='ann is looking'",
        );
        assert_says(fs::read_to_string(format!("{LOGS}/clustermgtd")).unwrap(), &["unhealthy dynamic nodes"]);
        assert_only(&explained(&cluster.daemon), &[]);
        cluster.assert_never_found_more_than(&[]);

        cluster.daemon.start(&[]);
        script("/run/prolog", "exit 1");
        replace(cluster, "q-st-c-2", "sbatch -D / -o /dev/null --no-requeue -w q-st-c-2 --wrap true");
        for findings in [cluster.findings(), explained(&cluster.daemon)] {
            let drained =
                Vec::from_iter(findings.iter().filter(|it| it["cause"] == "script-failed").cloned());
            let finding = the(FAILED, &drained);
            assert_eq!(finding["subjects"], Value::from(["q-st-c-2"].as_slice()));
            assert_says(&finding, &["Prolog", "CloudWatch"]);
            assert!(!Value::from(findings).to_string().contains("state=resume"));
        }
    });
}

pub fn fleet_stopped_on_purpose() {
    cluster("fleet-stopped-on-purpose", Plan { static_nodes: 2, ..SOUND }, |cluster| {
        cluster.start();
        let running = submit("-N 2", "sleep 600");
        submit("-N 2", "true");
        cluster.until("the job to run", |_| state_of(&running) == "RUNNING");
        cluster.plane.request("STOP_REQUESTED", "STOPPED");
        cluster.until_found("fleet-stopped", "START_REQUESTED");
        cluster.settle();
        assert_eq!(cluster.plane.running_instances(), [""; 0]);
        assert_only(&explained(&cluster.daemon), &["info fleet-stopped", JOB_LOST]);

        sh("scancel -u root");
        cluster.plane.request("START_REQUESTED", "RUNNING");
        cluster.until("the nodes", |it| it.figure("slurm_nodes_up") == Some(2.0));
        cluster.until_only(&[JOB_LOST]);
        assert_only(&explained(&cluster.daemon), &[JOB_LOST]);
        cluster.assert_never_found_more_than(&["info fleet-stopped", JOB_LOST]);
    });
}
