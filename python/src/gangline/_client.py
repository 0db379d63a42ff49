"""The client, and the leases that it hands out."""

import glob
import json
import os
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from gangline._errors import LeaseLost, MasterError, MasterUnreachable
from gangline._transport import Transport, log

_Path = str | os.PathLike[str]

# The master keeps less than this of an error, and refuses a report that is far larger.
_MAX_ERROR = 1000


@dataclass(frozen=True)
class SetAside:
    """A task that failed too often in an epoch."""

    task: int
    epoch: int
    start: int
    end: int
    first_file: str
    error: str


@dataclass(frozen=True)
class Progress:
    """How far the job is. `waiting`, `leased`, `finished` and `set_aside` count this epoch's tasks."""

    epoch: int
    epochs: int
    done: bool
    tasks: int
    waiting: int
    leased: int
    finished: int
    set_aside: int
    total_finished: int
    total_set_aside: int
    recently_set_aside: tuple[SetAside, ...]


class _Lease:
    """Renews itself from a thread until it is ended, lost or forgotten."""

    def __init__(self, client: "Client", path: str, answer: dict[str, Any]) -> None:
        self._client, self._path, self._number = client, path, answer["lease"]
        self._ended = threading.Event()
        # The thread must not refer to self, or a task that was dropped would be held for ever.
        weakref.finalize(self, self._ended.set)
        arguments = (client._transport, path, self._number, answer["leaseSeconds"] / 3, self._ended)
        threading.Thread(target=_keep_alive, args=arguments, name="gangline-lease", daemon=True).start()

    def renew(self) -> None:
        """Raises LeaseLost unless the lease still holds."""
        self._client._call("POST", f"{self._path}/renew", {"lease": self._number})

    def _end(self, verb: str, *, retry: bool = True, **fields: str) -> bool:
        try:
            self._client._call("POST", f"{self._path}/{verb}", {"lease": self._number, **fields}, retry=retry)
        except LeaseLost as error:
            log.warning("%s", error)
            return False
        finally:
            self._ended.set()
        return True

    def release(self) -> None:
        """Gives the lease back. It never waits for a master that is away: the lease then expires."""
        if not self._ended.is_set():
            with suppress(MasterUnreachable):
                self._end("release", retry=False)


def _keep_alive(transport: Transport, path: str, number: int, every: float, ended: threading.Event) -> None:
    while not ended.wait(every):
        try:
            transport.call("POST", f"{path}/renew", {"lease": number}, retry=False)
        except MasterUnreachable:
            continue
        except MasterError:
            return  # The holder learns of it with its report.


class Task(_Lease):
    """A shard of the data: `files`, or the records from `start` up to but not including `end`.

    As a context manager it reports itself: finished, or failed on an exception, which goes on.
    """

    def __init__(self, client: "Client", answer: dict[str, Any]) -> None:
        super().__init__(client, f"/v1/tasks/{answer['id']}", answer)
        self.id: int = answer["id"]
        self.epoch: int = answer["epoch"]
        self.start: int = answer["start"]
        self.end: int = answer["end"]
        self.files: tuple[str, ...] = tuple(answer.get("files", ()))

    def __repr__(self) -> str:
        return f"Task(id={self.id}, epoch={self.epoch}, start={self.start}, end={self.end})"

    def finish(self) -> bool:
        """Reports the task finished. False means that the lease was lost, and this did not count."""
        return self._end("finish")

    def fail(self, error: object) -> None:
        """Reports a failure. The task is handed out again, or set aside after too many."""
        text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error)
        self._end("fail", error=text[:_MAX_ERROR])

    def __enter__(self) -> "Task":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._ended.is_set():
            return
        if error is None:
            self.finish()
        elif isinstance(error, Exception):
            self.fail(error)
        else:
            self.release()  # An exit or an interrupt is not the task's fault.


class Saver(_Lease):
    """The right to save the model. `checkpoint` is the progress, as text to keep with the model."""

    def __init__(self, client: "Client", answer: dict[str, Any]) -> None:
        super().__init__(client, "/v1/saver", answer)
        self.checkpoint: str = json.dumps(answer["checkpoint"])


