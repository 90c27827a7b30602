"""Fills a prefix with conda packages. Images and the host engine both run this, which gives them one toolchain.

usage: install_packages.py CHANNEL PREFIX CACHE LIST...

A line of a list is an exact package, `SUBDIR/FILE SHA256`, or a specification that is solved now. What the prefix
holds already stays as it is. With `-` as the prefix, the exact packages are printed and nothing is installed.
"""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import rattler

EXACT = re.compile(r"(linux-64|noarch)/((.+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)) ([0-9a-f]{64})")

# Solve for the oldest machine that is supported, whichever one runs this.
MACHINE = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28", "__cuda": "13.0"}


def exact_record(channel: rattler.Channel, line: re.Match[str]) -> rattler.RepoDataRecord:
    subdir, file, name, version, build, digest = line.groups()
    package = rattler.PackageRecord(
        name=name,
        version=version,
        build=rattler.BuildString(build),
        build_number=0,
        subdir=subdir,
        sha256=bytes.fromhex(digest),
        noarch=("python" if build.startswith("py") else "generic") if subdir == "noarch" else None,
    )
    return rattler.RepoDataRecord(package, file, f"{channel.base_url}{subdir}/{file}", channel.base_url)


async def resolve(channel: rattler.Channel, lines: list[str], cache: Path) -> list[rattler.RepoDataRecord]:
    exact = [match for line in lines if (match := EXACT.fullmatch(line))]
    specs = [line for line in lines if not EXACT.fullmatch(line)]
    if not specs:
        return [exact_record(channel, match) for match in exact]
    specs += [f"{match[3]} =={match[4]} {match[5]}" for match in exact]
    machine = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in MACHINE.items()
    ]
    gateway = rattler.Gateway(cache_dir=cache / "index")
    return await rattler.solve([channel], specs, gateway, ["linux-64", "noarch"], virtual_packages=machine)


async def main(channel: str, prefix: str, cache: str, *lists: str) -> None:
    lines = [line.strip() for path in lists for line in Path(path).read_text().splitlines() if line.strip()]
    records = await resolve(rattler.Channel(channel), lines, Path(cache))
    if prefix == "-":
        for record in sorted(records, key=lambda record: record.file_name):
            print(f"{record.subdir}/{record.file_name} {(record.sha256 or b'').hex()}")
        return
    print(f"Installing {len(records)} conda packages", flush=True)
    await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False, execute_link_scripts=False)
    # Steps cannot write here. Pure packages bring no bytecode, and that of Python's own library is out of date.
    folders = sorted({str(path.resolve()) for path in Path(prefix).glob("lib/python3.*")})
    compile_all = ["-W", "ignore", "-m", "compileall", "-qq", "-j0", "-x", "/(tests|testing/_internal)/", *folders]
    if folders:
        subprocess.run([Path(prefix, "bin/python3"), *compile_all], check=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class
        print(f"error: the conda packages could not be installed: {error}", file=sys.stderr)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads cannot be joined, and one that runs while Python shuts down crashes it
