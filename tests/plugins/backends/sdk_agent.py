"""An agent that reaches its model through the metering proxy with an official SDK."""

from nfrspec import api
from nfrspec.plugins.agents.outside import metering
from nfrspec.plugins.backends.protocols.reader import arguments_of

COMMON = {"model": "any", "extra_body": {"temperature": 0}}  # A real model must repeat itself.


def _openai(proxy):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=proxy.token)


def _functions(session):
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in session.gate.tools
    ]


async def chat(session, proxy, stream):
    messages = [{"role": "user", "content": session.goal}]
    tools = [{"type": "function", "function": function} for function in _functions(session)]
    async with _openai(proxy) as client:
        while True:
            request = COMMON | {"messages": messages, "tools": tools, "max_tokens": 24}
            if stream:
                async with client.chat.completions.stream(**request) as chunks:
                    await chunks.until_done()
                    reply = chunks.current_completion_snapshot
            else:
                reply = await client.chat.completions.create(**request)
            messages.append(said := reply.choices[0].message)
            if not said.tool_calls:
                return said.content
            for made in said.tool_calls:
                told = await session.gate.call(
                    made.function.name, arguments_of(made.function.arguments)
                )
                messages.append({"role": "tool", "tool_call_id": made.id, "content": told.text})


async def responses(session, proxy, stream):
    items = [{"role": "user", "content": session.goal}]
    tools = [{"type": "function"} | function for function in _functions(session)]
    async with _openai(proxy) as client:
        while True:
            request = COMMON | {"input": items, "tools": tools, "max_output_tokens": 24}
            if stream == "without the helper":
                *_, last = [
                    step async for step in await client.responses.create(**request, stream=True)
                ]
                reply = last.response
            elif stream:
                async with client.responses.stream(**request) as steps:
                    reply = await steps.get_final_response()
            else:
                reply = await client.responses.create(**request)
            items += reply.output
            if not (calls := [item for item in reply.output if item.type == "function_call"]):
                return reply.output_text
            for made in calls:
                told = await session.gate.call(made.name, arguments_of(made.arguments))
                result = {"call_id": made.call_id, "output": told.text}
                items.append({"type": "function_call_output"} | result)


async def messages(session, proxy, stream):
    from anthropic import AsyncAnthropic

    turns = [{"role": "user", "content": session.goal}]
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in session.gate.tools
    ]
    beta = {"anthropic-beta": "a-feature"}
    async with AsyncAnthropic(
        base_url=proxy.url, api_key=proxy.token, default_headers=beta
    ) as client:
        while True:
            request = COMMON | {"max_tokens": 24, "messages": turns, "tools": tools}
            if stream:
                async with client.messages.stream(**request) as steps:
                    reply = await steps.get_final_message()
            else:
                reply = await client.messages.create(**request)
            turns.append({"role": "assistant", "content": reply.content})
            if not (uses := [block for block in reply.content if block.type == "tool_use"]):
                return "".join(block.text for block in reply.content if block.type == "text")
            for made in uses:
                told = await session.gate.call(made.name, made.input)
                result = {"type": "tool_result", "tool_use_id": made.id, "content": told.text}
                turns.append({"role": "user", "content": [result]})


async def mix(session, proxy, models):
    async with _openai(proxy) as client:
        for model in models:
            reply = await client.responses.create(model=model, input=session.goal)
        made = await client.embeddings.create(model="vectors", input=session.goal)
    return f"{reply.output_text} {made.data[0].embedding}"


LOOPS = {"chat": chat, "responses": responses, "messages": messages}


class SdkAgent(api.Agent):
    backend = "required"

    def __init__(self, options):
        self._work = (LOOPS | {"mix": mix})[options["does"]]
        self._how = options.get("models") or options["stream"]

    async def start(self, resources):
        self._note = resources.note

    async def run(self, session):
        async with metering.served(session.meter, self._note) as proxy:
            return await self._work(session, proxy, self._how)


class Plain(api.Backend):
    """A third party's backend, which speaks no API."""

    model = "plain"

    async def complete(self, request, on_token):
        *_, last = request.messages
        if not last.answers:
            made = api.ToolCall("", request.tools[0].name, {})
            return api.Reply("I look.", [made], api.Usage(30, 3), extra={"mine": "my state"})
        state = request.messages[-2].extra["mine"]
        return api.Reply(f"RESOLVED: {last.text}, and {state} came back", usage=api.Usage(30, 3))


@api.hookimpl
def nfrspec_agents():
    options = api.object_schema({"does": {}, "stream": {}, "models": {}})
    return [api.Factory("sdk", "Calls the proxy with an official SDK.", SdkAgent, options)]


@api.hookimpl
def nfrspec_backends():
    return [api.Factory("plain", "Looks, and then answers.", lambda _: Plain())]
