"""Installs conda-forge packages where no conda tool is on the PATH.

Usage: conda_install.py PREFIX CACHE SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, cache: Path, specs: list[str]) -> None:
    """Solves the specs for this machine, and installs them into the prefix."""
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    packages = cache / "packages"
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # Leave at once: rattler's own threads may still be running.
    os._exit(0)
