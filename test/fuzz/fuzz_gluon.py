"""Fuzzes Gluon: explicit layouts, shared memory and its views, copies, products, roles, clusters.

Each kernel runs on one back end, and its result is compared with what NumPy works out.
"""

import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
os.environ.setdefault("OMP_NUM_THREADS", "1")

import torch
from fuzz_gluon_cases import ELEMENTS, Case
from fuzz_launch import defined, settings
from fuzz_options import parser_for
from fuzz_survey import survey

from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import ampere, hopper
from despina.experimental.gluon.nvidia.hopper import TensorDescriptor
from despina.runtime.errors import OutOfResources

NAMES = {"gluon": gluon, "gl": gl, "hopper": hopper, "mbarrier": hopper.mbarrier, "tma": hopper.tma}
NAMES |= {"async_copy": ampere.async_copy, "mma_v2": ampere.mma_v2}
BACKENDS = {"cpu": ("sim:sm_90", "sim:sm_90", "sim:sm_90", "sim:sm_80"), "cuda": ("cuda",)}
UNTOUCHED = -1


def generate(seed, backend):
    if backend != "cuda":
        return Case(seed, int(backend.removeprefix("sim:sm_")))
    major, minor = torch.cuda.get_device_capability()
    return Case(seed, 10 * major + minor)


def launch(case, kernel, device):
    source = torch.from_numpy(case.input).to(device, getattr(torch, case.input_type))
    target = torch.full([ELEMENTS], UNTOUCHED, dtype=torch.int32, device=device)
    descriptors = [
        TensorDescriptor.from_tensor(
            source[: torch.Size(shape).numel()].view(shape), block, eval(layout)
        )
        for shape, block, layout in case.descriptors
    ]
    kernel[(1,)](source, target, 2, *descriptors, num_warps=case.warps, num_ctas=case.blocks)
    return target.cpu().numpy()


def check(job):
    seed, device, backends = job
    backend = backends[seed % len(backends)]
    case = generate(seed, backend)
    host = {"DESPINA_BACKEND": backend * (backend != "cuda"), "DESPINA_SIM_SEED": str(seed)}
    try:
        with settings(**host), defined(case.text(), NAMES) as kernel:
            result = launch(case, kernel, device)
    except OutOfResources:
        return "refused", ""
    except Exception as error:
        return type(error).__name__, f"on {backend}: {error}"
    count = len(case.expected)
    wrong = (result[:count] != case.expected).sum() + (result[count:] != UNTOUCHED).sum()
    return ("mismatch", f"on {backend}: {wrong} of {count} differ") if wrong else ("passed", "")


def main():
    args = parser_for(__doc__).parse_args()
    if args.show:
        backends = args.backend or BACKENDS[args.device]
        case = generate(args.seed, backends[args.seed % len(backends)])
        return print(case.text(), "\n#", case.warps, case.blocks, case.input_type, case.descriptors)
    return survey(check, args, BACKENDS, "Gluon kernels")


if __name__ == "__main__":
    sys.exit(main())
