"""The benchmarks by name. Each is imported only in the process that runs it."""

from importlib import import_module
from typing import Any

from benchmarks.speed.measure import Run

BENCHMARKS = {
    "dask-ml": "in_memory.against_dask_ml",
    "glum": "in_memory.against_glum",
    "classes": "in_memory.many_classes",
    "wide-detector": "in_memory.wide_detector",
    "robust": "in_memory.against_robust",
    "r": "in_memory.against_r",
    "files": "from_files.fits",
    "search": "from_files.search",
    "delta": "listings.delta",
    "small-files": "listings.small_files",
    "passes": "passes.passes",
    "rounds": "rounds.against_published",
    "rounds-growth": "rounds.growth",
    "bands": "rounds.against_default",
    "shapes": "in_memory.shapes",
    "small-chunks": "on_cluster.small_chunks",
    "second-worker": "on_cluster.second_worker",
    "driver": "on_cluster.driver",
    "large": "on_cluster.large",
    "gate": "on_cluster.gate",
    "growth": "on_cluster.growth",
    "published": "on_cluster.published",
    "formula": "formulas.formula",
    "start-up": "start_up.start_up",
}


def run_one(name: str, run: Run) -> list[dict[str, Any]]:
    import dask
    from threadpoolctl import threadpool_limits

    module, function = BENCHMARKS[name].split(".")
    benchmark = getattr(import_module(f"benchmarks.speed.{module}"), function)
    with dask.config.set(num_workers=2), threadpool_limits(2):
        benchmark(run)
    return run.records
