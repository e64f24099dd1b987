//! `hoodie.properties`.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Config {
    /// `hoodie.table.format=ICEBERG`: an instant is complete only once a snapshot records it.
    pub(super) iceberg_decides: bool,
    pub(super) merge_on_read: bool,
    /// The timeline's folder within `.hoodie/`, in layout 2. Layout 1 has its instants in `.hoodie/` itself.
    pub(super) timeline_folder: Option<String>,
}

impl Config {
    /// Takes the file as Java writes it: Latin-1 with backslash escapes.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let properties = java_properties::read(bytes).map_err(|error| error.to_string())?;
        let get = |key: &str| {
            properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
        };
        let is = |key: &str, expected: &str| {
            get(key).is_some_and(|value| value.eq_ignore_ascii_case(expected))
        };
        let number = |key: &str| {
            get(key)
                .map(|value| value.parse::<u32>().map_err(|_| format!("{key} is not a number")))
                .transpose()
        };
        if !properties.keys().any(|key| key.starts_with("hoodie.")) {
            return Err("it sets no hoodie.* property".into());
        }
        let layout =
            match (number("hoodie.timeline.layout.version")?, number("hoodie.table.version")?) {
                (Some(layout @ 3..), _) => {
                    return Err(format!(
                        "timeline layout {layout} is newer than this release reads"
                    ));
                }
                (Some(layout), _) => layout,
                (None, Some(8..)) => 2,
                (None, _) => 1,
            };
        Ok(Self {
            iceberg_decides: is("hoodie.table.format", "ICEBERG"),
            merge_on_read: is("hoodie.table.type", "MERGE_ON_READ"),
            timeline_folder: (layout == 2).then(|| {
                get("hoodie.timeline.path").unwrap_or("timeline").trim_matches('/').to_owned()
            }),
        })
    }
}
