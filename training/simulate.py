"""Simulated series, which are all that the starting network ever sees."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter


class Series(NamedTuple):
    values: np.ndarray
    periods: tuple[float, float, float]  # The short cycle, day and week that the model is given.
    horizon: int


@numba.njit
def _delayed_feedback(n, delay, every, start):
    """Mackey and Glass (1977)."""
    x = np.full(n * every + 500 + delay, start)
    for t in range(delay, len(x) - 1):
        x[t + 1] = 0.9 * x[t] + 0.2 * x[t - delay] / (1 + x[t - delay] ** 10)
    return x[-n * every :: every].copy()


@numba.njit
def _flow(n, is_lorenz, step, a, start):
    """Lorenz (1963) or Rössler (1976), by Euler's method."""
    out, x, y, z, dt = np.empty((n + 200, 3)), start, 1.0, 1.0, step / 30
    for t in range(n + 200):
        for _ in range(30):
            if is_lorenz:
                x, y, z = (
                    x + dt * 10 * (y - x),
                    y + dt * (x * (28 * a - z) - y),
                    z + dt * (x * y - 8 / 3 * z),
                )
            else:
                x, y, z = (
                    x - dt * (y + z),
                    y + dt * (x + 0.2 * y),
                    z + dt * (0.2 + z * (x - 5.7 * a)),
                )
        out[t] = x, y, z
    return out[200:]


@numba.njit
def _accumulate(steps, resets):
    out, level = np.empty(len(steps)), 0.0
    for t in range(len(steps)):
        out[t] = level = steps[t] + (0.0 if resets[t] else level)
    return out


def standard(x):
    return (x - x.mean()) / (x.std() + 1e-12)


