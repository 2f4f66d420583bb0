"""What a model says about itself."""

import ctypes
from dataclasses import dataclass

from ._native import call, lib, lt_metadata, text


@dataclass(frozen=True)
class ModelMetadata:
    """A model's metadata, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(session: ctypes.c_void_p) -> ModelMetadata:
    pointer = ctypes.c_void_p()
    call(lib.lt_session_metadata, session, pointer)
    found = ctypes.cast(pointer, ctypes.POINTER(lt_metadata)).contents
    try:
        return ModelMetadata(
            producer_name=text(found.producer_name),
            graph_name=text(found.graph_name),
            domain=text(found.domain),
            description=text(found.description),
            graph_description=text(found.graph_description),
            version=found.version,
            custom_metadata_map={text(found.keys[i]): text(found.values[i]) for i in range(found.count)},
        )
    finally:
        lib.lt_metadata_free(found)
