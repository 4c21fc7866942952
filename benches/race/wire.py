"""The JSON-lines protocol of docs/cli.md, and a client for programs that speak it."""

from __future__ import annotations

import json
import select
import shlex
import subprocess
from typing import Any

import numpy as np

Json = Any
PATIENCE_S = 120


def is_tensor(value: Json) -> bool:
    return isinstance(value, dict) and "shape" in value


def row_major(shape: list[int]) -> list[int]:
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


class Evaluator:
    """A child process that answers one request per line. It is restarted if it dies."""

    def __init__(self, command: str) -> None:
        self.command = shlex.split(command)
        self.process: subprocess.Popen[str] | None = None

    def ask(self, request: Json) -> Json:
        if self.process is None:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        assert self.process.stdin and self.process.stdout
        try:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            if select.select([self.process.stdout], [], [], PATIENCE_S)[0]:
                return json.loads(self.process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            pass
        return {"crash": f"no valid reply, exit status {self.close()}"}

    def close(self) -> int:
        """End the process by closing its input, and give its exit status."""
        process, self.process = self.process, None
        if process is None:
            return 0
        try:
            process.communicate(timeout=10)
        except (subprocess.TimeoutExpired, BrokenPipeError):
            process.kill()
        return process.wait()
