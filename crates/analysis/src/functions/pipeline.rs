//! Jobs that run in parallel while their results are taken in order.
//!
//! No thread waits for a batch to end, and a result is taken as soon as those before it have been, so that
//! little memory is in use at once.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, TryRecvError};

/// Runs each job and hands its result to `take`. Those that are under way weigh little more than `lead`.
pub(super) fn in_order<J: Sync, T: Send, E>(
    jobs: &[J],
    lead: u64,
    weight: impl Fn(&J) -> u64,
    run: impl Fn(&J) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let run = &run;
    rayon::in_place_scope_fifo(|scope| {
        let (mut waiting, mut started, mut load) = (jobs.iter(), VecDeque::new(), 0);
        loop {
            while load < lead
                && let Some(job) = waiting.next()
            {
                let (sender, receiver) = mpsc::sync_channel(1);
                scope.spawn_fifo(move |_| _ = sender.send(run(job)));
                started.push_back((job, receiver));
                load += weight(job);
            }
            let Some((job, receiver)) = started.pop_front() else { return Ok(()) };
            // A job without a result has panicked, which the scope passes on.
            let Some(result) = work_until_ready(&receiver) else { return Ok(()) };
            load -= weight(job);
            take(result)?;
        }
    })
}

fn work_until_ready<T>(receiver: &Receiver<T>) -> Option<T> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if rayon::yield_now() == Some(rayon::Yield::Executed) => {}
            Err(_) => return receiver.recv().ok(),
            Ok(result) => return Some(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    #[test]
    fn results_keep_their_order_and_an_error_stops_the_jobs() {
        for threads in [1, 4] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let (jobs, runs, mut taken) = (Vec::from_iter(0..1000), AtomicU64::new(0), Vec::new());
            let run = |job: &u64| {
                runs.fetch_add(1, Ordering::Relaxed);
                *job
            };
            let take = |result| {
                taken.push(result);
                if result < 500 { Ok(()) } else { Err("full") }
            };
            assert_eq!(pool.install(|| super::in_order(&jobs, 8, |_| 1, run, take)), Err("full"));
            assert_eq!(taken, jobs[..=500]);
            assert!(runs.into_inner() <= 508);
        }
    }
}
