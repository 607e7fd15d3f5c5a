"""Collects one kind of CUPTI activity record, given by its number, while it copies and adds. Prints their size."""

import ctypes
import sys

import torch

BUFFER_BYTES = 1 << 20
cupti = ctypes.CDLL("libcupti.so.13")
buffers = []
received = []
Size = ctypes.POINTER(ctypes.c_size_t)


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p), Size, Size)
def give_buffer(address, size, most_records):
    buffers.append(ctypes.create_string_buffer(BUFFER_BYTES))
    address[0], size[0], most_records[0] = ctypes.addressof(buffers[-1]), BUFFER_BYTES, 0


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
def take_buffer(context, stream, address, size, used):
    received.append(used)


value = torch.ones(1024).cuda()
assert cupti.cuptiActivityRegisterCallbacks(give_buffer, take_buffer) == 0
assert cupti.cuptiActivityEnable(int(sys.argv[1])) == 0
for _ in range(10):
    value = (value.cpu().cuda() + 1).cpu().cuda()
cupti.cuptiActivityDisable(int(sys.argv[1]))
cupti.cuptiActivityFlushAll(1)
print(f"value {value.cpu()[0].item():g}, {sum(received)} bytes of records")
