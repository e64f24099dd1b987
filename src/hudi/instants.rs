//! Instants, from the names of a timeline's files.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Requested,
    Inflight,
    Completed,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Requested => "REQUESTED",
            Self::Inflight => "INFLIGHT",
            Self::Completed => "COMPLETED",
        }
    }
}

const ACTIONS: [&str; 12] = [
    "commit",
    "deltacommit",
    "replacecommit",
    "compaction",
    "clustering",
    "logcompaction",
    "rollback",
    "restore",
    "clean",
    "savepoint",
    "indexing",
    "schemacommit",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Instant {
    pub(super) requested: String,
    pub(super) completion: Option<String>,
    /// As the file of its highest state names it.
    pub(super) action: &'static str,
    /// As its pending files name it, where completion renames it.
    pub(super) planned_as: Option<&'static str>,
    pub(super) state: State,
    pub(super) file: String,
}

/// The name that an action has once it is complete.
pub(super) fn completed_action(action: &str) -> &str {
    match action {
        "compaction" => "commit",
        "clustering" => "replacecommit",
        "logcompaction" => "deltacommit",
        other => other,
    }
}

pub(super) fn writes_data(action: &str) -> bool {
    matches!(completed_action(action), "commit" | "deltacommit" | "replacecommit")
}

pub(super) fn is_time(text: &str) -> bool {
    text.len() >= 14 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A time as XTable sees it: 14 digits are padded with `999`, and more than 17 are cut.
pub(super) fn comparable(time: &str) -> String {
    time.chars().chain("999".chars()).take(17).collect()
}

impl Instant {
    /// `None` for a file that is no instant.
    pub(super) fn parse(file: &str) -> Option<Self> {
        let (times, rest) = file.split_once('.')?;
        let (requested, completion) =
            times.split_once('_').map_or((times, None), |(r, c)| (r, Some(c)));
        let (action, state) = match rest.split_once('.') {
            None if rest == "inflight" => ("commit", State::Inflight),
            None => (rest, State::Completed),
            Some((action, "inflight")) => (action, State::Inflight),
            Some((action, "requested")) => (action, State::Requested),
            Some(_) => return None,
        };
        let action = ACTIONS.into_iter().find(|known| *known == action)?;
        (is_time(requested) && completion.is_none_or(is_time)).then(|| Self {
            requested: requested.to_owned(),
            completion: completion.map(str::to_owned),
            action,
            planned_as: Some(action).filter(|action| completed_action(action) != *action),
            state,
            file: file.to_owned(),
        })
    }

    /// When it completed, where that is recorded, in the form that [`comparable`] gives.
    pub(super) fn finished(&self) -> String {
        comparable(self.completion.as_ref().unwrap_or(&self.requested))
    }

    /// One instant for the files of all its states, in order of requested time.
    pub(super) fn merge(files: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut instants = BTreeMap::<(String, bool, &str), Self>::new();
        for file in files {
            // A savepoint shares its commit's time, and comes after it.
            let key =
                (file.requested.clone(), file.action == "savepoint", completed_action(file.action));
            let known = instants.entry(key).or_insert_with(|| file.clone());
            let planned_as = known.planned_as.or(file.planned_as);
            if file.state > known.state {
                *known = file;
            }
            known.planned_as = planned_as;
        }
        instants.into_values().collect()
    }
}
