//! Added and removed files, summed by partition.

use datafusion::error::Result;

use super::page::{DIM, GREEN, RED, paint, plain};
use super::subject::Subject;

/// Each heading, the files that it counts, and what it sums of them.
const SUMS: [(&str, &str, &str); 4] = [
    ("data files", "content = 0", "1"),
    ("rows", "content = 0", "record_count"),
    ("delete files", "content > 0", "1"),
    ("deletes", "content > 0", "record_count"),
];

/// A grid with a heading, or nothing if no file changed. `changes` is SQL for rows like those of `file_changes`.
pub async fn grid(subject: &Subject, changes: &str) -> Result<Vec<Vec<String>>> {
    let sum = |(at, (_, files, amount)): (usize, &(&str, &str, &str))| {
        ["added", "removed"].map(|change| {
            format!(
                "sum(CASE WHEN change = '{change}' AND {files} THEN {amount} END) AS {change}_{at}"
            )
        })
    };
    let sums: Vec<String> = SUMS.iter().enumerate().flat_map(sum).collect();
    let rows = subject
        .rows(format!("SELECT partition, {} FROM {changes} GROUP BY partition", sums.join(", ")))
        .await?;

    let mut lines: Vec<(String, [[i64; 2]; SUMS.len()])> = Vec::new();
    for row in rows {
        let entries = row.entries("partition").into_iter();
        let values: Vec<String> = entries
            .map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("NULL")))
            .collect();
        let pair = |at: usize| {
            ["added", "removed"].map(|change| row.number(&format!("{change}_{at}")).unwrap_or(0))
        };
        lines.push((
            if values.is_empty() { "(unpartitioned)".into() } else { values.join("/") },
            std::array::from_fn(pair),
        ));
    }
    lines.sort();
    let total = std::array::from_fn(|at| {
        [0, 1].map(|side| lines.iter().map(|line| line.1[at][side]).fold(0, i64::saturating_add))
    });
    let count = lines.len();
    lines.truncate(subject.most_rows);
    if count > 1 || count > lines.len() {
        let hint = if count > lines.len() { " (--maxrows inf lists them)" } else { "" };
        lines.push((format!("all {count} partitions{hint}"), total));
    }

    let shown = if total[2] == [0, 0] { 2 } else { SUMS.len() };
    let heading = ["partition"]
        .into_iter()
        .chain(SUMS[..shown].iter().map(|sum| sum.0))
        .map(|text| paint(DIM, text))
        .collect();
    let cell = |[added, removed]: &[i64; 2]| {
        let sides = [(GREEN, '+', added), (RED, '-', removed)]
            .into_iter()
            .filter(|(_, _, count)| **count != 0);
        sides
            .map(|(color, sign, count)| paint(color, &format!("{sign}{count}")))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let lines = lines.iter().map(|(name, sums)| {
        [plain(name)].into_iter().chain(sums[..shown].iter().map(cell)).collect()
    });
    Ok(Some(heading).filter(|_| count > 0).into_iter().chain(lines).collect())
}
