"""Predict, then learn, one sample at a time: a real water meter and a simulated reactor."""

import time

from river import datasets, linear_model, preprocessing

from streamrbf import RBFRegressor, SlidingWindow
from streamrbf.datasets import CSTR


class Persistence:
    """Predicts the last target."""

    last = 0.0

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


def window():
    return SlidingWindow(lags=4, target_lags=4)


def scaled_linear():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


MODELS = {
    "streamrbf, default": lambda: window() | RBFRegressor(),
    # Online k-means, LMS, gradient widths and growth.
    "streamrbf, classic LMS": lambda: window() | RBFRegressor(solver="lms", max_units=32),
    "River, scaled linear": lambda: window() | scaled_linear(),
    "persistence": Persistence,
}


def predict_then_learn(model, stream):
    """Return the mean absolute error after the first fifth, and samples per second."""
    errors, start = [], time.perf_counter()
    for x, y in stream:
        errors.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    settled = errors[len(errors) // 5 :]
    return sum(settled) / len(settled), len(stream) / (time.perf_counter() - start)


def main():
    print("The first run compiles the network, which takes 10 to 20 seconds.", flush=True)
    predict_then_learn(RBFRegressor(), [({}, 0.0)])
    streams = {"WaterFlow (real)": datasets.WaterFlow(), "Reactor (simulated)": CSTR(20_000)}
    for title, dataset in streams.items():
        stream = list(dataset)
        print(f"\n{title:26}{'MAE':>10}{'units':>7}{'samples/s':>12}")
        for name, make in MODELS.items():
            model = make()
            error, speed = predict_then_learn(model, stream)
            units = model[-1].n_units if name.startswith("streamrbf") else ""
            print(f"{name:26}{error:10.3g}{units:>7}{speed:12,.0f}")


if __name__ == "__main__":
    main()
