"""Three uses, on simulated plants: a River pipeline, a sensor's forecast and a soft sensor.

python examples/quickstart.py [PICTURE.png]
"""

import sys
import time

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

from streamrbf import RBFForecaster, RBFRegressor, SlidingWindow, SoftSensor, backtest, plot
from streamrbf.datasets import CSTR


def predict_then_learn(model, stream):
    """Return the mean absolute error after the first fifth, and samples per second."""
    errors, start = [], time.perf_counter()
    for x, y in stream:
        errors.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    return np.mean(errors[len(errors) // 5 :]), len(stream) / (time.perf_counter() - start)


def pipeline(reactor):
    print(f"{'1. A reactor, one step ahead':34}{'error':>10}{'samples/s':>12}")
    models = {
        "streamrbf": RBFRegressor(),
        "streamrbf, LMS": RBFRegressor(solver="lms"),
        "River, scaled linear": preprocessing.StandardScaler() | linear_model.LinearRegression(),
    }
    errors = {}
    for name, model in models.items():
        windowed = SlidingWindow(lags=4, target_lags=4) | model
        predict_then_learn(windowed.clone(), reactor[:100])  # Compiling is not timed.
        errors[name], speed = predict_then_learn(windowed, reactor)
        print(f"   {name:31}{errors[name]:10.2g}{speed:12,.0f}")
    print(f"   {'the last value':31}{np.abs(np.diff([y for _, y in reactor])).mean():10.2g}")
    return errors


def forecast(picture):
    hours, draw = pd.date_range("2025-03-03", periods=24 * 29, freq="h"), np.random.default_rng(0)
    daytime = np.sin((hours.hour - 6) * np.pi / 14).to_numpy().clip(0)
    power = (
        40 + np.where(hours.day_of_week < 5, 50, 15) * daytime + 2 * draw.normal(size=len(hours))
    )
    power, model = pd.Series(power, hours, name="power (kW)"), RBFForecaster(horizon=24)
    scores = backtest(model, power[:-24]).mean()
    plot.forecast(model, power[-24 * 6 : -24], actual=power[-24:]).figure.savefig(picture)
    print(f"\n2. A power meter, a day ahead. The picture is in {picture}")
    print(f"   {'streamrbf':31}{scores['mae']:10.2g}")
    print(f"   {'the same hour a day before':31}{scores['seasonal_mae']:10.2g}")
    return scores


def soft_sensor(reactor):
    readings, truth = pd.DataFrame(x for x, _ in reactor), pd.Series([y for _, y in reactor])
    lab = truth.where(truth.index % 20 == 0)
    estimates = SoftSensor().run(readings, lab, delay=60)
    errors = {"streamrbf": estimates, "the last lab result": lab.shift(60).ffill()}
    errors = {name: (values - truth)[1000:].abs().mean() for name, values in errors.items()}
    print("\n3. The reactor's concentration, from a lab result every 20 ticks that is 60 late")
    for name, error in errors.items():
        print(f"   {name:31}{error:10.2g}")
    return errors


def main(picture="forecast.png"):
    print("The first run compiles each of the three models, for up to half a minute.\n", flush=True)
    reactor = list(CSTR(20_000))
    return pipeline(reactor), forecast(picture), soft_sensor(reactor[:6000])


if __name__ == "__main__":
    main(*sys.argv[1:])
