//! Replayed memory and registers equal the live process's, read here without the recorder's help.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use memlens_image::Image;
use memlens_model::{Memory, Process, RegisterNumber, SymbolKind};
use memlens_process::format::{Ending, Run};
use memlens_process::record::{Guide, Pace, Plan, Survey, engine};
use memlens_process::replay::{Moment, Recording};
use memlens_process::writer::Writer;

/// Every stop up to this step is sampled, since the first are the odd ones. After it, one single step in so
/// many is.
const DENSE: u64 = 250;
const SPARSE: u64 = 37;

const PAGE: usize = 4096;

const RSEQ_SIZE: u64 = 32;
const RESUME_FLAG: u64 = 1 << 16;

unsafe extern "C" {
    /// Where glibc keeps a thread's `struct rseq`, from the thread pointer.
    safe static __rseq_offset: isize;
}

struct Sample {
    moment: u64,
    thread: u32,
    general: libc::user_regs_struct,
    vectors: libc::user_fpregs_struct,
    /// Each writable page by its address, without its bytes if they are zeros.
    pages: Vec<(u64, Vec<u8>)>,
}

struct Sampler(Vec<Sample>, Pace);

impl Guide for Sampler {
    fn survey(&mut self, image: &Image, is_program: bool) -> Result<Survey, String> {
        let symbols = image.symbols(&image.binary().unwrap(), None).unwrap();
        let own = symbols
            .iter()
            .filter(|symbol| is_program && symbol.kind == SymbolKind::Function && symbol.size > 0);
        Ok(Survey {
            own: own.map(|symbol| symbol.address..symbol.address.plus(symbol.size)).collect(),
            ..Survey::default()
        })
    }

    fn at_moment(&mut self, moment: u64, thread: u32) {
        // A signal makes the engine come back to a moment.
        self.0.pop_if(|last| last.moment == moment);
        if self.1 == Pace::SingleStep && moment > DENSE && !moment.is_multiple_of(SPARSE) {
            return;
        }
        // SAFETY: each request fills the plain C type that it is given.
        let (general, vectors) = unsafe {
            let (mut general, mut vectors) = std::mem::zeroed();
            assert_eq!(libc::ptrace(libc::PTRACE_GETREGS, thread, 0usize, &raw mut general), 0);
            assert_eq!(libc::ptrace(libc::PTRACE_GETFPREGS, thread, 0usize, &raw mut vectors), 0);
            (general, vectors)
        };
        self.0.push(Sample { moment, thread, general, vectors, pages: writable_pages(thread) });
    }
}

