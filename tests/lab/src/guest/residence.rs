//! Which parts of its program a process has in memory.

use std::fs::File;

use elf::ElfStream;
use elf::endian::NativeEndian;
use procfs::process::{MMapPath, MemoryPageFlags, PageInfo, Process};

/// Of the whole pages in a section of the mapped file called `name`, how many are in memory and how many are not.
pub fn pages_in_and_out(pid: i32, name: &str, section: &str) -> (usize, usize) {
    let (process, page) = (Process::new(pid).unwrap(), procfs::page_size());
    let first_mapping = process.maps().unwrap().into_iter().find_map(|map| match map.pathname {
        MMapPath::Path(path) if path.ends_with(name) => Some((map.address.0, path)),
        _ => None,
    });
    let (base, path) = first_mapping.unwrap_or_else(|| panic!("{name} is not mapped"));
    let mut file = ElfStream::<NativeEndian, _>::open_stream(File::open(path).unwrap()).unwrap();
    let header = file.section_header_by_name(section).unwrap().unwrap_or_else(|| panic!("no {section}"));
    let start = base + header.sh_addr;
    let pages = start.div_ceil(page) as usize..((start + header.sh_size) / page) as usize;
    let pages = process.pagemap().unwrap().get_range_info(pages).unwrap();
    assert!(!pages.is_empty(), "{section} of {name} is empty");
    let is_in =
        |page: &&PageInfo| matches!(page, PageInfo::MemoryPage(it) if it.contains(MemoryPageFlags::PRESENT));
    let present = pages.iter().filter(is_in).count();
    (present, pages.len() - present)
}
