"""Equivalent to `leafbench run`."""

import sys

try:
    from leafbench.cli import main
except ModuleNotFoundError as error:
    sys.exit(f"error: {error}. Install leafbench first: pip install .")

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
