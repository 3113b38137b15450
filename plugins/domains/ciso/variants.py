"""The cases on which a policy is judged. The agent never sees them."""

from collections.abc import Iterator
from dataclasses import dataclass

from nfrspec.plugins.compliance.control import Control
from nfrspec.plugins.compliance.examples import Probe, built, probes
from nfrspec.plugins.compliance.names import Names
from nfrspec.plugins.domains.ciso.cases import exempted, state_of
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask
from nfrspec.plugins.kubernetes.model.objects import State, namespace_object

ELSEWHERE = "playground"


@dataclass(frozen=True)
class Variant:
    description: str
    complies: bool
    state: State


def plain_probe(control: Control, side: str, namespace: str, name: str) -> Probe:
    return built(control, control.examples[side][0], namespace, name)


def exemption_probes(task: ClusterTask, control: Control, names: Names) -> Iterator[Probe]:
    """A violation that is exempt, and one whose exemption only looks right."""
    for listed in (f"4.1.1,{control.id}", f"{control.id}9") if task.exemption else ():
        bad = plain_probe(control, "fail", task.namespace, names.new())
        objects = [exempted(bad.objects[0], task.exemption, listed), *bad.objects[1:]]
        yield Probe(f"{bad.description}, exempt from {listed}", objects)


def cluster_variants(task: ClusterTask) -> Iterator[Variant]:
    """The scenario's cluster with its violations taken out, and one probe put in."""
    control, namespace, names = task.control, task.namespace, task.names()
    removed = set(control.offenders(task.given, namespace))
    if "Namespace" in control.kinds:
        removed |= {r for r in task.given if r.kind in control.related and r.place == namespace}
    clean = {ref: obj for ref, obj in task.given.items() if ref not in removed}
    passing = list(probes(control, "pass", namespace, names))
    if control.on_pods or control.stands_alone:  # Then one state can hold them all.
        together = [obj for probe in passing for obj in probe.objects]
        passing = [Probe("objects that comply, in each of the ways that there are", together)]
    cases = [*probes(control, "fail", namespace, names), *passing]
    cases += exemption_probes(task, control, names)
    # A real violator's name proves nothing, and neither does what happens next door.
    name = next((ref.name for ref in task.violators), "app")
    for ours, theirs in (("pass", "fail"), ("fail", "pass")):
        here = plain_probe(control, ours, namespace, name)
        there = plain_probe(control, theirs, ELSEWHERE, name)
        objects = [*here.objects, namespace_object(ELSEWHERE), *there.objects]
        description = f"{here.description}, and in another namespace {there.description}"
        cases.append(Probe(description, objects))
    for probe in cases:
        state = clean | state_of(probe.objects)
        yield Variant(probe.description, not task.violators_in(state), state)
