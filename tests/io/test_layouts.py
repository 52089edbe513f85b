"""Files as publishers, R, pandas and spreadsheets write them."""

import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from comparisons import InputError, compare, read_table
from comparisons.io import delimited
from comparisons.io.compression import STREAM_CODECS

ROWS = "".join(f"2019-01-{day},{day}.5,{day % 2}\n" for day in range(10, 30))
HEADER = "date,close,flag\n"


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "input.csv").write_text(text)
        return read_table(tmp_path / "input.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        f"Closing prices, in dollars\n\n{HEADER}{ROWS}",
        f"Closing prices, in dollars\n{HEADER}{ROWS}",
        f"Prices, daily, in dollars\n{HEADER}{ROWS}",
        f"Prices, daily, in dollars, adjusted, final\n{HEADER}{ROWS}",
        f"Source,Exchange\nUnit,USD\n\n{HEADER}{ROWS}",
        f"{HEADER},USD,\n{ROWS}",
        f"{HEADER}day,[USD],1\n{ROWS}",
        f"{HEADER}{ROWS},400.0,10\n",
        f"{HEADER}{ROWS}Total,400.0,10\n\nSource: the exchange, 2019\n",
        f"{HEADER}{ROWS}\nAnnual prices\n{HEADER}2019-12-31,9.5,1\n",
        f"{HEADER}{ROWS}\nyear,high,low,mean,count\n" + "2019,1,2,3,4\n" * 60,
    ],
    ids=range(11),
)
@pytest.mark.parametrize("block_size", [60, 2**20])
def test_lines_around_the_table_are_skipped_and_reported(read_text, monkeypatch, text, block_size):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block_size)
    actual = read_text(text)
    assert_frame_equal(actual, read_text(HEADER + ROWS))
    assert actual.attrs["notes"]


def test_concatenated_tables_are_read_completely(read_text):
    assert len(read_text(f"Prices\n{HEADER}{ROWS}\nPrices\n{HEADER}{ROWS}")) == 40


def test_short_names_above_units_are_the_header(read_text):
    assert list(read_text("x,y\nm,s\n" + "1.5,2\n" * 9)) == ["x", "y"]


def test_invalid_cell_after_blank_line_does_not_end_table(read_text):
    with pytest.raises(InputError, match="line 23 has 'oops'"):
        read_text(f"{HEADER}{ROWS}\n2019-02-01,oops,1\n{ROWS}")


def test_header_without_row_name_column_is_aligned(read_text):
    table = read_text('"x"\t"y"\n' + "".join(f'"{index}"\t{index}.25\t{index % 2}\n' for index in range(1, 30)))
    assert (table["x"][0], set(table["y"])) == (1.25, {0, 1})


@pytest.mark.parametrize(
    ("tickers", "expected"), [(["AAA"], ["Close", "Open"]), (["A", "B"], ["Close_A", "Close_B", "Open_A", "Open_B"])]
)
def test_multilevel_header_is_flattened(read_text, rng, tickers, expected):
    columns = pd.MultiIndex.from_product([["Close", "Open"], tickers], names=["Price", "Ticker"])
    frame = pd.DataFrame(
        rng.normal(size=(60, len(columns))), pd.bdate_range("2024-01-02", periods=60, name="Date"), columns
    )
    table = read_text(frame.to_csv())
    assert list(table) == ["Date", *expected]
    np.testing.assert_array_equal(table[expected], frame)
    for target in (expected[0], columns[0]):
        assert compare(frame, target, time="date", methods="linear").summary["data"]["features"] == expected[1:]


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3", "4+"],
        ["1"] * 200 + ["2", ">3"],
        ["01", "02", "10"],
        ["037833100", "594918104", "38259P508"],
        ["123456789", "594918104", "12345E108"],
        ["12345678901234567890", "12345678901234567891"],
        ["EU", "NA", "APAC"],
        ["Nan", "Nat", "Al"],
        ["+", "-"],
    ],
    ids=lambda values: values[-1],
)
def test_codes_stay_text(read_text, values):
    assert read_text("code,x\n" + "".join(f"{value},1\n" for value in values * 5))["code"].tolist() == values * 5


