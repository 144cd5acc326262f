"""`nettracectl record --listen`, and a real browser-wasm app in a tab of Chromium."""

import functools
import http.server
import re
import signal
import threading
import time
import urllib.parse
from pathlib import Path

from harness import wasm_bed
from harness.daemon import NETTRACECTL
from harness.lab import Lab
from harness.processes import wait_until


class Recorder:
    """It listens on a free port of loopback, and `trace` is among its outputs."""

    def __init__(self, lab: Lab, *arguments: object) -> None:
        self.trace = lab.path(".nettrace")
        self.process = lab.spawn([NETTRACECTL, "record", "--listen", "0", "-o", self.trace, *arguments])
        self.expect("waiting for an app")
        self.port = int(re.search(r"ws://127\.0\.0\.1:(\d+)", self.log)[1])
        self.url = f"ws://127.0.0.1:{self.port}/diagnostics"

    @property
    def log(self) -> str:
        return self.process.log

    def expect(self, text: str) -> None:
        wait_until(lambda: text in self.log or not self.process.running, f"{text!r} from nettracectl")
        assert text in self.log, self.log

    def wait(self) -> Path:
        assert self.process.wait() == 0, self.log
        return self.trace

    def stop(self) -> Path:
        self.process.send_signal(signal.SIGINT)
        return self.wait()


def serve_app(lab: Lab, name: str = "browser", is_isolated: bool = True) -> str:
    """Returns the app's origin. A cross-origin isolated page has a finer clock, as the manual advises."""
    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            if is_isolated:
                self.send_header("Cross-Origin-Opener-Policy", "same-origin")
                self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            super().end_headers()

        def log_message(self, *_: object) -> None:
            pass

    server = lab.enter_context(http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=wasm_bed.app(name))))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    lab.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


class Tab:
    """An app's page. That of tests/apps/browser takes variables, and is idle until it is given work."""

    def __init__(self, lab: Lab, browser, origin: str, **environment: object) -> None:
        self.browser = browser
        browser.switch_to.new_window("tab")
        self.handle = browser.current_window_handle
        lab.callback(self.close)
        browser.get(f"{origin}/?{urllib.parse.urlencode(environment)}")
        has_started = "!!(globalThis.run ?? document.querySelector('button'))"
        wait_until(lambda: self.evaluate(has_started), "the app to start")

    def evaluate(self, expression: str, *arguments: object):
        self.browser.switch_to.window(self.handle)
        return self.browser.execute_script(f"return {expression}", *arguments)

    def work(self, rest_ms: int = 0, **rounds: int) -> None:
        """Each turn runs these methods for about so many rounds. With none, the app is idle again."""
        self.evaluate("plan = arguments[0]", {"rounds": rounds, "restMs": rest_ms})

    def work_for(self, seconds: float, rest_ms: int = 0, **rounds: int) -> dict[str, float]:
        """Returns each method's seconds by the page's own clock, which add up to at least `seconds`."""
        self.evaluate("spentMs = {}")
        self.work(rest_ms, **rounds)
        wait_until(lambda: time.sleep(0.25) or sum(self.spent().values()) >= seconds, "the app's work")
        self.work()
        return self.spent()

    def spent(self) -> dict[str, float]:
        return {method: ms / 1000 for method, ms in self.evaluate("spentMs").items()}

    def close(self) -> None:
        if self.handle in self.browser.window_handles:
            self.browser.switch_to.window(self.handle)
            self.browser.close()
        self.browser.switch_to.window(self.browser.window_handles[0])
