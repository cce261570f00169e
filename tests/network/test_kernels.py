"""Each kernel, compiled and uncompiled, against its NumPy twin or finite differences."""

import functools

import numpy as np
import pytest

from streamrbf.jit import linalg
from streamrbf.jit.compiler import entry
from streamrbf.network import basis, centers, lms, reading, rls, tuning, widths
from streamrbf.network.model import Network
from streamrbf.network.pruning import prune
from streamrbf.network.settings import Settings
from streamrbf.network.solve import normal_equations, solve
from streamrbf.network.state import Samples
from streamrbf.signals import calibration
from tests.reference import network as reference

D, M = 5, 11
N = D + 1 + M
compiled = functools.cache(entry)


@pytest.fixture(params=["compiled", "uncompiled"])
def call(request):
    return lambda kernel, *args: (compiled(kernel) if request.param == "compiled" else kernel)(
        *args
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_net(rng, **settings):
    net = Network(Settings(**{"max_units": M} | settings), D).net
    layer = net.model.layer
    layer.n_units = M
    layer.centers[:, :M] = rng.normal(size=(D, M))
    layer.relevance[:D], layer.sharpness[:M] = rng.uniform(0.1, 0.3, D), rng.uniform(0.5, 2, M)
    layer.shape[:, :M] = rng.uniform(0.5, 2, (len(layer.shape), M))
    net.now.z[:D] = rng.normal(size=D)
    net.model.weights[0, : D + 1 + net.rules.max_units] = rng.normal(
        size=D + 1 + net.rules.max_units
    )
    return net


def expected_terms(net, z=None):
    layer = net.model.layer
    precision = np.outer(layer.sharpness[:M], layer.relevance[:D])
    precision = precision * (layer.shape[:, :M].T if len(layer.shape) else 1)
    z = net.now.z[:D] if z is None else z
    name = list(reference.BASES)[net.rules.basis]
    return reference.terms(z, layer.centers[:, :M].T, precision, name, net.rules.normalize)


def slope_in_logarithm(function, array, index, step=1e-6):
    value, results = array[index], []
    for factor in (np.exp(step), np.exp(-step)):
        array[index] = value * factor
        results.append(function())
    array[index] = value
    return (results[0] - results[1]) / (2 * step)


VARIANTS = [{"basis": name} for name in reference.BASES]
VARIANTS += [{"normalize": True}, {"widths": "per_input"}]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_activations(call, rng, settings):
    net = random_net(rng, **settings)
    call(basis.activate, net, net.model.layer, net.now.z, net.now.terms)
    np.testing.assert_allclose(net.now.terms[:N], expected_terms(net), rtol=1e-12)
    assert not net.now.terms[N:].any()


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_width_gradients_match_finite_differences(call, rng, settings):
    net = random_net(rng, **settings)
    layer, now, weights = net.model.layer, net.now, net.model.weights[0]
    call(basis.activate, net, layer, now.z, now.terms)
    call(basis.unit_pulls, net, layer, now.terms, weights, now.pull)

    def output():
        return weights[:N] @ expected_terms(net)

    by_sharpness = [slope_in_logarithm(output, layer.sharpness, k) for k in range(M)]
    np.testing.assert_allclose((now.pull * now.distance)[:M], by_sharpness, atol=1e-7)
    for i in range(D):
        found = call(widths.relevance_gradient, net, layer, now.z, now.pull, M, i)
        assert found == pytest.approx(slope_in_logarithm(output, layer.relevance, i), abs=1e-7)


def test_centers_move_along_the_gradient(call, rng):
    net = random_net(rng, solver="lms")
    layer, now, weights = net.model.layer, net.now, net.model.weights[0]
    basis.activate(net, layer, now.z, now.terms)
    basis.unit_pulls(net, layer, now.terms, weights, now.pull)
    before, gradient = layer.centers[:, :M].copy(), np.empty((D, M))
    for index in np.ndindex(D, M):
        slope = slope_in_logarithm(lambda: weights[:N] @ expected_terms(net), layer.centers, index)
        gradient[index] = slope / before[index]
    call(centers.move_by_gradient, net, layer, M, 0.1 * now.pull)
    step = 0.1 * centers.GRADIENT_STEP * gradient / layer.relevance[:D, None]
    np.testing.assert_allclose(layer.centers[:, :M] - before, step, atol=1e-8)


def test_kmeans_keeps_a_center_at_the_weighted_mean(call, rng):
    net = random_net(rng, solver="lms")
    points, masses = rng.normal(size=(20, D)), rng.uniform(0.1, 5, 20)
    for point, mass in zip(points, masses, strict=True):
        net.now.z[:D] = point
        call(centers.move_by_kmeans, net, net.model.layer, 3, mass)
    np.testing.assert_allclose(net.model.layer.centers[:, 3], np.average(points, 0, masses))


def test_nearest_ignores_unused_slots(call):
    distance = np.array([5, 4, 3, 9, 9, 9, 9, 9, 9, 2, 7, 0, 0, 0, 0, 0], dtype=float)
    assert call(centers.nearest, distance, 11) == (9, 2.0)


@pytest.mark.parametrize("rule", ["neighbors", "isotropic"])
def test_width_rules(call, rng, rule):
    net = random_net(rng, widths=rule)
    layer = net.model.layer
    points = layer.centers[:, :M].T * np.sqrt(layer.relevance[:D])
    apart = np.sort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)
    call(widths.widths_from_centers, net, layer)
    expected = apart[:, 1:3].mean(1) if rule == "neighbors" else apart.max() / np.sqrt(2 * M)
    np.testing.assert_allclose(layer.sharpness[:M] ** -0.5, expected)


