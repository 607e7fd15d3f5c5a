"""Launches scenario's adding kernel from Python, on either driver."""

import ctypes

PTX = """// add
.version 7.0
.target sm_70
.address_size 64
.visible .entry NAME(.param .u64 counter) {
  .reg .u64 %address;
  ld.param.u64 %address, [counter];
  red.global.add.u64 [%address], 1;
  ret;
}
"""


class Gpu:
    def __init__(self, names, keeps_lock):
        """Like PyTorch, ctypes lets the interpreter's lock go around a call, unless it is told to keep it."""
        self.driver = (ctypes.PyDLL if keeps_lock else ctypes.CDLL)("libcuda.so.1")
        self.context, self.counter = ctypes.c_void_p(), ctypes.c_uint64()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.counter), ctypes.c_size_t(8))
        self.functions = {name: ctypes.c_void_p() for name in names}
        for name, function in self.functions.items():
            module = ctypes.c_void_p()
            self.call("cuModuleLoadData", ctypes.byref(module), PTX.replace("NAME", name).encode())
            self.call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())

    def call(self, name, *arguments):
        status = getattr(self.driver, name)(*arguments)
        if status != 0:
            raise RuntimeError(f"{name} failed with {status}")

    def launch(self, name):
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(self.counter))
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuLaunchKernel", self.functions[name], 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
