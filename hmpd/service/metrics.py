"""The Prometheus page. No label holds a thread's or a program's name, so the series are few."""

import time
from collections import Counter
from collections.abc import Mapping

from hmpd.model import Mode, Reason
from hmpd.service.api.server import Reply
from hmpd.service.status.history import History
from hmpd.service.status.view import View


def answer_scrape(request: bytes, view: View, history: History) -> Reply:
    method, path, *_ = *request.partition(b"\r\n")[0].split(), b"", b""
    if method not in (b"GET", b"HEAD"):
        status, body = "405 Method Not Allowed", "Use GET.\n"
    elif path.partition(b"?")[0] != b"/metrics":
        status, body = "404 Not Found", "The metrics are at /metrics.\n"
    else:
        status, body = "200 OK", page(view, history)
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body.encode())}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
    return Reply((head if method == b"HEAD" else head + body).encode())


def page(view: View, history: History) -> str:
    state, decision = view.summary(), history.decision
    classes = {core["name"]: core for core in state["classes"]}
    reasons = Counter(decision.reasons.get(thread.tid) for thread in view.listed())
    held = decision.masks.values()
    build = f'version="{state["version"]}"'
    loads = {name: core["load"] for name, core in classes.items()}
    busy = {name: core["busy_threads"] for name, core in classes.items()}
    pinned = {n: sum(cpus.issubset(c["cpus"]) for cpus in held) for n, c in classes.items()}
    families: dict[str, tuple[str, Mapping[str, float] | float]] = {
        "build_info": ("The running version.", {build: 1}),
        "mode": ("Who places threads.", _by("mode", {m: m is decision.mode for m in Mode})),
        "dry_run": ("Whether decisions are dropped.", state["dry_run"]),
        "intervals_total": ("Intervals decided.", state["intervals"]),
        "interval_seconds": ("The length of the next interval.", state["interval_s"]),
        "moves_total": ("Masks set.", _by("class", {n: history.moves_to[n] for n in classes})),
        "class_load_ratio": ("The busy share of a class's CPUs.", _by("class", loads)),
        "busy_threads": ("Busy threads, by where they ran.", _by("class", busy)),
        "pinned_threads": ("Threads held on a class.", _by("class", pinned)),
        "set_aside_threads": (
            "Busy threads that are not the policy's to place.",
            _by("reason", {reason: reasons[reason] for reason in Reason}),
        ),
        "counters_available": ("Whether hardware counters work.", state["counters"]["available"]),
        "model_warm": ("Whether the model was learned before this start.", state["model"]["warm"]),
        "model_save_ok": ("Whether the last save worked.", not state["model"]["problem"]),
        "reload_ok": ("Whether the last reload worked.", not state["reload_problem"]),
        "audit_trials": ("Comparisons with the kernel.", state["audit"]["trials"]),
        "audit_gain_ratio": (
            "The gain over the kernel, with its confidence interval.",
            _by("bound", state["audit"]["gain"] or {}),
        ),
        "cpu_seconds_total": ("The daemon's own CPU time.", time.process_time()),
        "resident_memory_bytes": ("The daemon's own memory.", state["cost"]["rss_bytes"]),
    }
    return "".join(_family(f"hmpd_{name}", *family) for name, family in families.items())


def _by(label: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f'{label}="{key}"': value for key, value in values.items()}


def _family(name: str, meaning: str, values: Mapping[str, float] | float) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    series = (
        {f"{name}{{{labels}}}": value for labels, value in values.items()}
        if isinstance(values, Mapping)
        else {name: values}
    )
    lines = "".join(f"{key} {float(value):.12g}\n" for key, value in series.items())
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{lines}"
