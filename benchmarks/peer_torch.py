"""The PyTorch side of training_speed.py. Each time is the minimum over one thread and all threads."""

import json
import os
import time
from itertools import pairwise

import numpy as np
import problems
import torch
from edl_pytorch import NormalInvGamma, evidential_regression
from problems import REFIT_SETTINGS
from torch import nn

STEPS, BATCH_SIZE, LEARNING_RATE, HIDDEN = (
    REFIT_SETTINGS[name] for name in ("steps", "batch_size", "learning_rate", "hidden")
)
problem = problems.load_problem("concrete", problems.build_parser(__doc__).parse_args().shared)
X, Y, QUERY, OBSERVED = (torch.tensor(part, dtype=torch.float32) for part in problem[:4])
QUERY = QUERY[: len(OBSERVED)]


def run_adam(parameters, compute_loss, rows):
    optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    for _ in range(STEPS):
        batch = rows.gather(-1, torch.randint(len(X), (*rows.shape[:-1], BATCH_SIZE)))
        optimizer.zero_grad()
        compute_loss(X[batch], Y[batch]).backward()
        optimizer.step()


def build_network(output_layer):
    layers = [part for sizes in pairwise((X.shape[1], *HIDDEN)) for part in (nn.Linear(*sizes), nn.Tanh())]
    return nn.Sequential(*layers, output_layer)


def compute_gaussian_loss(outputs, y):
    return (outputs[..., 1] + ((y - outputs[..., 0]) / outputs[..., 1].exp()) ** 2 / 2).mean(dim=-1).sum()


def train_one_refit():
    model = build_network(nn.Linear(HIDDEN[-1], 2))
    run_adam(model.parameters(), lambda x, y: compute_gaussian_loss(model(x), y), torch.randint(len(X), (len(X),)))


def train_batched_refits():
    sizes = list(pairwise((X.shape[1], *HIDDEN, 2)))
    weights = [(torch.randn(100, a, b) / a**0.5).requires_grad_() for a, b in sizes]
    biases = [torch.zeros(100, 1, b, requires_grad=True) for _, b in sizes]

    def compute_loss(x, y):
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            x = torch.baddbmm(bias, x.tanh() if layer else x, weight)
        return compute_gaussian_loss(x, y)

    run_adam(weights + biases, compute_loss, torch.randint(len(X), (100, len(X))))


def train_evidential():
    model = build_network(NormalInvGamma(HIDDEN[-1], 1))
    run_adam(
        model.parameters(), lambda x, y: evidential_regression(model(x), y[:, None], lamb=0.01), torch.arange(len(X))
    )
    gamma, nu, alpha, beta = (part[:, 0].detach() for part in model(QUERY))
    student_t = torch.distributions.StudentT(2 * alpha, gamma, (beta * (1 + nu) / (nu * alpha)).sqrt())
    return -student_t.log_prob(OBSERVED).mean().item()


def time_function(function, repeats):
    seconds = []
    for threads in (1, os.cpu_count()):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        start = time.perf_counter()
        results = [function() for _ in range(repeats)]
        seconds.append((time.perf_counter() - start) / repeats)
    return min(seconds), results


train_one_refit()
seconds, nll = time_function(train_evidential, 3)
records = {
    "refits, PyTorch loop (5 timed, scaled to 100)": {"seconds": 100 * time_function(train_one_refit, 5)[0]},
    "refits, PyTorch bmm": {"seconds": time_function(train_batched_refits, 1)[0]},
    "evidential, edl-pytorch": {"seconds": seconds, "nll": np.mean(nll)},
}
print(json.dumps(records))
