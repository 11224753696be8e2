"""Whatever a graph needs from the application is registered."""

from collections.abc import Callable, Collection

from durable.graph.builtins.sites import Config, Location
from durable.graph.validation.references import References
from durable.graph.validation.survey import Survey
from durable.graph.wording import listed, show


def check_subject_type(survey: Survey) -> None:
    """Report a definition's subject type that is not registered."""
    host, report = survey.host, survey.report
    if (key := survey.subject_type) is not None and survey.subject is None:
        hint = report.suggest(key, host.subjects) or " Register it with app.subject."
        report.add("unknown_subject_type", None, [], f"there is no subject type {show(key)}.{hint}")


def check_settings(survey: Survey) -> None:
    """Report a calendar or an authorizer that the whole graph needs and lacks."""
    host, settings, report = survey.host, survey.graph.settings, survey.report
    survey.check_calendar(settings.calendar, None, ("settings", "calendar"))
    if settings.timeout is not None:
        survey.check_calendar(settings.timeout.calendar, None, ("settings", "timeout"))
    if settings.actor == "on_behalf_of" and not host.authorizer:
        message = '"on_behalf_of" needs an authorizer. Register one with app.authorizer.'
        report.add("adapter_missing", None, ("settings", "actor"), message)


def check_needs(references: References, kind: str, config: Config) -> None:
    """Report what a built-in step or an action of this type needs and lacks."""
    if check := _CHECKS.get(kind):
        check(references, config)


def check_role(references: References, at: Location) -> None:
    """Report a role party that nothing can resolve."""
    if not references.survey.host.directory:
        message = (
            "a role needs a directory that says who holds it. Register one with app.directory."
        )
        references.add("adapter_missing", at, message)


def check_definition(references: References, key: object) -> None:
    """Report a `definition` to start that is known not to exist."""
    definitions = references.survey.host.definitions
    if definitions is not None and isinstance(key, str) and key not in definitions:
        hint = references.survey.report.suggest(key, definitions) or " Publish it first."
        message = f"there is no definition {show(key)} to start.{hint}"
        references.add("unknown_definition", ["definition"], message)


def _trigger(references: References, config: Config) -> None:
    kind, survey = config.get("trigger"), references.survey
    if kind not in ("schedule", "webhook"):
        return
    if survey.graph.settings.actor == "on_behalf_of":
        message = (
            f'no user starts a {kind}, so it cannot run "on_behalf_of" one. Use the actor "system".'
        )
        references.add("actor_requires_user", ["trigger"], message)
    key = "for_each" if kind == "schedule" else "subject"
    if config.get(key) is None:
        if survey.subject_type is not None:
            message = (
                f"each instance is about one {show(survey.subject_type)}, "
                f'so the {kind} needs "{key}" to say which.'
            )
            references.add("invalid_config", [key], message)
    elif subject := references.subject(f'"{key}"', (key,)):
        if kind == "webhook":
            _lookup(references, config[key], findable=subject.finds or subject.scans)
        elif not subject.scans:
            message = '"for_each" must list the subjects. Give app.subject a "scan" function.'
            references.add("adapter_missing", [key], message)


def _lookup(references: References, subject: object, *, findable: bool) -> None:
    name = subject.get("lookup") if isinstance(subject, dict) else None
    if not isinstance(name, str) or (name := name.removeprefix("subject.")) == "id":
        return
    at = ("subject", "lookup")
    if references.field("subject", name, at) is not None and not findable:
        message = (
            f"subjects cannot be found by {show(name)}. "
            'Give app.subject a "find" or a "scan" function, or look up by "id".'
        )
        references.add("adapter_missing", at, message)


def _notify(references: References, config: Config) -> None:
    if not references.survey.host.notifier:
        message = "nothing can send notifications. Register a notifier with app.notifier."
        references.add("adapter_missing", [], message)


def _transition(references: References, config: Config) -> None:
    survey, named, name = references.survey, config.get("lifecycle"), config.get("transition")
    subject = references.subject("a transition", ())
    lifecycles = {
        key: lifecycle.transitions
        for key, lifecycle in survey.host.lifecycles.items()
        if not subject or lifecycle.subject_type == survey.subject_type
    }
    if named is not None:
        _named(references, config, "lifecycle", lifecycles)
    elif not lifecycles:
        message = "a transition needs a lifecycle of its subject. Register one with app.lifecycle."
        references.add("adapter_missing", [], message)
    known = [move for key, moves in lifecycles.items() if named in (None, key) for move in moves]
    if not (subject and known and isinstance(name, str)):
        return
    if name not in known:
        hint = survey.report.suggest(name, known) or f" Use one of {listed(sorted(known))}."
        message = f"there is no transition {show(name)}.{hint}"
        references.add("invalid_config", ["transition"], message)
    elif known.count(name) > 1:
        message = f'several lifecycles have {show(name)}. Say which with "lifecycle".'
        references.add("invalid_config", ["transition"], message)


def _webhook(references: References, config: Config) -> None:
    _named(references, config, "endpoint", references.survey.host.endpoints)


def _named(references: References, config: Config, key: str, known: Collection[str]) -> None:
    # A name that is malformed has a finding of its own.
    if isinstance(name := config.get(key), str) and name not in known and "://" not in name:
        hint = references.survey.report.suggest(name, known) or f" Register it with app.{key}."
        references.add("adapter_missing", [key], f"there is no {key} {show(name)}.{hint}")


def _start_workflow(references: References, config: Config) -> None:
    survey, key, subject = references.survey, config.get("definition"), config.get("subject")
    if subject == "same":
        references.subject('"same"', ("subject",))
    check_definition(references, key)
    definitions = survey.host.definitions or {}
    if not isinstance(key, str) or key not in definitions:
        return
    if definitions[key] is None:
        if isinstance(subject, dict):
            message = f'{show(key)} has no subject type. Leave "subject" out.'
            references.add("type_mismatch", ["subject"], message)
    elif subject == "same" and survey.subject and definitions[key] != survey.subject_type:
        message = (
            f"{show(key)} is about a {show(definitions[key])}, not a {show(survey.subject_type)}. "
            'Name its subject with {"field": path}.'
        )
        references.add("type_mismatch", ["subject"], message)


_CHECKS: dict[str, Callable[[References, Config], None]] = {
    "trigger": _trigger,
    "notify": _notify,
    "transition": _transition,
    "webhook": _webhook,
    "start_workflow": _start_workflow,
}
