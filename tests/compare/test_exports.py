import gzip
import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tb_tpu_profile import open_run, protos
from tb_tpu_profile.api.sql_tables import TABLES
from tests.support.buckets import SCHEMES, serve_buckets
from tests.support.command import run_command
from tests.support.hlo import small_model
from tests.support.shared import CORPUS, needs_corpus
from tests.support.small_runs import write
from tests.support.tpu_program import elementwise
from tests.support.tpu_training import Training
from tests.support.xspace import MS

HOSTILE = "</title></style><script>alert(1)</script><img src=x onerror=alert(2)>`{{7*7}}\"'&amp;"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Training(hosts=2, load_ps=20 * MS).save(tmp_path_factory.mktemp("logs"))


@pytest.fixture
def exported(tmp_path):
    def export(path, to, *options, name="out"):
        result = run_command("export", path, "--to", to, "-o", tmp_path / name, *options)
        assert result.code == 0, result.stderr
        return tmp_path / name

    return export


def stacks(file):
    """(frames from the outermost as (name, file, line), runs, nanoseconds) for each sample."""
    message = protos.message_class("pprof", "Profile").FromString(
        gzip.decompress(file.read_bytes())
    )
    texts = message.texts
    assert texts[0] == ""
    functions = {f.id: (texts[f.name_text], texts[f.file_text]) for f in message.functions}
    frames = {f.id: (*functions[f.lines[0].function_id], f.lines[0].number) for f in message.frames}
    return [([frames[id_] for id_ in s.frame_ids[::-1]], *s.values) for s in message.samples]


def test_pprof_has_each_op_under_its_scope(run, exported):
    samples = stacks(exported(run, "pprof"))
    ops = {op["name"]: op for op in open_run(run).sql("FROM ops").to_pylist()}
    assert len(samples) == len(ops)
    for (*around, (name, file, line)), runs, time_ns in samples:
        op = ops[name]
        assert "/".join(frame[0] for frame in around) == op["scope"]
        assert (f"{file}:{line}", runs) == (op["source"], op["occurrences"])
        assert time_ns == round(op["self_ps"] / 1000)


def test_pprof_of_a_plain_trace_has_its_stacks(tmp_path, exported):
    spans = [("$main.py:7 main", 0, 100), ("read", 10, 20), ("parse", 15, 5), ("read", 50, 10)]
    spans += [("parse", 70, 8)]
    slices = [{"ph": "X", "name": n, "ts": ts, "dur": dur, "pid": 1} for n, ts, dur in spans]
    samples = stacks(exported(write(tmp_path / "t.json", json.dumps(slices).encode()), "pprof"))
    assert samples[0][0] == [("main", "main.py", 7)]
    assert {"/".join(f[0] for f in frames): tuple(values) for frames, *values in samples} == {
        "main": (1, 62_000),
        "main/read": (2, 25_000),
        "main/read/parse": (1, 5_000),
        "main/parse": (1, 8_000),
    }


@pytest.mark.parametrize("table", [None, *(table.name for table in TABLES)])
def test_parquet_holds_the_sql_table(run, exported, table):
    written = pq.read_table(exported(run, "parquet", *(("--table", table) if table else ())))
    expected = open_run(run).sql(f"FROM {table or 'events'}")
    assert written.column_names == expected.column_names
    assert sorted(map(str, written.to_pylist())) == sorted(map(str, expected.to_pylist()))


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_chrome_reads_back(run, exported, name):
    file = exported(run, "chrome", "--hosts", "worker-1", name=name)
    assert file.read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
    query = "SELECT name, duration_ps FROM events WHERE NOT derived {} ORDER BY ALL"
    original = open_run(run).sql(query.format("AND host = 'worker-1'"))
    assert open_run(file).sql(query.format("")).to_pylist() == original.to_pylist()


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data

    def check_is_inert(self):
        assert not {"script", "img", "link", "iframe", "a", "object", "use"} & set(self.tags)
        assert not any(name.startswith("on") or name in ("src", "href") for name in self.attributes)
        assert self.tags.count("style") == 1
        assert "url(" not in self.text and "@import" not in self.text


