"""The child process in which regopy runs, because it can crash, hang and print.

It imports nothing of nfrspec, so that it starts quickly. Its argument is the folder of regopy.
"""

import json
import os
import re
import resource
import sys
import threading
import time
from contextlib import suppress
from typing import Any


def _watch_memory(max_bytes: int) -> None:
    """regopy does not start under the system's limits on memory."""
    unit = 1 if sys.platform == "darwin" else 1024
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < max_bytes:
        time.sleep(0.05)
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(1)


def _judge(policy: str, documents: list[Any]) -> dict[str, Any]:
    """The results stop short where regopy gives up."""
    import regopy

    interpreter, results = regopy.Interpreter(), []
    try:
        interpreter.add_module("policy.rego", policy)
    except regopy.RegoError as error:
        cause = re.search(r"\(errormsg \d+:(.*)\)", str(error))
        return {"invalid": cause[1] if cause else "it is not Rego"}
    with suppress(regopy.RegoError, ValueError):
        bundle = interpreter.build("result := data.check.result")
        for document in documents if bundle.ok() else ():
            interpreter.set_input_term(json.dumps(document, ensure_ascii=False))
            text = str(interpreter.query_bundle(bundle))  # An error is not JSON.
            results.append(None if text == "undefined" else json.loads(text)["bindings"]["result"])
    return {"results": results}


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    policy, documents, max_bytes = json.load(sys.stdin.buffer)
    threading.Thread(target=_watch_memory, args=[max_bytes], daemon=True).start()
    with os.fdopen(os.dup(1), "w") as reply:
        os.dup2(2, 1)
        json.dump(_judge(policy, documents), reply)
