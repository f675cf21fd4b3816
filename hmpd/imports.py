"""Imports a part of hmpd that brings numpy with it."""

import os
from importlib import import_module
from types import ModuleType


def import_without_blas_threads(name: str) -> ModuleType:
    """numpy would start a BLAS thread for each CPU, which small arrays cannot use. That is turned
    off for the import alone: programs that hmpd starts must not see it."""
    ours = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return import_module(name)
    finally:
        if ours:
            del os.environ["OPENBLAS_NUM_THREADS"]
