"""A node in the test's own process, with real sockets, files and broker. The test takes its steps."""

import time
from contextlib import ExitStack
from functools import cache

from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification

from engine.terms import Modality
from node import logs, retention, service
from node.broker import Broker, celery_app, queue_name
from node.delivery import Courier
from node.dispatcher import Dispatcher
from node.ledger import outbox
from node.listener.server import listening
from node.settings import Settings
from node.tasks import Runner
from tests.node.senders import copy_of, give
from tests.system.programs import free_port, wait_for
from training.phantoms import mammography, mri

_real_time = time.time


@cache
def _mammogram(seed):
    return mammography.mammogram(seed, spacing_mm=3)


def mammogram(name=0, seed=1):
    """Four small views. Each name is another woman."""
    return copy_of(_mammogram(seed), name)


def spoiled(views):
    """With JPEG 2000 data that cannot be decoded."""
    for view in views:
        view.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
        view.PixelData = view.PixelData[:20] + bytes(len(view.PixelData) - 20)
    return views


def mri_exam(**options):
    images = mri.exam(1, grid=mri.field_of_view(spacing_mm=(8, 3, 3)), times_s=(0, 90, 270), **options)
    for image in images:
        image.PatientBirthDate = "19680229"
    return images


def chest_ct(name="ct"):
    slice_ = mammogram(name)[0]
    slice_.SOPClassUID, slice_.Modality, slice_.BodyPartExamined = uid.CTImageStorage, "CT", "CHEST"
    for keyword in ("ViewCodeSequence", "ViewPosition", "AnatomicRegionSequence", "OrganExposed"):
        delattr(slice_, keyword)
    return [slice_]


class Clock:
    """The real time, plus what a test has skipped."""

    skipped_s = 0

    def __call__(self):
        return _real_time() + self.skipped_s


class Pacs:
    """A storage SCP on loopback. `answer` gives an object's status; it is kept unless that is a failure."""

    def __init__(self, syntaxes=uid.AllTransferSyntaxes, without=(), tls=None):
        self.port, self.received, self.attempts, self.answer = free_port(), [], [], lambda dataset: 0
        self.address, self._tls, self._ae = f"PACS@127.0.0.1:{self.port}", tls, AE("PACS")
        results = [cx.abstract_syntax for cx in AllStoragePresentationContexts]
        results = [kind for kind in results if any(word in kind.name for word in ("SR", "Segm", "Capture"))]
        for sop_class in {Verification, *results} - set(without):
            self._ae.add_supported_context(sop_class, syntaxes)

    def __enter__(self):
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._ae.start_server(("127.0.0.1", self.port), False, self._tls, handlers)
        return self

    def __exit__(self, *_):
        self._ae.shutdown()

    def _store(self, event):
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        self.attempts.append(event.encoded_dataset())
        status = self.answer(dataset)
        if status == 0 or status >> 12 == 0xB:
            self.received.append(dataset)
        return status


class Rig:
    def __init__(self, data, clock, kinds=("report",), assessment=None, **settings):
        assessment = {"reports": {"kinds": kinds}} | (assessment or {})
        self.settings = Settings(port=0, data=data, assessment=assessment, **settings)
        self.clock, self._stack = clock, ExitStack()

    def __enter__(self):
        logs.configure("info")
        node, bound = self._stack.enter_context(service.opened(self.settings))
        self.settings, self.port, self.ledger, self.spool = node.settings, node.port, node.ledger, node.spool
        self._stack.enter_context(listening(self.settings, self.ledger, bound))
        self.listening_since = time.time()
        self.planner = service.planner_for(node, lambda: self.listening_since)
        self.dispatchers = [Dispatcher(queue, self.planner, Broker(self.settings)) for queue in Modality]
        for dispatcher in self.dispatchers:
            dispatcher.recall(crashed=True)
        outbox.resume(self.ledger, self.settings.destinations)
        self.runner = Runner(self.settings.data, list(Modality))
        self._consumer = self._stack.enter_context(celery_app(self.settings).connection_for_read())
        return self

    def __exit__(self, *_):
        self.crash()

    def crash(self):
        """Stop without putting anything in order."""
        self._stack.close()

    def receive(self, datasets, calling="SENDER"):
        give(self, datasets, calling)
        self.wait_for_transfers(0)

    def wait_for_transfers(self, count):
        wait_for(lambda: len(list(self.spool.incoming.iterdir())) == count, f"{count} open transfers")

    def dispatch(self, after_s=0):
        """Everything up to the broker, and everything after the worker but delivery."""
        self.clock.skipped_s += after_s
        for queue, dispatcher in zip(Modality, self.dispatchers, strict=True):
            while self.planner.gate.step(queue) or dispatcher.step():
                pass

    def take_jobs(self, *queues):
        """Empty the broker."""
        channel, jobs = self._consumer.default_channel, []
        for queue in queues or Modality:
            while message := channel.basic_get(queue_name(queue), no_ack=True):
                jobs += message.decode()[0]
        return jobs

    def assess(self, after_s=0):
        self.dispatch(after_s)
        while jobs := self.take_jobs():
            for job in jobs:
                self.runner.run(job)
            self.dispatch()

    def deliver(self):
        for destination in self.settings.destinations:
            courier = Courier(destination, self.settings.ae_title, self.spool, self.ledger)
            while courier.step():
                pass

    def run(self, after_s=1801):
        """Let that long pass, and then do all that is due."""
        self.assess(after_s)
        self.deliver()

    def expire(self, after_days):
        self.clock.skipped_s += after_days * 86400
        retention.expire(self.ledger, self.spool, self.settings.retention.image_days)

    @property
    def study(self):
        """The newest."""
        return self.ledger.newest()[0]

    def events(self):
        return [event.event for event in self.ledger.timeline(self.study.id)]

    def files(self):
        return [path for path in self.spool.studies.rglob("*") if path.is_file()]
