"""`python -m benchmarks [NAME ...]`: run each module here that has a `run`, and print its ratios."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

# Before NumPy loads: one core for everyone, and the BLAS kernel that the CPU itself calls for.
for _pool in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"
for _override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_override, None)


def main(wanted: list[str]) -> int:
    from benchmarks.harness import machine, show

    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: import_module(f"benchmarks.{name}") for name in names if name in wanted or not wanted}
    runnable = {name: module for name, module in modules.items() if hasattr(module, "run")}
    if unknown := sorted(set(wanted) - set(runnable)):
        print(f"no benchmark is called {', '.join(unknown)}", file=sys.stderr)
        return 2
    print(machine())
    for name, module in runnable.items():
        show(f"{name}: {module.__doc__.splitlines()[0]}", module.run())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
