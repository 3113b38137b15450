"""Reads control files, and proves a user's control on its own examples."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    ToolError,
    Ungraded,
    check,
    parse_yaml,
    plain,
    problem_at,
    read_text,
    unknown,
)
from nfrspec.plugins.compliance import solutions
from nfrspec.plugins.compliance.control import REGO_FRAME, WORKLOADS, Control
from nfrspec.plugins.compliance.examples import built
from nfrspec.plugins.compliance.expressions import (
    ExpressionError,
    require_cel,
    value_of,
    variables,
)
from nfrspec.plugins.compliance.rbac import BINDINGS
from nfrspec.plugins.compliance.rego import InvalidPolicy
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import ref_of

PACKAGE = Path(str(files("nfrspec")))
_KINDS = [k.name for k in STANDARD if k.namespaced or k.name in ("Namespace", *BINDINGS)]
_NAMESPACE = "shop"


@cache
def bundled_controls() -> Mapping[str, Control]:
    """Like code, they are no input of a run, so they are not read with `read_text`."""
    paths = sorted((PACKAGE / "specs" / "controls").glob("*.yaml"))
    found = (_control(parse_yaml(path.read_text("utf-8"), path)[0], "") for path in paths)
    return {control.id: control for control in found}


def read_controls(path: Path) -> dict[str, Control]:
    """The controls in a file, or in the YAML files of a folder."""
    listed = sorted(path.glob("[!.]*")) if path.is_dir() else []
    paths = [file for file in listed if file.suffix.lower() in (".yaml", ".yml")]
    problems, controls = Problems(), dict[str, Control]()
    for file in paths if path.is_dir() else [path]:
        with problems.gather():
            for node, control in _in_file(read_text(file), file.absolute()):
                if control.id in controls or control.id in bundled_controls():
                    message = f"there is a control '{control.id}' already; give this another id"
                    problems.append(problem_at(node, "id", message))
                controls[control.id] = control
    problems.raise_if_any()
    if not controls:
        raise InputError(Problem("there are no controls here", path))
    return controls


@cache
def _in_file(text: str, path: Path) -> list[tuple[Any, Control]]:
    documents = parse_yaml(text, path)
    nodes = [node for one in documents for node in (one if isinstance(one, list) else [one])]
    problems, found = Problems(), []
    for node in nodes:
        with problems.gather():
            if not isinstance(node, dict):
                raise InputError(Problem("expected lines of `key: value`", path, 1))
            found.append((node, proved(node, str(path))))
    problems.raise_if_any()
    return found


def _control(node: Json, source: str) -> Control:
    fields = plain(node)
    fields.pop("version", None)
    kinds = WORKLOADS if fields["kinds"] == "pods" else tuple(fields["kinds"])
    checked_in_rego = {"rego": fields["check"]["rego"]} if "rego" in fields["check"] else {}
    solution = checked_in_rego | fields.get("solution", {})
    return Control(**fields | {"kinds": kinds, "solution": solution, "source": source})


@cache
def _schema() -> Json:
    schema: Json = json.loads((PACKAGE / "schemas" / "control.schema.json").read_text("utf-8"))
    return schema


def proved(node: Json, source: str) -> Control:
    """The control, once its check agrees with each example and its fix mends each failing one."""
    Problems(check(node, _schema())).raise_if_any()
    _check_parts(node).raise_if_any()
    control, problems = _control(node, source), Problems()
    for side, examples in node["examples"].items():
        for index in range(len(examples)):
            try:
                fault = _fault_in(control, control.examples[side][index], side)
            except (InvalidPolicy, Ungraded) as error:
                raise InputError(problem_at(node["check"], "rego", _own_lines(error))) from error
            if fault:
                problems.append(problem_at(examples, index, fault))
    problems.raise_if_any()
    return control


def _own_lines(error: Exception) -> str:
    """The engine counts the lines of the frame as well."""
    offset = REGO_FRAME.count("\n")
    said = re.sub(r"^line (\d+)", lambda line: f"its line {int(line[1]) - offset}", str(error))
    return f"this Rego does not run: {said}"


def _check_parts(node: Json) -> Problems:
    problems, on_pods = Problems(), node["kinds"] == "pods"
    for kinds in (() if on_pods else node["kinds"], node.get("related", ())):
        for index, kind in enumerate(kinds):
            if kind not in _KINDS:
                problems.append(problem_at(kinds, index, unknown("kind", kind, _KINDS)))
    solution = node.get("solution", {})
    fix = solution.get("fix", {})
    if fix == "prune" and not {*node["kinds"]} <= {"Role", *BINDINGS}:
        problems.append(problem_at(solution, "fix", "only roles and bindings can be pruned"))
    recipe = {} if fix == "prune" else fix
    examples = [one for side in node["examples"].values() for one in side]
    strays = [(one, "object") for one in examples] if on_pods else []
    strays += [(one, k) for one in (*examples, recipe) for k in ("pod", "container") if not on_pods]
    for holder, key in strays:
        if key in holder:
            use = "`pod` and `container`" if on_pods else "`object`, or say `kinds: pods`"
            problems.append(problem_at(holder, key, f"'{key}' does not fit these kinds; use {use}"))
    for holder, key in [(node["check"], "cel"), *((recipe, key) for key in recipe)]:
        if isinstance(holder.get(key), str):
            with problems.gather():
                require_cel(holder, key)
    for holder in (node["check"], solution):
        text = holder.get("rego", "violates(")
        if "violates(" not in text or re.search(r"(?m)^\s*(package|import) ", text):
            message = "give only rules such as `violates(obj) if ...`, with no package or import"
            problems.append(problem_at(holder, "rego", message))
    return problems


def _fault_in(control: Control, example: Json, side: str) -> str:
    try:
        objects = built(control, example, _NAMESPACE, "example").objects
        state = {ref_of(obj): obj for obj in load_objects(objects, _NAMESPACE)}
    except (InputError, ToolError) as error:
        return f"Kubernetes would refuse this example: {error}"
    if objects[0]["kind"] not in control.kinds:
        return f"the control is not for the kind {objects[0]['kind']}"
    obj = state[ref_of(objects[0])]
    try:
        if "cel" in control.check:
            value_of(control.check["cel"], variables(obj, control.related_to(obj, state)))
    except ExpressionError as error:
        return f"the check ends in an error: {error}. Read an optional field as a.?b.orValue(c)"
    if bool(control.offenders(state, _NAMESPACE)) != (side == "fail"):
        return f"this example should {side}, and the check says that it does not"
    if side == "pass" or "fix" not in control.solution:
        return ""
    try:
        edits = solutions.fix(control, obj, state, _NAMESPACE)
        written = load_objects(filter(None, edits.values()), _NAMESPACE)
    except (ExpressionError, InputError, ToolError, KeyError, TypeError) as error:
        return f"the fix does not apply to this example: {error}"
    after = {ref: one for ref, one in state.items() if ref not in edits}
    after |= {ref_of(one): one for one in written}
    return "the fix does not mend this example" if control.offenders(after, _NAMESPACE) else ""
