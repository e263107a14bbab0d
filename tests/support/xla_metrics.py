"""Writing PyTorch/XLA's metrics as its own helper does: scalars, through real tensorboardX."""

from tensorboardX import SummaryWriter


def save_reports(folder, reports, numbered=True, suffix=""):
    """Each report maps tags to cumulative values. As in PyTorch/XLA, zeros are left out."""
    with SummaryWriter(str(folder), filename_suffix=suffix, flush_secs=0.01) as writer:
        for epoch, report in enumerate(reports):
            for tag, value in {"loss": 1 / (epoch + 1), **report}.items():
                if value:
                    writer.add_scalar(tag, value, epoch if numbered else None, 1e9 + 5 * epoch)
    return folder


def training(epochs=8, steps=100, compiles=0.0, nonzero=0, reads=0):
    """Reports of a job that compiles three times to warm up. The faults are given per step."""
    for epoch in range(1, epochs + 1):
        done = epoch * steps
        compiled = 3 + int(compiles * done)
        yield {
            "CompileTime__TotalSamples": compiled,
            "CompileTime__Accumulator_sec": 0.02 * compiled,
            "ExecuteTime__TotalSamples": done * (1 + nonzero + reads),
            "ExecuteTime__Accumulator_sec": 0.01 * done,
            "ExecuteTime__Percentile_99_sec": 0.012,
            "TransferFromDeviceTime__TotalSamples": done * (nonzero + reads) + epoch,
            "InboundData__TotalSamples": epoch,
            "InboundData__Accumulator_mb": 0.5 * epoch,
            "CachedCompile__Value": done - compiled,
            "MarkStep__Value": done,
            "UncachedCompile__Value": compiled,
            "aten::_local_scalar_dense__Value": done * reads + epoch,
            "aten::nonzero__Value": done * nonzero,
            "xla::add__Value": 40 * done,
            "aten_ops_sum": done * (nonzero + reads) + epoch,
        }
