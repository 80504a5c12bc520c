"""Asking another runtime what a model gives. It runs in a process of its own, as it may crash."""

import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

Tensors = Mapping[str, np.ndarray]
"""By the file's names."""


class Question(NamedTuple):
    path: Path
    signature: str | None
    inputs: Tensors
    """In the file's order, and the same for each call."""
    calls: int
    outputs: Sequence[str]
    """In the file's order."""
    inner: Sequence[str]
    """The tensors that we compute on the way."""
    wants_all: bool = False
    """Or else, of the inner tensors, just those where a quantized layer begins or ends."""


class Answer(NamedTuple):
    version: str
    calls: Sequence[Tensors]
    """The outputs, and those of the inner tensors that the runtime can show."""
    rounded: frozenset[str] = frozenset()
    """The results of quantized arithmetic, which each runtime may round in its own way."""


class Unanswered(Exception):
    """With the reason."""


class Runtime(NamedTuple):
    name: str
    package: str
    extra: str
    """Of ours, which installs it."""
    driver: str
    """The module beside this one whose `answer` runs it."""

    def ask(self, question: Question) -> Answer:
        if importlib.util.find_spec(self.package) is None:
            raise Unanswered(f"it is not installed: pip install 'tvm-acl[{self.extra}]'")
        with tempfile.TemporaryDirectory() as folder:
            letter = Path(folder, "letter")
            letter.write_bytes(pickle.dumps(question))
            # From that empty folder, so that no file of the user's is taken for a module.
            status = subprocess.run(
                [sys.executable, "-m", __package__, self.driver, letter],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            ).returncode
            if status:
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                raise Unanswered(f"it crashes on this model ({cause})")
            reply = pickle.loads(letter.read_bytes())
        if not isinstance(reply, Answer):
            raise Unanswered(reply)
        return reply
