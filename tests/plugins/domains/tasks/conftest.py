import os
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def task(tmp_path):
    """Write a task under `tasks/`. Each of the keys that name a script takes the script's text."""
    os.environ |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    os.environ["JOURNAL"] = str(tmp_path / "journal")

    def write(name, **settings):
        (folder := Path("tasks", name)).mkdir(parents=True)
        for key in settings.keys() & {"setup", "verifier", "cleanup", "health", "solution"}:
            note = f'echo {key} >> "$JOURNAL"\n' * (key != "health")
            (folder / f"{key}.sh").write_text(f"#!/usr/bin/env bash\n{note}{settings[key]}\n")
            settings[key] = f"{key}.sh"
        document = {"script": [{"prompt": f"Do {name}."}]} | settings
        (folder / "task.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return folder

    return write
