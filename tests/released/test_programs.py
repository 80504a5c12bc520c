"""The programs that each release's manual showed still run, as they were written.

A release's folder holds its examples, and the code blocks of its pages. Never edit them.
"""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

import tvm_acl as acl
from tests.compiler.export.programs import execute, link
from tests.test_docs import ROOT, code_of
from tvm_acl.cli.app import app, main
from tvm_acl.core.tools import HOST_ARCH

HERE = Path(__file__).parent
PAGES = sorted(HERE.glob("*/**/*.md"))
COMMAND = re.compile(r"^(?:\w+=\S+ | )*tvm-acl (.*?)(?: &)?$", re.MULTILINE)
T = acl.TensorInfo


def name_of(path):
    return str(path.relative_to(HERE))


def live(path):
    return ROOT.joinpath(*path.relative_to(HERE).parts[1:])


def unless_live(path, read):
    """While today's manual shows the same program, its own test runs it; the sweep runs both."""
    same = live(path).exists() and read(live(path)) == read(path)
    return pytest.param(path, id=name_of(path), marks=[pytest.mark.sweep] * same)


@pytest.mark.parametrize("page", [unless_live(x, code_of) for x in PAGES if code_of(x)])
def test_each_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "path", [unless_live(x, Path.read_text) for x in sorted(HERE.glob("*/examples/*.py"))]
)
def test_each_example_runs(path, capsys):
    runpy.run_path(str(path))["main"]()
    assert capsys.readouterr().out


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", sorted(HERE.glob("*/docs/c-deployment.md")), ids=name_of)
def test_the_c_program_runs(page, tmp_path):
    program, pool = blocks(page, "c")
    op = acl.GEMM(T((8, 6), "f32"), T((6, 4), "f32"))
    module = acl.build(op, constants={"b": np.full((6, 4), 2, np.float32)}, threads=2)
    module.export(tmp_path, "layer", embed=True)
    linked = link(tmp_path, HOST_ARCH, program, "tvm_acl_pool.c", "-pthread", "-llayer")
    assert execute(linked, module.target) == b"12\n"
    assert members_of_struct(pool) == members_of_struct((tmp_path / "layer.h").read_text())


def members_of_struct(source):
    body = re.search(r"struct tvm_acl_pool \{(.*?)\}", source, re.DOTALL)[1]
    return re.sub(r"/\*.*?\*/", "", body, flags=re.DOTALL).split()


@pytest.mark.parametrize("page", sorted(HERE.glob("*/docs/formats.md")), ids=name_of)
def test_the_workload_opens(page):
    (workload,) = map(json.loads, blocks(page, "json"))
    assert acl.from_dict(workload).dst.shape == (1, 1000)


def command_lines():
    texts = [text for page in PAGES for text in blocks(page, "sh")]
    texts += [path.read_text() for path in HERE.glob("*/examples/*.py")]
    return sorted({line for text in texts for line in COMMAND.findall(text)})


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with a small stand-in for each file that a command line names."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(HERE / "0.1.0/examples", "examples")
    shutil.copytree(ROOT / "tests/data/formats", "tests/data/formats")
    gemm = acl.GEMM(T((5, 6), "f32"), T((6, 7), "f32"))
    for name in ("gemm", "layer", "layers"):
        Path(f"{name}.json").write_text(json.dumps(gemm.to_dict() | {"constants": ["b"]}))
    for name in ("in", "weights"):
        np.savez(name, b=gemm.b.allocate())
    for name in ("board", "net"):
        Path(f"{name}.jsonl").touch()
    for name in ("kws", "kws_ref_model", "model", "net"):
        shutil.copy("tests/data/formats/model.tflite", f"{name}.tflite")
    relu = """<ir_version: 8, opset_import: ["": 17]>
        net (float[n, 3, h, w] image) => (float[n, 3, h, w] y) { y = Relu(image) }"""
    onnx.save(onnx.parser.parse_model(relu), "net.onnx")


def test_each_command_line_is_accepted(files):
    commands = typer.main.get_command(app).commands
    assert len(command_lines()) >= 25
    for line in command_lines():
        name, *arguments = shlex.split(line, comments=True)
        commands[name].make_context(name, arguments)


QUICK = ("explain layer.json", "build layer.json --target raspberry-pi-5", "run layer.json --dev")


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[] if line.startswith(QUICK) else [pytest.mark.sweep])
        for line in command_lines()
        if not line.startswith("serve") and "$" not in line
    ],
)
def test_each_command_line_runs(files, line):
    """This machine stands in for a board, or qemu where the code is for Arm."""
    stand_in = "qemu" if "raspberry-pi" in line else "local"
    line = re.sub(r"\w+://\S+", stand_in, line).replace("opencl:cortex-a76", "opencl")
    fewer = ["--trials", "2"] if line.startswith("tune") else []
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*shlex.split(line, comments=True), *fewer])
