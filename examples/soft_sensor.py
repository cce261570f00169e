"""Estimate a reactor's concentration on every tick, from a laboratory that is slow and fallible.

python examples/soft_sensor.py [PICTURE.png]
"""

import random
import sys
from collections import defaultdict

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from streamrbf import SoftSensor, datasets

TICKS, SAMPLE_EVERY = 6000, 25
MISTYPED, CATALYST_AGES = 3500, 4000


def run() -> pd.DataFrame:
    sensor, draw = SoftSensor(), random.Random(0)
    laboratory = defaultdict(list)  # The results that arrive at each tick.
    rows, last_result = [], np.nan
    for now, (readings, truth) in enumerate(datasets.CSTR(TICKS, {CATALYST_AGES: "catalyst"})):
        for sampled, last_result in laboratory.pop(now, []):
            sensor.label(last_result, t=sampled)
        band = sensor.observe(readings, t=now, with_interval=True)
        result = np.nan
        if now % SAMPLE_EVERY == 0:
            result = 10 * truth if now == MISTYPED else truth
            laboratory[now + draw.randint(30, 90)].append((now, result))
        rows.append((truth, band.center, band.lower, band.upper, result, last_result))
    print("Lags in use:", ", ".join(map(str, sensor.features)))
    return pd.DataFrame(rows, columns=["truth", "estimate", "lower", "upper", "result", "held"])


def plot(log: pd.DataFrame, path: str) -> None:
    figure, (close, errors) = plt.subplots(2, figsize=(10, 6), layout="constrained")
    part = log[-400:]
    close.plot(part["truth"], color="black", linewidth=2, label="true")
    close.plot(part["estimate"], color="tab:orange", linewidth=1, label="soft sensor")
    close.plot(part["held"], color="gray", linestyle=":", label="last lab result")
    close.plot(part["result"], "o", color="tab:blue", label="sample drawn")
    close.set(title="The last 400 ticks", ylabel="concentration (mol/L)")
    close.legend(ncols=4, loc="upper center")
    close.margins(y=0.2)

    half = (log["upper"] - log["estimate"]).clip(upper=1.0)
    errors.fill_between(log.index, -half, half, color="tab:orange", alpha=0.3, label="90% interval")
    errors.plot(log["truth"] - log["estimate"], color="black", linewidth=0.4, label="error")
    for tick, event in ((MISTYPED, "a result is mistyped "), (CATALYST_AGES, " the catalyst ages")):
        errors.axvline(tick, color="tab:red", linewidth=1)
        errors.text(tick, 0.012, event, ha="right" if tick == MISTYPED else "left")
    errors.set(ylim=(-0.015, 0.015), xlabel="tick", ylabel="error (mol/L)")
    errors.legend(loc="lower right")
    figure.savefig(path)


def main(path: str = "soft_sensor.png") -> pd.Series:
    log = run()
    plot(log, path)
    settled = log[1000:].query("held < 0.5")
    errors = settled[["estimate", "held"]].sub(settled["truth"], axis=0).pow(2).mean() ** 0.5
    print(f"RMSE: soft sensor {errors['estimate']:.4f}, last lab result {errors['held']:.4f}")
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
