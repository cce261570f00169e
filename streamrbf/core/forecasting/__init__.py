"""The forecaster's kernels: `step.learn` takes a reading, and `outlook` forecasts."""
