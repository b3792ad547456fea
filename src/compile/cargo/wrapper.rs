//! What memlens does when Cargo runs it as `memlens RUSTC ARGUMENTS…`, for one of the workspace's crates.
//!
//! It gives rustc a copy of the crate that mentions each type, tells Cargo the original files, and saves
//! the call for [`replay`](super::replay).

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use super::call::{Call, Request};
use super::environment;
use super::replay::Saved;
use crate::compile::{Error, digest, rust};

/// The variable that says that Cargo is the caller. It holds the target folder.
const SIGN: &str = "MEMLENS_WRAPS_RUSTC";

/// The variable with a digest of each variable that Cargo inherits. Those may be secret, and are not saved.
const INHERITED: &str = "MEMLENS_INHERITED";

/// Makes a run of Cargo call this program in place of rustc.
pub(super) fn install(cargo: &mut Command, target_folder: &Path) -> io::Result<()> {
    let inherited: Vec<_> = env::vars_os().map(digest).collect();
    cargo.env("RUSTC_WORKSPACE_WRAPPER", env::current_exe()?);
    cargo.env(SIGN, target_folder).env(INHERITED, inherited.join(","));
    Ok(())
}

/// Stands in for rustc or for a runner, if this process was started for that, and gives the exit status.
pub fn run_if_called() -> Option<Result<u8, Error>> {
    let target_folder = env::var_os(SIGN)?;
    let mut words = env::args_os().skip(1);
    let (rustc, arguments) = (words.next()?, words.collect());
    if rustc == environment::ASK {
        return Some(environment::print().map(|()| 0).map_err(Error::from));
    }
    let succeeded = rust::with_parser_stack(|| run(rustc, arguments, target_folder.as_ref()));
    Some(succeeded.map(|succeeded| u8::from(!succeeded)))
}

fn run(rustc: OsString, arguments: Vec<OsString>, target_folder: &Path) -> Result<bool, Error> {
    let call = Call { rustc, arguments, folder: env::current_dir()?, variables: added_variables() };
    let Some(unit) = call.unit() else {
        let status = Command::new(&call.rustc).args(&call.arguments).status();
        return Ok(status.map_err(|source| call.cannot_start(source))?.success());
    };
    let _lock = unit.lock()?;
    let Some(attempt) = call.compile(&unit, &Request::default(), None)? else { return Ok(false) };
    let output = &attempt.output;
    if output.status.success() {
        Saved { products: attempt.products(), call }.write(&unit, target_folder)?;
    }
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    Ok(output.status.success())
}

/// A command for rustc that does not pass the sign on, as a procedural macro may itself run memlens.
pub(super) fn unwrapped(rustc: &OsStr) -> Command {
    let mut command = Command::new(rustc);
    command.env_remove(SIGN);
    command
}

/// What Cargo, its configuration and the build script have put into the environment.
fn added_variables() -> Vec<(String, String)> {
    let inherited = env::var(INHERITED).unwrap_or_default();
    let is_kept = |variable: &(OsString, OsString)| match &*variable.0.to_string_lossy() {
        // The last names the pipes of a job server that ends with Cargo.
        SIGN | INHERITED | "RUSTC_WORKSPACE_WRAPPER" | "CARGO_MAKEFLAGS" => false,
        // Under another Cargo, these may be inherited with the very same value.
        "CARGO" => true,
        name if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") => true,
        _ => !inherited.contains(&digest(variable)),
    };
    let as_text =
        |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    env::vars_os().filter(is_kept).filter_map(as_text).collect()
}
