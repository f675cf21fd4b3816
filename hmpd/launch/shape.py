"""How a shape reaches a command: through its mask, its environment and `{threads}`."""

from collections.abc import Mapping, Sequence

from hmpd.files.shapes import Shape
from hmpd.model import CpuSet

PLACEHOLDER = "{threads}"
OPENMP = "OMP_NUM_THREADS"
# These runtimes read OpenMP's variable too, but prefer their own.
OVERRIDE_OPENMP = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# Left out: those that turn threading on (zstd, cmake), and the JVM's, which prints a line.
VARIABLES = (
    "HMPD_THREADS",
    OPENMP,
    *OVERRIDE_OPENMP,
    "NUMBA_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "LLAMA_ARG_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "TOKIO_WORKER_THREADS",
    "CARGO_BUILD_JOBS",
    "GOMAXPROCS",
)


def variables_for(shape: Shape, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to the user's environment, without overruling anything in it."""
    if not shape.threads:
        return {}
    taken = {*environment, *(OVERRIDE_OPENMP if OPENMP in environment else ())}
    return {name: str(shape.threads) for name in VARIABLES if name not in taken}


def words_for(shape: Shape, words: Sequence[str], allowed: CpuSet) -> list[str]:
    threads = shape.threads or len(shape.cpus or allowed)
    return [word.replace(PLACEHOLDER, str(threads)) for word in words]
