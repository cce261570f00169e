"""What Python calls: ticks and labels, and the tables that a review works on."""

from streamrbf.jit.compiler import entry, threaded_entry
from streamrbf.jit.lanes import clipped, or_zero
from streamrbf.jit.linalg import cholesky, copy, fill, invert, zeros
from streamrbf.jit.vector import Array, block, blocks, splat
from streamrbf.process.sensor.drift import condition, correlations, drift_now, remember
from streamrbf.process.sensor.issuing import calibrate, interval, issue
from streamrbf.process.sensor.labels import learn
from streamrbf.process.sensor.readings import record_tick
from streamrbf.process.sensor.state import FAR, INPUT, Sensor
from streamrbf.process.sensor.terms import curve, load_row, read_taps, regress, set_terms

DUE, SAMPLED, VALUE = range(3)  # A row of labels. It is learned just before tick DUE.
ESTIMATE, LOWER, UPPER, STATUS = range(4)


@entry
def observe(sensor: Sensor, time: float) -> float:
    """Take `sensor.reading` as the next tick, and return its estimate. The tape must have room."""
    return issue(sensor, record_tick(sensor, time))


@entry
def bounds(sensor: Sensor, level: float) -> tuple[float, float]:
    return interval(sensor, level)


@threaded_entry
def play(
    sensor: Sensor, rows: Array, times: Array, labels: Array, level: float, out: Array
) -> tuple[int, int]:
    """Go through ticks and the labels that fall due. Stop early for a review or a full tape.

    Returns how many rows and labels were used.
    """
    tape, row, used = sensor.tape, 0, 0
    while sensor.labels < sensor.review_at:
        ticks = int(tape.tick[tape.filled - 1]) + 1 - sensor.reach
        if used < len(labels) and labels[used, DUE] <= ticks:
            learn(sensor, tape.filled - ticks + int(labels[used, SAMPLED]), labels[used, VALUE])
            used += 1
        elif row < len(rows) and tape.filled < sensor.rows:
            for i in range(sensor.n_inputs):
                sensor.reading[i] = rows[row, i]
            out[row, ESTIMATE] = issue(sensor, record_tick(sensor, times[row]))
            out[row, STATUS] = sensor.status
            if level:
                out[row, LOWER], out[row, UPPER] = interval(sensor, level)
            row += 1
        else:
            break
    return row, used


@entry
def tabulate(sensor: Sensor, taps: Array, rows: Array, out: Array) -> None:
    for n in range(len(rows)):
        read_taps(sensor, taps, len(taps), rows[n], out[n])


@entry
def tabulate_terms(sensor: Sensor, values: Array, ticks: Array, out: Array) -> None:
    """Write the regression's terms for each row of the taps' values."""
    for n in range(len(values)):
        sensor.now.tick = ticks[n]
        for j in range(sensor.fit.n_taps):
            sensor.now.values[j] = values[n, j]
        set_terms(sensor)
        copy(sensor.fit.regression.terms, out[n])


@entry
def swap_inputs(sensor: Sensor, values: Array, others: Array, ticks: Array, out: Array) -> None:
    """Write what each input adds to each row's output, against its taps having the other values."""
    fit, now = sensor.fit, sensor.now
    for n in range(len(values)):
        now.tick = ticks[n]
        for j in range(fit.n_taps):
            now.values[j] = values[n, j]
        whole = regress(sensor)
        for i in range(sensor.n_inputs):
            used = False
            for j in range(fit.n_taps):
                mine = fit.taps[j, INPUT] == i
                now.values[j], used = others[n, j] if mine else values[n, j], used or mine
            out[n, i] = whole - regress(sensor) if used else 0.0


@entry
def correlate_drifts(ages: Array, distances: Array, products: Array, out: Array) -> None:
    for pair in range(len(out)):
        out[pair, block(0)] = correlations(ages[pair], distances[pair], products[pair])


@entry
def invert_each(squares: Array, diagonals: Array) -> None:
    """Replace each symmetric matrix S by (S + diag(d))⁻¹, in a fraction of NumPy's time."""
    n = squares.shape[1]
    padded = zeros(n, n)
    for which in range(len(squares)):
        for i in range(n):
            for j in range(n):
                padded[i, j] = squares[which, i, j]
        inverse = invert(cholesky(padded, diagonals[which], n, n), n)
        for i in range(n):
            for j in range(n):
                squares[which, i, j] = inverse[i, j]


@entry
def correlate_lags(sensor: Sensor, rows: Array, pulls: Array, out: Array) -> None:
    """For each input and lag, the longest first, add up pull · z, pull · curve(z), z and z²."""
    scales = sensor.inputs.scales
    for i in range(sensor.n_inputs):
        sums, mean, by = out[i], scales.mean[i], scales.inverse[i]
        for n in range(len(rows)):
            window = sensor.tape.values[i][rows[n] + 1 - sensor.reach :]
            for k in blocks(sensor.reach):
                z = clipped(or_zero((window[k] - mean) * by), splat(FAR))
                sums[0, k] += pulls[n] * z
                sums[1, k] += pulls[n] * curve(z)
                sums[2, k] += z
                sums[3, k] += z * z


@entry
def restart_drift(sensor: Sensor, rows: Array, labels: Array, noises: Array) -> None:
    sensor.drift.seen = 0
    fill(sensor.drift.pull, 0.0)
    for n in range(len(rows)):
        load_row(sensor, rows[n])
        regress(sensor)
        drift_now(sensor)
        remember(sensor, labels[n], noises[n])
    condition(sensor, -1)


@entry
def restart_band(sensor: Sensor, ratios: Array) -> None:
    for ratio in ratios:
        calibrate(sensor, ratio, 1.0, 1.0)
