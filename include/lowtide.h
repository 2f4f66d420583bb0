/* lowtide: runs and trains convolutional networks inside a memory budget.
 *
 * Open a session on a model, bind its inputs and outputs, and run it as often as you like.
 *
 * - A call that can fail returns a status, and explains it in `error`, which may be NULL.
 * - The library has no global state, and never prints or aborts. One thread uses a session at a time, and callbacks
 *   run on that thread. Sessions are independent of each other.
 * - Structs that you fill in begin with their size, and zero means the default for every other member. Structs that
 *   the library hands out are reached only through its pointers. Both kinds only grow, at the end, and so do the
 *   enumerations. */
#ifndef LOWTIDE_H
#define LOWTIDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define LT_API __attribute__((visibility("default")))
#else
#define LT_API
#endif

#define LT_VERSION "0.1.0"

/* The version of the library that is running. */
LT_API const char *lt_version(void);

/* The memory that the system and the cgroup have free, within the process's own limits. */
LT_API int64_t lt_available_bytes(void);

/* ---- Errors ---- */

typedef enum lt_status {
    LT_OK = 0,
    LT_ERROR_SYSTEM = 1, /* no memory, a full disk, a file that cannot be opened */
    LT_ERROR_USAGE = 2,  /* the call itself is wrong */
    LT_ERROR_DATA = 3,   /* a model or an input that cannot be used */
    LT_ERROR_BUDGET = 4, /* the budget is too small */
    LT_ERROR_CANCELLED = 5
} lt_status;

/* Any call that fails fills this in. Names from a model appear in the message unescaped, and may hold any bytes. */
typedef struct lt_error {
    lt_status status;
    char message[1024];
} lt_error;

/* ---- Tensors ---- */

#define LT_MAX_RANK 8

typedef enum lt_dtype {
    LT_F32,
    LT_F64,
    LT_F16,
    LT_BF16,
    LT_I8,
    LT_I16,
    LT_I32,
    LT_I64,
    LT_U8,
    LT_U16,
    LT_U32,
    LT_U64,
    LT_BOOL /* one byte, 0 or 1; in an input, any but 0 is true */
} lt_dtype;

/* The name and the bytes of a type, such as "float32" and 4. They are NULL and 0 for a value that is not a type. */
LT_API const char *lt_dtype_name(lt_dtype dtype);
LT_API size_t lt_dtype_size(lt_dtype dtype);

typedef struct lt_shape {
    int32_t rank;
    int64_t dims[LT_MAX_RANK];
} lt_shape;

/* The indices lo[axis] <= i < hi[axis] of a tensor. */
typedef struct lt_region {
    int32_t rank;
    int64_t lo[LT_MAX_RANK];
    int64_t hi[LT_MAX_RANK];
} lt_region;

/* Every input and output is bound as a tensor. These are the other values of ONNX that a tensor may stand for. */
typedef enum lt_value_kind {
    LT_VALUE_STRINGS,  /* a tensor of strings, as int64 indices into `strings`; a .npy file gets the text itself */
    LT_VALUE_MAPS,     /* a list of maps from classes to scores, as a row for each map and a column for each key */
    LT_VALUE_SEQUENCE, /* a list of tensors of one shape, stacked along a new first axis */
    LT_VALUE_OPTIONAL  /* as a sequence, which has no tensor or one */
} lt_value_kind;

typedef struct lt_value_form {
    lt_value_kind kind;
    int32_t count;              /* of the strings or the keys */
    const char *const *strings; /* the strings, or the keys of maps; otherwise NULL */
    const int64_t *numbers;     /* the keys of maps, if they are numbers; otherwise NULL */
} lt_value_form;

/* An input or an output of a model. */
typedef struct lt_tensor_info {
    const char *name;
    lt_dtype dtype;
    lt_shape shape;   /* in a declaration, a dynamic size is -1, and so is an unknown rank */
    const char *path; /* for a result that is bound to a file, that file's path; otherwise NULL */

    /* In a declaration, the name of each dynamic size, or NULL for a size without one. It is NULL in a result. */
    const char *const *axis_names;

    const lt_value_form *form; /* NULL for a plain tensor; it lasts until the session is closed */
} lt_tensor_info;

/* Moves one region of a tensor to or from `data`, which is dense and row-major. Returns 0 on success. */
typedef int (*lt_region_callback)(void *user, const lt_region *region, void *data);

/* Returns memory for a whole output, aligned for its type, or NULL to fail the run. It is not called for 0 bytes. */
typedef void *(*lt_allocate_callback)(void *user, const lt_tensor_info *output, size_t bytes);

/* ---- Where a model comes from ---- */

/* What a tensor of a model is to training. A parameter or a buffer is a running statistic if a BatchNormalization
 * reads it as its mean or variance, and is a constant if it sets a size or an option of a layer. */
typedef enum lt_tensor_role {
    LT_TENSOR_AS_IN_MODEL, /* inferred from the model, as docs/training-models.md describes */
    LT_TENSOR_PARAMETER,   /* a weight that is trained */
    LT_TENSOR_BUFFER,      /* a weight that starts frozen */
    LT_TENSOR_CONSTANT     /* not among a trainer's weights */
} lt_tensor_role;

/* What the caller states about one initializer of a model's main graph. This struct never grows. */
typedef struct lt_model_tensor {
    const char *name;
    lt_tensor_role role; /* only a floating-point tensor can be a parameter or a buffer */

    /* The row-major values of a tensor that the model marks as external data, in the model's type. They take the
     * place of its file. If `data` is NULL in a model that lies in memory, such a tensor has no values: its shape is
     * known, and a trainer can use it once lt_bind_weight_memory has bound it. */
    const void *data;
    size_t bytes;
} lt_model_tensor;

/* A tensor in the library's memory, which is only valid during the callback that gets it. This struct never grows. */
typedef struct lt_array {
    void *data; /* NULL if it has no elements */
    lt_dtype dtype;
    lt_shape shape;
    int64_t strides[LT_MAX_RANK]; /* in bytes */
} lt_array;

/* Computes the model's lowtide.Call node with this number, as docs/foreign-calls.md describes. It is called on the
 * thread that runs the model, maybe several times in a run, and must write the same result each time. Returns 0 on
 * success. */
typedef int (*lt_foreign_callback)(void *user, int64_t number, const lt_array *operands, int count,
                                   const lt_array *result);

