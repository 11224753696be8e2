"""The configs of the steps that act outside their instance."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, PlainValidator, StrictBool

from durable.graph.fields import Name, Part, key_rule
from durable.graph.parties import Party
from durable.graph.wording import show
from durable.payloads import Json, check_id


class NotifyConfig(Part):
    """A `notification` for the host's notifier to send to `recipients`."""

    notification: Name
    recipients: list[Party]
    data: Json = None


class TransitionConfig(Part):
    """A move of the subject through one of the host's lifecycles."""

    transition: Name
    lifecycle: Name | None = None
    reason: str | None = None


def _not_a_url(name: str) -> str:
    if "://" in name:
        raise ValueError("this is a name, never a URL. Register the URL with app.endpoint.")
    return name


class WebhookConfig(Part):
    """A signed request to an `endpoint` that the host registered."""

    endpoint: Annotated[Name, AfterValidator(_not_a_url)]
    event: Name
    payload: Json = None


def _subject_field(path: str) -> str:
    root, _, name = path.partition(".")
    if root != "subject" or not name or "." in name:
        raise ValueError(f'this is one whole field, such as "subject.state", not {show(path)}.')
    return path


class SetFieldConfig(Part):
    """A write of `value` to a field of the subject."""

    field: Annotated[Name, AfterValidator(_subject_field)]
    value: Json

    @property
    def name(self) -> str:
        """The field's name, without "subject."."""
        return self.field.removeprefix("subject.")


def _subject_id(raw: Json) -> str:
    if raw is None or isinstance(raw, bool | dict | list):
        raise ValueError(f"a subject's id is text or a number, not {show(raw)}.")
    return str(check_id(raw, "the subject's id"))


class SubjectById(Part):
    """The record of the child's subject type that has this id."""

    id: Annotated[str, BeforeValidator(_subject_id)]


_Subject = Literal["same"] | SubjectById | None


def _subject(raw: Json) -> Json:
    if raw is None or raw == "same" or isinstance(raw, SubjectById):
        return raw
    if not isinstance(raw, dict) or raw.keys() != {"id"}:
        raise key_rule('"subject" is "same", null, or {"field": path} for the path of an id.')
    return SubjectById(id=_subject_id(raw["id"]))


class StartWorkflowConfig(Part):
    """A start of another `definition`, and whether to `wait` for its end."""

    definition: Name
    subject: Annotated[_Subject, PlainValidator(_subject, json_schema_input_type=_Subject)] = "same"
    input: Json = None
    wait: StrictBool = False

    @property
    def subject_given(self) -> bool:
        """If not, the child gets the same subject where it has that subject type, else none."""
        return "subject" in self.model_fields_set
