//! The cluster that the questions are about, and the ways to ask them.

use std::fs;
use std::process::{Command, Stdio};

use headwatch_lab::{assert_says, sh, wait_for, wait_until};
use serde_json::Value;

use crate::host::{self, slurm};

/// Each partition has nodes of its own, so that many jobs can wait for different reasons at once.
const POLICY: &str = "SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
AccountingStorageEnforce=limits,qos,safe
AccountingStorageTRES=gres/gpu
GresTypes=gpu
Licenses=matlab:2
Prolog=/etc/slurm/prolog
ResumeProgram=/bin/true
SuspendProgram=/bin/true
SuspendTime=600
ResumeTimeout=1800
SuspendExcNodes=n[1-9]
NodeName=q-dy-c-[1-2] State=CLOUD CPUs=1 RealMemory=1000 NodeAddr=127.0.0.1 NodeHostname=head Port=[20001-20002]
PartitionName=DEFAULT DefaultTime=600
PartitionName=work Nodes=n1 Default=YES
PartitionName=small Nodes=n[1-2] MaxTime=1-0 MaxNodes=1 MaxMemPerNode=3000
PartitionName=down Nodes=n1 State=DOWN
PartitionName=closing Nodes=n1
PartitionName=shrinking Nodes=n1
PartitionName=picky Nodes=n1
PartitionName=choosy Nodes=n1
PartitionName=busy Nodes=n2
PartitionName=maint Nodes=n3
PartitionName=booked Nodes=n4
PartitionName=drained Nodes=n5
PartitionName=prolog Nodes=n6
PartitionName=fragile Nodes=n7
PartitionName=changing Nodes=n8
PartitionName=lapsing Nodes=n9
PartitionName=q Nodes=q-dy-c-[1-2]
";
const NODES: u32 = 9;

/// `extra` must set PrivateData, with "cloud" in it.
pub fn config(extra: &str) -> String {
    let hardware =
        |index| if index == 1 { "CPUs=64 RealMemory=64000 Gres=gpu:4" } else { "CPUs=2 RealMemory=4000" };
    let nodes = (1..=NODES).map(|index| slurm::node(&format!("n{index}"), index, hardware(index)));
    format!("{}{POLICY}{extra}\n", String::from_iter(nodes))
}

pub fn install_headwatch_and_users() {
    sh(&format!(
        "touch /usr/bin/headwatch; mount --bind {:?} /usr/bin/headwatch
        for user in ann bob; do useradd --no-log-init --no-create-home $user; done",
        host::binary()
    ));
}

pub fn start(slurm: &mut slurm::Slurm) {
    install_headwatch_and_users();
    fs::write("/etc/slurm/prolog", "#!/bin/sh\n[ $SLURMD_NODENAME != n6 ]\n").unwrap();
    fs::write(
        "/etc/slurm/gres.conf",
        "NodeName=n1 Name=gpu File=/dev/null,/dev/zero,/dev/full,/dev/random\n",
    )
    .unwrap();
    sh("chmod +x /etc/slurm/prolog");
    slurm.start_accounting();
    slurm.start_controller(&config(&format!("{}PrivateData=cloud", slurm::ACCOUNTING)));
    (1..=NODES).for_each(|index| slurm.start_node(&format!("n{index}")));
    wait_until("idle nodes", 120, || sh("sinfo -h -N -n 'n[1-9]' -o %t | sort -u") == "idle");
    sh("sacctmgr -i add account lab; sacctmgr -i add user ann,bob account=lab");
}

pub fn as_user(user: &str, command: &str) -> String {
    format!("cd /; setpriv --reuid {user} --regid {user} --clear-groups {command}")
}

/// Returns the job's id. Slurm hears of a new account or QOS a moment after sacctmgr returns.
pub fn submit_as(user: &str, options: &str, script: &str) -> String {
    let command = as_user(user, &format!("sbatch --parsable -o /dev/null {options} --wrap '{script}'"));
    wait_for(&command, 60, || Some(sh(&format!("{command} || true"))).filter(|id| !id.is_empty()))
}

pub fn submit(options: &str) -> String {
    submit_as("ann", options, "sleep 3000")
}

pub fn running(options: &str) -> String {
    let id = submit(options);
    wait_for_state(&id, "RUNNING");
    id
}

pub fn wait_for_state(id: &str, state: &str) {
    wait_until(&format!("job {id} to be {state}"), 180, || {
        sh(&format!("squeue -h -t all -j {id} -o %T")) == state
    });
}

/// The exit status, and all that was printed.
pub fn outcome(user: &str, arguments: &str) -> (i32, String) {
    let command = as_user(user, &format!("headwatch why {arguments} 2>&1"));
    let output = Command::new("bash").args(["-c", &command]).stdin(Stdio::null()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&output.stdout).into())
}

/// With LAB_VERBOSE set, it also prints each answer as a person would see it.
pub fn why(user: &str, subject: &str) -> Value {
    let (status, text) = outcome(user, &format!("--json {subject}"));
    let answer: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("why {subject}: {text}"));
    assert_eq!(
        (&answer["version"], status),
        (&1.into(), text.contains("\"warning\"").max(text.contains("\"critical\"")).into()),
        "{text}"
    );
    if std::env::var_os("LAB_VERBOSE").is_some() {
        println!("{}", outcome(user, subject).1);
    }
    answer
}

/// Waits until Slurm gives a reason that begins with one of `reasons`, which are separated by `|`.
pub fn why_pending(id: &str, reasons: &str) -> Value {
    let is_due = |reason: &str| reasons.split('|').any(|start| reason.starts_with(start));
    wait_for(&format!("job {id} to wait for {reasons}"), 120, || {
        let is_listed = sh(&format!("squeue -h -j {id} -t all -o %r")).lines().any(is_due);
        is_listed.then(|| why("ann", id)).filter(|answer| answer["slurm_reason"].as_str().is_none_or(is_due))
    })
}

/// `verdict` is the first finding's cause and who can mend it, such as "limit-exceeded user".
#[track_caller]
pub fn assert_answer(answer: &Value, verdict: &str, words: &[&str]) {
    let first = &answer["findings"][0];
    let [cause, who] = ["cause", "who"].map(|key| first[key].as_str().unwrap_or_default());
    assert_eq!(format!("{cause} {who}"), verdict, "{answer:#}");
    assert_says(format!("{answer:#}"), words);
}
