"""Measuring aarch64 code without a board.

qemu records every instruction that a marked region executes, and llvm-mca replays them on its
model of a core. The result is *modelled cycles*: every load hits L1 and every branch is predicted.
"""

from tvm_acl.tuning.measure.cycles.cores import Core, core_for
from tvm_acl.tuning.measure.cycles.module import model_module
from tvm_acl.tuning.measure.cycles.profile import Profile, profile_program
from tvm_acl.tuning.measure.cycles.trace import INCLUDE_DIR

__all__ = ["INCLUDE_DIR", "Core", "Profile", "core_for", "model_module", "profile_program"]
