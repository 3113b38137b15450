"""A job on another machine, which shares neither disk nor secrets with this one."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from nfrspec.base.errors import InputError
from nfrspec.base.files import Json, mirrored
from nfrspec.interfaces.executor import PreparedJob
from nfrspec.interfaces.part import Emit, Resources
from nfrspec.planning.load import load_spec
from nfrspec.record.codec import decode, encode
from nfrspec.record.events import Engine, Event, Note, Trial
from nfrspec.record.manifest import differences
from nfrspec.record.store import WHOLE_RUN
from nfrspec.running.job import Job, identity


class RemoteJob:
    """An executor calls `pack` here, makes one of these there, and gives its lines to `receive`."""

    @staticmethod
    def pack(job: PreparedJob) -> Json:
        return job.pack()

    @staticmethod
    def receive(job: PreparedJob, line: str, emit: Emit) -> None:
        entry = json.loads(line)
        event = decode(entry)
        if isinstance(event, Engine):
            job.resources.engine(event.name, event.version)
        elif isinstance(event, Note) and entry["trial"] == WHOLE_RUN:
            job.resources.note(event.text)
        elif not isinstance(event, Trial):
            emit(event)

    def __init__(self, parcel: Json) -> None:
        """Load the spec again, with this machine's variables, and check that it is the same."""
        self._copies = tempfile.TemporaryDirectory(prefix="nfrspec-")
        root = Path(self._copies.name)
        for name, data in parcel["files"].items():
            copy = root / name.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        try:
            with mirrored(root, Path(parcel["folder"])):
                spec = load_spec(parcel["path"], parcel["settings"])
        except InputError as error:
            raise InputError(f"on a worker: {error}".replace(str(root), "")) from error
        if changed := differences(parcel["identity"], identity(spec)):
            raise InputError(f"a worker would run something else: {'; '.join(changed[:5])}")
        self._unsent: list[Event] = []
        self._job = Job(spec, Resources(self._unsent.append, spec.concurrency, spec.inputs))

    async def start(self, trials: Sequence[Trial]) -> None:
        await self._job.start(trials)

    async def attempt(self, trial: Trial, send: Callable[[str], None]) -> None:
        """Run one attempt. Each event is sent as a line, without this machine's secrets."""
        await self.start([trial])
        await self._job.attempt(trial, lambda event: send(encode(trial.id, 0, event)))
        while self._unsent:
            send(encode(WHOLE_RUN, 0, self._unsent.pop(0)))

    async def close(self) -> None:
        with self._copies:
            await self._job.resources.close()
