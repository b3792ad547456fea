//! Debug files and sources from the servers in `DEBUGINFOD_URLS`. Without that variable, nothing is asked.
//!
//! The cache is the one of elfutils' client, which gdb uses too: a folder for each build ID, in which an
//! empty file says that no server had it at that time.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Store;
use crate::companion::hex;

/// The client's defaults, in seconds: how long a server may take to answer, and how long a miss is believed.
const TIMEOUT: u64 = 90;
const MISS_LASTS: u64 = 600;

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
        format!("\ndebuginfod does not have it either (asked {})", names.join(", "))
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
    agent: LazyLock<ureq::Agent>,
}

struct Server {
    url: String,
    /// Why it is not asked, or not asked again.
    trouble: OnceLock<String>,
}

impl Client {
    fn from_environment() -> Option<Self> {
        let (mut servers, mut wants_signatures) = (Vec::new(), false);
        for word in variable("DEBUGINFOD_URLS")?.split_whitespace() {
            if let Some(policy) = word.strip_prefix("ima:") {
                wants_signatures = policy == "enforcing";
                continue;
            }
            let url = word.trim_end_matches('/').trim_end_matches("/buildid");
            let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
            let server = Server { url, trouble: OnceLock::new() };
            if wants_signatures {
                server.trouble.get_or_init(|| "memlens cannot check the signatures of ima:enforcing".into());
            }
            servers.push(server);
        }
        let home = std::env::home_dir().unwrap_or_default();
        let old = Some(home.join(".debuginfod_client_cache")).filter(|folder| folder.exists());
        let caches = variable("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
        let cache = variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or(old);
        let cache = cache.unwrap_or_else(|| caches.join("debuginfod_client"));
        Some(Self { servers, cache, agent: LazyLock::new(agent) })
    }

    /// The file that `request` asks for. It may be cached under any of `names`, and is put under the first.
    fn get(&self, id: &[u8], request: &str, names: &[String]) -> Result<Option<PathBuf>, String> {
        let (id, folder) = (hex(id), self.cache.join(hex(id)));
        for path in names.iter().map(|name| folder.join(name)) {
            match fs::metadata(&path) {
                Ok(found) if found.len() > 0 => return Ok(Some(path)),
                Ok(miss) if self.is_recent(&miss) => return Ok(None),
                _ => {}
            }
        }
        fs::create_dir_all(&folder)
            .and_then(|()| tempfile::tempfile_in(&folder))
            .map_err(|error| format!("cannot write debuginfod's cache {}: {error}", self.cache.display()))?;
        let (path, mut troubles) = (folder.join(&names[0]), Vec::new());
        for server in &self.servers {
            if server.trouble.get().is_none() {
                match self.download(&format!("{}/buildid/{id}/{request}", server.url), &path) {
                    Ok(true) => return Ok(Some(path)),
                    Ok(false) => {}
                    Err(error) => drop(server.trouble.set(error.to_string())),
                }
            }
            troubles.extend(
                server
                    .trouble
                    .get()
                    .map(|why| format!("the debuginfod server {} failed: {why}", server.name())),
            );
        }
        if !troubles.is_empty() {
            return Err(troubles.join("; "));
        }
        // A cache that cannot be written only costs another question.
        let _ = self.keep(&mut io::empty(), &path);
        Ok(None)
    }

    fn is_recent(&self, miss: &fs::Metadata) -> bool {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        let lasts = setting.and_then(|text| text.trim().parse().ok()).unwrap_or(MISS_LASTS);
        miss.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age.as_secs() < lasts)
    }

    /// Says whether the server has the file.
    fn download(&self, url: &str, path: &Path) -> Result<bool, Box<dyn std::error::Error>> {
        if let Some(local) = url.strip_prefix("file://") {
            return File::open(local)
                .map_or(Ok(false), |mut file| Ok(self.keep(&mut file, path).map(|()| true)?));
        }
        let headers =
            variable("DEBUGINFOD_HEADERS_FILE").map(fs::read_to_string).transpose()?.unwrap_or_default();
        let headers = headers.lines().filter_map(|line| line.split_once(':'));
        let request =
            headers.fold(self.agent.get(url), |request, (name, value)| request.header(name, value.trim()));
        let body = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            response => response?.into_body(),
        };
        let limit = number("DEBUGINFOD_MAXSIZE").map_or(u64::MAX, |size| size.saturating_add(1));
        self.keep(&mut body.into_with_config().limit(limit).reader(), path)?;
        Ok(true)
    }

    /// Puts a whole file into the cache, or nothing.
    fn keep(&self, contents: &mut dyn Read, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(&self.cache);
        // While it downloads the file has no name, so an interrupt leaves nothing.
        let mut unnamed = tempfile::tempfile_in(folder)?;
        io::copy(contents, &mut unnamed)?;
        io::Seek::rewind(&mut unnamed)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut unnamed, file.as_file_mut())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

impl Server {
    /// Its URL without a user's name and password.
    fn name(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }
}

fn agent() -> ureq::Agent {
    #[expect(
        deprecated,
        reason = "its successor takes minutes to compile, for ciphers that public files do not need"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let timeout = variable("DEBUGINFOD_TIMEOUT").map_or(Some(TIMEOUT), |_| number("DEBUGINFOD_TIMEOUT"));
    let timeout = timeout.map(Duration::from_secs);
    ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
        .user_agent(concat!("memlens/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(timeout)
        .timeout_recv_response(timeout)
        .timeout_global(number("DEBUGINFOD_MAXTIME").map(Duration::from_secs))
        .build()
        .into()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// A limit from the environment, where zero means none.
fn number(name: &str) -> Option<u64> {
    variable(name)?.trim().parse().ok().filter(|&limit| limit > 0)
}
