//! Threads apart from rayon's usual ones.

use crate::STACK_SIZE;

/// Runs a parallel scan that fills a shared cache, unless no thread can be started. The caller may be a rayon job, and
/// so may others that wait for that cache, so the scan needs threads of its own.
pub fn on_own_threads<T: Send>(scan: impl FnOnce() -> T + Send) -> Option<T> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let pool = threads.stack_size(STACK_SIZE).build().ok()?;
    std::thread::scope(|scope| scope.spawn(|| pool.install(scan)).join().ok())
}
