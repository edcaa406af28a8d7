//! Counts of things: trackable resources (TRES), generic ones (GRES), features and an array's tasks.

use headwatch_slurm::parse::values::{self, leading, present};

/// The figure for `name` in "cpu=4,mem=8G,gres/gpu=2". Memory is in MiB.
pub fn tres(list: &str, name: &str) -> Option<u64> {
    let value = list.split(',').find_map(|item| item.strip_prefix(name)?.strip_prefix('='))?;
    if name == "mem" { values::memory(value) } else { leading(value) }
}

#[derive(Debug, PartialEq)]
pub struct Gres<'a> {
    /// With the type, if it has one: "gpu" or "gpu:a100".
    pub name: &'a str,
    pub count: u64,
}

/// From a node's "gpu:a100:2(S:0,1),nvme", or a job's "gres:gpu:2", "gres/gpu:2" or "gres/gpu=2".
pub fn gres(list: &str) -> impl Iterator<Item = Gres<'_>> {
    present(list).split(',').filter_map(|item| {
        let item = item.split('(').next()?;
        let item = item.strip_prefix("gres:").or(item.strip_prefix("gres/")).unwrap_or(item);
        let counted = item.rsplit_once([':', '=']).and_then(|(name, count)| {
            let digits = count.trim_end_matches(['K', 'M', 'G', 'T']);
            let power =
                "KMGT".find(&count[digits.len()..]).filter(|_| digits != count).map_or(0, |at| at + 1);
            Some((name, digits.parse::<u64>().ok()?.saturating_mul(1 << (10 * power))))
        });
        let (name, count) = counted.unwrap_or((item, 1));
        name.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(Gres { name, count })
    })
}

/// How many of `name` a node's list has. "gpu" takes any type.
pub fn gres_count(list: &str, name: &str) -> u64 {
    let is_meant =
        |its: &str| its.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'));
    gres(list).filter(|gres| is_meant(gres.name)).fold(0, |sum, gres| sum.saturating_add(gres.count))
}

/// Whether a node with `features` can serve `constraint`. Brackets and counts bind the job's nodes
/// as a set, so there a node passes if it could be one of them.
pub fn has_features(constraint: &str, features: &str) -> bool {
    let has = |name: &str| features.split(',').any(|feature| feature == name);
    if constraint.is_empty() || constraint.contains('*') {
        return true;
    }
    if constraint.contains(['[', '(']) {
        return constraint
            .split(['[', ']', '(', ')', '&', '|', ','])
            .any(|name| !name.is_empty() && has(name));
    }
    // Slurm reads from left to right, and neither sign binds more tightly.
    let (mut holds, mut is_or) = (true, false);
    for part in constraint.split_inclusive(['&', '|', ',']) {
        let present = has(part.trim_end_matches(['&', '|', ',']));
        holds = if is_or { holds || present } else { holds && present };
        is_or = part.ends_with('|');
    }
    holds
}

/// Whether `task` is one of "7", "7-16%4" or "1,5-9:2".
pub fn has_task(tasks: &str, task: u32) -> bool {
    tasks.trim_matches(['[', ']']).split(',').any(|range| {
        let after = |sign| range.split_once(sign).and_then(|(_, rest)| leading::<u32>(rest));
        leading(range).is_some_and(|first: u32| {
            (first..=after('-').unwrap_or(first)).contains(&task)
                && (task - first).is_multiple_of(after(':').unwrap_or(1))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_release_spells_gres_its_own_way() {
        for text in ["gres:gpu:a100:2", "gres/gpu:a100:2", "gres/gpu:a100=2", "gpu:a100:2(S:0,1)"] {
            assert_eq!(Vec::from_iter(gres(text)), [Gres { name: "gpu:a100", count: 2 }], "{text}");
        }
        let node = "gpu:a100:2,gpu:t4,gpumem:1K";
        assert_eq!(
            ["gpu", "gpu:t4", "gpu:a10", "gpumem"].map(|name| gres_count(node, name)),
            [3, 1, 0, 1024]
        );
    }

    #[test]
    fn constraints_are_read_from_left_to_right() {
        let verdicts = ["a&b", "a&c", "c|a", "a|b&c", "[c|b]", "[c|d]"].map(|it| has_features(it, "a,b"));
        assert_eq!(verdicts, [true, false, true, false, true, false]);
    }

    #[test]
    fn tasks_have_ranges_steps_and_a_throttle() {
        assert_eq!(Vec::from_iter((0..12).filter(|task| has_task("1,5-9:2%4", *task))), [1, 5, 7, 9]);
    }
}