/* An ONNX model, in a file or in memory. Start one as `{.size = sizeof(lt_model_source)}`, and set `path` or `data`.
 *
 * The memory at `data`, here and in `tensors`, stays the caller's and lies outside the budget. It is read a part at a
 * time as a file would be, needs no alignment, and must stay unchanged until the session is closed. All else is needed
 * only during the call that opens the model. */
typedef struct lt_model_source {
    size_t size;

    const char *path;

    const void *data; /* the bytes that the file would hold; any external data has to be listed in `tensors` */
    size_t bytes;
    const char *name; /* stands for the path of a model in memory, in messages and reports; "model" by default */

    const lt_model_tensor *tensors;
    size_t tensor_count;

    lt_foreign_callback foreign; /* without it, a model with a lowtide.Call node is refused */
    void *user;
} lt_model_source;

/* ---- Sessions ---- */

typedef struct lt_session lt_session;

#define LT_BUDGET_SMALLEST INT64_C(-1)

/* How activations and weights are kept. Sums and statistics are float32 in any case, and inputs and outputs keep the
 * types that the model declares. A value beyond float16's range fails the run with LT_ERROR_DATA. */
typedef enum lt_precision {
    LT_PRECISION_OF_MODEL, /* each layer as the model says */
    LT_PRECISION_FP32,
    LT_PRECISION_BF16,
    LT_PRECISION_FP16,
    LT_PRECISION_TF32 /* As FP32, but a GPU may round the operands of products to 10 bits of mantissa. */
} lt_precision;

/* The default stream of a card, where NULL would mean one of the session's own. It is CUDA's CU_STREAM_LEGACY. */
#define LT_DEFAULT_CUDA_STREAM ((void *)1)

/* Start one as `{.size = sizeof(lt_session_options)}`. */
typedef struct lt_session_options {
    size_t size;

    /* The most memory that the session holds at once, from loading on, together with `reserved_bytes`. Tensors that
     * are bound to memory are the caller's. The default is what the system and the cgroup have free. */
    int64_t budget_bytes;

    /* The part of the budget that the rest of the program uses, for a budget that covers a whole process. */
    int64_t reserved_bytes;

    /* Tensors that do not fit the budget may go to an unnamed file in this directory. By default nothing is spilled. */
    const char *spill_directory;

    /* Called with a warning about something that is allowed but unwise. */
    void (*warn)(void *user, const char *message);
    void *user;

    int32_t threads;  /* including the calling thread; by default, the cores that the process may use */
    bool no_winograd; /* convolutions use direct sums, and never Winograd's algorithm */
    bool single_run;  /* nothing is kept for a later run, which saves memory */
    /* Every plan makes room for a profile, so that a plan made in advance also serves a profiled run. */
    bool profiled;
    bool eval; /* layers that were saved in training mode run as in evaluation mode */

    lt_precision precision;
    int32_t unused_word; /* so that no later member falls into padding */

    uint64_t seed; /* for the model's random numbers; a trainer takes the one in its own options */

    /* Where to compute: "cpu", the default, or "cuda" or "cuda:N", which only liblowtide_cuda has. With a GPU,
     * `budget_bytes` is for the card's memory, and by default is what the card has free. */
    const char *device;

    /* With a GPU, the most that the session holds on the host, together with `reserved_bytes` and NVIDIA's libraries.
     * Tensors that do not fit the card go there. The default is what the system and the cgroup have free. */
    int64_t host_budget_bytes;

    /* "h100", "rtx4060" or the path of a profile, to plan for such a card without one. The session cannot run. */
    const char *gpu_profile;

    /* With a GPU, the memory that inputs, outputs, targets, weights and gradients are bound to is the card's, in its
     * primary context. Other work on that memory must have ended before a run, or be queued on `cuda_stream`. A run's
     * own work has ended when it returns. */
    bool device_memory;

    /* With `cuda_stream`, the region callbacks of inputs and outputs and the model's foreign callback get addresses on
     * the card. They queue their work on that stream, and need not wait for it. */
    bool device_callbacks;
    bool unused[6]; /* so that no later member falls into padding */

    /* With a GPU, the CUstream of the card's primary context on which the session queues its kernels. They follow what
     * is already queued there, and the session waits for no other stream of the caller's. By default it has its own. */
    void *cuda_stream;

    /* With a GPU, these two take the place of the driver's allocator for all that the budget covers. They get `user`.
     * The first returns memory that is aligned to 256 bytes, or NULL. Work that is queued on `cuda_stream` may still
     * use that memory. When the second gets it back, the session's work on it has ended. */
    void *(*device_allocate)(void *user, size_t bytes);
    void (*device_free)(void *user, void *address);
} lt_session_options;

/* Reads an ONNX model's structure. Its weights stay in their files, which stay open. `options` may be NULL. */
LT_API lt_status lt_session_open(const char *model_path, const lt_session_options *options, lt_session **session,
                                 lt_error *error);

/* As lt_session_open, for a model that may lie in memory. */
LT_API lt_status lt_session_open_from(const lt_model_source *source, const lt_session_options *options,
                                      lt_session **session, lt_error *error);

/* `session` may be NULL. */
LT_API void lt_session_close(lt_session *session);

/* Inputs and outputs as the model declares them, with the changes that any processing makes. NULL for an index out of
 * range. */
LT_API int lt_session_input_count(const lt_session *session);
LT_API int lt_session_output_count(const lt_session *session);
LT_API const lt_tensor_info *lt_session_input(const lt_session *session, int index);
LT_API const lt_tensor_info *lt_session_output(const lt_session *session, int index);

/* What a model says about itself. A text that it leaves out is "". */
typedef struct lt_metadata {
    const char *producer_name, *graph_name, *domain, *description, *graph_description;
    int64_t version;
    int64_t count; /* of the custom entries, which are in the file's order */
    const char *const *keys, *const *values;
} lt_metadata;

/* Reads the metadata from the model. They are the caller's to free, and lie outside the budget. */
LT_API lt_status lt_session_metadata(const lt_session *session, lt_metadata **metadata, lt_error *error);

/* `metadata` may be NULL. */
LT_API void lt_metadata_free(lt_metadata *metadata);

/* ---- Processing ----
 *
 * What is done to an input before the model, and to an output after it, becomes part of the graph and streams with
 * it. A member that is zero keeps what earlier calls have set. It is not for a trainer's session. */

/* As an index: every input, or every output, that a setting suits. docs/processing.md says which those are. */
#define LT_EVERY_TENSOR (-1)

/* The layout of the caller's tensor. A tensor with no channel axis or no spatial axes is left as it is. */
typedef enum lt_tensor_layout { LT_LAYOUT_OF_MODEL, LT_CHANNELS_FIRST, LT_CHANNELS_LAST } lt_tensor_layout;

