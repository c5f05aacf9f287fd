"""Says where it runs and, where JAX is installed, sums a number over every chip of the job."""

import importlib.util
import os

env = os.environ
print(f"Hello from slice {env['TPUSTACK_SLICE']} of {env['TPUSTACK_NUM_SLICES']}, host {env['TPUSTACK_HOST']}.")

if importlib.util.find_spec("jax"):
    import jax

    ones = jax.numpy.ones(jax.local_device_count())
    total = jax.pmap(lambda one: jax.lax.psum(one, "chips"), axis_name="chips")(ones)
    print(f"{int(total[0])} devices took part.")
