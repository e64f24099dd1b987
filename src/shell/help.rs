//! The shell's own help. What it says of tables comes from the reference page, which is made from the code.

const REFERENCE: &str = include_str!("../../docs/tables.md");
const WIDTH: usize = 100;

pub const COMMANDS: &str = "\
Commands, with or without the backslash. Each of the first four has a --help:
  \\log TABLE              a table's changes, newest first
  \\show TABLE [POINT]     one page on a table, or on a snapshot
  \\diff TABLE FROM [TO]   the net change between two times, refs or snapshots
  \\blame TABLE            when each property and column took its value
  \\help, \\exit            this page; leave

With the backslash only:
  \\d [NAME]               list tables, or describe one
  \\h [NAME]               list the history tables and functions, or explain one
  \\x [on|off|auto]        show one block for each row
  \\pset format NAME       table, csv, tsv, json, nd-json or markdown
  \\i FILE                 run a file
  \\quiet [on|off]         leave out row counts and timings
  \\object_store_profiling [disabled|summary|trace]
  \\?, \\q                  this page; leave

SQL ends with a semicolon, and Tab completes names:
  CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION 's3://lake/trades';
  SELECT * FROM t.commits ORDER BY committed_at DESC LIMIT 5;
  SHOW SCHEMAS;  USE prod.sales;  SHOW TABLES FROM prod.sales;  DESCRIBE t;
";

const EXAMPLES: &str = "\
Examples:
  iceberg-history log s3://lake/trades --since yesterday
  iceberg-history --catalog prod=thrift://localhost:9083 diff prod.sales.orders '2 days'
  iceberg-history --table t=./trades -c 'SELECT * FROM t.commits'
  iceberg-history --fail-on-rows --format markdown -f audit.sql
";

const PROPERTY: (&str, &str) = (
    "iceberg_property",
    "iceberg_property(properties, key): the stored value, or else Java's default.",
);

/// Each section's name and text, of those that are about one table.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    let sections =
        REFERENCE.split("\n## ").skip(1).filter_map(|section| section.split_once("\n\n"));
    let sections = sections.map(|(name, text)| (name, text.split("\n# ").next().unwrap_or(text)));
    sections.filter(|(name, _)| *name != "tables")
}

/// The names that may follow a table's.
pub fn virtual_tables() -> impl Iterator<Item = &'static str> {
    sections().map(|(name, _)| name).filter(|name| !name.starts_with("iceberg_"))
}

pub fn after_flags() -> String {
    let mut lines = vec![String::new()];
    for name in virtual_tables() {
        match lines.last_mut().filter(|line| line.len() + name.len() < WIDTH - 4) {
            Some(line) => *line += &format!(" {name}"),
            None => lines.push(format!(" {name}")),
        }
    }
    format!(
        "{EXAMPLES}\nIn SQL, each of these is <table>.<name>; \\h NAME explains it:\n {}",
        lines.join("\n ")
    )
}

/// A line for each of our functions.
pub fn functions() -> String {
    let line = |(name, text): (&str, &str)| {
        let first_sentence =
            text.split(['\n']).next().unwrap_or_default().split(". ").next().unwrap_or_default();
        format!(
            "  iceberg_{:<22}{}\n",
            name.trim_start_matches("iceberg_"),
            first_sentence.trim_end_matches('.')
        )
    };
    let lines: String = sections().chain([PROPERTY]).map(line).collect();
    format!(
        "Write iceberg_NAME('table' [, point]) or <table>.NAME. \\h NAME lists the columns.\n{lines}\n"
    )
}

/// `None` if `name` is no function or table of ours.
pub fn explain(name: &str) -> Option<String> {
    let bare = |name: &str| name.to_lowercase().trim_start_matches("iceberg_").to_owned();
    let (found, text) = sections().chain([PROPERTY]).find(|(its, _)| bare(its) == bare(name))?;
    let usage = match found {
        _ if found == PROPERTY.0 => String::new(),
        "iceberg_diff" | "iceberg_file_diff" => format!("{found}('table', from [, to])\n\n"),
        "iceberg_log" => format!("{found}('table' [, point])\n\n"),
        _ => format!("<table>.{found}, or iceberg_{found}('table' [, point])\n\n"),
    };
    Some(format!("{usage}{}\n", text.trim_end()))
}
