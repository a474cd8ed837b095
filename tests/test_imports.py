"""Imports point one way, and the lower layers know nothing of PyMC."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pymc_fiducial"
#: Each layer may import those before it.
LAYERS = [
    "array_types",
    "subsets",
    "messages",
    "arguments",
    "progress",
    "workers",
    "compiled",
    "model",
    "factors",
    "data",
    "marginal",
    "samplers",
    "graph",
    "builders",
    "step",
    "fits",
    "geometry",
    "tables",
    "scoring",
    "linking",
    "ml",
    "checks",
    "studies",
    "plots",
]


def imports(layer):
    """Yield each file of a layer with each dotted name that it imports, in functions too."""
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, x.name.split(".")) for x in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path.name} has a relative import"
                yield from ((path.name, [*node.module.split("."), x.name]) for x in node.names)


def test_every_module_is_in_a_layer():
    found = {Path(path.relative_to(PACKAGE).parts[0]).stem for path in PACKAGE.rglob("*.py")}
    assert found == {"__init__", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    allowed = [[PACKAGE.name, lower] for lower in LAYERS[: LAYERS.index(layer) + 1]]
    own = [(file, name) for file, name in imports(layer) if name[0] == PACKAGE.name]
    assert [(file, name) for file, name in own if name[:2] not in allowed] == []


@pytest.mark.parametrize("layer", LAYERS[: LAYERS.index("graph")])
def test_the_lower_layers_do_not_import_pymc(layer):
    found = {(file, name[0]) for file, name in imports(layer) if name[0] in ("pymc", "pytensor")}
    assert found <= {("cache.py", "pytensor")}
