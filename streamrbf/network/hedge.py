"""Inputs that are each in range, but unlike any combination seen.

Weights along directions that the data hardly explored can be large and wrong. So the prediction
falls back on a heavily damped linear fit, as far as the data cannot tell the two apart, and as
far as earlier strange inputs were glitches that the target ignored.
"""

from __future__ import annotations

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.network.rls import leverage
from streamrbf.network.state import RLS, Net

STRANGE = 12.0  # A squared Mahalanobis distance, per input.
SHOCK_SIGMAS = 8.0
EXTREME = 4.5  # In standard deviations.
CREDENCE_RATE = 0.3


@inlined
def uncertainty(net: Net, n_terms: int) -> float:
    """Return the variance that the weights' errors give the prediction, over the noise's."""
    if net.rules.solver == RLS:
        return leverage(net, n_terms)
    # LMS's weights jitter as if they rested on only their last 2 n / μ samples.
    return net.now.mahalanobis / min(
        net.fitted + 1.0, 2.0 * (net.n_inputs + 1) / net.rules.learning_rate
    )


@inlined
def is_strange(net: Net) -> bool:
    far = net.now.mahalanobis > STRANGE * (net.n_inputs + 1) and not net.now.n_doubted
    return far and net.rules.robust != 0 and net.rules.scale != 0


@kernel
def hedge(net: Net, n_terms: int) -> None:
    now, n = net.now, net.n_inputs
    doubt, now.extreme = SHOCK_SIGMAS**2 * uncertainty(net, n_terms), 0
    for output in range(net.n_outputs):
        cautious = tamed = net.cautious[output, n] * now.terms[n]
        for i in range(n):
            cautious += net.cautious[output, i] * now.terms[i]
            if abs(now.terms[i]) < EXTREME:
                tamed += net.cautious[output, i] * now.terms[i]
            else:
                now.extreme = 1
        gap = now.blended[output] - cautious
        support = gap * gap / (gap * gap + doubt * net.monitor.level[output] + 1e-300)
        now.believed[output], now.tamed[output] = cautious + support * gap, tamed
        glitch = now.extreme and net.glitchiness > 0.5
        now.blended[output] = tamed if glitch else now.believed[output]


@kernel
def judge_hedge(net: Net) -> None:
    """Note whether an extreme input turned out a glitch or real, if the target leaves no doubt."""
    now, if_real, if_glitch = net.now, 0.0, 0.0
    for output in range(net.n_outputs):
        target, weight = (
            now.output[output] + now.error[output],
            now.known[output] / net.monitor.level[output],
        )
        if_real += weight * (target - now.believed[output]) ** 2
        if_glitch += weight * (target - now.tamed[output]) ** 2
    if (
        now.extreme
        and max(if_real, if_glitch) > 4.0 * min(if_real, if_glitch) + 25.0 * net.n_outputs
    ):
        net.glitchiness += CREDENCE_RATE * ((if_glitch < if_real) - net.glitchiness)
