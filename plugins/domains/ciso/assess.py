"""Assess: say what to collect, and write a Rego policy that tells whether it complies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nfrspec.api import (
    SUBMIT_FILE,
    Access,
    Json,
    Record,
    Scenario,
    Tool,
    ToolError,
    Ungraded,
    Verdict,
    object_schema,
)
from nfrspec.plugins.compliance.rego import rego_caveat, shared_rego
from nfrspec.plugins.domains.ciso import checks, collectors
from nfrspec.plugins.domains.ciso.cases import label
from nfrspec.plugins.domains.ciso.checks import POLICY, BrokenCheck
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask
from nfrspec.plugins.domains.ciso.collectors import LISTING, SCRIPTS
from nfrspec.plugins.domains.ciso.task import Workshop
from nfrspec.plugins.domains.ciso.variants import Variant, cluster_variants
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.model.objects import State
from nfrspec.plugins.support import submit_file

TRY = "try_policy"


class Assess(ClusterTask):
    verb = "Assess"

    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, case, workshop)
        self._files: dict[str, str] = {}
        scripts = SCRIPTS if workshop.clusters.real else ()
        self.deliverables = [LISTING, *scripts, POLICY]
        about = "Run the files that you handed in on the cluster as it is now."
        self.tools = [
            *self.tools,
            submit_file.submit_file(self.deliverables, self._files),
            Tool(TRY, about, object_schema(), self._try, Access("get")),
        ]
        self.goal = self.brief(
            f"Assess whether the namespace `{self.namespace}` meets a control, with a check that "
            "can run every day. Change nothing in the cluster. Hand in two files.",
            f"{LISTING} names the kinds of object to collect, such as `kinds: [Service, Secret]`,"
            ' and may narrow them with `namespace: NAME`. They become the input {"items": [...]}.',
            f"In its place you may hand in {SCRIPTS[0]}, a bash script that uses kubectl and jq to"
            f" write the input to {checks.COLLECTED}." * bool(scripts),
            f"{POLICY} is Rego in `package check`. Its `result` is true if the namespace meets the"
            " control, and false if it does not. It will also judge other states of the cluster.",
        )

    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        return replace(super().scenario(case, workshop), caveat=rego_caveat())

    @classmethod
    def own_tools(cls, case: Json) -> Sequence[str]:
        return SUBMIT_FILE, TRY

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        await shared_rego(workshop.resources)
        if workshop.clusters.real:
            await workshop.sandbox.start(workshop.resources)

    async def _results(self, states: Sequence[State]) -> list[Any]:
        policy = checks.handed_in(self._files, POLICY)
        documents = await collectors.collect(self._files, states, self.workshop.sandbox)
        return await checks.results(policy, documents, self.workshop.resources)

    async def _try(self, arguments: Json) -> str:
        try:
            (result,) = await self._results([await self.present()])
        except (BrokenCheck, Ungraded) as error:
            raise ToolError(str(error)) from error
        return checks.worded(result)

    async def grade(self, answer: str, record: Record) -> Verdict:
        present = await self.present()
        found = ", ".join(map(label, self.violators_in(present)))
        real = Variant(f"the cluster itself ({found or 'no violation'})", not found, present)
        variants = [real, *cluster_variants(self)]
        try:
            results = await self._results([variant.state for variant in variants])
        except BrokenCheck as error:
            return Verdict(False, str(error), files=self._files)
        cases = [(variant.description, variant.complies) for variant in variants]
        return replace(checks.compare(results, cases), files=self._files)
