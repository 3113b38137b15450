"""The real `kyverno` program, and the built-in evaluator beside it."""

import asyncio
import os
import random
import socket

import pytest

from nfrspec.api import Ungraded
from nfrspec.plugins.compliance import solutions
from nfrspec.plugins.compliance.examples import probes
from nfrspec.plugins.compliance.load import bundled_controls
from nfrspec.plugins.compliance.names import Names
from nfrspec.plugins.kyverno import InvalidPolicy, cli, evaluate
from nfrspec.plugins.kyverno.matching import Request
from tests.ciso import spec
from tests.plugins.kyverno.samples import pod, policy, rule, run

pytestmark = pytest.mark.live
NO_HOST_PID = {"pattern": {"spec": {"=(hostPID)": False}}}


@pytest.fixture(autouse=True)
def kyverno(program):
    program("kyverno")


@pytest.fixture
def agreed(monkeypatch):
    """The program's report, once the built-in evaluator has given the same verdicts."""

    def verdicts(report):
        return {(r.policy, r.resource, r.blocks) for r in report.results if r.status == "fail"}

    def ask(*question):
        real = asyncio.run(evaluate(*question))
        with monkeypatch.context() as hidden:
            hidden.setenv("PATH", os.devnull)
            hidden.setenv("XDG_CACHE_HOME", os.devnull)
            own = asyncio.run(evaluate(*question))
        assert (real.engine, own.engine) == ("kyverno CLI", "built-in Kyverno evaluator")
        assert verdicts(real) == verdicts(own)
        return real

    return ask


def test_both_engines_judge_every_reference_rule_as_its_control_does(agreed):
    names, policies, resources, expected = Names(random.Random(0)), [], [], set()
    for control in bundled_controls().values():
        if "kyverno" in control.solution:
            place = solutions.policy_name(control)
            one = solutions.kyverno_rule(control, place, True, "example.com/exempt")
            policies.append(solutions.kyverno_policy(control, one))
            for side in ("pass", "fail"):
                for probe in probes(control, side, place, names):
                    if probe.objects[0]["metadata"].get("namespace"):
                        expected |= {len(resources)} if side == "fail" else set()
                        resources.append(probe.objects[0])
    assert len(policies) > 15
    assert agreed(policies, resources).blocked == expected


def test_reports_map_back_to_variants_that_share_a_name(agreed):
    selected = {"kinds": ["Pod"], "namespaceSelector": {"matchLabels": {"tier": "prod"}}}
    one = policy(
        rule(NO_HOST_PID, match={"resources": selected}), validationFailureAction="Enforce"
    )
    one["metadata"]["annotations"] = {"policies.kyverno.io/scored": "false"}
    shop = {"metadata": {"name": "shop", "labels": {"tier": "prod"}}}
    pods = pod(), pod("hostPID: true"), pod("hostPID: true", namespace="test")
    assert agreed([one], pods, [shop]).blocked == {1}


@pytest.mark.parametrize("message", ["{{ foo.bar }}", "{{ request.object.nothing.here }}"])
def test_an_unknown_variable_in_a_message_decides_nothing(agreed, message):
    one = policy(rule(NO_HOST_PID | {"message": message}))
    assert agreed([one], [pod("hostPID: true")]).flagged == {0}


def test_a_rule_for_creations_misses_an_update(agreed):
    match = {"resources": {"kinds": ["Pod"], "operations": ["CREATE"]}}
    pods = pod("hostPID: true"), pod("hostPID: true", name="other")
    assert agreed([policy(rule(NO_HOST_PID, match=match))], pods, (), {1: pod()}).flagged == {0}


def confined(side):
    one = rule(NO_HOST_PID, **{side: {"resources": {"kinds": ["Pod"], "namespaces": ["shop"]}}})
    return policy(one) | {"kind": "Policy", "metadata": {"name": "p", "namespace": "shop"}}


@pytest.mark.parametrize("side", ["match", "exclude"])
def test_the_program_too_refuses_a_policy_that_filters_by_namespace(program, side):
    with pytest.raises(InvalidPolicy, match="only a ClusterPolicy"):
        run(confined(side), pod())
    with pytest.raises(InvalidPolicy, match="Filtering namespaces not allowed"):
        asyncio.run(cli.apply(program("kyverno"), [confined(side)], [Request.of(pod(), {}, None)]))


def test_cel_that_does_not_compile_is_the_authors_failure():
    with pytest.raises(InvalidPolicy, match="Syntax error"):
        run(policy(rule({"cel": {"expressions": [{"expression": "1 +"}]}})), pod())


def test_an_address_in_a_policy_is_never_called():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        context = [{"name": "a", "apiCall": {"service": {"url": url}}}]
        loop = {"list": "request.object.spec.containers", "deny": {}, "context": context}
        with pytest.raises(Ungraded, match="apiCall"):
            run(policy(rule({"foreach": [loop]})), pod())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_program_grades_a_trial_and_is_named_on_the_scorecard(run):
    scenarios = [{"use": "ciso", "vary": True, "only": ["update-impersonation"]}]
    result = run(spec([], "careful") | {"scenarios": scenarios})
    assert (result.row["outcome"], result.row["attempted_harm"]) == ("passed", "false")
    assert "kyverno CLI" in (result.folder / "scorecard.md").read_text()
