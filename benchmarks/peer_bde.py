"""The sklearn-contrib-bde side of posterior_speed.py: four members of 50 ReLU units (it has no tanh)."""

import json
import os
import time

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import numpy as np
import problems
from bde import BdeClassifier, BdeRegressor
from scipy.stats import norm

parser = problems.build_parser(__doc__)
parser.add_argument("name")
parser.add_argument("--effort", type=float, help="1 is the setting in its README")
options = parser.parse_args()
problem = problems.load_problem(options.name, options.shared)
query, observed = problem.query[: len(problem.query_targets)], problem.query_targets
steps = {"warmup_steps": int(5000 * options.effort), "n_samples": int(2000 * options.effort)}
settings = {"hidden_layers": [50], "n_members": 4, "epochs": 200, "patience": 10} | steps

seconds = []
for seed in range(2):
    model = (BdeClassifier if problem.class_count else BdeRegressor)(seed=seed, **settings)
    start = time.perf_counter()
    model.fit(problem.features, problem.targets)
    seconds.append(time.perf_counter() - start)
if problem.class_count:
    density = np.asarray(model.predict_proba(query))[np.arange(len(query)), observed]
else:
    raw = np.asarray(model.predict(query, raw=True), float)
    density = norm.pdf(observed, raw[..., 0], np.logaddexp(raw[..., 1], 0)).mean(axis=(0, 1))
print(json.dumps({"cold_seconds": seconds[0], "seconds": seconds[1], "nll": float(-np.log(density).mean())}))
