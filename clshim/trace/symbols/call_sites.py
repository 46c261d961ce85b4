"""Finds a call site: the innermost frame that is the user's own code."""

import re
from collections.abc import Iterable
from functools import lru_cache

from clshim.trace.symbols.frames import Frame, short_name


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_LIBRARY_MODULE = _any_of(
    r"/clshim/_shim\.[^/]*so$",
    r"(^|/)lib(OpenCL|ffi|c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|gomp|i?omp5?|[atl]san)"
    r"(-[0-9a-f.]+)*\.so[.\d]*$",
    r"(^|/)(ld-linux[\w-]*|ld-musl-\w+|ld-[\d.]+|ld64|linux-vdso)\.so[.\d]*$",
    r"(^|/)python(\d[.\d]*[dmt]*)?$",
    r"(^|/)libpython\d[.\d]*[dmt]*\.so[.\d]*$",
    r"(^|/)(_ctypes|_cffi_backend|pyopencl/_cl)\.([\w-]+\.)?so$",
    r"/python\d\.\d+t?/lib-dynload/",
)
_LIBRARY_PYTHON = _any_of(
    r"^<(frozen |pyopencl |generated)",
    r"/lib(64)?/python\d\.\d+t?/(?!(site|dist)-packages/)",
    r"/(site|dist)-packages/(pyopencl|pytools|cffi|clshim)/",
    # Outside site-packages, only its files tell a package from a folder of the same name.
    r"/pyopencl/(__init__|_monkeypatch|algorithm|array|bitonic_sort|cache|clmath|clrandom"
    r"|elementwise|invoker|reduction|scan|tools|characterize/__init__)\.py$",
    r"/pytools/(__init__|persistent_dict|py_codegen)\.py$",
)
_LIBRARY_HEADER = _any_of(
    r"/include/([\w-]+/)?c\+\+/(v?\d[.\d]*)/",
    r"/include/boost/",
    r"(^|/)boost/compute/.*\.hpp$",
    r"(^|/)CL/(opencl|cl2|cl)\.hpp$",
)
_BINDING_HEADER = re.compile(r"(^|/)(opencl|cl2|cl)\.hpp$")
_LIBRARY_NAMESPACES = ("cl::", "boost::compute::", "std::", "__gnu_cxx::")


def call_site_of(frames: Iterable[Frame]) -> Frame | None:
    """The innermost frame that is the user's, or else the innermost."""
    innermost = None
    for frame in frames:
        if is_users(frame):
            return frame
        innermost = innermost or frame
    return innermost


def is_users(frame: Frame) -> bool:
    """Whether a frame is outside OpenCL's bindings and the language's runtime."""
    if frame.module is None:
        return frame.file is not None and _is_users_python(frame.file)
    return is_users_module(frame.module) and _is_users_function(frame.function, frame.file)


@lru_cache(maxsize=4096)
def is_users_module(path: str) -> bool:
    return not _LIBRARY_MODULE.search(path)


@lru_cache(maxsize=4096)
def _is_users_python(file: str) -> bool:
    return not _LIBRARY_PYTHON.search(file)


@lru_cache(maxsize=1 << 16)
def _is_users_function(function: str | None, file: str | None) -> bool:
    in_library_namespace = short_name(function or "").startswith(_LIBRARY_NAMESPACES)
    if file is None:
        return not in_library_namespace and function != "_start"
    if _BINDING_HEADER.search(file) and (in_library_namespace or "(" not in (function or "")):
        return False  # a copy of the binding, unless a full name shows it to be the user's own
    return not _LIBRARY_HEADER.search(file)
