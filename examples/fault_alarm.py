"""Raise alarms on a reactor's faults, from a monitor and from a NARX model's surprise.

python examples/fault_alarm.py [PICTURE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from streamrbf import NARX, Monitor, datasets

HEALTHY, FAULT_LENGTH, SPACING = 3000, 100, 300
STARTS = {HEALTHY + 200 + SPACING * k: kind for k, kind in enumerate(datasets.REACTOR_FAULTS)}
IN_A_ROW = 3  # One odd reading in a hundred is normal, so an alarm takes several.


def run() -> pd.DataFrame:
    faults = STARTS | dict.fromkeys(start + FAULT_LENGTH for start in STARTS)
    plant, monitor, rows = NARX(output_lags=2, input_lags=2), Monitor(), []
    for now, (x, concentration) in enumerate(datasets.CSTR(max(STARTS) + SPACING, faults)):
        if now == HEALTHY:
            plant.pause()  # A model that went on learning would take a lasting fault as normal.
        readings = x | {"concentration": concentration}
        score = monitor.observe(readings)
        flow = {"coolant_flow": readings.pop("coolant_flow")}
        plant.learn_one(readings, flow)
        driver = next(iter(monitor.drivers())) if monitor.alarm else None
        rows.append((readings["temperature"], plant.surprise, driver, score))
    return pd.DataFrame(rows, columns=["temperature", "surprise", "driver", "score"])


def main(path: str = "fault_alarm.png") -> pd.DataFrame:
    log = run()[HEALTHY:]
    surprised = (log["surprise"] > 0.99).rolling(IN_A_ROW).sum() == IN_A_ROW
    alarms = pd.DataFrame({"surprise": surprised, "score": log["score"] > 1})

    figure, axes = plt.subplots(3, figsize=(10, 7), sharex=True, layout="constrained")
    axes[0].plot(log["temperature"], color="black", linewidth=0.8)
    axes[0].set(ylabel="temperature (K)")
    for axis, name in zip(axes[1:], alarms, strict=True):
        shown = 1 / (1 - log[name]) if name == "surprise" else log[name]
        axis.plot(shown, linewidth=0.6)
        axis.plot(shown[alarms[name]], ".", color="tab:red", markersize=4, label="alarm")
    axes[1].set(ylabel="NARX surprise: one in...", yscale="log")
    axes[2].set(ylabel="monitor's score", xlabel="tick")
    axes[2].legend()
    for start, kind in STARTS.items():
        axes[0].text(start, 1.02, kind, transform=axes[0].get_xaxis_transform())
        for axis in axes:
            axis.axvspan(start, start + FAULT_LENGTH, color="tab:orange", alpha=0.2)
        for name in alarms:
            first = alarms[name].loc[start : start + FAULT_LENGTH].pipe(np.flatnonzero)[:1]
            print(f"{kind}: {name}", f"alarm after {first[0]} ticks" if len(first) else "missed it")
        print(f"{kind}: first blamed on", log["driver"].loc[start:].dropna().iloc[0])
    figure.savefig(path)
    return alarms


if __name__ == "__main__":
    main(*sys.argv[1:])
