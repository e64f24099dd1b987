//! `log`, `show`, `diff` and `blame`, and the shell in a nightly job.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::shell::{TRADES, run, shell, succeed};
use crate::support::assert_has;
use crate::support::table::{MINUTE, START, Table};

const CATALOGS: [&str; 6] = [
    "--catalog",
    "lake=examples/warehouse",
    "--catalog",
    "spark=sql-tests/tables/spark",
    "--catalog",
    "java=sql-tests/tables/java",
];

fn sql(flags: &[&str], script: &str) -> (i32, String, String) {
    run(shell().arg("-q").args(CATALOGS).args(flags).args(["-c", script]), "")
}

/// Each line of `commands.txt` that starts with `$ ` is run inside the shell, and the text after it is
/// what it must print. `UPDATE_DOCS=1` rewrites that text: read it against the tables' stories.
#[test]
fn each_command_prints_its_snapshot() {
    let path = "tests/suite/commands.txt";
    let expected = std::fs::read_to_string(path).unwrap();
    let mut printed = String::new();
    for command in expected.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let (_, stdout, stderr) = sql(&[], command);
        printed += &format!("$ {command}\n{stdout}{stderr}\n");
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &printed).unwrap();
    }
    assert!(printed.len() > 5000 && printed == expected, "{printed}");
}

/// A `sh` block that runs the shell, and the `text` block after it.
#[test]
fn the_commands_in_the_docs_print_what_is_shown() {
    let mut checked = 0;
    for page in ["README.md", "docs/shell.md"] {
        let text = std::fs::read_to_string(page).unwrap();
        let blocks: Vec<&str> = text.split("```").skip(1).step_by(2).collect();
        for pair in blocks.windows(2) {
            let Some((script, shown)) =
                pair[0].strip_prefix("sh\n").zip(pair[1].strip_prefix("text\n"))
            else {
                continue;
            };
            let script = script
                .replace("cargo run -q --", "iceberg-history")
                .replace("iceberg-history ", "\"$0\" ");
            let mut bash = std::process::Command::new("bash");
            bash.args(["-c", &script])
                .arg(shell().get_program())
                .env("HOME", env!("CARGO_TARGET_TMPDIR"));
            assert_eq!(run(&mut bash, "").1, shown, "{page}: {script}");
            checked += 1;
        }
    }
    assert!(checked >= 5, "{checked}");
}

#[test]
fn a_command_is_the_same_inside_the_shell_and_changes_no_setting() {
    let folder = tempfile::tempdir().unwrap();
    Table::new(3).copy_to(&folder.path().join("Big Co/a.b"));
    let (catalog, name) = (format!("c={}", folder.path().display()), r#"c."Big Co"."a.b""#);
    let outside = succeed(shell().args([
        "--catalog",
        &catalog,
        "log",
        name,
        "-n",
        "2",
        "--since",
        "2026-01-01 00:01",
    ]));
    assert_has(&outside, &["2 -> 3", "1 -> 2"]);
    for command in ["\\log", "log", "LOG"] {
        let script = format!(
            "{command} {name} -n 2 --all --since '2026-01-01 00:01';\nSHOW iceberg.history;\nexit\nSELECT nonsense;"
        );
        let (code, stdout, stderr) =
            run(shell().args(["--catalog", &catalog, "--format", "csv"]), &script);
        assert_eq!(
            (code, stdout),
            (0, format!("{outside}name,value\niceberg.history,retained\n")),
            "{stderr}"
        );
    }
}

#[test]
fn log_as_json_has_typed_values() {
    let log = |flags: &[&str]| -> Vec<Value> {
        serde_json::from_str(&succeed(
            shell()
                .args(CATALOGS)
                .args(["log", "lake.analytics.payments", "--format", "json"])
                .args(flags),
        ))
        .unwrap()
    };
    let all = log(&[]);
    assert_eq!(
        (all.len(), &all[9]["earlier_versions"], &all[0]["earlier_versions"]),
        (10, &json!("none_known"), &Value::Null)
    );
    let lost = &all[1]["changes"][0];
    assert_eq!(
        [&lost["user_name"], &lost["records_before"], &lost["total_records"]],
        [&json!("nightly"), &json!(150), &json!(50)]
    );
    assert_eq!(
        log(&["-n", "2", "--ids-as-strings"])[1]["changes"][0]["snapshot_id"],
        lost["snapshot_id"].to_string()
    );
    assert_eq!(log(&["-n", "1", "--kind", "ref", "--until", "2026-03-03"]).len(), 1);
    assert_eq!(log(&["--since", "2100-01-01"]), Vec::<Value>::new());
}

/// Opening a pipe that nobody writes to never ends.
#[cfg(unix)]
#[test]
fn log_prints_the_newest_commit_while_an_old_version_is_awaited() {
    let folder = tempfile::tempdir().unwrap();
    Table::new(30).copy_to(folder.path());
    let oldest = folder.path().join("metadata/v1.metadata.json");
    std::fs::remove_file(&oldest).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&oldest).status().unwrap().success());
    let current = folder.path().join("metadata/v30.metadata.json");
    let mut child = shell().arg("log").arg(current).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.by_ref().any(|line| line.unwrap().contains("29 -> 30")));
    assert!(child.try_wait().unwrap().is_none());
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_folder_without_a_pointer_gets_the_remedy_that_fits_and_one_warning() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("metadata")).unwrap();
    for file in std::fs::read_dir("examples/warehouse/analytics/payments/metadata")
        .unwrap()
        .map(Result::unwrap)
    {
        if file.file_name() != "version-hint.text" {
            std::fs::copy(file.path(), folder.path().join("metadata").join(file.file_name()))
                .unwrap();
        }
    }
    let (table, query) =
        (format!("t={}", folder.path().display()), "SELECT 1 FROM t.refs; SELECT 2 FROM t.refs;");
    for arguments in [
        &["log", "t"][..],
        &["show", "t"],
        &["diff", "t", "launch"],
        &["blame", "t"],
        &["-c", query],
    ] {
        let (code, _, stderr) = run(shell().args(["--table", &table]).args(arguments), "");
        assert!(
            code == 1 && stderr.contains("pass --guess-latest") && !stderr.contains("SET"),
            "{stderr}"
        );
        for flags in
            [[&["--guess-latest"], arguments].concat(), [arguments, &["--guess-latest"]].concat()]
        {
            let (code, _, stderr) = run(shell().args(["--table", &table]).args(&flags), "");
            assert_eq!((code, stderr.matches("guessed").count()), (0, 1), "{flags:?}: {stderr}");
        }
    }
    assert_has(
        &run(shell().args(["--table", &table]), query).2,
        &["SET iceberg.guess_latest = true"],
    );
    assert_eq!(run(shell().args(["--table", &table]), "blame t --guess-latest").0, 0);
}

