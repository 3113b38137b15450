"""A job on another machine, which shares neither disk nor secrets with this one."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from nfrspec import __version__
from nfrspec.codec import decode, encode
from nfrspec.errors import InputError
from nfrspec.files import Json, digest, mirrored
from nfrspec.job import Job
from nfrspec.manifest import differences
from nfrspec.record import Engine, Event, Note, Trial
from nfrspec.resources import Emit, Resources
from nfrspec.spec import Spec, load_spec
from nfrspec.store import WHOLE_RUN


class RemoteJob:
    """An executor calls `pack` here, makes one of these there, and gives its lines to `receive`."""

    @staticmethod
    def pack(job: Job) -> Json:
        """The spec and the files that it read. `.env` is not among them."""
        spec = job.spec
        if spec.operator and spec.operator.uses_terminal:
            raise InputError("an operator at the terminal needs the local executor")
        return {
            "files": {str(path): path.read_bytes() for path in spec.inputs},
            "path": os.path.abspath(spec.path),
            "folder": str(Path.cwd()),
            "settings": list(spec.settings),
            "identity": _identity(spec),
        }

    @staticmethod
    def receive(job: Job, line: str, emit: Emit) -> None:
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
        if changed := differences(parcel["identity"], _identity(spec)):
            raise InputError(f"a worker would run something else: {'; '.join(changed[:5])}")
        self._unsent: list[Event] = []
        self._job = Job(spec, Resources(self._unsent.append, spec.concurrency))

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


def _identity(spec: Spec) -> Json:
    return {
        "spec": spec.document | {"the version of nfrspec": __version__},
        "scenarios": {name: digest(case.scenario.data) for name, case in spec.cases.items()},
    }
