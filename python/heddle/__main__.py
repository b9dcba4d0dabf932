"""The `heddle` command."""

import os
import sys

from heddle._toolkit import EXECUTABLE, get_environment


def main() -> None:
    os.execve(EXECUTABLE, ["heddle", *sys.argv[1:]], get_environment())


if __name__ == "__main__":
    main()
