//! Lists the catalogue's files, so that a new one needs no other edit. They are read only once, and the
//! daemon locks its binary in memory, so they are packed.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=catalogue");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let names = fs::read_dir("catalogue")?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<String> = names.collect::<std::io::Result<_>>()?;
    names.retain(|name| name.ends_with(".toml"));
    names.sort();
    let mut list = String::new();
    for name in names {
        let text = fs::read(format!("catalogue/{name}"))?;
        fs::write(out.join(&name), miniz_oxide::deflate::compress_to_vec(&text, 9))?;
        list += &format!("({name:?}, include_bytes!({name:?})),");
    }
    fs::write(out.join("files.rs"), format!("&[{list}]"))
}
