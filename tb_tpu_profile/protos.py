"""Message classes for the schemas in `protos/`, from the descriptor sets that the build made."""

import functools
import pkgutil
import threading
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Threads may miss a cache together, and messages from two pools of one schema do not mix.
_LOADING = threading.Lock()


@functools.cache
def _pool(schema: str) -> descriptor_pool.DescriptorPool:
    # A private pool cannot clash with TensorFlow's or XProf's messages of the same name.
    pool = descriptor_pool.DescriptorPool()
    built = pkgutil.get_data("tb_tpu_profile", f"_built/protos/{schema}.binpb") or b""
    for file in descriptor_pb2.FileDescriptorSet.FromString(built).file:
        pool.Add(file)
    return pool


@functools.cache
def message_class(schema: str, name: str) -> Any:
    """The class of message `name`, without its package, in `protos/<schema>.proto`."""
    with _LOADING:
        file = _pool(schema).FindFileByName(f"{schema}.proto")
        return message_factory.GetMessageClass(file.message_types_by_name[name])
