import pytest
import tvm

import tvm_acl as acl

ARM = {"kind": "llvm", "mtriple": "aarch64-linux-gnu"}


@pytest.mark.parametrize(
    ("spec", "name", "features"),
    [
        ("aarch64", "aarch64", "neon"),
        ("llvm -mtriple=aarch64-linux-gnu -mattr=+neon", "aarch64", "neon"),
        (
            "llvm -mtriple=aarch64-linux-gnu -mattr=+v8.2a,+dotprod",
            "aarch64+dotprod",
            "neon dotprod",
        ),
        ("llvm -mtriple=arm64-none-linux-gnu", "aarch64", "neon"),
        ("llvm -mtriple=aarch64-poky-linux", "aarch64", "neon"),
        ("llvm -mtriple=aarch64-alpine-linux-musl", "aarch64", "neon"),
        ("Raspberry-Pi-4", "cortex-a72", "neon"),
        ("raspberry-pi-5", "cortex-a76", "neon dotprod fullfp16"),
        ("opencl:cortex-a55", "opencl-cortex-a55", "neon dotprod fullfp16"),
        (ARM | {"mcpu": "neoverse-v2"}, "neoverse-v2", "neon dotprod fullfp16 i8mm"),
        (tvm.target.Target(ARM | {"mcpu": "cortex-a53"}), "cortex-a53", "neon"),
    ],
)
def test_spellings(spec, name, features):
    target = acl.Target.parse(spec)
    assert (target.name, target.features) == (name, set(features.split()))
    assert acl.Target.parse(name) == acl.Target.parse(target.to_dict()) == target


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("neoverse-n11", "did you mean 'neoverse-n1'"),
        ("llvm -mtriple=aarch64-linux-gnu -mcpu=pentium", "unknown aarch64 core"),
        ("llvm -mtriple=aarch64-linux-gnu -mattr=+dotprd", "did you mean 'dotprod'"),
        ("llvm -mtriple=armv7-linux-gnueabihf", "neither aarch64 nor x86_64"),
        ("llvm -mtriple=arm64-apple-darwin", "is for apple-darwin; .* only for 64-bit Linux"),
        ("llvm -mtriple=x86_64-pc-windows-msvc", "is for windows-msvc"),
        ("llvm -mtriple=aarch64-linux-android", "is for android"),
        ("llvm -mtriple=aarch64-none-elf", "is for none-elf"),
        ("llvm -mtriple=x86_64-linux-gnux32", "is for gnux32"),
        (ARM | {"mtriple": "aarch64-unknown-freebsd14"}, "is for freebsd14"),
        ({"kind": "opencl", "host": ARM | {"mtriple": "aarch64-linux-android24"}}, "android24"),
        ("llvm -mtripel=aarch64", "did you mean 'mtriple'"),
        ({"kind": "cuda"}, "unknown target kind"),
        ("", "unknown target"),
        (7, "a target is"),
    ],
)
def test_refusals_name_their_cause(spec, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Target.parse(spec)
