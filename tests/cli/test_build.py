from pathlib import Path

import numpy as np

import tvm_acl as acl


def test_one_workload_goes_straight_into_the_directory(cli, gemm, a, b):
    np.savez("weights.npz", b)  # in order, so the first of the constants
    result = cli(
        "build", gemm, "--target", "host", "--inputs", "weights.npz", "-o", "out", "--json"
    )
    assert result.err == ""
    assert sorted(result.json[0]["files"]) == sorted(path.name for path in Path("out").iterdir())
    assert {"layer.h", "liblayer.a"} < set(result.json[0]["files"])
    np.testing.assert_array_equal(acl.load("out")(a), a @ b)


def test_targets_get_directories_and_workloads_get_names(cli, write):
    file = write({"name": "fc 1"}, {"name": "FC-1"}, {"name": "../m"})
    targets = ("--target", "aarch64", "--target", "raspberry-pi-5", "--target", "cortex-a76")
    assert len(cli("build", file, *targets, "-o", "out", "--json").json) == 6
    assert sorted(map(str, Path().glob("**/*.h"))) == [
        f"out/{target}/{name}.h"
        for target in ("aarch64", "cortex-a76")
        for name in ("FC_1_2", "fc_1", "m_2")
    ]
    assert acl.load("out/cortex-a76", "fc_1").target.name == "cortex-a76"


def test_name_and_embed(cli, write, a, b):
    np.savez("in.npz", a=a, b=b)
    file, options = write({"name": "x"}, {"name": "y"}), ("--inputs", "in.npz", "-o", "out")
    result = cli("build", file, *options, "--name", "net", "--embed")
    assert "'a' is not used" in result.err
    assert "net_y_prepare" not in Path("out/net_y.h").read_text()
    cli("build", file, *options, "--name", "net", "--only", "y")
    assert "net_prepare" in Path("out/net.h").read_text()
    cli("build", file, *options, "--name", "my net").refused("C identifier", "'my_net'")


def test_random_constants_are_announced(cli, gemm):
    result = cli("build", gemm, "-o", "out", "--json")
    assert result.json[0]["random_constants"] == ["b"]
    assert "RANDOM" in result.err
    assert "--inputs" in result.err


def test_the_settings_reach_the_export(cli, gemm):
    cli("build", gemm, "--knob", "unroll=2", "--knob", "pack_lhs=True", "--threads", 2, "-o", "out")
    module = acl.load("out")
    assert (module.knobs.unroll, module.knobs.pack_lhs, module.threads) == (2, True, 2)


def test_nothing_is_written_unless_all_of_it_builds(cli, write, a):
    file = write({"name": "fine"}, {"name": "mine"})
    np.savez("in.npz", **{"mine/b": a})
    cli("build", file, "--inputs", "in.npz", "-o", "out").refused("mine/b", "shape")
    assert not Path("out").exists()
    cli("build", file, "-o", file).refused("not a directory")
    cli("build", file, "-o", f"{file}/out").refused("cannot be written")


def test_embed_is_for_the_cpu_targets_among_several(cli, gemm):
    cli("build", gemm, "-t", "opencl", "--embed", "-o", "out").refused("--embed is for the C")
    assert not Path("out").exists()
    cpu, gpu = cli(
        "build", gemm, "-t", "host", "-t", "opencl", "--embed", "-o", "out", "--json"
    ).json
    assert "layer_prepare" not in Path(cpu["directory"], "layer.h").read_text()
    assert acl.load(gpu["directory"]).target.opencl
