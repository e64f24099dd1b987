//! The tables over manifests against Java's answers, on copies of tables that Spark wrote.

use serde_json::{Value, json};

use crate::support::{Db, spark_json};

pub const WRITTEN: [&str; 7] =
    ["empty", "evolved", "incident", "merge_on_read", "purged", "types", "vectors"];
const JAVA_TABLES: &str = "manifests all_manifests entries all_entries files data_files delete_files all_files \
                           all_data_files all_delete_files partitions";

pub async fn warehouse() -> Db {
    let db = Db::new().await;
    db.history.attach_catalog("spark", [("uri", "sql-tests/tables/spark")]);
    db
}

pub fn expected(table: &str, name: &str) -> Vec<Value> {
    let text =
        std::fs::read_to_string(format!("sql-tests/tables/spark/expected/{table}/{name}.jsonl"))
            .unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A number, however it is spelt. Anything else stays.
fn plain_number(text: &str) -> String {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Err(_), Ok(number)) => format!("{number:?}"),
        _ => text.to_owned(),
    }
}

/// Spark's typed value of the column or partition field `name`, as Java's text of it.
fn as_text(name: &str, value: &Value) -> String {
    let start = chrono::DateTime::UNIX_EPOCH;
    match (name.rsplit('_').next().unwrap(), value.as_i64(), value.as_str()) {
        ("year", Some(years), _) => (1970 + years).to_string(),
        ("month", Some(months), _) => {
            format!("{}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1)
        }
        ("hour", Some(hours), _) => {
            (start + chrono::TimeDelta::hours(hours)).format("%Y-%m-%d-%H").to_string()
        }
        (_, _, Some(time)) if time.len() >= 26 && time.get(10..11) == Some("T") => {
            let zone = if time.ends_with('Z') { "+00:00" } else { "" };
            format!(
                "{}{zone}",
                time.trim_end_matches('Z').trim_end_matches('0').trim_end_matches('.')
            )
        }
        (_, _, Some(text)) => text.to_owned(),
        _ => value.to_string(),
    }
}

/// Gives partition values and bounds one spelling. Java leaves out an empty partition, and then
/// `partitions.spec_id` too.
fn normalised(mut row: Value, is_javas: bool, is_partitioned: bool) -> Value {
    let respell = |name: &str, value: &mut Value| {
        let text = if is_javas { as_text(name, value) } else { value.as_str().unwrap().to_owned() };
        *value = json!(plain_number(&text));
    };
    let mut bounds = |of: &mut Value| {
        let named =
            of.as_object_mut().unwrap().iter_mut().filter(|(key, _)| key.ends_with("_bound"));
        named.for_each(|(_, bound)| respell("", bound));
    };
    row.get_mut("readable_metrics")
        .into_iter()
        .flat_map(|it| it.as_object_mut().unwrap().values_mut())
        .for_each(&mut bounds);
    row.get_mut("partition_summaries")
        .into_iter()
        .flat_map(|it| it.as_array_mut().unwrap())
        .for_each(|summary| {
            for key in ["lower_bound", "upper_bound"] {
                summary[key] = json!(plain_number(summary[key].as_str().unwrap()));
            }
        });
    let file = if row.get("data_file").is_some() { &mut row["data_file"] } else { &mut row }
        .as_object_mut()
        .unwrap();
    if !is_partitioned && !is_javas {
        assert_eq!(file.remove("partition").unwrap_or(json!({})), json!({}));
        if file.contains_key("file_count") {
            assert_eq!(file.remove("spec_id"), Some(json!(0)));
        }
    }
    let values = file.get_mut("partition").into_iter().flat_map(|it| it.as_object_mut().unwrap());
    values.for_each(|(name, value)| respell(name, value));
    row
}

#[tokio::test]
async fn the_eleven_tables_equal_javas_in_every_column() {
    let db = warehouse().await;
    for cache in ["0", "64MiB", "64MiB"] {
        db.set(&format!("cache_bytes = '{cache}'")).await;
        for name in JAVA_TABLES.split_whitespace() {
            let mut total = 0;
            for table in WRITTEN {
                let is_partitioned =
                    expected(table, "files").iter().any(|file| file.get("partition").is_some());
                let prepare = |rows: Vec<Value>, is_javas| {
                    spark_json::sorted(
                        rows.into_iter()
                            .map(|row| normalised(row, is_javas, is_partitioned))
                            .collect(),
                    )
                };
                let ours = prepare(
                    spark_json::rows(&db, &format!("SELECT * FROM spark.db.{table}.{name}")).await,
                    false,
                );
                let javas = prepare(expected(table, name), true);
                assert_eq!(ours.len(), javas.len(), "{table}.{name}");
                ours.iter().zip(&javas).for_each(|(ours, javas)| {
                    assert_eq!(ours.to_string(), javas.to_string(), "{table}.{name}")
                });
                assert_eq!(
                    db.one(&format!("SELECT count(*) FROM spark.db.{table}.{name}")).await,
                    javas.len().to_string()
                );
                total += javas.len();
            }
            assert!(total > 0, "{name}");
            assert_eq!(
                db.rows(&format!("SELECT * FROM spark.all_tables.{name}")).await.len(),
                total
            );
        }
    }
    assert_eq!(db.take_warnings(), "");
}

#[tokio::test]
async fn a_partition_value_is_the_text_in_javas_path() {
    let db = warehouse().await;
    let files =
        spark_json::rows(&db, "SELECT file_path, partition FROM spark.db.types.files").await;
    assert_eq!(files.len(), 3);
    for file in files {
        let in_path: Vec<_> = file["file_path"]
            .as_str()
            .unwrap()
            .split('/')
            .filter_map(|part| part.split_once('='))
            .collect();
        assert_eq!(in_path.len(), 13);
        for (key, escaped) in in_path {
            let javas = percent_encoding::percent_decode_str(escaped).decode_utf8().unwrap();
            assert_eq!(
                file["partition"][key].as_str().unwrap_or("null").replace("1e21", "1.0E21"),
                javas,
                "{key}"
            );
        }
    }
}

#[tokio::test]
async fn a_field_of_data_file_is_the_same_however_few_are_decoded() {
    let db = warehouse().await;
    db.rows("CREATE TABLE plain AS SELECT * FROM spark.db.vectors.all_entries").await;
    let cases = [
        ("SELECT sum(data_file.record_count) FROM $ WHERE status < 2", Some("[record_count]")),
        (
            "SELECT data_file.first_row_id FROM $ WHERE data_file.partition.region = 'eu'",
            Some("[first_row_id, partition]"),
        ),
        (
            "SELECT d.file_path FROM (SELECT data_file d, status FROM $ ORDER BY data_file.file_path, status LIMIT 3)",
            Some("[file_path]"),
        ),
        (
            "SELECT a.data_file.content, b.data_file.record_count FROM $ a JOIN $ b ON a.data_file.file_path = b.data_file.referenced_data_file",
            Some("[content, file_path, record_count, referenced_data_file]"),
        ),
        ("SELECT data_file FROM $ WHERE data_file.content = 0", None),
        ("SELECT count(DISTINCT CAST(data_file AS VARCHAR)), min(data_file.content) FROM $", None),
        ("SELECT [data_file][1]['file_path'], data_file.content FROM $", None),
        (
            "SELECT first_value(data_file ORDER BY data_file.file_path, status)['record_count'] FROM $",
            None,
        ),
    ];
    for pushes_leaves in [true, false] {
        db.rows(&format!(
            "SET datafusion.optimizer.enable_leaf_expression_pushdown = {pushes_leaves}"
        ))
        .await;
        for (sql, decoded) in cases {
            let Ok(_) = db.batches(&sql.replace('$', "plain")).await else { continue };
            let (mut expected, sql) = (
                db.rows(&sql.replace('$', "plain")).await,
                sql.replace('$', "spark.db.vectors.all_entries"),
            );
            let mut ours = db.rows(&sql).await;
            expected.sort();
            ours.sort();
            assert!(!ours.is_empty() && ours == expected, "{sql}: {ours:?} {expected:?}");
            let plan = db.one(&format!("EXPLAIN {sql}")).await;
            assert!(
                decoded.is_none_or(|fields| plan.contains(&format!("data_file={fields}"))),
                "{sql}: {plan}"
            );
        }
    }
}
