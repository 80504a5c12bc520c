"""No option that names a file to write spoils one of another kind."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")


OTHERS = {
    "workload": lambda path: shutil.copy("w.json", path),
    "log": lambda path: shutil.copy(Path(__file__).parents[1] / "tuning/tuning-1.jsonl", path),
    "schedule": lambda path: path.write_text("import tvm_acl\n"),
    "archive": write_archive,
}


@pytest.mark.parametrize(
    ("command", "option", "other"),
    [
        (command, option, other)
        for command, option in [
            ("tune", "--log"),
            ("tune", "--plot"),
            ("explain", "--plot"),
            ("run", "--outputs"),
            ("build", "-o"),
        ]
        for other in OTHERS
        if option != f"--{other}"
    ],
)
def test_a_file_of_another_kind_is_left_alone(cli, gemm, command, option, other):
    path = Path("b.json")
    OTHERS[other](path)
    if option == "--plot":  # which asks for a picture's name, and writes through a link
        path = Path("b.svg")
        path.symlink_to("b.json")
    before = path.read_bytes()
    assert before
    cli(command, gemm, option, path).refused(f"{path} is not a")
    assert path.read_bytes() == before


def test_an_earlier_result_or_an_empty_file_is_replaced(cli, gemm):
    Path("out").touch()
    Path("windows.svg").touch()
    for _ in range(2):
        assert cli("run", gemm, "--outputs", "out").status == 0
        assert cli("explain", gemm, "--plot", "windows.svg").status == 0
    assert np.load("out")["dst"].shape == (5, 7)
