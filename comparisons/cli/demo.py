"""The command ``demo``."""

from pathlib import Path
from typing import NamedTuple

import comparisons
from comparisons.cli.commands import get_verification_status
from comparisons.cli.messages import summarize_verification
from comparisons.cli.options import Overwrite
from comparisons.cli.results import save_and_print, validate_destination
lazy import hierarchy
lazy from comparisons.datasets.markets import TRADING_DAYS_PER_WEEK, is_high_volatility
lazy from comparisons.studies.methods import DEFAULT_METHODS, list_method_names


class _DemoStudy(NamedTuple):
    question: str
    target: str
    directory: Path


def run_demo(*, out: Path = Path("edlcheck-demo"), overwrite: Overwrite = False) -> int:
    """Verify the formulas, then forecast S&P 500 volatility from 2003 to 2018, refitting every two years.

    Args:
        out: The directory for the reports.
    """
    studies = [
        _DemoStudy("Will next week's volatility be high?", "high_volatility", out),
        _DemoStudy("What will it be?", "log_volatility", out / "level"),
    ]
    methods = list_method_names(DEFAULT_METHODS)
    for study in studies:
        validate_destination(study.directory, "compare", study.target, methods=methods, overwrite=overwrite)
    checks = hierarchy.verify()
    print(summarize_verification(checks), flush=True)

    features = comparisons.volatility_task(comparisons.sp500_prices())
    log_volatility = features.pop("target")
    targets = {"high_volatility": is_high_volatility(log_volatility), "log_volatility": log_volatility}
    for study in studies:
        print(f"\n{study.question}\n{'=' * len(study.question)}", flush=True)
        result = comparisons.compare(
            features.assign(**{study.target: targets[study.target]}),
            study.target,
            time="date",
            horizon=TRADING_DAYS_PER_WEEK,
            folds=8,
            test_size=0.8,
            window=1000,
        )
        save_and_print(result, study.directory, overwrite=overwrite, command="edlcheck demo")
    print(f"\nOpen {' and '.join(str(study.directory / 'report.html') for study in studies)}.")
    return get_verification_status(checks)
