"""Graphs give the same values in NumPy, and as polynomials, as they do in PyTensor."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from helpers.model_forms import FORMS
from helpers.readings import UNCOMPILED, run
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.graph.replace import vectorize_graph

from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import free_variables, random_point, support

INDEX = np.array([2, 0, 0])
DENSE = np.arange(9.0).reshape(3, 3) - 3

# Each takes two 3 x 3 matrices to another.
OPERATIONS = [
    lambda x, y: x - y / 2,
    lambda x, y: x * y[0],
    lambda x, y: -x.T + y[:, None, 1],
    lambda x, y: x[INDEX] + y[::-1],
    lambda x, y: x[:, INDEX].reshape((9,)).reshape((3, 3)),
    lambda x, y: x[1:, :2].set(y[:2, 1:]),
    lambda x, y: x[INDEX].inc(y),
    lambda x, y: x[:, 1].inc(y[0]),
    lambda x, y: pt.concatenate([x[:1], pt.ones((1, 3)), y[2:]]),
    lambda x, y: pt.stack([x[0], y[:, 0], pt.stack([x[0, 1], 2.0, y[1, 1]])]),
    lambda x, y: pt.where(DENSE > 0, x, y),
    lambda x, y: pt.tril(x) + pt.diag(pt.diagonal(y)),
    lambda x, y: x.cumsum(axis=0) + y.mean(axis=1),
    lambda x, y: x @ DENSE + np.eye(3)[INDEX] @ y,
    lambda x, y: pt.tile(x[0], (3, 1)) + pt.repeat(y[:1], 3, axis=0) + pt.ones_like(x),
    lambda x, y: pt.take_along_axis(x, INDEX[:, None], axis=1) + pt.roll(y, 1, axis=0),
    lambda x, y: pt.exp(x / 10) + 1 / (2 + pm.math.sigmoid(y)),
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(OPERATIONS), min_size=1, max_size=3))
def test_a_traced_graph_has_pytensors_value(operations):
    with pm.Model() as model:
        x, y = pm.Normal("x", shape=(3, 3)), pm.Normal("y", shape=(3, 3))
    result = x
    for operation in operations:
        result = operation(result, y)
    rng = np.random.default_rng(0)
    variables = free_variables(model, rng)
    point = random_point(variables, rng)
    expected = result.eval(point, mode=UNCOMPILED, on_unused_input="ignore")
    np.testing.assert_allclose(evaluate([result], point)[0], expected)

    tracer = Tracer(variables.values(), {}, rng)
    [polynomial] = tracer.trace([result])
    values = tracer.probe.copy()
    for variable, numbers in tracer.numbers.items():
        values[numbers] = point[variable.rv]

    def value_of(total):
        return sum(c * values[list(product)].prod() for product, c in total.items())

    for number, (function, argument) in tracer.definitions.items():
        values[number] = function.forward(value_of(argument))
    np.testing.assert_allclose(polynomial.at(values), expected, atol=1e-12)
    np.testing.assert_allclose(list(map(value_of, polynomial.sums())), expected.ravel(), atol=1e-12)


def test_support_gives_the_limits_of_a_distribution():
    assert support(pm.Normal.dist()) == (-np.inf, np.inf)
    assert support(pm.Gamma.dist(2, 1)) == (0, np.inf)
    np.testing.assert_array_equal(support(pm.Uniform.dist([0, 1], [2, 5])), [[0, 1], [2, 5]])


def test_a_batch_of_multivariate_densities_has_pytensors_values():
    model, rng = FORMS["centred_correlated_items"].model(), np.random.default_rng(0)
    shapes = {v.value: v.unconstrained_shape for v in free_variables(model, rng).values()}
    values = {value: rng.normal(size=(3, *shape)) for value, shape in shapes.items()}
    batched = {value: pt.tensor(shape=(None, *shape)) for value, shape in shapes.items()}
    density = model.logp(model.free_RVs)
    [expected] = run(model, [density], {value.name: x for value, x in values.items()})
    graph = vectorize_graph(density, batched)
    [found] = evaluate([graph], {batched[value]: x for value, x in values.items()})
    np.testing.assert_allclose(found, expected)