/* One value for all channels, or one for each. The values are copied. This struct never grows. */
typedef struct lt_channel_values {
    const double *values;
    int64_t count;
} lt_channel_values;

/* Sizes for the last two spatial axes. A width of 0 makes `height` the size of the shorter side for a resize, and of
 * both sides for a crop. This struct never grows. */
typedef struct lt_image_size {
    int32_t height, width;
} lt_image_size;

/* Start one as `{.size = sizeof(lt_input_processing)}`. */
typedef struct lt_input_processing {
    size_t size;

    lt_channel_values scale, mean, std; /* the model gets (x * scale - mean) / std */
    lt_tensor_layout layout;

    /* After normalising, zeros are appended to each spatial axis up to a multiple of this, or up to the model's size
     * where that is fixed. The outputs are cropped in proportion. */
    int32_t pad_to;

    /* Before normalising, as torchvision's Resize (bilinear, antialiased) and then its CenterCrop. */
    lt_image_size resize, crop;

    bool anew;      /* What earlier calls have set is forgotten first. */
    bool unused[7]; /* so that no later member falls into padding */
} lt_input_processing;

/* Start one as `{.size = sizeof(lt_output_processing)}`. */
typedef struct lt_output_processing {
    size_t size;

    lt_tensor_layout layout;
    /* Replaces the channel axis with the index of its largest value, as the smallest of uint8, uint16 and int64 that
     * fits. */
    bool argmax;
    bool narrow_labels; /* Gives labels from the model's own ArgMax or ArgMin the smallest type too. */
    bool unused[2];     /* so that no later member falls into padding */
} lt_output_processing;

LT_API lt_status lt_process_input(lt_session *session, int index, const lt_input_processing *processing,
                                  lt_error *error);
LT_API lt_status lt_process_output(lt_session *session, int index, const lt_output_processing *processing,
                                   lt_error *error);

/* The channel axis is traced through the graph. If the graph does not show it, a plan or a run that needs it fails with
 * LT_ERROR_DATA until it is set here, before the two calls above. `axis` refers to the model's layout, and counts from
 * the end if it is negative. With a `name`, it holds for that input or output, whatever the graph shows. With NULL, it
 * holds for all that the graph leaves open. */
LT_API lt_status lt_set_channel_axis(lt_session *session, const char *name, int axis, lt_error *error);

#define LT_NO_CHANNELS (-1)

/* The axes of a tensor as the model has it, before any processing. This struct never grows. */
typedef struct lt_tensor_axes {
    int32_t rank;     /* -1 if only a run can tell; an input that declares none is taken to have 4 */
    int32_t channels; /* LT_NO_CHANNELS for a tensor without any, or where the axis is not known */
    uint32_t spatial; /* bit i stands for axis i */
} lt_tensor_axes;

LT_API lt_status lt_session_axes(lt_session *session, bool output, int index, lt_tensor_axes *axes, lt_error *error);

/* ---- Bindings ----
 *
 * A binding lasts until the next one for the same tensor. Paths and shapes are copied; memory is row-major, is used in
 * place, and must stay valid while the session runs. An input may have another numeric type than the model's: a
 * value that the model's type cannot hold then fails the run with LT_ERROR_DATA. It may lack leading axes of size 1, or
 * both its batch and its one channel. An output that is not bound is dropped. */

LT_API lt_status lt_bind_input_memory(lt_session *session, int index, lt_dtype dtype, const lt_shape *shape,
                                      const void *data, lt_error *error);

/* Binds a .npy file, which every run opens anew. */
LT_API lt_status lt_bind_input_file(lt_session *session, int index, const char *path, lt_error *error);

/* Reads `bytes` from `offset` on into `data`. Returns 0 on success. */
typedef int (*lt_bytes_callback)(void *user, int64_t offset, void *data, int64_t bytes);

/* Binds a .npy file of `size` bytes that the caller reads, such as a member of an archive. Its header is read from
 * offset 0, for a plan too; its elements are read in any order. `name` stands for its path in messages. */
LT_API lt_status lt_bind_input_reader(lt_session *session, int index, const char *name, int64_t size,
                                      lt_bytes_callback read, void *user, lt_error *error);

/* Regions may be asked for in any order, and more than once. */
LT_API lt_status lt_bind_input_callback(lt_session *session, int index, lt_dtype dtype, const lt_shape *shape,
                                        lt_region_callback read, void *user, lt_error *error);

/* Gives only an input's shape, which is enough for lt_session_plan. An input whose declared shape is fixed needs no
 * binding for a plan. */
LT_API lt_status lt_bind_input_shape(lt_session *session, int index, const lt_shape *shape, lt_error *error);

/* The run fails if the output needs more than `capacity` bytes. It may not overlap an input or the model. */
LT_API lt_status lt_bind_output_memory(lt_session *session, int index, void *data, size_t capacity, lt_error *error);

/* For an output whose size is not known beforehand. Each run calls `allocate` as soon as it knows the size. */
LT_API lt_status lt_bind_output_allocator(lt_session *session, int index, lt_allocate_callback allocate, void *user,
                                          lt_error *error);

/* Binds a .npy file. A run's files appear only when all of them are complete, and never replace an input or the model.
 * Missing directories are made. */
LT_API lt_status lt_bind_output_file(lt_session *session, int index, const char *path, lt_error *error);

/* Binds every output to DIRECTORY/NAME.npy. A name that cannot be a file's is changed, and stays distinct. */
LT_API lt_status lt_bind_output_directory(lt_session *session, const char *directory, lt_error *error);

/* Regions come in any order and cover the output. lt_session_result gives its shape from the first call on. */
LT_API lt_status lt_bind_output_callback(lt_session *session, int index, lt_region_callback write, void *user,
                                         lt_error *error);

/* Removes the binding, so that runs drop the output. */
LT_API lt_status lt_unbind_output(lt_session *session, int index, lt_error *error);

/* ---- Regions and sliding windows ----
 *
 * Both last until they are set again, and need a model whose sizes and branches do not depend on the data. With either,
 * an output that has neither a binding nor a region is not computed. */

/* Runs then give only this box of the output, as a tensor of the box's shape, and compute and read only what it needs.
 * NULL goes back to the whole output. */
LT_API lt_status lt_set_output_region(lt_session *session, int index, const lt_region *region, lt_error *error);