fn writable_pages(thread: u32) -> Vec<(u64, Vec<u8>)> {
    /// Of a thread's stack, or the like, only this much at either end is ever used.
    const ENDS: u64 = 128 * PAGE as u64;
    let memory = File::open(format!("/proc/{thread}/mem")).unwrap();
    // The fast engine's log starts 1 MiB below a multiple of 4 GiB, and goes on above it.
    let is_log = |line: &str| line.contains("fff00000-");
    let mut pages = Vec::new();
    for line in fs::read_to_string(format!("/proc/{thread}/maps"))
        .unwrap()
        .lines()
        .filter(|line| line.contains(" rw") && !is_log(line))
    {
        let mut bounds = line.split(['-', ' ']).map(|bound| u64::from_str_radix(bound, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        for address in
            (start..end).step_by(PAGE).filter(|address| address - start < ENDS || end - address <= ENDS)
        {
            let mut page = [0; PAGE];
            memory.read_exact_at(&mut page, address).unwrap();
            pages.push((address, if page == [0; PAGE] { Vec::new() } else { page.to_vec() }));
        }
    }
    pages
}

fn compare(sample: &Sample, moment: &Moment) {
    let Sample { moment: number, general: live, vectors, .. } = sample;
    let snapshot = moment.snapshot();
    let thread = &snapshot.threads[0];
    assert_eq!((thread.id, thread.pc.0), (sample.thread, live.rip), "at {number}");
    let low = [live.rax, live.rdx, live.rcx, live.rbx, live.rsi, live.rdi, live.rbp, live.rsp];
    let high = [live.r8, live.r9, live.r10, live.r11, live.r12, live.r13, live.r14, live.r15];
    let narrow = (0..).zip(low.into_iter().chain(high)).chain([
        (49, live.eflags & !RESUME_FLAG),
        (58, live.fs_base),
        (64, vectors.mxcsr.into()),
    ]);
    let wide = |parts: &[u32]| parts.iter().rev().fold(0, |value, part| value << 32 | u128::from(*part));
    let wide = (17..).zip(vectors.xmm_space.chunks(4).chain(vectors.st_space.chunks(4)).map(wide));
    for (register, value) in narrow.map(|(register, value)| (register, value.into())).chain(wide) {
        let replayed = thread.registers.get(RegisterNumber(register)).unwrap();
        let agrees = replayed
            .to_le_bytes()
            .iter()
            .zip(value.to_le_bytes())
            .all(|(replayed, live)| [live, b'*'].contains(replayed));
        assert!(agrees, "register {register} at {number}: {replayed:#x}, not {value:#x}");
    }
    // The kernel notes each thread's core there at any time. The program has this process's C library.
    let is_schedulers = |address: u64| {
        let mut pointers = snapshot.threads.iter().filter_map(|thread| thread.thread_pointer);
        pointers.any(|pointer| address.wrapping_sub(pointer.moved(__rseq_offset as i64).0) < RSEQ_SIZE)
    };
    for (address, live) in &sample.pages {
        let (mut replayed, live) = ([0; PAGE], if live.is_empty() { &[0; PAGE] } else { &live[..] });
        assert!(moment.read(*address, &mut replayed), "{address:#x} is unknown at {number}");
        if replayed == live {
            continue;
        }
        for (address, (replayed, live)) in
            (*address..).zip(replayed.iter().zip(live)).filter(|(_, (a, b))| a != b)
        {
            assert!(
                *replayed == b'*' || is_schedulers(address),
                "{address:#x} at {number}: {replayed}, not {live}"
            );
        }
    }
}

fn record_and_compare(flags: &str) {
    [Pace::SingleStep, Pace::Fast].into_iter().for_each(|pace| record_and_compare_at(pace, flags));
}

fn record_and_compare_at(pace: Pace, flags: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (program, path) = (folder.path().join("busy"), folder.path().join("busy.mlrec"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recording/programs/busy.c");
    assert!(
        Command::new("gcc")
            .args(["-pthread", flags, "-o"])
            .args([&program, &source])
            .status()
            .unwrap()
            .success()
    );
    let plan = Plan {
        arguments: vec!["busy".into()],
        variables: Vec::new(),
        program,
        from: None,
        until: None,
        max_steps: u64::MAX,
    };
    let (mut sampler, mut writer) =
        (Sampler(Vec::new(), pace), Writer::create(&path, &Run::default()).unwrap());
    let finish = engine(pace).unwrap().record(&plan, &mut sampler, &mut writer).unwrap();
    writer.keep().unwrap();
    assert_eq!(finish.ending, Ending::Exited(0));
    assert_eq!(sampler.0.iter().map(|sample| sample.thread).collect::<BTreeSet<_>>().len(), 4);

    let recording = Recording::open(&path).unwrap();
    let mut walked = recording.moment(0).unwrap();
    for sample in &sampler.0 {
        while walked.number() < sample.moment {
            walked.advance().unwrap();
        }
        compare(sample, &walked);
        if sample.moment.is_multiple_of(10 * SPARSE) {
            compare(sample, &recording.moment(sample.moment).unwrap());
        }
    }
}

#[test]
fn replay_equals_the_live_process() {
    record_and_compare("-O0");
}

#[test]
fn replay_equals_the_live_process_where_the_kernel_cannot_track_writes() {
    let rule = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut rules = [
        rule(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        rule(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_userfaultfd as u32),
        rule(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        rule(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    // SAFETY: the filter outlives the call, and binds only this thread and its children.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter), 0);
    }
    record_and_compare("-O2");
}