def test_na_among_words_is_missing_unless_missing_values_are_given(read_text):
    text = "answer,x\nyes,-99.99\nNA,2\nno,3\nn.k.,4\n"
    assert read_text(text)["answer"].isna().tolist() == [False, True, False, False]
    assert read_text(text, missing_values=["n.k.", -99.99]).isna().to_numpy().nonzero()[0].tolist() == [0, 3]


def test_unclosed_quote_raises(read_text):
    with pytest.raises(InputError, match=r"Line 22 .* never closed"):
        read_text(f'{HEADER}{ROWS}2019-02-01,1.5,"1\n{ROWS}')


def test_spreadsheet_numbers_are_not_reparsed_and_hidden_sheet_is_ignored(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["rate", "text"], [1.125, "0,5"], [2.375, 12.5], [4.625, "3,25"]]:
        workbook.active.append(row)
    (hidden := workbook.create_sheet("lookup")).sheet_state = "hidden"
    for _ in range(50):
        hidden.append(["a", "b", "c"])
    workbook.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == {
        "rate": [1.125, 2.375, 4.625],
        "text": [0.5, 12.5, 3.25],
    }


@pytest.mark.parametrize("name", [None, "day"])
def test_parquet_date_index_is_kept(tmp_path, name):
    pd.DataFrame({"x": [1, 2]}, days := pd.date_range("2024", periods=2, name=name)).to_parquet(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet")[name or "date"]) == list(days)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tar.gz"])
