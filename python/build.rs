//! Has the linker fold identical functions, which generic code makes many of, if it can.

use std::env::var;
use std::process::Command;

const FOLD: &str = "-Wl,--icf=all";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if var("PROFILE")? != "release" {
        return Ok(());
    }
    let (folder, flag) = (var("OUT_DIR")?, format!("-Clink-arg={FOLD}"));
    std::fs::write(format!("{folder}/empty.rs"), "")?;
    let mut trial = Command::new(var("RUSTC")?);
    trial.current_dir(folder).args(["empty.rs", "--crate-type=cdylib", &flag, "--target"]);
    trial.arg(var("TARGET")?).args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    trial.args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    if trial.output()?.status.success() {
        println!("cargo::rustc-cdylib-link-arg={FOLD}");
    }
    Ok(())
}
