"""Subject types: the host's records, which graphs read and write through declared fields."""

from collections.abc import AsyncIterator, Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from durable import payloads
from durable.errors import ConfigurationError, InvalidInput, did_you_mean
from durable.graph.shapes import SubjectShape
from durable.payloads import Json
from durable.steps.annotations import adapter_for, explain
from durable.steps.callbacks import Callback

SCAN_PAGE = 500


@dataclass(frozen=True, slots=True)
class Record:
    """A subject's or an owner's declared fields, as JSON, and the owner that a subject names."""

    fields: dict[str, Json]
    owner: str | None = None


class RecordType:
    """A model, and the function that loads one by its id."""

    def __init__(self, what: str, model: type[BaseModel], load: Callable[..., Any]) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise ConfigurationError(f"The fields of {what} are a pydantic model, not {model!r}.")
        self.what = what
        self.model = model
        self._load = Callback(load, ("db", "id"), f"The load function of {what}")

    async def read(self, db: Any, id: str) -> Record | None:
        """Load a record, or return None if there is none."""
        try:
            typed = _typed_id(self._load, "id", id)
        except ValidationError:
            return None  # No record of this type can have such an id.
        loaded = await self._load(db=db, id=typed)
        if loaded is None:
            return None
        if not isinstance(loaded, self.model):
            given = dict(loaded) if hasattr(loaded, "keys") else loaded
            loaded = self.model.model_validate(given, from_attributes=True)
        return Record({"id": id} | payloads.to_payload(loaded, self.what), self._owner_of(loaded))

    def _owner_of(self, loaded: BaseModel) -> str | None:
        return None


