"""Writing Tensor Tracer's files for graphs that no CPU job can make: many cores, cycles, size."""

import struct

import google_crc32c
import numpy as np

from tb_tpu_profile.protos import message_class

TAG = "a" * 32


def record(payload):
    def masked(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(payload))
    return length + masked(length) + payload + masked(payload)


def tensor_event(step, values, name="tensor_tracer_summary", tag=TAG, dtype=1):
    event = message_class("summary_event", "Event")(step=step)
    value = event.summary.values.add(tag=f"tensor_tracer_summary/{name}" + (f".{tag}" * bool(tag)))
    value.tensor.dtype, value.tensor.content = dtype, values.tobytes()
    for size in values.shape:
        value.tensor.shape.dimensions.add(size=size)
    return record(event.SerializeToString())


def save_report(folder, ops, traced, signatures=("norm",), tag=TAG, mode="summary", name=None):
    """`ops` maps a name to its type and its inputs; `traced` lists ops in cache order."""
    report = message_class("tensor_tracer", "Report")()
    report.config.version, report.config.device = "use-outside-compilation", "tpu"
    report.config.trace_mode = mode
    report.config.signatures.extend(f"tensor_tracer_{signature}" for signature in signatures)
    indices = {op: index for index, op in enumerate(traced)}
    for op, (kind, *inputs) in ops.items():
        report.graph.nodes.add(name=op, op=kind, inputs=inputs)
        tensor = report.tensors.add(name=f"{op}:0").tensor
        tensor.is_traced, tensor.cache_index = op in indices, indices.get(op, 0)
        tensor.explanation = "0 traced-tensor" if op in indices else "0 not-traced-scalar"
    folder.mkdir(parents=True, exist_ok=True)
    name = name or "tensor_tracer_report.report_pb" + (f".{tag}" * bool(tag))
    (folder / name).write_bytes(report.SerializeToString())
    return folder


def save_values(folder, values, tag=TAG, steps=None, number=0):
    """`values` is [steps, cores, tensors, signatures]."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"events.out.tfevents.{number}.host.tensor_tracer", "wb") as file:
        for index, cache in enumerate(values):
            step = steps[index] if steps else index
            file.write(tensor_event(step, np.asarray(cache, "<f4"), tag=tag))
    return folder


def save_deep_model(folder, tensors, steps):
    """A chain with skip connections. Its middle tensor turns NaN nine tenths of the way through.

    Returns that tensor's name and step.
    """
    names = [f"model/layer_{index // 10}/op_{index % 10}" for index in range(tensors)]
    kinds = ("MatMul", "AddV2", "Relu", "Mul", "Rsqrt")
    ops = {
        name: (kinds[index % 5], *(names[index - back] for back in (1, 7) if index >= back))
        for index, name in enumerate(names)
    }
    origin, bad_step = tensors // 2, steps * 9 // 10
    random = np.random.default_rng(0)
    sizes = random.lognormal(0, 2, (1, tensors, 1))

    def caches():
        for step in range(steps):
            cache = sizes * random.uniform(0.8, 1.25, (1, tensors, 1)) * [1, 8]
            cache[0, origin - 5 : origin] *= 10 ** max(0, 20 * step / steps - 12)
            cache[0, origin:] = np.nan if step >= bad_step else cache[0, origin:]
            yield cache

    save_values(save_report(folder, ops, names, ("max-abs", "norm")), caches())
    return f"{names[origin]}:0", bad_step
