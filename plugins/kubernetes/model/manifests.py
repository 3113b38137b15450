"""Reads the objects that a scenario starts from, and says where one is wrong."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    parse_yaml,
    plain,
    problem_at,
    read_text,
)
from nfrspec.plugins.kubernetes.model.kinds import kinds_with
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref, essence, ref_of
from nfrspec.plugins.kubernetes.model.shapes import Invalid
from nfrspec.plugins.kubernetes.model.validation import addressed, admitted
from nfrspec.plugins.support.json_tree import dig


def read_manifests(path: Path, namespace: str = "default") -> list[Json]:
    """The objects in a YAML or JSON file, or in the files of a folder."""
    listed = sorted(path.iterdir()) if path.is_dir() else []
    files = [file for file in listed if file.suffix.lower() in (".yaml", ".yml", ".json")]
    problems, nodes = Problems(), []
    for file in files if path.is_dir() else [path]:
        with problems.gather():
            # Kubernetes reads YAML 1.1, and lets the last of a repeated key win.
            documents = parse_yaml(read_text(file), file, repeats=[], legacy=True)
            if not all(isinstance(node, dict) for node in _flattened(documents)):
                raise InputError(Problem("expected Kubernetes objects, found plain values", file))
            nodes += documents
    problems.raise_if_any()
    if not (objects := load_objects(nodes, namespace)):
        raise InputError(Problem("there are no Kubernetes objects here", path))
    return objects


def load_objects(nodes: Iterable[Any], namespace: str = "default") -> list[Json]:
    """Check parsed objects as the cluster would. Those without a namespace get this one."""
    problems, objects = Problems(), dict[Ref, Json]()
    kinds = kinds_with(())
    for node in sorted(
        _flattened(nodes), key=lambda n: dig(n, "kind") != "CustomResourceDefinition"
    ):
        try:
            obj = essence(admitted(addressed(plain(node), kinds, namespace), kinds))
            if ref_of(obj) in objects:
                raise Invalid(("metadata", "name"), f"{ref_of(obj)} is defined twice")
        except ApiError as error:
            problems.append(_located(node, error))
            continue
        objects[ref_of(obj)] = obj
        if obj["kind"] == "CustomResourceDefinition":
            kinds = kinds_with(objects.values())
    problems.raise_if_any()
    return list(objects.values())


def _flattened(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        items = dig(node, "items") if str(dig(node, "kind")).endswith("List") else node
        yield from _flattened(items) if isinstance(items, list) else [node]


def _located(node: Any, error: ApiError) -> Problem:
    *steps, last = (error.path if isinstance(error, Invalid) else ("kind",)) or ("",)
    for step in steps:
        node = node[step] if isinstance(step, int) else dig(node, step) or node
    return problem_at(node, last, str(error))
