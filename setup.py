"""Builds the C parts: the shim and the analysis's inner loops, and the allocator hooks."""

import re
import shutil
import sys
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError, LinkError

sys.path.insert(0, str(Path(__file__).parent))

from clshim.opencl.hooks import generated_files
from clshim.opencl.toolchain import COMPILER_FLAGS, SHIM_LIBRARIES, SHIM_LINKER_FLAGS

SOURCES = Path("csrc")
# For the replay, where the toolchain has them. Each call passes through many of its files, and
# clears structs of a size for which GCC's own `rep stos` is much slower than libc's memset.
SPEED_FLAGS = ["-flto=auto", "-mstringop-strategy=libcall"]


class CffiExtension(Extension):
    """The C files in csrc/NAME, as the module clshim._NAME with what `headers` declare."""

    def __init__(self, name: str, headers: list[str], preamble: str) -> None:
        super().__init__(
            f"clshim._{name}",
            sorted(map(str, (SOURCES / name).rglob("*.c"))),
            depends=sorted(map(str, SOURCES.rglob("*.h"))),
            include_dirs=[str(SOURCES / name), str(SOURCES)],
            define_macros=[("_GNU_SOURCE", "1")],
            extra_compile_args=COMPILER_FLAGS,
            py_limited_api=True,
        )
        self.headers = [SOURCES / name / header for header in headers]
        self.preamble = preamble

    def private_types(self) -> str:
        """The replay's own enums and structs, by whose names a checkpoint stores its state."""
        headers = set(SOURCES.glob("replay/*.h")) if self.name.endswith("replay") else set()
        last = sorted(headers - set(self.headers), key=lambda each: (each.stem == "state", each))
        text = re.sub(r"//.*", "", "".join(header.read_text() for header in last))
        # cffi leaves to the compiler whatever is written as "...".
        enums = re.findall(r"(?ms)^(enum \w+ \{.*?),?\s*\};", text)
        structs = re.findall(r"(?ms)^struct \w+ \{.*?^\};", text)
        declared = [re.sub(r"\s*=[^,]*", "", each) + ", ... };" for each in enums]
        return "\n".join(declared + [re.sub(r"\[.*?\]", "[...]", each) for each in structs])

    def generate(self, folder: Path) -> None:
        ffi = FFI()
        for header in self.headers:
            ffi.cdef(re.sub(r"(?m)^#.*", "", header.read_text()))
        ffi.cdef(self.private_types())
        ffi.set_source(self.name, f'#include "{self.preamble}"', compiler_verbose=False)
        module = folder / f"{self.name}.c"
        ffi.emit_c_code(str(module))
        self.sources = [*self.sources, str(module)]
        self.include_dirs = [*self.include_dirs, str(folder)]


class GenerateAndBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        folder = Path(self.build_temp) / "generated"
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in generated_files().items():
            (folder / name).write_text(text)
        sources = ext.sources
        if isinstance(ext, CffiExtension):
            ext.generate(folder)
        if ext is replay:
            flags = [flag for flag in SPEED_FLAGS if self.accepts(flag, folder)]
            ext.extra_compile_args = [*ext.extra_compile_args, *flags]
            ext.extra_link_args = ext.extra_compile_args
        try:
            super().build_extension(ext)
        except LinkError as error:
            raise LinkError(
                f"{error}\nIf the linker names Python's symbols above, a shim built by this Python "
                "would keep C programs from starting. Build clshim with a regular CPython."
            ) from error
        ext.sources = sources  # an sdist lists these, and must not hold generated files

    def accepts(self, flag: str, folder: Path) -> bool:
        source = folder / "probe.c"
        source.write_text("int probe;\n")
        try:
            objects = self.compiler.compile([str(source)], self.build_temp, extra_postargs=[flag])
            self.compiler.link_shared_object(objects, f"{source}.so", extra_postargs=[flag])
        except (CompileError, LinkError):
            return False
        return True


class BuildWithSources(build_py):
    """`clshim recorder --cc` compiles the shim again, for another machine."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "clshim", SOURCES)
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(SOURCES, target, ignore=shutil.ignore_patterns("replay"))


shim = CffiExtension("shim", ["control.h"], "python_module.h")
shim.extra_link_args = SHIM_LINKER_FLAGS
shim.libraries = SHIM_LIBRARIES

replay = CffiExtension(
    "replay",
    [
        "../format.h",
        "../check_notes.h",
        "../failure_notes.h",
        "../heap_notes.h",
        "decoded.h",
        "format1.h",
        "format2.h",
        "command_tables.h",
        "replay.h",
    ],
    "python_module.h",
)
# A damaged trace can hold any numbers, and their sums may wrap.
replay.extra_compile_args = [*COMPILER_FLAGS, "-fwrapv", "-fno-strict-aliasing"]

# Only ever preloaded, so it is no Python module.
allocator = Extension(
    "clshim._allocator",
    [*sorted(map(str, (SOURCES / "allocator").glob("*.c"))), "csrc/shim/resolve/elf_symbols.c"],
    depends=shim.depends,
    include_dirs=shim.include_dirs,
    define_macros=shim.define_macros,
    extra_compile_args=COMPILER_FLAGS,
    extra_link_args=shim.extra_link_args,
    libraries=["dl", "pthread"],
    py_limited_api=True,
)

setup(
    ext_modules=[shim, allocator, replay],
    cmdclass={"build_ext": GenerateAndBuild, "build_py": BuildWithSources},
)
