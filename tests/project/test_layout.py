"""Architecture rules: import layers, import cycles, declared dependencies and import side effects."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import comparisons

ROOT = Path(__file__).parents[2]
PACKAGES = ("hierarchy", "comparisons")
COMMON_IMPORTS = {"hierarchy", "errors", "progress"}
ALLOWED_IMPORTS = {
    "hierarchy": set(),
    "comparisons/runtime": set(),
    "comparisons/io": {"errors"},
    "comparisons/data": COMMON_IMPORTS | {"io"},
    "comparisons/datasets": COMMON_IMPORTS | {"io", "data"},
    "comparisons/evaluation": COMMON_IMPORTS | {"io", "data"},
    "comparisons/models": COMMON_IMPORTS | {"data", "runtime"},
    "comparisons/inference": COMMON_IMPORTS | {"data", "runtime", "models"},
    "comparisons/serialization": COMMON_IMPORTS | {"io", "data", "models"},
    "comparisons/learners": COMMON_IMPORTS | {"io", "data", "runtime", "models", "inference", "serialization"},
    "comparisons/report": COMMON_IMPORTS | {"evaluation"},  # only for the claim definitions
    "comparisons/studies": COMMON_IMPORTS
    | {"io", "data", "datasets", "evaluation", "runtime", "models", "learners", "serialization", "report"},
    "comparisons/cli": COMMON_IMPORTS | {"comparisons", "io", "datasets", "serialization", "studies"},
}


def get_module_name(path, root):
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def list_imports(path, root=ROOT):
    """Return the dotted name of everything that the file imports, including lazy and function-level imports."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = path.relative_to(root).parts[: -node.level] if node.level else ()
            names |= {".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names}
    return names


def list_directory_imports(directory):
    return {name for path in (ROOT / directory).rglob("*.py") for name in list_imports(path)}


def build_import_graph(root, packages):
    """Map each module of ``packages`` to those of their modules that it imports."""
    paths = {get_module_name(path, root): path for package in packages for path in (root / package).rglob("*.py")}
    return {
        module: {name if name in paths else name.rpartition(".")[0] for name in list_imports(path, root)} & paths.keys()
        for module, path in paths.items()
    }


def find_import_cycle(graph):
    """Return the modules of one cycle, or an empty set."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def test_every_subpackage_has_import_rules():
    subpackages = {f"comparisons/{path.parent.name}" for path in ROOT.glob("comparisons/*/__init__.py")}
    assert subpackages | {"hierarchy"} == set(ALLOWED_IMPORTS)


@pytest.mark.parametrize("directory", ALLOWED_IMPORTS)
def test_package_imports_only_allowed_packages(directory):
    actual = {
        name.removeprefix("comparisons.").split(".")[0]
        for name in list_directory_imports(directory)
        if name.startswith(PACKAGES)
    }
    assert actual <= ALLOWED_IMPORTS[directory] | {Path(directory).name}


def test_modules_have_no_import_cycle():
    graph = build_import_graph(ROOT, PACKAGES)
    assert "comparisons.studies.compare" in graph["comparisons"]
    assert find_import_cycle(graph) == set()


@pytest.mark.parametrize(
    "source",
    [
        "import package.first",
        "from package import first",
        "from .first import value",
        "lazy from package.first import value",
        "def get_value():\n    from package.first import value",
    ],
    ids=["module", "submodule", "relative", "lazy", "function-level"],
)
def test_find_import_cycle_detects_every_form_of_import(tmp_path, source):
    (package := tmp_path / "package").mkdir()
    for name, text in {"__init__": "", "first": "import package.second", "second": ""}.items():
        (package / f"{name}.py").write_text(text)
    assert find_import_cycle(build_import_graph(tmp_path, ["package"])) == set()
    (package / "second.py").write_text(source)
    assert find_import_cycle(build_import_graph(tmp_path, ["package"])) == {"package.first", "package.second"}


def test_inference_imports_neither_sklearn_nor_pandas():
    actual = {name.partition(".")[0] for name in list_directory_imports("comparisons/inference")}
    assert "jax" in actual
    assert not actual & {"sklearn", "pandas"}


def list_attribute_probes(path):
    """Return the ``hasattr`` and ``getattr`` calls, except those for a function's name or a module's file."""
    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("hasattr", "getattr")
        and ast.unparse(node.args[1]) not in ("'__name__'", "'__file__'")
    ]


def test_studies_do_not_probe_attributes_of_methods():
    probes = {path.name: list_attribute_probes(path) for path in (ROOT / "comparisons/studies").rglob("*.py")}
    assert probes.pop("model_outputs.py")  # positive control: it inspects users' tensors
    assert {name: calls for name, calls in probes.items() if calls} == {}


def normalize_distribution_name(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_third_party_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [requirement for group in project["optional-dependencies"].values() for requirement in group]
    declared = set(map(normalize_distribution_name, project["dependencies"] + extras))
    modules = {name.partition(".")[0] for package in PACKAGES for name in list_directory_imports(package)}
    modules -= {*sys.stdlib_module_names, *PACKAGES}
    distributions = packages_distributions()
    undeclared = {
        module
        for module in modules
        if declared.isdisjoint(map(normalize_distribution_name, distributions.get(module, [])))
    }
    assert "sklearn" in modules
    assert undeclared == set()


@pytest.mark.parametrize("name", [name for name in comparisons.__all__ if name.endswith(("Classifier", "Regressor"))])
def test_estimator_docstring_documents_every_parameter(name):
    estimator_class = getattr(comparisons, name)
    summary, _, arguments = inspect.cleandoc(estimator_class.__doc__).partition("\nArgs:\n")
    assert summary.strip()
    assert set(re.findall(r"^    (\w+): \S", arguments, re.MULTILINE)) == set(estimator_class().get_params(deep=False))


def test_importing_changes_no_global_state_and_help_loads_no_library():
    script = """
import os, sys
import comparisons.cli
assert not {"jax", "pandas", "numpy", "sklearn"} & set(sys.modules)
import arviz, jax, matplotlib.pyplot, numpy, numpyro, optax, pandas, sklearn
def get_state():
    settings = map(dict.copy, (jax.config.values, matplotlib.rcParams, numpy.geterr(), sklearn.get_config()))
    return dict(os.environ), *settings
expected = get_state()
from comparisons import *
from hierarchy import *
[globals()[name].__doc__ for name in comparisons.__all__]
assert get_state() == expected
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_public_names_resolve_after_arviz_is_imported():
    """ArviZ puts a ``LazyLoader`` module in ``sys.modules["numpyro"]``, on which `lazy import numpyro.x` recurses."""
    script = "import arviz, comparisons; [getattr(comparisons, name) for name in comparisons.__all__]"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
