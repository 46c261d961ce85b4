"""The types of OpenCL object, in the order of `enum object_type` in csrc/format.h."""

OBJECT_TYPES = (
    "context",
    "queue",
    "mem",
    "program",
    "kernel",
    "sampler",
    "event",
    "device",
    "svm",
    "usm",
    "command_buffer",
    "semaphore",
    "accelerator",
)

_NOUNS = {
    "mem": "memory object",
    "device": "sub-device",
    "svm": "SVM block",
    "usm": "USM block",
    "command_buffer": "command buffer",
}


def noun(object_type: str) -> str:
    """What prose calls one object of the type. The plural takes an s."""
    return _NOUNS.get(object_type, object_type)
