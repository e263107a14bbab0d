"""Compiles and profiles programs that cover most opcodes, and notes what JAX says of each.

python jax_programs.py FOLDER
"""

import json
import os
import sys
from pathlib import Path


def programs():
    import jax
    import jax.numpy as jnp
    from jax import lax
    from jax.sharding import PartitionSpec as P

    def mlp(weights, x):
        def loss(weights):
            h = x
            for layer in weights:
                with jax.named_scope("dense"):
                    h = jax.nn.gelu(h @ layer)
            return jnp.mean(jax.nn.log_softmax(h) ** 2)

        return jax.grad(loss)(weights)

    def convolutions(image, kernel):
        def once(image):
            return lax.conv_general_dilated(image, kernel, (2, 1), "SAME", rhs_dilation=(1, 2))

        return jax.value_and_grad(lambda image: once(image).sum())(image)

    def pooling(image):
        window = (1, 1, 2, 2)
        return lax.reduce_window(image, -jnp.inf, lax.max, window, window, "VALID")

    def indexing(x, rows):
        updated = lax.dynamic_update_slice(x, x[:4] * 2, (rows[0], rows[1]))
        return x[rows] + 1, updated, jnp.pad(x[3:9, ::2], 2), jnp.concatenate([x, -x], 1).T

    def loop(x):
        def step(carry, _):
            carry = lax.cond(carry.sum() > 0, jnp.sin, lambda c: c @ c, carry)
            return carry, carry[0]

        return lax.scan(step, x, None, length=5)

    def ordering(x):
        return jnp.sort(x), jnp.argmax(x, 1), jnp.fft.fft(x), jnp.cumsum(x, 0)

    def scatter(x, rows):
        return x.at[rows].add(x[:8])

    mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(jax.sharding.AxisType.Auto,) * 2)

    def sharded(x):
        def body(x):
            return lax.all_gather(lax.psum(x, "a"), "b", tiled=True)

        return jax.shard_map(body, mesh=mesh, in_specs=P("a", "b"), out_specs=P(), check_vma=False)(
            x
        )

    x, rows, image = jnp.ones((64, 64)), jnp.arange(8), jnp.ones((2, 4, 16, 16))
    return {
        mlp: ([jnp.ones((256, 256))] * 3, jnp.ones((128, 256))),
        convolutions: (image, jnp.ones((5, 4, 3, 3))),
        pooling: (image,),
        indexing: (x, rows),
        loop: (x,),
        ordering: (x,),
        scatter: (x, rows),
        sharded: (x,),
    }


def main(folder):
    dump = f"--xla_dump_to={folder / 'dump'} --xla_dump_hlo_as_proto --xla_dump_hlo_module_re=mlp"
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count=4 {dump}"
    import jax

    said, calls = {}, []
    for function, arguments in programs().items():
        compiled = jax.jit(function).lower(*arguments).compile()
        memory = compiled.memory_analysis()
        said[f"jit_{function.__name__}"] = {
            "cost": compiled.cost_analysis(),
            "text": compiled.as_text(),
            "argument_bytes": memory.argument_size_in_bytes,
            "temporary_bytes": memory.temp_size_in_bytes,
        }
        calls.append((compiled, arguments))
    with jax.profiler.trace(folder / "logs"):
        for compiled, arguments in calls:
            jax.block_until_ready(compiled(*arguments))
    (folder / "said.json").write_text(json.dumps(said))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
