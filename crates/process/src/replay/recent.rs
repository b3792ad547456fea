//! What was decoded of the last few chunks, because a view asks about many things in the same ones.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use super::Error;

/// So many chunks are kept: the more, the fewer steps they have.
const KEPT_CHUNKS: (u64, u64) = (8, 24);
const KEPT_STEPS: u64 = 2 << 20;

pub(super) struct Recent<T> {
    chunks: Mutex<VecDeque<(usize, Arc<T>)>>,
    kept: usize,
}

impl<T> Recent<T> {
    /// For chunks of up to so many steps.
    pub fn new(steps: u64) -> Self {
        let kept = (KEPT_STEPS / steps.max(1)).clamp(KEPT_CHUNKS.0, KEPT_CHUNKS.1);
        Self { chunks: Mutex::default(), kept: kept as usize }
    }

    /// What was decoded of the chunk at `place`, if that is still here.
    pub fn known(&self, place: usize) -> Option<Arc<T>> {
        let mut recent = self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        let at = recent.iter().position(|(known, _)| *known == place)?;
        let found = recent.remove(at)?;
        recent.push_front(found.clone());
        Some(found.1)
    }

    /// What `decode` gives for the chunk at `place`.
    pub fn get(&self, place: usize, decode: impl FnOnce() -> Result<T, Error>) -> Result<Arc<T>, Error> {
        if let Some(known) = self.known(place) {
            return Ok(known);
        }
        let decoded = Arc::new(decode()?);
        let mut recent = self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        recent.truncate(self.kept - 1);
        recent.push_front((place, Arc::clone(&decoded)));
        Ok(decoded)
    }
}
