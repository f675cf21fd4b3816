"""The policies, found by name. None of them does I/O."""

from pkgutil import resolve_name

from hmpd.config import Settings
from hmpd.errors import HmpdError, InputError, unknown, with_traceback
from hmpd.model import Machine
from hmpd.ports import Policy

ENTRY_POINT_GROUP = "hmpd.policies"
BUILT_IN = {
    "cmac": "hmpd.policy.cmac:Cmac",
    "quartile": "hmpd.policy.published.quartile:Quartile",
    "tiles": "hmpd.policy.published.tiles:Tiles",
    "neural": "hmpd.policy.published.neural:Neural",
    "sampling": "hmpd.policy.published.sampling:Sampling",
    "kernel": "hmpd.ports:Policy",
}
STATIC = ("static", "static-best", "static-average", "static-worst")
BASELINES = ("oracle", *STATIC)  # these read the simulator's hidden state


def find_policy(name: str) -> type[Policy]:
    """A built-in policy, or one that another package offers by entry point."""
    if name in BASELINES:
        raise InputError(f"the policy {name!r} needs hidden state, which only `hmpd sim` has")
    targets = BUILT_IN if name in BUILT_IN else _plug_ins() | BUILT_IN
    if name not in targets:
        raise InputError(unknown("policy", name, targets))
    try:
        found = resolve_name(targets[name])
    except Exception as error:  # importing runs another package's code
        raise with_traceback(f"cannot load the policy {name!r}", error) from error
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise HmpdError(f"the policy {name!r} ({targets[name]}) is not a hmpd.ports.Policy")
    return found


def make_policy(machine: Machine, settings: Settings) -> Policy:
    """The configured policy, knowing nothing yet."""
    name = settings.learning.policy
    try:
        kind = find_policy(name)
    except InputError as error:
        raise settings.error("learning.policy", error) from None
    try:
        return kind(machine, settings)
    except InputError as error:
        raise settings.error("learning.options", error) from None
    except Exception as error:  # a policy may be anyone's code, and a reload must survive it
        raise with_traceback(f"the policy {name!r} failed to start", error) from error


def _plug_ins() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, and the default path does without it

    return {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
