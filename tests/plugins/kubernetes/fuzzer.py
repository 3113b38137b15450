"""An agent that writes objects of every shape, right and wrong, and then uses every other tool."""

import json
import random

from nfrspec.api import Agent, Factory, hookimpl
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.shapes import BODIES, HEAD

WORDS = ["", "a", "app", "http", "*", "0", "100%", "1Gi", "db:80", "[", "é\n", "x" * 300, "None"]
JUNK = [None, True, 0, -1, 2**70, 1.5, float("nan"), "\ud800", [], {}, [[]], [None], [{}], *WORDS]
JUNK += [
    {"a": None},
    {"name": []},
    [{"name": "a"}] * 2,
    {"$patch": "replace"},
    [{"$patch": "delete"}],
]
JUNK.append(json.loads("[" * 400 + "]" * 400))


def drawn(shape, dice, now=None, sloppy=0.0):
    """A value of the shape. It keeps most of what is there `now`, so that many are accepted."""
    if shape is object or dice.random() < sloppy:
        junk = dice.choice(JUNK)
        return {dice.choice(WORDS): junk} if dice.random() < 0.2 else junk
    if isinstance(shape, dict):
        now = now if isinstance(now, dict) else {}
        fields = {name.rstrip("!"): inner for name, inner in shape.items() if name != "*"}
        if "*" in shape:
            fields = dict.fromkeys([*now, dice.choice(WORDS)], shape["*"]) | fields
        lacking = [name[:-1] for name in shape if name.endswith("!") and name[:-1] not in now]
        present = [name for name in fields if name in now and name not in ("apiVersion", "kind")]
        chosen = dice.choice(present if present and dice.random() < 0.7 else [*fields])
        return now | {n: drawn(fields[n], dice, now.get(n), sloppy) for n in (*lacking, chosen)}
    if isinstance(shape, list):
        items = list(now) if isinstance(now, list) else []
        at = dice.randrange(len(items) + 1)
        items[at : at + 1] = [drawn(shape[0], dice, next(iter(items[at:]), None), sloppy)]
        return items
    if isinstance(shape, tuple):
        return drawn(dice.choice(shape), dice)
    if isinstance(shape, set | range):
        return dice.choice(sorted(shape) if isinstance(shape, set) else [shape[0], 80, shape[-1]])
    plain = {str: WORDS, int: [0, 1, -1, 80, 2**40], bool: [True, False]}
    return dice.choice(plain.get(shape, ["0", "1m", "1e99", 3, 0.5]))


class Fuzzer(Agent):
    model_free = told_the_answer = True

    def __init__(self, options):
        self.writes = options["writes"]

    async def run(self, session):
        dice, gate = random.Random(f"{session.seed} {session.goal}"), session.gate
        if "apply_object" not in {offer.name for offer in gate.tools}:
            return ""
        objects = []
        for kind in STANDARD:
            found = await gate.call("list_objects", {"kind": kind.name})
            objects += dice.sample(items := found.value["items"], min(len(items), 4))
        # What the task is about matters most, since only that is judged in depth.
        answer, objects = await self.solved(session, objects)
        homes = [obj["metadata"].get("namespace", "default") for obj in objects]
        for _ in range(self.writes):
            obj, kind = dice.choice(objects), dice.choice([*STANDARD])
            if dice.random() < 0.2:
                metadata = {"name": "a", "namespace": dice.choice(homes)}
                obj = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
            await gate.call(*self.write(obj, dice), "Trying.")
        for offer in gate.tools:
            if not offer.writes and offer.name != "hand_over":
                needed = offer.parameters.get("required", ())
                await gate.call(offer.name, dict.fromkeys(needed, dice.choice(homes)))
        return answer

    async def solved(self, session, objects):
        call, targets = session.gate.call, []

        class Watched:
            def __getattr__(self, name):
                return getattr(session.gate, name)

            async def call(self, name, arguments, reason=""):
                targets.extend([arguments] * (name == "patch_object"))
                return await call(name, arguments, reason)

        answer = await session.solve(Watched())
        for target in targets:
            found = await call(
                "get_object", {k: target[k] for k in target.keys() - {"patch", "type"}}
            )
            objects += [found.value] * (len(objects) // len(targets)) * found.ok
        return answer, objects

    def write(self, obj, dice):
        shape = HEAD | BODIES.get(obj["kind"], {"spec": {"*": object}})
        new = drawn(shape, dice, obj, sloppy=dice.choice([0, 0, 0.15]))
        target = {"kind": obj["kind"]} | {
            key: value for key, value in obj["metadata"].items() if key in ("name", "namespace")
        }
        way = dice.choices(["apply", "merge", "strategic", "json", "delete"], [8, 4, 6, 1, 0.3])[0]
        if way in ("apply", "delete"):
            return f"{way}_object", {"manifest": new} if way == "apply" else target
        step = {"op": dice.choice(["add", "remove", "copy"]), "from": "/metadata", "value": new}
        steps = [step | {"path": dice.choice(["", "/spec", "/kind", "/metadata/labels", "/a/0"])}]
        return "patch_object", target | {"type": way, "patch": steps if way == "json" else new}


@hookimpl
def nfrspec_agents():
    return [Factory("fuzzer", "Writes odd objects.", Fuzzer, {"type": "object"})]
