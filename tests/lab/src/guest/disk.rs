//! Disks that are slow, throttled or frozen on demand.

use headwatch_lab::sh;

/// Where clients find an exported disk.
pub const EXPORT: &str = "/disk";
pub const SECOND_EXPORT: &str = "/second";

pub const OPTIONS: &str = "rw,sync,insecure,no_root_squash,no_subtree_check";
/// With no journal, concurrent writers do not queue behind one commit.
const EXT4: &str = "mke2fs -q -F -t ext4 -b 4096 -N 8192 -O ^has_journal -E nodiscard,lazy_itable_init=0";
const XFS: &str = "mkfs.xfs -q -f -K";

const JOURNALLED: &str = "mke2fs -q -F -t ext4 -b 4096 -N 8192 -J size=8 -E nodiscard,lazy_itable_init=0";
const LVM: &str = "DM_DISABLE_UDEV=1 lvm";

pub enum Layout {
    Ext4WithoutJournal,
    Xfs,
    Ext4OnLvm,
}

pub struct Disk {
    mount_point: String,
    /// Its device-mapper name and the RAM disk beneath, unless it is a throttled one.
    mapped: Option<(&'static str, &'static str)>,
}

impl Disk {
    /// QEMU holds this one to 100 IOPS, much as EBS would.
    pub fn throttled() -> Self {
        Self::format(EXT4, "/dev/vdb", format!("/export{EXPORT}"), None).exported(1)
    }

    pub fn at_70_iops(layout: Layout) -> Self {
        // An earlier scenario may have left a volume group on it.
        sh("dmsetup remove --noudevsync lab-home 2>/dev/null || true; wipefs -aq /dev/vdc");
        let (mkfs, device) = match layout {
            Layout::Ext4WithoutJournal => (EXT4, "/dev/vdc"),
            Layout::Xfs => (XFS, "/dev/vdc"),
            Layout::Ext4OnLvm => {
                sh(&format!(
                    "{LVM} vgcreate lab /dev/vdc 2>&1; {LVM} lvcreate -y -Z n -L 256M -n home lab 2>&1"
                ));
                (JOURNALLED, "/dev/mapper/lab-home")
            }
        };
        Self::format(mkfs, device, format!("/export{EXPORT}"), None).exported(1)
    }

    /// A second.
    pub fn at_10_megabytes() -> Self {
        Self::format(EXT4, "/dev/vdd", format!("/export{EXPORT}"), None).exported(1)
    }

    /// As fast as memory until it is slowed or frozen.
    pub fn in_memory() -> Self {
        Self::mapped(EXT4, "exported", "/dev/ram0", format!("/export{EXPORT}")).exported(1)
    }

    /// No two files share a block of inodes, so that no writer waits for another's.
    pub fn with_a_block_for_each_inode() -> Self {
        let mkfs = format!("{EXT4} -I 4096");
        Self::mapped(&mkfs, "exported", "/dev/ram0", format!("/export{EXPORT}")).exported(1)
    }

    pub fn second_export() -> Self {
        Self::mapped(EXT4, "second", "/dev/ram1", format!("/export{SECOND_EXPORT}")).exported(2)
    }

    pub fn second_export_on_xfs() -> Self {
        Self::mapped(XFS, "second", "/dev/ram1", format!("/export{SECOND_EXPORT}")).exported(2)
    }

    pub fn unexported(mount_point: &str) -> Self {
        Self::mapped(EXT4, "private", "/dev/ram1", mount_point.into())
    }

    fn mapped(mkfs: &str, name: &'static str, ram: &'static str, mount_point: String) -> Self {
        // XFS refuses anything under 300 MiB.
        let sectors = if mkfs == XFS { 1_048_576 } else { 524_288 };
        dmsetup(&format!("create {name} --table '0 {sectors} linear {ram} 0'"));
        Self::format(mkfs, &format!("/dev/mapper/{name}"), mount_point, Some((name, ram)))
    }

    fn format(
        mkfs: &str,
        device: &str,
        mount_point: String,
        mapped: Option<(&'static str, &'static str)>,
    ) -> Self {
        sh(&format!(
            "{mkfs} {device}
             mkdir -p {mount_point}; mount {device} {mount_point}
             head -c 4096 /dev/zero | tee {mount_point}/file{{0..127}} >/dev/null; sync"
        ));
        Self { mount_point, mapped }
    }

    fn exported(self, fsid: u32) -> Self {
        sh(&format!("exportfs -o {OPTIONS},fsid={fsid} '*:{}'", self.mount_point));
        self
    }

    /// Mounts a second export again. nfsd must be stopped first.
    pub fn remount(&self) {
        let (point, name) = (&self.mount_point, self.mapped.unwrap().0);
        sh(&format!(
            "exportfs -u '*:{point}'; exportfs -f; umount {point}; mount /dev/mapper/{name} {point}
                     exportfs -o {OPTIONS},fsid=2 '*:{point}'"
        ));
    }

    /// The kernel's name for it, such as dm-0.
    pub fn device(&self) -> String {
        sh(&format!("dmsetup info -c --noheadings -o blkdevname {}", self.mapped.unwrap().0))
    }

    /// Every operation takes this long, however many are under way.
    pub fn slow_down(&self, milliseconds: u32) {
        let (name, ram) = self.mapped.unwrap();
        dmsetup(&format!("reload {name} --table '0 524288 delay {ram} 0 {milliseconds}'"));
        self.thaw();
    }

    pub fn freeze(&self) {
        dmsetup(&format!("suspend --nolockfs {}", self.mapped.unwrap().0));
    }

    pub fn thaw(&self) {
        dmsetup(&format!("resume {}", self.mapped.unwrap().0));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // Only stopping nfsd makes it let go of the files that it has cached.
        super::nfsd::stop();
        sh(&format!("exportfs -u '*:{0}' 2>/dev/null || true; exportfs -f; umount {0}", self.mount_point));
        if let Some((name, _)) = self.mapped {
            dmsetup(&format!("remove {name}"));
        }
    }
}

fn dmsetup(arguments: &str) {
    sh(&format!("DM_DISABLE_UDEV=1 dmsetup {arguments}"));
}
