"""An MRI from its files to its DICOM results, against reading it and B-spline registering it with SimpleITK.

python benchmarks/mri_kinetics.py             the speed table
python benchmarks/mri_kinetics.py --motion    how much of a known motion each of the two removes
python benchmarks/mri_kinetics.py --scaling   time and memory, up to 512 × 512 × 200 voxels in 5 phases
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import engine
from benchmarks import shared_data
from benchmarks.memory import peak_memory_mb
from benchmarks.mri_exams import NAMES, anatomy_of, real_exam, smooth_warp, warped
from benchmarks.timing import HEADER, Row, alternate
from engine.mri.grids import Upright, as_image, resampled
from engine.mri.registration import find_motion
from engine.mri.series import find_dynamics
from engine.options import Options
from engine.pools import usable_cores
from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mri import field_of_view, scan

_LARGEST = (200, 512, 512)
_FIELD_MM = (160, 340, 340)
_CONTROL_POINT_MM = 60
_SAMPLES = 10_000
_ITERATIONS = 10


def fit_b_spline(fixed: sitk.Image, moving: sitk.Image) -> sitk.Transform:
    """Mutual information on a few samples at 2 mm. More samples, steps or control points only cost time."""
    blocks = [max(1, round(2 / mm)) for mm in fixed.GetSpacing()]
    fixed, moving = sitk.BinShrink(fixed, blocks), sitk.BinShrink(moving, blocks)
    extent_mm = np.multiply(fixed.GetSize(), fixed.GetSpacing())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES / fixed.GetNumberOfPixels()), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsLBFGSB(numberOfIterations=_ITERATIONS)
    mesh = [max(1, round(mm / _CONTROL_POINT_MM)) for mm in extent_mm]
    method.SetInitialTransform(sitk.BSplineTransformInitializer(fixed, mesh))
    return method.Execute(fixed, moving)


def read_and_register(phases: Sequence[Sequence[str]]) -> list[sitk.Image]:
    """The baseline is handed each phase's files in order, and writes nothing."""
    pre, first, *later = (sitk.ReadImage(files, sitk.sitkFloat32, "GDCMImageIO") for files in phases)
    # Evaluating the spline at every voxel takes several times longer than interpolating a coarse field.
    nodes = sitk.Shrink(first, [max(1, round(6 / mm)) for mm in first.GetSpacing()])
    placed = (nodes.GetSize(), nodes.GetOrigin(), nodes.GetSpacing(), nodes.GetDirection())
    registered = []
    for phase in (pre, *later):
        field = sitk.TransformToDisplacementField(fit_b_spline(first, phase), sitk.sitkVectorFloat64, *placed)
        registered.append(sitk.Resample(phase, first, sitk.DisplacementFieldTransform(field)))
    return registered


def write_phantom(shape: tuple[int, int, int], folder: Path) -> Path:
    """Both breasts in five phases. They are drawn on a coarser grid, which is much quicker."""
    grid = field_of_view(spacing_mm=tuple(np.divide(_FIELD_MM, shape)), shape=shape)
    coarse = scan(0, grid=Upright(grid, 2).grid, times_s=(0, 90, 180, 270, 360))
    phases = tuple(resampled(phase, coarse.grid, grid).astype(np.uint16) for phase in coarse.phases)
    write(replace(coarse, grid=grid, phases=phases).datasets(), folder)
    return folder


def assess(paths: Sequence[Path | str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        [assessment] = engine.assess(paths, out=out)
    assert not assessment.reason


def _row(name: str, folder: Path, threads: int, rounds: int) -> Row:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)  # ours follows it too
    [study] = read_studies([folder])
    [series] = find_dynamics(study, Options()).dynamics
    phases = [[str(image.frame.instance.path) for image in phase.images] for phase in series.phases]
    files = [path for phase in phases for path in phase]
    seconds = alternate({"ours": lambda: assess(files), "theirs": lambda: read_and_register(phases)}, rounds)
    slices, rows, columns = series.grid.shape
    return Row(
        work=f"files to results: {name}, {columns}×{rows}×{slices} × {len(phases)}, threads: {threads}",
        baseline="SimpleITK reading and B-spline registering the phases",
        ours_s=seconds["ours"],
        baseline_s=seconds["theirs"],
        target=2,
    )


def rows() -> list[Row]:
    real = NAMES[:2] if shared_data.DATA.is_dir() else ()
    cores = usable_cores()
    found = [_row(name, shared_data.real_mris() / name, n, rounds=3) for name in real for n in {1, cores}]
    with tempfile.TemporaryDirectory() as folder:
        return [*found, _row("phantom", write_phantom(_LARGEST, Path(folder)), cores, rounds=1)]


def motion_left_mm(name: str) -> dict[str, float]:
    """The mean error in the breasts after the pre-contrast phase is bent and shifted by a known amount.

    She also really moved, so each method's answer is compared with its own answer for the exam as it is.
    """
    exam = real_exam(name)
    view, anatomy = anatomy_of(exam)
    breasts = np.any([outline.mask for outline in anatomy.outlines], axis=0)
    points_mm = view.grid.to_lps_mm(np.argwhere(breasts)[::300])
    known = smooth_warp(exam.grid, seed=0, bend_mm=1.5, shift_mm=2)
    moved = warped(replace(exam, phases=exam.phases[:1]), known, np.zeros(3)).phases[0]

    def ours(pre: np.ndarray) -> np.ndarray:
        warp = find_motion(view.reduce(exam.phases[1]), view.reduce(pre), view.grid, breasts)
        return warp.to_moving(points_mm)

    def theirs(pre: np.ndarray) -> np.ndarray:
        spline = fit_b_spline(as_image(exam.phases[1], exam.grid.affine), as_image(pre, exam.grid.affine))
        return np.array([spline.TransformPoint(point) for point in points_mm.tolist()])

    def error_mm(place: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(np.linalg.norm(known.to_moving(place(moved)) - place(exam.phases[0]), axis=1).mean())

    return {
        "uncorrected": error_mm(lambda _: points_mm),
        "ours": error_mm(ours),
        "B-spline": error_mm(theirs),
    }


def _cost(folder: Path) -> tuple[float, float]:
    """CPU seconds and the peak of memory in GB, for a process that does nothing else."""
    start = time.process_time()
    assess([folder])
    return time.process_time() - start, peak_memory_mb() / 1000


def _print_scaling() -> None:
    print("| voxels in each of 5 phases | CPU seconds | per 100 M voxels | peak GB |\n|---|--:|--:|--:|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for shape in ((80, 256, 256), (128, 384, 384), _LARGEST):
            with tempfile.TemporaryDirectory() as name:
                folder = pool.submit(write_phantom, shape, Path(name)).result()
                seconds, peak_gb = pool.submit(_cost, folder).result()
            each = seconds / (5 * np.prod(shape) / 1e8)
            print(
                f"| {'×'.join(map(str, shape[::-1]))} | {seconds:.1f} | {each:.1f} | {peak_gb:.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--motion", action="store_true")
    parser.add_argument("--scaling", action="store_true")
    arguments = parser.parse_args()
    if arguments.motion:
        for name in NAMES:
            print(name, *(f"{way} {mm:.2f} mm" for way, mm in motion_left_mm(name).items()), sep=", ")
    elif arguments.scaling:
        _print_scaling()
    else:
        print(HEADER, *rows(), sep="\n")


if __name__ == "__main__":
    main()
