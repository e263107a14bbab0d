"""The ops of a small transformer's training step, as a TPU v6e would report them."""

from dataclasses import dataclass, field

from tests.support.xspace import US

PEAK_FLOPS, PEAK_BANDWIDTH = 918e12, 1638e9
TOKENS, WIDTH = 8192, 4096
ACTIVATION = f"bf16[{TOKENS},{WIDTH}]{{1,0:T(8,128)(2,1)}}"
ACTIVATION_BYTES = TOKENS * WIDTH * 2
WEIGHT = f"bf16[{WIDTH},{WIDTH}]{{1,0:T(8,128)(2,1)}}"
WEIGHT_BYTES = WIDTH * WIDTH * 2
COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")


@dataclass
class Op:
    """An op with a `body` encloses `trips` runs of it, and `duration_ps` is then its own time."""

    name: str  # "fusion"; the program adds the number
    category: str
    duration_ps: int
    scope: str = ""
    source: str = ""
    flops: int = 0
    bytes: int = 0
    shape: str = ACTIVATION
    operands: str = f"{ACTIVATION} %param.0"
    attributes: str = ""
    body: list["Op"] = field(default_factory=list)
    trips: int = 1
    stats: dict = field(default_factory=dict)  # more stats for its metadata
    number: int = 0

    @property
    def full_name(self):
        return f"{self.name}.{self.number}"

    @property
    def text(self):
        opcode = "fusion" if "fusion" in self.category else self.name.split(".")[0]
        return f"%{self.full_name} = {self.shape} {opcode}({self.operands}){self.attributes}"


def matmul(scope, line, slowdown=1.0):
    flops = 2 * TOKENS * WIDTH * WIDTH
    return Op(
        "fusion",
        "convolution fusion",
        int(flops / (0.75 * PEAK_FLOPS) * 1e12 * slowdown),
        f"{scope}/dot_general",
        f"/src/model.py:{line}",
        flops,
        2 * ACTIVATION_BYTES + WEIGHT_BYTES,
        operands=f"{ACTIVATION} %param.0, {WEIGHT} %param.1",
        attributes=", kind=kOutput",
    )


def elementwise(scope, source, slowdown=1.0):
    moved = 2 * ACTIVATION_BYTES
    duration_ps = int(moved / (0.8 * PEAK_BANDWIDTH) * 1e12 * slowdown)
    return Op("fusion", "loop fusion", duration_ps, scope, source, TOKENS * WIDTH, moved)


def _layer(job, transform, index):
    place = "while/body/layer" if index is None else f"layer_{index}"
    scope = f"jit(train_step)/{transform}/{place}"
    slowdown = job.slow_layers.get(index, 1.0) * job.op_slowdown
    ops = [
        matmul(f"{scope}/attention", 41, slowdown),
        elementwise(f"{scope}/attention/exp", "/src/model.py:44", slowdown),
        matmul(f"{scope}/mlp", 58, slowdown),
    ]
    if job.formatting_ps:
        moved, source = 2 * ACTIVATION_BYTES, "/src/model.py:47"
        scoped = f"{scope}/attention/transpose"
        ops.append(Op("copy", "data formatting", job.formatting_ps, scoped, source, 0, moved))
    if transform.startswith("transpose"):
        ops += [matmul(f"{scope}/attention", 41, slowdown), matmul(f"{scope}/mlp", 58, slowdown)]
        if job.remat:
            ops.insert(0, matmul(f"{scope}/checkpoint/rematted_computation/mlp", 58, slowdown))
    return ops


def _pass(job, transform, order):
    if not job.loop:
        return [op for index in order for op in _layer(job, transform, index)]
    scope, body = f"jit(train_step)/{transform}/while", _layer(job, transform, None)
    return [Op("while", "while", 2 * US, scope, "/src/model.py:80", body=body, trips=job.layers)]


def _offload(duration_ps):
    on_host = ACTIVATION.replace("(2,1)}", "(2,1)S(5)}")
    described = {"scope": "jit(train_step)/device_put", "source": "/src/train.py:27"}
    pair = f"({ACTIVATION}, {on_host}, u32[]{{:S(2)}})"
    return [
        Op("copy-start", "copy-start", 5000, shape=pair, operands=f"{on_host} %param.2"),
        Op(
            "copy-done",
            "copy-done",
            duration_ps,
            bytes=ACTIVATION_BYTES,
            operands=f"{pair} %copy-start",
            **described,
        ),
    ]


def programs_of(job):
    """Module name -> its ops, in the order in which one step runs them."""
    layers = range(job.layers)
    ops = []
    if job.infeed_ps:
        ops.append(
            Op("infeed", "infeed", job.infeed_ps, "jit(train_step)/infeed", "/src/train.py:9")
        )
    if job.offload_ps:
        ops += _offload(job.offload_ps)
    ops += _pass(job, "jvp(Model)", layers) + _pass(job, "transpose(jvp(Model))", layers[::-1])
    if job.all_reduce_ps:
        group = ",".join(map(str, range(job.hosts * job.cores)))
        ops.append(
            Op(
                "all-reduce",
                "all-reduce",
                job.all_reduce_ps,
                "jit(train_step)/psum",
                "/src/train.py:33",
                bytes=2 * WEIGHT_BYTES,
                shape=WEIGHT,
                operands=f"{WEIGHT} %param.1",
                attributes=f", channel_id=1, replica_groups={{{{{group}}}}}, to_apply=%add",
            )
        )
    function = "apply_updates" if job.split_update else "train_step"
    update = [elementwise(f"jit({function})/optimizer/add", "/src/train.py:36")]
    if job.outfeed_ps:
        update.append(Op("outfeed", "outfeed", job.outfeed_ps, f"jit({function})/outfeed"))
    programs = (
        {"jit_train_step": ops, "jit_apply_updates": update}
        if job.split_update
        else {"jit_train_step": ops + update}
    )
    if job.edit_ops:
        programs["jit_train_step"] = job.edit_ops(programs["jit_train_step"])
    for ops in programs.values():
        for number, op in enumerate(flattened(ops), job.first_op_number):
            op.number = number
    return programs


def flattened(ops):
    for op in ops:
        yield op
        yield from flattened(op.body)
