"""A default `compare` on twelve public tables: whether it has a valid reference, and decides the match.

python benchmarks/ordinary_tables.py --shared ../shared [NAME ...]
"""

import time
import warnings

import pandas as pd
import problems

import comparisons as c

UCI_SETS = ("yacht", "energy", "concrete", "wine", "kin8nm", "power", "naval", "protein")
STUDIES = {name: (f"uci/{name}/data.csv", "target", {}) for name in UCI_SETS} | {
    "segment": ("shift/segment.csv", "target", {"task": "classification"}),
    "bike": ("shift/bike_sharing_hourly.csv", "cnt", {"time": "dteday", "drop": ["instant", "casual", "registered"]}),
    "german": ("finance/german_credit.csv", "default", {}),
    "taiwan": ("finance/taiwan_default.csv", "defaultPayment", {}),
}


def run_study(name, shared):
    (path, target, options), start = STUDIES[name], time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = c.compare(shared / "data" / path, target, progress=False, **options)
    seconds, [health] = time.perf_counter() - start, result.tables["health"].itertuples()
    result.save(problems.RESULTS_DIRECTORY / name, overwrite=True)
    matches = result.verdicts.query("claim == 'matches_reference'")
    return {
        "seconds": round(seconds),
        "r_hat": health.worst_r_hat,
        "mixed": not health.problem,
        "has_gp": "gp" in result.models,
        "favours_wider_prior": any("wider prior" in note for note in result.summary["data"]["notes"]),
    } | {row.method: f"{row.verdict[:4]} {row.estimate:.2f}" for row in matches.itertuples()}


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    arguments, records = parser.parse_args(), {}
    for name in arguments.names:
        records[name] = problems.call_cached(("ordinary", name), run_study, name, arguments.shared)
        print(name, records[name], flush=True)
    problems.print_table("matches_reference, with its factor", pd.DataFrame(records).T)
