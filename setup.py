"""Compiles the kernels once for each instruction set and precision.

FASTNN_BUILDS     the builds to make, such as "baseline,avx2"; "default" is all for this CPU type
FASTNN_OPENMP=0   build without OpenMP, as happens by itself when the compiler has none
FASTNN_LIBOMP     on macOS, the folder that libomp is installed in (default: Homebrew's)
"""

import os
import platform
import runpy
import sys
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mprfchw"]
# name: bytes in a vector, registers that a matrix tile may use, compiler flags
BUILDS = {
    "baseline": (16, 15, []),  # without fused multiply-add, one register holds the product
    "avx2": (32, 16, AVX2),
    "avx512": (64, 32, [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]),
    "neon": (16, 32, []),
    "portable512": (64, 32, ["-O1"]),  # only for tests, and slow to optimise
}
BUILDS_BY_MACHINE = {
    "x86_64": "baseline,avx2,avx512",
    "amd64": "baseline,avx2,avx512",
    "aarch64": "neon",
    "arm64": "neon",
}
FLAGS = [
    "-O3",
    "-g0",
    "-falign-loops=32",
    "-fno-math-errno",
    "-ffp-contract=off",  # see `fused` in src_c/vector.h
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-Wno-psabi",
]
# Compile and link flags to try in turn.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"])]
if sys.platform == "darwin":  # Apple's Clang understands OpenMP but comes without its library
    homebrew = "/opt/homebrew" if platform.machine() == "arm64" else "/usr/local"
    libomp = os.environ.get("FASTNN_LIBOMP", f"{homebrew}/opt/libomp")
    OPENMP_FLAGS.append(
        (["-Xpreprocessor", "-fopenmp", f"-I{libomp}/include"], [f"-L{libomp}/lib", "-lomp"])
    )
if sys.platform == "win32":  # GCC does not align the stack for AVX there
    FLAGS += ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def translate() -> Path:
    """Cython runs once: the builds differ only in the macros and flags that the C compiler gets."""
    folder, dispatch = Path("fastnn/_native"), Path("build/c/dispatch.pxi")
    source = runpy.run_path(str(folder / "signatures.py"))["dispatch_source"](folder)
    if not dispatch.exists() or dispatch.read_text() != source:  # or all would be compiled again
        dispatch.parent.mkdir(parents=True, exist_ok=True)
        dispatch.write_text(source)
    native = Extension("fastnn._native.kernels", ["fastnn/_native/kernels.pyx"])
    options = dict(build_dir="build/c", include_path=["build/c"], compiler_directives=DIRECTIVES)
    (native,) = cythonize([native], **options)
    return Path(native.sources[0])


def extension(translated: Path, build: str, dtype: str) -> Extension:
    vector_bytes, registers, flags = BUILDS[build]
    name = f"_{build}_{dtype}"
    # An object file is named after its source, so each build gets a one-line source of its own.
    source = translated.with_name(f"{name}.c")
    if not source.exists():
        source.write_text(f'#include "{translated.name}"\n')
    macros = {
        "PyInit_kernels": f"PyInit_{name}",
        "VECTOR_BYTES": vector_bytes,
        "REGISTERS": registers,
        "REAL_BYTES": 4 if dtype == "float32" else 8,
    }
    return Extension(
        f"fastnn._native.{name}",
        [source.as_posix()],
        include_dirs=["src_c"],
        depends=["setup.py", translated.as_posix(), *sorted(glob("src_c/*.h"))],
        define_macros=[(macro, str(value)) for macro, value in macros.items()],
        extra_compile_args=FLAGS + flags + os.environ.get("CFLAGS", "").split(),
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        if sys.platform == "win32":  # Microsoft's compiler has no vector extension
            self.compiler = self.compiler or "mingw32"

    def build_extensions(self) -> None:
        compile_flags, link_flags = self.openmp_flags()
        for module in self.extensions:
            module.extra_compile_args += compile_flags
            module.extra_link_args += link_flags
        super().build_extensions()

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        if os.environ.get("FASTNN_OPENMP") == "0":
            return [], []
        users_flags = os.environ.get("LDFLAGS", "").split()  # setuptools omits them for a program
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(
                "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }\n"
            )
            for compile_flags, link_flags in OPENMP_FLAGS:
                try:
                    objects = self.compiler.compile(
                        [str(probe)], output_dir=folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_executable(
                        objects, "probe", output_dir=folder, extra_postargs=link_flags + users_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        self.warn("this compiler has no OpenMP: fastnn will use one thread")
        return [], []


default_builds = BUILDS_BY_MACHINE.get(platform.machine().lower(), "baseline")
builds = (
    (os.environ.get("FASTNN_BUILDS") or "default").replace("default", default_builds).split(",")
)
if unknown := set(builds) - set(BUILDS):
    sys.exit(f"FASTNN_BUILDS names {sorted(unknown)}, but the builds are {list(BUILDS)}")
translated = translate()
setup(
    ext_modules=[
        extension(translated, build, dtype) for build in builds for dtype in ("float32", "float64")
    ],
    cmdclass={"build_ext": BuildKernels},
)
