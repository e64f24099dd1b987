//! Writes Spark SQL in which names and values from metadata stay names and values.

/// Statements that alter one table.
pub(super) struct Alter(String);

impl Alter {
    pub(super) fn table(name: &[impl AsRef<str>]) -> Self {
        Self(format!("ALTER TABLE {}", path(name)))
    }

    /// One statement for each clause.
    pub(super) fn each(&self, clauses: impl IntoIterator<Item = String>) -> String {
        clauses
            .into_iter()
            .map(|clause| format!("{} {clause};", self.0))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

pub(super) fn set(keys: &[&str], value: &str) -> String {
    let pairs: Vec<String> =
        keys.iter().map(|key| format!("{} = {}", literal(key), literal(value))).collect();
    format!("SET TBLPROPERTIES ({})", pairs.join(", "))
}

pub(super) fn unset(keys: &[&str]) -> String {
    format!(
        "UNSET TBLPROPERTIES ({})",
        keys.iter().map(|key| literal(key)).collect::<Vec<_>>().join(", ")
    )
}

pub(super) fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn path(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| identifier(name.as_ref())).collect::<Vec<_>>().join(".")
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
