//! Debug files and sources from the servers in `DEBUGINFOD_URLS`. Without that variable, nothing is asked.
//!
//! The cache is the one of elfutils' client, which gdb uses too: a folder for each build ID, in which an
//! empty file says that no server had it at that time.

mod server;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use self::server::Server;
use crate::Store;
use crate::companion::hex;

/// For how many seconds a miss is believed by default.
const MISS_LASTS: u64 = 600;

/// The longest build ID that elfutils takes.
const MAX_ID_SIZE: usize = 64;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

static CLIENT: LazyLock<Option<Client>> = LazyLock::new(Client::from_environment);

/// The debug file of a build. An error says why some server could not be asked.
pub(crate) fn debug_file(store: &Store, id: &[u8]) -> Result<Option<PathBuf>, String> {
    file_of_build(store, id, "debuginfo")
}

/// The program or library that has a build ID. An error says why some server could not be asked.
pub fn executable(store: &Store, id: &[u8]) -> Result<Option<PathBuf>, String> {
    file_of_build(store, id, "executable")
}

fn file_of_build(store: &Store, id: &[u8], sort: &str) -> Result<Option<PathBuf>, String> {
    // A recording has the file under the path of its maker's cache.
    if let Some(mut held) = store.held_paths() {
        return Ok(held.find(|path| path.ends_with(Path::new(&hex(id)).join(sort))).map(Path::to_owned));
    }
    CLIENT.as_ref().map_or(Ok(None), |client| client.get(id, sort, &[sort.to_owned()]))
}

/// What to add to a message that a file of this build was not found: nothing, or the servers that lack it too.
pub fn miss(store: &Store, id: Option<&[u8]>) -> String {
    let client = CLIENT.as_ref().filter(|_| id.is_some() && store.held_paths().is_none());
    let names: Vec<_> = client.iter().flat_map(|client| &client.servers).map(Server::name).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("; debuginfod does not have it either (asked {})", names.join(", "))
    }
}

/// A source of a build, by the absolute path that its debug info gives.
pub fn source(id: &[u8], path: &str) -> Option<PathBuf> {
    let client = CLIENT.as_ref().filter(|_| path.starts_with('/'))?;
    // Before 0.192, elfutils only escaped the path.
    let names = [hashed_name(path), format!("source{}", path.replace('#', "#_").replace('/', "##"))];
    client.get(id, &format!("source{}", utf8_percent_encode(path, ESCAPED)), &names).ok()?
}

/// The name that elfutils gives a source: a hash of its path, and at most the path's last 117 bytes.
fn hashed_name(path: &str) -> String {
    let step = |hash: u32, byte: u8| hash.wrapping_mul(33).wrapping_add(byte as std::ffi::c_char as u32);
    let plain = |byte: u8| if byte.is_ascii_alphanumeric() || b".-_".contains(&byte) { byte } else { b'#' };
    let tail: String = path.bytes().skip(path.len().saturating_sub(117)).map(plain).map(char::from).collect();
    format!("source-{:08x}-{tail}", path.bytes().fold(5381, step))
}

struct Client {
    servers: Vec<Server>,
    cache: PathBuf,
}

impl Client {
    fn from_environment() -> Option<Self> {
        let (mut servers, mut wants_signatures) = (Vec::new(), false);
        for word in variable("DEBUGINFOD_URLS")?.split_whitespace() {
            if let Some(policy) = word.strip_prefix("ima:") {
                wants_signatures = policy == "enforcing";
                continue;
            }
            servers.push(Server::new(word, wants_signatures));
        }
        let home = std::env::home_dir().unwrap_or_default();
        let old = Some(home.join(".debuginfod_client_cache")).filter(|folder| folder.exists());
        let caches = variable("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
        let cache = variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or(old);
        let cache = cache.unwrap_or_else(|| caches.join("debuginfod_client"));
        Some(Self { servers, cache })
    }

    /// The file that `request` asks for. It may be cached under any of `names`, and is put under the first.
    fn get(&self, id: &[u8], request: &str, names: &[String]) -> Result<Option<PathBuf>, String> {
        if !(1..=MAX_ID_SIZE).contains(&id.len()) {
            return Ok(None);
        }
        let (id, folder) = (hex(id), self.cache.join(hex(id)));
        for path in names.iter().map(|name| folder.join(name)) {
            match fs::metadata(&path) {
                Ok(found) if found.len() > 0 => return Ok(Some(path)),
                Ok(miss) if self.is_recent(&miss) => return Ok(None),
                _ => {}
            }
        }
        let unwritable = |error| format!("cannot write debuginfod's cache {}: {error}", self.cache.display());
        // While it downloads the file has no name, so an interrupt leaves nothing.
        let file = fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        let (mut file, path, mut troubles) = (file.map_err(unwritable)?, folder.join(&names[0]), Vec::new());
        for server in &self.servers {
            match server.fetch(&format!("{id}/{request}"), &mut file) {
                Ok(true) => return self.keep(file, &path).map(|()| Some(path)).map_err(unwritable),
                Ok(false) => {}
                Err(trouble) => troubles.push(trouble),
            }
        }
        if !troubles.is_empty() {
            return Err(troubles.join("; "));
        }
        // A cache that cannot be written only costs another question.
        let _ = file.set_len(0).and_then(|()| self.keep(file, &path));
        Ok(None)
    }

    fn is_recent(&self, miss: &fs::Metadata) -> bool {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        let lasts = setting.and_then(|text| text.trim().parse().ok()).unwrap_or(MISS_LASTS);
        miss.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age.as_secs() < lasts)
    }

    /// Puts a whole file into the cache, or nothing.
    fn keep(&self, mut contents: File, path: &Path) -> io::Result<()> {
        if give_name(&contents, path).is_ok() {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.cache))?;
        contents.rewind()?;
        io::copy(&mut contents, file.as_file_mut())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// Links a file that has no name to `path`, as open(2) describes for `O_TMPFILE`. Not every file system can.
#[cfg(target_os = "linux")]
fn give_name(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};

    // The record of a miss may be in the way.
    if fs::metadata(path).is_ok_and(|found| found.len() == 0) {
        fs::remove_file(path)?;
    }
    let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, own, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn give_name(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
