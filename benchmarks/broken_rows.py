"""Ten ways in which laboratory rows depart from independent lognormal errors around y = 2 x^0.8.

Each function takes a numpy.random.Generator and returns columns in the order of logging.
"""

import numpy as np


def _law(x):
    return 2.0 * x**0.8


def _settings(rng, n, low=1.0, high=100.0):
    return np.exp(rng.uniform(np.log(low), np.log(high), n))


def _scatter(rng, n, sd=0.04):
    return np.exp(rng.normal(0.0, sd, n))


def decimal_slips(rng) -> dict:
    """Four readings in eighty are transcribed with the decimal point one place off."""
    x = _settings(rng, 80)
    y = _law(x) * _scatter(rng, 80)
    y[rng.choice(80, 4, replace=False)] *= rng.choice([0.1, 10.0], 4)
    return {"x": x, "y": y}


def daily_calibration(rng) -> dict:
    """Each day has its own calibration error and covers a higher stretch of x than the last."""
    day = np.repeat(np.arange(1, 9), 12)
    x = 1.6 ** (day - 1) * _settings(rng, day.size, 1.0, 4.0)
    gain = _scatter(rng, 8, 0.12)
    return {"x": x, "y": _law(x) * gain[day - 1] * _scatter(rng, day.size, 0.03), "day": day}


def detection_limit(rng) -> dict:
    """Readings below the detection limit of 5 are flagged and entered as half of that limit."""
    x = _settings(rng, 90)
    y = _law(x) * _scatter(rng, 90, 0.10)
    below = y < 5.0
    return {"x": x, "y": np.where(below, 2.5, y), "below_limit": below.astype(int)}


def coarse_display(rng) -> dict:
    """The display drops everything after the decimal point, so small readings are biased low."""
    x = _settings(rng, 80, 0.7, 40.0)
    return {"x": x, "y": np.floor(_law(x) * _scatter(rng, 80, 0.03))}


def unsubtracted_blank(rng) -> dict:
    """A constant background that nobody subtracted is part of every reading."""
    x = _settings(rng, 70, 0.5, 100.0)
    return {"x": x, "y": (_law(x) + 1.2) * _scatter(rng, 70, 0.03)}


def warm_up(rng) -> dict:
    """The instrument reads low until it has warmed up, during the first of three rising sweeps."""
    x = np.tile(np.geomspace(1.0, 100.0, 25), 3) * _scatter(rng, 75, 0.03)
    minutes = np.cumsum(rng.uniform(1.5, 2.5, 75))
    gain = 1.0 - 0.25 * np.exp(-minutes / 25.0)
    return {"x": x, "y": _law(x) * gain * _scatter(rng, 75, 0.02), "minutes": minutes}


def hysteresis(rng) -> dict:
    """The sensor reads low on rising sweeps and high on falling ones, most of all in mid-range."""
    sweeps = [np.sort(_settings(rng, 20))[::step] for step in (1, -1, 1, -1)]
    x = np.concatenate(sweeps)
    sign = np.repeat([-1, 1, -1, 1], 20)
    loop = 0.10 * np.sin(np.pi * np.log(x) / np.log(100.0))
    y = _law(x) * np.exp(sign * loop) * _scatter(rng, 80, 0.02)
    return {"x": x, "y": y, "direction": np.where(sign < 0, "up", "down")}


def carry_over(rng) -> dict:
    """Three per cent of each sample stays in the cell and is measured with the next one."""
    x = _settings(rng, 80)
    signal = _law(x)
    for i in range(1, 80):
        signal[i] = 0.97 * signal[i] + 0.03 * signal[i - 1]
    return {"x": x, "y": signal * _scatter(rng, 80, 0.03)}


def range_switch(rng) -> dict:
    """The meter changes range above a signal of 20, and its upper range reads 10 per cent high."""
    x = _settings(rng, 80)
    signal = _law(x) * _scatter(rng, 80, 0.03)
    upper = signal > 20.0
    y = signal * np.where(upper, 1.10, 1.0)
    return {"x": x, "y": y, "meter_range": np.where(upper, "high", "low")}


def unequal_operators(rng) -> dict:
    """Three unbiased operators differ tenfold in scatter, and the least steady has the top x."""
    counts = [35, 30, 15]
    x = np.concatenate(
        [_settings(rng, 35, 1.0, 20.0), _settings(rng, 30, 2.0, 30.0), _settings(rng, 15, 30.0)]
    )
    y = _law(x) * _scatter(rng, 80, np.repeat([0.02, 0.05, 0.20], counts))
    return {"x": x, "y": y, "operator": np.repeat(["A", "B", "C"], counts)}


WAYS = [
    decimal_slips,
    daily_calibration,
    detection_limit,
    coarse_display,
    unsubtracted_blank,
    warm_up,
    hysteresis,
    carry_over,
    range_switch,
    unequal_operators,
]
