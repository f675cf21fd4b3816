"""All that passes from learning to placing."""

from dataclasses import dataclass

from hmpd.policy.cmac.threads import Bools, Floats


@dataclass(frozen=True)
class Estimates:
    """Rows are those of `Threads`, and columns are classes, fastest first."""

    speed: Floats  # by thread and class, as a share of its best, with every class at its top clock
    stddev: Floats  # of the log of each; 0 where a move would teach nothing
    phase_s: Floats  # how long the thread has behaved as it does now
    rate: Floats  # its work a second in the last interval, in a unit of its own; NaN if unknown
    noise: Floats  # of the log of that
    measured: Bools  # if not, its speeds are its program's, or else the capacity ratios
    reported: Bools  # its speeds rest on its own word
    known: Bools  # its program has been busy before
    warming: Bools  # it has not yet recovered from its last move
    coupling: Floats  # log odds that its process's threads wait for each other; 0 for no evidence
    clock: Floats  # by class, as a share of its top
    sibling_cost: float  # log speed lost to a busy SMT sibling
    move_s: float  # running time lost to a change of class