/* Start one as `{.size = sizeof(lt_windows)}`. */
typedef struct lt_windows {
    size_t size;

    lt_shape shape; /* A size for each spatial axis, or one for all. */
    double overlap; /* The share of a window that the next one covers too; 0.5 by default. See LT_EXACTLY_ZERO. */
} lt_windows;

/* For a network that was trained on patches. Runs then apply the model to each window of the inputs, and average the
 * outputs with Gaussian weights, as MONAI's sliding_window_inference does. NULL goes back to whole inputs. */
LT_API lt_status lt_set_windows(lt_session *session, const lt_windows *windows, lt_error *error);

/* Finds the shapes of the results, for lt_session_result, without planning. `fields` gets for each input the box that a
 * run would read. `barrier` may be NULL, or gets the name of a layer that needs all of a large tensor for a small
 * result, such as a norm's statistics; or NULL if there is none. */
LT_API lt_status lt_session_trace(lt_session *session, lt_region *fields, const char **barrier, lt_error *error);

/* ---- Files of other formats ----
 *
 * For a program that decodes its inputs and encodes its outputs itself, as the command does with images. */

typedef struct lt_file lt_file;

/* The files that a run reads: the model's own, and then those of its external data. NULL past the last. Memory from an
 * lt_model_source counts as a file, whose path is its name. */
LT_API const lt_file *lt_session_model_file(const lt_session *session, int index);

/* Opens a file for reading until the session is closed. Nothing that the session writes replaces it. */
LT_API lt_status lt_session_open_file(lt_session *session, const char *path, const lt_file **file, lt_error *error);

/* Makes an unnamed file in the spill directory, which lasts until the session is closed. `*file` is NULL if there is no
 * such directory. `bytes` count towards the summary's `spill_bytes`. */
LT_API lt_status lt_session_spill_file(lt_session *session, int64_t bytes, const lt_file **file, lt_error *error);

/* Closes every file that the two calls above have opened, for a program that goes on to other files. Inputs that were
 * read from them have to be bound again. It is not for a trainer's session. */
LT_API lt_status lt_session_close_files(lt_session *session, lt_error *error);

LT_API const char *lt_file_path(const lt_file *file);

/* The size that the file had when it was opened. */
LT_API int64_t lt_file_size(const lt_file *file);

/* Both move every byte or fail. */
LT_API lt_status lt_file_read(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error);
LT_API lt_status lt_file_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes, lt_error *error);

/* Adds to `reserved_bytes`, for memory that the program learns of only once the session is open. A negative
 * number gives some back. Either way the next run is planned anew. */
LT_API lt_status lt_session_reserve(lt_session *session, int64_t bytes, lt_error *error);

/* Tells the session which file lies behind an input's present binding, so that messages can name it. `sequential` means
 * that the file has to be decoded anew from its start whenever a region lies before the previous one. Plans count the
 * time that this takes. */
LT_API lt_status lt_set_input_source(lt_session *session, int index, const lt_file *file, bool sequential,
                                     lt_error *error);

/* The state of encoding one output during one run. */
typedef struct lt_encoding {
    const lt_tensor_info *output;
    const lt_file *file;
    void *workspace; /* zeroed at first, and freed after the run, however that ends */
    int64_t workspace_bytes;
    const lt_file *elements; /* for `transcode`: the whole output in row-major order; otherwise NULL */
    bool labels;             /* The output's numbers name classes: they come from an argmax, or are wide integers. */
} lt_encoding;

/* Returns the bytes of workspace that an output of this type and shape needs, or -1 to refuse it. */
typedef int64_t (*lt_measure_callback)(void *user, const lt_tensor_info *output);

/* Takes the next elements in row-major order. Returns 0 on success. */
typedef int (*lt_encode_callback)(void *user, const lt_encoding *encoding, const void *data, size_t bytes);

/* Writes the whole file from `encoding->elements`. Returns 0 on success. */
typedef int (*lt_transcode_callback)(void *user, const lt_encoding *encoding);

/* Start one as `{.size = sizeof(lt_encoder)}`. */
typedef struct lt_encoder {
    size_t size;

    const char *extension; /* for lt_bind_output_directory, with its dot; not copied */
    lt_measure_callback measure;
    lt_encode_callback encode;
    void *user;

    /* If this is not 0, an output that is not uint8 or uint16 is converted to uint8. Floats and bools are multiplied by
     * this, rounded and clipped. NaN, or an integer outside 0 to 255, fails the run with LT_ERROR_DATA. */
    double byte_scale;

    /* Takes the place of `encode` for a format that is not written in row-major order. The output is computed in any
     * order into an unnamed file in the same folder, and this is called once at the end of the run. */
    lt_transcode_callback transcode;
} lt_encoder;

/* From now on the encoder writes the output's file. NULL goes back to .npy. The workspace counts towards the budget. If
 * the plan computes the output in another order than row-major, `encode` needs the whole output held too, within the
 * budget or in the spill file. */
LT_API lt_status lt_set_output_encoder(lt_session *session, int index, const lt_encoder *encoder, lt_error *error);

/* ---- Planning and running ---- */

typedef struct lt_report lt_report;

/* Plans for the present bindings, and runs nothing. A run with the same bindings keeps the same promise. The report
 * is the caller's to free, and lies outside the budget; `report` may be NULL. */
LT_API lt_status lt_session_plan(lt_session *session, lt_report **report, lt_error *error);

/* Start one as `{.size = sizeof(lt_run_options)}`. */
typedef struct lt_run_options {
    size_t size;

    /* Called once the run is planned and before it creates any file, and then often, with the share of the work that
     * is done. Returning false cancels the run. */
    bool (*progress)(void *user, double done);
    void *user;

    /* If this is not NULL, a run that succeeds leaves a report with measured times there. The run's budget makes room
     * for that report, and for one from an earlier run. */
    lt_report **profile;

    /* The least time between two calls of `progress`, for a callback that is costly. If it is set, `progress` is also
     * called that often during planning, with `done` at 0. */
    double progress_seconds;

    /* Called by a trainer, between two stages, once it has added a weight's whole gradient to the memory that
     * lt_bind_weight_gradient has bound. The run will not touch that memory again. On the caller's `cuda_stream`, the
     * sum may only be queued by then. Returning false cancels the run, as `progress` does. */
    bool (*gradient_ready)(void *user, int weight);
} lt_run_options;

/* A budget that is too small is refused before any work. After a failure the session can run again. `options` may be
 * NULL. */
LT_API lt_status lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error);

