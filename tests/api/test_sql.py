import csv
import io
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile import ProfileError, open_run
from tb_tpu_profile.api import row_text, sql
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.tables.events import event_rows, stream_arguments, stream_events
from tb_tpu_profile.tables.timeline import derived
from tests.support.small_runs import write
from tests.support.tpu_training import Training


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
    with pytest.raises(ProfileError, match="64 MiB"):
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


@pytest.mark.parametrize("pieces", [row_text.json_pieces, row_text.csv_pieces])
def test_a_date_that_python_cannot_hold_is_explained(run, pieces):
    with pytest.raises(ProfileError, match="Cast it to VARCHAR"):
        written(pieces, run.sql("SELECT 'infinity'::timestamp"))


def test_a_time_with_nanoseconds_is_explained(run):
    command = [sys.executable, "-m", "tb_tpu_profile"]  # pandas, which it avoids, could hold one
    words = ["query", run.path, "SELECT '2020-01-01 00:00:00.000000001'::timestamp_ns"]
    done = subprocess.run([*command, *words], capture_output=True, text=True)
    assert (done.returncode, "Cast it to VARCHAR" in done.stderr) == (2, True)


def written(pieces, table):
    return b"".join(pieces(table.schema, table.to_batches(2))).decode()


CELLS = st.tuples(
    st.none() | st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")),
    st.none() | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
    st.none() | st.booleans(),
    st.none() | st.lists(st.integers(0, 9)),
)
KINDS = pa.schema(
    {'"a",': pa.string(), "b": pa.int64(), "c": pa.float64(), "d": pa.bool_()}
    | {"e": pa.list_(pa.int64())}
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(CELLS, max_size=5))
def test_streamed_rows_read_back_as_they_were(cells):
    rows = [dict(zip(KINDS.names, row, strict=True)) for row in cells]
    table = pa.Table.from_pylist(rows, KINDS)
    assert repr(json.loads(written(row_text.json_pieces, table))) == repr(rows)
    heading, *lines = csv.reader(io.StringIO(written(row_text.csv_pieces, table), newline=""))
    assert heading == KINDS.names
    for (text, *others), (cell, *rest) in zip(cells, lines, strict=True):
        is_formula = (text or "").lstrip(" ").startswith(tuple("=+-@\t\r"))
        assert cell == "'" * is_formula + (text or "")
        assert [json.loads(each or "null") for each in rest] == others


def test_json_spells_out_what_is_not_finite_and_keeps_repeated_names(run):
    table = run.sql("SELECT 'nan'::DOUBLE AS a, '-inf'::DOUBLE AS a, 1e30::HUGEINT // 1 AS b")
    (row,) = json.loads(written(row_text.json_pieces, table))
    assert row == {"a": "NaN", "a_1": "-Infinity", "b": int(1e30)}


def test_a_result_over_the_memory_limit_streams_and_a_slow_reader_is_not_timed(run):
    with sql.streamed(open_profile(run.path), "FROM range(1e12::bigint)", seconds=1) as reader:
        first = reader.read_next_batch()
        time.sleep(1.1)
        assert reader.read_next_batch()[0][0].as_py() == len(first)


def test_queries_take_turns_so_that_they_share_one_budget(run):
    with ThreadPoolExecutor(1) as pool:
        with sql.streamed(open_profile(run.path), "SELECT 1"):
            second = pool.submit(run.sql, "SELECT 2 AS n")
            with pytest.raises(TimeoutError):
                second.result(0.5)
        assert second.result().to_pylist() == [{"n": 2}]


@pytest.mark.parametrize(
    "text",
    [
        "FROM events WHERE NOT derived",
        pytest.param(
            "FROM events e JOIN args a ON a.event_id = e.id WHERE a.key = 'step_num'",
            marks=pytest.mark.skipif(duckdb.__version__ < "2", reason="DuckDB 1 cannot tell"),
        ),
    ],
)
def test_nothing_is_derived_for_a_query_that_has_no_use_for_it(tmp_path, monkeypatch, text):
    run = open_run(Training().save(tmp_path))
    monkeypatch.setattr("tb_tpu_profile.tables.timeline.derived.derived_tracks", None)
    assert len(run.sql(text)) >= 8


