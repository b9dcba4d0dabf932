"""The CPU device runs in a process of its own, since a kernel can write to any address."""

import atexit
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import uuid
import weakref
from typing import IO

from heddle._binary import Binary
from heddle._errors import RunError
from heddle._host import Call, Outcome, execute

_START = "import sys; sys.path[:] = sys.argv[3:]; import heddle._worker as w; w.serve()"


def _end_with_parent() -> None:
    """Waits for the parent's end of the pipe to close, which a busy kernel would not notice."""
    closed = select.poll()
    closed.register(int(sys.argv[1]), select.POLLHUP)
    closed.poll()
    os._exit(0)


def serve() -> None:
    # The parent answers an interrupt, by ending this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    loaded: dict[uuid.UUID, Binary] = {}
    with os.fdopen(int(sys.argv[1]), "rb") as requests, os.fdopen(int(sys.argv[2]), "wb") as out:
        while requests.peek():
            binary, call, unused = pickle.load(requests)
            for key in unused:
                del loaded[key]
            answer: Outcome | Exception
            try:
                answer = execute(loaded.setdefault(binary.key, binary), call)
            except (RunError, MemoryError) as error:
                answer = error
            pickle.dump(answer, out, pickle.HIGHEST_PROTOCOL)
            out.flush()


class _Process:
    def __init__(self) -> None:
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        theirs = their_input, their_output
        self.child = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, theirs), *sys.path],
            stdin=subprocess.DEVNULL,
            pass_fds=theirs,
        )
        for descriptor in theirs:
            os.close(descriptor)
        self.requests: IO[bytes] = os.fdopen(our_output, "wb", buffering=0)
        self.answers: IO[bytes] = os.fdopen(our_input, "rb")
        self.loaded: dict[uuid.UUID, weakref.ref[Binary]] = {}

    def send(self, binary: Binary, call: Call) -> None:
        unused = [key for key, alive in self.loaded.items() if alive() is None]
        for key in unused:
            del self.loaded[key]
        self.loaded[binary.key] = weakref.ref(binary)
        request = memoryview(pickle.dumps((binary, call, unused), pickle.HIGHEST_PROTOCOL))
        while request:
            request = request[self.requests.write(request) :]

    def stop(self) -> int:
        self.child.kill()
        self.requests.close()
        self.answers.close()
        return self.child.wait()


class _Worker:
    """Starts a process when first needed, and a new one after any failure."""

    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)
        atexit.register(self.stop)

    def forget(self) -> None:
        self.lock = threading.Lock()
        self.process: _Process | None = None

    def stop(self) -> int:
        process, self.process = self.process, None
        return process.stop() if process else 0

    def run(self, binary: Binary, call: Call) -> Outcome:
        with self.lock:
            if self.process and self.process.child.poll() is not None:
                self.stop()
            process = self.process = self.process or _Process()
            try:
                process.send(binary, call)
                answer: Outcome | Exception = pickle.load(process.answers)
                if isinstance(answer, Exception):
                    raise answer
            except (EOFError, OSError, pickle.UnpicklingError):
                raise RunError(
                    f"the program ended the CPU device (status {self.stop()}), most likely by an "
                    "access out of bounds; heddle.check finds such accesses"
                ) from None
            except BaseException:
                # A program that failed may have written anywhere.
                self.stop()
                raise
            return answer


run = _Worker().run
