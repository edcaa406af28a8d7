//! ParallelCluster's own control plane, and the health of a real slurmctld.

use headwatch_lab::{sh, wait_until};

use super::Scenario;
use crate::host::slurm::{self, Version};

pub const SCENARIOS: &[Scenario] = &[("both_versions_run_a_job", both_versions_run_a_job)];

fn both_versions_run_a_job() {
    for (version, number) in [(Version::V22_05, "22.05"), (Version::V24_11, "24.11")] {
        slurm::with(version, |slurm| {
            slurm.start_accounting();
            let node = slurm::node("n1", 1, "CPUs=1");
            slurm.start_controller(&format!(
                "{}{node}PartitionName=q Nodes=ALL Default=YES\n",
                slurm::ACCOUNTING
            ));
            assert!(sh("sinfo --version").contains(number));
            slurm.start_node("n1");
            wait_until("an idle node", 60, || sh("sinfo -h -o %t") == "idle");
            assert_eq!(
                sh("cd /; timeout 60 setpriv --reuid nobody --regid nogroup --clear-groups srun id -un"),
                "nobody"
            );
            wait_until("the job's record", 60, || sh("sacct -anX -o state") == "COMPLETED");
        });
    }
}
