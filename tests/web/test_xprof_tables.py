import pyarrow as pa
import pytest

from tb_tpu_profile.web.xprof.tables import data_table, first_table_csv

COLUMNS = [("name", "string", "Name"), ("time", "number", "Time (us)")]
RECORDS = [{"name": "=a", "time": 2}, {"name": "b", "time": None}]


@pytest.mark.parametrize(
    "rows", [RECORDS, pa.Table.from_pylist(RECORDS), [["=a", 2], ["b", float("nan")]]]
)
def test_rows_in_any_form(rows):
    assert data_table(COLUMNS, rows, {"total": 2, "unknown": None}) == {
        "cols": [
            {"id": "name", "label": "Name", "type": "string"},
            {"id": "time", "label": "Time (us)", "type": "number"},
        ],
        "rows": [{"c": [{"v": "=a"}, {"v": 2.0}]}, {"c": [{"v": "b"}, {"v": None}]}],
        "p": {"total": "2"},
    }


def test_csv_takes_the_first_table_and_keeps_text_as_text():
    answer = [{}, data_table(COLUMNS, RECORDS), data_table(COLUMNS)]
    assert b"".join(first_table_csv(answer)) == b"Name,Time (us)\n'=a,2.0\nb,\n"
    assert first_table_csv({"byProgram": {}}) is None
