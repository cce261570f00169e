"""Rebuild the starting network from simulated series: python -m training.train. Needs PyTorch."""

import argparse
import multiprocessing
from pathlib import Path

import numpy as np
import torch

from streamrbf.forecasting import gate as shipped
from training.network import Gate, losses
from training.record import examples

HELD_OUT = 20_000  # Origins.
KNOT_OF = torch.tensor([0, 1, 2, 3, 4, 5, 6, 7, 7])  # The step past the horizon uses the last.
BANDS = 0.7  # The weight of the band's loss, beside the median's.


def simulated(n_series):
    examples(0)  # Compile once, for all the workers.
    with multiprocessing.Pool() as pool:
        parts = [part for part in pool.imap(examples, range(n_series), 50) if part]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def batch_of(data, rows, steps):
    batch = {name: values[rows] for name, values in data.items()}
    batch |= {name: batch[name][:, steps] for name in ("ahead", "outcome", "weight")}
    return batch | {name: batch[name][:, KNOT_OF[steps]] for name in ("own", "least")}


def trained(data, steps, size, units, rate=4e-3, rows=256, decay=0.05):
    torch.manual_seed(0)
    torch.set_num_threads(1)  # So that the sums keep their order.
    torch.set_flush_denormal(True)
    n, knots = len(data["outcome"]), torch.arange(8)
    gate = Gate(batch_of(data, torch.randint(n, (HELD_OUT,)), knots), size, units)
    optimizer = torch.optim.AdamW(
        gate.parameters(), betas=(0.9, 0.99), weight_decay=decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(steps):
        picked = torch.randint(3, (3,)) + torch.tensor([0, 3, 6])
        lower, middle, upper = losses(
            batch_of(data, torch.randint(HELD_OUT, n, (rows,)), picked), gate
        )
        optimizer.zero_grad()
        (middle + BANDS * (lower + upper) * (picked < 8)).mean().backward()
        torch.nn.utils.clip_grad_norm_(gate.parameters(), 1, foreach=True)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        lower, middle, upper = losses(
            batch_of(data, torch.arange(HELD_OUT), knots), gate.eval()
        ).mean((1, 2))
    print(f"Held-out loss: median {middle:.4f}, band {lower + upper:.4f}")
    return gate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"series": 90_000, "steps": 60_000, "size": 32, "units": 64}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    data = {name: torch.from_numpy(values) for name, values in simulated(given.series).items()}
    network = trained(data, given.steps, given.size, given.units).export()
    np.savez(Path(shipped.__file__).with_name("prior.npz"), **network)
