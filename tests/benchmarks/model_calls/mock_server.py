"""A model that calls a tool five times and then answers, over HTTP or HTTPS. Prints its address.

python mock_server.py SECONDS [KEY_AND_CERTIFICATE]

A reply takes SECONDS from the request's last byte, in 8 pieces if it is streamed. Its pieces are
prepared in advance and sent by the clock, so that the server adds little error of its own. When
its input ends it prints how long each reply really took, and exits.
"""

import asyncio
import json
import re
import ssl
import sys
import time

TOOL_CALLS = 5
FIRST_PIECE_AT = 0.65  # of the whole time
USAGE = {"prompt_tokens": 120, "completion_tokens": 8, "total_tokens": 128}
HEAD = {"id": "reply", "created": 0, "model": "agent"}
WORDS = ["The ", "incident ", "in ", "the ", "shop ", "is ", "now ", "RESOLVED"]
ARGUMENTS = ['{"', "name", "space", '":', ' "', "shop", '"', "}"]


def response(kind, framing):
    return f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n{framing}\r\n\r\n".encode()


def whole(body):
    data = json.dumps(body).encode()
    return [response("application/json", f"Content-Length: {len(data)}") + data]


def chunk(event):
    data = f"data: {event if isinstance(event, str) else json.dumps(HEAD | event)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def reply(turn, streamed):
    """The bytes to send at each moment."""
    call = {"index": 0, "id": f"call_{turn}", "type": "function"}
    call["function"] = {"name": "get_alerts", "arguments": ""}
    if turn < TOOL_CALLS:
        finish = "tool_calls"
        pieces = [{"index": 0, "function": {"arguments": piece}} for piece in ARGUMENTS]
        pieces[0] = call | {"function": call["function"] | pieces[0]["function"]}
        deltas = [{"tool_calls": [piece]} for piece in pieces]
        call["function"] = call["function"] | {"arguments": "".join(ARGUMENTS)}
        message = {"content": None, "tool_calls": [call]}
    else:
        finish, message = "stop", {"content": "".join(WORDS)}
        deltas = [{"content": word} for word in WORDS]
    if not streamed:
        choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
        return whole(HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE})
    deltas[0]["role"] = "assistant"
    parts = [chunk({"choices": [{"index": 0, "delta": delta}]}) for delta in deltas]
    parts[0] = response("text/event-stream", "Transfer-Encoding: chunked") + parts[0]
    parts[-1] += chunk({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    parts[-1] += chunk({"choices": [], "usage": USAGE}) + chunk("[DONE]") + b"0\r\n\r\n"
    return parts


REPLIES = {(n, how): reply(n, how) for n in range(TOOL_CALLS + 1) for how in (True, False)}


class Connection(asyncio.Protocol):
    def __init__(self, seconds, lengths):
        self.seconds, self.lengths, self.unread = seconds, lengths, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.unread += data
        head, ended, body = self.unread.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: *(\d+)", head, re.I)
        if not ended or (length and len(body) < int(length[1])):
            return
        self.unread, start = b"", time.monotonic()
        if not body:
            self.transport.writelines(whole({"data": [{"id": "agent"}]}))
            return
        request = json.loads(body)
        turn = sum(message["role"] == "tool" for message in request["messages"])
        *early, last = REPLIES[turn, bool(request.get("stream"))]
        loop = asyncio.get_running_loop()
        for number, part in enumerate(early):
            share = FIRST_PIECE_AT + (1 - FIRST_PIECE_AT) * number / len(early)
            if self.seconds:
                loop.call_at(start + share * self.seconds, self.transport.write, part)
            else:
                self.transport.write(part)
        loop.call_at(start + self.seconds, self.finish, last, start)

    def finish(self, last, start):
        self.lengths.append(time.monotonic() - start)
        self.transport.write(last)


async def main(seconds, identity=None):
    loop, lengths, tls = asyncio.get_running_loop(), [], None
    if identity:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity)
    server = await loop.create_server(
        lambda: Connection(float(seconds), lengths), "127.0.0.1", 0, ssl=tls, backlog=512
    )
    port = server.sockets[0].getsockname()[1]
    print(f"{'https' if tls else 'http'}://127.0.0.1:{port}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(lengths))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
