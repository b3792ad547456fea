//! Empty, cut-off and damaged files get an answer or a refusal that names them, within 2 GB and 5 seconds.
//!
//! `MEMLENS_SEED` chooses other damage, `MEMLENS_TRIALS` how many times each file is damaged, and `MEMLENS`
//! another build to try.

mod bytes;
mod commands;
mod findings;
mod programs;
mod recording;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod runs;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use fastrand::Rng;

use crate::support::{Scratch, repository, seed};

/// A folder with the sources of `tests/programs/damage`, in which `build` has been run.
fn built(build: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(&format!("cp '{}'/* . && {build}", repository("tests/programs/damage").display()));
    scratch
}

/// Runs memlens under the caps. Gives its status and its messages, or else what it did wrong.
///
/// The cap is on the processor's time, which a busy machine does not change.
fn capped(scratch: &Scratch, words: &[&str]) -> Result<(i32, String), String> {
    let memlens = std::env::var("MEMLENS").unwrap_or(env!("CARGO_BIN_EXE_memlens").into());
    let output = Command::new("sh")
        .args(["-c", "ulimit -c 0; ulimit -d 2097152; ulimit -t 5; exec \"$@\"", "sh", &memlens])
        .args(words)
        .current_dir(scratch.path(""))
        .env("RAYON_NUM_THREADS", "2")
        .env_remove("DEBUGINFOD_URLS")
        .env_remove("CLICOLOR_FORCE")
        .env_remove("RUST_BACKTRACE")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.code() {
        _ if [&output.stdout, &output.stderr].iter().any(|text| text.contains(&0x1b)) => {
            Err("it printed an escape".into())
        }
        // An answer that says itself what it lacks, as that of a cut-off core does.
        Some(2) if said.is_empty() && !output.stdout.is_empty() => Ok((1, said)),
        Some(status @ 0..=2) if !said.contains("panicked") => Ok((status, said)),
        _ => Err(format!("{}: {}", output.status, said.trim())),
    }
}

/// A file that is damaged again and again, while commands read it or the input that it belongs to.
struct Victim<'a> {
    scratch: &'a Scratch,
    file: &'a str,
    input: &'a str,
    lines: &'a [&'a str],
}

impl Victim<'_> {
    /// Tries it empty, as prose and cut in half, then cut anywhere and with bytes overwritten.
    #[track_caller]
    fn survives(&self) {
        let sound = self.scratch.read(self.file);
        let (mut dice, mut faults) = (self.dice(&sound), Vec::new());
        for (what, bytes) in [("empty", &b""[..]), ("prose", &b"hello\n".repeat(99))] {
            faults.extend(self.fault(what, bytes, dice.usize(..), self.file == self.input));
        }
        faults.extend(self.fault("half", &sound[..sound.len() / 2], dice.usize(..), false));
        self.put(&sound);
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        self.survives_with(|sound, dice| {
            let mut damaged = sound.to_vec();
            match dice.choice([0, 1, 2, 4, 8, 16, 64]).unwrap() {
                0 => damaged.truncate(bytes::place(sound, dice)),
                count => (0..count).for_each(|_| bytes::overwrite(&mut damaged, dice)),
            }
            damaged
        });
    }

    /// Tries what `damage` makes of it, with one command after another.
    #[track_caller]
    fn survives_with(&self, damage: impl Fn(&[u8], &mut Rng) -> Vec<u8>) {
        let sound = self.scratch.read(self.file);
        let mut dice = self.dice(&sound);
        let (status, said) = capped(self.scratch, &commands::words(self.lines[0], self.input)).unwrap();
        assert_eq!(status, 0, "the sound {}: {said}", self.file);
        let trials = std::env::var("MEMLENS_TRIALS").map_or(self.lines.len(), |count| count.parse().unwrap());
        let trial = |trial: usize| self.fault(&trial.to_string(), &damage(&sound, &mut dice), trial, false);
        let faults: Vec<_> = (0..trials).filter_map(trial).collect();
        self.put(&sound);
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    fn dice(&self, sound: &[u8]) -> Rng {
        Rng::with_seed(seed() << 32 ^ sound.len() as u64)
    }

    /// What goes wrong with the `line`th command, if the file has these bytes. They are then kept.
    fn fault(&self, trial: &str, bytes: &[u8], line: usize, must_refuse: bool) -> Option<String> {
        self.put(bytes);
        let words = commands::words(self.lines[line % self.lines.len()], self.input);
        let fault = match capped(self.scratch, &words) {
            Err(fault) => fault,
            Ok((2, said)) if self.is_named_in(&said) => return None,
            // What a query asks for may be unknown in a file that can still be read.
            Ok((2, said)) if words.iter().any(|word| said.starts_with(&format!("memlens: {word}"))) => {
                return None;
            }
            Ok((0 | 1, _)) if !must_refuse => return None,
            Ok((status, said)) => format!("exit status {status} without naming the file: {}", said.trim()),
        };
        let name = format!("{}-{}-{trial}", self.file.replace('/', "-"), seed());
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&kept).unwrap();
        self.scratch.sh(&format!("cp -a . '{}'", kept.display()));
        Some(format!("in {}, memlens {}: {fault}", kept.display(), words.join(" ")))
    }

    /// Of two files that do not fit together, either may be blamed. A companion is named by its whole path.
    fn is_named_in(&self, said: &str) -> bool {
        [self.file, self.input, self.scratch.path("").to_str().unwrap()]
            .iter()
            .any(|name| said.contains(name))
    }

    /// An object that is newer than its program would be refused unread, so the file is made old.
    fn put(&self, bytes: &[u8]) {
        self.scratch.write(self.file, bytes);
        let file = File::options().write(true).open(self.scratch.path(self.file)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
}
