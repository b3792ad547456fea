//! What was decoded of the last few chunks, because a view asks about many things in the same ones.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use super::Error;

const KEPT_CHUNKS: usize = 8;

pub(super) struct Recent<T>(Mutex<VecDeque<(usize, Arc<T>)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Recent<T> {
    /// What was decoded of the chunk at `place`, if that is still here.
    pub fn known(&self, place: usize) -> Option<Arc<T>> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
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
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.truncate(KEPT_CHUNKS - 1);
        recent.push_front((place, Arc::clone(&decoded)));
        Ok(decoded)
    }
}
