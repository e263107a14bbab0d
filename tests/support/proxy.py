"""A reverse proxy like Jupyter's: it strips a prefix that the server behind knows nothing of."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, headers, body):
        with contextlib.suppress(ConnectionError):  # the browser cancelled the request
            self.send_response(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


@contextlib.contextmanager
def stripping_proxy(target_url, prefix):
    """Yields the address of the server behind. The Host header becomes that server's own."""

    class Handler(Quiet):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.reply(404, [], b"outside the prefix")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            with contextlib.closing(http.client.HTTPConnection(urlsplit(target_url).netloc)) as to:
                to.request(self.command, self.path.removeprefix(prefix), body, headers)
                answer = to.getresponse()
                return self.reply(answer.status, answer.getheaders(), answer.read())

        do_GET = do_POST = forward

    with serving(Handler) as port:
        yield f"http://127.0.0.1:{port}{prefix}/"


@contextlib.contextmanager
def foreign_page(html):
    """Yields the address of a page on another site than 127.0.0.1."""

    class Handler(Quiet):
        def do_GET(self):
            self.reply(200, [("Content-Type", "text/html")], html.encode())

    with serving(Handler) as port:
        yield f"http://localhost:{port}/"
