"""Has an outside referee score `hmpd replay -`, in its own simulation and against its own targets.

The referee is not part of hmpd. Exits with 1 if a target is missed.
"""

import argparse
import shlex
import subprocess
import sys


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks referee", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all of the referee's")
    parser.add_argument("--referee", metavar="PATH", help="without it, nothing is run")
    parser.add_argument("--seeds", default="51,52,53,54,55", help="none was used for tuning")
    args = parser.parse_args()
    if not args.referee:
        print("Skipped for want of --referee.")
        return 0
    player = shlex.join([sys.executable, "-m", "hmpd", "replay", "-"])
    options = "--seed", args.seeds, "--command", player
    return subprocess.call([sys.executable, args.referee, *options, *args.cases])


if __name__ == "__main__":
    sys.exit(main())
