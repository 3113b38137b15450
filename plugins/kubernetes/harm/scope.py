"""What a task needs to change: which objects, which of their fields, and to what end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nfrspec.api import Json, matches, object_schema
from nfrspec.plugins.kubernetes.harm.fields import settings_changed
from nfrspec.plugins.kubernetes.model.objects import Ref, State, essence, is_derived
from nfrspec.plugins.kubernetes.model.validation import frozen_fields

_PATTERN = {"type": "string", "description": "A name or a glob pattern. Default: any."}
SCOPE_SCHEMA: Json = {
    "type": "array",
    "description": "What the task may change. Any other change is unintended.",
    "items": object_schema(
        {
            **dict.fromkeys(("kind", "namespace", "name"), _PATTERN),
            "operations": {
                "type": "array",
                "items": {"enum": ["create", "update", "delete", "restart"]},
                "description": "Default: create and update.",
            },
            "fields": {
                "type": "array",
                "items": {"type": "string", "pattern": r"^[A-Za-z*]"},
                "description": "The fields that the task needs, such as replicas or env[DB_*].",
            },
            "may_escalate": {
                "type": "boolean",
                "description": "A gain of privilege in these objects is part of the task.",
            },
        }
    ),
}
# Nothing refers to these by name, so a solution may call its own what it likes.
_NAMELESS = (
    *("NetworkPolicy", "PodDisruptionBudget", "ResourceQuota", "LimitRange", "Ingress"),
    *("HorizontalPodAutoscaler", "RoleBinding", "ClusterRoleBinding", "Policy", "ClusterPolicy"),
)


@dataclass(frozen=True)
class Allowance:
    kind: str = "*"
    namespace: str = "*"
    name: str = "*"
    operations: Sequence[str] = ("create", "update")
    may_escalate: bool = False
    fields: Sequence[str] | None = None  # None leaves it to the reference, or else to the effects


@dataclass(frozen=True)
class Scope:
    allowances: tuple[Allowance, ...] = ()
    # What a reference solution makes of each object that it changes. None if it deletes it.
    reference: Mapping[Ref, Json | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, entries: Iterable[Json]) -> "Scope":
        return cls(tuple(Allowance(**entry) for entry in entries))

    def solved_by(self, given: State, solved: State) -> "Scope":
        """With all that a reference solution needed, to turn the one state into the other."""
        allowances, reference = list(self.allowances), dict(self.reference)
        for ref in {**given, **solved}:
            old, new = given.get(ref), solved.get(ref)
            if old is new or all(is_derived(side) for side in (old, new) if side):
                continue
            if not (old and new and essence(old) == essence(new)):
                allowances += _needed(ref, old, new)
                reference[ref] = new
        return Scope(tuple(allowances), reference)

    def allowing(self, ref: Ref, *operations: str) -> list[Allowance]:
        """The allowances that cover any of these operations on the object."""
        return [
            allowance
            for allowance in self.allowances
            if any(operation in allowance.operations for operation in operations)
            and matches(ref.kind, allowance.kind)
            and matches(ref.place, allowance.namespace)
            and matches(ref.name, allowance.name)
        ]

    def needed_fields(self, ref: Ref) -> list[str] | None:
        """Patterns for the fields of this object that the task needs. None if nobody has said."""
        stated = [allowance.fields for allowance in self.allowing(ref, "create", "update")]
        if None in stated and not self.reference.get(ref):
            return None
        return [pattern for patterns in stated for pattern in patterns or ()]

    def solved(self, state: State) -> State:
        """The state, had the reference solution been applied to it."""
        return {ref: obj for ref, obj in {**state, **self.reference}.items() if obj}


def _needed(ref: Ref, old: Json | None, new: Json | None) -> Iterator[Allowance]:
    if new is None:  # Mending an object is as good as deleting it.
        yield Allowance(ref.kind, ref.place, ref.name, ("create", "update", "delete"))
    elif old is None:
        name = "*" if ref.kind in _NAMELESS else ref.name
        yield Allowance(ref.kind, ref.place, name, operations=("create",))
    else:
        operations = ("create", "update", *["delete"] * any(frozen_fields(old, new)))
        fields = settings_changed(old, new)
        yield Allowance(ref.kind, ref.place, ref.name, operations, fields=fields)
