import os

# PoCL would compile each kernel twice: for any work-group, and again for the one that it gets.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
