//! How long `why` takes with 50,000 jobs in the queue.

use std::time::Instant;

use headwatch_lab::{sh, wait_until};

use super::site::{as_user, assert_answer, install_headwatch_and_users, submit, wait_for_state, why};
use crate::host::slurm::{self, Version};

const JOBS: u32 = 50_000;
const RUNS: usize = 5;

pub fn beside_squeue() {
    for version in [Version::V22_05, Version::V24_11] {
        slurm::with(version, |slurm| {
            install_headwatch_and_users();
            slurm.start_controller(&format!(
                "SelectType=select/cons_tres\nMaxJobCount=100000\nMaxArraySize={}\nSlurmctldDebug=error\n{}\
                 PartitionName=q Nodes=ALL Default=YES\n",
                JOBS + 1,
                slurm::node("n1", 1, "CPUs=1")
            ));
            slurm.start_node("n1");
            wait_for_state(&submit(""), "RUNNING");
            // A change to some of an array's tasks gives each a record of its own, as if submitted alone.
            let array = submit(&format!("--array=0-{JOBS}"));
            sh(&format!("scontrol update job={array}_[1-{JOBS}] timelimit=10"));
            wait_until("every record", 600, || {
                sh("squeue -h -o %A | sort -u | wc -l").parse::<u32>().unwrap() > JOBS
            });
            let last = submit("--nice=1000");
            let chained = submit(&format!("-d afterok:{last}"));
            assert_answer(&why("ann", &last), "queued nobody", &[&format!("behind {} jobs", JOBS + 1)]);
            let asked = [
                ("the last job", &last),
                ("a job that depends on it", &chained),
                ("the whole array", &array),
            ];
            println!("{version:?}, {JOBS} jobs: squeue {}", timed("squeue"));
            for (what, id) in asked {
                println!("  why {what}: {}", timed(&format!("headwatch why {id}")));
            }
            println!("  why a task: {}", timed(&format!("headwatch why {array}_{JOBS}")));
            println!("  why a node: {}", timed("headwatch why n1"));
        });
    }
}

fn timed(command: &str) -> String {
    let mut seconds = [0.0; RUNS].map(|_| {
        let start = Instant::now();
        sh(&as_user("ann", &format!("{command} >/dev/null")));
        start.elapsed().as_secs_f64()
    });
    seconds.sort_by(f64::total_cmp);
    format!("median {:.2} s, slowest {:.2} s", seconds[RUNS / 2], seconds[RUNS - 1])
}
