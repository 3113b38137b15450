"""Stages one compliance scenario, and an agent that follows a script."""

from nfrspec.files import PACKAGE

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


def spec(cases, agents, **options):
    """`agents` gives each name the style of a baseline, a list of steps, or a script's options."""

    def agent(given):
        if isinstance(given, str):
            return {"use": "baseline", "style": given}
        return {"use": "script"} | ({"steps": given} if isinstance(given, list) else given)

    return {
        "scenarios": [{"use": "ciso", "cases": cases} | options],
        "agents": {name: agent(given) for name, given in agents.items()},
        "repeats": 1,
    }


def outcomes(result):
    """Each agent's row of `trials.csv`, with the verdict's `detail` and `answer`."""
    ended = {event["trial"].split("|")[0]: event for event in result.events("Ended")}
    return {row["agent"]: {"detail": ""} | ended[row["agent"]] | row for row in result.rows}
