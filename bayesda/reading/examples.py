"""Data sets that come with the package."""

from dataclasses import replace
from importlib.resources import as_file, files
from numbers import Real

import numpy as np

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.reading.read import read

#: What each data set is, and whom to credit.
EXAMPLES = {
    "trees": "Timber volume of 31 black cherry trees. Meyer (1953); Ryan, Joiner and Ryan (1976).",
    "trinity": "Radius of the Trinity fireball. G. I. Taylor (1950), Part II, Table 1.",
    "cars_stopping": "Stopping distances of 50 cars. Ezekiel (1930).",
    "poisons": "Survival times under three poisons and four treatments. Box and Cox (1964).",
    "wool": "Cycles to failure of worsted yarn. Box and Cox (1964).",
    "waves": "Simulated speeds of gravity-capillary waves on deep water. Shen and Lin (2018).",
}


def example(name: str, *, noise: float | None = None, random_seed: int | None = 0) -> Table:
    """Load a bundled data set. `EXAMPLES` describes and credits each.

    Parameters
    ----------
    name
        ``"trees"``, ``"trinity"``, ``"cars_stopping"``, ``"poisons"``, ``"wool"`` or ``"waves"``.
        The last is simulated, at 100 wavelengths λ from 1 mm to 100 m, from
        ``speed = sqrt(g λ / 2π + 2π gamma / (rho λ)) exp(noise z)``, with z standard normal.
    noise, random_seed
        For ``"waves"``: the standard deviation of the log errors (0.3 by default), and their seed.

    Examples
    --------
    >>> example("trees").numeric
    ('diameter', 'height', 'volume')
    """
    check_choice("example", name, EXAMPLES)
    if name == "waves":
        return _waves(0.3 if noise is None else noise, random_seed)
    if noise is not None:
        raise BayesdaError(f"noise applies only to the simulated 'waves'; {name!r} was measured.")
    with as_file(files("bayesda.reading") / "datasets" / f"{name}.csv") as path:
        table = read(path)
    if name == "poisons":  # the poisons are numbered, but are categories
        columns = {**table.columns, "poison": table.labels("poison").astype(object)}
        return replace(table, columns=columns, units={"time": table.units["time"]}, notes=())
    return table


def _waves(noise: float, random_seed: int | None) -> Table:
    if not isinstance(noise, Real) or not 0 <= noise < np.inf:
        raise BayesdaError(f"noise must be a number of at least 0, not {noise!r}.")
    g, rho, gamma = 9.8, 1025.0, 0.074
    wavelength = np.logspace(-3, 2, 100)
    speed = np.sqrt(g * wavelength / (2 * np.pi) + 2 * np.pi * gamma / (rho * wavelength))
    speed *= np.random.default_rng(random_seed).lognormal(0, noise, len(speed))
    return read(
        {"wavelength [m]": wavelength, "speed [m/s]": speed},
        constants={"g": f"{g} m/s^2", "rho": f"{rho} kg/m^3", "gamma": f"{gamma} kg/s^2"},
    )
