"""What it costs to run a playbook on a scenario's hosts, against one `ansible-playbook` for each.

Usage: python tests/benchmarks/host_checks.py [CONTROL]
"""

import asyncio
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from nfrspec.plugins.compliance.hosts import CONTROLS, NEW_HOST, PLAYBOOK, reference_files
from nfrspec.plugins.domains.ciso.hosts.ansible import on_generated


def cpu_seconds(work):
    def used():
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(who)[:2]) for who in whose)

    before = used()
    work()
    return used() - before


def plain_ansible(playbook):
    """The reference playbook only reads, so it may run on this machine."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, PLAYBOOK).write_text(playbook)
        command = [sys.executable, "-m", "ansible.cli.playbook", "-i", "host,", "-c", "local"]
        command += ["-e", f"ansible_python_interpreter={sys.executable}", PLAYBOOK]
        env = {
            "HOME": folder,
            "LANG": "C.UTF-8",
            "PATH": "/usr/bin:/bin",
            "ANSIBLE_PIPELINING": "1",
        }
        subprocess.run(command, cwd=folder, env=env, input=b"", capture_output=True, check=True)


def in_nfrspec(playbook, hosts):
    runs = asyncio.run(on_generated(playbook, hosts))
    assert [run.error for run in runs] == [""] * len(hosts), runs


if __name__ == "__main__":
    control = CONTROLS[next(iter(sys.argv[1:]), "5.2.7")]
    playbook = reference_files(control, "")[PLAYBOOK]
    hosts = [NEW_HOST, *(host for _, host in control.variants(NEW_HOST))]
    plain = cpu_seconds(lambda: plain_ansible(playbook))
    ours = cpu_seconds(lambda: in_nfrspec(playbook, hosts)) / len(hosts)
    print(
        f"CPU for each of {len(hosts)} hosts: ansible-playbook {plain:.2f} s, nfrspec {ours:.2f} s"
    )
    print(f"nfrspec needs {ours / plain:.0%} as much.")
