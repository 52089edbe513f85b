"""Migrations of a saved model's document. Each reads and writes plain data, and uses none of the model classes."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from comparisons.io.schema import select_literals
from comparisons.serialization.arrays import ArrayStore, InvalidDocumentError

_VERSION_1_MAX_CATEGORIES = 50


class _Fields(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise InvalidDocumentError(f"it has no field {key!r}")


def _untag(value: Any) -> Any:
    """Remove version 1's type tags. An array becomes its name."""
    match value:
        case {"list": items} | {"tuple": items} | {"objects": items}:
            return list(map(_untag, items))
        case {"array": name}:
            return name
        case {"dict": pairs}:
            return _Fields((key, _untag(item)) for key, item in pairs)
        case {"kind": _, "fields": fields}:
            return _Fields((key, _untag(item)) for key, item in fields.items())
        case {"function": name, "arguments": items}:
            return [name, *map(_untag, items)]
    return value


def _migrate_parameter(value: Any, store: ArrayStore) -> Any:
    match value:
        case {"estimator": name, "settings": settings}:
            parameters = {key: _migrate_parameter(item, store) for key, item in settings.items()}
            return {"estimator": {"name": name, "parameters": parameters}}
        case {"array": name}:
            return store.get(name, None).tolist()
        case {"tuple": items}:
            return {"tuple": list(map(_untag, items))}
    return _untag(value)


def _migrate_inputs(fitted: _Fields) -> dict[str, Any]:
    encoder, region = fitted["encoder_"], fitted["region_"]
    indicated = {index for position, index in enumerate(encoder["numbers"]) if position in encoder["gapped"]}
    columns = {index: {"kind": "number", "has_missing_indicator": index in indicated} for index in encoder["numbers"]}
    for index, categories in encoder["categories"].items():
        columns[index] = {
            "kind": "text",
            "categories": categories,
            "literals": list(select_literals(pd.Series(categories, dtype="str"))),
            "has_unknown_rare_values": len(categories) >= _VERSION_1_MAX_CATEGORIES,
        }
    return {
        "names": fitted.get("feature_names_in_"),
        "columns": [columns[index] for index in sorted(columns)],
        "center": encoder["centre"],
        "inverse_scale": encoder["gain"],
        "domain_low": region["low"],
        "domain_high": region["high"],
        "domain_radius": region["radius"],
    }


def _migrate_target(fitted: _Fields, store: ArrayStore) -> dict[str, Any]:
    if "classes_" not in fitted:
        floor = fitted["likelihood_"]["floor"]
        return {"type": "numbers", "mean": fitted["target_mean_"], "sd": fitted["target_sd_"], "noise_floor": floor}
    if isinstance(classes := fitted["classes_"], list):
        return {"type": "classes", "values": classes, "dtype": "object"}
    array = _Fields(store.arrays)[classes]
    return {"type": "classes", "values": array.tolist(), "dtype": array.dtype.str}


def _migrate_layers(parameters: _Fields) -> list[dict[str, str]]:
    return [
        {"weights": parameters[f"weights_{i}"], "bias": parameters[f"bias_{i}"]} for i in range(len(parameters) // 2)
    ]


def _migrate_predictor(fitted: _Fields) -> dict[str, Any]:
    if "covariance_" in fitted:
        fields = {name: fitted[f"{name}_"] for name in ("covariance", "alpha", "beta")}
        return {"type": "conjugate", "coefficients": fitted["weights_"]} | fields
    if "network_" not in fitted:
        return {"type": "linear", "coefficients": fitted["weights_"], "noise_variance": fitted.get("noise_variance_")}
    shape = fitted["network_"]
    network = {"activation": shape.get("network", shape)["activation"], "layers": _migrate_layers(fitted["weights_"])}
    if "head_" in fitted:
        _, [link], *base = fitted["head_"]
        head = {"link": link, "base_concentration": base[0] if base else None}
        return {"type": "evidential", "network": network, "steps": fitted["steps_"]} | head
    if "agreement_" in fitted:
        teacher = {"agreement": fitted["agreement_"], "teacher_diagnostics": fitted["health_"]}
        return {"type": "distilled", "network": network} | teacher
    prior = None
    if model := fitted.get("model_"):  # early files have neither an inflation nor a widened prior
        inflation = fitted.get("variance_inflation_", 1.0)
        prior = {
            "name": model["prior"],
            "scale": model["scale"],
            "noise": model["noise"],
            "variance_inflation": inflation,
        }
    return {
        "type": "draws",
        "network": network,
        "steps": fitted.get("steps_"),
        "resampling": fitted.get("kind_"),
        "prior": prior,
        "linearization_point": _migrate_layers(shape["centre"]) if "centre" in shape else None,
        "diagnostics": fitted.get("health_"),
        "prior_is_tight": fitted.get("prior_is_tight_", False),
    }


def _migrate_from_version_1(document: dict[str, Any], store: ArrayStore) -> dict[str, Any]:
    """Version 1 was a tagged dump of each estimator's attributes."""
    fields = _Fields(document)
    estimator, fitted = _migrate_parameter(fields["estimator"], store), _untag(fields["fitted"])
    if not isinstance(estimator, dict) or not isinstance(fitted, _Fields):
        raise InvalidDocumentError("it describes no fitted estimator")
    return {
        "format": fields["format"],
        "version": 2,
        "estimator": _Fields(estimator)["estimator"],
        "inputs": _migrate_inputs(fitted),
        "target": _migrate_target(fitted, store),
        "predictor": _migrate_predictor(fitted),
    }


MIGRATIONS: dict[int, Callable[[dict[str, Any], ArrayStore], dict[str, Any]]] = {1: _migrate_from_version_1}
"""By the version that each reads."""
