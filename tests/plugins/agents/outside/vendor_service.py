"""A hosted agent that is configured once, from its variables. It takes its port as an argument."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError

from tests.plugins.agents.outside.specs import PRELUDE

exec(PRELUDE, client := {})


def refused(attempt):
    try:
        attempt()
    except HTTPError as error:
        return error.code


class Agent(BaseHTTPRequestHandler):
    def do_POST(self):
        json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if os.path.exists(hang := os.environ.get("HANG_ONCE", "")):  # noqa: PTH110
            os.remove(hang)  # noqa: PTH107
            time.sleep(600)
        work = [client["call"]("get_alerts"), client["chat"]()] if configured else ["RESOLVED"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"answer": [os.getpid(), *early, *work]}).encode())


early = []
if configured := "NFRSPEC_MCP_URL" in os.environ:
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    found = client["post"](os.environ["NFRSPEC_MCP_URL"], os.environ["NFRSPEC_MCP_TOKEN"], listing)
    early = [len(found["result"]["tools"]), refused(lambda: client["call"]("get_alerts"))]
    early += [refused(client["chat"])]
time.sleep(float(os.environ.get("SLOW_START", 0)))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Agent).serve_forever()
