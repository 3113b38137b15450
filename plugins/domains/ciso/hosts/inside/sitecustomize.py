"""Lets Ansible's modules start from the installed bytecode, and not from a zip of the same source.

A module is piped into a new Python, which would spend most of its time compiling that zip.
"""

import sys

if sys.orig_argv[1:] == []:
    import gc
    from importlib import util

    gc.disable()  # It ends within a moment.
    if spec := util.find_spec("ansible"):
        # As in the zip, the package is empty: its own __init__ sets a controller up.
        sys.modules["ansible"] = util.module_from_spec(spec)
