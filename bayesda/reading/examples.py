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
    "pipe_flow": "Simulated wall stress in laminar, transitional and rough pipe flow.",
}


def example(name: str, *, noise: float | None = None, random_seed: int | None = 0) -> Table:
    """Load a bundled data set. `EXAMPLES` describes and credits each.

    Parameters
    ----------
    name
        ``"trees"``, ``"trinity"``, ``"cars_stopping"``, ``"poisons"``, ``"wool"``, or one of two
        that are simulated. ``"pipe_flow"`` has 240 runs of three fluids in eight pipes: laminar
        below a Reynolds number of about 2,300, and by Haaland's (1983) formula above it.
        ``"waves"`` is at 100 wavelengths λ from 1 mm to 100 m, from
        ``speed = sqrt(g λ / 2π + 2π gamma / (rho λ)) exp(noise z)``, with z standard normal.
    noise, random_seed
        For simulated data: the standard deviation of the log errors, and their seed. The default
        is 0.3 for the waves and 0.03 for the pipes.

    Examples
    --------
    >>> example("trees").numeric
    ('diameter', 'height', 'volume')
    """
    check_choice("example", name, EXAMPLES)
    if noise is not None and not (isinstance(noise, Real) and 0 <= noise < np.inf):
        raise BayesdaError(f"noise must be a number of at least 0, not {noise!r}.")
    if name == "pipe_flow":
        return _pipe_flow(0.03 if noise is None else noise, random_seed)
    if name == "waves":
        return _waves(0.3 if noise is None else noise, random_seed)
    if noise is not None:
        raise BayesdaError(f"noise applies only to simulated data; {name!r} was measured.")
    with as_file(files("bayesda.reading") / "datasets" / f"{name}.csv") as path:
        table = read(path)
    if name == "poisons":  # the poisons are numbered, but are categories
        columns = {**table.columns, "poison": table.labels("poison").astype(object)}
        return replace(table, columns=columns, units={"time": table.units["time"]}, notes=())
    return table


def _waves(noise: float, random_seed: int | None) -> Table:
    g, rho, gamma = 9.8, 1025.0, 0.074
    wavelength = np.logspace(-3, 2, 100)
    speed = np.sqrt(g * wavelength / (2 * np.pi) + 2 * np.pi * gamma / (rho * wavelength))
    speed *= np.random.default_rng(random_seed).lognormal(0, noise, len(speed))
    return read(
        {"wavelength [m]": wavelength, "speed [m/s]": speed},
        constants={"g": f"{g} m/s^2", "rho": f"{rho} kg/m^3", "gamma": f"{gamma} kg/s^2"},
    )


def _pipe_flow(noise: float, random_seed: int | None) -> Table:
    # Each fluid's density, viscosity and range of speeds, and each pipe's bore and roughness.
    fluids = {"oil": (870, 0.05, 0.2, 5), "air": (1.2, 1.8e-5, 1, 40), "water": (998, 1e-3, 0.1, 8)}
    pipes = [(bore, bore * share) for bore in (0.015, 0.08) for share in (1e-4, 1e-3, 4e-3, 0.02)]
    runs = [
        (fluid, bore, roughness, float(f"{speed:.3g}"), rho, mu)
        for fluid, (rho, mu, slowest, fastest) in fluids.items()
        for bore, roughness in pipes
        for speed in np.geomspace(slowest, fastest, 10)
    ]
    fluid, bore, roughness, speed, rho, mu = map(np.array, zip(*runs, strict=True))
    reynolds = rho * speed * bore / mu
    haaland = (1.8 * np.log10((roughness / bore / 3.7) ** 1.11 + 6.9 / reynolds)) ** -2
    turbulent = 1 / (1 + (2300 / reynolds) ** 12)
    stress = (64 / reynolds * (1 - turbulent) + haaland * turbulent) / 8 * rho * speed**2
    stress *= np.random.default_rng(random_seed).lognormal(0, noise, len(runs))
    columns = {"fluid": fluid, "D [m]": bore, "roughness [m]": roughness, "U [m/s]": speed}
    table = read(columns | {"rho [kg/m^3]": rho, "mu [Pa s]": mu, "tau [Pa]": stress})
    return replace(table, notes=(*table.notes, "These data are simulated."))
