//! What the asker may not see, and what Slurm has forgotten or cannot say.

use headwatch_lab::{assert_says, sh, wait_until};

use super::site::{assert_answer, config, outcome, submit, submit_as, why, why_pending};
use crate::host::slurm::{ACCOUNTING, Slurm};

fn restart(slurm: &mut Slurm, extra: &str) {
    // A controller that is killed loses the last few seconds of its state.
    sh("scontrol shutdown slurmctld");
    wait_until("slurmctld to save its state", 120, || sh("pgrep -x -r R,S,D slurmctld || true").is_empty());
    slurm.start_controller(&config(extra));
    wait_until("the nodes to register", 120, || !sh("sinfo -h -o %t").contains("unk"));
}

#[track_caller]
fn assert_cannot_say(user: &str, subject: &str, words: &[&str]) {
    let (status, text) = outcome(user, subject);
    assert_eq!(status, 2, "{text}");
    assert_says(text, words);
}

pub fn private_data(slurm: &mut Slurm) {
    let bobs = submit_as("bob", "--hold", "true");
    let anns = submit(&format!("-d afterok:{bobs}"));
    restart(slurm, &format!("{ACCOUNTING}PrivateData=cloud,jobs,usage"));
    assert_cannot_say("ann", &bobs, &["someone else's"]);
    assert_answer(&why("bob", &bobs), "held-by-user user", &[]);
    let behind = why_pending(&anns, "Dependency");
    assert_answer(&behind, "dependency nobody", &["which Slurm does not show to you"]);
    assert!(!behind.to_string().contains("held"), "{behind:#}");

    let queued = why_pending(&submit("-p busy"), "Priority|ReqNodeNotAvail");
    assert_answer(&queued, "queued nobody", &["Its place in the queue is unknown"]);
}

/// `lost` ended because node n7 failed, and `slow` at its time limit.
pub fn forgotten_jobs(slurm: &mut Slurm, lost: &str, slow: &str) {
    restart(slurm, &format!("{ACCOUNTING}PrivateData=cloud\nMinJobAge=2"));
    let is_listed = || sh("squeue -h -t all -o %i").lines().any(|id| [lost, slow].contains(&id));
    wait_until("the controller to forget the jobs", 180, || !is_listed());
    assert_answer(&why("ann", slow), "time-limit user", &["time limit of 00:01:00", "on n1"]);
    assert_answer(&why("ann", lost), "node-failed administrator", &["its node n7 failed"]);

    slurm.kill("slurmdbd");
    assert_answer(&why("root", slow), "time-limit user", &["Accounting could not be read"]);

    // Now only the log knows, and it must not tell a user what Slurm would hide.
    sh("scontrol shutdown slurmctld; chmod 644 /var/log/slurmctld.log");
    wait_until("slurmctld to end", 120, || sh("pgrep -x -r R,S,D slurmctld || true").is_empty());
    sh("rm /run/slurm/*_state* /run/slurm/clustername");
    let plain = config("PrivateData=cloud,jobs");
    slurm.start_controller(&String::from_iter(
        plain.split_inclusive('\n').filter(|line| !line.starts_with("Accounting")),
    ));
    assert_answer(
        &why("root", lost),
        "node-failed administrator",
        &["its node n7 failed", "no accounting records"],
    );
    assert_cannot_say("bob", lost, &["Slurm shows no job", "PrivateData"]);
    assert_cannot_say("root", "987654", &["Slurm shows no job 987654", "MinJobAge (300 sec)"]);
}

pub fn no_controller(slurm: &mut Slurm) {
    slurm.kill("slurmctld");
    sh("mkdir -p /etc/headwatch; printf '[slurm]\\ndeadline = \"2s\"' >/etc/headwatch/headwatch.toml");
    assert_cannot_say("ann", "1", &["Slurm's controller does not answer"]);
}