def test_compressed_file_is_read_and_corruption_raises_one_line_error(read_text, tmp_path, rng, suffix):
    text, path = HEADER + "".join(f"2019-01-10,{value},1\n" for value in rng.random(3000)), tmp_path / f"t.csv{suffix}"
    expected = read_text(text)
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("t.csv", text)
            archive.writestr("__MACOSX/._t.csv", "x")
    elif suffix.startswith(".tar"):
        with tarfile.open(path, f"w:{suffix[5:]}") as archive:
            archive.add(tmp_path / "input.csv", "t.csv")
    else:
        path.write_bytes(STREAM_CODECS[suffix].compress(text.encode()))
    assert_frame_equal(read_table(path), expected)
    content = path.read_bytes()
    for corrupted in (content[: len(content) // 2], content[:20] + bytes(200) + content[220:]):
        path.write_bytes(corrupted)
        with pytest.raises(InputError) as error:
            read_table(path)
        assert "\n" not in str(error.value)


def test_column_limit_is_checked_before_reading_rows(tmp_path, monkeypatch):
    pd.DataFrame(np.ones((30, 5002))).add_prefix("x").to_csv(path := tmp_path / "wide.csv", index=False)
    monkeypatch.setattr(delimited.DelimitedReader, "iterate_blocks", pytest.fail)
    with pytest.raises(InputError, match="5,001 inputs"):
        compare(path, "x0")


@pytest.mark.parametrize(
    "preamble", ["", "This file\nholds a factor, built from six portfolios\nof stocks.\n\nMissing: -99.99\n\n"]
)
@pytest.mark.parametrize("ending", ["", "\n Annual Factors: January-December\n,Mom\n  1927,  23.8\n  1928,  28.1\n"])
@pytest.mark.parametrize("row_count", [8, 300])
def test_two_column_table_with_unnamed_first_column_is_read(read_text, preamble, ending, row_count):
    days = pd.bdate_range("1926-11-03", periods=row_count).strftime("%Y%m%d")
    rows = "".join(f"{day},  {index}.25\n" for index, day in enumerate(days))
    table = read_text(f"{preamble},Mom\n{rows}{ending}\nCopyright 2026 Kenneth R. French\n")
    assert table.to_dict("list") == {"Unnamed: 0": list(days.astype(int)), "Mom": list(np.arange(row_count) + 0.25)}


@pytest.mark.parametrize("header", [",Prices\ndate,close\n", "date,close\n,USD\n"])
def test_title_or_unit_in_second_of_two_columns_is_not_the_header(read_text, header):
    assert list(read_text(header + "2019-01-10,1.5\n" * 9)) == ["date", "close"]


@pytest.mark.parametrize("levels", [["ticker", "date"], ["date", "ticker"]])
@pytest.mark.parametrize("has_column_levels", [False, True])
def test_merged_index_cells_are_filled(tmp_path, rng, levels, has_column_levels):
    values = {"ticker": ["A", "B", "C"], "date": pd.bdate_range("2020-01-01", periods=120)}
    index = pd.MultiIndex.from_product([values[name] for name in levels], names=levels)
    columns = pd.MultiIndex.from_product([["bid", "ask"], ["low", "high"]])
    expected = pd.DataFrame(rng.random((360, 4)), index, columns.map("_".join))
    (expected.set_axis(columns, axis=1) if has_column_levels else expected).to_excel(tmp_path / "panel.xlsx")
    assert_frame_equal(read_table(tmp_path / "panel.xlsx"), expected.reset_index(), check_dtype=False)


@pytest.mark.parametrize("tickers", ["A", "AB", "ABCDE"])
@pytest.mark.parametrize("is_ticker_first", [False, True])
def test_merged_header_levels_are_read_as_in_csv(read_text, tmp_path, rng, tickers, is_ticker_first):
    levels = [["Close", "Open", "High"], list(tickers)][:: -1 if is_ticker_first else 1]
    columns = pd.MultiIndex.from_product(levels, names=["Upper", "Lower"])
    frame = pd.DataFrame(rng.random((50, len(columns))), pd.bdate_range("2020-01-01", periods=50, name="Date"), columns)
    frame.to_excel(tmp_path / "prices.xlsx")
    assert_frame_equal(read_table(tmp_path / "prices.xlsx"), read_text(frame.to_csv()))


def test_merged_title_and_footnote_are_not_filled(tmp_path):
    sheet = (workbook := openpyxl.Workbook()).active
    for row in [["Loans by region"], ["region", "x", "y"], *[["north", 1.5, 2.5]] * 9, [], ["Source: the registry"]]:
        sheet.append(row)
    for cell_range in ("A1:C1", "A13:C15", "F20:F22"):
        sheet.merge_cells(cell_range)
    workbook.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == {
        "region": ["north"] * 9,
        "x": [1.5] * 9,
        "y": [2.5] * 9,
    }


def test_ods_is_read_without_merged_cells(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ["xy", "12", "34"])
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read_table(tmp_path / "book.ods").to_dict("list") == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("last_line", "is_total"),
    [
        ("Portfolio Total,55,110,0.5,0.5,0.5", True),
        ("All regions,55,110,5,5,0.5", True),
        ("Total Energies,55,7,0.5,0.5,0.5", False),
        ("south,55,110,0.5,0.5,0.5", False),
        ("north,55,110,5,5,5", False),
    ],
)
def test_labelled_last_row_is_totals_only_if_it_holds_the_sums(read_text, last_line, is_total):
    rows = "".join(f"north,{value},{2 * value},0.5,0.5,0.5\n" for value in range(1, 11))
    table = read_text(f"region,a,b,c,d,e\n{rows}{last_line}\n")
    assert (len(table), bool(table.attrs["notes"])) == (10 if is_total else 11, is_total)


def test_parquet_integers_with_nulls_are_exact_and_usable(tmp_path, loans):
    identifiers = [None, *range(1234567890123456700, 1234567890123456999)]
    columns = {"id": identifiers, "count": [None, *range(3)] * 75, "day": range(300), "loss": loans["loss"].to_numpy()}
    parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    assert read_table(path)["id"][1:].tolist() == identifiers[1:]
    assert compare(path, "loss", time="day", methods="linear").summary["data"]["features"] == ["count"]
