//! Embeds every file of `library/`, so that a new file is a new built-in scenario.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=library");
    let mut names = Vec::new();
    for entry in fs::read_dir("library")? {
        let file = entry?.file_name();
        let name = file.to_str().and_then(|file| file.strip_suffix(".toml"));
        // Editors leave hidden lock and swap files beside the ones that they have open.
        names.extend(name.filter(|name| !name.starts_with('.')).map(str::to_owned));
    }
    names.sort();
    let entries = names.iter().map(|name| {
        let path = format!("/library/{name}.toml");
        format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n")
    });
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR for build scripts");
    fs::write(Path::new(&folder).join("library.rs"), format!("&[{}]", String::from_iter(entries)))
}
