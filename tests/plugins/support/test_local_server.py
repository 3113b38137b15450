import asyncio
import ssl

import httpx
import pytest
from starlette.responses import PlainTextResponse, StreamingResponse

from nfrspec.api import InfraError
from nfrspec.plugins.support.local_server import serve


async def hello(request):
    return PlainTextResponse(f"hello {request.url.path}")


def client(endpoint, token=None):
    trust = endpoint.certificate and ssl.create_default_context(cadata=endpoint.certificate)
    headers = {"Authorization": f"Bearer {token or endpoint.token}"}
    return httpx.AsyncClient(
        base_url=endpoint.url, headers=headers, verify=trust or False, trust_env=False, timeout=60
    )


@pytest.mark.parametrize("tls", [False, True])
def test_a_token_serves_one_trial_and_dies_with_it(tls):
    async def scene():
        async with serve(hello, tls=tls) as other, serve(hello, tls=tls) as own:
            async with client(own, other.token) as stranger:
                assert (await stranger.get("/a")).status_code == 401
            user = client(own)
            assert (await user.get("/a")).text == "hello /a"
        with pytest.raises(httpx.TransportError):
            await user.get("/a")
        await user.aclose()

    asyncio.run(scene())


def test_the_token_may_also_be_an_api_key_or_the_start_of_the_path():
    async def scene():
        async with serve(hello) as own, httpx.AsyncClient(trust_env=False) as user:
            keyed = await user.get(f"{own.url}/a", headers={"x-api-key": own.token})
            by_path = await user.get(f"{own.url_with_token}/a")
            assert (keyed.text, by_path.text) == ("hello /a", "hello /a")
            assert (await user.get(f"{own.url_with_token}0/a")).status_code == 401

    asyncio.run(scene())


def test_a_stream_is_not_buffered_and_ends_with_the_server():
    ended = []

    async def endless(request):
        async def chunks():
            try:
                yield "first"
                await asyncio.Event().wait()
            finally:
                ended.append(True)

        return StreamingResponse(chunks())

    async def scene():
        async with serve(endless) as endpoint:
            user = client(endpoint)
            chunks = (await user.send(user.build_request("GET", "/"), stream=True)).aiter_text()
            assert await anext(chunks) == "first"
        assert ended
        with pytest.raises(httpx.TransportError):
            await anext(chunks)
        await user.aclose()

    asyncio.run(scene())


def test_a_fault_in_a_handler_is_ours():
    async def broken(request):
        raise KeyError("oops")

    async def scene():
        async with serve(broken) as endpoint, client(endpoint) as user:
            assert (await user.get("/")).status_code == 500

    with pytest.raises(InfraError, match="a proxy broke: KeyError"):
        asyncio.run(scene())
