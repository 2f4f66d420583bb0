#include "formats/file_kind.h"

#include <string.h>

#include "base/integers.h"

typedef struct head {
    unsigned char bytes[512];
    int count;
} head;

/* A file is of a kind if it has the magic at that offset, and the clue, if any, anywhere in its head. */
typedef struct signature {
    int offset;
    const char *magic;
    int magic_bytes;
    const char *clue;
    const char *kind;
} signature;

#define MAGIC(text) text, (int)sizeof(text) - 1

#define CONVERT "; convert the picture to PNG or TIFF"

static const char lfs_pointer[] = "a Git LFS pointer; fetch the real file with `git lfs pull`";
static const char web_page[] = "a web page (HTML or XML); download the raw file, not the page about it";

static const signature signatures[] = {
    {0, MAGIC("version https://git-lfs"), NULL, lfs_pointer},
    {0, MAGIC("/annex/objects/"), NULL, "a git-annex pointer; fetch the real file with `git annex get`"},
    {0, MAGIC("PK\3\4"), ".npy", "a NumPy .npz archive (a zip of arrays); save one array with numpy.save"},
    {0, MAGIC("PK\3\4"), ".pkl", "a PyTorch checkpoint (a zip from torch.save); export it to ONNX or NumPy first"},
    {0, MAGIC("PK\3\4"), "metadata.json", "a Keras model (a zip); convert it to ONNX first"},
    {0, MAGIC("PK\3\4"), NULL, "a zip archive, as PyTorch checkpoints are; unpack or export it first"},
    {0, MAGIC("PK\5\6"), NULL, "an empty zip archive"},
    {0, MAGIC("\x80\2\x8a\nl\xfc\x9c"), NULL, "a PyTorch checkpoint (a pickle); export it to ONNX or NumPy first"},
    {0, MAGIC("\x80\2"), NULL, "a Python pickle"},
    {0, MAGIC("\x80\3"), NULL, "a Python pickle"},
    {0, MAGIC("\x80\4\x95"), NULL, "a Python pickle"},
    {0, MAGIC("\x80\5\x95"), NULL, "a Python pickle"},
    {4, MAGIC("\0\0\0\0{\""), NULL, "a safetensors file, which holds named weights and no network"},
    {0, MAGIC("\x93NUMPY"), NULL, "a NumPy .npy array"},
    {0, MAGIC("\x89HDF\r\n"), NULL, "an HDF5 file, as Keras models are"},
    {0, MAGIC("GGUF"), NULL, "a GGUF model"},
    {4, MAGIC("TFL3"), NULL, "a TensorFlow Lite model; convert it to ONNX first"},
    {4, MAGIC("ORTM"), NULL, "a model in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {4, MAGIC("ET12"), NULL, "an ExecuTorch program"},
    {0, MAGIC("ftrt"), NULL, "a TensorRT engine"},
    {0, MAGIC("ptrt"), NULL, "a TensorRT engine"},
    {0, MAGIC("7767517"), NULL, "an ncnn model"},
    {0, MAGIC("MATLAB "), NULL, "a MATLAB .mat file"},
    {0, MAGIC("\x1f\x8b"), NULL, "a gzip archive; unpack it first"},
    {0, MAGIC("BZh"), "1AY&SY", "a bzip2 archive; unpack it first"},
    {0, MAGIC("\3757zXZ"), NULL, "an xz archive; unpack it first"},
    {0, MAGIC("\x28\xb5\x2f\xfd"), NULL, "a Zstandard archive; unpack it first"},
    {0, MAGIC("7z\xbc\xaf"), NULL, "a 7-Zip archive; unpack it first"},
    {0, MAGIC("Rar!"), NULL, "a RAR archive; unpack it first"},
    {257, MAGIC("ustar"), NULL, "a tar archive; unpack it first"},
    {0, MAGIC("\x89PNG"), NULL, "a PNG image"},
    {0, MAGIC("\xff\xd8\xff"), NULL, "a JPEG image"},
    {0, MAGIC("GIF8"), NULL, "a GIF image" CONVERT},
    {0, MAGIC("II*\0"), NULL, "a TIFF image"},
    {0, MAGIC("MM\0*"), NULL, "a TIFF image"},
    {0, MAGIC("II+\0"), NULL, "a TIFF image"},
    {0, MAGIC("MM\0+"), NULL, "a TIFF image"},
    {0, MAGIC("\0\0\0\x0cjP  "), NULL, "a JPEG 2000 image" CONVERT},
    {0, MAGIC("\xff\x4f\xff\x51"), NULL, "a JPEG 2000 image" CONVERT},
    {0, MAGIC("\0\0\0\x0cJXL "), NULL, "a JPEG XL image" CONVERT},
    {0, MAGIC("\xff\x0a"), NULL, "a JPEG XL image" CONVERT},
    {4, MAGIC("ftypavi"), NULL, "an AVIF image" CONVERT},
    {4, MAGIC("ftyphei"), NULL, "a HEIF image" CONVERT},
    {0, MAGIC("v/1\1"), NULL, "an OpenEXR image" CONVERT},
    {0, MAGIC("#?RADIANCE"), NULL, "a Radiance HDR image" CONVERT},
    {0, MAGIC("8BPS"), NULL, "a Photoshop image" CONVERT},
    {0, MAGIC("qoif"), NULL, "a QOI image" CONVERT},
    {0, MAGIC("DDS "), NULL, "a DDS image" CONVERT},
    {0, MAGIC("\0\0\1\0"), NULL, "an ICO image" CONVERT},
    {0, MAGIC("SIMPLE  ="), NULL, "a FITS image" CONVERT},
    {8, MAGIC("WEBP"), "RIFF", "a WebP image"},
    {8, MAGIC("WAVE"), "RIFF", "a WAV recording"},
    {4, MAGIC("ftyp"), NULL, "an MP4 video or a HEIF image"},
    {128, MAGIC("DICM"), NULL, "a DICOM image"},
    {344, MAGIC("n+1\0"), NULL, "a NIfTI volume"},
    {0, MAGIC("%PDF"), NULL, "a PDF document"},
    {0, MAGIC("\0\5\x16\7"), NULL, "the metadata that macOS keeps beside a file (AppleDouble)"},
    {0, MAGIC("\xff\xfe"), NULL, "UTF-16 text, which PowerShell's `>` makes of a binary download"},
    {0, MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), NULL, "all zeros at its start, as an incomplete download is"},
    {0, MAGIC("ir_version:"), NULL, "an ONNX model as text; save it in the binary format"},
    {0, MAGIC("<"), "ir_version:", "an ONNX model as text; save it in the binary format"},
    {0, MAGIC("{"), "\"ir_version\"", "an ONNX model as JSON; save it in the binary format"},
    {0, MAGIC("<?xml"), "<net ", "an OpenVINO model; use the .onnx file that it was made from"},
};

