"""Image files for tests, among them the kinds of PNG and TIFF that Pillow reads and cannot write."""

import io
import struct
import zlib

import numpy as np
from onnx.helper import make_node
from PIL import ExifTags, Image
from runner import make_model

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# For each pass, its first row and column and the steps between them.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def identity(shape=(1, 3, "h", "w")):
    return make_model([make_node("Identity", ["x"], ["y"])], {"x": shape}, ["y"])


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


def _tiff_blocks(samples, tile, rows, planar):
    height, width, _ = samples.shape
    for plane in np.split(samples, samples.shape[2], 2) if planar else [samples]:
        if not tile:
            yield from (plane[y : y + rows] for y in range(0, height, rows))
            continue
        padded = np.pad(plane, [(0, -height % tile), (0, -width % tile), (0, 0)])
        yield from (padded[y : y + tile, x : x + tile] for y in range(0, height, tile) for x in range(0, width, tile))


def tiff(pages, tile=0, rows=2**31, planar=False, deflate=False, big=False, order="<", tags=None):
    """Each page is height x width x samples. `tags` maps more tags to lists of 16-bit numbers, or to bytes."""
    word, counter = ("Q", "Q") if big else ("I", "H")
    size = struct.calcsize(word)
    file = bytearray(b"II" if order == "<" else b"MM")
    file += struct.pack(f"{order}HHHQ", 43, 8, 0, 0) if big else struct.pack(f"{order}HI", 42, 0)
    link = len(file) - size

    def append(data):
        file.extend(bytes(len(file) % 2) + data)
        return len(file) - len(data)

    for page in pages:
        height, width, count = page.shape
        blocks = [b.astype(page.dtype.newbyteorder(order)).tobytes() for b in _tiff_blocks(page, tile, rows, planar)]
        blocks = [zlib.compress(block, 1) for block in blocks] if deflate else blocks
        places, lengths = [append(block) for block in blocks], list(map(len, blocks))
        shorts = {258: [8 * page.itemsize] * count, 259: [8 if deflate else 1], 262: [2 if count == 3 else 1]}
        shorts |= {277: [count], 284: [1 + planar], 339: [1 + "uif".index(page.dtype.kind)] * count, **(tags or {})}
        longs = {256: [width], 257: [height]}
        longs |= (
            {322: [tile], 323: [tile], 324: places, 325: lengths} if tile else {273: places, 278: [rows], 279: lengths}
        )
        entries = b""
        for tag, values in sorted((longs | shorts).items()):
            kind, code = (2, "B") if isinstance(values, bytes) else (3, "H") if tag in shorts else (4, "I")
            data = struct.pack(f"{order}{len(values)}{code}", *values)
            field = data.ljust(size, b"\0") if len(data) <= size else struct.pack(order + word, append(data))
            entries += struct.pack(f"{order}HH{word}", tag, kind, len(values)) + field
        directory = append(struct.pack(order + counter, len(longs | shorts)) + entries + bytes(size))
        struct.pack_into(order + word, file, link, directory)
        link = len(file) - size
    return bytes(file)
