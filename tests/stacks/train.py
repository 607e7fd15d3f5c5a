"""Launches each of its kernels from a known chain of Python calls. An argument makes the interpreter's lock matter."""

import ctypes
import sys
import threading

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


def hog_the_lock():
    """Gets it at the next launch, since the switch interval is too long for it to be taken away."""
    released.acquire()
    ctypes.PyDLL(None).sleep(4)


if MODE == "lock-taken":
    sys.setswitchinterval(60)
    released = threading.Lock()
    released.acquire()
    threading.Thread(target=hog_the_lock).start()
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(gpu.counter))
    launch = gpu.driver.cuLaunchKernel
    released.release()
    ctypes.PyDLL(None).usleep(200000)
    launch(gpu.functions["fill"], 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
else:
    gpu.launch("fill")
step(Model())
loader = threading.Thread(target=prefetch)
loader.start()
loader.join()
gpu.call("cuCtxSynchronize")
