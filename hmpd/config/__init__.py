"""The settings, as frozen values. `hmpd.toml` documents every key; `load` reads the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from hmpd.cpulist import parse_classes
from hmpd.errors import InputError, unknown
from hmpd.model import MAX_CLASSES, Machine, class_names
from hmpd.schema import Between

LEARN, IGNORE = "learn", "ignore"
MATCHERS = ("program", "thread", "user", "cgroup", "unit")
MAX_RULES = 1000
MAX_PATTERN = 256
NEEDS_WATTS = "learning.objective 'efficiency' needs each class's power in [power.watts]"

_CLASSES = ("big", "middle", "little", "all")  # the usual ones, which a message offers
_ANY_CLASS = {name for count in range(1, MAX_CLASSES + 1) for name in class_names(count)}


@dataclass(frozen=True)
class DaemonSettings:
    interval: Annotated[float, Between(0.01, 60)] = 1.0
    idle_interval: Annotated[float, Between(0.01, 60)] = 8.0
    cpu_budget: Annotated[float, Between(0.0001, 1)] = 0.02
    save_interval: Annotated[float, Between(1, 86400)] = 300.0
    classes: str | None = None
    dry_run: bool = False
    default_ignore: bool = True

    def __post_init__(self) -> None:
        try:
            if self.classes is not None and len(parse_classes(self.classes)) > MAX_CLASSES:
                raise ValueError(f"{self.classes!r:.80} has more than {MAX_CLASSES} classes")
        except ValueError as error:
            raise ValueError(f"classes: {error}") from None


@dataclass(frozen=True)
class LearningSettings:
    policy: str = "cmac"
    objective: Literal["throughput", "fairness", "efficiency"] = "throughput"
    seed: Annotated[int, Between(0, 2**63 - 1)] = 0
    options: Mapping[str, object] = field(default_factory=dict)  # each policy checks its own

    def __post_init__(self) -> None:
        object.__setattr__(self, "policy", self.policy.lower())


@dataclass(frozen=True)
class CounterSettings:
    source: Literal["syscall", "python-perf", "none"] = "syscall"
    max_threads: Annotated[int, Between(1, 4096)] = 128


@dataclass(frozen=True)
class PowerSettings:
    watts: Mapping[str, Annotated[float, Between(0.001, 1000)]] = field(default_factory=dict)
    base_watts: Annotated[float, Between(0, 10000)] = 0.0

    def __post_init__(self) -> None:
        for name in self.watts:
            if name not in _ANY_CLASS:
                raise ValueError(f"watts: {unknown('class', name, _CLASSES)}")


@dataclass(frozen=True)
class AuditSettings:
    share: Annotated[float, Between(0, 0.5)] = 0.02
    after: Annotated[float, Between(0, 86400)] = 600.0


@dataclass(frozen=True)
class MetricsSettings:
    enabled: bool = False
    port: Annotated[int, Between(1, 65535)] = 9857


@dataclass(frozen=True)
class Rule:
    """Matches a thread if all of its patterns do. `user` is a uid once the file is loaded."""

    program: str | None = None
    thread: str | None = None
    user: str | int | None = None
    cgroup: str | None = None
    unit: str | None = None
    place: str = LEARN
    weight: Annotated[float, Between(0.001, 1000)] = 1.0
    reason: str | None = None
    origin: str = field(default="", compare=False)  # as in "/etc/hmpd/hmpd.toml: rule[2]"

    def __post_init__(self) -> None:
        object.__setattr__(self, "place", self.place.lower())
        if self.place not in (LEARN, IGNORE, *_ANY_CLASS):
            raise ValueError(unknown("place", self.place, (LEARN, IGNORE, *_CLASSES)))
        if isinstance(self.user, str) and self.user.isdecimal() and len(self.user) < 20:
            object.__setattr__(self, "user", int(self.user))
        if isinstance(self.user, int) and not 0 <= self.user < 2**32:
            raise ValueError(f"user: {self.user!r:.80} is no uid")
        patterns = {key: text for key in MATCHERS if (text := getattr(self, key)) is not None}
        if not patterns:
            raise ValueError(f"it matches nothing; give one of {', '.join(MATCHERS)}")
        for key, pattern in patterns.items():
            if not 0 < len(str(pattern)) <= MAX_PATTERN:
                raise ValueError(f"{key} must have 1 to {MAX_PATTERN} characters: {pattern!r:.80}")


@dataclass(frozen=True)
class Settings:
    daemon: DaemonSettings = DaemonSettings()
    learning: LearningSettings = field(default_factory=LearningSettings)
    counters: CounterSettings = CounterSettings()
    power: PowerSettings = field(default_factory=PowerSettings)
    audit: AuditSettings = AuditSettings()
    metrics: MetricsSettings = MetricsSettings()
    rule: tuple[Rule, ...] = ()
    origins: Mapping[str, str] = field(default_factory=dict, compare=False)  # the files, by key

    def error(self, key: str, problem: object) -> InputError:
        """An error that names the files which set a key such as `power.watts`, if any did."""
        return InputError(f"{self.origins[key]}: {problem}" if key in self.origins else problem)

    def check_against(self, machine: Machine) -> None:
        """Raise InputError if a setting cannot apply to this machine and its samples."""
        for number, rule in enumerate(self.rule, 1):
            place = rule.origin or f"rule[{number}]"
            if rule.place not in (LEARN, IGNORE, *machine.named):
                raise InputError(f"{place}: {_absent(rule.place, machine)}")
            if isinstance(rule.user, str):  # only `load` has this machine's users to look up
                raise InputError(f"{place}: user: expected a uid here, not {rule.user!r:.80}")
        for name in self.power.watts:
            if name not in machine.named:
                raise self.error("power.watts", f"power.watts: {_absent(name, machine)}")
        missing = ", ".join(name for name in machine.named if name not in self.power.watts)
        if self.learning.objective == "efficiency" and missing:
            raise self.error("learning.objective", f"{NEEDS_WATTS}; it has none for {missing}")


def _absent(name: str, machine: Machine) -> str:
    return f"this machine has no class {name!r}, only {', '.join(map(repr, machine.named))}"
