import logging

from hmpd.service import log
from hmpd.service.log import MAX_LINES, PERIOD_S, RateLimit


def test_lines_are_rationed_in_each_period_and_the_cut_is_announced(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    limit = RateLimit("moves")
    for now in 1.0, 1.0 + PERIOD_S:
        with monkeypatch.context() as patch:
            patch.setattr(log.time, "monotonic", lambda now=now: now)
            assert sum(limit.allows() for _ in range(1000)) == MAX_LINES
    assert caplog.text.count("no more moves are logged") == 2
