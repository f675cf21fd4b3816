"""The default learner. `docs/learner.md` explains it; `policy.py` is the place to start."""

from hmpd.policy.cmac.policy import Cmac

__all__ = ["Cmac"]