@pytest.mark.parametrize("forgetting", [1.0, 0.95])
def test_factored_rls_equals_the_covariance_form(call, rng, forgetting):
    net = random_net(rng, forgetting=forgetting)
    net.factor[:N, :N], net.pivots[:N] = np.eye(N), 1.0
    weights, covariance = net.model.weights[0, :N].copy(), np.eye(N)
    for _ in range(30):
        phi, target, weight = rng.normal(size=N), rng.normal(), rng.uniform(0.2, 3)
        net.now.terms[:N], net.now.error[0] = phi, target - weights @ phi
        net.now.leverage = call(rls.leverage, net, N)
        call(rls.update_rls, net, N, weight)
        weights, covariance = reference.rls_step(
            weights, covariance, phi, target, weight, forgetting
        )
    np.testing.assert_allclose(net.model.weights[0, :N], weights, atol=1e-10)
    factor = net.factor[:N, :N]
    np.testing.assert_allclose(factor.T * net.pivots[:N] @ factor, covariance, atol=1e-10)


def test_lms_step(call, rng):
    net = random_net(rng, solver="lms", learning_rate=0.3)
    net.fitted, now = 10**9, net.now
    basis.activate(net, net.model.layer, now.z, now.terms)
    unit_gain = lms.UNIT_GAIN / (1 + (now.terms[D + 1 : N] ** 2).sum() / (D + 1))
    preconditioner = np.diag([*rng.uniform(0.5, 2, D), 1.0, *[unit_gain] * M])
    phi, weights = now.terms[:N], net.model.weights[0, :N].copy()
    now.whitened[:D] = (preconditioner @ phi)[:D]
    now.mahalanobis, now.error[0] = now.whitened @ now.z, 2.0 - weights @ phi
    call(lms.update_lms, net, 1.0)
    expected = reference.lms_step(weights, preconditioner, phi, 2.0, 0.3)
    np.testing.assert_allclose(net.model.weights[0, :N], expected)


def test_unknown_inputs_get_their_conditional_mean(call, rng):
    net, mixing = random_net(rng), rng.normal(size=(D, D))
    covariance, z = mixing @ mixing.T, rng.normal(size=D)
    inputs, unknown = net.model.inputs, np.array([True, False, True, True, False])
    inputs.inverse[:D], inputs.low[:D], inputs.high[:D], inputs.reach[:D] = 1, -3, 3, 5
    net.precision[:, :D] = np.linalg.inv(covariance)
    net.diagonal[:D] = np.inf  # No input is odd.
    net.inputs[:D] = np.where(unknown, [np.nan, 0, np.inf, 1e6, 0], z)
    call(reading.read_inputs, net, False)
    np.testing.assert_allclose(net.now.z[:D], reference.conditional_mean(z, unknown, covariance))


