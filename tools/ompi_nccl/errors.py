"""How the commands tell the user about a problem."""

import sys


class UserError(Exception):
    """Ends the command with a message that names the cause and the remedy."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def warn(message: str) -> None:
    print(f"ompi-nccl: {message}", file=sys.stderr)
