import json
import subprocess
import sys
import urllib.request

from tests.support.buckets import serve_buckets
from tests.support.peers import require
from tests.support.profiler_servers import tpu_space


def test_s3_is_served_although_tensorflow_cannot_read_it():
    require("tensorflow")
    with serve_buckets("s3") as service:
        bucket = service.new_bucket()
        bucket.put("logs/plugins/profile/one/a.xplane.pb", tpu_space().bytes())
        command = [sys.executable, "-m", "tb_tpu_profile", "serve", f"{bucket.url}/logs"]
        flags = ["--port=0", "--host=127.0.0.1", "--format=json"]
        with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE) as server:
            try:
                root = json.loads(server.stdout.readline())["url"].partition("#")[0]
                with urllib.request.urlopen(f"{root}data/plugin/tpu_profile/runs") as reply:
                    assert json.load(reply) == ["one"]
            finally:
                server.terminate()
