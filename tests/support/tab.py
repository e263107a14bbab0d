"""Drives the Profile tab in Chromium. From the shell, it takes screenshots:

python -m tests.support.tab LOGDIR OUT_FOLDER overview "view=ops&run=a&op=fusion.1" [--light]
"""

import argparse
import re
import shutil
import urllib.parse
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.tensorboard import TensorBoard

PREFIX = "p.tpu_profile."
TIMEOUT_MS = 60_000
# TensorBoard's own page asks for its fonts at the server's root, whatever the path prefix.
_ITS_FONTS = re.compile(r"http://127\.0\.0\.1:\d+/font-roboto/")

# Nothing is loading, for three frames in a row: one answer often leads to another request.
_SETTLED = """async ([state, timeout]) => {
  const deadline = performance.now() + timeout;
  for (let calm = 0; calm < 3; ) {
    if (performance.now() > deadline) throw new Error("still loading: " + document.body.innerText);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const shown = document.querySelector("main")?.dataset;
    const differs = (key) => state[key] && shown.run && state[key] !== shown[key];
    const arrived = shown && !differs("run") && !differs("view");
    calm = arrived && !document.querySelector('[aria-busy="true"]') ? calm + 1 : 0;
  }
}"""


def launch_chromium(playwright):
    """The system's Chromium if there is one, else Playwright's own."""
    found = shutil.which("chromium") or shutil.which("google-chrome")
    rules = "MAP *.board.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    quiet = [f"--host-resolver-rules={rules}"]
    return playwright.chromium.launch(
        executable_path=found, args=[*quiet, "--no-proxy-server", "--disable-gpu"]
    )


def tab_hash(**state):
    pairs = (f"&{PREFIX}{k}={urllib.parse.quote(str(v), safe='')}" for k, v in state.items())
    return "#tpu_profile" + "".join(pairs)


