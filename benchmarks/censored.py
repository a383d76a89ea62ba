"""Coverage of a fatigue curve's exponent when 30% of the specimens run out, under default settings.

Usage: python benchmarks/censored.py [--simulations N]

The life is 1e6 (stress / 300 MPa)^-5 cycles, with a scatter of 0.5 in its logarithm, on 40
specimens. The rivals take the run-outs for failures, or leave them out.
"""

import argparse

import numpy as np
import pandas as pd
from common import print_table, quiet

import bayesda as bd

EXPONENT, STOP = -5.0, 2.1e6


def specimens(rng: np.random.Generator) -> pd.DataFrame:
    """Return one fatigue test."""
    stress = np.exp(rng.uniform(np.log(200), np.log(480), 40)) / 300
    life = 1e6 * stress**EXPONENT * rng.lognormal(0, 0.5, 40)
    return pd.DataFrame({"stress": stress, "life": np.minimum(life, STOP), "runout": life > STOP})


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=2000)
    found = []
    for seed in range(parser.parse_args().simulations):
        data = specimens(np.random.default_rng(seed))
        ways = {
            "as limits": (bd.PowerLaw("life", censored="runout"), data),
            "as failures": (bd.PowerLaw("life", ["stress"], noise="normal"), data),
            "left out": (bd.PowerLaw("life", ["stress"], noise="normal"), data[~data["runout"]]),
        }
        for way, (model, rows) in list(ways.items())[: 3 if seed < 50 else 1]:
            draws = bd.fit(model, rows, random_seed=seed).variables["exponent"]
            low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
            found.append((way, data["runout"].mean(), middle, low < EXPONENT < high))
    frame = pd.DataFrame(found, columns=["run-outs", "their share", "exponent", "coverage"])
    by_way = frame.groupby("run-outs", sort=False)
    means = by_way.mean().assign(simulations=by_way.size()).reset_index()
    print_table(means.columns, means.itertuples(index=False))


if __name__ == "__main__":
    quiet()
    main()
