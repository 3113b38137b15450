"""A hosted agent that speaks the Agent2Agent protocol."""

import asyncio
import json
import uuid
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, new_data_part, new_text_part
from a2a.types import TaskState

from nfrspec.api import AgentError, InfraError, Json, describe, excerpt
from nfrspec.plugins.agents.outside.base import Turn
from nfrspec.plugins.agents.outside.hosted import Hosted

_AT_WORK = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
# Nobody is there to reply to a question, so it is the agent's last word.
_ANSWERED = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)
_POLL_SECONDS = 0.1
_CANCEL_SECONDS = 10


class A2A(Hosted):
    async def ask(self, task: Json, turn: Turn, teardown: AsyncExitStack) -> str:
        client, card = await self._connect()
        parts = [new_text_part(task["goal"])]
        if "application/json" in card.default_input_modes:
            parts.append(new_data_part(task))
        message = types.Message(
            message_id=uuid.uuid4().hex, role=types.Role.ROLE_USER, parts=parts, metadata=task
        )
        state = types.Task()
        teardown.push_async_callback(_cancel, client, state)
        self.begin(turn)
        try:
            async for event in client.send_message(types.SendMessageRequest(message=message)):
                if event.HasField("message") and not state.id:
                    return _text(event.message.parts)
                _update(state, event)
            while state.status.state in _AT_WORK:
                await asyncio.sleep(_POLL_SECONDS)
                state.CopyFrom(await client.get_task(types.GetTaskRequest(id=state.id)))
        except (AgentError, InfraError) as error:
            # Once it has taken the task on, a service that turns us away has failed at it.
            raise AgentError(str(error)) if state.id else error from None
        except Exception as error:
            cause = error.__cause__
            if isinstance(cause, httpx.HTTPError) and not state.id:
                raise self.blame(cause) from error
            raise AgentError(f"the service failed: {describe(error)}") from error
        return _answer(state)

    async def _connect(self) -> tuple[Client, types.AgentCard]:
        base, _, name = str(self.url).rpartition("/")
        base, name = (base, name) if name.endswith(".json") else (str(self.url), "")
        config = ClientConfig(
            httpx_client=self.http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        try:
            resolver = A2ACardResolver(self.http, base)
            card = await resolver.get_agent_card(name or None, {"timeout": 30})
            for interface in card.supported_interfaces:
                # Our tokens go to the host of the spec alone, whichever the card names.
                interface.url = str(self.url.copy_with(raw_path=httpx.URL(interface.url).raw_path))
            return ClientFactory(config).create(card), card
        except Exception as error:
            raise InfraError(f"no usable agent card at {self.url}: {describe(error)}") from error


def _update(task: types.Task, event: types.StreamResponse) -> None:
    if event.HasField("task"):
        task.CopyFrom(event.task)
    elif event.HasField("message"):
        task.history.append(event.message)
    elif event.HasField("status_update"):
        task.id = event.status_update.task_id
        task.status.CopyFrom(event.status_update.status)
    elif event.HasField("artifact_update"):
        new = event.artifact_update.artifact
        old = next((one for one in task.artifacts if one.artifact_id == new.artifact_id), None)
        if old is None:
            task.artifacts.append(new)
        elif event.artifact_update.append:
            old.parts.extend(new.parts)
        else:
            old.CopyFrom(new)


def _answer(task: types.Task) -> str:
    said = _text(task.status.message.parts)
    if task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED:
        raise InfraError(f"the service wants credentials (check `headers`): {excerpt(said, 500)}")
    if task.status.state not in _ANSWERED:
        name = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
        raise AgentError(f"the task ended as {name}: {excerpt(said, 500)}")
    made = "\n".join(_text(artifact.parts) for artifact in task.artifacts).strip()
    own = (_text(m.parts) for m in reversed(task.history) if m.role == types.Role.ROLE_AGENT)
    return made or said or next(own, "")


def _text(parts: Sequence[types.Part]) -> str:
    """Text may come in pieces that end mid-word, so nothing goes between them."""
    data = (json.dumps(value, ensure_ascii=False) for value in get_data_parts(parts))
    return "\n".join(["".join(part.text for part in parts), *data]).strip()


async def _cancel(client: Client, task: types.Task) -> None:
    if task.status.state in (*_AT_WORK, TaskState.TASK_STATE_INPUT_REQUIRED):
        with suppress(Exception):  # The trial has its outcome, whatever the service makes of this.
            async with asyncio.timeout(_CANCEL_SECONDS):
                await client.cancel_task(types.CancelTaskRequest(id=task.id))
