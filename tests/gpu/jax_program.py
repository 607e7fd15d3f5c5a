"""Runs a jitted step in a process that has taken most of the GPU's memory. Its argument is float32 or uint32."""

import hashlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

STEPS = {
    "float32": lambda x: jnp.tanh(x - x.mean(axis=0)),
    "uint32": lambda x: (x ^ (x >> 7)) * 40503 - x.sum(axis=0),
}


@jax.jit
def step(x):
    for _ in range(6):
        x = STEPS[x.dtype.name](x)[::-1].T
    return x


state = jnp.asarray(np.arange(1 << 16, dtype=sys.argv[1]).reshape(256, 256) % 7)
for _ in range(3):
    with jax.profiler.TraceAnnotation("step"):
        state = step(state).block_until_ready()
print("output", hashlib.sha256(np.asarray(state).tobytes()).hexdigest())
