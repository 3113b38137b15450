"""The least that httpx can do for the same calls. Prints the length of each.

python bare_loop.py BASE_URL TRIALS CONCURRENCY
"""

import asyncio
import json
import sys
import time

import httpx

PARAMETERS = {"type": "object", "properties": {"namespace": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_alerts", "parameters": PARAMETERS}}]
OPTIONS = {"model": "agent", "stream": True, "stream_options": {"include_usage": True}}


async def trial(client, url, seconds):
    messages = [{"role": "user", "content": "Resolve the incident."}]
    while True:
        start, called = time.perf_counter(), False
        body = OPTIONS | {"messages": messages, "tools": TOOLS}
        async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    called |= any(
                        "tool_calls" in c["delta"] for c in json.loads(line[6:])["choices"]
                    )
        seconds.append(time.perf_counter() - start)
        if not called:
            return
        messages.append({"role": "tool", "content": "checkout error rate above 5%"})


async def main(url, trials, concurrency):
    queue, seconds, tls = iter(range(trials)), [], httpx.create_ssl_context()

    async def slot():
        async with httpx.AsyncClient(verify=tls, timeout=None, trust_env=False) as client:
            for _ in queue:
                await trial(client, url, seconds)

    await asyncio.gather(*(slot() for _ in range(concurrency)))
    print(json.dumps(seconds))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
