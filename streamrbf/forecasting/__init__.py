"""The forecaster: `step.learn` takes a reading, and `prediction` looks ahead."""
