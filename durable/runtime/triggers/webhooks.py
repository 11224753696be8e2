"""Turning a signed request into an instance."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

import asyncpg
from pydantic_core import from_json

from durable import limits, payloads
from durable.errors import InvalidInput, InvalidSignature, UnknownHook, UnknownSubject
from durable.graph.scope import Scope
from durable.graph.triggers import SubjectLookup, WebhookTrigger
from durable.graph.values import compile_value
from durable.machine.records import Subject
from durable.payloads import Json
from durable.runtime.facts import FactSource
from durable.runtime.programs import Compiled, Programs
from durable.runtime.setbacks import cause
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.logs import Private
from durable.runtime.triggers.vetting import LOAD_SECONDS, REFUSALS, Candidate, Vetter
from durable.steps.registry import Registry
from durable.store import definitions, starts
from durable.store.database import Database
from durable.store.hints import Hint
from durable.store.starts import Terms
from durable.store.triggers import hooks
from durable.store.triggers.hooks import Addressee

log = logging.getLogger("durable")


@dataclass(frozen=True, slots=True)
class HookReceipt:
    """What a request came to. `instance` is an id, or None if the trigger's condition is unmet."""

    instance: str | None
    created: bool


@dataclass(frozen=True, slots=True)
class Request:
    """One request to a hook. The names of its headers are in lower case."""

    hook_id: str
    body: bytes
    headers: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Receiver:
    """Receives the webhooks of one owner, or with "" of all."""

    db: Database
    programs: Programs
    registry: Registry
    hint: Callable[[Hint], None]
    owner: str

    async def receive(self, request: Request) -> HookReceipt:
        """Verify a request, and start its instance unless it is a repeat."""
        addressee = await self._addressee(request.hook_id)
        await self._verify(request, addressee)
        try:
            payload = _read(request.body)
            while not (receipt := await self._start(addressee, payload, request.headers)):
                addressee = await self._addressee(request.hook_id)
        except UnknownSubject:
            raise
        except REFUSALS as error:
            raise InvalidInput(cause(error)) from None
        return receipt

    async def _addressee(self, id: str) -> Addressee:
        addressee = await hooks.find(self.db, id) if id.isascii() and id.isalnum() else None
        if addressee is None or self.owner not in ("", addressee.owner):
            raise UnknownHook("No active definition listens at this address.")
        return addressee

    async def _verify(self, request: Request, addressee: Addressee) -> None:
        from standardwebhooks import Webhook, WebhookVerificationError

        body, headers, verdict = request.body, dict(request.headers), None
        try:
            if verifier := self.registry.verifier:
                verdict = await verifier(
                    body=body,
                    headers=headers,
                    secret=addressee.secret,
                    definition=addressee.definition,
                    owner=addressee.owner or None,
                )
            if verdict is None:
                Webhook(addressee.secret).verify(body, headers, json_parse=False)
                return
        except WebhookVerificationError as error:
            raise InvalidSignature(
                f"{error}. Sign the request as Standard Webhooks does, with this hook's secret."
            ) from None
        except Exception as error:  # Most senders' own libraries refuse by raising.
            raised = Private(repr(error))
            log.warning('Verifying a request for "%s" raised %s.', addressee.definition, raised)
        if verdict is not True:
            raise InvalidSignature("The request's signature was not accepted.")

    async def _start(
        self, addressee: Addressee, payload: Json, headers: Mapping[str, str]
    ) -> HookReceipt | None:
        """Return None if a publish, a retire or a twin of this request got in between."""
        db, owner, definition = self.db, addressee.owner, addressee.definition
        version = await self.programs.get(addressee.version_id)
        trigger = version.trigger
        assert isinstance(trigger, WebhookTrigger)
        scope = Scope(input=payload, trigger={"payload": payload, "headers": dict(headers)})
        key = _start_key(trigger, scope)
        if key and (first := await starts.find_by_key(db, Terms("", owner, definition), key, None)):
            return HookReceipt(first.id, created=False)

        vetter, subject = Vetter(db, self.registry, db.lend), None
        if trigger.subject:
            subject = await self._look_up(trigger.subject, version, addressee, scope)
            if not owner and (record := await vetter.load(subject, "")) and record.owner:
                owner = record.owner
                if not (
                    preferred := await definitions.current_version(db, owner, definition, None)
                ):
                    return None
                version = await self.programs.get(preferred)
        candidate = Candidate(version, owner, subject, payload, {"payload": payload})
        listens = isinstance(version.trigger, WebhookTrigger)
        if not (listens and (vetted := await vetter.vet(candidate, addressee.now))):
            return HookReceipt(None, created=False)

        with tracing.under(headers["traceparent"]) if "traceparent" in headers else nullcontext():
            start = vetted.row(key)
        terms = Terms(owner, addressee.owner, definition)
        if not await starts.insert(db, terms, version.id, [start], None):
            return None
        self.hint(vetted.hint)
        return HookReceipt(start.id, created=True)

    async def _look_up(
        self, lookup: SubjectLookup, version: Compiled, addressee: Addressee, scope: Scope
    ) -> Subject:
        owner, lend = addressee.owner or None, self.db.lend
        source = FactSource(self.registry, version.program, lend, addressee.now, owner, None)
        raw = await source.evaluate(compile_value(lookup.value_template), scope)
        value = _text(raw, "The value that names the subject")
        subject_type = self.registry.subject_type(Subject(version.subject_type or "", value))
        try:
            async with lend() as db, asyncio.timeout(LOAD_SECONDS):
                id = await subject_type.find(db, owner, lookup.lookup, value)
        except asyncpg.DataError:  # Such as a number too large for the column.
            id = None
        if id is None:
            raise UnknownSubject(f'No {subject_type.key} has the {lookup.lookup} "{value}".')
        subject = Subject(subject_type.key, id)
        payloads.check_name(subject.key, "The subject")
        return subject


def _read(body: bytes) -> Json:
    try:
        value = from_json(body) if body else None
    except ValueError as error:
        raise InvalidInput(
            f"The body must be JSON, at most {limits.PAYLOAD_DEPTH} levels deep: {error}."
        ) from None
    return payloads.to_payload(value, "payload")


def _start_key(trigger: WebhookTrigger, scope: Scope) -> str | None:
    """The prefix keeps a sender from meeting the keys of `client.start`."""
    if rule := trigger.idempotency:
        root = "headers" if rule.source == "header" else "payload"
        raw = compile_value({"ref": f"trigger.{root}.{rule.name}", "default": None})(scope)
        return "hook@" + _text(raw, f'The idempotency key at "{rule.from_}"')
    raw = scope.trigger["headers"].get("webhook-id")
    return "hook@" + _text(raw, "The webhook-id") if raw else None


def _text(value: Json, what: str) -> str:
    if (text := payloads.check_id(value, what)) is None:
        raise InvalidInput(f"{what} is missing from the request.")
    return text
