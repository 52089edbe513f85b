"""The default Bayesian network in plain NumPyro, sharing no code with edlcheck.

Run as a script, in a process of its own, it writes a posterior summary for each query row:

    python benchmarks/stock_nuts.py low_noise --shared ../shared
"""

import json
import os
import time
from pathlib import Path

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import problems
from numpyro.infer import MCMC, NUTS

WIDTH = 50
CHAIN_COUNT = 4


def compute_outputs(weights, x):
    return jnp.tanh(x @ weights["w1"] + weights["b1"]) @ weights["w2"] + weights["b2"]


def model(x, y, class_count):
    input_count, output_count = x.shape[1], class_count or 2
    shapes = {"w1": (input_count, WIDTH), "b1": (WIDTH,), "w2": (WIDTH, output_count), "b2": (output_count,)}
    scales = {"w1": input_count**-0.5, "b1": 1.0, "w2": WIDTH**-0.5, "b2": 1.0}
    outputs = compute_outputs(
        {name: numpyro.sample(name, dist.Normal(0, scales[name]).expand(shapes[name])) for name in shapes}, x
    )
    likelihood = dist.Categorical(logits=outputs) if class_count else dist.Normal(outputs[:, 0], jnp.exp(outputs[:, 1]))
    numpyro.sample("y", likelihood, obs=y)


def summarize_draws(draws):
    """Return the mean, sd, bulk ESS and R-hat for each row of draws shaped (chains, draws, rows)."""
    draws = np.asarray(draws, float)
    return pd.DataFrame(
        {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
        | {name: f(draws, chain_axis=0, draw_axis=1) for name, f in (("ess", az.ess), ("r_hat", az.rhat))}
    )


def main():
    parser = problems.build_parser(__doc__)
    parser.add_argument("problem")
    parser.add_argument("--warmup", type=int, default=400)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--accept", type=float, default=0.8)
    parser.add_argument("--depth", type=int, default=10)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--tuned", action="store_true", help="compile with the options that edlcheck uses")
    options = parser.parse_args()
    if options.tuned:
        os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type= --xla_cpu_prefer_vector_width=512"

    numpyro.set_host_device_count(CHAIN_COUNT)
    problem = problems.load_problem(options.problem, options.shared)
    mcmc = MCMC(
        NUTS(model, target_accept_prob=options.accept, max_tree_depth=options.depth),
        num_warmup=options.warmup,
        num_samples=options.draws,
        num_chains=CHAIN_COUNT,
        progress_bar=False,
    )
    start = time.perf_counter()
    mcmc.run(jax.random.key(0), jnp.asarray(problem.features), jnp.asarray(problem.targets), problem.class_count)
    weights = jax.block_until_ready(mcmc.get_samples())
    seconds = time.perf_counter() - start

    outputs = jax.lax.map(lambda w: compute_outputs(w, problem.query), weights)
    values = (jax.nn.softmax(outputs) if problem.class_count else outputs)[..., 0]
    summary = summarize_draws(values.reshape(CHAIN_COUNT, options.draws, -1))
    if options.out:
        summary.to_csv(options.out, index=False)
    metrics = {
        "seconds": seconds,
        "median_ess": summary["ess"].median(),
        "lowest_ess": summary["ess"].min(),
        "worst_r_hat": summary["r_hat"].max(),
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
