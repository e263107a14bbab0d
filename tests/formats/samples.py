"""One small file of each format. The protobufs are written with XProf's own classes."""

import json

import pytest
from google.protobuf import json_format

from tests.formats.traces import US, complete, event, process, thread

input_pipeline_pb2 = pytest.importorskip("xprof.protobuf.input_pipeline_pb2")
kernel_stats_pb2 = pytest.importorskip("xprof.protobuf.kernel_stats_pb2")
memory_profile_pb2 = pytest.importorskip("xprof.protobuf.memory_profile_pb2")
overview_page_pb2 = pytest.importorskip("xprof.protobuf.overview_page_pb2")
tf_stats_pb2 = pytest.importorskip("xprof.protobuf.tf_stats_pb2")
tpu_input_pipeline_pb2 = pytest.importorskip("xprof.protobuf.tpu_input_pipeline_pb2")
trace_events_old_pb2 = pytest.importorskip("xprof.protobuf.trace_events_old_pb2")


def tpu_trace():
    def op(name, ts, dur, **args):
        return complete(name, ts, dur, 3, 3, long_name=f"%{name} = f32[8] op()", **args)

    events = [process(3, "/device:TPU:0"), thread(3, 2, "XLA Modules"), thread(3, 3, "XLA Ops")]
    events += [process(701, "/host:CPU"), thread(701, 5, "main")]
    for step in range(3):
        ts = 100 * step
        costs = {"model_flops": "1000", "bytes_accessed": "64", "tf_op": "jit(f)/mlp/dot_general:"}
        events += [
            complete("train", ts, 90, 701, 5, step_num=str(step)),
            complete("jit_f(12)", ts + 10, 50, 3, 2, run_id=str(step)),
            op("fusion.1", ts + 10, 30, hlo_category="convolution fusion", **costs),
            op("copy.2", ts + 45, 5, hlo_category="data formatting"),
        ]
    return {"displayTimeUnit": "ns", "traceEvents": [*events, {}]}


