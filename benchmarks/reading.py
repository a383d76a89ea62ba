"""Time `read` beside `pandas.read_csv`, and measure its memory.

Run ``python benchmarks/reading.py``. Times are CPU seconds. Memory is the rise of a new process's
peak resident size, on Linux.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import bayesda as bd

SIZES = (1_000, 100_000, 1_000_000)


def write(path: Path, rows: int, labelled: bool) -> None:
    """Write 13 columns of six significant digits; or with labels, and a gap in every hundred."""
    rng = np.random.default_rng(0)
    block = min(rows, 20_000)
    frame = pd.DataFrame(rng.lognormal(size=(block, 13)), columns=[f"x{n} [m]" for n in range(13)])
    if labelled:
        frame = frame.mask(rng.random(frame.shape) < 0.01).iloc[:, 2:]
        frame.insert(0, "rig", rng.choice(["north", "south", "east"], block))
        frame.insert(1, "fluid", rng.choice(["water", "oil, light"], block))
    header, _, body = frame.to_csv(index=False, float_format="%.6g").partition("\n")
    path.write_text(f"{header}\n{body * (rows // block)}")


def cpu_seconds(reader, path: Path) -> float:
    """Return the least time of three calls."""
    times = []
    for _ in range(3):
        start = time.process_time()
        reader(path)
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes() -> float:
    """Return this process's peak resident size."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def measure(path: Path, rows: int, labelled: bool) -> list:
    """Return a row of the table."""
    write(path, rows, labelled)
    ours, theirs = cpu_seconds(bd.read, path), cpu_seconds(pd.read_csv, path)
    memory = float(subprocess.check_output([sys.executable, __file__, path]))
    kind = "labels and gaps" if labelled else "numbers"
    return [f"{rows:,}", kind, path.stat().st_size / 1e6, ours, theirs, ours / theirs, memory]


if __name__ == "__main__" and sys.argv[1:]:
    bd.example("trees")
    before = peak_megabytes()
    bd.read(sys.argv[1])
    print(peak_megabytes() - before)
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Rows", "Cells", "File, MB", "read", "read_csv", "Ratio", "Memory, MB"],
            (measure(Path(folder, "data.csv"), n, kind) for n in SIZES for kind in (False, True)),
        )
