"""Compiles the kernels once for each instruction set and precision.

FASTNN_BUILDS     the builds to make, such as "baseline,avx2"; "default" is all for this CPU type,
                  and "native" is only the fastest that this very CPU runs
FASTNN_OPENMP=0   build without OpenMP, as happens by itself when the compiler has none
"""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# Such as linux-x86_64, win-amd64 or macosx-14.0-arm64. A cross-build sets _PYTHON_HOST_PLATFORM.
TARGET = sysconfig.get_platform().replace("universal2", platform.machine())
SYSTEM, MACHINE = TARGET.split("-")[0], TARGET.split("-")[-1]
# One wheel serves Python 3.11 and later. Free-threaded Python lacks that interface.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mprfchw"]
# name: bytes in a vector, registers that a matrix tile may use, compiler flags
BUILDS = {
    "baseline": (16, 15, []),  # without fused multiply-add, one register holds the product
    "avx2": (32, 16, AVX2),
    "avx512": (64, 32, [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]),
    "neon": (16, 32, []),
    "portable512": (64, 32, ["-O1"]),  # only for tests, and slow to optimise
}
BUILDS_BY_MACHINE = {  # slowest first
    "x86_64": ["baseline", "avx2", "avx512"],
    "amd64": ["baseline", "avx2", "avx512"],
    "aarch64": ["neon"],
    "arm64": ["neon"],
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
if TARGET == "win-amd64":  # GCC does not align the stack for AVX there
    FLAGS += ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def translate(name: str) -> Path:
    """Cython runs once: the builds differ only in the macros and flags that the C compiler gets."""
    module = Extension(f"fastnn._native.{name}", [f"fastnn/_native/{name}.pyx"])
    options = dict(build_dir="build/c", include_path=["build/c"], compiler_directives=DIRECTIVES)
    (module,) = cythonize([module], **options)
    return Path(module.sources[0])


def write_dispatch() -> None:
    folder, dispatch = Path("fastnn/_native"), Path("build/c/dispatch.pxi")
    source = runpy.run_path(str(folder / "signatures.py"))["dispatch_source"](folder)
    if not dispatch.exists() or dispatch.read_text() != source:  # or all would be compiled again
        dispatch.parent.mkdir(parents=True, exist_ok=True)
        dispatch.write_text(source)


def extension(source: Path, translated: Path, flags: list[str], **macros: object) -> Extension:
    if STABLE_ABI:
        macros["Py_LIMITED_API"] = "0x030B0000"
    return Extension(
        f"fastnn._native.{source.stem}",
        [source.as_posix()],
        include_dirs=["src_c"],
        depends=["setup.py", translated.as_posix(), *sorted(glob("src_c/*.h"))],
        define_macros=[(macro, str(value)) for macro, value in macros.items()],
        extra_compile_args=FLAGS + flags + os.environ.get("CFLAGS", "").split(),
        py_limited_api=STABLE_ABI,
    )


def kernels(translated: Path, build: str, dtype: str) -> Extension:
    vector_bytes, registers, flags = BUILDS[build]
    # An object file is named after its source, so each build gets a one-line source of its own.
    source = translated.with_name(f"_{build}_{dtype}.c")
    if not source.exists():
        source.write_text(f'#include "{translated.name}"\n')
    return extension(
        source,
        translated,
        flags,
        PyInit_kernels=f"PyInit_{source.stem}",
        VECTOR_BYTES=vector_bytes,
        REGISTERS=registers,
        REAL_BYTES=4 if dtype == "float32" else 8,
    )


def prefer_gcc_on_macos() -> None:
    """Clang's threads need LLVM's OpenMP library, which crashes beside a second copy of itself.

    PyTorch and scikit-learn each bring one. GCC's library lives in peace with them.
    """
    names = (f"gcc-{version}" for version in range(30, 11, -1))  # plain `gcc` is Apple's Clang
    if gcc := next(filter(shutil.which, names), None):
        os.environ.setdefault("CC", gcc)
    os.environ.setdefault("ARCHFLAGS", f"-arch {MACHINE}")  # python.org's Python asks for two


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        if sys.platform == "win32":  # Microsoft's compiler has no vector extension
            self.compiler = self.compiler or "mingw32"

    def get_ext_filename(self, fullname: str) -> str:
        name = super().get_ext_filename(fullname)
        return name.replace(".abi3.so", ".pyd") if SYSTEM == "win" else name  # in a cross-build

    def get_libraries(self, module: Extension) -> list[str]:
        if SYSTEM == "win" and STABLE_ABI:  # for MinGW, setuptools would name one version's DLL
            return ["python3"]
        return super().get_libraries(module)

    def run(self) -> None:
        # Python prefers a module made for its own version, which would hide the one made here.
        folder = Path(self.get_ext_fullpath("fastnn._native._cpu")).parent
        for hiding in folder.glob("_*.cp*-*") if STABLE_ABI else ():
            hiding.unlink()
        super().run()

    def build_extensions(self) -> None:
        if asked == ["native"]:
            unwanted = set(builds) - {self.fastest_build()}
            self.extensions = [m for m in self.extensions if build_of(m) not in unwanted]
        openmp = self.openmp_flags()
        for module in filter(build_of, self.extensions):
            module.extra_compile_args += openmp
            module.extra_link_args += openmp
        super().build_extensions()

    def fastest_build(self) -> str:
        code = '#include "cpu.h"\nint main(void) { return cpu_has_avx2() + cpu_has_avx512(); }\n'
        with tempfile.TemporaryDirectory() as folder:
            return builds[subprocess.run([self.program(code, [], folder)]).returncode]

    def openmp_flags(self) -> list[str]:
        if os.environ.get("FASTNN_OPENMP") == "0":
            return []
        code = "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }\n"
        try:
            with tempfile.TemporaryDirectory() as folder:
                self.program(code, ["-fopenmp"], folder)
        except (CompileError, LinkError):
            self.warn("this compiler has no OpenMP: fastnn will use one thread")
            return []
        return ["-fopenmp"]

    def program(self, code: str, flags: list[str], folder: str) -> Path:
        source = Path(folder, "probe.c")
        source.write_text(code)
        users_flags = os.environ.get("LDFLAGS", "").split()  # setuptools omits them for a program
        objects = self.compiler.compile(
            [str(source)], output_dir=folder, include_dirs=["src_c"], extra_postargs=flags
        )
        self.compiler.link_executable(
            objects, "probe", output_dir=folder, extra_postargs=flags + users_flags
        )
        return Path(folder, "probe")


def build_of(module: Extension) -> str | None:
    return next((build for build in BUILDS if f"._{build}_" in module.name), None)


asked = (os.environ.get("FASTNN_BUILDS") or "default").split(",")
usual = BUILDS_BY_MACHINE.get(MACHINE, ["baseline"])
builds = [build for name in asked for build in (usual if name in ("default", "native") else [name])]
if unknown := set(builds) - set(BUILDS):
    sys.exit(f"FASTNN_BUILDS names {sorted(unknown)}, but the builds are {list(BUILDS)}")
if sys.platform == "darwin":
    prefer_gcc_on_macos()
write_dispatch()
cpu, translated = translate("_cpu"), translate("kernels")
setup(
    ext_modules=[
        *(
            kernels(translated, build, dtype)
            for build in builds
            for dtype in ("float32", "float64")
        ),
        extension(cpu, cpu, []),
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
