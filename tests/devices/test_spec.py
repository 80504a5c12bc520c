import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvm_acl.core.errors import ValidationError
from tvm_acl.core.target import Target
from tvm_acl.devices.address import Address, count_devices, open_link, parse_address


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (" Local ", Address("local")),
        ("qemu", Address("qemu")),
        ("QEMU:Raspberry-Pi-4", Address("qemu", Target.parse("cortex-a72"))),
        ("ssh://My_Board", Address("ssh", host="My_Board")),
        ("ssh://pi@board.local:2222/", Address("ssh", user="pi", host="board.local", port=2222)),
        ("ssh://pi@lab@[::1]", Address("ssh", user="pi@lab", host="::1")),
        ("rpc://127.0.0.1:9090", Address("rpc", host="127.0.0.1", port=9090)),
        ("rpc://board:9090/pi", Address("rpc", host="board", port=9090, key="pi")),
        ("tracker://[::1]:9190/Pi-5", Address("tracker", host="::1", port=9190, key="Pi-5")),
    ],
)
def test_names_are_read_and_written(spec, expected):
    assert parse_address(spec) == expected
    assert parse_address(str(expected)) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("qmeu", "did you mean 'qemu'"),
        ("shh://board", "did you mean 'ssh'"),
        ("pi@board", "did you mean 'ssh://pi@board'"),
        ("qemu:cortex-a766", "did you mean 'cortex-a76'"),
        ("qemu:x86_64", "emulates aarch64"),
        ("", "choose from local, qemu"),
        (None, "a device is a name"),
        ("ssh:board", "must have the form ssh://"),
        ("ssh://-v", "must have the form"),
        ("ssh://-v@board", "must have the form"),
        ("ssh://board;true", "must have the form"),
        ("ssh://$(true)", "must have the form"),
        ("ssh://[::1%$(true)]", "not an IPv6 address"),
        ("rpc://board", "must have the form rpc://host:port"),
        ("rpc://board:0", "at least 1"),
        ("rpc://board:65536", "at most 65535"),
        ("tracker://farm:9190", "must have the form tracker://host:port/key"),
        ("tracker://farm:9190/two words", "must have the form"),
    ],
)
def test_bad_names_are_refused(spec, message):
    with pytest.raises(ValidationError, match=message):
        parse_address(spec)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["ssh://", "rpc://", "tracker://"]), st.text("a1:/@[]-% ;é\n", max_size=9))
def test_no_host_or_user_can_be_an_option_or_a_command(scheme, rest):
    try:
        address = parse_address(scheme + rest)
    except ValidationError:
        return
    for word in (address.host, address.user):
        assert not word.startswith("-")
        assert not set(word) & set(" ;\n/")


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_bad_timeouts_are_refused(timeout):
    with pytest.raises(ValidationError, match="timeout"):
        open_link("qemu", timeout=timeout)


def test_a_name_that_is_no_tracker_is_one_device():
    assert count_devices("qemu") == 1
