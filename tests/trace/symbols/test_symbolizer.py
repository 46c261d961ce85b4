import os
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import line_of, run

from clshim.trace.symbols import symbolizer
from clshim.trace.symbols.frames import Module
from clshim.trace.symbols.symbolizer import SourceLocation, open_binary

INNER = line_of("trace/return_address.c", "INNER")
OUTER = line_of("trace/return_address.c", "OUTER")


def places(module, offset):
    with open_binary(module) as binary:
        return binary and binary.symbolize(offset)


def has_lines(caller):
    source = str(caller.source)
    expected = [SourceLocation("inlined", source, INNER), SourceLocation("render", source, OUTER)]
    return places(caller.module, caller.offset) == expected


def split_debug_file(caller, path, link=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", caller.binary, path, check=True)
    linking = [f"--add-gnu-debuglink={path}"] if link else []
    run("objcopy", "--strip-all", *linking, caller.binary, check=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-4 -O0",
        "-gdwarf-5 -O2 -fPIE -pie",
        "-g -no-pie",
        "-g -gz",
        "-g -shared -fPIC",
        "-g -Wl,--build-id=0x" + "ab" * 32,
    ],
)
def test_lines_and_inlined_frames(build_caller, compiler, flags):
    assert has_lines(build_caller(*flags.split(), compiler=compiler))


def test_cpp_names_are_demangled_without_clone_suffixes(build_caller):
    caller = build_caller(compiler="g++")
    assert places(caller.module, caller.offset) == [SourceLocation("render(int)", None, None)]
    run("objcopy", "--redefine-sym=_Z6renderi=_Z6renderi.isra.0.cold", caller.binary, check=True)
    assert places(caller.module, caller.offset) == [SourceLocation("render(int)", None, None)]


@pytest.mark.parametrize("folder", [b"caf\xe9 [1]", b"back\\slash"])
def test_awkward_paths(build_caller, folder):
    assert has_lines(build_caller("-g", folder=os.fsdecode(folder)))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("name", ["app.debug", ".debug/app"])
def test_debug_link(build_caller, build_id, name):
    caller = build_caller("-g", "-no-pie", f"-Wl,--build-id={build_id}")
    split_debug_file(caller, caller.binary.parent / name)
    assert has_lines(caller)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_builds_debug_file_is_not_used(build_caller, build_id):
    caller = build_caller("-g", f"-Wl,--build-id={build_id}")
    other = build_caller("-g", f"-Wl,--build-id={build_id}", folder="other")
    split_debug_file(caller, caller.binary.with_name("app.debug"))
    split_debug_file(other, caller.binary.with_name("app.debug"))
    assert places(caller.module, caller.offset) == []


def test_build_id_folder(build_caller, tmp_path, monkeypatch):
    monkeypatch.setattr(symbolizer, "DEBUG_FOLDER", tmp_path)
    caller = build_caller("-g")
    digits = caller.module.build_id
    split_debug_file(caller, tmp_path / f".build-id/{digits[:2]}/{digits[2:]}.debug", link=False)
    assert has_lines(caller)


def test_a_stripped_function_does_not_take_its_neighbours_name(build_caller):
    caller = build_caller("-shared", "-fPIC", "-s", "-O0")
    listed = run("nm", "-D", "--defined-only", caller.binary).stdout.splitlines()
    exported = {name: int(address, 16) for address, _, name in map(str.split, listed)}
    assert exported["print_return_address"] < caller.offset < exported["main"]
    assert places(caller.module, caller.offset) == []
    assert places(caller.module, exported["main"] + 1) == [SourceLocation("main", None, None)]


def test_a_rebuilt_binary_is_not_used(build_caller):
    caller = build_caller("-g")
    build_caller("-g", "-O0")
    assert places(caller.module, caller.offset) is None


def test_a_drivers_dwarf_is_not_read(build_caller):
    caller = build_caller("-g")
    driver = replace(caller.module, is_opencl=True)
    assert places(driver, caller.offset) == [SourceLocation("render", None, None)]


def test_paths_that_are_no_binary(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "short").write_bytes(b"\x7fELF\x02")
    names = ["fifo", "loop", "short", "missing", ".", "nul\0", "x" * 5000, "/dev/zero", __file__]
    for name in names:
        assert places(Module(str(tmp_path / name), "", False), 4096) is None


def test_a_damaged_binary_gives_names_or_none(build_caller):
    caller = build_caller("-g")
    sound = caller.binary.read_bytes()
    position = st.integers(0, 900) | st.integers(len(sound) - 7000, len(sound) - 1)

    @settings(max_examples=150)
    @given(st.dictionaries(position, st.integers(0, 255), max_size=40), st.integers(0, 2**64 - 1))
    def check(changes, address):
        caller.binary.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(sound)))
        for offset in (caller.offset, address):
            found = places(caller.module, offset) or []
            assert all(place.function or place.file for place in found)

    check()


def test_symbolic_is_not_imported_for_a_binary_without_dwarf(build_caller):
    caller = build_caller()
    script = f"""if True:
        import sys
        from clshim.trace.symbols.symbolizer import Module, open_binary
        with open_binary({caller.module!r}) as binary:
            print(binary.symbolize({caller.offset})[0].function, "symbolic" in sys.modules)"""
    assert run(sys.executable, "-c", script).stdout == "render False\n"
