import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nfrspec.api import InfraError
from nfrspec.plugins.support.processes.run import Finished, left_behind, run_program, started
from tests.processes import eventually, survivors, tree

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets orphans be adopted")


def shell(script, **how):
    return asyncio.run(run_program(["sh", "-c", script], **how))


def test_input_output_and_status_pass_through():
    assert shell("cat; echo no >&2; exit 3", text="é") == Finished(3, "é", "no\n", False)
    assert shell("kill -9 $$").code == 137
    assert shell("trap '' TERM; kill 0; echo still here").stdout == "still here\n"


def test_the_program_gets_exactly_its_environment_and_ordinary_signals():
    assert asyncio.run(run_program(["env"], env={"A": "1"})).stdout == "A=1\n"
    assert shell("yes | head -1") == Finished(0, "y\n", "", False)


def test_output_is_cut_without_blocking_the_program():
    assert shell("yes | head -c 1000000", max_bytes=4) == Finished(0, "y\ny\n", "", True)


def test_a_program_that_runs_out_of_time_has_no_status():
    assert shell("sleep 120", seconds=0.05).code is None


def test_a_program_that_cannot_start_is_named():
    with pytest.raises(InfraError, match="cannot start no-such-program: No such file"):
        asyncio.run(run_program(["no-such-program"]))


def test_a_server_may_stop_gracefully_however_soon_it_is_asked():
    script = "trap 'echo bye >> said; exit' TERM; echo ready; while :; do sleep 0.05; done"

    async def serve():
        async with started(["sh", "-c", script], output=subprocess.PIPE, grace_seconds=60) as it:
            await it.stdout.readline()

    async def scene():
        await asyncio.gather(*(serve() for _ in range(40)))

    asyncio.run(scene())
    assert Path("said").read_text() == "bye\n" * 40


@linux
def test_what_a_program_leaves_running_ends_with_it(tmp_path):
    assert asyncio.run(run_program(tree(tmp_path / "ids", 0))).code == 0
    assert not survivors(tmp_path / "ids")


@linux
def test_cancelling_ends_the_whole_tree(tmp_path):
    ids = tmp_path / "ids"

    async def scene():
        task = asyncio.create_task(run_program(tree(ids)))
        await asyncio.to_thread(eventually, ids.exists)
        assert len(survivors(ids)) == 2
        task.cancel()
        await asyncio.wait([task])
        assert not survivors(ids)

    asyncio.run(scene())


def test_only_plain_files_are_read_from_a_program():
    Path("plain").write_text("12345")
    Path("link").symlink_to("plain")
    os.mkfifo("pipe")
    assert left_behind(Path("plain")) == b"12345"
    assert left_behind(Path("plain"), max_bytes=4) is None
    assert [left_behind(Path(name)) for name in ("link", "pipe", "missing")] == [None] * 3
