"""An agent's process, with a limit on how long it may take and on how much it may say."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.sealing.protocol import LONGEST_TEXT, Forfeit

_PIPE = 2**20  # Bytes. A large batch crosses a pipe of the default size far more slowly.
_GRACE = 2.0  # Seconds for it to end by itself.


class Launch(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]


class AgentProcess:
    def __init__(self, launch: Launch, on_stderr: Callable[[str], None]) -> None:
        process: Any = subprocess.Popen(
            launch.command,
            env=launch.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # It gets no terminal, and its children end with it.
        )
        self._process: Any = process
        self._pipes: Any = (process.stdin, process.stdout, process.stderr)
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        if sys.platform == "linux":
            import fcntl

            with suppress(PermissionError):  # A user has only so much room for pipes.
                fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, _PIPE)
        self._on_stderr = on_stderr
        self._unread, self._unfinished_words, self._last_words = b"", b"", ""

    def ask(self, message: bytes, most_bytes: int, seconds: float) -> bytes:
        """Sends the message, and gives the agent's next line. Raises `Forfeit`."""
        (stdin, stdout, stderr), unsent = self._pipes, memoryview(message)
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as waiting:
            waiting.register(stdin, selectors.EVENT_WRITE)
            waiting.register(stdout, selectors.EVENT_READ)
            waiting.register(stderr, selectors.EVENT_READ)
            while unsent or b"\n" not in self._unread:
                if stdout not in waiting.get_map() and b"\n" not in self._unread:
                    raise Forfeit(FailureMode.AGENT_CRASHED, self._ending())
                if (left := deadline - time.monotonic()) <= 0:
                    raise Forfeit(FailureMode.AGENT_HUNG, f"no answer came in {seconds:g} s")
                for ready, _ in waiting.select(left):
                    if ready.fileobj is stdin:
                        unsent = self._send(unsent)
                        is_open = bool(unsent)
                    else:
                        is_open = (
                            self._read(most_bytes) if ready.fileobj is stdout else self._hear()
                        )
                    if not is_open:
                        waiting.unregister(ready.fileobj)
        answer, _, self._unread = self._unread.partition(b"\n")
        return answer

    def stop(self, gently: bool = True) -> None:
        """The end of its input tells it to stop. A container's client needs a signal to pass on."""
        self._process.stdin.close()
        for number, is_due in ((signal.SIGTERM, gently), (signal.SIGKILL, True)):
            if is_due:
                self._wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
        self._process.wait()
        self._hear(is_last=True)
        for pipe in self._pipes:
            pipe.close()

    def _send(self, unsent: memoryview) -> memoryview:
        """Gives what is left."""
        try:
            return unsent[self._process.stdin.write(unsent) or 0 :]
        except BrokenPipeError:  # What it has written, or its silence, tells what went wrong.
            return unsent[:0]

    def _read(self, most_bytes: int) -> bool:
        """Whether more may come."""
        data = self._process.stdout.read(most_bytes + 1)
        self._unread += data or b""
        if len(self._unread) > most_bytes:
            raise Forfeit(FailureMode.AGENT_SENT_JUNK, f"it wrote over {most_bytes:,} bytes")
        return data != b""

    def _hear(self, is_last: bool = False) -> bool:
        """Passes on the lines of its stderr, and gives whether more may come."""
        data = self._process.stderr.read(_PIPE)
        *lines, rest = (self._unfinished_words + (data or b"") + b"\n" * is_last).split(b"\n")
        self._unfinished_words = rest[: 4 * LONGEST_TEXT]
        for text in filter(None, map(bytes.rstrip, lines)):
            self._last_words = text.decode(errors="replace")[:LONGEST_TEXT]
            self._on_stderr(self._last_words)
        return data != b""

    def _wait(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_GRACE)
        return None

    def _ending(self) -> str:
        status = self._wait()
        self._hear(is_last=True)
        ending = "it closed its output" if status is None else f"it exited with status {status}"
        return f"{ending}, after {self._last_words!r}" if self._last_words else ending
