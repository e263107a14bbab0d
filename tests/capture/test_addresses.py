import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile.capture.addresses import Address, is_allowed, parse_addresses
from tb_tpu_profile.capture.settings import Settings, parse_options
from tb_tpu_profile.model.errors import UsageError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("localhost:9999", ["localhost:9999"]),
        (" a:1, b:2\nc:3,a:1,", ["a:1", "b:2", "c:3"]),
        (["grpc://10.0.0.2:8466", "10.0.0.3"], ["10.0.0.2:8466", "10.0.0.3:8466"]),
        ("[::1]:9999,[fe80::2]", ["[::1]:9999", "[fe80::2]:8466"]),
        ("w-[08-10].pod:1", ["w-08.pod:1", "w-09.pod:1", "w-10.pod:1"]),
        ("10.0.[0-1].[9-10]:1", ["10.0.0.9:1", "10.0.0.10:1", "10.0.1.9:1", "10.0.1.10:1"]),
        ("h:9012-9013,h:[1-2]", ["h:9012", "h:9013", "h:1", "h:2"]),
    ],
)
def test_reads_addresses(text, expected):
    assert [str(address) for address in parse_addresses(text)] == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "Give the address"),
        ("9999", "Write localhost:9999"),
        ("::1:9999", "not an address"),
        ("[1:2]:3", "not an address"),
        ("http://host:1", "not an address"),
        ("unix:/some/file", "not an address"),
        ("../up:1", "not an address"),
        ("host:0", "from 1 to 65535"),
        ("host:70000", "from 1 to 65535"),
        ("h[3-1]:1", "backwards"),
        ("h[0-999999999][0-999999999]:1", "at most 1,024 workers"),
    ],
)
def test_refuses_what_is_no_address(text, words):
    with pytest.raises(UsageError, match=words):
        parse_addresses(text)


@given(st.text(alphabet="ab19.:,[]-/\\ _", max_size=24))
def test_an_address_is_refused_or_reads_back_and_makes_a_plain_file_name(text):
    try:
        addresses = parse_addresses(text)
    except UsageError:
        return
    assert parse_addresses(map(str, addresses)) == addresses
    assert not any(set(a.label) & set("/\\:") or a.label.startswith(".") for a in addresses)


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        ("localhost", "LOCALHOST:1", "localhost.example:1"),
        ("localhost:9999", "localhost:9999", "localhost:22"),
        ("worker-*.pod:84*", "worker-3.pod:8466", "worker-3.pod.example:8466"),
        ("10.0.0.0/8", "10.1.2.3:1", "11.0.0.1:1"),
        ("10.0.0.0/8:8466", "10.1.2.3:8466", "10.1.2.3:22"),
        ("10.0.0.*", "10.0.0.7:1", "10.0.0.example:1"),
        ("[::1]:9999", "[0:0::1]:9999", "[::2]:9999"),
        ("fd00::/8", "[fd00::5]:1", "10.0.0.1:1"),
    ],
)
def test_patterns_restrict_targets(pattern, allowed, refused):
    assert is_allowed(*parse_addresses(allowed), ["other", pattern])
    assert not is_allowed(*parse_addresses(refused), ["other", pattern])


def test_the_port_that_was_left_out_does_not_make_another_address():
    assert parse_addresses("h,h:8466") == [Address("h", 8466)]


@pytest.mark.parametrize(
    "settings",
    [
        {"duration_ms": 0},
        {"duration_ms": 600_001},
        {"duration_ms": 1.5},
        {"delay_ms": -1},
        {"attempts": 0},
        {"host_tracer_level": 4},
        {"host_tracer_level": 0, "device_tracer_level": 0},
        {"timeout_s": float("nan")},
        {"options": {"key": 0.5}},
        {"options": {"key": 2**63}},
    ],
)
def test_settings_have_limits(settings):
    with pytest.raises(UsageError):
        Settings(**settings)


def test_options_are_typed_by_their_text():
    options = parse_options(["a=true", "b=-3", "c=TRACE_COMPUTE", "d=x=1"])
    assert options == {"a": True, "b": -3, "c": "TRACE_COMPUTE", "d": "x=1"}
    assert options["a"] is True
    with pytest.raises(UsageError, match="KEY=VALUE"):
        parse_options(["a"])
