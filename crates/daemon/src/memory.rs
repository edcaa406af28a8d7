//! Keeps the daemon small, and in memory.

use std::fs::File;
use std::ptr::NonNull;

use anyhow::{Context, Result};
use elf::ElfStream;
use elf::endian::NativeEndian;
use nix::sys::mman::{MlockAllFlags, MmapAdvise, madvise, mlockall, munlock};
use procfs::process::{MMapPath, Process};

/// A quarter of the binary, which only the loader and a panic read.
const COLD_SECTIONS: [&str; 4] = [".rela.dyn", ".gcc_except_table", ".eh_frame_hdr", ".eh_frame"];

/// Call before any thread starts. A huge page would round each one's stack up to 2 MiB, and with a heap
/// for each, what one has freed would be of no use to the others.
#[allow(unsafe_code)]
pub fn pack_tightly() {
    let _ = nix::sys::prctl::set_thp_disable(true);
    // SAFETY: it takes no pointer, and there is no other thread yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}

/// Call before any thread starts. The code for a raise or an alert first runs on the worst day, when
/// the root disk may be too hung to supply it. The helper processes share these pages.
pub fn lock_code() {
    let _ = mlockall(MlockAllFlags::MCL_CURRENT);
    let _ = release_cold_sections();
}

#[allow(unsafe_code)]
fn release_cold_sections() -> Result<()> {
    let (process, page) = (Process::myself()?, procfs::page_size());
    let (path, maps) = (MMapPath::Path(process.exe()?), process.maps()?);
    let mut binary = ElfStream::<NativeEndian, _>::open_stream(File::open("/proc/self/exe")?)?;
    for name in COLD_SECTIONS {
        let Some(section) = binary.section_header_by_name(name)? else { continue };
        let first = section.sh_offset.next_multiple_of(page);
        let end = (section.sh_offset + section.sh_size) / page * page;
        let mapping = maps.iter().find(|map| {
            let mapped = map.offset..=map.offset + (map.address.1 - map.address.0);
            map.pathname == path && first < end && mapped.contains(&first) && mapped.contains(&end)
        });
        let Some(mapping) = mapping else { continue };
        let start = std::ptr::without_provenance_mut((mapping.address.0 + first - mapping.offset) as usize);
        let (start, length) = (NonNull::new(start).context("a mapping at zero")?, (end - first) as usize);
        // SAFETY: these pages hold nothing but that section, which is never written, so the next read
        // of one gets the same bytes from the file.
        unsafe { munlock(start, length).and_then(|()| madvise(start, length, MmapAdvise::MADV_DONTNEED))? };
    }
    Ok(())
}

/// Keeps the threads' stacks out of swap, without reserving the whole of each. The kernel fills the
/// stack of a thread that is being started meanwhile, so call it when none is.
pub fn lock_as_used() {
    let _ = mlockall(MlockAllFlags::MCL_CURRENT | MlockAllFlags::from_bits_retain(nix::libc::MCL_ONFAULT));
}

/// glibc would otherwise keep a large poll's freed memory until the next.
#[allow(unsafe_code)]
pub fn give_back_unused() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
