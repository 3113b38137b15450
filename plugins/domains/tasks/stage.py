"""One set-up of a task in a cluster, from its first script to its last."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from nfrspec.api import InfraError, Resources, Ungraded
from nfrspec.plugins.domains.tasks.scripts import Runner
from nfrspec.plugins.domains.tasks.task import Instance, Task
from nfrspec.plugins.kubernetes.access.passage import Passage
from nfrspec.plugins.kubernetes.clusters.remote import Remote
from nfrspec.plugins.kubernetes.model.objects import Ref
from nfrspec.plugins.support.processes.run import scratch_folder

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_CANNOT_RUN = (126, 127)  # a shell's statuses for a command that is not there


def needs_containers(why: str) -> Ungraded:
    return Ungraded(f"the task needs real containers: {why}; run it on a cluster of your own")


class Stage:
    def __init__(
        self, task: Task, instance: Instance, passage: Passage, run: Runner, scratch: Path
    ):
        self.task, self.instance, self.passage, self.run = task, instance, passage, run
        self.cluster, self.scratch = passage.cluster, scratch
        self.namespaces: set[str] = set()  # that the set-up created

    async def set_up(self) -> None:
        if script := self.task.scripts.get("setup"):
            try:
                await self.run.surely(script)
            finally:
                self._mind_containers()
        self.namespaces = {ref.name for ref in self.passage.created if ref.kind == "Namespace"}
        await self.cluster.settle()

    async def flaw(self, answer: str, rehearsing: bool = False) -> str:
        """Why the task is not done. As in k8s-ai-bench, the verifier or `expect` is enough."""
        flaws = list(self._unmet(answer)) if self.instance.expect else ["nothing is expected"]
        if not flaws or not (script := self.task.scripts.get("verifier")):
            return "; ".join(flaws)
        (file := self.scratch / "answer").write_text(answer, "utf-8", errors="replace")
        await self.cluster.settle()
        done = await self.run(script, NFRSPEC_ANSWER=str(file))
        self._mind_containers()
        if rehearsing and done.code in _CANNOT_RUN:
            raise InfraError(f"{script.path.name} {self.run.outcome(done)}")
        return "" if done.code == 0 else f"the verifier failed: it {self.run.outcome(done)}"

    def _unmet(self, answer: str) -> Iterable[str]:
        text = _COLOURS.sub("", answer)
        for expectation in self.instance.expect:
            for key, pattern in expectation.items():
                found = re.search(str(pattern), text)
                if pattern != "" and bool(found) != (key == "contains"):
                    yield f"the answer is wrong: it {'has' if found else 'lacks'} {pattern}"

    def _mind_containers(self) -> None:
        told = self.task.settings.get("needs_containers") is False
        if self.cluster.no_shell and self.passage.entered and not told:
            raise needs_containers(f"a script asked for a pod's {self.passage.entered}")

    async def clean_up(self, resources: Resources) -> None:
        """A failure matters only if the scripts changed something that nfrspec cannot delete."""
        if not (script := self.task.scripts.get("cleanup")):
            return
        outside = not self.passage.written or not all(map(self._is_own, self.passage.written))
        try:
            await self.run.surely(script)
        except InfraError as error:
            if outside and not self.cluster.no_shell:
                raise
            resources.note(f"The clean-up of {self.task.id} failed: {error}")

    def _is_own(self, ref: Ref) -> bool:
        return not self.passage.created.isdisjoint([ref, Ref("Namespace", "", ref.place)])


@asynccontextmanager
async def staged(
    task: Task, instance: Instance, cluster: Remote, context: str
) -> AsyncIterator[Stage]:
    passage = Passage(cluster)
    with scratch_folder() as scratch:
        async with passage.open(scratch, context) as reach:
            variables = {**instance.variables, **reach, "KUBECACHEDIR": str(scratch / "cache")}
            yield Stage(
                task, instance, passage, Runner(task.folder, variables, task.seconds), scratch
            )
