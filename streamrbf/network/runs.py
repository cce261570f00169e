"""Classes that come one after another, as in a table that is sorted by class.

Until the classes have come back, their order says nothing of what comes next. So nothing leans on
the latest labels, and the memory keeps an equal share for each class: Chrysakis and Moens (2020),
Online continual learning from imbalanced data.
"""

from streamrbf.jit.compiler import inlined
from streamrbf.network.state import Net
from streamrbf.signals.doubt import LASTING


@inlined
def is_sorted(net: Net) -> bool:
    return net.rules.classes != 0 and not net.runs.mixed


@inlined
def quota(net: Net) -> float:
    return net.rules.memory / net.n_outputs


@inlined
def note_class(net: Net) -> float:
    """Count the runs. Return the sample's weight, which falls once its class has had its share."""
    runs = net.runs
    if net.targets[runs.label] != 1.0:
        for label in range(net.n_outputs):
            runs.label = label if net.targets[label] == 1.0 else runs.label
        runs.changes, runs.latest = runs.changes + 1, 0
        runs.mixed = int(runs.changes > 2 * net.n_outputs + LASTING)
        if net.memory.filled == net.rules.memory:  # A refit sets the last class's rows aside.
            net.refit_in = min(net.refit_in, float(net.n_outputs))
    runs.latest += 1
    return min(quota(net) / runs.latest, 1.0) ** 2