/* An output with the type and shape that the latest run gave it. NULL if that run did not produce it. */
LT_API const lt_tensor_info *lt_session_result(const lt_session *session, int index);

typedef struct lt_summary {
    int64_t budget_bytes;
    int64_t planned_bytes; /* the peak that is promised, `reserved_bytes` included */
    int64_t min_bytes;     /* the smallest budget that works; set by lt_session_plan and by a refusal, else 0 */
    int64_t spill_bytes;
    double estimated_seconds;
    const char *instruction_set;
    int32_t threads;
    bool data_dependent; /* sizes depend on the data, so the figures are for the worst case */
    const char *device;  /* "cpu", or "cuda:N" */

    /* The rest is NULL or 0 without a GPU. With one, the budget, the peak and the smallest budget above are its own. */
    const char *gpu; /* the name of the card, or of its profile */
    int64_t host_budget_bytes;
    int64_t host_bytes;  /* the peak that is promised on the host, `reserved_bytes` included */
    int64_t moved_bytes; /* what all kernels read and write in the card's memory */
    int64_t link_bytes;  /* what is copied between the host and the card, both ways together */
    int64_t launches;    /* the kernels and the calls of libraries that are started */

    int64_t shared_host_bytes; /* The part of `host_bytes` for NVIDIA's libraries, which a process needs only once. */
    int64_t window_runs; /* With sliding windows, how often the model is run; the time and the counts are for all. */

    /* The rest is 0 unless the plan is a live stream's. The time and the counts above are then those of one chunk. */
    int64_t chunk_frames; /* the frames of the first streamed input that are computed at once */
    int64_t delay_frames; /* how many of its frames an output may lag behind */
    int64_t state_bytes;  /* what is kept from one push to the next, for all recordings together */
} lt_summary;

/* The figures of the latest plan, run or refusal. */
LT_API const lt_summary *lt_session_summary(const lt_session *session);

/* Gives the arena back to the system until the next run, and with it what a trainer's forward pass has saved. Returns
 * the bytes that the session still holds, without `reserved_bytes`. */
LT_API int64_t lt_session_rest(lt_session *session);

/* Between two runs, replaces the `cuda_stream` that the session was opened with. The earlier one need not exist any
 * more. */
LT_API lt_status lt_session_set_cuda_stream(lt_session *session, void *stream, lt_error *error);

/* Measures the most multiply-adds per second that the session's threads can do. It takes about 0.1 s. */
LT_API double lt_session_multiply_add_limit(lt_session *session);

/* ---- Live streams ----
 *
 * A stream takes a recording a few frames at a time, and gives each frame of the outputs as soon as it is complete.
 * Joined, those equal one run over the whole recording. A frame is all of a tensor at one index of its time axis. In
 * memory, frames are row-major and follow one another, wherever the time axis lies in the model's shape. */

typedef struct lt_stream lt_stream;

/* As an axis: the input is the same for the whole recording, and is read from its binding. */
#define LT_NOT_STREAMED (-1)

/* This struct never grows. */
typedef struct lt_stream_input {
    int32_t axis;
    lt_dtype dtype;
    lt_shape shape; /* that of the largest push; the sizes along `axis` also give the ratio of the inputs' rates */
} lt_stream_input;

/* Start one as `{.size = sizeof(lt_stream_options)}`. */
typedef struct lt_stream_options {
    size_t size;

    const lt_stream_input *inputs; /* one for each of the model's */
    const bool *dropped;           /* NULL, or for each output, whether it is left out */
    int64_t recordings;            /* how many go on side by side, sharing the plan and the weights; 1 by default */
    double byte_scale;             /* as in lt_encoder */
} lt_stream_options;

/* The frames of one output that the latest push or flush has completed. They last until the next such call. */
typedef struct lt_stream_frames {
    const void *data;
    lt_dtype dtype;
    int32_t axis;
    lt_shape shape; /* Its size along `axis` is the number of frames, which may be 0. */
    size_t bytes;
} lt_stream_frames;

/* As lt_session_plan, for a stream that is not opened. */
LT_API lt_status lt_stream_plan(lt_session *session, const lt_stream_options *options, lt_report **report,
                                lt_error *error);

/* Plans the stream and takes all its memory, within the session's budget. A layer that needs the whole recording is
 * refused with LT_ERROR_DATA. The session can do nothing else until the stream is closed, and must outlive it. */
LT_API lt_status lt_stream_open(lt_session *session, const lt_stream_options *options, lt_stream **stream,
                                lt_error *error);

/* `stream` may be NULL. */
LT_API void lt_stream_close(lt_stream *stream);

/* Appends frames to a recording, which counts from 0. `data` and `frames` have an entry for each input, and their
 * memory is the host's. It plans and allocates nothing. If the model fails on the data, the recording is reset. */
LT_API lt_status lt_stream_push(lt_stream *stream, int64_t recording, const void *const *data, const int64_t *frames,
                                lt_error *error);

/* Ends a recording, and completes its remaining frames. Call it until it sets `done`; the next push then begins a new
 * recording. If the model cannot take a recording of this length, it fails and changes nothing. */
LT_API lt_status lt_stream_flush(lt_stream *stream, int64_t recording, bool *done, lt_error *error);

/* Forgets a recording, so that the next push begins a new one. */
LT_API lt_status lt_stream_reset(lt_stream *stream, int64_t recording, lt_error *error);

/* NULL for an index out of range, and for an output that is left out. */
LT_API const lt_stream_frames *lt_stream_result(const lt_stream *stream, int index);

/* ---- Reports ----
 *
 * A plan is a list of stages. A stage's tasks run together, a granule at a time, and each computes or reads one tensor
 * for one of the model's nodes, which are called layers. */

/* What the plan keeps of a tensor. */
typedef enum lt_keeping {
    LT_KEEPS_NOTHING,  /* it is fused into another, folded, or never needed */
    LT_KEEPS_IN_PLACE, /* it is used where it lies, in memory that is not the plan's */
    LT_KEEPS_PART,     /* the slices or the tile that its readers still need */
    LT_KEEPS_WHOLE,
    LT_KEEPS_SPILLED /* a part in memory, and the whole on disk; or a part on the card, and the whole on the host */
} lt_keeping;

typedef struct lt_layer_info {
    const char *name, *type;
    int64_t output_bytes, weight_bytes;           /* The sizes of the whole tensors. */
    int64_t kept_output_bytes, kept_weight_bytes; /* the largest buffer that the plan has for each */
    lt_keeping keeping;                           /* what the plan keeps of the layer's output */
    double estimated_seconds, measured_seconds;
} lt_layer_info;

