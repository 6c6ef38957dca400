"""Starts the service's parts, and stops them in the opposite order."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import uvicorn
from pynetdicom import _config

from monai_siamgap.errors import UserError
from monai_siamgap.inference import Grader
from monai_siamgap.loopback import open_port
from monai_siamgap.service.memory import release_freed_memory, settle_heap
from monai_siamgap.service.receiver import receiving
from monai_siamgap.service.sender import Sender
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.store import Store
from monai_siamgap.service.tls import receiving_context, sending_context
from monai_siamgap.service.web import Health, app_of
from monai_siamgap.service.worker import Worker

logger = logging.getLogger(__name__)
_QUOTE_WHAT_THEY_READ = ("pydicom", "pynetdicom", "highdicom", "python_multipart")
_STALLED = 5  # time limits; a film may be decoded for two, and hashed for two more


class Service:
    """The whole service, in threads, for the length of a ``with`` block.

    Args:
        settings: its options.
        grader: is not to be used elsewhere meanwhile.

    Attributes:
        dicom_port, url: where it listens.

    Raises:
        UserError: if the store, a certificate or a port cannot be used.
    """

    def __init__(self, settings: Settings, grader: Grader) -> None:
        self._settings, self._grader = settings, grader
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._sender: Sender | None = None

    def __enter__(self) -> Self:
        settings = self._settings
        tls_in, tls_out = receiving_context(settings), sending_context(settings)
        with ExitStack() as stack:
            self._store = stack.enter_context(Store(settings, self._grader))
            self._worker = Worker(self._store, self._grader, bool(settings.pacs), self._stop)
            listener = stack.enter_context(_listen(settings))
            self.dicom_port = stack.enter_context(receiving(settings, self._store.inbox, tls_in))
            self._start(stack, self._worker.run, self._worker.stop)
            if settings.pacs:
                self._sender = Sender(self._store.outbox, settings.pacs, settings.ae_title, tls_out, self._stop)
                self._start(stack, self._sender.run, self._sender.stop)
            self._start_http(stack, listener)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def is_running(self) -> bool:
        """Whether every part still is."""
        return all(thread.is_alive() for thread in self._threads)

    def health(self) -> Health:
        """A PACS that is down or refuses results is a problem, but no failure of the service's."""
        store, disk = self._store, self._store.inbox.trouble or self._worker.trouble
        failures = [f"the store cannot be written: {disk}"] if disk else []
        failures += [f"films wait after {fault}: {count}; see the log" for fault, count in store.inbox.faults()]
        if (idle := time.monotonic() - self._worker.active_at) > _STALLED * max(self._settings.film_timeout, 10):
            failures.append(f"work on a film has not ended for {idle:.0f} seconds; start the service again")
        problems = [f"results wait, since {cause}: {count}" for cause, count in store.outbox.causes()]
        if self._sender and self._sender.trouble:
            problems.append(f"results wait for the PACS: {self._sender.trouble}")
        return Health(
            status="failing" if failures else "ok",
            problems=[*failures, *problems],
            model=store.request.model.version,
            waiting=len(store.inbox),  # in the order that a film takes, so that none slips between the counts
            films=len(store.index),
            unsent=len(store.outbox),
        )

    def _start(self, stack: ExitStack, run: Callable[[], None], stop: Callable[[], None]) -> None:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._threads.append(thread)
        stack.callback(thread.join)
        stack.callback(stop)

    def _start_http(self, stack: ExitStack, listener: socket.socket) -> None:
        settings = self._settings
        config = uvicorn.Config(
            app_of(settings, self._store, self.health),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            timeout_graceful_shutdown=5,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        server = uvicorn.Server(config)
        self._start(stack, lambda: server.run([listener]), lambda: setattr(server, "should_exit", True))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def serve(settings: Settings, bundle: Path | None = None, device: str | None = None) -> None:
    """Run the service until Ctrl-C or SIGTERM. It takes over the process's signals, umask and other packages' logs."""
    _keep_patients_out_of_logs()
    os.umask(0o077)
    grader = Grader(bundle, device)
    settle_heap()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Service(settings, grader) as service:
        logger.info("DICOM: %s at %s, port %d", settings.ae_title, settings.host, service.dicom_port)
        logger.info("HTTP:  %s/docs", service.url)
        logger.info("Store: %s, which keeps films for %g days", settings.store, settings.keep_days)
        logger.info("Results go to %s. For research use only. Stop with Ctrl-C.", settings.send_to or "the store alone")
        while service.is_running:
            time.sleep(5)
            release_freed_memory()
    raise RuntimeError("a thread of the service has ended")


def _listen(settings: Settings) -> socket.socket:
    try:
        return open_port(settings.host, settings.http_port)
    except OSError as error:
        raise UserError(f"port {settings.http_port}: {error.strerror}; choose another with --http-port") from error


def _keep_patients_out_of_logs() -> None:
    _config.LOG_HANDLER_LEVEL = "none"
    warnings.simplefilter("ignore")
    for name in _QUOTE_WHAT_THEY_READ:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
