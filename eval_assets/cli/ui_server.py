"""The server behind `ui`. It serves the runs' reports itself, and passes every other request on to Dagster.

Dagster's web server cannot serve files of ours. With both on one address, a scorecard's link to its report needs no
host or port, and so also works for a run that was made before the UI was started.
"""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from aiohttp import ClientError, ClientSession, ClientTimeout, ClientWebSocketResponse, DummyCookieJar, WSMsgType, web
from yarl import URL

from eval_assets.errors import BadInput
from eval_assets.reports.html import page_of
from eval_assets.reports.stored import stored_report
from eval_assets.store import Store
from eval_assets.support.home import REPORT_PATH

HOST = "127.0.0.1"
_OWN_HOSTS = (HOST, "localhost", "::1")
_NOT_PASSED_ON = {"connection", "content-length", "keep-alive", "transfer-encoding", "upgrade"}


async def serve(
    store: Store, port: int, dagster_port: int, dagster: Sequence[str], environment: Mapping[str, str]
) -> int:
    """Run the `dagster` command, and serve in front of it until it ends. Gives its exit code."""
    async with ClientSession(timeout=ClientTimeout(), auto_decompress=False, cookie_jar=DummyCookieJar()) as session:
        front = _Front(store, session, URL.build(scheme="http", host=HOST, port=dagster_port))
        application = web.Application(client_max_size=2**26)
        application.router.add_get(REPORT_PATH + "/{run}", front.report)
        application.router.add_route("*", "/{rest:.*}", front.pass_on)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, HOST, port).start()
            except OSError as error:
                raise BadInput(f"cannot listen on port {port}: {error.strerror}. Give another with --port.") from None
            process = await asyncio.create_subprocess_exec(*dagster, env=environment)
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, _stop, process, number)
            return await process.wait()
        finally:
            await runner.cleanup()


def _stop(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(OSError):  # there may be no terminal
        if number == signal.SIGINT and os.tcgetpgrp(0) == os.getpgrp():
            return  # Ctrl-C has reached Dagster too, and a second signal would cut its shutdown short
    with suppress(ProcessLookupError):
        process.send_signal(number)


class _Front:
    def __init__(self, store: Store, session: ClientSession, dagster: URL) -> None:
        self._store, self._session, self._dagster = store, session, dagster

    async def report(self, request: web.Request) -> web.Response:
        """The report is made from the store, so it is there for a run on any machine, and never shows erased text."""
        # A page on another site could otherwise point its own host name at this address, and read the report.
        if request.url.host not in _OWN_HOSTS:
            raise web.HTTPForbidden(text=f"Reports are served only to {HOST}. Have your proxy send that as the Host.")
        try:
            text = await asyncio.to_thread(lambda: page_of(stored_report(self._store, request.match_info["run"])))
        except BadInput as error:
            raise web.HTTPNotFound(text=str(error)) from None
        return web.Response(text=text, content_type="text/html", headers={"Cache-Control": "no-store"})

    async def pass_on(self, request: web.Request) -> web.StreamResponse:
        url = self._dagster.join(URL(f"/{request.raw_path.lstrip('/')}", encoded=True))
        try:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                return await self._pass_on_socket(request, url)
            headers, body = _end_to_end(request.headers), await request.read()
            async with self._session.request(
                request.method,
                url,
                headers=headers,
                data=body,
                allow_redirects=False,
                skip_auto_headers=["Accept-Encoding"],
            ) as reply:
                return web.Response(status=reply.status, headers=_end_to_end(reply.headers), body=await reply.read())
        except ClientError:
            raise web.HTTPServiceUnavailable(text="Dagster is starting.", headers={"Refresh": "2"}) from None

    async def _pass_on_socket(self, request: web.Request, url: URL) -> web.WebSocketResponse:
        protocols = [each.strip() for each in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if each]
        headers = {name: request.headers[name] for name in ("Host", "Origin") if name in request.headers}
        async with self._session.ws_connect(url, protocols=protocols, headers=headers, max_msg_size=0) as dagster:
            browser = web.WebSocketResponse(protocols=protocols)
            await browser.prepare(request)
            await asyncio.gather(_relay(browser, dagster), _relay(dagster, browser))
        return browser


async def _relay(
    source: web.WebSocketResponse | ClientWebSocketResponse, sink: web.WebSocketResponse | ClientWebSocketResponse
) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type == WSMsgType.TEXT:  # GraphQL subscriptions send nothing else
                await sink.send_str(message.data)
    await sink.close()


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _NOT_PASSED_ON}
