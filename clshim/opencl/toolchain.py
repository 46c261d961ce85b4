"""How the C code is compiled, by the package's build and by `clshim recorder --cc`."""

COMPILER_FLAGS = ["-O2", "-std=gnu11", "-fvisibility=hidden", "-fasynchronous-unwind-tables"]
SHIM_LINKER_FLAGS = [
    "-Wl,-z,now",  # keeps the dynamic linker off small stacks
    "-Wl,-z,nodelete",  # exit handlers need the shim
    "-Wl,-z,defs",  # a symbol that only Python defines would keep other programs from starting
    "-Wl,-Bsymbolic",
    "-Wl,--as-needed",
    "-Wl,--build-id",
]
SHIM_LIBRARIES = ["dl", "pthread", "gcc_s"]
