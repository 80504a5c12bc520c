"""The process that `Runtime.ask` starts. It writes an answer, or an excuse, over the question."""

import importlib
import pickle
import sys
import textwrap
from pathlib import Path

from tvm_acl.models.peers.runtime import Answer, Question

_LONGEST_EXCUSE = 300


def _reply(driver: str, question: Question) -> Answer | str:
    try:
        answer: Answer = importlib.import_module(f"{__package__}.{driver}").answer(question)
    except Exception as error:
        problem = (
            "cannot be imported" if isinstance(error, ImportError) else "cannot run this model"
        )
        return textwrap.shorten(f"it {problem}: {error}", _LONGEST_EXCUSE, placeholder=" ...")
    return answer


if __name__ == "__main__":
    letter = Path(sys.argv[2])
    letter.write_bytes(pickle.dumps(_reply(sys.argv[1], pickle.loads(letter.read_bytes()))))