class Client:
    """Speaks to a job's master. Threads may share one, and it survives a fork and pickling.

    `url` and `token` default to what a TrainingJob puts in the environment. While no master answers,
    each call keeps trying for `patience` seconds, and then raises MasterUnreachable.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 600) -> None:
        url, token = url or _setting("GANGLINE_MASTER_URL"), token or _setting("GANGLINE_MASTER_TOKEN")
        self._transport = Transport(url.strip(), token.strip(), patience)
        self._declaration: dict[str, Any] | None = None
        self._epoch = 1

    def declare(
        self,
        *,
        files: _Path | Iterable[_Path] | None = None,
        records: int | None = None,
        shard_size: int | None = None,
        epochs: int = 1,
        seed: int | None = None,
        lease_seconds: float | None = None,
        max_failures: int | None = None,
    ) -> Progress:
        """Declares the data set. Every trainer may, as long as all say the same.

        `files` are globs, which are expanded here, where the data is mounted. A URL stands for itself.
        """
        declaration = {
            "files": None if files is None else _expand(files),
            "records": records,
            "shardSize": shard_size,
            "epochs": epochs,
            "seed": seed,
            "leaseSeconds": lease_seconds,
            "maxFailures": max_failures,
        }
        answer = self._transport.call("PUT", "/v1/dataset", declaration)
        self._declaration = declaration
        return self._read_progress(answer)

    def progress(self) -> Progress:
        """Returns how far the job is."""
        return self._read_progress(self._call("GET", "/v1/progress"))

    def lease(self, epoch: int | None = None, *, wait: bool = True) -> Task | None:
        """Leases a task, or returns None when the job is done, or `epoch` is given and over.

        While others hold all the tasks that are left, this waits, in case one of them dies. Trainers
        that wait for each other in an all-reduce must pass wait=False, and get None then too.
        """
        request = {"trainer": _trainer(), "request": uuid.uuid4().hex, "epoch": epoch}
        delay = 0.02
        while True:
            answer = self._call("POST", "/v1/leases", request)
            self._epoch = answer["epoch"]
            if answer["state"] == "task":
                return Task(self, answer["task"])
            if answer["state"] != "wait" or not wait:
                return None
            time.sleep(delay)
            delay = min(2 * delay, 1)

    def tasks(self, epoch: int | None = None, *, wait: bool = True) -> Iterator[Task]:
        """Leases one task after another. Each is finished when the next is asked for, unless it was
        reported already, and is released if the loop is left early."""
        while task := self.lease(epoch, wait=wait):
            with task:
                yield task

    @contextmanager
    def saving(self) -> Iterator[Saver | None]:
        """Stands for election as the one trainer that saves the model. Gives None if another is at it."""
        answer = self._call("POST", "/v1/saver", {"trainer": _trainer()})
        if not answer["elected"]:
            yield None
            return
        saver = Saver(self, answer)
        try:
            yield saver
        finally:
            saver.release()

    def restore(self, checkpoint: str, *, once: str | None = None) -> Progress:
        """Puts the progress back to a Saver's checkpoint, and voids every lease.

        If several trainers call this with the same `once`, only the first has an effect. Use a new
        value for each restart, or the next restore is ignored too.
        """
        try:
            body = {"checkpoint": json.loads(checkpoint), "id": once or uuid.uuid4().hex}
        except ValueError as error:
            raise ValueError(f"that is not a Saver's checkpoint: {error}") from None
        return self._read_progress(self._call("POST", "/v1/restore", body))

    def _call(self, method: str, path: str, body: object = None, *, retry: bool = True) -> dict[str, Any]:
        try:
            return self._transport.call(method, path, body, retry=retry)
        except MasterError as error:
            if error.code != "notDeclared" or self._declaration is None:
                raise
        log.warning("the master is a new one; declaring the data again, in epoch %d", self._epoch)
        declaration = {**self._declaration, "startEpoch": self._epoch}
        self._transport.call("PUT", "/v1/dataset", declaration, retry=retry)
        return self._transport.call(method, path, body, retry=retry)

    def _read_progress(self, p: dict[str, Any]) -> Progress:
        self._epoch = p["epoch"] + p["done"]
        return Progress(
            epoch=p["epoch"],
            epochs=p["epochs"],
            done=p["done"],
            tasks=p["tasks"],
            waiting=p["waiting"],
            leased=p["leased"],
            finished=p["finished"],
            set_aside=p["setAside"],
            total_finished=p["totalFinished"],
            total_set_aside=p["totalSetAside"],
            recently_set_aside=tuple(
                SetAside(s["task"], s["epoch"], s["start"], s["end"], s.get("firstFile", ""), s["error"])
                for s in p["recentlySetAside"]
            ),
        )


def _setting(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ValueError(f"{name} is not set: add `master: {{}}` to the TrainingJob, or pass url and token")
    return value


def _trainer() -> str:
    return f"{socket.gethostname()}/{os.getpid()}/{threading.get_native_id()}"


def _expand(patterns: _Path | Iterable[_Path]) -> list[str]:
    files: list[str] = []
    for given in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
        pattern = os.fspath(given)
        # A file's own name may hold brackets, which a glob would read as a set.
        if "://" in pattern or os.path.isfile(pattern):
            files.append(pattern)
            continue
        found = [path for path in glob.glob(pattern, recursive=True) if os.path.isfile(path)]
        if not found:
            raise FileNotFoundError(f"no file matches {pattern!r}")
        files += found
    for name in files:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise ValueError(f"the file name {name!r} is not UTF-8, so JSON cannot carry it") from None
    return files
