"""Compiles the kernels once for each instruction set and precision.

FASTNN_BUILDS     the builds to make, such as "baseline,portable512" (default: all for this CPU type)
FASTNN_OPENMP=0   build without OpenMP, as happens by itself when the compiler has none
"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# name: bytes in a vector, registers that a matrix tile may use, compiler flags
BUILDS = {
    "baseline": (16, 15, []),  # without fused multiply-add, one register holds the product
    "avx2": (32, 16, ["-mavx2", "-mfma", "-mprfchw"]),
    "avx512": (64, 32, ["-mavx512f", "-mavx512dq", "-mfma", "-mprfchw"]),
    "neon": (16, 32, []),
    "portable512": (64, 32, []),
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
    "-fno-math-errno",
    "-ffp-contract=off",  # see `fused` in src_c/vector.h
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-Wno-psabi",
]
# Compile and link flags to try in turn; the second pair is for Apple's Clang with libomp.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(build: str, dtype: str) -> Extension:
    vector_bytes, registers, flags = BUILDS[build]
    # Cython names a module after its file, so each build gets a one-line file of its own.
    source = Path("build", "variants", f"_{build}_{dtype}.pyx")
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text('include "_native.pyx"\n')
    sizes = {
        "VECTOR_BYTES": vector_bytes,
        "REGISTERS": registers,
        "REAL_BYTES": 4 if dtype == "float32" else 8,
    }
    return Extension(
        f"fastnn.kernels.{source.stem}",
        [str(source)],
        include_dirs=["src_c"],
        depends=sorted(map(str, Path("src_c").glob("*.h"))),
        define_macros=[(name, str(size)) for name, size in sizes.items()],
        extra_compile_args=FLAGS + flags + os.environ.get("CFLAGS", "").split(),
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            sys.exit("fastnn needs GCC or Clang; on Windows, build with MinGW-w64")
        compile_flags, link_flags = self.openmp_flags()
        for module in self.extensions:
            module.extra_compile_args += compile_flags
            module.extra_link_args += link_flags
        super().build_extensions()

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        if os.environ.get("FASTNN_OPENMP") == "0":
            return [], []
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
                        objects, "probe", output_dir=folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        self.warn("this compiler has no OpenMP: fastnn will use one thread")
        return [], []


default_builds = BUILDS_BY_MACHINE.get(platform.machine().lower(), "baseline")
builds = (os.environ.get("FASTNN_BUILDS") or default_builds).split(",")
setup(
    ext_modules=cythonize(
        [extension(build, dtype) for build in builds for dtype in ("float32", "float64")],
        include_path=["fastnn/kernels"],
        compiler_directives=DIRECTIVES,
    ),
    cmdclass={"build_ext": BuildKernels},
)
