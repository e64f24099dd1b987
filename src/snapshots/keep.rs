//! Why a file is kept. Millions of files share a few reasons, so each reason is held once.

use std::collections::HashMap;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Keep {
    /// The refs for which expiry would keep it, ascending, as indexes into the sorted refs.
    pub(crate) refs: Vec<u32>,
    pub(crate) in_current: bool,
    /// The snapshot that the query names needs it.
    pub(crate) in_chosen: bool,
    /// Expiry would not delete it, be that for a ref or for a young snapshot that has none.
    pub(crate) survives: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct KeepId(u32);

#[derive(Debug, Default)]
pub(crate) struct Keeps {
    all: Vec<Arc<Keep>>,
    ids: HashMap<Arc<Keep>, KeepId>,
    unions: HashMap<(KeepId, KeepId), KeepId>,
}

impl Keeps {
    pub(super) fn id_of(&mut self, keep: Keep) -> KeepId {
        *self.ids.entry(Arc::new(keep)).or_insert_with_key(|keep| {
            self.all.push(Arc::clone(keep));
            KeepId(self.all.len() as u32 - 1)
        })
    }

    pub(crate) fn get(&self, id: KeepId) -> &Arc<Keep> {
        &self.all[id.0 as usize]
    }

    /// As [`get`](Self::get), for the ids given so far, and without a borrow.
    pub(crate) fn by_id(&self) -> impl Fn(KeepId) -> Arc<Keep> + use<> {
        let all = self.all.clone();
        move |id| Arc::clone(&all[id.0 as usize])
    }

    /// For a file that is kept for both reasons.
    pub(super) fn union(&mut self, a: KeepId, b: KeepId) -> KeepId {
        if a == b {
            return a;
        }
        if let Some(known) = self.unions.get(&(a, b)) {
            return *known;
        }
        let (first, second) = (self.get(a), self.get(b));
        let mut refs = [&first.refs[..], &second.refs].concat();
        refs.sort();
        refs.dedup();
        let both = Keep {
            refs,
            in_current: first.in_current || second.in_current,
            in_chosen: first.in_chosen || second.in_chosen,
            survives: first.survives || second.survives,
        };
        let id = self.id_of(both);
        self.unions.insert((a, b), id);
        id
    }
}
