//! Names the setting that keeps this process from tracing its own child.

use std::{fs, io};

/// Why a request to trace failed with `error`.
pub(crate) fn reason(error: &io::Error) -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let status = read("/proc/thread-self/status");
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map_or("0", str::trim);
    let scope = read("/proc/sys/kernel/yama/ptrace_scope");
    if let scope @ ("2" | "3") = scope.trim() {
        let remedy = if scope == "2" {
            "`sudo sysctl kernel.yama.ptrace_scope=1` allows it"
        } else {
            "only a reboot with a lower value allows it"
        };
        format!("kernel.yama.ptrace_scope is {scope}; {remedy}")
    } else if read("/sys/fs/selinux/booleans/deny_ptrace").starts_with('1') {
        "SELinux's deny_ptrace is on; `sudo setsebool deny_ptrace off` allows it".into()
    } else if field("TracerPid:") != "0" {
        format!(
            "process {} traces memlens and its children, and a process has only one tracer",
            field("TracerPid:")
        )
    } else if field("Seccomp:") != "0" {
        "a seccomp filter refuses it; start a container with --cap-add=SYS_PTRACE or --security-opt seccomp=unconfined".into()
    } else {
        format!("{error}; a security module such as AppArmor or SELinux may be the cause")
    }
}
