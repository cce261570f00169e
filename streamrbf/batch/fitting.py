"""A fit, in order: scales, centers, widths, weights, refinement, and the start of online life."""

import dataclasses
from collections.abc import Callable

import numpy as np
from tqdm.auto import tqdm

from streamrbf.batch.centers import PLACEMENTS
from streamrbf.batch.descent import descend
from streamrbf.batch.design import outputs, set_units, take
from streamrbf.batch.handover import hand_over
from streamrbf.batch.history import padded, representative_rows, scaled_samples, usable_history
from streamrbf.batch.kernels import (
    TUNE,
    apply_width_rule,
    lighten_wild_rows,
    observe_tails,
    solve_by_evidence,
)
from streamrbf.batch.ols import select_centers
from streamrbf.batch.plan import Plan, check_room
from streamrbf.batch.weights import completed, solve_weights
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.spread import LOWEST_LEVEL, WARM_UP
from streamrbf.network.state import LARGEST, WIDTHS_PER_INPUT, Samples

LAYER_ROWS = 6000  # Centers and widths rest on this many rows at most, and weights on all.
JUDGED_TOGETHER = 4000  # Rows. Looking for errors that recur costs their square.
TUNING_ROUNDS = 15
PROGRESS_DELAY = 2.0  # Seconds.

Advance = Callable[[], object]


def fit_network(network: Network, inputs: Array, targets: Array, weight: Array, plan: Plan) -> None:
    """Fit a network that has seen nothing."""
    net, settings = network.net, network.settings
    plan.check(settings)
    if not network.n_inputs:
        raise ValueError("There is nothing to fit: X has no numeric column.")
    units = len(inputs) if isinstance(plan.centers, str) else len(plan.centers)
    units = settings.max_units if plan.places_by("even") else min(units, settings.max_units)
    solved = plan.weights != "targets" or plan.places_by("ols")
    check_room(network, len(inputs), units if solved else 0)
    history = usable_history(network, inputs, targets, weight)
    random, net.seen = np.random.default_rng(plan.seed), int(history.age[0]) + 1
    network.retune(widths=plan.widths or settings.widths, width=plan.width)
    tuned = net.rules.widths <= WIDTHS_PER_INPUT and plan.weights != "targets"
    weeded = settings.robust and plan.by_evidence and not net.rules.classes
    selected = plan.places_by("ols")
    passes = 2 if selected and tuned else 1  # The second selects with the tuned widths.
    steps = passes * (selected * settings.max_units + tuned * TUNING_ROUNDS) + plan.epochs + 2

    with tqdm(total=steps, desc="fit", delay=PROGRESS_DELAY, disable=not plan.progress) as bar:
        samples = scaled_samples(network, history, np.ones(len(history.weight)))
        scaled_goal = plan.goal * net.model.targets.inverse[: network.n_outputs]
        goal = np.minimum(scaled_goal, 1e100) ** 2
        rows = representative_rows(history, max(LAYER_ROWS, 2 * settings.max_units), 0, random)
        rows = np.arange(len(samples.weight)) if plan.places_by("samples") else rows
        part = take(samples, rows)
        sharpness = net.rules.width**-2
        for _ in range(passes):
            centers = _centers(network, part, plan, sharpness, goal, random, bar.update)
            set_units(network, centers, sharpness)
            apply_width_rule(net)
            if tuned and len(centers):
                _tune_widths(network, part, plan, weeded, bar.update)
                sharpness = np.exp(np.log(net.draft.sharpness[: len(centers)]).mean())
        solve_weights(network, samples, plan)
        if weeded:
            samples = _weeded(network, samples)
            solve_weights(network, samples, plan)
        bar.update()
        network.retune(widths=settings.widths, width=settings.width)
        if plan.epochs:
            descend(network, samples, plan, goal, bar.update)
        hand_over(network, history, samples, random)
        if weeded:
            rows = np.flatnonzero((abs(targets) <= LARGEST).any(axis=1) & (weight > 0))[-net.seen :]
            trust = np.zeros(len(rows))  # So it is for the spikes that the history left out.
            trust[-1 - history.age] = samples.trust
            observe_tails(net, padded(inputs[rows]), padded(targets[rows]), weight[rows], trust)
        bar.update(steps - bar.n)


def _centers(
    network: Network,
    samples: Samples,
    plan: Plan,
    sharpness: float,
    goal: Array,
    random: np.random.Generator,
    advance: Advance,
) -> Array:
    d, scaling, count = network.n_inputs, network.net.model.inputs, network.settings.max_units
    if not isinstance(plan.centers, str):
        return (plan.centers - scaling.mean[:d]) * scaling.inverse[:d]
    if plan.centers == "samples":
        return samples.inputs
    if not count:
        return samples.inputs[:0]
    if plan.centers != "ols":
        return PLACEMENTS[plan.centers](samples.inputs[:, :d], count, random)
    if np.isnan(samples.targets).any():  # A first fit stands in for the missing targets.
        set_units(network, PLACEMENTS["kmeans"](samples.inputs[:, :d], count, random), sharpness)
        solve_weights(network, samples, dataclasses.replace(plan, weights="ridge", ridge=None))
    return select_centers(network, completed(network, samples), sharpness, goal, random, advance)


def _tune_widths(
    network: Network, samples: Samples, plan: Plan, weeded: bool, advance: Advance
) -> None:
    """Take the same Gauss-Newton steps as online refits do."""
    for _ in range(TUNING_ROUNDS):
        solve_weights(network, samples, plan)
        full = completed(network, _weeded(network, samples) if weeded else samples)
        solve_by_evidence(network.net, full, full.weight.sum(), TUNE)
        advance()


def _weeded(network: Network, samples: Samples) -> Samples:
    """Return the samples with less weight on those that the present fit cannot explain."""
    net, n = network.net, network.n_outputs
    squares = (samples.targets[:, :n] - outputs(network, samples.inputs)) ** 2
    typical = np.ma.median(np.ma.masked_invalid(squares), axis=0).filled(0.0)
    net.model.level[:n] = np.maximum(2.0 * typical, LOWEST_LEVEL)  # For normal errors, the mean.
    net.model.layer.block[:], net.pivots[:] = net.draft.block, 0.0
    net.fitted, net.spread.count, model = len(squares), WARM_UP, net.model.block.copy()
    inputs, targets = net.model.inputs, net.model.targets
    raw = samples._replace(
        inputs=inputs.mean + inputs.scale * samples.inputs,
        targets=targets.mean + targets.scale * samples.targets,
        weight=samples.weight.copy(),
        trust=samples.trust.copy(),
    )
    for start in range(0, len(squares), JUDGED_TOGETHER):
        lighten_wild_rows(net, take(raw, slice(start, start + JUDGED_TOGETHER)))
        net.model.block[:] = model  # Judging narrows the ranges to these rows.
    mended = np.nan_to_num((raw.inputs - inputs.mean) * inputs.inverse)
    return raw._replace(inputs=mended, targets=samples.targets)
