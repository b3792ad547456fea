//! One server, asked within the limits of debuginfod-client-config(7).

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock, mpsc};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::tls::{RootCerts, TlsConfig};

use super::variable;

/// By default a server has so many seconds to answer, and then as many for each piece of a file.
const TIMEOUT: Duration = Duration::from_secs(90);
const PIECE: u64 = 100 << 10;
const RETRIES: u64 = 2;

static AGENT: LazyLock<ureq::Agent> = LazyLock::new(agent);

pub(super) struct Server {
    url: String,
    /// Why it is not asked, or not asked again.
    trouble: OnceLock<String>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the file is larger than DEBUGINFOD_MAXSIZE")]
    TooLarge,
    #[error("it sent less than 100 KB within DEBUGINFOD_TIMEOUT")]
    TooSlow,
    #[error(transparent)]
    Http(#[from] ureq::Error),
    #[error(transparent)]
    Local(#[from] io::Error),
}

impl Server {
    /// From a word of `DEBUGINFOD_URLS`.
    pub(super) fn new(word: &str, wants_signatures: bool) -> Self {
        let url = word.trim_end_matches('/').trim_end_matches("/buildid");
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let trouble =
            wants_signatures.then(|| "memlens cannot check the signatures of ima:enforcing".to_owned());
        Self { url, trouble: trouble.map(OnceLock::from).unwrap_or_default() }
    }

    /// Its URL without a user's name and password.
    pub(super) fn name(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }

    /// Fills `file` with what is at `/buildid/REQUEST`, and says whether the server has that.
    pub(super) fn fetch(&self, request: &str, file: &mut File) -> Result<bool, String> {
        let failed = |why: &str| format!("the debuginfod server {} failed: {why}", self.name());
        if let Some(why) = self.trouble.get() {
            return Err(failed(why));
        }
        let mut retries = number("DEBUGINFOD_RETRY_LIMIT").unwrap_or(RETRIES);
        let failure = loop {
            match download(&format!("{}/buildid/{request}", self.url), file) {
                Ok(is_there) => return Ok(is_there),
                Err(Failure::Http(ureq::Error::StatusCode(500..) | ureq::Error::Io(_))) if retries > 0 => {
                    retries -= 1
                }
                Err(failure) => break failure,
            }
        };
        // A server that refuses one file may well give the next.
        if !matches!(failure, Failure::TooLarge | Failure::Http(ureq::Error::StatusCode(_))) {
            self.trouble.get_or_init(|| failure.to_string());
        }
        Err(failed(&failure.to_string()))
    }
}

fn download(url: &str, file: &mut File) -> Result<bool, Failure> {
    let limit = number("DEBUGINFOD_MAXSIZE").filter(|size| *size > 0);
    if let Some(local) = url.strip_prefix("file://") {
        let local = percent_decode_str(local).decode_utf8_lossy();
        let found = Path::new(&*local).is_file().then(|| copy(File::open(&*local)?, file, limit));
        return Ok(found.transpose()?.is_some());
    }
    let mut request = AGENT.get(url);
    let headers =
        variable("DEBUGINFOD_HEADERS_FILE").map(fs::read_to_string).transpose()?.unwrap_or_default();
    for (name, value) in headers.lines().filter_map(|line| line.split_once(':')) {
        request = request.header(name.trim(), value.trim());
    }
    if let Some(limit) = limit {
        request = request.header("X-DEBUGINFOD-MAXSIZE", limit);
    }
    match request.call() {
        Err(ureq::Error::StatusCode(404)) => Ok(false),
        Err(ureq::Error::StatusCode(406)) if limit.is_some() => Err(Failure::TooLarge),
        response => copy(response?.into_body().into_reader(), file, limit).map(|()| true),
    }
}

/// Replaces the contents of `file`. `ureq` limits only the time for a whole body, so a thread waits for each piece.
fn copy(mut body: impl Read + Send + 'static, file: &mut File, limit: Option<u64>) -> Result<(), Failure> {
    let (sender, pieces) = mpsc::sync_channel(8);
    let mut next = move || {
        let mut piece = Vec::with_capacity(PIECE as usize);
        body.by_ref().take(PIECE).read_to_end(&mut piece).map(|_| piece)
    };
    std::thread::Builder::new().spawn(move || while sender.send(next()).is_ok() {})?;
    file.set_len(0)?;
    file.rewind()?;
    let (timeout, mut room) = (timeout().unwrap_or(Duration::MAX), limit.unwrap_or(u64::MAX));
    loop {
        let piece = pieces.recv_timeout(timeout).map_err(|_| Failure::TooSlow)?.map_err(ureq::Error::from)?;
        if piece.is_empty() {
            return Ok(());
        }
        room = room.checked_sub(piece.len() as u64).ok_or(Failure::TooLarge)?;
        file.write_all(&piece)?;
    }
}

fn agent() -> ureq::Agent {
    #[expect(
        deprecated,
        reason = "its successor takes minutes to compile, for ciphers that public files do not need"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
        .user_agent(concat!("memlens/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(timeout())
        .timeout_recv_response(timeout())
        .timeout_global(seconds("DEBUGINFOD_MAXTIME"))
        .build()
        .into()
}

fn timeout() -> Option<Duration> {
    variable("DEBUGINFOD_TIMEOUT").map_or(Some(TIMEOUT), |_| seconds("DEBUGINFOD_TIMEOUT"))
}

/// A limit on time, where zero or less means none.
fn seconds(name: &str) -> Option<Duration> {
    number(name).filter(|limit| (1..1 << 32).contains(limit)).map(Duration::from_secs)
}

fn number(name: &str) -> Option<u64> {
    variable(name)?.trim().parse().ok()
}