typedef struct lt_stage_info {
    int32_t phase; /* a new phase begins where a size or a branch depends on the data */
    int32_t first_task, task_count;
    int32_t teams; /* the teams of threads that each run a tile at the same time; 1 if tiles run in turn */
    int64_t tiles;
    int64_t live_bytes;
    double estimated_seconds, measured_seconds;
} lt_stage_info;

typedef struct lt_task_info {
    int32_t layer;         /* -1 for none */
    const char *primitive; /* "load" for reading a tensor, and "use" for one that is in memory already */
    const char *algorithm; /* NULL if the primitive has only one */
    lt_dtype dtype;
    lt_shape shape;
    int32_t axis; /* the axis along which it streams; -1 if it takes a single step */
    int64_t granule;
    int64_t kept_bytes;
    lt_keeping keeping;
    bool constant;        /* true for weights, and for work on weights alone */
    double multiply_adds; /* Those carried out, so fewer with Winograd; 0 if they do not dominate. */
    double estimated_seconds, measured_seconds;
} lt_task_info;

/* Each is NULL past the last. Names belong to the session, and last until it is closed. */
LT_API const lt_layer_info *lt_report_layer(const lt_report *report, int index);
LT_API const lt_stage_info *lt_report_stage(const lt_report *report, int index);
LT_API const lt_task_info *lt_report_task(const lt_report *report, int index);

/* The peak of running the layers one by one with all weights held, for comparison. */
LT_API int64_t lt_report_layerwise_bytes(const lt_report *report);

/* How a promise divides, in the stage that needs the most. The parts add up to the promise. */
typedef struct lt_memory_split {
    int64_t weight_bytes;     /* the weights that are in memory, with the running statistics */
    int64_t optimizer_bytes;  /* the optimiser's moments that are in memory, and its buffers */
    int64_t gradient_bytes;   /* The weights' gradients, from their first term until they are applied. */
    int64_t activation_bytes; /* saved for the backward pass; in inference, held whole for a later stage */
    int64_t scratch_bytes;    /* rings, workspace, packed copies of trained weights, the activations' gradients */
    int64_t other_bytes;      /* `reserved_bytes`, the model's structure, the plan, stacks, and gaps in the arena */
} lt_memory_split;

/* The division of a plan's promise. NULL for a profile, which has none. */
LT_API const lt_memory_split *lt_report_memory(const lt_report *report);

/* `report` may be NULL. */
LT_API void lt_report_free(lt_report *report);

/* ---- Showing reports ---- */

typedef enum lt_format {
    LT_FORMAT_TEXT,      /* within 100 columns; long tables show only their largest rows */
    LT_FORMAT_FULL_TEXT, /* with every row of every table */
    LT_FORMAT_HTML,      /* a page that needs no other file, and no network */
    LT_FORMAT_JSON
} lt_format;

/* Takes the next piece of a UTF-8 text, which may end within a character. Returns 0 on success. */
typedef int (*lt_write_callback)(void *user, const char *text, size_t length);

/* Adds to a plan's report the summary of the same plan in some precision, to be shown beside it. */
LT_API lt_status lt_report_add_precision(lt_report *report, lt_precision precision, const lt_summary *summary,
                                         lt_error *error);

/* Shows a plan's report, while its session is open. A profile has only JSON. docs/cli.md lists the keys. */
LT_API lt_status lt_report_write(const lt_report *report, lt_format format, lt_write_callback write, void *user,
                                 lt_error *error);

/* Writes a report as lt_report_write does, but to a file. The file appears only once it is complete, and never replaces
 * one that the session reads. */
LT_API lt_status lt_session_save_report(lt_session *session, const lt_report *report, lt_format format,
                                        const char *path, lt_error *error);

/* Renders figures of your own in the look of lowtide's reports, as text or HTML. docs/reports.md defines `document`,
 * which is JSON. */
LT_API lt_status lt_document_write(const char *document, lt_format format, lt_write_callback write, void *user,
                                   lt_error *error);

/* Writes a name, which may hold any bytes, as a JSON string or as LT_FORMAT_TEXT that no terminal acts on. Text fills
 * `columns` exactly, unless that is 0. */
LT_API lt_status lt_name_write(const char *name, lt_format format, int columns, lt_write_callback write, void *user);

#define LT_QUANTITY_SIZE 32

/* These put "1.50 MiB" and "12.3 ms" in `text`, which has room for LT_QUANTITY_SIZE, and return it. */
LT_API const char *lt_format_bytes(int64_t bytes, char *text);
LT_API const char *lt_format_seconds(double seconds, char *text);

/* Turns a text such as "64M", "1.5GiB", "500MB" or "min" into a value for `budget_bytes`, as the command's --budget
 * does. K, M, G and T are powers of 1024, and KB, MB, GB and TB of 1000. Any other text is LT_ERROR_USAGE. */
LT_API lt_status lt_parse_budget(const char *text, int64_t *budget_bytes, lt_error *error);

/* ---- Training ----
 *
 * A trainer is a session together with weights that change. Bind its inputs, and any outputs that you want to see,
 * through lt_trainer_session. Then either bind targets and take whole steps, or compute the loss yourself between a
 * forward and a backward call. The budget also covers the weights and the optimiser's state, which go to the spill
 * directory, if there is one, where they would take too much of it. */

typedef struct lt_trainer lt_trainer;

/* The losses are as PyTorch defines them, each reduced to its mean. The loss of a step is the sum over the outputs. */
typedef enum lt_loss {
    LT_LOSS_NONE, /* the output does not count */
    LT_LOSS_MSE,
    LT_LOSS_L1,
    LT_LOSS_BCE,           /* binary cross-entropy with logits */
    LT_LOSS_CROSS_ENTROPY, /* classes along axis 1; targets are their indices, of which -100 is ignored, or
                              probabilities */
    LT_LOSS_OUTPUT         /* the model computes the loss: the mean of the output, with no target */
} lt_loss;

typedef enum lt_optimizer {
    LT_OPTIMIZER_NONE, /* gradients are only delivered */
    LT_OPTIMIZER_SGD,
    LT_OPTIMIZER_ADAM,
    LT_OPTIMIZER_ADAMW
} lt_optimizer;

/* Pass this for a beta or an overlap of 0, since 0 itself stands for the default. */
#define LT_EXACTLY_ZERO (-1.0)

/* As a batch size: the size that the model's first input declares for its first axis, or 32 if that is dynamic. */
#define LT_BATCH_OF_MODEL INT64_C(-1)

