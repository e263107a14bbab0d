"""Builds xplane files with the protobuf library, which shares no code with the scanner."""

from pathlib import Path

from tb_tpu_profile.protos import message_class

XSpace = message_class("xplane", "XSpace")

NS, US, MS = 10**3, 10**6, 10**9  # in picoseconds


class Ref(str):
    """A string stat stored by reference, as the recorder stores most."""


class Space:
    """
    space = Space()
    ops = space.plane("/device:TPU:0", device_type_string="TPU v4").line("XLA Ops")
    ops.event("%fusion.1 = ...", 0, 5 * US, display_name="fusion.1", metadata={"flops": 10})
    run_folder = space.save(tmp_path, host="a")
    """

    def __init__(self, start_ns=None):
        self.proto = XSpace()
        if start_ns is not None:
            self.plane("Task Environment", profile_start_time=start_ns)

    def plane(self, name, **stats):
        return Plane(self.proto.planes.add(id=len(self.proto.planes), name=name), stats)

    def embed_hlo(self, modules):
        """`modules` maps names such as "jit_f(12)" to serialized HloProtos."""
        plane = self.plane("/host:metadata")
        for name, data in modules.items():
            program_id = int(name[name.rindex("(") + 1 : -1])
            plane.metadata_id(name, "", {"Hlo Proto": data, "program_id": program_id})

    def bytes(self):
        return self.proto.SerializeToString()

    def save(self, logdir, host="host", run="run"):
        folder = Path(logdir, "plugins", "profile", run)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{host}.xplane.pb").write_bytes(self.bytes())
        return folder


class Plane:
    def __init__(self, proto, stats):
        self.proto = proto
        self._stat_ids = {}
        self._metadata_ids = {}
        self.add_stats(proto.stats, stats)

    def line(self, name, timestamp_ns=0, id=None):
        id = len(self.proto.lines) + 1 if id is None else id
        return Line(self, self.proto.lines.add(id=id, name=name, timestamp_ns=timestamp_ns))

    def stat_id(self, name):
        if name not in self._stat_ids:
            id = self._stat_ids[name] = len(self._stat_ids) + 1
            self.proto.stat_metadata[id].id = id
            self.proto.stat_metadata[id].name = name
        return self._stat_ids[name]

    def metadata_id(self, name, display_name, stats):
        key = (name, display_name, tuple(stats.items()))
        if key not in self._metadata_ids:
            id = self._metadata_ids[key] = len(self._metadata_ids) + 1
            entry = self.proto.event_metadata[id]
            entry.id, entry.name, entry.display_name = id, name, display_name
            self.add_stats(entry.stats, stats)
        return self._metadata_ids[key]

    def add_stats(self, target, stats):
        for name, value in stats.items():
            stat = target.add(metadata_id=self.stat_id(name))
            if isinstance(value, Ref):
                stat.ref_value = self.stat_id(str(value))
            elif isinstance(value, str):
                stat.str_value = value
            elif isinstance(value, bytes):
                stat.bytes_value = value
            elif isinstance(value, float):
                stat.double_value = value
            elif value >= 2**63:
                stat.uint64_value = value
            else:
                stat.int64_value = value


class Line:
    def __init__(self, plane, proto):
        self.plane = plane
        self.proto = proto

    def event(self, name, start_ps, duration_ps, /, display_name="", metadata=None, **stats):
        """`metadata` holds the stats shared by every run of an op; keywords are this run's."""
        event = self.proto.events.add(
            metadata_id=self.plane.metadata_id(name, display_name, metadata or {}),
            offset_ps=int(start_ps),
            duration_ps=int(duration_ps),
        )
        self.plane.add_stats(event.stats, stats)
        return event
