"""Image files for tests, among them the kinds of PNG that Pillow reads and cannot write."""

import io
import struct
import zlib

import numpy as np
from PIL import ExifTags, Image

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# For each pass, its first row and column and the steps between them.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def noise(height, width, channels=3, bits=8):
    return np.random.default_rng(0).integers(0, 2**bits, (height, width, channels), np.uint16 if bits > 8 else np.uint8)


def exif(orientation, byte_order=">"):
    tags = Image.Exif()
    tags.endian = byte_order
    tags[ExifTags.Base.Make] = "so that the orientation is not the first entry"
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def encoded(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    image = Image.frombytes(mode or "RGB", pixels.shape[1::-1], pixels.tobytes())
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def packed_rows(samples, bits):
    rows = samples.reshape(len(samples), -1)
    if bits < 8:
        rows = np.packbits(np.unpackbits(rows[..., None], axis=-1)[..., -bits:].reshape(len(rows), -1), axis=-1)
    return b"".join(b"\0" + row.astype(">u2" if bits == 16 else "u1").tobytes() for row in rows)


def png(samples, colour=RGB, bits=8, interlaced=False, before=b"", after=b""):
    """`before` and `after` are chunks around the pixels."""
    passes = [samples[y::rows, x::columns] for y, x, rows, columns in ADAM7] if interlaced else [samples]
    data = zlib.compress(b"".join(packed_rows(part, bits) for part in passes if part.size), 0)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *samples.shape[1::-1], bits, colour, 0, 0, interlaced))
    pixels = chunk(b"IDAT", data[:50]) + chunk(b"IDAT", data[50:])
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")
