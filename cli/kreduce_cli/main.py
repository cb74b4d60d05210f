"""Runs the command that was called, and turns its errors into a line and an exit status."""

import gc
import os
import signal
import sys

from kreduce_cli.parser import parse
from kreduce_client.errors import KreduceError, say


def main() -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we say what went wrong ourselves
    args = parse(sys.argv[1:])
    try:
        status: int = args.execute(args)
        sys.stdout.flush()
        return status
    except KreduceError as error:
        say(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        say("interrupted")
        return 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the exit would try to flush it again
        if isinstance(error, BrokenPipeError):  # as in `kreduce run ... | head`
            return 128 + signal.SIGPIPE
        say(f"{error.filename or 'cannot write the result'}: {error.strerror or error}")
        return 1
    finally:
        gc.freeze()  # spares the exit a last collection of all that was imported
