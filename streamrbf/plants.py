"""Simulated plants that can be stepped one sample at a time, in open or closed loop."""

import math
import random

REACTOR_FAULTS = ("fouling", "catalyst", "feed", "valve", "sensor")


class Reactor:
    """A cooled stirred tank with the exothermic reaction A -> B.

    The parameters are those of the usual benchmark with coolant flow as its input. It rings more
    as the flow rises, and too much cooling, or too large a step, puts the reaction out for good.
    Steps between 88 and 103 L/min are safe. The feed's temperature wanders.

    Parameters
    ----------
    noise
        Scale of the measurement noise and of the feed's wandering. 0 switches both off.
    seed
        Seed of the noise.

    Examples
    --------
    >>> reactor = Reactor(noise=0)
    >>> round(reactor.step(100.0)["concentration"], 3)
    0.088
    """

    PERIOD = 0.1  # minutes a step
    _SUBSTEPS = 20

    def __init__(self, noise: float = 1.0, seed: int | None = 0) -> None:
        self.noise = checked_scale("noise", noise)
        self.concentration = 0.08823  # mol/L, at rest with 100 L/min of coolant
        self.temperature = 441.218  # K
        self.faults = dict.fromkeys(REACTOR_FAULTS, 0.0)
        self._feed_offset = 0.0
        self._random = random.Random(seed)

    def set_fault(self, kind: str, size: float = 1.0) -> None:
        """Start a fault, or end it with size 0. Sizes go up to 2, and at 1 they mean:

        - fouling: the cooling coil transfers 8% less heat;
        - catalyst: the reaction is 8% slower;
        - feed: the feed is 3% richer;
        - valve: 5% less coolant flows than is asked for;
        - sensor: the thermometer reads 3 K high.
        """
        if kind not in REACTOR_FAULTS:
            raise ValueError(f"The fault must be one of {REACTOR_FAULTS}, got {kind!r}.")
        if not 0 <= size <= 2:
            raise ValueError(f"A fault's size must be from 0 to 2, got {size!r}.")
        self.faults[kind] = size

    def step(self, coolant_flow: float) -> dict[str, float]:
        """Hold a coolant flow for one period and return the measurements at its end.

        The valve saturates at 60 and 120 L/min.
        """
        faults, gauss = self.faults, self._random.gauss
        flow = _saturated("coolant_flow", coolant_flow, 60.0, 120.0) * (1 - 0.05 * faults["valve"])
        self._feed_offset = 0.98 * self._feed_offset + gauss(0.0, 0.04 * self.noise)
        feed_temperature = 350.0 + self._feed_offset
        feed = 1.0 + 0.03 * faults["feed"]
        activity = 7.2e10 * (1 - 0.08 * faults["catalyst"])
        effectiveness = (1 - math.exp(-700.0 / flow)) * (1 - 0.08 * faults["fouling"])
        cooling = 0.01 * flow * effectiveness

        # dC/dt = Cf - C - k C,  dT/dt = Tf - T + 200 k C + cooling (350 - T),  k = k0 exp(-E/RT)
        # C is solved exactly at each substep's midpoint temperature, as k is stiff on ignition.
        c, t, h = self.concentration, self.temperature, self.PERIOD / self._SUBSTEPS
        for _ in range(self._SUBSTEPS):
            middle = t
            for _ in range(2):
                k = activity * math.exp(-1e4 / middle)
                rest = feed / (1 + k)
                decay = math.exp(-(1 + k) * h)
                mean = rest + (c - rest) * (1 - decay) / ((1 + k) * h)
                heating = feed_temperature - middle + 200.0 * k * mean + cooling * (350.0 - middle)
                middle = t + h / 2 * heating
            c, t = rest + (c - rest) * decay, t + h * heating
        self.concentration, self.temperature = c, t

        return {
            "concentration": c + gauss(0.0, 3e-4 * self.noise),
            "temperature": t + 3.0 * faults["sensor"] + gauss(0.0, 0.1 * self.noise),
            "coolant_outlet": 350.0 + effectiveness * (t - 350.0) + gauss(0.0, 0.1 * self.noise),
        }


class Neutralizer:
    """A stirred tank in which a base neutralizes an acid, with a carbonate buffer.

    The state is the two reaction invariants, and the pH follows from the charge balance. The gain
    from base flow to pH varies about tenfold, and grows as the buffer flow falls. Assign to
    `acid_flow` or `buffer_flow` (mL/s) between steps to disturb the plant.

    Parameters
    ----------
    noise
        Scale of the measurement noise, which is 0.01 pH at 1.
    seed
        Seed of the noise.

    Examples
    --------
    >>> round(Neutralizer(noise=0).step(15.6), 1)
    7.0
    """

    PERIOD = 15.0  # seconds a step
    ACID_FLOW = 16.6
    BUFFER_FLOW = 0.55
    _VOLUME = 2900.0  # mL

    def __init__(self, noise: float = 1.0, seed: int | None = 0) -> None:
        self.noise = checked_scale("noise", noise)
        self.acid_flow = self.ACID_FLOW
        self.buffer_flow = self.BUFFER_FLOW
        self._charge, self._carbonate, _ = self._inflow(15.6)
        self._random = random.Random(seed)

    @property
    def ph(self) -> float:
        """The true pH, without noise."""
        low, high = 0.0, 14.0
        for _ in range(36):
            ph = (low + high) / 2
            acidity = 10.0**-ph
            # Wa + [OH-] - [H+] + Wb (mean charge of carbonate) = 0, with pK 6.35 and 10.25
            second = 10.0**-10.25 / acidity
            charge = (1 + 2 * second) / (1 + acidity / 10.0**-6.35 + second)
            if self._charge + 1e-14 / acidity - acidity + self._carbonate * charge > 0:
                high = ph
            else:
                low = ph
        return ph

    def step(self, base_flow: float) -> float:
        """Hold a base flow for one period and return the measured pH at its end.

        The valve saturates at 0 and 30 mL/s.
        """
        charge, carbonate, flow = self._inflow(_saturated("base_flow", base_flow, 0.0, 30.0))
        # V dW/dt = q (W_in - W) is linear, so the step is exact.
        renewed = -math.expm1(-flow * self.PERIOD / self._VOLUME)
        self._charge += renewed * (charge - self._charge)
        self._carbonate += renewed * (carbonate - self._carbonate)
        return self.ph + self._random.gauss(0.0, 0.01 * self.noise)

    def _inflow(self, base_flow: float) -> tuple[float, float, float]:
        """Return the invariants (mol/L) of the mixed inflow, and its rate."""
        flow = self.acid_flow + self.buffer_flow + base_flow
        charge = 3e-3 * self.acid_flow - 3e-2 * self.buffer_flow - 3.05e-3 * base_flow
        carbonate = 3e-2 * self.buffer_flow + 5e-5 * base_flow
        return charge / flow, carbonate / flow, flow


def checked_scale(setting: str, value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{setting} must be finite and not negative, got {value!r}.")
    return value


def _saturated(name: str, value: float, low: float, high: float) -> float:
    if math.isnan(value):
        raise ValueError(f"{name} must be a number, got NaN.")
    return min(max(float(value), low), high)
