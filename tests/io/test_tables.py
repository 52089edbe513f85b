"""``read_table`` returns the same table for every file layout, or raises ``InputError``."""

import csv
import json
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from comparisons import InputError, read_table
from comparisons.io import delimited, tables

PUBLISHED_FILES_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data" / "wild"


def make_table(rng, row_count=40):
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2019-12-20") + pd.to_timedelta(np.arange(row_count) * 3, "D"),
            "amount": np.where(rng.random(row_count) < 0.15, np.nan, rng.normal(0, 5000, row_count).round(2)),
            "rate": rng.integers(1, 999, row_count) / 1000,
            "count": rng.integers(0, 900, row_count),
            "town": rng.choice(["Zürich", "St. Ives, Cornwall", 'the "new" one', "a;b"], row_count),
        }
    )


def serialize_table(table, rng):
    """Return the table as delimited text in a random layout."""
    separator = str(rng.choice([",", ";", "\t", "|"]))
    decimal_translation = str.maketrans(",.", ".,") if rng.random() < 0.5 else {}
    amount, missing = rng.choice(["{:.2f}", "{:,.2f}", "${:,.2f}"]), rng.choice(["", "NA", "N/A", "null", ".", "#N/A"])
    dates = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%d-%b-%y"])
    rate = (lambda r: f"{100 * r:.1f}%") if rng.random() < 0.5 else "{:.4f}".format
    rows = [
        [
            f"{r.day:{dates}}",
            missing
            if np.isnan(r.amount)
            else amount.format(r.amount).replace("$-", "-$").translate(decimal_translation),
            rate(r.rate).translate(decimal_translation),
            r.count,
            r.town,
        ]
        for r in table.itertuples()
    ]
    extras = {
        "title": [["Loans by town"], []],
        "units": [["date", "dollars", "share", "loans", "name"]],
        "gap": [[], [""] * 5],
        "footer": [[], ["Source: the registry of deeds"]],
    }
    extras = {name: lines * (rng.random() < 0.4) for name, lines in extras.items()}
    lines = [*extras["title"], list(table), *extras["units"], *rows[:9], *extras["gap"], *rows[9:], *extras["footer"]]
    if rng.random() < 0.3:
        lines = [["", *line, ""] for line in lines]
    quoting = csv.QUOTE_ALL if rng.random() < 0.3 else csv.QUOTE_MINIMAL
    text = StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=str(rng.choice(["\n", "\r\n"]))).writerows(
        lines
    )
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))


def read_content(tmp_path, text, **options):
    (path := tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(path, **options)


@pytest.mark.parametrize("seed", range(60))
def test_random_layout_round_trips(tmp_path, seed):
    table = make_table(rng := np.random.default_rng(seed), row_count=300 if seed % 3 == 0 else 40)
    assert_frame_equal(read_content(tmp_path, serialize_table(table, rng)), table, check_dtype=False, rtol=1e-12)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zip", "t.tsv.xz", "t.parquet", "t.xlsx"])
def test_binary_format_round_trips_and_truncation_raises(tmp_path, rng, name):
    table, path = make_table(rng), tmp_path / name
    if name == "t.xlsx":
        table.to_excel(path, index=False, startrow=2, startcol=1)
    elif name == "t.parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, index=False, sep="\t" if "tsv" in name else ",")
    assert_frame_equal(read_table(path), table, check_dtype=False)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read as a table"):
        read_table(path)


def test_floats_are_read_exactly_and_in_any_number_of_blocks(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 500)
    table = pd.DataFrame(rng.normal(size=(333, 3)) * [1, 1e-9, 1e22], columns=list("abc"))
    assert_frame_equal(read_content(tmp_path, table.to_csv(index=False)), table, check_exact=True)


@pytest.mark.parametrize(
    ("text", "message", "option", "value"),
    [
        ("day,x\n01/02/2024,1\n03/02/2024,2\n", "'day'.*`day_first`", {"day_first": True}, pd.Timestamp("2024-02-01")),
        ('size,x\n"1,234",1\n"2,500",2\n', "'size'.*`decimal`", {"decimal": "."}, 1234),
        ("size;x\n1.234;1\n2.500;2\n", "'size'.*`decimal`", {"decimal": "."}, 1.234),
        ("town,x\nZürich,1\n".encode("cp1252"), "`encoding`", {"encoding": "cp1252"}, "Zürich"),
    ],
)
def test_ambiguous_file_error_names_the_resolving_option(tmp_path, text, message, option, value):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, text)
    assert read_content(tmp_path, text, **option).iloc[0, 0] == value