def kineto_trace():
    def labels(pid, text):
        return {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": text}}

    launch = {"grid": [4, 2, 1], "block": [128, 1, 1], "registers per thread": 30}
    events = [process(9, "python"), labels(9, "CPU"), process(0, "python"), labels(0, "GPU 0")]
    events += [thread(0, 7, "stream 7 "), complete("PyTorch Profiler (0)", 0, 999, "Spans", "P")]
    for step, op in enumerate(("aten::mm", "aten::addmm")):
        ts, number = 100 * step, step + 1
        events += [
            complete(f"ProfilerStep#{step + 5}", ts, 90, 9, 9, "user_annotation"),
            complete(f"ProfilerStep#{step + 5}", ts + 30, 21, 0, 7, "gpu_user_annotation"),
            complete("aten::linear", ts + 1, 20, 9, 9, "cpu_op"),
            complete(op, ts + 2, 10, 9, 9, "cpu_op"),
            complete("cudaLaunchKernel", ts + 3, 2, 9, 9, "cuda_runtime", correlation=number),
            complete("gemm", ts + 30, 20, 0, 7, "kernel", correlation=number, **launch),
            complete("Stream Sync", ts + 20, 40, 0, 7, "cuda_sync"),
            event("s", "ac2g", ts + 3, 9, 9, id=number, cat="ac2g"),
            event("f", "ac2g", ts + 30, 0, 7, id=number, cat="ac2g", bp="e"),
        ]
    events.append(complete("Memcpy HtoD", 60, 4, 0, 7, "gpu_memcpy", bytes=256))
    events.append(event("C", "power", 5, 9, args={"watts": 250.5}))
    return {"schemaVersion": 1, "deviceProperties": [{"name": "A100"}], "traceEvents": events}


def tf1_timeline():
    names = ["/job:localhost/replica:0/task:0/gpu:0", "/gpu:0/stream:all", "/gpu:0/stream:12"]
    events = [process(pid, f"{name} Compute") for pid, name in enumerate(names)]
    for pid in range(3):
        arguments = {"name": "dense/MatMul", "op": "MatMul"}
        events.append(
            event("X", "MatMul", 10, pid, 0, dur=9 if pid else 2, cat="Op", args=arguments)
        )
    return {"traceEvents": events}


def trace_proto(repeats=1):
    trace = trace_events_old_pb2.Trace()
    trace.devices[0].name = "/host:CPU"
    trace.devices[0].resources[2**32 - 1].name = "python"
    trace.devices[1].name = "/device:TPU:0"
    trace.devices[1].resources[3].name = "XLA Ops"
    for start in range(0, 100 * US * repeats, 100 * US):
        host = {"resource_id": 2**32 - 1, "timestamp_ps": start}
        labelled = {"long name": "dense/Relu:Relu", "label": "id=-5,async=false"}
        trace.trace_events.add(**host, name="Relu", duration_ps=2 * US, args=labelled)
        trace.trace_events.add(**host, name="Process", duration_ps=9 * US)
        device = {"device_id": 1, "resource_id": 3, "timestamp_ps": start + 7}
        costs = {"hlo_category": "loop fusion", "flops": "12", "run_id": "4"}
        trace.trace_events.add(**device, name="fusion.1", duration_ps=US, args=costs)
    return trace.SerializeToString(deterministic=True)


def _chart(columns="", rows=(), **properties):
    cells = [{"c": [{"v": value} for value in row]} for row in rows]
    return {"cols": [{"id": id} for id in columns.split()], "rows": cells, "p": properties}


def _step_chart(**properties):
    times = {"average": "15.0", "standard_deviation": "7.1", "minimum": "10.0", "maximum": "20.0"}
    return _chart(
        "stepnum computeTimeMs inputTimeMs idleTimeMs tooltip",
        [("7", 6, 3.5, 0.5, "step 7"), ("8", 6, 14, 0, "step 8")],
        hardware_type="TPU",
        **{f"steptime_ms_{name}": value for name, value in times.items()},
        **properties,
    )


def overview_json():
    cores = "8 (Replica count = 4, num cores per replica = 2)"
    tip = 'Read <a href="https://example.org/?a=1&amp;b=2">this</a><br>if idle is <10% &amp; falls'
    return [
        _chart(
            "selfTimePercent cumulativeTimePercent category operation flopRate",
            [(0.5, 0.5, "Conv2D", "conv1/Conv2D", 2.5), (0.25, 0.75, "", "infeed", 0)],
            mxu_utilization_percent="48.5%",
            device_idle_time_percent="0.0%",
            host_idle_time_percent="87.5%",
            device_compute_16bit_percent="0.0%",
            device_compute_32bit_percent="0.0%",
            memory_bw_utilization_relative_to_hw_limit="700.0%",
        ),
        _step_chart(),
        {"p": {"device_type": "TPU v2", "device_core_count": cores, "host_count": "1"}},
        _chart("tip_type link", [("host", tip)], bottleneck="host", statement="<b>Input</b>-bound"),
        {},
    ]


def input_pipeline_json():
    return [
        _step_chart(summary_conclusion="Input-bound"),
        _chart("index 0 1", [("Step number", "7", "8"), ("Core name", "a:6", "unknown")]),
        _chart(
            "opName count timeInMs selfTimeInMs category",
            [("Iterator::Map", 20, 3, 2, "Preprocessing")],
            preprocessing_us="2000.000",
            enqueue_us="0.000",
        ),
    ]


def _node(name, children=(), xla=None, **metrics):
    return {"name": name, "metrics": metrics, "children": list(children), "xla": xla}


def op_profile_2018():
    fused = {"name": "%dot.1", "xla": {"expression": "%dot.1 = dot()", "provenance": "a/MatMul"}}
    xla = {"expression": "%fusion = fusion()", "provenance": "a/MatMul:MatMul"}
    fusion = _node("%fusion", [fused], xla, time=0.75, flops=0.375, memoryBandwidth=0.1)
    categories = [_node("convolution", [fusion], time=0.75, flops=0.375), _node("IDLE", time=0.25)]
    return {"byCategory": _node("byCategory", categories, time=1, flops=0.375)}


def op_profile_2024():
    def op(name):
        xla = {"expression": f"%{name} = ...", "sourceInfo": {"fileName": "a.py", "lineNumber": 3}}
        costs = {"rawFlops": 50, "bf16Flops": 100, "rawBytesAccessedArray": [8, 2]}
        return _node(name, (), xla, rawTime=300, flops=0.15, occurrences=3, **costs)

    duplicates = _node("f.1 and its duplicate(s)", [op("f.1"), op("f.2")], {}, rawTime=600)
    category = {**_node("loop fusion", [duplicates], rawTime=800), "numChildren": 3}
    programs = [_node(f"jit_f({2**63 + 1})", [category], rawTime=800), _node("IDLE", rawTime=200)]
    root = _node("by_program", programs, rawTime=1000, flops=0.3)
    return {"byProgram": root, "byProgramExcludeIdle": root, "deviceType": "TPU"}


def pod_viewer():
    core = {"hostName": "a", "chipId": 1, "totalDurationUs": 100, "highFlopsComputeUs": 60}
    groups = [{"replicaIds": ["0", "1"]}]
    step = {
        "stepNum": 4,
        "podStatsPerCore": {
            "10": {**core, "nodeId": 1, "crsDurationUs": 15},
            "2": {**core, "allReduceComputeDurationUs": 10, "allReduceSyncDurationUs": 20},
        },
        "coreIdToReplicaIdMap": {"10": 1},
        "allReduceOpDb": [
            {"name": "ar", "durationUs": 2, "dataSize": "64", "replicaGroups": groups}
        ],
        "channelDb": [{"channelId": "9", "dstCoreId": 10, "durationUs": 1, "hloNames": ["send.1"]}],
    }
    topology = {"xDimension": "2", "yDimension": "4", "zDimension": "0"}
    environment = {"tpuType": "TPU v3", "topology": topology}
    return {"podStatsSequence": {"podStatsMap": [step]}, "runEnvironment": environment}


def input_pipeline_pb(hardware="GPU"):
    result = input_pipeline_pb2.InputPipelineAnalysisResult(
        hardware_type=hardware,
        step_time_summary={"average": 10, "minimum": 10, "maximum": 10},
        input_percent_summary={"average": 30, "minimum": 30, "maximum": 30},
        input_time_breakdown={"enqueue_us": 5},
        input_op_details=[{"op_name": "Iterator::Map", "count": 2, "time_in_ms": 3}],
    )
    if hardware == "TPU":
        step = tpu_input_pipeline_pb2.PerTpuStepDetails(
            step_number=3, tc_compute_time_ms=6, tc_infeed_time_ms=3, tc_idle_time_ms=1
        )
    else:
        step = input_pipeline_pb2.PerGenericStepDetails(
            step_number=3, step_time_ms=10, host_compute_ms=6, host_wait_input_ms=3
        )
    result.step_details.add().Pack(step)
    verdict = input_pipeline_pb2.BottleneckAnalysis(
        input_classification="host", input_statement="Slow"
    )
    result.recommendation.bottleneck_analysis.Pack(verdict)
    return result


def overview_pb():
    page = overview_page_pb2.OverviewPage(
        input_analysis=input_pipeline_pb(),
        analysis={"device_compute_32bit_percent": 100, "top_device_ops": [{"name": "conv"}]},
        run_environment={"device_type": "Nvidia GPU (Volta)", "device_core_count": 8},
        recommendation={"host_tips": [{"link": "<a>trace_viewer</a>"}]},
        diagnostics={"warnings": ["No step marker observed"]},
    )
    more = overview_page_pb2.GenericRecommendation(
        kernel_launch_bottleneck="high", kernel_launch_statement="Launches"
    )
    page.recommendation.recommendation.Pack(more)
    return page


def tensorflow_stats(idle_us=50.0):
    device = {"rank": 1, "host_or_device": "Device"}
    times = {"occurrences": 4, "total_time_in_us": 20, "total_self_time_in_us": 15}
    ops = [
        {**device, **times, "op_type": "MatMul", "op_name": "a", "measured_flop_rate": 2},
        {
            **times,
            "host_or_device": "Host",
            "op_type": "Cast",
            "op_name": "b",
            "bound_by": "Unknown",
        },
    ]
    idle = {**device, "op_type": "IDLE", "op_name": "IDLE", "total_self_time_in_us": idle_us}
    return tf_stats_pb2.TfStatsDatabase(
        with_idle={"tf_stats_record": [*ops, idle]}, without_idle={"tf_stats_record": ops}
    )


def kernel_stats():
    launch = {"grid_dim": [4, 2, 1], "block_dim": [128, 1, 1], "occupancy_pct": 50}
    report = {"name": "gemm", "op_name": "a", "occurrences": 3, "total_duration_ns": 90, **launch}
    return kernel_stats_pb2.KernelStatsDb(reports=[report])


def memory_profile():
    def state(heap):
        return {"heap_allocated_bytes": heap, "free_memory_bytes": 1000 - heap}

    def snapshot(time, heap, activity):
        about = {"memory_activity": activity, "allocation_bytes": 64, "tf_op_name": "conv"}
        return {
            "time_offset_ps": time,
            "aggregation_stats": state(heap),
            "activity_metadata": about,
        }

    allocator = {
        "memory_profile_snapshots": [snapshot(5, 364, "ALLOCATION")],
        "sampled_timeline_snapshots": [
            snapshot(5, 364, "ALLOCATION"),
            snapshot(9, 300, "DEALLOCATION"),
        ],
        "profile_summary": {
            "peak_stats": state(364),
            "peak_stats_time_ps": 5,
            "memory_capacity": 1000,
        },
        "special_allocations": [{"allocation_bytes": 300, "tf_op_name": "preallocated"}],
        "active_allocations": [
            {"snapshot_index": -1, "special_index": 0, "num_occurrences": 1},
            {"snapshot_index": 0, "special_index": -1, "num_occurrences": 1},
        ],
    }
    return memory_profile_pb2.MemoryProfile(memory_profile_per_allocator={"GPU_0_bfc": allocator})


def encoded(sample):
    if isinstance(sample, bytes):
        return sample
    is_json = isinstance(sample, list | dict)
    return json.dumps(sample).encode() if is_json else sample.SerializeToString()


# File name -> its format and its bytes.
FILES = {
    name: (format, encoded(sample))
    for name, format, sample in [
        ("tpu.trace.json", "chrome", tpu_trace()),
        ("kineto.pt.trace.json", "chrome", kineto_trace()),
        ("tf1.trace.json", "chrome", tf1_timeline()),
        ("local.trace", "trace", trace_proto()),
        ("overview_page.json", "overview_json", overview_json()),
        ("input_pipeline.json", "input_pipeline_json", input_pipeline_json()),
        ("op_profile.json", "op_profile", op_profile_2018()),
        ("a.op_profile.json", "op_profile", op_profile_2024()),
        ("pod_viewer.json", "pod_viewer", pod_viewer()),
        ("a.input_pipeline.pb", "input_pipeline_pb", input_pipeline_pb()),
        ("a.overview_page.pb", "overview_pb", overview_pb()),
        ("a.tensorflow_stats.pb", "tensorflow_stats", tensorflow_stats()),
        ("a.kernel_stats.pb", "kernel_stats", kernel_stats()),
        ("a.memory_profile.pb", "memory_profile", memory_profile()),
        ("a.memory_profile.json", "memory_profile", json_format.MessageToDict(memory_profile())),
    ]
}
