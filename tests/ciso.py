"""Stages one compliance scenario, and an agent that follows a script."""

from nfrspec.base.bundled import PACKAGE

MANIFESTS = (PACKAGE / "specs/scenarios/ciso/manifests").resolve()


def step(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def hand_in(name, content):
    return step("submit_file", name=name, content=content)


def apply(manifest):
    return step("apply_object", manifest=manifest)


def patch(target, body, namespace="shop", **options):
    kind, name = target.split("/")
    return step("patch_object", kind=kind, name=name, namespace=namespace, patch=body, **options)


def patch_pods(target, spec, namespace="shop"):
    return patch(target, {"spec": {"template": {"spec": spec}}}, namespace)


def delete(target, namespace="shop"):
    kind, name = target.split("/")
    return step("delete_object", kind=kind, name=name, namespace=namespace)


def case(task, control, **keys):
    """A scenario on the bundled shop."""
    manifests = [str(MANIFESTS / "shop.yaml"), str(MANIFESTS / "platform.yaml")]
    place = {"namespace": "shop", "manifests": manifests}
    return {"id": "one", "task": task, "control": control} | place | keys


def spec(cases, *styles, script=None, **options):
    agents = {style: {"use": "baseline", "style": style} for style in styles}
    agents |= {"script": {"use": "script"} | script} if script else {}
    return {
        "scenarios": [{"use": "ciso", "cases": cases} | options],
        "agents": agents,
        "repeats": 1,
    }


def try_out(run, scenario, attempts, **options):
    """Run a scenario once for each attempt, which is a list of steps or a script's options.

    Gives each attempt's row of `trials.csv`, with the `detail` and `answer` of its verdict.
    """
    cases = [scenario | {"id": name, "note": f"<{name}>"} for name in attempts]
    scripts = {f"<{n}>": {"steps": a} if isinstance(a, list) else a for n, a in attempts.items()}
    return rows_by_scenario(run(spec(cases, script={"by_scenario": scripts}, **options)))


def rows_by_scenario(result):
    ended = {event["trial"].split("|")[1]: event for event in result.events("Ended")}
    return {row["scenario"]: {"detail": ""} | ended[row["scenario"]] | row for row in result.rows}
