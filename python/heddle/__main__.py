"""The `heddle` command."""

import os
import sys

from heddle._command import EXECUTABLE


def main() -> None:
    os.execv(EXECUTABLE, ["heddle", *sys.argv[1:]])


if __name__ == "__main__":
    main()
