"""Driving a model's record through a table, and moving it into a larger one."""

from collections.abc import Callable

from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.record import Record
from streamrbf.jit.vector import Array


def run_with_reviews(
    advance: Callable[[Array, Array], int], review: Callable[[], None], rows: Array, out: Array
) -> None:
    """`advance` answers rows into `out`. If it stops for a review, it returns how many it took."""

    def work(part: slice) -> None:
        rest, answers = rows[part], out[part]
        while len(rest) and (taken := advance(rest, answers)):
            review()
            rest, answers = rest[taken:], answers[taken:]

    in_slices(work, len(rows))


def copy_into(larger: Record, record: Record) -> None:
    """Copy each saved field to the start of its longer axes."""
    for (*_, source), (*_, target) in zip(record.leaves(), larger.leaves(), strict=True):
        target[tuple(map(slice, source.shape))] = source