@pytest.mark.parametrize(
    ("columns", "condition"),
    [
        ("*", "key = 'step_num'"),
        ("*", "key IN ('long_name', 'flops', 'run_id')"),
        ("*", "key >= 'p' AND key < 's'"),
        ("event_id", "key = 'flops' AND value > '0'"),
        ("key", "value IS NOT NULL AND event_id IN (1, 50, 100)"),
        ("key, event_id", "key <> 'flops'"),
    ],
)
def test_a_filter_on_arguments_gives_what_it_would_of_them_all(tmp_path, columns, condition):
    profile = open_profile(Training(steps=2, layers=2).save(tmp_path))
    text = f"SELECT {columns} FROM args WHERE {condition}"
    whole = duckdb.from_arrow(pa.concat_tables(stream_arguments(profile)))
    expected = whole.query("args", text).fetchall()
    assert expected
    assert [tuple(row.values()) for row in sql.query(profile, text).to_pylist()] == expected


def test_a_plane_without_the_key_is_not_read_again(tmp_path, monkeypatch):
    profile, read = open_profile(Training(steps=2, layers=2).save(tmp_path)), []
    monkeypatch.setattr(
        "tb_tpu_profile.readers.xplane.arguments._stats", lambda *given: read.append(given[2]) or []
    )
    sql.query(profile, "FROM args WHERE key = 'flops'")
    recording = profile.hosts[0].recording
    tracks = recording.track_of(np.concatenate(read))
    assert {recording.tracks[track].hardware for track in tracks} == {"TPU"}


def test_a_join_holds_its_filtered_side_not_every_event(run, monkeypatch):
    def many(profile, derived):
        (piece,) = [piece.slice(0, 1) for piece in stream_events(profile, [False])]
        return [pa.concat_tables([piece] * 1000).combine_chunks()] * 3000 * (not derived[0])

    monkeypatch.setattr("tb_tpu_profile.api.sql_sources.stream_events", many)
    monkeypatch.setattr(sql, "MEMORY_BYTES", 48 << 20)
    text = """SELECT max(value), max(duration_ps), count(*) AS n
              FROM events JOIN args ON event_id = id WHERE key = 'number'"""
    assert run.sql(text)["n"].to_pylist() == [3_000_000]


def test_a_join_without_a_filter_holds_the_events_not_their_many_arguments(run, monkeypatch):
    def many(profile, wanted):
        piece = next(iter(stream_arguments(profile))).slice(0, 1)
        return [pa.concat_tables([piece] * 1000).combine_chunks()] * 3000

    monkeypatch.setattr("tb_tpu_profile.api.sql_arguments.stream_arguments", many)
    monkeypatch.setattr(sql, "MEMORY_BYTES", 48 << 20)
    text = "SELECT max(value), max(key), max(name), count(*) n FROM events JOIN args ON event_id=id"
    assert run.sql(text)["n"].to_pylist() == [3_000_000]


@pytest.mark.parametrize("job", [{}, {"loop": True, "cut_off": True, "split_update": True}])
def test_derived_events_in_pieces_are_those_of_the_timeline(tmp_path, monkeypatch, job):
    monkeypatch.setattr(derived, "_OPS_AT_ONCE", 40)
    profile = open_profile(Training(**job).save(tmp_path))
    (host,) = profile.hosts
    whole = derived.derived_recording(host)
    assert len(list(derived.derived_tracks(host))) > 2 * len(whole.tracks)
    expected = event_rows(profile, host, whole, np.arange(len(whole)), derived_from=0)
    assert pa.concat_tables(stream_events(profile, [True])).equals(expected)