static bool has_at(const head *h, int offset, const char *magic, int bytes) {
    return offset + bytes <= h->count && memcmp(h->bytes + offset, magic, (size_t)bytes) == 0;
}

static bool contains(const head *h, const char *clue) {
    for (int offset = 0; offset < h->count; offset++)
        if (has_at(h, offset, clue, (int)strlen(clue)))
            return true;
    return false;
}

static bool is_space(unsigned char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

/* These formats begin with only two letters, so the bytes after those have to fit too. */
static const char *picture_kind(const head *h) {
    if (has_at(h, 0, MAGIC("BM")) && has_at(h, 15, MAGIC("\0\0\0")))
        return "a BMP image" CONVERT;
    bool is_netpbm = h->bytes[0] == 'P' && h->bytes[1] && strchr("1234567Ff", h->bytes[1]) && is_space(h->bytes[2]);
    return is_netpbm ? "a Netpbm image (PPM, PGM, PBM or PFM)" CONVERT : NULL;
}

static const char *text_kind(const head *h) {
    for (int i = 0; i < h->count; i++)
        if (h->bytes[i] < ' ' && !is_space(h->bytes[i]))
            return NULL;
    int first = has_at(h, 0, MAGIC("\xef\xbb\xbf")) ? 3 : 0;
    while (first < h->count && is_space(h->bytes[first]))
        first++;
    if (has_at(h, first, MAGIC("<")))
        return web_page;
    if (has_at(h, first, MAGIC("{")) || has_at(h, first, MAGIC("[")))
        return "JSON text";
    if (has_at(h, first, MAGIC("../")))
        return "text that holds a path, which is how Git keeps a symbolic link where there are none";
    return "text";
}

static lt_status read_head(const lt_file *file, head *h, lt_error *error) {
    *h = (head){.count = (int)lt_min(lt_file_size(file), sizeof h->bytes)};
    return lt_file_read(file, 0, h->bytes, h->count, error);
}

static const char *kind_of(const head *h) {
    if (h->count == 0)
        return "empty";
    for (int i = 0; i < LT_COUNT(signatures); i++) {
        const signature *s = &signatures[i];
        if (has_at(h, s->offset, s->magic, s->magic_bytes) && (!s->clue || contains(h, s->clue)))
            return s->kind;
    }
    return picture_kind(h) ? picture_kind(h) : text_kind(h);
}

const char *lt_file_kind(const lt_file *file) {
    head h;
    return read_head(file, &h, NULL) == LT_OK ? kind_of(&h) : NULL;
}

lt_status lt_refuse_placeholder(const lt_file *file, const char *wanted, lt_error *error) {
    head h;
    LT_TRY(read_head(file, &h, error));
    const char *kind = kind_of(&h);
    bool is_html = kind == web_page && (contains(&h, "<html") || contains(&h, "<HTML") || contains(&h, "<!DOCTYPE"));
    return kind == lfs_pointer || is_html ? lt_refuse_known_kind(file, wanted, error) : LT_OK;
}

lt_status lt_refuse_known_kind(const lt_file *file, const char *wanted, lt_error *error) {
    const char *kind = lt_file_kind(file);
    return kind ? lt_fail(error, LT_ERROR_DATA, "%s: not %s: it is %s", lt_file_path(file), wanted, kind) : LT_OK;
}
