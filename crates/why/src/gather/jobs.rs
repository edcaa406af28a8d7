//! Finds a job in the controller, in accounting or in the log, and then what bears on it.

use std::collections::{BTreeMap, BTreeSet};

use headwatch_slurm::live;
use headwatch_slurm::parse::records::{self, Record};
use headwatch_slurm::parse::values::leading;

use super::logs::Logged;
use super::{Error, Inquiry};
use crate::JobId;
use crate::facts::{Case, Listing, Root};
use crate::judge::{self, Groups, dependency};
use crate::parse::job::{self, Job, Queued};
use crate::parse::job_log;
use crate::parse::reason::Reason;

/// Of the nodes that are in a job's way, those whose history is read.
const MOST_NODES_TRACED: usize = 32;

impl Inquiry<'_> {
    pub(super) fn about_job(&mut self, id: JobId) -> Result<Vec<Case>, Error> {
        let mut cases = self.find(id)?;
        if cases.is_empty() {
            return Err(self.unknown_job(id));
        }
        let mut nodes = BTreeSet::new();
        for case in cases.iter_mut().take(judge::MOST_CASES) {
            if case.job.waits_for() == Some(Reason::Dependency) {
                case.root = self.find_root(&case.job);
            }
            nodes.extend(match &case.root {
                Some(Root { case: Some(root), .. }) => self.read_related(root),
                _ => self.read_related(case),
            });
        }
        if !nodes.is_empty() {
            self.read_node_logs(&nodes);
        }
        Ok(cases)
    }

    fn unknown_job(&self, id: JobId) -> Error {
        let hidden = if self.facts.jobs_are_private { ", or it is someone else's (PrivateData)" } else { "" };
        let kept = self.facts.setting("MinJobAge");
        let mut lines = vec![format!(
            "Slurm shows no job {id}. It never existed, or it ended longer ago than MinJobAge ({kept}){hidden}."
        )];
        lines.extend(self.facts.unchecked.iter().map(|unchecked| format!("  {unchecked}")));
        Error::Failed(lines.join("\n"))
    }

    fn has_accounting(&self) -> bool {
        self.facts.setting("AccountingStorageType").contains("slurmdbd")
    }

    /// Gives each record of a job or an array that the controller shows.
    fn list(
        &mut self,
        selector: &str,
        [flag, format]: [&str; 2],
        parse: fn(&str) -> Option<Job>,
        each: &mut dyn FnMut(Job),
    ) -> Result<(), Error> {
        let (mut lines, mut understood) = (0, 0);
        let arguments = ["-a", "-h", "-t", "all", "-S", "i", "-j", selector, flag, format];
        let listed = self.run("squeue", &arguments, &mut |line| {
            lines += 1;
            understood += parse(line).map(&mut *each).iter().count();
        });
        match listed {
            Err(live::Error::Failed(complaint)) if complaint.contains("Invalid job id") => Ok(()),
            Ok(()) if lines > 0 && understood == 0 => {
                Err(Error::Failed("squeue's output is not understood".into()))
            }
            other => Ok(other?),
        }
    }

    /// One case for each way in which the job, or the tasks of the array, fare.
    fn find(&mut self, id: JobId) -> Result<Vec<Case>, Error> {
        let mut groups = Groups::new(id);
        // The whole array is asked for, since only that shows its throttle.
        self.list(&id.job.to_string(), ["-o", job::OUTLINE], Job::from_outline, &mut |job| groups.add(job))?;
        let is_live = !groups.is_empty();
        if !is_live {
            // One that has not ended is hidden from the caller, or lost by the controller.
            self.read_accounting(id, &mut |job| {
                if job.has_ended() {
                    groups.add(job)
                }
            });
        }
        let mut log = None;
        // The log does not say whose job it was, so it must not show one that Slurm hides.
        if groups.is_empty() && !self.facts.jobs_are_private {
            jobs_in(log.insert(self.read_job_log(id.job))).for_each(|job| groups.add(job));
        }
        let mut cases = groups.into_cases();
        for Case { job, events, .. } in cases.iter_mut().take(judge::MOST_CASES) {
            if is_live {
                let (id, excluded_nodes) = (job.id, job.excluded_nodes.clone());
                self.list(&job.selector(), ["-O", &Job::format()], Job::from_squeue, &mut |whole| {
                    // The first part of a heterogeneous job brings the others with it.
                    if whole.base.id == job.base.id {
                        *job = Job { id, excluded_nodes: excluded_nodes.clone(), ..whole }
                    }
                })?;
            }
            if job.has_ended() && is_live && self.has_accounting() {
                self.read_accounting(job.id, &mut |accounted| {
                    job.add_step(&accounted);
                    job.step_out_of_memory |= accounted.step_out_of_memory;
                    job.cancelled_by = accounted.cancelled_by;
                });
            }
            let canceller_is_unknown = job.state == "CANCELLED" && job.cancelled_by.is_none();
            if job.restarts > 0 || job.state.ends_with("_FAIL") || canceller_is_unknown {
                let log = log.get_or_insert_with(|| self.read_job_log(id.job)).iter();
                // A controller that lost its state gives the same numbers out again.
                let since = job.submitted.filter(|_| job.restarts == 0).unwrap_or(0);
                let is_its = |it: &&Logged| it.id == job.id || it.id == JobId { task: None, ..job.id };
                events.extend(
                    log.filter(is_its).filter(|it| it.time >= since).map(|it| (it.time, it.event.clone())),
                );
            }
        }
        Ok(cases)
    }

    fn read_accounting(&mut self, id: JobId, each: &mut dyn FnMut(Job)) {
        if !self.has_accounting() {
            return self.note("This cluster keeps no accounting records".into());
        }
        let mut last: Option<Job> = None;
        let arguments = ["-n", "-P", "--units=M", "-j", &id.to_string(), "-o", job::ACCOUNTED];
        self.try_run("Accounting", "sacct", &arguments, &mut |line| match Job::from_sacct(line) {
            Some((step, true)) => last.iter_mut().for_each(|job| job.add_step(&step)),
            Some((job, false)) => last.replace(job).into_iter().for_each(&mut *each),
            None => {}
        });
        last.into_iter().for_each(each);
    }

    fn find_root(&mut self, job: &Job) -> Option<Root> {
        self.read_queue();
        let mut root = dependency::root(job, self.facts.queue.as_deref().unwrap_or_default())?;
        let waiter = root.through.last().copied().unwrap_or(job.id);
        let on = root.term.on.or_else(|| self.oldest_with_same_name(waiter));
        // Each task waits for the task of the same index.
        let on =
            on.map(|on| if root.term.kind == "aftercorr" { JobId { task: waiter.task, ..on } } else { on });
        let cases = on.map_or(Ok(Vec::new()), |on| self.find(on));
        let cases = cases.map_err(|error| self.note(error.to_string())).unwrap_or_default();
        root.case = dependency::deciding_case(cases, root.term.failed).map(Box::new);
        Some(root)
    }

    /// The oldest unfinished job with the owner and the name of this one.
    fn oldest_with_same_name(&mut self, id: JobId) -> Option<JobId> {
        let (mut described, mut others) = (None, Vec::new());
        self.try_run(
            "The job's name",
            "squeue",
            &["-a", "-h", "-j", &id.to_string(), "-o", "%U %j"],
            &mut |line| {
                described.get_or_insert(line.to_owned());
            },
        );
        let (uid, name) = described.as_ref()?.split_once(' ')?;
        let arguments = ["-a", "-h", "-o", "%F", &format!("--user={uid}"), &format!("--name={name}")];
        self.try_run("The jobs with the same name", "squeue", &arguments, &mut |line| {
            others.extend(JobId::parse(line))
        });
        others.into_iter().filter(|other| other.job != id.job).min()
    }

    fn read_queue(&mut self) {
        if self.facts.queue.is_none() {
            let mut queue = Vec::new();
            let arguments = ["-a", "-h", "-S", "i", "-O", &Queued::format()];
            let is_read = self
                .try_run("The queue", "squeue", &arguments, &mut |line| queue.extend(Queued::parse(line)));
            self.facts.queue = is_read.then_some(queue);
        }
    }

    /// Reads what the job's state and reason point at. Returns the nodes whose history matters.
    fn read_related(&mut self, case: &Case) -> Vec<String> {
        let reason = case.job.waits_for();
        if reason.is_some() && self.facts.partitions.is_none() {
            self.facts.partitions = self.listing("partitions");
        }
        match reason {
            Some(Reason::Limit) => self.read_limits(&case.job),
            Some(Reason::Licences) => self.facts.licences = self.listing("licenses"),
            Some(Reason::Turn | Reason::Nodes | Reason::Reservation) => {
                self.read_placement();
                if case.job.reason != "BadConstraints" {
                    self.read_queue();
                }
            }
            _ => {}
        }
        if judge::depends_on_nodes(case) {
            self.read_nodes();
        }
        judge::nodes_in_the_way(case, &self.facts).into_iter().take(MOST_NODES_TRACED).collect()
    }

    fn read_placement(&mut self) {
        self.facts.reservations = self.listing("reservations");
        if self.facts.setting("TopologyPlugin").contains("tree") {
            let switches =
                |lines: Listing| lines.0.iter().filter_map(|line| records::switch(line).ok()?).collect();
            self.facts.switches = self.listing("topology").map(switches);
        }
    }

    fn read_limits(&mut self, job: &Job) {
        let mut lines = Vec::new();
        let arguments = ["-o", "show", "assoc_mgr", "flags=assoc,qos"];
        let is_read = self.try_run("The limits", "scontrol", &arguments, &mut |line| {
            let user =
                Record::new(line, &["Partition"]).get("UserName").and_then(|user| user.split_once('('));
            if user.is_none_or(|(_, uid)| leading(uid) == job.base.uid) {
                lines.push(line.into());
            }
        });
        self.facts.limits = is_read.then_some(Listing(lines));
    }
}

/// The jobs whose end the log shows.
fn jobs_in(log: &[Logged]) -> impl Iterator<Item = Job> + use<> {
    let mut jobs: BTreeMap<JobId, Job> = BTreeMap::new();
    for Logged { id, number, time, event } in log {
        let job = jobs.entry(*id).or_default();
        (job.id, job.base.id, job.base.count) = (*id, *number, 1);
        job.tasks = id.task.map(|task| task.to_string()).unwrap_or_default();
        job_log::apply(job, *time, event);
    }
    jobs.into_values().filter(Job::has_ended)
}
