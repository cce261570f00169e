"""Hold a pH tank at its setpoints while its buffer fades: adaptive MPC, linear MPC and PI.

python examples/mpc_ph.py [PICTURE.png]
"""

import sys
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize

from streamrbf import NARX, Controller, datasets

SETPOINTS = np.tile([7.0, 7.8, 8.6, 7.8, 7.0, 6.5], 3).repeat(35)
BUFFER = np.interp(np.arange(len(SETPOINTS)), [100, 450], [0.55, 0.2])  # Unmeasured, in mL/s.
FLOWS = (12.0, 18.5)  # The base valve's range, which the plant test covers.

Law = Callable[[float, float, float], float]  # (pH, last flow, setpoint) -> next flow


class PI:
    def __init__(self, gain: float, reset_ticks: float) -> None:
        self.gain, self.reset_ticks, self.error = gain, reset_ticks, 0.0

    def __call__(self, ph: float, flow: float, setpoint: float) -> float:
        previous, self.error = self.error, setpoint - ph
        move = self.gain * (self.error - previous + self.error / self.reset_ticks)
        return min(max(flow + move, FLOWS[0]), FLOWS[1])  # The velocity form cannot wind up.


class MPC:
    def __init__(self, plant: NARX) -> None:
        for x, ph in datasets.PHTank(1500, seed=1):  # The plant test.
            plant.learn_one(ph, x)
        plant.new_recording()
        self.control = Controller(plant, limits={"base_flow": FLOWS})

    def __call__(self, ph: float, flow: float, setpoint: float) -> float:
        self.control.plant.learn_one(ph, {"base_flow": flow})
        return self.control.step(setpoint)["base_flow"]


def control(controller: Law) -> np.ndarray:
    """Return the measured pH at each tick."""
    tank, flow, log = datasets.Neutralizer(seed=2), 15.6, []
    ph = tank.step(flow)
    for setpoint, tank.buffer_flow in zip(SETPOINTS, BUFFER, strict=True):
        flow = controller(ph, flow, setpoint)
        ph = tank.step(flow)
        log.append(ph)
    return np.array(log)


def mean_error(ph: np.ndarray) -> float:
    return float(np.abs(ph - SETPOINTS).mean())


def tuned_pi() -> PI:
    """Tune with hindsight, on the very run that it is judged by."""
    found = optimize.minimize(
        lambda logs: mean_error(control(PI(*np.exp(logs)))),
        np.log([1.5, 4.0]),
        method="Nelder-Mead",
        options={"maxfev": 30, "initial_simplex": np.log([[1, 4], [2, 4], [1.5, 8]])},
    )
    return PI(*np.exp(found.x))


def main(path: str = "mpc_ph.png") -> dict[str, float]:
    controllers = {
        "adaptive MPC": MPC(NARX(memory=1500)),
        "adaptive linear MPC": MPC(NARX(max_units=0, memory=1500)),
        "tuned PI": tuned_pi(),
    }
    figure, axes = plt.subplots(4, figsize=(10, 9), sharex=True, layout="constrained")
    errors = {}
    for number, (name, controller) in enumerate(controllers.items()):
        ph = control(controller)
        errors[name] = mean_error(ph)
        print(f"{name}: mean error {errors[name]:.3f} pH")
        axes[number].plot(SETPOINTS, color="black", linewidth=0.8)
        axes[number].plot(ph, color=f"C{number}")
        axes[number].set(
            title=f"{name}: mean error {errors[name]:.3f}", ylabel="pH", ylim=(6.2, 9.2)
        )
    axes[3].plot(BUFFER, color="gray")
    axes[3].set(title="The unmeasured drift", xlabel="tick (15 s)", ylabel="buffer flow (mL/s)")
    figure.savefig(path)
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
