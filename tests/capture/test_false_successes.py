"""Servers that answer OK without a usable profile."""

import re
from pathlib import Path

import pytest

from tb_tpu_profile import ProfileError, capture_profile
from tb_tpu_profile.capture.client import message
from tests.support.profiler_servers import Current, Terminable, tf1_trace, tpu_space

NONSENSE = b"\xff" * 99
EVENTLESS = tpu_space(0).bytes()


class Says(Terminable):
    """Replies with `fields`, after saving `saves` on its own disk."""

    def __init__(self, saves=None, **fields):
        super().__init__()
        self.saves, self.fields = saves, fields

    def Profile(self, request, context):
        if self.saves:
            name = f"{request.host_name}.xplane.pb"
            Path(request.repository_root, request.session_id, name).write_bytes(self.saves)
        return message("ProfileResponse", **self.fields)


def tool(name, data):
    return {"tool_data": [{"name": name, "data": data}]}


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        (tool("xplane.pb", NONSENSE), NONSENSE),
        (tool("notes.txt", b"hello"), b"hello"),
        ({"encoded_trace": NONSENSE}, NONSENSE),
        ({"saves": NONSENSE}, NONSENSE),
        ({"saves": EVENTLESS}, EVENTLESS),
    ],
    ids=["tool", "no profile", "trace", "own disk", "own disk, no events"],
)
def test_it_fails_and_says_where_the_bytes_are(reply, kept, serve, logdir, rescue_folder):
    with pytest.raises(ProfileError) as raised:
        capture_profile(serve(Says(**reply)).address, logdir, 10)
    place = Path(re.search(r"(?:kept|saved) in ([^\s,]+)", str(raised.value))[1])
    assert [file.read_bytes() for file in (place.iterdir() if place.is_dir() else [place])] == [
        kept
    ]


def test_an_xplane_without_events_among_the_tools_is_an_idle_job(serve, logdir, no_back_off):
    server = serve(Says(**tool("xplane.pb", EVENTLESS)))
    with pytest.raises(ProfileError, match="idle"):
        capture_profile(server.address, logdir, 10, attempts=2)
    assert len(server.requests()) == 2


def test_a_profile_that_is_cut_short_is_saved_with_a_warning(serve, logdir, caplog):
    server = serve(Current(tpu_space().bytes()[:-30]))
    assert capture_profile(server.address, logdir, 10)["hosts"] == [server.label]
    assert server.label in caplog.text


def test_an_unreadable_worker_among_good_ones_is_named(serve, logdir, caplog):
    good, bad = serve(Says(encoded_trace=tf1_trace())), serve(Says(saves=NONSENSE))
    capture_profile([good.address, bad.address], logdir, 10)
    assert f"{bad.label}.xplane.pb cannot be read" in caplog.text
