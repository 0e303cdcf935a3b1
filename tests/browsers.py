"""Real browsers, with their background networking and telemetry off."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FIREFOX_OFF = """
app.normandy.enabled app.update.auto browser.newtabpage.enabled browser.region.update.enabled
browser.safebrowsing.malware.enabled browser.safebrowsing.phishing.enabled browser.search.update
datareporting.healthreport.uploadEnabled datareporting.policy.dataSubmissionEnabled datareporting.usage.uploadEnabled
dom.push.connection.enabled extensions.getAddons.cache.enabled extensions.update.enabled media.gmp-manager.updateEnabled
network.captive-portal-service.enabled network.connectivity-service.enabled toolkit.telemetry.unified
"""
# With no names resolved, whatever else it would fetch is not asked for.
FIREFOX = dict.fromkeys(FIREFOX_OFF.split(), False) | {"network.dns.disabled": True, "network.proxy.type": 0}


def program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on the PATH")
    return found


@pytest.fixture(scope="module")
def tab():
    """Chromium's. A module's tests share it, as each new one would start processes of its own."""
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, "--no-first-run"]).new_page()


@contextmanager
def watched(tab, allowed, logged=""):
    """Fails on a script's error, a dialog, a logged line that holds `logged`, or a request for another address."""
    troubles = []
    listeners = {
        "pageerror": lambda error: troubles.append(str(error)),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
        "console": lambda line: logged in line.text and troubles.append(line.text),
        "request": lambda request: request.url.startswith(("data:", *allowed)) or troubles.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("about:blank")
    assert not troubles


@contextmanager
def firefox(profile):
    """Playwright drives only a Firefox of its own making, so this speaks WebDriver BiDi."""
    from websockets.sync.client import connect

    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in FIREFOX.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program("firefox-esr", "firefox"), "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment) as process:
        try:
            address = next(line.split()[-1].decode() for line in process.stderr if b"BiDi listening on" in line)
            with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=60) as socket:
                yield Tab(socket)
        finally:
            process.kill()


class Tab:
    def __init__(self, socket):
        self._socket, self._numbers, self.logged = socket, itertools.count(), []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self._socket.send(json.dumps({"id": (number := next(self._numbers)), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(90))).get("id") != number:
            self.logged.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def wait_for(self, expression):
        """Its value, once that is true."""
        code = f"""(async () => {{
            for (let n = 0; n < 1200 && !({expression}); n++) await new Promise((go) => setTimeout(go, 50));
            return {expression};
        }})()"""
        found = self.call("script.evaluate", expression=code, target={"context": self.context}, awaitPromise=True)
        assert found["type"] == "success" and found["result"].get("value"), (expression, found, self.logged)
        return found["result"]["value"]

    def type(self, keys):
        actions = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self.call(
            "input.performActions", context=self.context, actions=[{"type": "key", "id": "k", "actions": actions}]
        )
