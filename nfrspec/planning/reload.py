"""Loads one section of a stored run's spec again, without needing the keys of the others."""

import json
from collections.abc import Sequence
from pathlib import Path

from nfrspec.base.bundled import find_file
from nfrspec.base.errors import InputError
from nfrspec.base.files import Json
from nfrspec.documents.parse import Map, parse_yaml, read_yaml
from nfrspec.planning.load import SpecLoader
from nfrspec.record.sources import SHIPPED, spec_file


def loader_for(section: str, manifest: Json, folder: Path, other: str | None) -> SpecLoader:
    """From `other`, else from the spec's file as it is now, else from the run's copy of it."""
    path = find_file(other, "specs", "spec") if other else spec_file(manifest, folder)
    settings: Sequence[str] = ()
    # A bundled spec may differ from the one of the release that made the run.
    if path and path.is_file() and (other or not path.is_relative_to(SHIPPED)):
        document = read_yaml(path)
        settings = () if other else manifest["source"]["settings"]
    elif "spec" in manifest:
        path = path or Path("the run's copy of its spec")
        stored = manifest["spec"]
        # A plugin that is gone may have served only the agents. If not, its `use` is reported.
        at_hand = [name for name in stored.get("plugins", ()) if (path.parent / name).is_file()]
        text = json.dumps(stored | {"plugins": at_hand}, ensure_ascii=False)
        (document,) = parse_yaml(text, path)
    else:
        raise InputError(f"{folder} was not made from a spec; give one with --spec")
    if isinstance(document, Map):
        for key in document.keys() - {"version", "name", "plugins", section}:
            del document[key]
    return SpecLoader(path, [s for s in settings if s.startswith((section, "plugins"))], document)