def random_samples(rng, net, rows=150):
    inputs, targets = np.zeros((rows, 8)), np.zeros((rows, 8))
    inputs[:, :D] = rng.normal(size=(rows, D))
    targets[:, 0] = np.sin(inputs[:, 0]) * inputs[:, 1] + rng.normal(0, 0.01, rows)
    samples = Samples(inputs, targets, rng.uniform(0.5, 2, rows), np.ones(rows), np.zeros(rows))
    root = np.sqrt(samples.weight)
    design = np.array([expected_terms(net, z) for z in inputs[:, :D]]) * root[:, None]
    return samples, design, targets[:, 0] * root


def test_solving_equals_ridge_regression(call, rng):
    net, ridge = random_net(rng), rng.uniform(0.01, 1, 24)
    samples, design, targets = random_samples(rng, net)
    fit = call(solve, net, call(normal_equations, net, net.model.layer, samples), ridge, N)
    weights = reference.ridge_regression(design, targets, ridge[:N])
    np.testing.assert_allclose(fit.weights[0, :N], weights, atol=1e-10)
    assert fit.squares[0] == pytest.approx(((targets - design @ weights) ** 2).sum())
    inverse = np.linalg.inv(design.T @ design + np.diag(ridge[:N]))
    np.testing.assert_allclose(call(linalg.invert, fit.upper, N)[:N, :N], inverse, atol=1e-10)


def test_pruning_equals_brute_force(call, rng):
    net, ridge = random_net(rng, max_units=4), np.full(24, 1e-3)
    layer = net.model.layer
    samples, design, targets = random_samples(rng, net)
    kept = reference.backward_elimination(design, targets, ridge[:N], D + 1, keep=4)
    expected = layer.centers[:, np.array(kept[D + 1 :]) - D - 1]
    gram = call(prune, net, layer, normal_equations(net, layer, samples), ridge, np.full(8, 1e-4))
    np.testing.assert_array_equal(layer.centers[:, : layer.n_units], expected)
    smaller = design[:, kept].T @ design[:, kept]
    np.testing.assert_allclose(np.triu(gram[: len(kept), : len(kept)]), np.triu(smaller))


def test_gauss_newton_steps_lower_the_error_and_find_the_relevant_inputs(call, rng):
    net, ridge, noise = random_net(rng), np.full(24, 1e-3), np.full(8, 0.01)
    samples, *_ = random_samples(rng, net)
    net.draft.block[:] = net.model.layer.block
    gram = normal_equations(net, net.draft, samples)
    fit = first = solve(net, gram, ridge, N)
    for _ in range(6):
        gram, fit = call(tuning.tune_widths, net, samples, gram, ridge, fit, noise)
    assert fit.squares[0] < 0.2 * first.squares[0]
    assert net.draft.relevance[:2].min() > 3 * net.draft.relevance[2:D].max()


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_histogram_quantiles(call, rng, level):
    errors, histogram = np.abs(rng.standard_t(3, 4000)), np.zeros(calibration.BINS)
    for error in errors:
        histogram[call(calibration.bin_of, error**2)] += 1
    found = call(calibration.quantile, histogram, 1.0, level)
    assert (errors <= found).mean() == pytest.approx(level, abs=0.005)


@pytest.mark.parametrize("n", [1, 4, 33, 70])
def test_factors_and_inverses_of_any_size(call, rng, n):
    gram, design = linalg.zeros(n, n + 1), rng.normal(size=(2 * n, n + 1))
    gram[:n, : n + 1] = (design.T @ design)[:n]
    upper, square = call(linalg.cholesky, gram, np.ones(n), n, n + 1), gram[:n, :n] + np.eye(n)
    x, product = linalg.zero_row(n), linalg.zero_row(n)
    x[:n] = design[0, :n]
    call(linalg.combine_symmetric, x, np.ascontiguousarray(gram[:n, : len(x)]), n, product)
    np.testing.assert_allclose(product, np.r_[gram[:n, :n] @ x[:n], x[n:]], atol=1e-10)
    np.testing.assert_allclose(upper[:n, :n], np.linalg.cholesky(square).T, atol=1e-10)
    np.testing.assert_allclose(upper[:n, :n].T @ upper[:n, n], gram[:n, n], atol=1e-10)
    np.testing.assert_allclose(
        call(linalg.invert, upper, n)[:n, :n] @ square, np.eye(n), atol=1e-10
    )
