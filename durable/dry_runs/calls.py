"""`dry_run` and `explore`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

from durable.dry_runs import limiting
from durable.dry_runs.exploring import Explorer
from durable.dry_runs.library import Library, Lookup, Source
from durable.dry_runs.limiting import Budget
from durable.dry_runs.results import DryRun, Exploration
from durable.dry_runs.scenario import Given, Scenario
from durable.dry_runs.trial import Trial
from durable.dry_runs.walks import walk
from durable.errors import InvalidInput
from durable.graph.reading import GraphLike, file_of
from durable.graph.templates import read_template
from durable.graph.wording import show
from durable.steps.app import App
from durable.steps.results import DurationLike

# Well above an instance's own default limit, so that a graph which would reach that shows it.
_STEPS, _STEPS_TO_EXPLORE = 50_000, 250_000
_ITEMS, _ITEMS_TO_EXPLORE = 20, 3


def dry_run(
    graph: GraphLike,
    input: object = None,
    *,
    app: App | None = None,
    subject_type: str | None = None,
    definitions: Mapping[str, GraphLike] | None = None,
    timeout: DurationLike = limiting.SECONDS,
    **given: Unpack[Given],
) -> DryRun:
    """Walk a graph or a template on a virtual clock, with no database and no effects.

    - `assume` maps nodes to an outcome, an `Assume`, or a list with one for each visit. A node of
      a child is named like "each.charge", "each.3.charge" or "both.left.charge", and a node's
      compensation "charge:compensate".
    - `subject_fields`, `owner_fields`, `by` and `at`, the start time, are the other samples.
    - `definitions` has the graphs that it starts, by key. One that is left out is not walked.
    - `max_items` is how many of a map's items are walked: 20 by default.

    What is not given is simulated or made up, and listed in the result's `assumed`. With no `app`,
    whatever the graph needs of one is taken to exist. Raises `InvalidGraph`, or `InvalidInput` if
    a start would be refused.
    """
    return _request(graph, input, app, subject_type, definitions, timeout, given).dry_run()


def explore(
    graph: GraphLike,
    input: object = None,
    *,
    app: App | None = None,
    subject_type: str | None = None,
    definitions: Mapping[str, GraphLike] | None = None,
    timeout: DurationLike = limiting.SECONDS,
    **given: Unpack[Given],
) -> Exploration:
    """Make dry runs with other outcomes and samples, until every edge that can be is taken.

    It takes what `dry_run` takes. The first path is that dry run, and a node in `assume` is not
    varied. The result lists the faults that were found and the edges that were not reached.
    """
    return _request(graph, input, app, subject_type, definitions, timeout, given).explore()


@dataclass(frozen=True, slots=True)
class Request:
    """A call's arguments. All the work on them, validation too, is done within its `timeout`."""

    source: Source
    input: object
    app: App | None
    lookup: Lookup
    timeout: DurationLike
    given: Given
    owner: str | None = None

    def dry_run(self) -> DryRun:
        """Walk it once."""
        budget = Budget(self.timeout, _STEPS)

        async def run() -> DryRun:
            return (await walk(Trial(await self._scenario(_ITEMS), budget, {}, {}))).report()

        return limiting.within(budget.seconds, run)

    def explore(self) -> Exploration:
        """Walk it every way."""
        budget = Budget(self.timeout, _STEPS_TO_EXPLORE)

        async def run() -> Exploration:
            return await Explorer(await self._scenario(_ITEMS_TO_EXPLORE), budget).explore()

        return limiting.within(budget.seconds, run)

    async def _scenario(self, items: int) -> Scenario:
        about = self.given.get("subject_fields") is not None
        library = Library(self.source, self.app, self.lookup, about=about)
        scenario = Scenario(library, self.input, self.given, self.owner, items)
        await scenario.demands.gather()
        return scenario


def _request(
    graph: GraphLike,
    input: object,
    app: App | None,
    subject_type: str | None,
    definitions: Mapping[str, GraphLike] | None,
    timeout: DurationLike,
    given: Given,
) -> Request:
    if not isinstance(definitions, Mapping | None):
        raise InvalidInput(f"definitions maps keys to graphs, not {show(definitions)}.")
    sources = {key: _source(child, None) for key, child in (definitions or {}).items()}
    return Request(_source(graph, subject_type), input, app, sources.get, timeout, given)


def _source(graph: GraphLike, subject_type: str | None) -> Source:
    template = read_template(graph)
    bare = template.heading is None and subject_type is None
    subject_type = subject_type or (template.heading.subject_type if template.heading else None)
    return Source(template.graph, subject_type, bare, file_of(graph))
