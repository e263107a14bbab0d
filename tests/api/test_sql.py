import signal
import threading

import pytest

from tb_tpu_profile import ProfileError, open_run
from tb_tpu_profile.api import csv_text, plain, sql
from tb_tpu_profile.store.opening import open_profile
from tests.support.small_runs import write


@pytest.fixture
def run(tmp_path):
    return open_run(write(tmp_path / "h.xplane.pb"))


def test_arguments_join_to_events_and_a_table_can_be_read_twice(run):
    text = """SELECT e.start_ps, a.value FROM events e JOIN args a ON a.event_id = e.id
              WHERE e.id = (SELECT max(id) FROM events WHERE NOT derived) AND key = 'number'"""
    assert run.sql(text).to_pylist() == [{"start_ps": 20_000_000, "value": "2"}]


def test_every_table_exists_for_every_run(run):
    names = run.sql("SHOW TABLES")["name"].to_pylist()
    assert set(names) == {table["name"] for table in sql.describe()}
    assert len(run.sql("SELECT * FROM tensor_values")) == len(run.sql("FROM Kernels")) == 0


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * FROM read_text('{folder}/secret.csv')",
        "SELECT * FROM '{folder}/secret.csv'",
        "SELECT * FROM glob('{folder}/*')",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "ATTACH '{folder}/out.db'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{folder}/out.csv'",
        "SELECT 1; SELECT 2",
        "SET enable_external_access = true",
        "LOAD httpfs",
        "CREATE TABLE t AS SELECT 1",
        "SELECT * FROM state",  # a Python variable in the caller's scope
        "",
    ],
)
def test_a_query_reaches_nothing_but_the_run(run, tmp_path, text):
    write(tmp_path / "secret.csv", b"a\n1\n")
    with pytest.raises(ProfileError):
        run.sql(text.format(folder=tmp_path))
    assert not list(tmp_path.glob("out.*"))


def test_a_slow_query_is_stopped(run):
    with pytest.raises(ProfileError, match=r"stopped after 0\.2 s"):
        sql.query(open_profile(run.path), "SELECT sum(hash(range)) FROM range(10e14::bigint)", 0.2)


@pytest.mark.parametrize(
    "text", ["SELECT count(DISTINCT range) FROM range(1e9::int)", "FROM range(1e9::int)"]
)
def test_a_large_query_is_stopped(run, monkeypatch, text):
    monkeypatch.setattr(sql, "MEMORY_BYTES", 64 << 20)
    with pytest.raises(ProfileError, match="GiB"):
        run.sql(text)


def test_an_unknown_table_lists_the_known_ones(run):
    with pytest.raises(ProfileError, match="The tables are: events"):
        run.sql("SELECT * FROM slices")


def test_ctrl_c_stops_a_query_before_its_timeout(run):
    profile = open_profile(run.path)
    sql.query(profile, "SELECT 1")  # so that the signal does not land in an import
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        sql.query(profile, "SELECT sum(hash(range)) FROM range(10e14::bigint)", 20)


def test_a_pivot_needs_its_columns_named(run):
    with pytest.raises(ProfileError, match="Give PIVOT its columns"):
        run.sql("PIVOT events ON depth USING count(*) GROUP BY host")
    table = run.sql("PIVOT events ON depth IN (0) USING count(*) GROUP BY host")
    assert table.column_names == ["host", "0"]


def test_text_that_is_not_utf_8_is_refused(run):
    with pytest.raises(ProfileError, match="UTF-8"):
        run.sql("SELECT '\udc80'")


@pytest.mark.parametrize("show", [plain.rows_keeping_non_finite, csv_text.to_csv])
def test_a_date_that_python_cannot_hold_is_explained(run, show):
    with pytest.raises(ProfileError, match="Cast it to VARCHAR"):
        show(run.sql("SELECT 'infinity'::timestamp"))
