"""A result in each library that takes one."""

import json
import sys
from html.parser import HTMLParser

import duckdb
import pandas
import polars
import pyarrow
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from iceberg_history import connect

ID = 6658250956721880181  # No float holds it.


def test_each_library_gets_pyicebergs_snapshots(session, reference):
    expected = sorted((s.snapshot_id, s.parent_snapshot_id) for s in reference.snapshots())
    assert len(expected) > 1
    result = session.sql("SELECT snapshot_id, parent_id FROM trades.snapshots ORDER BY 1")
    assert result.columns == ["snapshot_id", "parent_id"]

    def rows(table):
        return [tuple(row.values()) for row in table.to_pylist()]

    assert result.fetchall() == expected
    assert rows(result.to_arrow()) == rows(pyarrow.table(result)) == expected
    assert result.to_polars().rows() == polars.DataFrame(result).rows() == expected
    assert duckdb.sql("SELECT * FROM result ORDER BY 1").fetchall() == expected
    frame = result.to_pandas()
    assert [tuple(None if v is pandas.NA else v for v in row) for row in frame.values] == expected


def test_every_virtual_table_converts(session):
    listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'all_tables'"
    names = [name for (name,) in session.sql(listed).fetchall()]
    assert len(names) > 25
    total = 0
    for name in names:
        result = session.sql(f"SELECT * FROM lake.all_tables.{name} WHERE table_name = 'payments'")
        table = result.to_arrow()
        table.validate(full=True)
        by_arrow = [tuple(row.values()) for row in table.to_pylist(maps_as_pydicts="strict")]
        rows = result.fetchall()
        # An age differs from one run to the next.
        assert name == "ref_ages" or all(row in by_arrow for row in rows), name
        assert len(rows) == len(table), name
        assert len(result.to_pandas()) == len(result.to_polars()) == len(table), name
        assert "<table" in result._repr_html_()
        total += len(table)
    assert total > 100


def test_ids_stay_exact_in_pandas_beside_nulls():
    ids = f"(VALUES ({ID}), (NULL)) AS v (id)"
    sql = (
        f"SELECT id, named_struct('id', id) AS s, [id, NULL] AS l, map(['k'], [id]) AS m FROM {ids}"
    )
    frame = connect().sql(sql).to_pandas()
    assert frame["id"].dtype == "Int64"
    assert frame["id"].tolist() == [ID, pandas.NA]
    assert (frame["s"][0], frame["l"][0], frame["m"][0]) == ({"id": ID}, [ID, None], [("k", ID)])


def test_the_types_are_those_of_the_rows():
    # Until it is analysed, this plan has the type of its first branch.
    result = connect().sql("SELECT 1 AS n UNION ALL SELECT 2.5")
    assert sorted(pyarrow.table(result)["n"].to_pylist()) == [1.0, 2.5]
    empty = connect().sql("SELECT 1 AS n WHERE false")
    assert empty.to_arrow().column_names == empty.to_polars().columns == ["n"]


def test_rows_stream():
    endless = connect().sql("SELECT value FROM generate_series(1, 1000000000000000)")
    with pyarrow.RecordBatchReader.from_stream(endless) as reader:
        assert reader.read_next_batch()["value"][0].as_py() == 1
    assert repr(endless).endswith("\n40\n(the first 40 rows)")


def test_a_result_sees_the_table_as_it_is_when_it_is_read(home, reference):
    metadata = json.loads(reference.metadata.model_dump_json())
    (folder := home / "t/metadata").mkdir(parents=True)

    def commit(number):
        version = metadata | {"properties": {"n": str(number)}, "metadata-log": []}
        (folder / f"v{number}.metadata.json").write_text(json.dumps(version))
        (folder / "version-hint.text").write_text(str(number))

    commit(1)
    result = connect(tables={"t": home / "t"}).sql("SELECT value FROM t.properties WHERE key = 'n'")
    assert result.fetchall() == [("1",)]
    commit(2)
    assert result.fetchall() == [("2",)]


def test_the_display_escapes_cells_and_names():
    hostile = "<script>alert(1)</script> & \x1b[2J"
    result = connect().sql('SELECT $1 AS "<img src=x>", NULL AS b', [hostile])

    class Page(HTMLParser):
        tags, texts = set(), []

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

        def handle_data(self, data):
            self.texts.append(data)

    Page().feed(result._repr_html_())
    assert Page.tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    shown = "<script>alert(1)</script> & \\x1b[2J"
    assert Page.texts == ["<img src=x>", "b", shown, "NULL", "1 row(s)"]
    assert shown in repr(result)


def test_a_notebook_runs_the_query_once():
    notebook = InteractiveShell.instance()
    notebook.user_ns["result"] = connect().sql("SELECT uuid() AS u")
    with capture_output() as shown:
        notebook.run_cell("result")
    [forms] = [output.data for output in shown.outputs]
    assert forms["text/plain"].splitlines()[2] in forms["text/html"]


def test_a_plan_and_a_description_are_shown_whole(session):
    assert "IcebergHistoryExec" in repr(session.sql("EXPLAIN SELECT * FROM trades.refs"))
    assert "snapshot_id" in repr(session.sql("DESCRIBE trades.refs"))


def test_a_missing_package_is_named(session, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ModuleNotFoundError, match="to_polars needs polars: pip install polars"):
        session.sql("SELECT 1").to_polars()
