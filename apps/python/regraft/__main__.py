"""The command line."""

import signal
import sys
from typing import NoReturn

from regraft import _core


def main() -> NoReturn:
    # Outputs appear whole or not at all, so Ctrl-C may end the process at once, as it ends the program.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(_core.main(["regraft", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
