import pytest
from werkzeug.datastructures import Headers

from tb_tpu_profile.web.origin import is_foreign

HOST = {"Host": "board.test:6006"}
PROXY = {**HOST, "Origin": "https://proxy.test"}


@pytest.mark.parametrize(
    "headers",
    [
        HOST,
        {**HOST, "Origin": "http://board.test:6006"},
        {**PROXY, "Sec-Fetch-Site": "same-origin"},
        {**PROXY, "X-Forwarded-Host": "Proxy.test:443, inner.test"},
        {**PROXY, "Forwarded": 'for=unknown;host="proxy.test";proto=https'},
    ],
)
def test_scripts_and_the_tab_itself_pass(headers):
    assert not is_foreign("POST", Headers(headers))


@pytest.mark.parametrize(
    "headers",
    [
        PROXY,
        {**HOST, "Origin": "http://board.test:6007"},
        {**HOST, "Origin": "http://board.test:6006.other.test"},
        {**HOST, "Origin": "null"},
        {**HOST, "Origin": "http://["},
        {"Origin": "http://"},
        {**HOST, "Sec-Fetch-Site": "cross-site"},
        {**HOST, "Origin": "http://board.test:6006", "Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_pages_do_not(headers):
    assert is_foreign("POST", Headers(headers))


def test_another_site_may_link_to_a_download_but_not_fetch_it():
    assert not is_foreign("GET", Headers({**HOST, "Sec-Fetch-Site": "cross-site"}))
    assert is_foreign("GET", Headers({**PROXY, "Sec-Fetch-Site": "cross-site"}))
