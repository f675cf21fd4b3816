"""The package's life, from the first installation to a purge."""

import os
import pwd
from pathlib import Path

from guest import (
    ALL,
    CONF_D,
    LITTLE,
    attempt,
    install,
    listed,
    reaches,
    sh,
    status,
    unit,
    until,
)

CONFIG = Path("/etc/hmpd/hmpd.toml")
MODEL = Path("/var/lib/hmpd/cmac.npz")


def test_it_comes_disabled_and_byte_compiled():
    assert attempt("systemctl is-enabled hmpd").stdout == "disabled\n"
    sources = Path("/usr/lib/python3/dist-packages/hmpd").rglob("*.py")
    assert all(any(path.parent.glob(f"__pycache__/{path.stem}.*.pyc")) for path in sources)
    assert sh("dpkg --verify hmpd") == ""


def test_the_model_survives_a_restart(busy):
    pid = busy()
    until(lambda: listed(pid))
    sh("systemctl restart hmpd")
    assert status()["model"] == {"warm": True, "problem": None}
    assert MODEL.owner() == "hmpd"


def test_an_upgrade_restarts_the_service_and_keeps_an_edited_configuration(pinned):
    CONFIG.write_text(edited := f"{CONFIG.read_text()}# Edited.\n")
    daemon = unit("MainPID")
    install("later.deb")
    assert CONFIG.read_text() == edited
    assert status()["pid"] == int(unit("MainPID")) != int(daemon)
    reaches(pinned, LITTLE)


def test_removal_releases_threads_and_a_reinstall_has_the_model(pinned):
    sh("systemctl enable hmpd; dpkg --remove hmpd")
    assert os.sched_getaffinity(pinned) == ALL
    assert not Path("/usr/lib/python3/dist-packages/hmpd").exists()
    saved = MODEL.read_bytes()
    install("current.deb")
    assert status()["model"]["warm"]
    assert MODEL.read_bytes() == saved


def test_a_purge_leaves_nothing(pinned):
    for path in CONF_D.iterdir():  # the administrator's own files would stay
        path.unlink()
    sh("systemctl enable hmpd; dpkg --purge hmpd")
    assert os.sched_getaffinity(pinned) == ALL
    assert sh("find /etc /run /usr /var -xdev -name '*hmpd*' ! -path '/run/systemd/units/*'") == ""
    assert "hmpd" not in [user.pw_name for user in pwd.getpwall()]
    assert attempt("getent group hmpd").stdout == ""
    assert unit("LoadState") == "not-found"
