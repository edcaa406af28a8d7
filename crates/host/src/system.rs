//! CPU, memory and pressure, and what sort of machine this is.

use headwatch_model::tick::{Stalls, System};
use procfs::{FromBufRead, FromBufReadSI, KernelStats, Meminfo};

use crate::{Error, Result, Root};

pub fn read(root: &Root) -> Result<System> {
    let stats = root
        .parse("/proc/stat", |text| {
            KernelStats::from_buf_read(text.as_bytes(), procfs::current_system_info()).ok()
        })
        .map_err(Error::required)?;
    let memory = (root.parse("/proc/meminfo", |text| Meminfo::from_buf_read(text.as_bytes()).ok()))
        .map_err(Error::required)?;
    let cpu = stats.total;
    let spare = cpu.idle + cpu.nice + cpu.iowait.unwrap_or(0);
    let steal = cpu.steal.unwrap_or(0);
    Ok(System {
        cpus: stats.cpu_time.len() as u32,
        cpu_total: spare + steal + cpu.user + cpu.system + cpu.irq.unwrap_or(0) + cpu.softirq.unwrap_or(0),
        cpu_spare: spare,
        cpu_steal: steal,
        memory_total: memory.mem_total,
        memory_available: memory.mem_available.unwrap_or(memory.mem_free + memory.cached),
        stalls: stalls(root),
        instance_type: instance_type(root),
    })
}

/// The firmware knows it, so the metadata service need not be asked.
pub fn instance_type(root: &Root) -> Option<String> {
    let firmware = |name: &str| Some(root.read(format!("/sys/class/dmi/id/{name}")).ok()?.trim().to_owned());
    firmware("sys_vendor").filter(|vendor| vendor == "Amazon EC2").and_then(|_| firmware("product_name"))
}

/// Such as "Ubuntu 22.04.5 LTS". It reads the root disk, which the daemon's sources must not.
pub fn distribution(root: &Root) -> Option<String> {
    let text = root.read("/etc/os-release").ok()?;
    shlex::split(text.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?.trim())?.pop()
}

/// The release of ParallelCluster that built this machine's image.
pub fn parallelcluster_release(root: &Root) -> Option<String> {
    let stamp = root.read("/opt/parallelcluster/.bootstrapped").ok()?;
    Some(stamp.trim().strip_prefix("aws-parallelcluster-cookbook-")?.into())
}

fn stalls(root: &Root) -> Option<Stalls> {
    let total_ms = |resource: &str| {
        let text = root.read(format!("/proc/pressure/{resource}")).ok()?;
        Some(procfs::parse_pressure_record(text.lines().next()?).ok()?.total / 1000)
    };
    Some(Stalls { cpu: total_ms("cpu")?, memory: total_ms("memory")?, io: total_ms("io")? })
}

pub fn kernel_release(root: &Root) -> String {
    root.read("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into()
}

pub fn boot_id(root: &Root) -> String {
    root.read("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}
