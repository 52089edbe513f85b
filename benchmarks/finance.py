"""The studies on real financial data. Reports go to benchmarks/results.

python benchmarks/finance.py --shared ../shared [STUDY ...]
"""

import time
import warnings

import pandas as pd
import problems

import comparisons as c

CRISIS, PANDEMIC = "2008-09..2008-12", "2020-03..2020-05"


def build_studies(data_directory):
    """Return each study's table, target and options."""
    sp500 = c.sp500_prices()[:"2012"]
    brent, wti = (
        c.read_table(data_directory / f"{name}_daily.csv").set_index("Date")["Price"] for name in ("brent", "wti")
    )
    try:
        c.volatility_task(wti)
    except c.InputError as error:
        print("WTI:", error)
    walk_forward = {"time": "date", "folds": 3, "unfamiliar": CRISIS}
    loans, outcomes = (c.read_table(data_directory / f"sba_loans{part}.csv") for part in ("", "_outcome_dates"))
    # There are no repayment dates, so the label is "charged off within three years", known at the end of that period.
    label_end = loans["approval_date"] + pd.DateOffset(years=3)
    three_year_loans = loans.assign(
        known=label_end, default=(outcomes["chargeoff_date"] <= label_end) & (loans["default"] == 1)
    )
    crisis_split = {"time": "approval_date", "test_size": 0.25}
    return {
        "sp500_volatility": (c.volatility_task(sp500), "target", walk_forward | {"horizon": 5, "event_quantile": 0.8}),
        "sp500_returns": (c.return_task(sp500), "target", walk_forward | {"horizon": 1, "returns": True}),
        "brent_volatility": (
            c.volatility_task(brent["2012":"2022"]),
            "target",
            walk_forward | {"horizon": 5, "unfamiliar": PANDEMIC},
        ),
        "taiwan": (c.read_table(data_directory / "taiwan_default.csv"), "defaultPayment", {}),
        "sba_naive": (loans, "default", crisis_split),
        "sba_no_term": (loans, "default", crisis_split | {"drop": "term_months"}),
        "sba_honest": (three_year_loans, "default", crisis_split | {"drop": "term_months", "label_end": "known"}),
    }


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    warnings.simplefilter("ignore", c.LeakWarning)  # the result lists each leak
    for name, (table, target, settings) in build_studies(options.shared / "data" / "finance").items():
        if name in (options.names or [name]):
            start = time.perf_counter()
            result = c.compare(table, target, progress=False, **settings)
            result.save(problems.RESULTS_DIRECTORY / name, overwrite=True)
            print(f"\n=== {name}: {time.perf_counter() - start:.0f} s\n{result}")
            verdicts = result.verdicts.assign(cell=lambda v: v["verdict"].str[:3] + v["estimate"].map(" {:.2f}".format))
            problems.print_table("verdicts", verdicts.pivot(index="method", columns="claim", values="cell"))
            if settings.get("returns"):
                problems.print_table("tails", result.tables["tails"].query("tail == 'lower 1%'"))
