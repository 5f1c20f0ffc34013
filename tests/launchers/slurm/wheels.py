"""Writes small wheels for a cluster without a network: wheels.py FOLDER NAME-VERSION[:DEPENDENCY]..."""

import sys
import zipfile
from pathlib import Path


def write_wheel(folder, name, version, dependencies):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        if name == "uv":  # The real program, where PyPI's wheel has it.
            wheel.write(Path(sys.executable).parent / "uv", f"uv-{version}.data/scripts/uv")
        else:
            wheel.writestr(f"{name}/__init__.py", f"VERSION = {version!r}\n")
            wheel.writestr(f"{name}/part.py", "")
        wheel.writestr(f"{info}/METADATA", metadata + "".join(f"Requires-Dist: {other}\n" for other in dependencies))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*wheel.namelist(), f"{info}/RECORD"]))


for argument in sys.argv[2:]:
    package, *dependencies = argument.split(":")
    Path(sys.argv[1]).mkdir(exist_ok=True)
    write_wheel(Path(sys.argv[1]), *package.split("-"), dependencies)
