//! What the names of metadata files, and version hints, say.

/// In the order in which they are tried.
pub(super) const SUFFIXES: [&str; 5] = [
    ".metadata.json",
    ".gz.metadata.json",
    ".metadata.json.gz",
    ".gzip.metadata.json",
    ".zstd.metadata.json",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    /// `vN`: a Hadoop table's, which a table made again in the same place reuses.
    Hadoop(u64),
    /// `NNNNN-uuid`: a catalog's, which failed commits have too.
    Catalog(u64),
    Other,
}

impl Name {
    /// `None` for what is no metadata file.
    pub(super) fn of_file(name: &str) -> Option<Self> {
        stem(name).filter(|_| !name.starts_with('.')).map(Self::of_stem)
    }

    pub(super) fn of_stem(stem: &str) -> Self {
        let hadoop = stem.strip_prefix('v').and_then(number).map(Self::Hadoop);
        let catalog =
            stem.split_once('-').and_then(|(digits, _)| number(digits)).map(Self::Catalog);
        hadoop.or(catalog).unwrap_or(Self::Other)
    }
}

fn number(digits: &str) -> Option<u64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok()).flatten()
}

fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().rev().find_map(|suffix| name.strip_suffix(suffix))
}

/// Whether a location that a person gave is taken for a file without asking the store.
pub(crate) fn suggests_file(name: &str) -> bool {
    [".json", ".gz"].iter().any(|end| name.ends_with(end))
}

/// A hint for sizing the first read. Only a file's first bytes say whether it is compressed.
pub(super) fn suggests_compression(name: &str) -> bool {
    SUFFIXES[1..].iter().any(|suffix| name.ends_with(suffix))
}

/// The stem of the file that a `version-hint.text` names, by a number, a file name or a stem.
pub(super) fn hinted_stem(hint: &str) -> Option<String> {
    let line = hint.trim().lines().next()?.trim();
    let name = line.rsplit(['/', '\\']).next()?;
    if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
        return None;
    }
    Some(
        number(name)
            .map_or_else(|| stem(name).unwrap_or(name).to_owned(), |version| format!("v{version}")),
    )
}
