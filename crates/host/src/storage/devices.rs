//! From a mount to the disks beneath it, through /sys.

use headwatch_model::tick::{Disk, Volume};

use super::mounts::Mount;
use crate::Root;
use crate::trace::events::device_number;

const DEEPEST_STACK: u32 = 8;

/// `None` for a file system with no block device, such as tmpfs or ZFS.
pub(super) fn volume(root: &Root, mount: &Mount) -> Option<Volume> {
    let device = match root.read(format!("/sys/dev/block/{}/uevent", mount.device)) {
        Ok(uevent) => uevent.lines().find_map(|line| line.strip_prefix("DEVNAME="))?.to_owned(),
        // btrfs reports a made-up device number.
        Err(_) => file_name(root.join(mount.source.strip_prefix("/dev/").map(|_| &mount.source)?))?,
    };
    let mut names = beneath(root, &device, DEEPEST_STACK);
    names.sort();
    names.dedup();
    let disks = names.into_iter().map(|device| Disk { serial: serial(root, &device), device }).collect();
    Some(Volume { device, mount_point: mount.point.clone(), disks, ..Volume::default() })
}

pub(super) fn is_suspended(root: &Root, device: &str) -> bool {
    device.starts_with("dm-")
        && root.read(format!("/sys/class/block/{device}/dm/suspended")).is_ok_and(|flag| flag.trim() == "1")
}

fn beneath(root: &Root, device: &str, depth: u32) -> Vec<String> {
    let directory = format!("/sys/class/block/{device}");
    let parent =
        root.join(&directory).join("partition").exists().then(|| file_name(root.join(&directory).join("..")));
    let slaves = root.list(format!("{directory}/slaves")).into_iter().flatten();
    let lower: Vec<String> = slaves.chain(parent.flatten()).collect();
    match (lower.is_empty(), depth) {
        (true, _) | (_, 0) => vec![device.into()],
        _ => lower.iter().flat_map(|device| beneath(root, device, depth - 1)).collect(),
    }
}

/// The device numbers under which the kernel traces I/O that competes with `volume`'s own.
///
/// A partition's requests appear under its whole disk. Those of LVM and md appear at every layer,
/// so there only the top counts: this volume, and the others on the same disks.
pub fn traced_numbers(root: &Root, volume: &Volume) -> Vec<u32> {
    let is_stacked =
        root.list(format!("/sys/class/block/{}/slaves", volume.device)).is_ok_and(|it| it.count() > 0);
    let disks = volume.disks.iter().map(|disk| &disk.device);
    let sharing =
        disks.flat_map(|disk| if is_stacked { above(root, disk, DEEPEST_STACK) } else { vec![disk.clone()] });
    let number = |device: String| device_number(&root.read(format!("/sys/class/block/{device}/dev")).ok()?);
    sharing.chain([volume.device.clone()]).filter_map(number).collect()
}

/// The topmost devices that are built on `device` or on its partitions.
fn above(root: &Root, device: &str, depth: u32) -> Vec<String> {
    let list = |path: String| root.list(format!("/sys/class/block/{path}")).into_iter().flatten();
    let parts = list(device.into()).filter(|name| name.starts_with(device)).chain([device.into()]);
    let holders = parts.flat_map(|part| list(format!("{part}/holders"))).filter(|_| depth > 0);
    let tops = |holder: String| {
        Some(above(root, &holder, depth - 1)).filter(|it| !it.is_empty()).unwrap_or(vec![holder])
    };
    holders.flat_map(tops).collect()
}

fn file_name(path: std::path::PathBuf) -> Option<String> {
    Some(path.canonicalize().ok()?.file_name()?.to_str()?.into())
}

/// EBS gives its volume id as the serial, without the dash.
pub(crate) fn serial(root: &Root, device: &str) -> Option<String> {
    let serial = root.read(format!("/sys/class/block/{device}/device/serial")).ok()?;
    match serial.trim() {
        "" => None,
        serial => Some(
            serial
                .strip_prefix("vol")
                .map_or(serial.into(), |id| format!("vol-{}", id.trim_start_matches('-'))),
        ),
    }
}