#[test]
fn fail_on_rows_tells_a_finding_from_an_outage() {
    let folder = tempfile::tempdir().unwrap();
    Table::new(2).copy_to(&folder.path().join("ns/good"));
    Table::new(2).copy_to(&folder.path().join("ns/bad"));
    std::fs::write(folder.path().join("ns/bad/metadata/v2.metadata.json"), "{").unwrap();
    let catalog = format!("c={}", folder.path().display());
    let skipping = "SET iceberg.broken_tables = 'skip'; SELECT * FROM c.all_tables.refs";
    for (script, plain, audited) in [
        ("SELECT 1 WHERE false; SHOW TABLES; EXPLAIN SELECT 1", 0, 0),
        ("SELECT 1; SELECT 1 WHERE false", 0, 3),
        ("SELECT 1;\n\\q", 0, 3),
        ("SELECT 1; SELECT nonsense", 1, 1),
        (skipping, 0, 1),
        (&format!("{skipping} WHERE name = 'none'"), 0, 1),
        ("log c.ns.good --since 2100-01-01", 0, 0),
        ("log c.ns.good --kind property", 0, 3),
        ("diff lake.analytics.payments main", 0, 0),
        ("diff lake.analytics.payments launch", 0, 3),
    ] {
        let code = |flags: &[&str]| sql(&[&["--catalog", &catalog], flags].concat(), script).0;
        assert_eq!((code(&[]), code(&["--fail-on-rows"])), (plain, audited), "{script}");
    }
}

/// The findings follow from the stories in `examples/make_warehouse.py`, once they are a month old.
#[test]
fn the_example_audit_finds_what_the_example_warehouse_hides() {
    let audit = |script: &str| {
        run(shell().args(CATALOGS).args(["-q", "--fail-on-rows", "--format", "csv"]), script)
    };
    let script = std::fs::read_to_string("examples/audit.sql").unwrap();
    let (code, stdout, stderr) = audit(&script);
    assert_eq!(code, 3, "{stderr}");
    assert_has(
        &stdout,
        &[
            "\nstale table,analytics,trades,",
            "\nold branch,analytics,trades,audit,",
            "\nproperty drift,analytics,trades,gc.enabled,false,true",
        ],
    );
    assert!(
        !stdout.contains("old branch,analytics,payments,launch")
            && !stdout.contains("\nsmall files"),
        "{stdout}"
    );

    let (_, stdout, _) = audit(
        &script
            .replace("lake.", "spark.")
            .replace("'1 day'", "'100 years'")
            .replace(">= 100", ">= 2"),
    );
    assert_has(&stdout, &["\nbreaking change,db,evolved,", "\nsmall files,db,"]);
    let (_, stdout, _) = audit(&script.replace("'1 day'", "'100 years'"));
    assert_has(
        &stdout,
        &["\nproperty changed,analytics,trades,gc.enabled,false,true,2026-03-10T02:05:00Z"],
    );
}

