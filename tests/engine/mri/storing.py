"""One exam in each of the ways that scanners and archives store it. All must give the same result."""

import copy
import random
from datetime import datetime, time, timedelta

import numpy as np
from pydicom import uid
from scipy import ndimage

from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mri import Clock, Layout


def study_of(images, folder):
    [study] = read_studies(write(images, folder))
    return study


def changed(images, **attributes):
    for image in images:
        image.update(attributes)
    return images


def series(images, number):
    return [image for image in images if image.SeriesNumber == number]


def another_series(images, number, pixels=None, **attributes):
    """A copy of these images as a series of its own. `pixels` makes its slices from theirs."""
    copies = changed(copy.deepcopy(images), SeriesNumber=number, **attributes)
    for image in copies:
        image.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[image.SeriesInstanceUID, str(number)])
        image.SOPInstanceUID = uid.generate_uid(entropy_srcs=[image.SOPInstanceUID, str(number)])
        if pixels:
            image.PixelData = pixels(image.pixel_array).astype(np.uint16).tobytes()
    return copies


def shuffled(images):
    numbers = random.Random(0).sample(range(1, len(images) + 1), len(images))
    for image, number in zip(images, numbers, strict=True):
        image.InstanceNumber = number
    return sorted(images, key=lambda image: image.InstanceNumber)


def slice_by_slice(images):
    """Each slice has its own time, as in a 2D acquisition."""
    slices = len({tuple(image.ImagePositionPatient) for image in images})
    for index, image in enumerate(images):
        moment = datetime.strptime(image.AcquisitionTime, "%H%M%S.%f")
        image.AcquisitionTime = f"{moment + timedelta(seconds=80 * (index % slices) / slices):%H%M%S.%f}"
    return images


def rescaled(images):
    for image in images:
        factor = 2 ** (image.SeriesNumber % 3)
        image.PixelData = (image.pixel_array * factor + 64).tobytes()
        image.RescaleSlope, image.RescaleIntercept = 1 / factor, -64 / factor
    return images


def big_endian(images):
    for image in images:
        image.PixelData = image.pixel_array.astype(">u2").tobytes()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    return images


def jittered(images):
    rng = np.random.default_rng(0)
    for image in images:
        image.ImagePositionPatient = (
            (image.ImagePositionPatient + rng.uniform(-0.01, 0.01, 3)).round(4).tolist()
        )
    return images


def with_a_slice_twice(images):
    again = copy.deepcopy(images[len(images) // 2])
    again.SOPInstanceUID = uid.generate_uid()
    return [*images, again]


def _with_bright_fat(pixels):
    """Suppressed fat is the band between air and gland."""
    soft, gland = ndimage.median_filter(pixels, 3), np.percentile(pixels, 98)
    return np.where((soft > 0.12 * gland) & (soft < 0.6 * gland), 2 * gland, pixels)


def cluttered(images):
    """With what else an exam holds, all on the dynamic series' own slices."""
    pre, post = series(images, 5), series(images, 6)
    gains = iter([b.pixel_array.astype(int) - a.pixel_array for a, b in zip(pre, post, strict=True)])
    earlier = {"AcquisitionTime": "084500"}
    return [
        *another_series(pre[:3], 1, SeriesDescription="3-plane localizer", **earlier),
        *another_series(pre, 2, SeriesDescription="ax fse", EchoTime=90, RepetitionTime=4000, **earlier),
        *another_series(pre[:6] + post[:6], 3, SeriesDescription="b0 b800", ScanningSequence="EP"),
        *another_series(pre, 4, _with_bright_fat, **earlier),
        *images,
        *another_series(post, 100, lambda _: next(gains).clip(0), SeriesDescription="T1 dynamic_SUB"),
        *another_series(post[:1], 101, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        *another_series(post[:1], 102, SOPClassUID=uid.SecondaryCaptureImageStorage),
        *another_series(post[:1], 103, SOPClassUID=uid.ComprehensiveSRStorage, Modality="SR"),
        *another_series(post[:1], 104, SOPClassUID=uid.SegmentationStorage, Modality="SEG"),
    ]


def in_one_series(exam, **storage):
    return exam.datasets(layout=Layout.ONE_SERIES, **storage)


WAYS = {
    "a series for each phase": lambda exam: exam.datasets(),
    "one series, by AcquisitionTime": lambda exam: shuffled(in_one_series(exam)),
    "one series, by TriggerTime": lambda exam: shuffled(in_one_series(exam, clock=Clock.TRIGGER_TIME)),
    "one series, by ContentTime": lambda exam: shuffled(in_one_series(exam, clock=Clock.CONTENT_TIME)),
    "a pre series and a post series": lambda exam: shuffled(exam.datasets(layout=Layout.PRE_AND_POSTS)),
    "a time for each slice, across midnight": lambda exam: shuffled(
        slice_by_slice(in_one_series(exam, start_time=time(23, 58)))
    ),
    "series across midnight": lambda exam: exam.datasets(start_time=time(23, 58)),
    "one Enhanced MR object": lambda exam: exam.datasets(layout=Layout.ENHANCED),
    "an Enhanced MR object for each phase": lambda exam: exam.datasets(layout=Layout.ENHANCED_EACH),
    "big-endian": lambda exam: big_endian(exam.datasets()),
    "a RescaleSlope for each series": lambda exam: rescaled(exam.datasets()),
    "a slice sent twice": lambda exam: with_a_slice_twice(in_one_series(exam)),
    "positions that jitter": lambda exam: jittered(exam.datasets()),
    "among other series": lambda exam: cluttered(exam.datasets()),
}
WAYS_WITHOUT_TIMES = {
    "one series, by TemporalPositionIdentifier": lambda exam: shuffled(
        in_one_series(exam, clock=Clock.TEMPORAL_POSITION)
    ),
    "by InstanceNumber": lambda exam: in_one_series(exam, clock=Clock.NONE),
    "by SeriesNumber": lambda exam: exam.datasets(clock=Clock.NONE),
}
