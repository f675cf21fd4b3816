import subprocess
import sys

CHATTER = """
from logging import getLogger
from hmpd.cli.options import log_to_stderr
log_to_stderr()
for name in ("hmpd.service", "hmpd_sim.report", "matplotlib"):
    getLogger(name).info(name)
getLogger("matplotlib").warning("a warning")
"""


def test_a_librarys_chatter_does_not_pass_for_hmpds():
    done = subprocess.run([sys.executable, "-c", CHATTER], capture_output=True, check=True)
    assert done.stderr == b"hmpd: hmpd.service\nhmpd: hmpd_sim.report\nhmpd: a warning\n"
