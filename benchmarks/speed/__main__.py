"""Run the speed benchmarks on two threads: ``python -m benchmarks.speed [NAME ...]``."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.speed.catalogue import BENCHMARKS, run_one
from benchmarks.speed.measure import Run, in_new_process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder for the tables, with 40 GB free")
    parser.add_argument("--output", type=Path, default=Path("output"))
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on every table's rows")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    records = []
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(dir=options.data) as folder:
            run = Run(Path(folder), options.scale, options.repeats)
            records += in_new_process(run_one, name, run)
    from benchmarks.speed.chart import draw

    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "speed.json").write_text(json.dumps(records, indent=1))
    draw(records, options.output / "speed.png")


if __name__ == "__main__":
    main()
