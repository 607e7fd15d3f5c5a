"""A jitted step, in a process that has taken most of the GPU's memory."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def step(x):
    for _ in range(6):
        x = jnp.tanh(x - x.mean(axis=0))[::-1].T
    return x


state = jnp.asarray(np.arange(1 << 16, dtype=np.float32).reshape(256, 256) % 7)
for _ in range(3):
    with jax.profiler.TraceAnnotation("step"):
        state = step(state).block_until_ready()
print("output", float(np.abs(np.asarray(state)).sum()))
