"""How the tab presents itself to TensorBoard, and the tab that reports a failure to load."""

import importlib.util
import json
from typing import Any

from tensorboard.backend import http_util
from tensorboard.plugins import base_plugin
from werkzeug import Request, Response

NAME = "tpu_profile"  # XProf has "profile", and TensorBoard exits if two plugins share a name
_XPROF_MODULES = ("xprof", "tensorboard_plugin_profile")

_FAILURE_PAGE = """export function render() {
  const message = document.createElement("pre");
  message.setAttribute("role", "alert");
  message.style.cssText = "padding:24px;white-space:pre-wrap;background:#fff;color:#b3261e";
  message.textContent = %s;
  document.body.append(message);
}"""


class Tab(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = NAME

    def is_active(self) -> bool:
        # Looking for runs here would hold up every page load, and an empty tab offers Capture.
        return True

    def frontend_metadata(self) -> Any:
        beside_xprof = any(importlib.util.find_spec(name) for name in _XPROF_MODULES)
        return base_plugin.FrontendMetadata(
            es_module_path="/index.js", tab_name="TPU Profile" if beside_xprof else "Profile"
        )


class BrokenTab(Tab):
    def __init__(self, cause: str) -> None:
        self._message = (
            f"tb-tpu-profile could not be loaded.\n\n{cause}\n\n"
            "Reinstall it, then start TensorBoard again. TensorBoard's log has the traceback."
        )

    def get_plugin_apps(self) -> dict[str, Any]:
        @Request.application
        def serve(request: Request) -> Response:
            if request.path.endswith("/index.js"):
                page = _FAILURE_PAGE % json.dumps(self._message)
                return http_util.Respond(request, page, "text/javascript")
            return http_util.Respond(request, self._message, "text/plain", code=500)

        return {"/*": serve}