/* Start one as `{.size = sizeof(lt_trainer_options)}`. */
typedef struct lt_trainer_options {
    size_t size;

    lt_loss loss; /* The loss of every output, until lt_trainer_set_loss changes it. */
    lt_optimizer optimizer;
    double rate;
    double momentum;              /* For SGD. */
    double beta1, beta2, epsilon; /* For Adam and AdamW; by default 0.9, 0.999 and 1e-8. */
    double weight_decay;
    /* The most that the joint norm of all gradients may be. With clipping, all gradients are held until the step
     * ends. */
    double clip_norm;

    /* Whole steps take this many samples at a time along the first axis of the inputs and targets, epoch after epoch.
     * By default every step takes them as they are bound. */
    int64_t batch;

    uint64_t seed;  /* for dropout and shuffling */
    bool shuffle;   /* each epoch has an order of its own */
    bool drop_last; /* an epoch's last batch is left out if it is short */
    bool unused[6]; /* so that no later member falls into padding */
} lt_trainer_options;

/* Either struct of options may be NULL. */
LT_API lt_status lt_trainer_open(const char *model_path, const lt_session_options *session_options,
                                 const lt_trainer_options *options, lt_trainer **trainer, lt_error *error);

/* As lt_trainer_open, for a model that may lie in memory, or whose tensors' roles the caller states. */
LT_API lt_status lt_trainer_open_from(const lt_model_source *source, const lt_session_options *session_options,
                                      const lt_trainer_options *options, lt_trainer **trainer, lt_error *error);

/* `trainer` may be NULL. */
LT_API void lt_trainer_close(lt_trainer *trainer);

/* The trainer's session, for bindings, results and the summary. Only the trainer may plan, run and close it. */
LT_API lt_session *lt_trainer_session(lt_trainer *trainer);

/* ---- Training: weights ---- */

typedef struct lt_weight_info {
    const char *name;
    lt_shape shape;
    bool statistic;    /* a running mean or variance, which forward passes move */
    bool frozen;       /* True if the weight never changes. */
    bool has_gradient; /* the latest backward pass gave it one; a weight that gets none is left alone */

    /* True if the model does not say whether this is a parameter or a buffer. Nothing is planned or run until
     * lt_trainer_freeze has settled that, either way. */
    bool in_doubt;
} lt_weight_info;

/* The model's floating-point weights, whose values the calls below pass as row-major float32. An index or a name that
 * does not exist gives NULL or -1. */
LT_API int lt_trainer_weight_count(const lt_trainer *trainer);
LT_API const lt_weight_info *lt_trainer_weight(const lt_trainer *trainer, int index);
LT_API int lt_trainer_find_weight(const lt_trainer *trainer, const char *name);

/* A frozen weight stays in the model's file. The trainer allocates room for the other weights once, at the first call
 * that runs, writes a weight or resumes. From then on it refuses any change that would need other room. */
LT_API lt_status lt_trainer_freeze(lt_trainer *trainer, int weight, bool frozen, lt_error *error);

/* The weight lies in the caller's memory, with the values that it has there, and is updated in place. */
LT_API lt_status lt_bind_weight_memory(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error);

/* `count` is the weight's number of elements. A weight that stays in the model's file cannot be written. */
LT_API lt_status lt_trainer_read_weight(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error);
LT_API lt_status lt_trainer_write_weight(lt_trainer *trainer, int weight, const float *data, size_t count,
                                         lt_error *error);

/* Every step and backward pass adds the gradient, unclipped, to the `count` elements at `data`. NULL unbinds. */
LT_API lt_status lt_bind_weight_gradient(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error);

/* ---- Training: whole steps ---- */

LT_API lt_status lt_trainer_set_loss(lt_trainer *trainer, int output, lt_loss loss, lt_error *error);

/* Targets are bound as inputs are. A target may have any numeric type, and may have or lack axes of size 1. */
LT_API lt_status lt_bind_target_memory(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                       const void *data, lt_error *error);
LT_API lt_status lt_bind_target_file(lt_trainer *trainer, int output, const char *path, lt_error *error);
LT_API lt_status lt_bind_target_callback(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                         lt_region_callback read, void *user, lt_error *error);

/* Plans a step, an epoch's short last one included; or, where no output has a loss, a forward and a backward pass.
 * Targets need not be bound. Without a `report` it does not look for the smallest budget, which is quicker. */
LT_API lt_status lt_trainer_plan(lt_trainer *trainer, lt_report **report, lt_error *error);

/* Sets the learning rate for the steps from now on. */
LT_API lt_status lt_trainer_set_rate(lt_trainer *trainer, double rate, lt_error *error);

/* Takes the next batch, computes the loss and its gradients, and updates the weights and running statistics.
 *
 * It can be cancelled until the first weight changes, and then runs to its end. A loss or a weight that is not finite
 * fails it with LT_ERROR_DATA. After a failure the trainer is as it was, unless its state says `damaged`. */
LT_API lt_status lt_trainer_step(lt_trainer *trainer, const lt_run_options *options, lt_error *error);

typedef struct lt_trainer_state {
    int64_t steps;                    /* taken so far, those before a checkpoint included */
    int64_t epoch, position;          /* where the next batch begins */
    int64_t samples, steps_per_epoch; /* as the latest plan or step found them */
    double loss;                      /* The latest step's loss, before its update. */
    double gradient_norm;             /* The latest step's norm, before clipping; 0 without clipping. */
    bool damaged; /* a call failed with some weights changed; nothing runs or is saved until lt_trainer_resume */
    /* The factor that the latest backward pass used internally to keep float16 gradients in range; otherwise 1. */
    double loss_scale;
} lt_trainer_state;

LT_API const lt_trainer_state *lt_trainer_state_of(const lt_trainer *trainer);

/* ---- Training: forward and backward ---- */

/* Stands for one forward pass, and owns nothing. Unlike the other structs, it never grows. */
typedef struct lt_ticket {
    int64_t number;
    uint64_t seed;
} lt_ticket;

/* A ticket with this number stands for a forward pass that another trainer ran, on the same model and weights. */
#define LT_PASS_ELSEWHERE INT64_C(-1)

/* Makes `seed` that of the next forward pass or step, for a caller with a random generator of its own. */
LT_API lt_status lt_trainer_seed_next(lt_trainer *trainer, uint64_t seed, lt_error *error);

/* Computes the outputs from the inputs as they are bound, and moves the running statistics. With no `ticket`, nothing
 * is saved for a backward one. */
