//! Where this machine's nfs-utils takes its thread count from when the server starts.
//!
//! It goes by what is installed and not by the distribution's name, since vendors backport.

use std::path::PathBuf;

use crate::Root;

/// The last file wins, so this sorts after `parallelcluster-nfs.conf` and after the usual `zz-` names.
pub const CONF_DROP_IN: &str = "/etc/nfs.conf.d/zzz-headwatch.conf";
pub const UNIT_DROP_IN: &str = "/etc/systemd/system/nfs-server.service.d/zzz-headwatch.conf";
/// In the order in which systemd prefers them.
pub const UNIT_FOLDERS: [&str; 4] =
    ["/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
const PROGRAMS: [&str; 2] = ["/usr/sbin/rpc.nfsd", "/sbin/rpc.nfsd"];
const SHELL_FILES: [&str; 2] = ["/etc/sysconfig/nfs", "/etc/default/nfs-kernel-server"];

/// How a thread count of headwatch's own can reach the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// Through [`CONF_DROP_IN`].
    NfsConf,
    /// Through [`UNIT_DROP_IN`], which runs this program again once the server has started.
    Unit(&'static str),
}

/// A file that sets the count.
#[derive(Debug, PartialEq)]
pub struct Setting {
    pub file: PathBuf,
    /// `None` if it is not a plain number.
    pub threads: Option<u32>,
}

pub fn way(root: &Root) -> Way {
    let program = PROGRAMS.into_iter().find_map(|path| Some((path, root.read_bytes(path).ok()?)));
    // The function that reads nfs.conf.d names itself in its messages.
    let reads_folder = |code: &[u8]| memchr::memmem::find(code, b"conf_init_dir").is_some();
    match program {
        Some((path, code)) if !reads_folder(&code) || unit_passes_arguments(root) => Way::Unit(path),
        _ => Way::NfsConf,
    }
}

/// A count on the command line beats every file.
fn unit_passes_arguments(root: &Root) -> bool {
    let units = UNIT_FOLDERS.map(|folder| format!("{folder}/nfs-server.service"));
    let unit = units.iter().find_map(|unit| root.read(unit).ok());
    let drop_ins = units.iter().flat_map(|unit| conf_files(root, &format!("{unit}.d")));
    unit.into_iter().chain(drop_ins.filter_map(|file| root.read(file).ok())).any(|text| {
        let commands = assignments(&text).filter(|(_, key, _)| *key == "ExecStart");
        commands.filter_map(|(.., command)| command.split_once("rpc.nfsd")).any(|(_, rest)| !rest.is_empty())
    })
}

/// The files that set the count, with the one that wins last.
pub fn settings(root: &Root, way: Way) -> Vec<Setting> {
    let set_in = |file: PathBuf, sets: fn(&str, &str) -> bool| {
        let text = root.read(&file).ok()?;
        let (.., value) = assignments(&text).filter(|(section, key, _)| sets(section, key)).last()?;
        let number = value.rsplit(' ').next().unwrap_or_default();
        Some(Setting { file, threads: number.parse().ok() })
    };
    let in_conf = |file| {
        set_in(file, |section, key| {
            section.eq_ignore_ascii_case("nfsd") && key.eq_ignore_ascii_case("threads")
        })
    };
    let later: Vec<Option<Setting>> = match way {
        Way::NfsConf => conf_files(root, "/etc/nfs.conf.d").into_iter().map(in_conf).collect(),
        Way::Unit(_) => (SHELL_FILES.iter().map(|file| set_in(file.into(), |_, key| key == "RPCNFSDCOUNT")))
            .chain([set_in(UNIT_DROP_IN.into(), |_, key| key == "ExecStartPost")
                .filter(|it| it.threads.is_some())])
            .collect(),
    };
    in_conf("/etc/nfs.conf".into()).into_iter().chain(later.into_iter().flatten()).collect()
}

/// In the order in which nfs-utils reads them, where 9 comes before 10.
fn conf_files(root: &Root, folder: &str) -> Vec<PathBuf> {
    let names = root.list(folder).into_iter().flatten();
    let mut names: Vec<String> =
        names.filter(|name| name.ends_with(".conf") && !name.starts_with('.')).collect();
    names.sort_by_cached_key(|name| {
        let digits = name.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        (digits.parse().unwrap_or(u64::MAX), name.clone())
    });
    names.iter().map(|name| PathBuf::from(folder).join(name)).collect()
}

/// The section, key and value of each line, for nfs.conf, units and shell variables alike.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut section = "";
    text.trim_start_matches('\u{feff}').lines().filter_map(move |line| {
        let line = line.split(['#', ';']).next()?.trim();
        if let Some(header) = line.strip_prefix('[') {
            section = header.trim_end_matches(']').trim();
        }
        let (key, value) = line.split_once('=')?;
        Some((section, key.trim(), value.trim().trim_matches(['"', '\''])))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tree;

    #[test]
    fn the_way_follows_the_program_and_its_unit() {
        let (old, new) = ("conf_readfile: open", "conf_init_dir: scandir");
        let unit = Way::Unit(PROGRAMS[0]);
        for (program, command, expected) in [
            (old, "/usr/sbin/rpc.nfsd $RPCNFSDARGS", unit),
            (old, "/usr/sbin/rpc.nfsd", unit),
            (new, "/usr/sbin/rpc.nfsd", Way::NfsConf),
            (new, "/bin/sh -c '/usr/sbin/nfsdctl autostart || /usr/sbin/rpc.nfsd'", Way::NfsConf),
            (new, "/usr/sbin/rpc.nfsd 32", unit),
        ] {
            let text = format!("[Service]\nExecStart={command}\nExecStop=/usr/sbin/rpc.nfsd 0\n");
            for file in
                ["/lib/systemd/system/nfs-server.service", "/etc/systemd/system/nfs-server.service.d/a.conf"]
            {
                let (_dir, root) = tree(&[(PROGRAMS[0], program), (file, &text)]);
                assert_eq!(way(&root), expected, "{command} in {file}");
            }
        }
    }

    #[test]
    fn files_read_the_same_however_they_were_saved_and_the_winner_is_last() {
        let (_dir, root) = tree(&[
            ("/etc/nfs.conf", "[nfsd]\n# threads=99\nthreads=8\n[mountd]\nthreads=1\n"),
            ("/etc/nfs.conf.d/10-b.conf", "\u{feff}[ NFSD ]\r\nThreads = \"24\" # ours\r\n"),
            ("/etc/nfs.conf.d/9-a.conf", "[nfsd]\nthreads=$COUNT"),
            ("/etc/nfs.conf.d/old.conf.bak", "[nfsd]\nthreads=99"),
            ("/etc/sysconfig/nfs", "RPCNFSDCOUNT=\"32\"\n"),
        ]);
        let counts = |way| Vec::from_iter(settings(&root, way).iter().map(|setting| setting.threads));
        assert_eq!(counts(Way::NfsConf), [Some(8), None, Some(24)]);
        assert_eq!(counts(Way::Unit(PROGRAMS[0])), [Some(8), Some(32)]);
    }
}