ROWS = "".join(f"{n},{n}.5\n" for n in range(300))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty|cannot be read"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "'a' more than once"),
        (ROWS, "no header"),
        (f"a,b\n{ROWS}7,oops\n{ROWS}", "'b' holds numbers, but line 302 has 'oops'"),
        (f"a,b\n7,oops\n{ROWS}", "line 2 has 'oops'"),
        (f"a,b\n{ROWS}1,2,3\n{ROWS}", "Line 302 .* more fields"),
        (f"a,b\n{ROWS}1,2,3,4\n{ROWS}", "302 .* more fields"),
        ("day,x\n13/01/2024,1\n01/13/2024,2\n", "do not fit"),
        ("day,x\n2024-02-30,1\n2024-02-01,2\n", "2024-02-30"),
    ],
    ids=lambda value: value[:12],
)
def test_malformed_file_raises(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, text)


def test_skipped_lines_are_reported(tmp_path):
    table = read_content(
        tmp_path, "Sales\nshop,units\n" + "".join(f"s{n % 3},{n}\n" for n in range(20)) + "Total,190\n"
    )
    assert table["units"].tolist() == list(range(20))
    assert "line 2" in table.attrs["notes"][0]
    assert "Line 23" in table.attrs["notes"][1]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_cell_limit_is_checked_before_reading_all_rows(tmp_path, rng, monkeypatch, name):
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    (table.to_parquet if "parquet" in name else table.to_csv)(tmp_path / name, index=False)
    monkeypatch.setattr(tables, "MAX_CELLS", table.size)
    assert read_table(tmp_path / name).shape == table.shape
    monkeypatch.setattr(tables, "MAX_CELLS", 1000)
    monkeypatch.setattr(tables.TableFile, "iterate_blocks", pytest.fail)
    with pytest.raises(InputError, match="over 1,000 cells"):
        read_table(tmp_path / name)


def test_decimal_comma_column_is_validated_in_every_row(tmp_path):
    text = "a;b\n" + ROWS.replace(",", ";").replace(".", ",").replace("7;7,5", "7;NA")
    actual = read_content(tmp_path, f"{text}0;1.234\n0;n/a\n")["b"]
    assert (actual[299], actual[300], actual.isna().sum()) == (299.5, 1234, 2)
    assert read_content(tmp_path, text)["b"].equals(actual[:300])
    with pytest.raises(InputError, match="mixes ways"):
        read_content(tmp_path, f"{text}0;1.5\n")


@pytest.mark.skipif(not PUBLISHED_FILES_DIRECTORY.exists(), reason="needs shared/data/wild")
def test_published_files_match_expected_summaries():
    kinds = {"date": "M", "number": "if", "empty": "f", "text": "O"}
    for name, expected in json.loads((PUBLISHED_FILES_DIRECTORY / "expected.json").read_text()).items():
        table = read_table(PUBLISHED_FILES_DIRECTORY / name)
        assert len(table) == expected["rows"], name
        assert str(table.iloc[0, 0]).startswith(expected["first_cell"])
        expected_columns = [column for column in expected["columns"] if column["name"] or column["kind"] != "empty"]
        for expected_column, (actual_name, column) in zip(expected_columns, table.items(), strict=True):
            assert actual_name == (expected_column["name"] or actual_name)
            assert column.dtype.kind in kinds[expected_column["kind"]]
            assert column.isna().sum() == expected_column["missing"]
            assert "mean" not in expected_column or column.mean() == pytest.approx(expected_column["mean"], rel=1e-8)
