"""One walk of a scenario: its clock, its subjects, and what it has had to assume."""

import heapq
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import TypeAlias

from durable import payloads
from durable.dry_runs.assumptions import Cues, Script
from durable.dry_runs.demands import no_database
from durable.dry_runs.library import Sheet
from durable.dry_runs.limiting import Budget
from durable.dry_runs.origins import Place
from durable.dry_runs.results import Assumption, Fault
from durable.dry_runs.samples import pinned
from durable.dry_runs.scenario import Scenario
from durable.errors import InvalidInput
from durable.graph.failures import EvaluationError
from durable.graph.scope import Scope
from durable.machine.records import Subject
from durable.payloads import Json
from durable.runtime import starting
from durable.runtime.facts import FactSource
from durable.steps.results import Fail, Retry
from durable.steps.subjects import Record

Job: TypeAlias = Callable[[], Awaitable[None]]


class Trial:
    """One walk. An exploration varies it by `choices` of outcomes and `pins` of values."""

    def __init__(
        self,
        scenario: Scenario,
        budget: Budget,
        choices: Cues,
        pins: Mapping[Place, Json],
        most_visits: int | None = None,
    ) -> None:
        self.scenario = scenario
        self.library = scenario.library
        self.budget = budget
        self.most_visits = most_visits
        self.script = Script({**choices, **scenario.cues}, scenario.cues.keys())
        self.now = scenario.start
        self.owner = scenario.owner
        self.by = scenario.by
        self.numbers = count(1)
        self.assumed: dict[tuple[str, str], Assumption] = {}
        self.faults: dict[tuple[str, str], Fault] = {}
        self.pins: dict[str, dict[Place, Json]] = defaultdict(dict)
        for place, value in pins.items():
            self.pins[place.holder][place] = value
        self._agenda: list[tuple[datetime, int, Job]] = []
        self._order = count()
        self._records: dict[Subject | None, dict[str, Json]] = {}
        self._real: dict[Subject | None, set[str]] = {}
        """The fields that were given or written. The key None is the owner's."""
        if self.owner and "id" not in scenario.owner_fields:  # An exploration may vary it.
            self.owner = str(self.record(None).get("id") or self.owner)

    # Time.

    def schedule(self, at: datetime, job: Job) -> None:
        """Run a job at a virtual time, after those that were scheduled for it before."""
        heapq.heappush(self._agenda, (max(at, self.now), next(self._order), job))

    async def run_next(self) -> bool:
        """Move the clock to the next job and run it. False if there is none."""
        if not self._agenda:
            return False
        self.budget.spend()
        self.now, _, job = heapq.heappop(self._agenda)
        await job()
        return True

    # Samples.

    def assume(self, name: str, value: Json, *, made_up: bool) -> None:
        """Note a value that a live run would have got from the world."""
        key = name, payloads.encode(value)
        self.assumed.setdefault(key, Assumption(name, value, made_up))

    def pinned(self, value: Json, holder: str) -> Json:
        """Return a sample as this walk varies it."""
        return pinned(value, holder, self.pins[holder]) if holder in self.pins else value

    def record(self, subject: Subject | None) -> dict[str, Json]:
        """Return the fields of a subject, or with None the owner's, as they stand."""
        if subject not in self._records:
            scenario, holder = self.scenario, "subject" if subject else "owner"
            given = scenario.subject_fields if subject else scenario.owner_fields
            given = given if subject in (None, scenario.subject) else {}
            id = {"id": subject.id if subject else self.owner}
            fields = self.pinned(
                scenario.sample_record(subject and subject.type) | id | given, holder
            )
            self._records[subject] = fields = fields if isinstance(fields, dict) else {}
            self._real[subject] = {key for key, value in given.items() if fields.get(key) == value}
        return self._records[subject]

    def is_real(self, subject: Subject | None, field: str) -> bool:
        """Say whether a field was given or written, and not made up."""
        self.record(subject)
        return field in self._real[subject]

    def write(self, subject: Subject, field: str, value: Json) -> None:
        """Change a subject for the rest of the walk."""
        self._records[subject] = self.record(subject) | {field: value}
        self._real[subject].add(field)

    def facts(self, sheet: Sheet, subject: Subject | None, now: datetime) -> FactSource:
        """Return a view of the world that has its records already, so that no loader is called."""
        own, owners = Record(self.record(subject)), Record(self.record(None))
        registry = self.library.app.registry
        return _Facts(
            registry, sheet.program, no_database, now, self.owner, subject, own, owners, self
        )

    # Starting.

    async def admit(self, sheet: Sheet, input: Json, subject: Subject | None) -> Json:
        """Return the trigger's data, or raise `InvalidInput` if a start would be refused."""
        sheet.check_input(input)
        if sheet.program.branch:
            return {}
        version = sheet.version
        starting.check_start(version, subject, self.by)
        data = starting.by_hand(version, input, self.now)
        source, condition = self.facts(sheet, subject, self.now), version.trigger.condition
        try:
            if condition and not await starting.meets(condition, source, input, data):
                raise InvalidInput("It does not meet the trigger's condition.")
            await starting.slot_for(version, source, input, data)
        except (EvaluationError, Fail, Retry) as error:
            raise InvalidInput(error.message) from None
        return data


@dataclass(slots=True)
class _Facts(FactSource):
    """Notes each made-up field that is read."""

    trial: Trial | None = None

    async def read(self, fact: str, scope: Scope) -> Json:
        value = await FactSource.read(self, fact, scope)
        root, _, field = fact.partition(".")
        if self.trial and root in ("subject", "owner"):
            whose = self.subject if root == "subject" else None
            for name, each in ({field: value} if field else value or {}).items():
                if not self.trial.is_real(whose, name):
                    self.trial.assume(f"{root}.{name}", each, made_up=True)
        return value
