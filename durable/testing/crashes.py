"""Which attempts lose their report, as if their worker had been killed."""

from collections import Counter

from durable.errors import InvalidInput, did_you_mean
from durable.machine.records import Phase
from durable.steps.context import Context
from durable.steps.quotas import check_count


class Crashes:
    """With `twice`, every call of the user's code is lost once. Others are asked for."""

    def __init__(self, *, twice: bool) -> None:
        self._twice = twice
        self._asked: Counter[tuple[str, Phase]] = Counter()
        self._repeating: set[str] = set()
        self._seen: set[str] = set()

    def ask(self, node: str, phase: str, times: int) -> None:
        """Lose the next `times` calls of a node's phase."""
        if phase not in list(Phase):
            raise InvalidInput(f"phase is one of {', '.join(Phase)}; not {phase!r}.")
        self._asked[node, Phase(phase)] += check_count(times, "times")

    def strikes(self, ctx: Context, *, is_users: bool) -> bool:
        """Say whether the call that has just ended is to be lost."""
        place, key = (ctx.node, Phase(ctx._label.partition(":")[0])), ctx.idempotency_key
        self._seen.add(ctx.node)
        if self._asked[place]:
            self._asked[place] -= 1
        elif not (self._twice and is_users) or key in self._repeating:
            self._repeating.discard(key)
            return False
        self._repeating.add(key)
        return True

    def check_all_struck(self) -> None:
        """A test whose crash never came has not shown what it set out to."""
        for node, phase in +self._asked:
            what = "handler" if phase is Phase.RUN else f"{phase} phase"
            why = (
                f"its {what} ran too few times after that"
                if node in self._seen
                else "no handler of that node ran"
            )
            hint = "" if node in self._seen else did_you_mean(str(node), self._seen)
            raise AssertionError(f'crash_after("{node}") never happened: {why}.{hint}')