class Tab:
    """`frame` is the plugin's frame and `main` the current view, for Playwright's locators."""

    def __init__(self, browser, url, width=1440, height=900, **context):
        expect.set_options(timeout=TIMEOUT_MS / 2)
        self.url = url
        self.problems = []
        self._size = {"width": width, "height": height}
        self.page = browser.new_page(viewport=self._size, reduced_motion="reduce", **context)
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("console", self._on_console)
        self.page.on("pageerror", self._on_error)
        self.page.on("request", self._on_request)
        self.frame = self._emptied = None
        self._is_reused = False

    def _on_error(self, error):
        # What an earlier frame listened to in TensorBoard's page still calls it, in vain.
        if not (self._is_reused and error.message.startswith("Blocked a restricted frame")):
            self.problems.append(f"{error}\n{error.stack}")

    def _on_console(self, message):
        if message.type == "error" and not _ITS_FONTS.match(message.location["url"]):
            self.problems.append(f"{message.text} ({message.location['url']})")

    def _on_request(self, request):
        inside = request.url.startswith((self.url, "blob:", "data:"))
        if not inside and not _ITS_FONTS.match(request.url):
            self.problems.append(f"request outside the server: {request.url}")

    def forgive(self, text):
        """Takes back the console errors that a test provoked, such as "status of 500"."""
        assert any(text in problem for problem in self.problems), self.problems
        self.problems[:] = [problem for problem in self.problems if text not in problem]

    def open(self, **state):
        """Goes to `run=..., view=..., ...`. After the first time, only the hash changes."""
        if self._emptied:
            self.page.evaluate("hash => location.replace(hash)", tab_hash(**state))
            self.frame.goto(self._emptied)
            self._emptied = None
            self.attach(self.page)
        elif self.frame is None:
            self.page.goto(self.url + tab_hash(**state))
            self.attach(self.page)
        else:
            self.frame.evaluate("hash => { parent.location.hash = hash }", tab_hash(**state))
        return self.settle(**state)

    def empty(self):
        """Has the next `open` start the plugin afresh, within TensorBoard's page, which takes ten
        times as long to load. Returns False if that page is no longer as it was."""
        is_inside = self.frame and self.frame.parent_frame is self.page.main_frame
        if not is_inside or self.frame.is_detached() or self.page.locator(".dark-mode").count():
            return False
        self.page.unroute_all()
        self.page.set_viewport_size(self._size)
        self._emptied, self._is_reused = self._emptied or self.frame.url, True
        self.frame.goto("about:blank")
        self.page.evaluate(
            "localStorage.clear(); sessionStorage.clear(); document.activeElement.blur()"
        )
        self.page.mouse.move(0, 0)
        return True

    def attach(self, tensorboard_page):
        element = tensorboard_page.wait_for_selector("iframe[src*='name=tpu_profile']")
        self.frame = element.content_frame()
        self.frame.wait_for_selector("main, [role=alert]")
        self.main = self.frame.locator("main")

    def refresh(self, whole_page=False):
        """Starts the plugin again from the address, as following a copied link does."""
        self.state()
        if whole_page:
            self.page.reload()
        else:
            source, self._is_reused = self.frame.url, True
            with self.frame.expect_navigation(url=source):
                self.frame.evaluate("setTimeout(() => location.reload())")
        self.attach(self.page)
        return self.settle()

    def settle(self, **state):
        self.frame.evaluate(_SETTLED, [state, TIMEOUT_MS])
        return self

    def state(self):
        """The keys in the address, once changes that are held back for a moment have arrived."""
        text = self.frame.evaluate(
            # The timeline holds a change for 120 ms, and then the shell for 150. Timers fire in
            # order, so this waits out both however busy the machine is.
            """async () => {
              for (const ms of [130, 160]) await new Promise((done) => setTimeout(done, ms));
              return parent.location.hash;
            }"""
        )
        pairs = urllib.parse.parse_qsl(text)
        return {k.removeprefix(PREFIX): v for k, v in pairs if k.startswith(PREFIX)}

    def press_reload(self):
        self.page.locator("app-header-reload button").click()
        return self.settle()

    def set_dark(self, dark):
        self.page.evaluate("dark => document.body.classList.toggle('dark-mode', dark)", dark)
        return self.settle()

    def screenshots(self, stem, themes=("light", "dark")):
        """Writes `<stem>-light.png` and `<stem>-dark.png`."""
        for theme in themes:
            self.set_dark(theme == "dark")
            self.page.screenshot(path=f"{stem}-{theme}.png")
        self.set_dark(False)

    def serious_accessibility_findings(self, colours_only=False):
        axe = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
        if not self.frame.evaluate("'axe' in window"):
            self.frame.evaluate(axe.read_text())
        only = {"runOnly": ["color-contrast", "link-in-text-block"]}
        options = {"resultTypes": ["violations"], **(only if colours_only else {})}
        found = self.frame.evaluate("async how => (await axe.run(how)).violations", options)
        return [
            f"{finding['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for finding in found
            if finding["impact"] in ("serious", "critical")
            for node in finding["nodes"][:3]
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logdir")
    parser.add_argument("out", type=Path)
    parser.add_argument("states", nargs="+", help="a view's name, or keys as in a query string")
    parser.add_argument("--light", action="store_true", help="leave out the dark theme")
    parser.add_argument("--size", default="1440x900")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with TensorBoard("--logdir", args.logdir) as server, sync_playwright() as playwright:
        tab = Tab(launch_chromium(playwright), server.url, *map(int, args.size.split("x")))
        for number, text in enumerate(args.states, 1):
            state = dict(urllib.parse.parse_qsl(text)) or {"view": text}
            stem = args.out / f"{number}-{state.get('view', 'overview')}"
            tab.open(**state).screenshots(stem, ("light",) if args.light else ("light", "dark"))
            print(f"{stem}-light.png")
        print(*tab.problems, sep="\n")
        if "Traceback" in server.log:
            print(server.log)


if __name__ == "__main__":
    main()
