"""Asks the `kyverno` program for the verdicts."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from nfrspec.api import InfraError, InputError, Json, Ungraded, parse_yaml, plain
from nfrspec.plugins.kyverno.autogen import rules_of
from nfrspec.plugins.kyverno.budget import refill
from nfrspec.plugins.kyverno.evaluator import require_support
from nfrspec.plugins.kyverno.matching import Request, blocks
from nfrspec.plugins.kyverno.policy import OUTSIDE_DATA, context_entries
from nfrspec.plugins.kyverno.results import InvalidPolicy, Result, Status
from nfrspec.plugins.support.processes.run import Finished, run_program

_SECONDS = 60
_COMMAND = "apply policies.yaml --resource resources.yaml --values-file values.yaml --policy-report"
_TELL_WHY = ("-v", "1")  # it refuses a policy
_versions: dict[str, str] = {}

Identity = tuple[str, str, str]  # kind, namespace and name: all that a report tells of a resource


class _Quoting(yaml.SafeDumper):
    """Quotes all text, as Go takes more bare words for flags and numbers than PyYAML does."""


_Quoting.add_representer(
    str, lambda d, text: d.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


async def version(program: str) -> str:
    if program not in _versions:
        finished = await run_program([program, "version"], seconds=_SECONDS)
        if not (found := re.search(r"^Version: *(\S+)", finished.stdout, re.MULTILINE)):
            raise InfraError(f"{program} does not tell its version: {finished.stderr[-500:]}")
        _versions[program] = found[1]
    return _versions[program]


async def apply(program: str, policies: list[Json], requests: list[Request]) -> list[Result]:
    for policy in policies:
        _require_offline(policy)
    # Reports name a policy without its kind, and some versions without its namespace.
    rules = {(p["metadata"]["name"], r["name"]): (p, r) for p in policies for r in rules_of(p)}
    if len({policy["metadata"]["name"] for policy in policies}) < len(policies):
        raise Ungraded("policies that share a name are not supported with the kyverno CLI")
    results = []
    for batch in _batches(requests) if policies else ():
        finished = await _run(program, policies, [requests[index] for index in batch.values()])
        for entry in _entries(finished):
            name, rule = entry["policy"].rpartition("/")[2], entry["rule"]
            # A failure shows as `warn` when the policy is annotated as not scored.
            status: Status = "fail" if entry["result"] == "warn" else entry["result"]
            if entry.get("message", "").startswith("compilation error"):
                raise InvalidPolicy(f"rule '{rule}': {entry['message'][:300]}")
            if (name, rule) not in rules:
                raise Ungraded(f"kyverno reports on the unexpected rule '{rule}' of '{name}'")
            for subject in entry["resources"]:
                kind, own_name = subject["kind"], subject.get("name", "")
                # Some versions put cluster-scoped resources in the namespace `default`.
                index = batch.get((kind, subject.get("namespace", ""), own_name))
                index = batch[kind, "", own_name] if index is None else index
                refill()
                refused = blocks(*rules[name, rule], requests[index], status)
                results.append(Result(name, rule, index, status, refused, entry.get("message", "")))
    return results


def _require_offline(policy: Json) -> None:
    """The program would call any address that a policy names, so it never sees such a policy."""
    for rule in policy["spec"]["rules"]:
        require_support(policy, rule)
        for entry in context_entries(rule):
            if sources := entry.keys() & OUTSIDE_DATA:
                raise Ungraded(f"context.{min(sources)} is not supported")


def _batches(requests: list[Request]) -> list[dict[Identity, int]]:
    """Variants of a resource share its name, so each goes into a run of its own."""
    batches: list[dict[Identity, int]] = []
    for index, request in enumerate(requests):
        name = request.resource["metadata"].get("name", "")
        identity = (request.resource["kind"], request.namespace_name, name)
        if all(identity in batch for batch in batches):
            batches.append({})
        next(batch for batch in batches if identity not in batch)[identity] = index
    return batches


async def _run(program: str, policies: list[Json], requests: list[Request]) -> Finished:
    labels = {r.namespace_name: r.namespace["metadata"]["labels"] for r in requests if r.namespace}
    values = {
        "apiVersion": "cli.kyverno.io/v1alpha1",
        "kind": "Values",
        "metadata": {"name": "values"},
        "globalValues": {"request.operation": "CREATE"},
        "namespaceSelector": [{"name": name, "labels": labels[name]} for name in labels],
    }
    files = {
        "policies": [_with_plain_messages(policy) for policy in policies],
        "resources": [request.resource for request in requests],
        "values": [values],
    }
    with tempfile.TemporaryDirectory(prefix="nfrspec-kyverno-") as folder:
        for name, documents in files.items():
            text = yaml.dump_all(plain(documents), Dumper=_Quoting)
            Path(folder, f"{name}.yaml").write_text(text, "utf-8")
        argv = [program, *_COMMAND.split(), *_TELL_WHY]
        return await run_program(argv, cwd=Path(folder), seconds=_SECONDS)


def _with_plain_messages(policy: Json) -> Json:
    """The program skips a policy for an unknown variable in a message, which decides nothing."""
    copy: Json = plain(policy)
    for validate in (rule["validate"] for rule in copy["spec"]["rules"] if "validate" in rule):
        if "message" in validate:
            validate["message"] = validate["message"].replace("{{", "{").replace("}}", "}")
    return copy


def _entries(finished: Finished) -> Iterator[Json]:
    """The results in the policy reports, which stand among rules of dashes and lines of prose."""
    if finished.code is None or finished.cut:
        raise InvalidPolicy("kyverno runs too long or prints too much with this policy")
    # Whatever it says of variables, it skips only the policies that a cluster would refuse.
    if re.search(r"^(Invalid Policies:|Policies Skipped)", finished.stdout, re.MULTILINE):
        said = re.sub(r"\x1b\[\d*m", "", finished.stderr)
        cause = re.search(r'policy validation error.*?"(.*)"', said)
        raise InvalidPolicy((cause[1] if cause else finished.stdout.strip())[:500])
    reports = re.findall(r"^apiVersion:.*?(?=^---|\Z)", finished.stdout, re.MULTILINE | re.DOTALL)
    if finished.code not in (0, 1) or (finished.code and not reports):  # 1 also means failures
        raise InfraError(f"kyverno failed: {(finished.stderr or finished.stdout).strip()[-500:]}")
    try:
        for report in parse_yaml("---\n".join(reports), "the output of kyverno"):
            yield from report.get("results") or ()
    except InputError as error:
        raise InfraError(str(error)) from error
