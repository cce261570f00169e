"""Samples until the error is back within 1.5 times its old level, after abrupt changes of plant.

The plant switches between two regimes every 3,000 samples. Needs padasip.
"""

import numpy as np
import padasip

from streamrbf import RBFRegressor

SPAN, WINDOW, SEEDS = 3000, 30, range(10)
FORGETTING = (0.999, 0.995, 0.99, 0.98, 0.95)


def stream(seed, curved):
    rng = np.random.default_rng(seed)
    x, (first, second) = rng.normal(size=(3 * SPAN, 4)), rng.normal(size=(2, 4))
    one = x @ first + curved * np.sin(2 * x[:, 0])
    other = x @ second + curved * 0.5 * x[:, 1] * x[:, 2]
    changed = np.arange(len(x)) // SPAN == 1
    return x, np.where(changed, other, one) + rng.normal(0, 0.05, len(x))


def recovery(errors):
    """Return the steady RMSE, and the recovery time after the change and after the return."""
    steady = np.sqrt(np.mean(errors[SPAN - 1000 : SPAN] ** 2))
    ahead = np.sqrt(np.convolve(errors**2, np.ones(WINDOW) / WINDOW, "valid"))
    recovered = (np.r_[ahead[t : t + SPAN - WINDOW] < 1.5 * steady, True] for t in (SPAN, 2 * SPAN))
    return steady, *map(np.argmax, recovered)


def padasip_errors(x, y, forgetting):
    rls = padasip.filters.FilterRLS(x.shape[1] + 1, mu=forgetting, w="zeros")
    return rls.run(y, np.c_[x, np.ones(len(x))])[1]


def main():
    models = {"streamrbf": lambda x, y: RBFRegressor().run(x, y) - y}
    models |= {f"padasip RLS {f}": lambda x, y, f=f: padasip_errors(x, y, f) for f in FORGETTING}
    print(f"{'plant':8}{'model':20}{'steady RMSE':>12}{'change':>8}{'return':>8}  (medians)")
    for plant, curved in (("linear", 0), ("curved", 1)):
        for name, errors in models.items():
            steady, change, back = np.median(
                [recovery(errors(*stream(s, curved))) for s in SEEDS], 0
            )
            print(f"{plant:8}{name:20}{steady:12.4f}{change:8.0f}{back:8.0f}")


if __name__ == "__main__":
    main()