LT_API lt_status lt_trainer_forward(lt_trainer *trainer, const lt_run_options *options, lt_ticket *ticket,
                                    lt_error *error);

/* Binds the gradient that flows into an output, which has as many elements. By default, and for NULL, no gradient
 * flows, and a weight that reaches only such outputs gets none. A forward pass saves activations for the outputs that
 * had a gradient in the latest backward pass. */
LT_API lt_status lt_bind_output_gradient(lt_trainer *trainer, int output, const float *data, size_t count,
                                         lt_error *error);

/* Every step and backward pass writes the input's gradient there. Bind it before the forward pass. NULL unbinds. */
LT_API lt_status lt_bind_input_gradient(lt_trainer *trainer, int input, float *data, size_t count, lt_error *error);

/* The two calls above, for float64. The type is part of the plan, so set it before the forward pass, if need be with
 * NULL for `data`. */
LT_API lt_status lt_bind_output_gradient_f64(lt_trainer *trainer, int output, const double *data, size_t count,
                                             lt_error *error);
LT_API lt_status lt_bind_input_gradient_f64(lt_trainer *trainer, int input, double *data, size_t count,
                                            lt_error *error);

/* Delivers the gradients, and takes a step if there is an optimiser. The inputs must be bound as they were for the
 * ticket, and they and the weights must have the same values.
 *
 * The trainer holds what the latest forward pass saved, until a backward pass uses it up. For any other it first
 * repeats the forward work, with the same dropout and no effect on outputs or statistics. So any number of passes may
 * wait, and each may go backward many times, inside one budget.
 *
 * Without an optimiser it can be cancelled at any time, and has then delivered some of the gradients. */
LT_API lt_status lt_trainer_backward(lt_trainer *trainer, const lt_ticket *ticket, const lt_run_options *options,
                                     lt_error *error);

/* ---- Training: files ----
 *
 * A file appears only once it is complete and on the disk, and never replaces an input, a target or the model. Missing
 * directories are made. */

/* Writes all weights under their names, as safetensors; or, to a path that ends in ".onnx", the model with them. */
LT_API lt_status lt_trainer_save(lt_trainer *trainer, const char *path, lt_error *error);

/* Writes a checkpoint, which holds everything that the next step depends on. */
LT_API lt_status lt_trainer_checkpoint(lt_trainer *trainer, const char *path, lt_error *error);

/* Fails if lt_trainer_save or lt_trainer_checkpoint could not write to `path`, but writes no file. Call it before long
 * work. */
LT_API lt_status lt_trainer_check_path(lt_trainer *trainer, const char *path, lt_error *error);

/* Keeps other jobs from writing these two files until the trainer is closed, and fails unless the disk has room for
 * them, beside what the latest plan spills. Either path may be NULL. Call it after freezing and before resuming.
 * Without it, a trainer holds the name of its latest checkpoint from when it first writes that. */
LT_API lt_status lt_trainer_reserve(lt_trainer *trainer, const char *save_path, const char *checkpoint_path,
                                    lt_error *error);

/* Describes, in up to 100 bytes, how the caller sets the learning rates. Checkpoints store the text as one more
 * setting. */
LT_API lt_status lt_trainer_name_schedule(lt_trainer *trainer, const char *name, lt_error *error);

/* Restores a checkpoint. It refuses one of another model, other frozen weights, another optimiser or a later version of
 * the format. Any other setting that differs stays as it is now, with a warning. Other files of inputs or targets also
 * give a warning. */
LT_API lt_status lt_trainer_resume(lt_trainer *trainer, const char *path, lt_error *error);

/* ---- Records ---- */

/* What a program has measured of some runs, or of some steps of training. Start one as
 * `{.size = sizeof(lt_run_record)}`. */
typedef struct lt_run_record {
    size_t size;

    const lt_summary *summary; /* required */
    int64_t peak_bytes;

    /* Gives the time of one run or step, and a step's loss. Returns false past the last. `index` counts up from 0, and
     * may then start again. */
    bool (*measurement)(void *user, int64_t index, double *seconds, double *loss);
    void *user;

    const lt_report *profile;
    double multiply_add_limit; /* written only with a profile */

    const lt_tensor_info *const *outputs; /* the results of a run; the list ends with NULL */

    /* The rest is for training, and is written only if `training` is set. */
    const lt_trainer_state *training;
    int64_t resumed_steps;
    const char *save_path, *checkpoint_path;
} lt_run_record;

/* Writes the JSON object that `lowtide run --json` and `lowtide train --json` print. docs/cli.md lists the keys. */
LT_API lt_status lt_run_record_write(const lt_run_record *record, lt_write_callback write, void *user, lt_error *error);

/* ---- Scripts ----
 *
 * A script lists the steps of a plan that is made for a GPU, where another library's operators replay them. It is
 * written for lowtide.torch, and its format may change with any version. */

/* Start one as `{.size = sizeof(lt_script_options)}`. Lists of names end with NULL, and may be NULL. */
typedef struct lt_script_options {
    size_t size;

    const char *const *weights;        /* The weights that the replayer has. The script holds any others. */
    const char *const *gradients;      /* the inputs and weights that get one; with none, there is no backward pass */
    const char *const *unused_outputs; /* the outputs into which no gradient flows */

    /* Takes the text, piece by piece. Returns 0 on success. */
    int (*write)(void *user, const char *text, size_t length);
    void *user;

    int64_t *min_bytes; /* optional; a refusal leaves the smallest budget that works here */
} lt_script_options;

/* Plans a forward and a backward pass, as a trainer would, for the shapes that the model declares. The budget covers
 * the replayer's tensors, apart from inputs, weights, outputs and their gradients. Nothing is spilled. */
LT_API lt_status lt_write_script(const char *model_path, const lt_session_options *session_options,
                                 const lt_script_options *options, lt_error *error);

/* As lt_write_script, for a model that may lie in memory, or whose tensors' roles the caller states. */
LT_API lt_status lt_write_script_from(const lt_model_source *source, const lt_session_options *session_options,
                                      const lt_script_options *options, lt_error *error);

/* ---- Shape inference ---- */

/* Works out the type and shape of each of a model's `count` outputs from the inputs that it declares, and plans
 * nothing. What the model declares of its outputs plays no part. Fails if a shape is not fixed. */
LT_API lt_status lt_infer_outputs(const lt_model_source *source, lt_dtype *dtypes, lt_shape *shapes, int count,
                                  lt_error *error);

#ifdef __cplusplus
}
#endif

#endif
