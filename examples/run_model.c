/* Runs a model with one input and one output, from a .npy file into memory, inside 24 MiB.
 *
 *     cc run_model.c $(pkg-config --cflags --libs lowtide) -o run_model
 *     ./run_model model.onnx input.npy */
#include <stdio.h>
#include <stdlib.h>

#include <lowtide.h>

static void *allocate(void *user, const lt_tensor_info *output, size_t bytes) {
    printf("%s: %zu bytes of %s\n", output->name, bytes, lt_dtype_name(output->dtype));
    return *(void **)user = malloc(bytes);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: run_model MODEL.onnx INPUT.npy\n", stderr);
        return 2;
    }
    lt_session_options options = {.size = sizeof options, .budget_bytes = 24 << 20};
    lt_session *session;
    lt_error error;
    void *output = NULL;

    bool failed =
        lt_session_open(argv[1], &options, &session, &error) || lt_bind_input_file(session, 0, argv[2], &error) ||
        lt_bind_output_allocator(session, 0, allocate, &output, &error) || lt_session_run(session, NULL, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else if (output && lt_session_result(session, 0)->dtype == LT_F32)
        printf("its first value is %g\n", *(float *)output);

    free(output);
    lt_session_close(session);
    return failed;
}
