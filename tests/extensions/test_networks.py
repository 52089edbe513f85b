"""A user's network works in every network estimator, whichever library defines it."""

import cloudpickle
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

import comparisons as c
from comparisons.models.user_network import UserNetwork


def build_equinox(key, input_count, output_count):
    return eqx.nn.MLP(input_count, output_count, 8, 1, jnp.tanh, key=key)


def build_flax(key, input_count, output_count):
    rngs = nnx.Rngs(key)
    return nnx.Sequential(nnx.Linear(input_count, 8, rngs=rngs), jnp.tanh, nnx.Linear(8, output_count, rngs=rngs))


class LinearNetwork:
    def initialize_parameters(self, key, input_count, output_count):
        return [0.01 * jax.random.normal(key, (input_count, output_count))]

    def __call__(self, parameters, features):
        return features @ parameters[0]


@pytest.fixture
def rows(rng):
    features = rng.normal(size=(150, 3))
    return features, 2 * np.tanh(2 * features[:, 0]) + 0.4 * rng.normal(size=150)


ESTIMATORS = [
    (c.EvidentialClassifier(steps=500), build_flax),
    (c.EvidentialRegressor(steps=500), build_equinox),
    (c.BayesianClassifier(), build_equinox),
    (c.BayesianRegressor(), build_flax),
    (c.RefitClassifier(steps=500, draws=4), build_equinox),
    (c.RefitRegressor(steps=500, draws=4, noise="constant"), build_flax),
    (c.EnsembleClassifier(steps=500, draws=4), build_flax),
    (c.EnsembleRegressor(steps=500, draws=4), build_equinox),
    (c.DropoutClassifier(steps=500), build_equinox),
    (c.DropoutRegressor(steps=500), build_flax),
    (c.LaplaceClassifier(steps=500), build_flax),
    (c.LaplaceRegressor(steps=500), build_equinox),
    (c.VariationalClassifier(steps=500), build_equinox),
    (c.VariationalRegressor(steps=500), build_flax),
    (c.DistilledClassifier(teacher=c.LaplaceClassifier(steps=500), steps=500, rounds=1), build_flax),
    (c.DistilledRegressor(teacher=c.LaplaceRegressor(steps=500), steps=2000, rounds=1), build_equinox),
]


@pytest.mark.parametrize(
    ("estimator", "network"), ESTIMATORS, ids=lambda each: getattr(each, "__name__", type(each).__name__)
)
def test_network_trains_in_every_estimator(rows, estimator, network):
    features, target = rows
    target = target > 0 if hasattr(estimator, "predict_proba") else target
    estimator.set_params(network=network, random_state=0).fit(features, target)
    assert estimator.score(features, target) > 0.75
    assert (estimator.predict_distribution(features).epistemic_variance > 0).all()
    assert estimator.model_.architecture is not None


@pytest.mark.parametrize("network", [build_equinox, build_flax])
def test_prior_sd_follows_fan_in_whatever_the_layout(network):
    specs = UserNetwork(network, 3, 2).parameter_specs.values()
    assert sorted(spec.prior_sd for spec in specs if spec.layer_index is not None) == pytest.approx([8**-0.5, 3**-0.5])


def test_linear_network_has_the_conjugate_posterior(rng):
    features, query = rng.normal(size=(12, 2)), 2 * rng.normal(size=(20, 2))
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    target = features[:, 0] + rng.normal(size=12)
    target = (target - target.mean()) / target.std()
    inputs, query_inputs = (np.column_stack([each, np.ones(len(each))]) for each in (features, query))
    covariance = np.linalg.inv(inputs.T @ inputs / 1.5**2 + np.diag([2, 2, 1]))
    sd = np.sqrt(np.vecdot(query_inputs @ covariance, query_inputs))
    model = c.BayesianRegressor(network=LinearNetwork(), noise=1.5, target_ess=2000, random_state=0)
    actual = model.fit(features, target).predict_distribution(query)
    assert abs((actual.mean - query_inputs @ covariance @ inputs.T @ target / 1.5**2) / sd).max() < 0.12
    assert_allclose(actual.epistemic_variance**0.5, sd, 0.08)
    assert "network.0" in model.to_arviz(query[:2])["posterior"]


@pytest.mark.parametrize("build", [build_equinox, build_flax])
def test_module_instance_gives_each_ensemble_member_new_weights(rows, build):
    ensemble = c.EnsembleRegressor(network=build(jax.random.key(0), 3, 2), draws=4, steps=1, random_state=0)
    assert np.median(ensemble.fit(*rows).predict_distribution(rows[0]).epistemic_variance) > 1e-3
    with pytest.raises(c.InputError, match="must map 3 encoded inputs to 4 outputs"):
        c.EvidentialRegressor(network=build(jax.random.key(0), 3, 2)).fit(*rows)


def test_network_that_mixes_rows_is_refused(rows):
    class CenteringNetwork(LinearNetwork):
        def __call__(self, parameters, features):
            return (features - features.mean(axis=0)) @ parameters[0]

    with pytest.raises(c.InputError, match="on no other"):
        c.EvidentialRegressor(network=CenteringNetwork()).fit(*rows)


def test_study_uses_the_network_and_names_the_models_that_it_cannot_save(loans, tmp_path):
    result = c.compare(loans, "default", drop="loss", methods=["sensoy", "refits", "linear"], network=build_equinox)
    assert result.summary["methods"]["refits"]["architecture"] == "the network build_equinox of 8 hidden units (tanh)"
    assert not any("may explain a mismatch" in note for note in result.summary["data"]["notes"])
    assert set(c.load_result(result.save(tmp_path).parent).summary["unsaved_models"]) == {"sensoy", "refits"}
    model, features = result.models["sensoy"], loans[["income", "debt", "region"]]
    with pytest.raises(c.InputError, match="network of your own cannot be saved"):
        model.save(tmp_path / "model.edl")
    assert_allclose(cloudpickle.loads(cloudpickle.dumps(model)).predict_proba(features), model.predict_proba(features))


def test_stateful_layers_work_only_in_evaluation_mode(rows):
    rngs = nnx.Rngs(0)
    module = nnx.Sequential(
        nnx.Linear(3, 8, rngs=rngs),
        nnx.BatchNorm(8, rngs=rngs),
        jnp.tanh,
        nnx.Dropout(0.1, rngs=rngs),
        nnx.Linear(8, 2, rngs=rngs),
    )
    with pytest.raises(c.InputError, match="evaluation mode"):
        c.LaplaceRegressor(network=module).fit(*rows)
    module.eval()
    assert c.VariationalRegressor(network=module, steps=1000, random_state=0).fit(*rows).score(*rows) > 0.75
    assert not any("var" in name for name in UserNetwork(module, 3, 2).parameter_specs)
