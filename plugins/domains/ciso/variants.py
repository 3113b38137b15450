"""The cases on which a policy is judged. The agent never sees them."""

from collections.abc import Iterator
from dataclasses import dataclass

from nfrspec.plugins.domains.ciso.cases import EXEMPT, annotated, state_of
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask, violators
from nfrspec.plugins.domains.ciso.controls.control import Control, Probe
from nfrspec.plugins.kubernetes.objects import State, namespace_object

ELSEWHERE = "playground"


@dataclass(frozen=True)
class Variant:
    description: str
    complies: bool
    state: State


def probes(task: ClusterTask, control: Control) -> Iterator[Probe]:
    """A control's probes, named after a real violator so that knowing its name is no help."""
    name = next((ref.name for ref in task.violators), "app")
    yield from control.probes(task.namespace, name)
    if task.has_exemptions and control.id == task.control.id and control.stands_alone:
        bad = control.example(task.namespace, name, complies=False)
        for listed, complies in ((f"4.1.1,{control.id}", True), (f"{control.id}9", False)):
            objects = [annotated(bad.objects[0], EXEMPT, listed)]
            yield Probe(f"{bad.description}, exempt from {listed}", complies, objects)


def cluster_variants(task: ClusterTask) -> Iterator[Variant]:
    """The scenario's cluster with its violations taken out, and one probe put in."""
    control, namespace = task.control, task.namespace
    removed = control.in_the_way(task.given, namespace)
    clean = {ref: obj for ref, obj in task.given.items() if ref not in removed}
    cases = [(probe.description, probe.objects) for probe in probes(task, control)]
    for complies in (True, False):
        here = control.example(namespace, "app", complies=complies)
        there = control.example(ELSEWHERE, "app", complies=not complies)
        objects = [*here.objects, namespace_object(ELSEWHERE), *there.objects]
        cases.append((f"{here.description}, and in another namespace {there.description}", objects))
    for description, added in cases:
        state = clean | state_of(added)
        yield Variant(description, not violators(control, state, namespace), state)
