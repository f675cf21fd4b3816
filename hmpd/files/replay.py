"""Runs the control loop on a stream, with the model that each header calls for."""

import logging
from collections.abc import Callable, Iterable, Iterator

from hmpd.core.loop import Loop
from hmpd.errors import HmpdError, InputError
from hmpd.files.model_file import ForeignModel, UnusableModel
from hmpd.files.store import ModelStore
from hmpd.files.stream import Header
from hmpd.files.succession import model_key, next_policy
from hmpd.model import Decision, Sample
from hmpd.ports import Policy
from hmpd.text import printable

MAX_MODELS = 64  # kinds of machine and of policy in one stream

log = logging.getLogger(__name__)


class Replay:
    """Changes no file until `save`, so that a bad line costs no model."""

    loop: Loop

    def __init__(
        self, make: Callable[[Header], Policy], store: ModelStore | None, resume: bool = False
    ) -> None:
        """With `resume`, the store's model goes on learning, even if a recording has its own."""
        self._make, self._resume = make, resume
        self._drafts = _Drafts(store)
        self._policy: Policy | None = None

    def play(self, stream: Iterable[Header | Sample]) -> Iterator[Decision]:
        for item in stream:
            if isinstance(item, Header):
                self._install(item)
            else:
                yield self.loop.step(item)
                if self.loop.fault:
                    raise HmpdError(f"the policy failed at {item.time_s:g} s; no model was saved")

    def save(self) -> None:
        self._drafts.commit()

    def _install(self, header: Header) -> None:
        policy = self._make(header)
        if not self._resume and _start_as_recorded(header, policy):
            self._drafts.unrelated.add(model_key(policy))
        else:
            next_policy(self._policy, policy, self._drafts)
        self._drafts.save(policy)
        if len(self._drafts.policies) > MAX_MODELS:
            raise InputError(f"{header.place}: more than {MAX_MODELS} kinds of machine or policy")
        if self._policy is None:
            self.loop = Loop(policy)
        else:
            self.loop.install(policy)
        self._policy = policy


def _start_as_recorded(header: Header, policy: Policy) -> bool:
    """Give the policy the start that the header names, if that was for this policy."""
    if header.model is None:
        recorded = header.settings.learning.policy if header.settings else None
        return header.recorded and recorded == policy.settings.learning.policy
    try:
        header.model.restore(policy)
    except ForeignModel as problem:
        log.warning("%s", printable(f"{header.place}: its model {problem}; going on without it"))
        return False
    except UnusableModel as problem:
        raise InputError(f"{header.place}: model: it {problem}") from None
    return True


class _Drafts:
    """Stands in for the store, and keeps the last policy of each kind in memory."""

    def __init__(self, store: ModelStore | None) -> None:
        self._store = store
        self.policies: dict[object, Policy] = {}
        self.unrelated: set[object] = set()  # those that do not descend from the store's model

    def load(self, policy: Policy) -> bool:
        if earlier := self.policies.get(model_key(policy)):
            return next_policy(earlier, policy, None)
        return self._store is not None and self._store.peek(policy)

    def save(self, policy: Policy) -> None:
        key = model_key(policy)
        self.policies.pop(key, None)  # the last in use is the last to be committed
        self.policies[key] = policy

    def superseded(self, policy: Policy) -> bool:
        return False

    def commit(self) -> None:
        if (store := self._store) is None:
            return
        for key, policy in self.policies.items():
            # Loading into a spare sets aside, with a message, whatever `peek` passed over.
            spare = type(policy)(policy.machine, policy.settings)
            if not store.superseded(policy) and store.load(spare) and key in self.unrelated:
                kept = store.replace(policy)
                log.warning("the recording had its own start; the earlier model is now %s", kept)
            else:
                store.save(policy)