def test_the_report_has_the_verdict_findings_charts_and_tables(run, exported):
    page, overview = Page(exported(run, "html")), open_run(run).view("overview")
    page.check_is_inert()
    [finding] = overview["findings"]
    for text in (overview["verdict"], finding["remedy"], overview["top_ops"][0]["name"]):
        assert text.replace("`", "") in page.text
    assert "jit(train_step)/Model/layer_*/mlp/dot_general" in page.text
    assert page.tags.count("g") == overview["step_count"]


def test_hostile_names_stay_text_in_the_report(tmp_path, exported):
    def edit(ops):
        op = elementwise(f"scope{HOSTILE}", f"{HOSTILE}:1", 50)
        op.name, op.category = f"op{HOSTILE}", f"category{HOSTILE}"
        return [op, *ops]

    job = Training(edit_ops=edit, pauses={4: (HOSTILE, 500 * MS)}, steps=10)
    page = Page(exported(job.save(tmp_path, "<img src=x>"), "html"))
    page.check_is_inert()
    for text in (f"op{HOSTILE}", f"scope{HOSTILE}", f"category{HOSTILE}", "Profile of <img src=x>"):
        assert text in page.text


@needs_corpus
@pytest.mark.parametrize(
    "case",
    [
        "jax-gpu-te-fused-attn",
        "legacy-tpu-cloud-demo",
        "chrome-catapult-real",
        "tf22-cpu-smdebug",
        "tpu-v4-jax-matmul",
    ],
)
def test_real_runs_export(case, exported):
    page = Page(exported(CORPUS / case, "html"))
    page.check_is_inert()
    assert open_run(CORPUS / case).view("overview")["top_ops"][0]["name"] in page.text
    assert "None" not in page.text.split()
    assert sum(time for _, _, time in stacks(exported(CORPUS / case, "pprof"))) > 0


@pytest.mark.parametrize("to", ["chrome", "pprof"])
def test_a_failed_export_leaves_the_old_file_and_nothing_else(tmp_path, to):
    only_hlo = write(tmp_path / "run" / "jit_f(1).hlo_proto.pb", small_model().bytes())
    old = write(tmp_path / "out" / "file", b"old")
    result = run_command("export", only_hlo, "--to", to, "-o", old)
    assert result.code == 1
    assert "no events" in result.stderr
    assert (os.listdir(old.parent), old.read_bytes()) == (["file"], b"old")


def test_bad_requests(run, tmp_path):
    own = next(run.iterdir())
    for code, message, *options in (
        (1, "could not be written", "--to", "html", "-o", tmp_path / "no" / "folder"),
        (1, "could not be written", "--to", "html", "-o", tmp_path),
        (2, "the run's own files", "--to", "chrome", "-o", own),
        (2, "The tables are: events", "--to", "parquet", "--table", "x", "-o", tmp_path / "x"),
        (2, "only for parquet", "--to", "html", "--table", "ops", "-o", tmp_path / "x"),
        (2, "chrome", "--to", "pdf", "-o", tmp_path / "x"),
    ):
        result = run_command("export", run, *options)
        assert (result.code, message in result.stderr) == (code, True), result.stderr
    assert not os.listdir(tmp_path)


def test_stdout_holds_the_export_or_else_the_result(run, tmp_path):
    assert json.loads(run_command("export", run, "--to", "chrome", "-o", "-").stdout)["traceEvents"]
    result = run_command("export", run, "--to", "pprof", "-o", tmp_path / "p", "--format", "json")
    assert json.loads(result.stdout) == {"path": str(tmp_path / "p"), "to": "pprof", "run": "run"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_exports_into_a_bucket(run, scheme):
    with serve_buckets(scheme) as service:
        bucket = service.new_bucket()
        result = run_command("export", run, "--to", "html", "-o", f"{bucket.url}/report.html")
        assert result.code == 0, result.stderr
        assert bucket.objects()["report.html"].startswith(b"<!doctype html>")


def test_the_report_has_the_colours_of_the_tab():
    def colours(path):
        text = (Path(__file__).parents[2] / path).read_text()
        return set(re.findall(r"--(\w+): (#\w{6});", text))

    tab = colours("frontend/src/styles/tokens.css")
    report = colours("tb_tpu_profile/exports/report/report.css")
    shared = {(name, colour) for name, colour in report if name in dict(tab)}
    assert len(shared) > 10 and shared <= tab
