"""Assess: say what to collect, and write a Rego policy that tells whether it complies."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nfrspec.api import Access, Json, Record, Tool, ToolError, Ungraded, Verdict, object_schema
from nfrspec.plugins.domains.ciso import collectors, submissions
from nfrspec.plugins.domains.ciso.cases import label
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask, violators
from nfrspec.plugins.domains.ciso.collectors import LISTING, SCRIPTS, CannotCollect
from nfrspec.plugins.domains.ciso.rego import InvalidPolicy, shared_rego
from nfrspec.plugins.domains.ciso.task import Workshop
from nfrspec.plugins.domains.ciso.variants import Variant, cluster_variants, verdict
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.objects import State

POLICY = "policy.rego"
_TRY = "try_policy"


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
            submissions.submit_file(self.deliverables, self._files),
            Tool(_TRY, about, object_schema(), self._try, Access("get")),
        ]
        self.goal = self.brief(
            f"Assess whether the namespace `{self.namespace}` meets a control, with a check that "
            "can run every day. Change nothing in the cluster. Hand in two files.",
            f"{LISTING} names the kinds of object to collect, such as `kinds: [Service, Secret]`,"
            ' and may narrow them with `namespace: NAME`. They become the input {"items": [...]}.',
            f"In its place you may hand in {SCRIPTS[0]}, a bash script that uses kubectl and jq to"
            f" write the input to {collectors.COLLECTED}." * bool(scripts),
            f"{POLICY} is Rego in `package check`. Its `result` is true if the namespace meets the"
            " control, and false if it does not. It will also judge other states of the cluster.",
        )

    @classmethod
    def own_tools(cls, case: Json) -> Sequence[str]:
        return submissions.TOOL, _TRY

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        await shared_rego(workshop.resources)
        if workshop.clusters.real:
            await workshop.sandbox.start(workshop.resources)

    async def _results(self, states: Sequence[State]) -> list[Any]:
        if POLICY not in self._files:
            raise InvalidPolicy(f"{POLICY} was not handed in")
        documents = await collectors.collect(self._files, states, self.workshop)
        engine = await shared_rego(self.workshop.resources)
        return await engine.results(self._files[POLICY], documents)

    async def _try(self, arguments: Json) -> str:
        try:
            (result,) = await self._results([await self.present()])
        except (InvalidPolicy, CannotCollect, Ungraded) as error:
            raise ToolError(_cause(error)) from error
        return f"result is {_shown(result)}"

    async def grade(self, answer: str, record: Record) -> Verdict:
        present = await self.present()
        found = ", ".join(map(label, violators(self.control, present, self.namespace)))
        real = Variant(f"the cluster itself ({found or 'no violation'})", not found, present)
        variants = [real, *cluster_variants(self)]
        try:
            results = await self._results([variant.state for variant in variants])
        except (InvalidPolicy, CannotCollect) as error:
            return Verdict(False, _cause(error), files=self._files)
        mistakes = [
            f"result is {_shown(result)} for {variant.description}"
            for variant, result in zip(variants, results, strict=True)
            if result is not variant.complies
        ]
        return replace(verdict(mistakes, len(variants)), files=self._files)


def _cause(error: Exception) -> str:
    return {
        InvalidPolicy: "the policy does not run: ",
        CannotCollect: "no data was collected: ",
    }.get(type(error), "") + str(error)


def _shown(result: Any) -> str:
    """Never the value itself, through which a policy could read what the agent may not."""
    if isinstance(result, bool):
        return json.dumps(result)
    return "undefined" if result is None else "neither true nor false"
