//! Writes `docs/tables.md` from the declarations, and keeps it current.

use datafusion::arrow::datatypes::DataType;

use super::{LISTING, Shape, TABLES, VirtualTable};

const PREAMBLE: &str = "\
# Tables and columns

<!-- Made from src/tables/. Rewrite it with: UPDATE_DOCS=1 cargo test --lib reference_page -->

Each table below is `<table>.<name>`, `<table>$<name>`, `iceberg_<name>('<location>')` and
`<catalog>.all_tables.<name>`. The last has `namespace` and `table_name` in front.
[sql.md](sql.md) explains versions, changes and ref ages. Times are `Timestamp(Microsecond, \"UTC\")`;
maps are `Map<Utf8, Utf8>` with sorted keys. `!` marks a column that is never NULL.
";

fn section(table: &VirtualTable) -> String {
    let pushdown = match table.shape {
        Shape::Current => "",
        Shape::Versions => {
            " One row a version; filters on the log's columns, and `LIMIT`, skip files."
        }
        Shape::Changes => " Filters on `position`, `timestamp` and `file` skip files.",
    };
    let mut text = format!(
        "\n## {}\n\n{}{pushdown}\n\n| column | type | meaning |\n|---|---|---|\n",
        table.name, table.meaning
    );
    for column in &table.columns {
        let type_name = match column.field.data_type() {
            DataType::Timestamp(..) => "time".into(),
            DataType::Map(..) => "map".into(),
            DataType::List(_) => "list of Utf8".into(),
            other => other.to_string(),
        };
        let never_null = if column.field.is_nullable() { "" } else { "!" };
        text += &format!("| `{}` | {type_name}{never_null} | {} |\n", column.name, column.meaning);
    }
    text
}

#[test]
fn reference_page_is_current() {
    let page: String = [PREAMBLE.to_owned()]
        .into_iter()
        .chain(TABLES.iter().chain([&*LISTING]).map(section))
        .collect();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tables.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert_eq!(
        std::fs::read_to_string(path).unwrap(),
        page,
        "run: UPDATE_DOCS=1 cargo test --lib reference_page"
    );
}