class Simulator:
    """Draws one series from a seed: cycles, wandering, events and noise, through a sensor."""

    def __init__(self, seed):
        self.random = r = np.random.default_rng(seed)
        self.day = int(
            r.choice(
                [7, 7, 12, 12, 4, 52, 5, 24, 24, 24, 24, 24, 48, 48, 96, 144, 144, 288, 288, 1440]
            )
        )
        self.week = {7: 364, 12: 0, 4: 0, 52: 0, 5: 261}.get(self.day, 7 * self.day)
        cycles = self.log_uniform(6, 40) if self.day in (4, 12, 52) else self.log_uniform(10, 400)
        self.n = int(np.clip(self.day * cycles * (6 if self.day in (5, 7) else 1), 70, 7000))
        self.t, self.short, self.seasonal = np.arange(self.n), 0, True

    def chance(self, p):
        return self.random.random() < p

    def log_uniform(self, low, high):
        return np.exp(self.random.uniform(np.log(low), np.log(high)))

    def shocks(self):
        r = self.random
        x = r.standard_t(r.uniform(2.3, 6), self.n) if self.chance(0.5) else r.normal(size=self.n)
        if self.chance(0.15):
            x = r.choice([-1, 1]) * (r.gamma(self.log_uniform(0.2, 3), size=self.n))
            x -= x.mean()
        if self.chance(0.4):
            x = x * np.exp(r.uniform(0.1, 0.8) * self.smooth(self.log_uniform(3, 300)))
        return x

    def smooth(self, memory, order=1, shocks=None):
        """An autoregression of unit variance."""
        x = self.random.normal(size=self.n) if shocks is None else shocks
        x = lfilter([1], [1, -np.exp(-1 / memory)], x)
        if order == 2:
            x = lfilter([1], [1, -np.exp(-1 / self.log_uniform(0.5, max(memory / 2, 1)))], x)
        return standard(x)

    def shape(self, period):
        """One cycle, as a function of the tick."""
        r, n = self.random, int(min(round(period), 288))
        phase, kind = np.arange(n) / n, r.random()
        if kind < 0.3:
            k = np.arange(1, r.integers(2, 7))[:, None]
            x = (
                r.normal(size=k.shape)
                * k ** -r.uniform(0.5, 2.5)
                * np.sin(2 * np.pi * (k * phase + r.random(k.shape)))
            ).sum(0)
        elif kind < 0.5:
            x = np.maximum(np.sin(2 * np.pi * phase) + r.uniform(-0.3, 0.9), 0) ** r.uniform(0.5, 2)
        elif kind < 0.75:
            x = (phase < r.uniform(0.3, 0.75)) * r.uniform(0, 1.5) + np.bincount(
                r.integers(0.6 * n + 1, size=2), r.uniform(0, n / 6, 2), n
            )
            x = gaussian_filter1d(x, self.log_uniform(0.3, max(n / 12, 0.4)), mode="wrap")
        elif kind < 0.82:
            x = np.bincount(r.integers(n, size=2), [1, r.random() ** 3], n)
        else:
            x = gaussian_filter1d(
                r.normal(size=n), self.log_uniform(0.3, max(n / 6, 0.5)), mode="wrap"
            )
        return np.interp(
            (self.t / period + r.integers(n) / n) % 1 * n, np.arange(n), standard(x), period=n
        )

    def habits(self):
        """The day's shape, with kinds of day, a slow change of shape and a varying strength."""
        r, day, days = self.random, self.day, self.t // self.day
        s = self.shape(day) + self.smooth(day * self.log_uniform(3, 100), 2) * self.log_uniform(
            0.02, 0.5
        ) * self.shape(day)
        if self.week == 7 * day and self.chance(0.6):
            days = (
                self.t + r.integers(day) if self.chance(0.3) else self.t - np.argmin(s[:day]) + day
            ) // day
            holiday = r.random(days.max() + 1) < self.log_uniform(0.003, 0.04)
            off = ((days + r.integers(7)) % 7 >= r.choice([5, 5, 5, 6])) | holiday[days]
            off = gaussian_filter1d(off * 1.0, max(day / 24, 0.3))
            quiet = s.min() + r.uniform(0, 1) * (s - s.min()) + r.uniform(0, 0.7) * self.shape(day)
            s = (
                s
                + off * (quiet - s)
                + self.log_uniform(0.02, 0.3)
                * self.shape(self.week)
                * (s - s.min()) ** r.integers(2)
            )
            s += self.log_uniform(0.01, 0.2) * r.normal(size=7)[days % 7] * self.shape(day)
        elif day in (5, 7):
            s = np.where(r.random(self.n) < r.uniform(0, 0.03), s.min() - r.uniform(0, 2), s)
            s = s + r.uniform(0, 4) * self.shape(self.week) * self.chance(0.7)
        foot = s.min() if self.chance(0.6) else s.mean()
        strength = self.smooth(day * self.log_uniform(0.1, 8), r.integers(1, 3))
        return (s - foot) * np.exp(self.log_uniform(0.02, 0.5) * strength.clip(-3, 2))

    def activity(self):
        """What people do: a fixed week, times a level, times weather that comes and goes."""
        r, day, week = self.random, self.day, 7 if self.day == 7 else 7 * self.day
        days = self.t // day if day > 7 else self.t
        if day > 7:
            awake = np.minimum(
                np.maximum(-np.cos(2 * np.pi * self.t / day) + r.uniform(0.3, 1.3), 0),
                r.uniform(0.5, 2),
            )
            work = awake * np.exp(r.uniform(0.1, 0.7) * self.shape(day).clip(-2, 2))
            rest = (
                r.uniform(0.1, 1.1)
                * np.roll(awake, int(r.uniform(0, 0.15) * day))
                * np.exp(r.uniform(0, 0.3) * self.shape(day).clip(-2, 2))
            )
            detail = standard(
                gaussian_filter1d(
                    r.normal(size=week), day * self.log_uniform(0.02, 0.3), mode="wrap"
                )
            )
        else:
            work = np.ones(self.n)
            rest = np.full(self.n, r.uniform(0.4, 1.2))
            detail = r.normal(size=7)
        holiday = r.random(days[-1] + 1) < self.log_uniform(0.005, 0.04)
        holiday |= np.roll(holiday, 1) & (r.random(len(holiday)) < 0.4)
        y = np.where(((days + r.integers(7)) % 7 >= 5) | holiday[days], rest, work)
        y = (y + self.log_uniform(0.01, 0.4)) * np.exp(
            self.log_uniform(0.02, 0.25) * detail[self.t % week]
        )
        hour, size = max(day / 24, 0.2), self.log_uniform(0.03, 0.3)
        slow = self.smooth(week * self.log_uniform(2, 40), 2)
        log = self.log_uniform(0.02, 0.4) * slow + size * r.uniform(0, 1) * self.smooth(
            week * self.log_uniform(0.1, 1), 2
        )
        log += (
            self.log_uniform(0.01, 0.12)
            * (slow if self.chance(0.5) else self.smooth(week * self.log_uniform(0.2, 3)))
            * self.shape(day).clip(-2, 2)
        )
        log += (
            size
            * r.uniform(0.2, 1)
            * self.smooth(hour * self.log_uniform(1, 15), r.integers(1, 3), self.shocks())
        )
        rain = np.maximum(self.smooth(hour * self.log_uniform(3, 30), 2) - r.uniform(0.8, 2.5), 0)
        y *= np.exp(log + r.choice([-1, -1, 1]) * size * r.uniform(0, 5) * rain)
        return y + size * self.log_uniform(0.05, 0.7) * y ** r.uniform(0.3, 1) * r.normal(
            size=self.n
        )

    def sunshine(self):
        """A clear sky's curve times the share that the clouds let through, and what that warms."""
        r, day = self.random, self.day
        season = r.uniform(-0.3, 0.4) + 0.2 * np.sin(2 * np.pi * (self.t / day / 365 + r.random()))
        sky = np.maximum(np.sin(2 * np.pi * (self.t / day + r.random())) + season, 0) ** r.uniform(
            1, 1.5
        )
        clouds = self.smooth(day * self.log_uniform(0.2, 2), 2) + r.uniform(0.2, 1) * self.smooth(
            day * self.log_uniform(0.003, 0.05)
        )
        y = sky * (0.15 + 0.85 / (1 + np.exp(r.uniform(1, 3) * (clouds - r.uniform(-0.3, 1.5)))))
        if self.chance(0.4):
            return y
        warmth = standard(lfilter([1], [1, -np.exp(-1 / (day * r.uniform(0.05, 0.3)))], y))
        air = self.smooth(day * self.log_uniform(1, 8), 2, self.shocks()) + 0.2 * self.smooth(
            day * 0.1, 2, self.shocks()
        )
        return r.choice([-1, 1]) * (
            warmth
            + self.log_uniform(0.3, 6) * air
            + self.log_uniform(0.01, 0.3) * r.normal(size=self.n)
        )

    def oscillation(self):
        """A cycle that keeps no exact time: a resonance, a drifting phase or chaos."""
        r, kind = self.random, self.random.random()
        period = self.log_uniform(2.2, 150)
        if kind < 0.35:
            pole = np.exp(-1 / (period * self.log_uniform(0.3, 10)))
            x = lfilter([1], [1, -2 * pole * np.cos(2 * np.pi / period), pole**2], self.shocks())
        elif kind < 0.55:
            phase = np.cumsum(
                np.exp(
                    self.log_uniform(0.01, 0.3) * self.smooth(period * self.log_uniform(0.5, 20))
                )
                / period
            )
            x = [np.sin(2 * np.pi * phase), phase % 1, phase % 1 < r.uniform(0.1, 0.6)][
                r.integers(3)
            ] * 1.0
            x = lfilter([1], [1, -r.uniform(0, np.exp(-4 / period))], x)
        elif kind < 0.68:
            x = _delayed_feedback(self.n, r.integers(15, 35), r.integers(1, 8), r.uniform(0.5, 1.3))
        else:
            is_lorenz = self.chance(0.6)
            step = self.log_uniform(0.007, 0.15) * (1 if is_lorenz else 6)
            x = _flow(self.n, is_lorenz, step, r.uniform(0.85, 1.2), r.uniform(1, 3))[
                :, r.integers(3)
            ]
            x = np.nan_to_num(x).clip(-1e3, 1e3) ** r.integers(1, 3)
        return standard(x)

    def events(self):
        r, kind = self.random, self.random.random()
        if kind < 0.3:  # Steps.
            return np.cumsum(
                r.normal(size=self.n) * (r.random(self.n) < self.log_uniform(0.0005, 0.03))
            )
        if kind < 0.7:  # Bursts that die away.
            bursts = r.lognormal(0, r.uniform(0.3, 1.2), self.n) * (
                r.random(self.n) < self.log_uniform(0.003, 0.08)
            )
            return (
                r.choice([1, 1, 1, -1])
                * 2
                * lfilter([1], [1, -r.choice([0, r.uniform(0, 0.95)])], bursts)
            )
        if kind < 0.88:  # Switching between two states.
            return r.choice([-2, 2]) * (self.smooth(self.log_uniform(5, 500), 2) > r.uniform(0, 2))
        steps = np.exp(r.uniform(0, 1) * self.smooth(self.log_uniform(2, 50)))
        return standard(_accumulate(steps, r.random(self.n) < self.log_uniform(0.005, 0.2) / steps))

    def sensor(self, y):
        """Bend, bound, count, add up or round what is measured."""
        r, y, kind = self.random, standard(y), self.random.random()
        if kind < 0.27:
            y = np.exp(r.uniform(0.15, 1.0) * y.clip(-6, 6))
        elif kind < 0.37:
            y = np.maximum(y - r.uniform(-1.3, 1.8 if self.chance(0.2) else 0.5), 0) ** r.uniform(
                1, 1.5
            )
        elif kind < 0.49:
            y = (
                r.poisson(self.log_uniform(0.3, 1000) * np.exp(r.uniform(0.2, 1.1) * y.clip(-4, 4)))
                * 1.0
            )
        elif kind < 0.54:
            rate = np.maximum(y * r.random() + r.uniform(0.5, 5), 0)
            y = (
                np.cumsum(
                    r.poisson(rate * self.log_uniform(0.05, 10)) if self.chance(0.4) else rate
                )
                * 1.0
            )
        if self.chance(0.1):
            y = np.round(standard(y) / self.log_uniform(0.02, 0.5))
        return -y if self.chance(0.07) else y

    def with_gaps(self, y):
        r = self.random
        if self.chance(0.12):
            y[1:][r.random(self.n - 1) < self.log_uniform(0.01, 0.5)] = np.nan
        if self.chance(0.1):
            y[1:][self.smooth(self.log_uniform(5, 200), 2)[1:] > r.uniform(0.5, 2)] = np.nan
        if self.day >= 24 and self.chance(0.03):
            y[self.t % self.day > r.uniform(0.4, 0.7) * self.day] = np.nan
        return y

    def mixture(self):
        r, y, day = self.random, np.zeros(self.n), self.day
        seasonal, loudness = self.chance(0.68 if day < 1440 else 0.3), np.ones(self.n)
        calm = self.log_uniform(0.01, 0.3) if self.chance(0.25) else 1.0  # Some are very regular.
        if seasonal:
            habits = self.habits()
            y += habits * self.log_uniform(0.3, 5)
            if self.chance(0.5):
                loudness = standard(habits) - standard(habits).min() + self.log_uniform(0.03, 2)
                loudness /= loudness.mean()
        if self.chance(0.15) and self.n > 300:
            self.short = (
                int(r.choice([2, 3, 4, 6, 10, 12, 15, 30, 60]))
                if self.chance(0.6)
                else self.log_uniform(3, 200)
            )
            y += self.shape(self.short) * self.log_uniform(0.2, 4)
        if self.chance(0.08 if seasonal else 0.45):
            y += self.oscillation() * self.log_uniform(0.3, 10)
        for _ in range(r.integers(1, 4)):
            memory = self.log_uniform(0.7, 2000)
            noise = self.smooth(memory, r.integers(1, 3), self.shocks())
            y += calm * self.log_uniform(0.08, 1.5) * noise * (loudness if memory < day else 1)
        if self.chance(0.65):
            y += calm * self.log_uniform(0.02, 1) * standard(self.shocks()) * loudness
        if self.chance(0.3):
            y += calm * self.log_uniform(0.3, 3) * self.events()
        if self.chance(0.6 if day in (4, 12, 52) else 0.12):
            slope = 1 + self.log_uniform(0.02, 1) * self.smooth(self.n * self.log_uniform(0.05, 1))
            trend = np.cumsum(slope) / self.n
            y = y * np.exp(
                r.uniform(0, 1.5) * trend.clip(-1, 1) * self.chance(0.4)
            ) + trend * r.choice([-1, 1, 1]) * self.log_uniform(1, 60)
        self.seasonal = seasonal
        return self.sensor(y)

    def plain(self):
        """The textbook cases: one or two clean parts, and white noise that may follow the level."""
        r, self.seasonal = self.random, self.chance(0.6)
        y = self.shape(self.day) if self.seasonal else np.zeros(self.n)
        parts = (
            self.t / self.n,
            np.cumsum(self.shocks()),
            self.events(),
            self.smooth(self.log_uniform(1, 300), 2),
        )
        if not self.seasonal or self.chance(0.4):
            y = y + r.choice([-1, 1]) * standard(parts[r.integers(4)]) * self.log_uniform(0.1, 20)
        loudness = (
            (y - y.min()) / (y.std() + 1e-9) + self.log_uniform(0.02, 0.5)
            if self.chance(0.35)
            else 1
        )
        y = y + self.chance(0.85) * self.log_uniform(0.003, 0.5) * loudness * r.normal(size=self.n)
        return self.sensor(y) if self.chance(0.3) else y

    def plant(self):
        """A controlled process: near its set point, but for upsets and stops that pass."""
        r, self.seasonal = self.random, False
        y = self.smooth(self.log_uniform(10, 500), 2, self.shocks()) + self.log_uniform(
            0.1, 1
        ) * self.oscillation() * self.chance(0.5)
        if self.chance(0.4):  # The set point moves, and the process follows with a lag.
            hold = self.log_uniform(5, 200)
            moves = np.cumsum(
                self.t % int(hold) == 0 if self.chance(0.4) else r.random(self.n) < 1 / hold
            )
            target = r.uniform(-1, 1, moves[-1] + 1)[moves]
            lag = self.log_uniform(0.1, hold)
            y = y * self.log_uniform(0.003, 0.3) + self.smooth(lag, r.integers(1, 3), target)
            return y + self.log_uniform(0.001, 0.1) * r.normal(size=self.n)
        upsets = np.zeros(self.n)
        for start in r.integers(self.n, size=1 + r.poisson(self.n / self.log_uniform(100, 2000))):
            upsets[start : start + int(self.log_uniform(2, 100))] = self.log_uniform(2, 30)
        y += r.choice([-1, -1, 1]) * lfilter([1 - (pole := r.uniform(0, 0.95))], [1, -pole], upsets)
        return y + self.log_uniform(0.02, 0.6) * standard(self.shocks())

    def series(self):
        r, day, kind = self.random, self.day, self.random.random()
        if kind < 0.25 and (day == 7 or 24 <= day <= 288):
            y = self.activity()
        elif kind < 0.35 and 24 <= day <= 288:
            y = self.sunshine()
        else:
            y = self.plain() if kind > 0.92 else self.plant() if kind > 0.83 else self.mixture()
        for _ in range(r.poisson(0.25)):  # For a while or for good, it is another series.
            short, start = self.short, r.integers(self.n)
            other = standard(self.mixture()) if self.chance(0.6) else standard(y)
            other = other * y.std() * self.log_uniform(0.03, 5) + np.quantile(y, r.random() ** 2)
            stop = start + int(self.log_uniform(10, 3 * self.n))
            y[start:stop], self.short = other[start:stop], short or self.short
        y = self.with_gaps(y)
        # Without times, only a cycle that is there is found. Now and then a false one is.
        timed = self.chance(0.8) or self.seasonal
        false = self.log_uniform(2, 400) if self.chance(0.6) else max(day / r.integers(2, 5), 2)
        short = self.short or self.chance(0.12) * false
        periods = (short, day, self.week) if timed else (0, short, 7 * short)
        periods = (0, 0, 0) if self.chance(0.03) else periods
        horizon = int(r.choice([8, 12, 24, 24, 24, 36, 48, 48, 96, 200]))
        return Series(y - y[0], periods, min(horizon, max(self.n // 8, 8)))
