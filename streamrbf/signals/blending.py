"""Mixing up to eight experts by their recent loss: Breiman (1996), Stacked regressions."""

from streamrbf.jit.compiler import inlined
from streamrbf.jit.record import Record, array
from streamrbf.jit.vector import LANES, Array, Vector, block, total


class Blend(Record):
    """Fading normal equations G s = c for the shares s."""

    shares: Array = array("lanes")
    prior: Array = array("lanes")
    gram: Array = array("lanes", "lanes")
    cross: Array = array("lanes")


@inlined
def fade_blend(blend: Blend, keep: float) -> None:
    k = block(0)
    blend.cross[k] *= keep
    for i in range(LANES):
        blend.gram[i, k] *= keep


@inlined
def add_outcome(blend: Blend, experts: Array, weight: float, weighted_outcome: float) -> None:
    """G += v f fᵀ and c += v y f."""
    k = block(0)
    blend.cross[k] += weighted_outcome * experts[k]
    for i in range(LANES):
        blend.gram[i, k] += (weight * experts[i]) * experts[k]


@inlined
def mixed(blend: Blend, experts: Vector) -> float:
    return total(blend.shares[block(0)] * experts)


@inlined
def reweigh(blend: Blend, ridge: float, lasso: float, lowest: Array, highest: float) -> None:
    """Take one Gauss-Seidel sweep. A share leaves its prior by the evidence beyond chance."""
    shares, prior = blend.shares, blend.prior
    for i in range(LANES):
        power = blend.gram[i, i]
        if power > 0.0:
            pull = blend.cross[i] - mixed(blend, blend.gram[i, block(0)])
            pull += power * (shares[i] - prior[i])
            chance = lasso * power**0.5
            share = prior[i] + (pull - min(max(pull, -chance), chance)) / (power + ridge)
            shares[i] = min(max(share, lowest[i]), highest)
