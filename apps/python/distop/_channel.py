"""Messages to and from the program. lib/workers/channel.hpp has their format."""

import json
import socket
import struct
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._context import Json

Array = NDArray[np.float64]
LENGTHS = struct.Struct("=QQ")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def send(self, head: Json) -> None:
        """Each array in `head` travels behind it, and leaves its number in its place."""
        arrays: list[Array] = []

        def number_of(array: Array) -> int:
            arrays.append(array)
            return len(arrays) - 1

        body = json.dumps(head, default=number_of, ensure_ascii=False)
        text = f"[{body},{[list(a.shape) for a in arrays]}]".encode(errors="replace")
        data = b"".join(array.tobytes() for array in arrays)
        self.connection.sendall(LENGTHS.pack(len(text), len(data)) + text + data)

    def receive(self) -> tuple[Json, list[Array]]:
        """Raises EOFError once the program has gone."""
        text_length, data_length = LENGTHS.unpack(self._read(LENGTHS.size))
        head, shapes = json.loads(self._read(text_length))
        data: Any = np.frombuffer(self._read(data_length), np.float64)
        arrays = []
        for shape in shapes:
            arrays.append(data[: prod(shape)].reshape(shape))
            data = data[prod(shape) :]
        return head, arrays

    def _read(self, count: int) -> bytearray:
        buffer = bytearray(count)
        rest = memoryview(buffer)
        while rest:
            received = self.connection.recv_into(rest)
            if received == 0:
                raise EOFError
            rest = rest[received:]
        return buffer
