"""Launches each of its kernels from a known chain of Python calls. An argument makes the interpreter's lock matter."""

import ctypes
import sys
import threading
import time
from functools import partial

from driver_api import Gpu

MODE = sys.argv[1] if sys.argv[1:] else ""
gpu = Gpu(["fill", "matmul", "update", "copy"], keeps_lock=MODE == "keeps-lock")


class Model:
    def forward(self):
        gpu.launch("matmul")


def step(model):
    model.forward()
    gpu.launch("update")


def prefetch():
    gpu.launch("copy")


def in_a_row(*calls):
    """Makes the calls with no bytecode between them, so that the interpreter's lock cannot change hands."""
    list(map(partial.__call__, [partial(*call) for call in calls]))


if MODE == "lock-taken":
    # The other thread asks for the lock while this one sleeps, gets it at the launch, and sleeps with it.
    libc, gate = ctypes.PyDLL(None), threading.Lock()
    gate.acquire()
    threading.Thread(target=in_a_row, args=[(gate.acquire,), (libc.sleep, 4)]).start()
    time.sleep(0.5)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(gpu.counter))
    launch = (gpu.driver.cuLaunchKernel, gpu.functions["fill"], 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
    in_a_row((gate.release,), (libc.sleep, 1), launch)
else:
    gpu.launch("fill")
step(Model())
loader = threading.Thread(target=prefetch)
loader.start()
loader.join()
gpu.call("cuCtxSynchronize")
