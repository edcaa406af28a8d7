//! /proc/net/rpc/nfsd. It takes no lock, so it answers even when nfsd is wedged.

use headwatch_model::tick::{NfsdCounters, OPERATIONS};

use crate::{Error, ProcFile, Result, Root};

/// The NFSv3 procedures and NFSv4 operations of each class in `OPERATIONS`.
const NUMBERS: [(&[usize], &[usize]); OPERATIONS.len()] = [
    (&[6], &[25, 68]),
    (&[7], &[38]),
    (&[21], &[5]),
    (&[1, 4, 18], &[3, 9]),
    (&[3], &[15]),
    (&[], &[4, 12, 18]),
    (&[16, 17], &[26]),
    (&[2, 8, 9, 12, 13, 14], &[6, 28, 29, 34]),
];

pub fn read(root: &Root) -> Result<NfsdCounters> {
    read_again(&mut ProcFile::default(), root)
}

pub fn read_again(file: &mut ProcFile, root: &Root) -> Result<NfsdCounters> {
    file.parse(root, "/proc/net/rpc/nfsd", parse).map_err(|error| match error {
        Error::Absent(_) => Error::Absent("this machine has no NFS server".into()),
        failed => failed,
    })
}

/// Goes by label, because kernels add and drop both lines and fields.
pub fn parse(text: &str) -> Option<NfsdCounters> {
    let lines: Vec<(&str, &str)> =
        text.lines().filter_map(|line| line.trim_ascii_start().split_once([' ', '\t'])).collect();
    let line = |label: &str| -> Vec<u64> {
        let fields = lines.iter().find(|(name, _)| *name == label).map_or("", |(_, fields)| fields);
        fields.split_ascii_whitespace().map_while(|field| field.parse().ok()).collect()
    };
    let (io, rpc, v3, v4) = (line("io"), line("rpc"), line("proc3"), line("proc4ops"));
    // The first field of these lines is their length.
    let sum = |line: &[u64], numbers: &[usize]| {
        numbers.iter().filter_map(|n| line.get(n + 1)).fold(0, |sum: u64, count| sum.wrapping_add(*count))
    };
    Some(NfsdCounters {
        threads: (*line("th").first()?).try_into().ok()?,
        calls: *rpc.first()?,
        accepts: *line("net").get(3)?,
        read_bytes: *io.first()?,
        written_bytes: *io.get(1)?,
        // Stale file handles, and bad credentials, which is what an unknown client's are called.
        refused: line("fh").first().unwrap_or(&0).wrapping_add(*rpc.get(3).unwrap_or(&0)),
        operations: NUMBERS.map(|(in_v3, in_v4)| sum(&v3, in_v3).wrapping_add(sum(&v4, in_v4))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "rc 0 0 9\nio 10 20\nth 16 0 0.000 0.000\nnet 9 0 9 4\nrpc 9 0 0 0 0\n";

    #[test]
    fn every_layout_gives_the_same_counters() {
        for length in [40, 59, 72, 76] {
            let mut operations = vec!["0"; length];
            operations[38] = "7";
            let v4 = format!("proc4ops {length} {}\n", operations.join(" "));
            for extra in ["", "ra 32 0 0\n", "wdeleg_getattr 15\n", "proc2 2 1 1\n"] {
                let counters = parse(&format!("{HEAD}{extra}proc3 8 0 0 0 0 0 0 5 1\n{v4}")).unwrap();
                assert_eq!((counters.threads, counters.calls, counters.accepts), (16, 9, 4));
                assert_eq!((counters.read_bytes, counters.written_bytes), (10, 20));
                assert_eq!(counters.operations[..2], [5, 8]);
            }
        }
    }

    #[test]
    fn a_missing_line_is_not_zero() {
        assert!(parse(HEAD).is_some());
        assert_eq!(parse(&HEAD.replace("th ", "xx ")), None);
    }
}
