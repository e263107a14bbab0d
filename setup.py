"""Builds what the wheel holds besides Python: the extensions, the wire schemas and the bundle.

`python setup.py --quiet build_schemas`, `build_bundle` and `build_ext --inplace` each run one part.
"""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Command, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

BUILT = Path("tb_tpu_profile/_built")
SHARED = "tb_tpu_profile.native._cyutility"  # memoryviews, or each extension would compile its own
FLAGS = [] if sysconfig.get_platform().startswith("win") else ["-O3", "-g0"]


class Step(Command):
    user_options = []  # noqa: RUF012

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass


class BuildSchemas(Step):
    """Descriptor sets rather than _pb2 modules, which refuse an older protobuf library."""

    def run(self) -> None:
        from grpc_tools import protoc

        (BUILT / "protos").mkdir(parents=True, exist_ok=True)
        for proto in sorted(Path("protos").glob("*.proto")):
            target = BUILT / "protos" / f"{proto.stem}.binpb"
            flags = ["-Iprotos", "--include_imports", f"--descriptor_set_out={target}"]
            if protoc.main(["protoc", *flags, proto.name]):
                raise SystemExit(f"error: {proto} does not compile")


class BuildBundle(Step):
    """An sdist carries the finished bundle and no front-end source, so it needs no Node."""

    def run(self) -> None:
        if not Path("package.json").exists():
            return
        npm = shutil.which("npm")
        if npm is None:
            raise SystemExit("error: building from git needs Node.js 20.19 or later, with npm")
        if not Path("node_modules").exists():
            subprocess.run([npm, "ci", "--no-audit", "--no-fund"], check=True)
        shutil.rmtree(BUILT / "static", ignore_errors=True)
        subprocess.run([npm, "run", "--silent", "build"], check=True)


class BuildPython(build_py):
    def run(self) -> None:
        self.run_command("build_schemas")
        self.run_command("build_bundle")
        self.__dict__.pop("data_files", None)  # listed before the files above existed
        super().run()


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        command = getattr(self.compiler, "compiler_so", None)
        if command and shutil.which(command[0]) is None:
            raise SystemExit(f"error: building needs a C compiler, and {command[0]} was not found")
        made = cythonize(
            self.extensions,
            build_dir="build/cython",
            language_level=3,
            quiet=True,
            shared_utility_qualified_name=SHARED,
        )
        for extension, translated in zip(self.extensions, made, strict=True):
            extension.sources = translated.sources
        self.parallel = True
        super().build_extensions()


class SourceDistribution(sdist):
    def run(self) -> None:
        self.run_command("build_bundle")
        super().run()


extensions = [
    Extension(
        f"tb_tpu_profile.native.{source.stem}",
        [source.as_posix()],
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("tb_tpu_profile/native").glob("*.pyx"))
]

setup(
    ext_modules=[*extensions, Extension(SHARED, [], extra_compile_args=FLAGS)],
    cmdclass={
        "build_schemas": BuildSchemas,
        "build_bundle": BuildBundle,
        "build_py": BuildPython,
        "build_ext": BuildExtensions,
        "sdist": SourceDistribution,
    },
)
