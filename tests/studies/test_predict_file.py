"""What ``predict_file`` replaces, and how it copies kept columns."""

import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from comparisons import InputError, LinearRegressor
from comparisons.io import table_file
from comparisons.studies.predict import predict_file


@pytest.fixture
def features(loans):
    return loans[["income", "debt"]][:6].reset_index(drop=True)


@pytest.fixture
def run_predict(loans, features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LinearRegressor().fit(loans[["income", "debt"]], loans["loss"]).save("model.edl")
    features.assign(predicted=1, **{"-change": 2}).to_csv("input.csv", index=False)
    return lambda source, out, **options: predict_file("model.edl", source, out, progress=False, **options)


def read_columns(path):
    return {name: list(values) for name, *values in openpyxl.load_workbook(path).active.iter_cols(values_only=True)}


def test_workbook_is_replaced_only_with_overwrite(run_predict):
    run_predict("input.csv", "out.xlsx")
    (workbook := openpyxl.load_workbook("out.xlsx")).create_sheet("Analysis")
    workbook.save("out.xlsx")
    with pytest.raises(InputError, match="`overwrite`"):
        run_predict("input.csv", "out.xlsx")
    assert "Analysis" in openpyxl.load_workbook("out.xlsx").sheetnames
    assert run_predict("input.csv", "out.xlsx", overwrite=True).row_count == 6


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("index", [0, 1, -1])
def test_output_with_inserted_column_is_not_replaced(run_predict, tmp_path, suffix, index):
    run_predict("input.csv", out := tmp_path / f"out.{suffix}")
    table = getattr(pd, f"read_{suffix}")(out)
    table.insert(index % (table.shape[1] + 1), "decision", "approve")
    getattr(table, f"to_{suffix}")(out, index=False)
    expected = out.read_bytes()
    with pytest.raises(InputError, match="`overwrite`"):
        run_predict("input.csv", out)
    assert out.read_bytes() == expected


def test_output_with_other_kept_columns_is_replaced(run_predict):
    run_predict("input.csv", "out.csv", keep=["predicted", "-change", "debt"])
    assert run_predict("input.csv", "out.csv", keep=["income"]).row_count == 6
    assert list(pd.read_csv("out.csv"))[:2] == ["income", "predicted"]


def test_copy_of_input_is_not_replaced(run_predict, features):
    features.to_csv("out.csv", index=False)
    with pytest.raises(InputError, match="`overwrite`"):
        run_predict("input.csv", "out.csv")


def test_times_with_zone_are_local_in_workbook(run_predict, features):
    times = pd.date_range("2020-01-01 09:30", periods=6, tz="America/New_York", name="time")
    features.set_axis(times).to_parquet("input.parquet")
    run_predict("input.parquet", "out.xlsx", keep=["time"])
    assert read_columns("out.xlsx")["time"] == list(times.tz_localize(None))


@pytest.mark.parametrize("null_index", [0, 5])
def test_integers_with_nulls_keep_every_digit(run_predict, features, monkeypatch, null_index):
    monkeypatch.setattr(table_file, "_PARQUET_BLOCK_CELLS", 1)
    small, large = ([None if i == null_index else start + i for i in range(6)] for start in (7, 1234567890123456701))
    columns = {"small": small, "large": large, "decimal": [Decimal(10**17 + i) for i in range(6)]}
    parquet.write_table(pa.table(features.to_dict("list") | columns), "input.parquet")
    for suffix in ("csv", "parquet", "xlsx"):
        run_predict("input.parquet", f"out.{suffix}", keep=list(columns))
    text = {name: [value and str(value) for value in values] for name, values in columns.items()}
    assert parquet.read_table("out.parquet").select(list(columns)).to_pydict() == columns
    assert pd.read_csv("out.csv", dtype=object)[list(columns)].replace({float("nan"): None}).to_dict("list") == text
    assert read_columns("out.xlsx").items() >= (text | {"small": small}).items()


def test_cell_types_are_kept_between_workbooks(run_predict, features):
    columns = {
        "number": [1, 2.5, None, 4, 5, 6],
        "day": [datetime.datetime(2020, 1, day, day - 1) for day in range(1, 7)],
        "mixed": ["007", 7, "2020-01-01", True, "text", None],
    }
    features.assign(**columns).to_excel("input.xlsx", index=False, startrow=2)
    run_predict("input.xlsx", "out.xlsx", keep=list(columns))
    assert read_columns("out.xlsx").items() >= columns.items()
    assert run_predict("input.xlsx", "plain.xlsx").row_count == 6