#[test]
fn formats_for_reports_and_for_javascript() {
    let print = |flags: &[&str], query: &str| sql(flags, query).1;
    assert_eq!(
        print(
            &["--format", "csv"],
            "SELECT 1 AS a, 2 AS \"b,c\" WHERE false; SET iceberg.verify = true"
        ),
        "a,\"b,c\"\n"
    );
    assert_eq!(print(&["--format", "tsv"], "SELECT 1 AS a, 2 AS b WHERE false"), "a\tb\n");
    let cells = "SELECT 'a|b' || chr(10) || '<img> *x* _y_ a_b [z](u)' AS \"h|\", NULL AS n; SELECT 1 AS a WHERE false";
    let markdown = "| h\\| | n |\n| --- | --- |\n| a\\|b\\\\n\\<img> \\*x\\* \\_y\\_ a_b \\[z](u) | NULL |\n\n| a |\n| --- |\n\n";
    assert_eq!(print(&["--format", "markdown"], cells), markdown);

    let ids = "SELECT 5 AS snapshot_id, CAST(NULL AS BIGINT) AS parent_id, 9007199254740993 AS id, 7 AS n, {old_snapshot_id: 1} AS s";
    let row = |flags: &[&str]| {
        serde_json::from_str::<Value>(&print(&[&["--format", "nd-json"], flags].concat(), ids))
            .unwrap()
    };
    let quoted = json!({"snapshot_id": "5", "parent_id": null, "id": "9007199254740993", "n": 7, "s": {"old_snapshot_id": "1"}});
    assert_eq!(
        (row(&["--ids-as-strings"]), &row(&[])["id"]),
        (quoted, &json!(9_007_199_254_740_993_i64))
    );

    let wide = "SELECT repeat('x', 500) AS a, NULL AS bb";
    assert!(print(&[], wide).starts_with("+-----"));
    assert_eq!(
        print(&[], &format!("\\x\n{wide}")),
        format!("-[ row 1 ]----------\na  | {}\nbb | NULL\n", "x".repeat(500))
    );
}

#[test]
fn help_knows_every_table_and_function() {
    let flags = succeed(shell().arg("--help"));
    let (commands, functions) = (sql(&[], "help;").1, sql(&["--format", "csv"], "\\h").1);
    assert!(
        flags.contains("Examples:")
            && commands == sql(&["--format", "csv"], "\\?").1
            && !commands.contains("datafusion-cli")
    );
    for table in crate::support::tables() {
        assert!(
            flags.split_whitespace().any(|word| word == table)
                && functions.contains(&format!("iceberg_{table} ")),
            "{table}"
        );
    }
    assert_has(
        &sql(&[], "\\h iceberg_file_diff\n\\h refs\n\\h select").1,
        &["from [, to]", "max_reference_age_in_ms", "SELECT"],
    );
}

/// DataFusion 55 overflows here, in a build with overflow checks. If a later one does not, find another panic.
#[cfg(debug_assertions)]
#[test]
fn a_panic_fails_only_its_statement() {
    let script = "SELECT array_position([1], 1, -9223372036854775808);\nSELECT 'still here' AS a;";
    let (code, stdout, stderr) = run(&mut shell(), script);
    assert!(
        code == 1
            && stdout.contains("still here")
            && stderr.contains("ran into a bug")
            && !stderr.contains("panicked"),
        "{stderr}"
    );
}

#[test]
fn log_tells_the_story_newest_first() {
    let log = |arguments: &[&str]| {
        succeed(
            shell()
                .args(["--catalog", "lake=examples/warehouse", "--table", TRADES, "log"])
                .args(arguments),
        )
    };
    let night = log(&[
        "lake.analytics.trades",
        "--since",
        "2026-03-10 02:00",
        "--until",
        "2026-03-10T04:00:00+01:00",
    ]);
    let lines: Vec<&str> = night.lines().map(|line| line.split("  000").next().unwrap()).collect();
    let expected = [
        "version -2  2026-03-10 02:30:00.000 UTC",
        "  expired  5 snapshots",
        "",
        "version -3  2026-03-10 02:05:00.000 UTC",
        "  changed  property gc.enabled  false -> true",
    ];
    assert_eq!(lines, expected);

    let all = log(&["trades"]);
    assert_has(
        &all,
        &[
            "\n2 appends to main, 2026-03-04 18:00:00.000 UTC back to 2026-03-03 18:00:00.000 UTC, rows 100 -> 300\n",
            "delete, rows 8300 -> 0",
        ],
    );
    assert!(
        all.ends_with("start of history: no earlier version is known\n") && !all.contains('\u{1b}')
    );
    let columns = log(&["trades", "--kind", "column,sort_order", "--until", "2026-03-10"]);
    assert!(
        columns.contains("column venue")
            && !columns.contains("property")
            && !columns.contains("format version"),
        "{columns}"
    );
    assert_eq!(log(&["trades", "--since", "2 hours ago"]), "no changes\n");

    let events = "examples/warehouse/analytics/events";
    assert_has(
        &log(&[events]),
        &[
            "gap: 1 missing version(s), 2026-03-05",
            "in the 1 missing version(s) before",
            "web -> platform",
            "--all looks for them",
        ],
    );
    assert_has(&log(&[events, "--all"]), &["created  ref backfill", "no earlier version is known"]);
    assert_has(
        &run(shell().args(["log", events, "--since", "teatime"]), "").2,
        &["teatime", "is not a time"],
    );
}