class SubjectType(RecordType):
    """What `app.subject` registers."""

    def __init__(
        self,
        key: str,
        model: type[BaseModel],
        *,
        load: Callable[..., Any],
        write: Callable[..., Any] | None,
        writable: Iterable[str],
        owner_field: str | None,
        shared: bool,
        scan: Callable[..., Any] | None,
        find: Callable[..., Any] | None,
    ) -> None:
        super().__init__(f'the subject type "{key}"', model, load)
        self.key = key
        self.owner_field = owner_field
        self._shared = shared
        self.writable = frozenset([writable] if isinstance(writable, str) else writable)
        self._write = self._optional("write", write, ("db", "id", "field", "value"))
        self._scan = self._optional("scan", scan, ("db", "after", "limit", "owner"))
        self._find = self._optional("find", find, ("db", "field", "value", "owner"))
        if owner_field and shared:
            raise ConfigurationError(f"Give {self.what} an owner_field or shared=True, not both.")
        if owner_field:
            self._check_declared(owner_field)
        for name in sorted(self.writable):
            self.check_writes(name)

    def check_writes(self, name: str) -> None:
        """Raise `ConfigurationError` unless steps can be let write this field of the model."""
        self._check_declared(name)
        if self._write is None:
            raise ConfigurationError(f"Writable fields of {self.what} need a write function.")
        if name == self.owner_field:
            raise ConfigurationError(
                f'"{name}" cannot be writable: a graph could give a record to another owner.'
            )

    def shape(self) -> SubjectShape:
        """Describe the type to the validator."""
        return SubjectShape(
            fields=adapter_for(self.model),
            writable=frozenset(map(self.written_as, self.writable)),
            scans=self._scan is not None,
            finds=self._find is not None,
        )

    async def read_as(self, db: Any, id: str, owner: str | None) -> Record | None:
        """Load a record. To an owner, one that is not its own does not exist."""
        if owner and not (self.owner_field or self._shared):
            raise ConfigurationError(
                f"Nothing says whose the records of {self.what} are, so no owner may read them. "
                "Register it with owner_field=, or with shared=True if every owner may."
            )
        record = await self.read(db, id)
        foreign = record and owner and self.owner_field and record.owner != owner
        return None if foreign else record

    async def write(self, db: Any, id: str, field: str, value: Json) -> None:
        """Write a `writable` field, named as graphs name it. Raises `InvalidInput`."""
        name = next((name for name in self.writable if self.written_as(name) == field), None)
        if name is None:
            raise InvalidInput(f'The field "{field}" of {self.what} is not writable.')
        await self.assign(db, id, name, value)

    async def assign(self, db: Any, id: str, name: str, value: Json) -> None:
        """Write a field of the model that has passed `check_writes`."""
        assert self._write is not None
        typed = self.typed(name, value)
        await self._write(db=db, id=_typed_id(self._write, "id", id), field=name, value=typed)

    def typed(self, name: str, value: Json) -> object:
        """Return a value as the type that the model gives this field. Raises `InvalidInput`."""
        declared = self.model.model_fields[name].rebuild_annotation()
        try:
            return adapter_for(declared).validate_json(payloads.encode(value))
        except ValidationError as error:
            raise InvalidInput(explain(error, f"subject.{self.written_as(name)}")) from None

    def written_as(self, name: str) -> str:
        """Return the name that graphs know a field of the model by."""
        return self.model.model_fields[name].serialization_alias or name

    def usual_id(self, id: str) -> str:
        """Return the one spelling of an id that has several, as a UUID has in either case."""
        try:
            return str(_typed_id(self._load, "id", id))
        except ValidationError:
            return id

    async def page(self, db: Any, owner: str | None, after: str | None) -> list[str]:
        """List the ids that follow `after`. They may include other owners': use `read_as`."""
        if self._scan is None:
            raise ConfigurationError(f"Register a scan function for {self.what}.")
        typed = None if after is None else _typed_id(self._scan, "after", after)
        found = await self._scan(db=db, after=typed, limit=SCAN_PAGE, owner=owner)
        ids = [self._given_id("scan", id) for id in found or ()]
        if after in ids:
            raise ConfigurationError(
                f"The scan function of {self.what} must give only the ids that follow `after`."
            )
        return ids

    async def find(self, db: Any, owner: str | None, field: str, value: str) -> str | None:
        """Return the id of the owner's record whose field reads as this text."""
        async for id in self._candidates(db, owner, field, value):
            record = await self.read_as(db, id, owner)
            if record and (field == "id" or self._find or _text(record.fields.get(field)) == value):
                return str(_typed_id(self._load, "id", id))  # "007" must meet events about 7.
        return None

    async def _candidates(
        self, db: Any, owner: str | None, field: str, value: str
    ) -> AsyncIterator[str]:
        if field == "id":
            yield value
        elif self._find:
            if (id := await self._find(db=db, field=field, value=value, owner=owner)) is not None:
                yield self._given_id("find", id)
        else:
            page = await self.page(db, owner, None)
            while page:
                for id in page:
                    yield id
                page = await self.page(db, owner, page[-1])

    def _given_id(self, role: str, id: object) -> str:
        # A row's text would pass for an id that no record has, and nothing would ever start.
        if isinstance(id, Sized) and not isinstance(id, str):
            raise ConfigurationError(
                f"The {role} function of {self.what} gave a {type(id).__name__} in place of an id. "
                "Take the id out of its row."
            )
        return str(id)

    def _owner_of(self, loaded: BaseModel) -> str | None:
        owner = getattr(loaded, self.owner_field) if self.owner_field else None
        return None if owner is None else str(owner)

    def _check_declared(self, name: str) -> None:
        if name not in self.model.model_fields:
            raise ConfigurationError(
                f'{self.model.__name__} has no field "{name}".'
                + did_you_mean(str(name), self.model.model_fields)
            )

    def _optional(
        self, role: str, function: Callable[..., Any] | None, offered: tuple[str, ...]
    ) -> Callback | None:
        what = f"The {role} function of {self.what}"
        return None if function is None else Callback(function, offered, what)


def subject_lane(key: str) -> str:
    """Return what an instance asks of a worker, in place of a step type, to read its subject."""
    return f"subject {key}"


def _typed_id(callback: Callback, name: str, id: str) -> object:
    """Ids are stored as text. A function that annotates one as `int` or `UUID` gets that."""
    kind = callback.type_of(name)
    return id if kind is Any else adapter_for(kind).validate_python(id)


def _text(value: Json) -> str | None:
    return value if value is None or isinstance(value, str) else payloads.encode(value)
