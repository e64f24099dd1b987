//! One row of `hudi_timeline`.

use super::instants::State;
use super::xtable::Recorded;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Recorded,
    Covered,
    Missing,
    Pending,
    RolledBack,
    Foreign,
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::Covered => "covered",
            Self::Missing => "missing",
            Self::Pending => "pending",
            Self::RolledBack => "rolled_back",
            Self::Foreign => "foreign",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) requested: Option<String>,
    pub(crate) completion: Option<String>,
    pub(crate) action: Option<String>,
    pub(crate) hudi_state: Option<State>,
    pub(crate) state: Option<State>,
    pub(crate) status: Status,
    pub(crate) data_visible: Option<bool>,
    /// The snapshot's id and time.
    pub(crate) snapshot: Option<(i64, i64)>,
    pub(crate) notes: Vec<String>,
}

impl Row {
    pub(super) fn new(status: Status, snapshot: Option<&Recorded>) -> Self {
        let named = snapshot.and_then(Recorded::sync).map(|sync| &sync.named);
        Self {
            requested: named.and_then(|named| named.requested.clone()),
            completion: named.and_then(|named| named.completion.clone()),
            action: named.and_then(|named| named.action.clone()),
            hudi_state: None,
            state: None,
            status,
            data_visible: None,
            snapshot: snapshot.map(|snapshot| (snapshot.id, snapshot.timestamp_ms)),
            notes: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}
