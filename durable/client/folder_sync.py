"""Publishing a folder of graphs and templates."""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal

from durable.client.publishing import Publisher, Startable, Version, check_heading
from durable.errors import DefinitionConflict, Finding, InvalidGraph, InvalidInput
from durable.graph.flags import children_in, flags_in, unresolved
from durable.graph.reading import Imported
from durable.graph.templates import Heading, Template, read_template
from durable.graph.wording import listed, show
from durable.store import definitions

_HOW_TO_KEEP = 'empty the file\'s "review" to keep it'


@dataclass(frozen=True, slots=True)
class SyncedFile:
    """What became of one file. One that was refused has `findings`, and any other a `version`."""

    file: Path
    outcome: Literal["published", "unchanged", "refused"]
    version: Version | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Candidate:
    file: Path
    heading: Heading
    template: Template
    children: set[str]
    retired: bool


async def sync(publisher: Publisher, folder: Path | Imported) -> list[SyncedFile]:
    """Publish each file that can be, and report on all of them in the order of their names."""
    files: dict[Path, Path | Imported] = (
        {Path(folder.name): folder}
        if isinstance(folder, Imported)
        else {f: f for f in _list(folder)}
    )
    refused: dict[Path, list[Finding]] = {}
    by_key = defaultdict(list)
    for file, source in files.items():
        try:
            candidate = await _read(publisher, file, source)
            by_key[candidate.heading.key].append(candidate)
        except InvalidGraph as error:
            refused[file] = error.findings
        except InvalidInput as error:
            refused[file] = [Finding("invalid_structure", None, "", str(error))]
    for key, rivals in by_key.items():
        if len(rivals) > 1:
            names = listed(rival.file.name for rival in rivals)
            message = f"the files {names} all have the key {show(key)}. Keep one of them."
            finding = Finding("duplicate_definition", None, "", message)
            refused |= {rival.file: [finding] for rival in rivals}
    candidates = {key: only for key, (only, *others) in by_key.items() if not others}
    refused |= _drop_invalid(publisher, candidates, await publisher.startable())

    results = {file: SyncedFile(file, "refused", None, found) for file, found in refused.items()}
    for candidate in _children_first(candidates):
        try:
            version = await publisher.store(candidate.heading, candidate.template.graph)
        except DefinitionConflict as error:
            finding = Finding("definition_conflict", None, "", str(error))
            results[candidate.file] = SyncedFile(candidate.file, "refused", None, [finding])
            continue
        outcome: Literal["published", "unchanged"] = "published" if version.created else "unchanged"
        results[candidate.file] = SyncedFile(candidate.file, outcome, version)
    return [results[file] for file in files]


def _list(folder: Path) -> list[Path]:
    try:
        if Path(folder).is_file():
            return [Path(folder)]
        entries = sorted(Path(folder).iterdir())
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"Cannot read the folder {folder}: {cause}. Check the path.") from None
    files = [f for f in entries if f.suffix.lower() == ".json" and not f.name.startswith(".")]
    if not files:
        raise InvalidInput(f"The folder {folder} has no .json file. Its subfolders are not read.")
    return files


async def _read(publisher: Publisher, file: Path, source: Path | Imported) -> _Candidate:
    template = read_template(source)
    heading = template.heading or check_heading(source.stem)
    db = await publisher.session.ready()
    retired = False
    if stored := await definitions.find(db, publisher.owner, heading.key, None):
        was = stored.summary
        retired = was.status == "retired" and (was.owner or "") == publisher.owner
        if not template.heading:  # A bare graph cannot name its subject type, so that is kept.
            heading = check_heading(heading.key, subject_type=was.subject_type)
    return _Candidate(file, heading, template, children_in(template.graph), retired)


def _drop_invalid(
    publisher: Publisher, candidates: dict[str, _Candidate], published: Startable
) -> dict[Path, list[Finding]]:
    """Judge each as if the others were published, and again whenever one of its children drops.

    So definitions may start each other, and none is published that starts a missing one.
    """
    refused, unsure = {}, list(candidates)
    while unsure:
        coming = {key: c.heading.subject_type for key, c in candidates.items() if not c.retired}
        startable, dropped = {**published, **coming}, set()
        for key in unsure:
            candidate = candidates[key]
            template, subject_type = candidate.template, candidate.heading.subject_type
            known = startable if key in coming else startable | {key: subject_type}
            flags = unresolved(flags_in(template.graph), known) if template.unreviewed else []
            found = publisher.findings(template.graph, subject_type, known, flags, _HOW_TO_KEEP)
            if found:
                refused[candidates.pop(key).file] = found
                dropped.add(key)
        unsure = [key for key, candidate in candidates.items() if candidate.children & dropped]
    return refused


def _children_first(candidates: dict[str, _Candidate]) -> list[_Candidate]:
    """Order them so that a parent that is started at once finds its children."""
    needs = {key: candidates.keys() & c.children - {key} for key, c in candidates.items()}
    while True:
        try:
            return [candidates[key] for key in TopologicalSorter(needs).static_order()]
        except CycleError as error:  # One of those that start each other has to go first.
            child, parent, *_ = error.args[1]
            needs[parent].remove(child)
