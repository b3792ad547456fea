//! What a pointer that is called can be. Each table is read once for all the calls that read it in the same way.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use memlens_model::Address;

use super::arrays::{Item, Use};
use super::body::Key;
use super::rivals::{Caller, Outlook};
use super::targets::{Evaluator, Plan};
use super::threads::starter;
use crate::flow::Value;

/// The places that one call may go to.
#[derive(Default)]
pub(super) struct Callees<'f> {
    /// Each with the entry of a table that it is read from.
    pub targets: Vec<(Key<'f>, Option<Address>)>,
    /// Those that start threads or set handlers.
    pub starters: Vec<Key<'f>>,
    /// Whether it may also go to something that is no known code.
    pub is_partial: bool,
    /// What it can be, in order, if an array was chosen for an index that nothing limits.
    pub guessed: Option<Vec<Item<'f>>>,
}

/// How a call reads a table; and for the table's rivals, what decides which those are.
type Reading = (Plan, Option<Outlook>);

/// The callees of the tables that have been read.
#[derive(Default)]
pub(super) struct Tables<'f>(Mutex<HashMap<Reading, Option<Arc<Callees<'f>>>>>);

impl<'f> Tables<'f> {
    /// Where a call of `target` goes, if that is known.
    pub fn callees(&self, caller: &Caller<'_, 'f, '_>, target: Value) -> Option<Arc<Callees<'f>>> {
        let (functions, flow) = (caller.reader.functions, caller.flow);
        self.once(Evaluator::new(functions, flow).plan_of(target).map(|plan| (plan, None)), || {
            let (mut evaluator, mut callees) = (Evaluator::new(functions, flow), Callees::default());
            let items = evaluator.functions(target)?;
            for &item in &items {
                match Key::of(functions, item) {
                    // An empty entry, or a weak function that is not there.
                    None if item == Item::Number(0) => {}
                    Some(_) if item == Item::Number(0) && evaluator.table.is_some() => {}
                    None => callees.is_partial = true,
                    Some(to) => {
                        callees.starters.extend(starter(&functions.code, to).map(|_| to));
                        callees.targets.push((to, evaluator.table_of(item)));
                    }
                }
            }
            Some(Callees { guessed: evaluator.has_guessed.then_some(items), ..callees })
        })
    }

    /// Where else it may go than to the items that were `guessed`, if that is known.
    pub fn rivals(
        &self,
        caller: &Caller<'_, 'f, '_>,
        target: Value,
        guessed: &[Item<'f>],
    ) -> Option<Arc<Callees<'f>>> {
        let (functions, flow) = (caller.reader.functions, caller.flow);
        let [narrow, wide] =
            [Evaluator::new(functions, flow), Evaluator::new(functions, flow).with_rivals(caller)]
                .map(|mut evaluator| evaluator.plan_of(target));
        self.once(
            wide.filter(|wide| narrow.as_ref() == Some(wide)).map(|plan| (plan, Some(caller.outlook()))),
            || {
                let mut wide = Evaluator::new(functions, flow).with_rivals(caller);
                let mut further = wide.functions(target)?;
                further.retain(|item| {
                    guessed.binary_search(item).is_err() && item.suits(functions, Use::Function)
                });
                let target = |item| Some((Key::of(functions, item)?, wide.table_of(item)));
                Some(Callees {
                    targets: further.into_iter().filter_map(target).collect(),
                    ..Callees::default()
                })
            },
        )
    }

    /// The lock is not held while a table is read, as that may wait for other jobs. The first result stays.
    fn once(
        &self,
        reading: Option<Reading>,
        read: impl FnOnce() -> Option<Callees<'f>>,
    ) -> Option<Arc<Callees<'f>>> {
        let Some(reading) = reading else { return read().map(Arc::new) };
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(callees) = known().get(&reading) {
            return callees.clone();
        }
        let callees = read().map(Arc::new);
        known().entry(reading).or_insert(callees).clone()
    }
}
