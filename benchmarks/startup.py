"""Seconds to the first learned sample and prediction: compiling, and from the cache."""

import os
import subprocess
import sys
import tempfile
import time

JOB = """
from streamrbf import RBFRegressor, SlidingWindow
model = SlidingWindow(lags=4, target_lags=4) | RBFRegressor()
model.predict_one({"flow": 1.2})
"""
LEARN = 'model.learn_one({"flow": 1.2}, 0.7)'


def seconds(code, cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as cache:
        print(f"compiling, to predict: {seconds(JOB, first):.1f} s (bar 20 s)")
        print(f"compiling, to predict and learn: {seconds(JOB + LEARN, cache):.1f} s")
        turns = [
            (seconds(JOB + LEARN, cache), seconds("import numba, river.linear_model", cache))
            for _ in range(5)
        ]
    ours, theirs = map(min, zip(*turns, strict=True))
    print(f"later starts: {ours:.2f} s, {ours / theirs:.2f}x importing numba and River (bar 1.5x)")


if __name__ == "__main__":
    main()