#[test]
fn log_takes_times_as_people_type_them() {
    let (folder, mut table) = (tempfile::tempdir().unwrap(), Table::new(4));
    let now = chrono::Utc::now().timestamp_millis();
    // 2026-01-01 at 00:01:00 and 08:15:20.5; this time yesterday; and now.
    for (number, time) in [(2, START + 495 * MINUTE + 20_500), (3, now - 86_400_000), (4, now)] {
        table.version(number)["last-updated-ms"] = json!(time);
    }
    table.copy_to(folder.path());
    let log = |since: &str, until: &str| {
        let flags = ["--kind", "property", "--since", since, "--until", until];
        run(shell().arg("log").arg(folder.path()).args(flags), "")
    };
    let this_minute =
        chrono::DateTime::from_timestamp_millis(now).unwrap().format("%-H:%M").to_string();
    for (time, change) in [
        ("2026-01-01 08:15", "1 -> 2"),
        ("2026-01-01 8:15", "1 -> 2"),
        ("2026-01-01T08:15Z", "1 -> 2"),
        ("2026-01-01 08:15 UTC", "1 -> 2"),
        ("2026-01-01 10:15+02:00", "1 -> 2"),
        ("2026-01-01 03:15 -05:00", "1 -> 2"),
        ("2026-01-01 09:15:20 Europe/Paris", "1 -> 2"),
        ("2026-01-01 08:15:20.5", "1 -> 2"),
        ("2026-01-01 08:14", "no changes"),
        ("2026-01-01 08:15:19", "no changes"),
        ("yesterday", "2 -> 3"),
        (&format!("Yesterday {this_minute}"), "2 -> 3"),
        ("today", "3 -> 4"),
        (&format!("{this_minute}Z"), "3 -> 4"),
        (&format!("{this_minute} UTC"), "3 -> 4"),
    ] {
        let (code, stdout, stderr) = log(time, time);
        // Past midnight, `today` is another day than when the table was written.
        if chrono::Utc::now().timestamp_millis() / 86_400_000 != now / 86_400_000 {
            break;
        }
        assert!(code == 0 && stdout.contains(change), "{time}: {stdout}{stderr}");
        assert!(stdout.matches("version ").count() <= 1, "{time}: {stdout}");
    }
    let (code, _, stderr) = log("2026-01-02", "2026-01-01");
    assert!(code == 1 && stderr.contains("--since is later than --until"), "{stderr}");
}

#[test]
fn log_says_what_it_cannot_know() {
    let log = |table: &str, flags: &[&str]| {
        let (code, stdout, stderr) = run(shell().args(["log", table]).args(flags), "");
        assert_eq!(code, 0, "{stderr}");
        (stdout, stderr)
    };
    let (stdout, stderr) = log("examples/warehouse/analytics/events", &["--until", "2026-03-02"]);
    assert_eq!(stdout, "unknown: known history does not cover that time\n");
    assert_has(&stderr, &["before 2026-03-03 12:00:00 UTC", "--all", "history = 'all'"]);

    let (stdout, stderr) = log("sql-tests/tables/cases/mended", &[]);
    assert_has(&stdout, &["gap: 1 missing version(s)", "1 -> 3", "no earlier version is known"]);
    assert_has(&stderr, &["v2.metadata.json", "64-bit"]);

    for flags in [&[][..], &["--all"]] {
        let (stdout, _) = log("sql-tests/tables/cases/one_snapshot_view", flags);
        assert!(
            stdout.ends_with("earlier versions existed, and nothing leads to a readable one\n")
        );
    }
    assert_has(&log("sql-tests/tables/cases/no_log", &[]).0, &["--all looks for them"]);
    assert_has(
        &log("sql-tests/tables/cases/no_log", &["--all"]).0,
        &["2 -> 3", "no earlier version"],
    );
}
