//! Whose a thread is, and what users are called.

use std::collections::HashMap;
use std::sync::Arc;

use headwatch_model::trace::{Process, Task};

use crate::Root;

const KTHREADD: u32 = 2;

/// Reads only `status`. A process's `cmdline` can block for as long as its disk does.
pub fn identify(root: &Root, thread: u32) -> Task {
    let Some((name, [process, parent, uid])) = status(root, thread) else { return Task::Ended };
    if parent == KTHREADD {
        return if name == "nfsd" {
            Task::Nfsd
        } else {
            Task::Kernel { is_journal: name.starts_with("jbd2") }
        };
    }
    let leader = (process != thread).then(|| status(root, process)).flatten();
    Task::Process(Arc::new(Process::new(process, &leader.map_or(name, |(name, _)| name), Some(uid))))
}

fn status(root: &Root, thread: u32) -> Option<(String, [u32; 3])> {
    let text = root.read(format!("/proc/{thread}/status")).ok()?;
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
    let number = |key: &str| value(key)?.split_whitespace().next()?.parse().ok();
    Some((value("Name:\t")?.into(), [number("Tgid:")?, number("PPid:")?, number("Uid:")?]))
}

/// From /etc/passwd alone, since LDAP can hang.
pub fn user_names(root: &Root) -> HashMap<u32, String> {
    let passwd = root.read("/etc/passwd").unwrap_or_default();
    let entries = passwd.lines().rev().filter_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        Some((fields.nth(1)?.parse().ok()?, name.into()))
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tree;

    #[test]
    fn a_thread_counts_as_its_process_and_no_user_can_pass_for_nfsd() {
        let status =
            |name, process, parent| format!("Name:\t{name}\nTgid:\t{process}\nPPid:\t{parent}\nUid:\t7\t7\n");
        let (_dir, root) = tree(&[
            ("/proc/10/status", &status("nfsd", 10, 2)),
            ("/proc/11/status", &status("nfsd", 11, 1)),
            ("/proc/12/status", &status("`a b`", 12, 1)),
            ("/proc/13/status", &status("worker", 12, 1)),
        ]);
        let process =
            |pid, name: &str| Task::Process(Process { pid, name: name.into(), uid: Some(7) }.into());
        let found = [10, 11, 13, 14].map(|thread| identify(&root, thread));
        assert_eq!(found, [Task::Nfsd, process(11, "nfsd"), process(12, "_a_b_"), Task::Ended]);
    }
}
