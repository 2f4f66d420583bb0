/* Gives the command image files that are cut short, or have some bytes changed. LOWTIDE_TEST_PERCENT scales how many.
 */
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/integers.h"
#include "faults/commands.h"
#include "support/testing.h"

#define CUTS 60
#define MUTATIONS 200
#define PNG_SIGNATURE_BYTES 8
#define CHUNK_FRAME_BYTES 12 /* A PNG chunk's length, type and checksum. */

typedef struct image {
    uint8_t bytes[2048];
    int64_t count;
} image;

static int set_up(void **state) {
    static job current;
    current = (job){.sources = new_folder(), .results = new_folder(), .threads = 1};
    write_command_sources(&current.sources);
    *state = &current;
    return 0;
}

static int tear_down(void **state) {
    const job *self = *state;
    remove_folder(&self->sources);
    remove_folder(&self->results);
    return 0;
}

static image read_image(const job *self, const char *name) {
    image sound;
    FILE *file = fopen(path_in(&self->sources, name).text, "rb");
    assert_non_null(file);
    sound.count = (int64_t)fread(sound.bytes, 1, sizeof sound.bytes, file);
    assert_true(feof(file));
    fclose(file);
    return sound;
}

/* A refusal has to name the file or the budget, and to leave the results as they were. */
static bool is_refused(job *self, const image *damaged, bool spills) {
    write_file(&self->sources, "damaged", damaged->bytes, (size_t)damaged->count);
    prepare_results(self);
    listing before = list_folder(&self->results);
    lt_status status = convert_image(self, "damaged", spills);
    if (status == LT_OK)
        return false;
    if (status != LT_ERROR_BUDGET && (status != LT_ERROR_DATA || !strstr(self->error.message, "/damaged: ")))
        fail_msg("the status is %d, with \"%s\"", status, self->error.message);
    listing after = list_folder(&self->results);
    assert_listings_equal(&after, &before);
    return true;
}

static const recipe *next_image(const recipe *from) {
    while (from->name && !strchr(from->name, '.'))
        from++;
    return from->name ? from : NULL;
}

static void a_file_that_is_cut_anywhere_is_refused(void **state) {
    for (const recipe *r = commands; (r = next_image(r)); r++) {
        image file = read_image(*state, r->name);
        assert_false(is_refused(*state, &file, r->spills));
        int64_t stride = lt_ceil_div(file.count, case_count(CUTS));
        /* A JPEG file with one scan has all its pixels without its end marker. */
        for (file.count -= strstr(r->name, ".jpg") ? 3 : 1; file.count >= 0; file.count -= stride)
            if (!is_refused(*state, &file, r->spills))
                fail_msg("%lld bytes of %s are taken for a whole file", (long long)file.count, r->name);
    }
}

static void change_bytes(image *file, rng *random) {
    for (int64_t left = random_int(random, 1, 3); left > 0; left--) {
        uint8_t *byte = &file->bytes[random_int(random, 0, file->count - 1)];
        uint8_t choices[] = {0, 0xff, *byte + 1, *byte - 1, *byte ^ 1 << random_int(random, 0, 7)};
        *byte = choices[random_int(random, 0, LT_COUNT(choices) - 1)];
    }
}

/* Damage to a PNG file would otherwise never get past its checksums. */
static void mend_checksums(image *file) {
    for (int64_t at = PNG_SIGNATURE_BYTES, length; at + CHUNK_FRAME_BYTES <= file->count;
         at += CHUNK_FRAME_BYTES + length) {
        uint8_t *chunk = file->bytes + at;
        length = (int64_t)chunk[0] << 24 | chunk[1] << 16 | chunk[2] << 8 | chunk[3];
        if (at + CHUNK_FRAME_BYTES + length > file->count)
            return;
        uLong checksum = crc32(0, chunk + 4, (uInt)length + 4);
        for (int i = 0; i < 4; i++)
            chunk[8 + length + i] = (uint8_t)(checksum >> (24 - 8 * i));
    }
}

static void a_changed_file_is_read_or_refused(void **state) {
    rng random = {1};
    for (const recipe *r = commands; (r = next_image(r)); r++) {
        const image sound = read_image(*state, r->name);
        int refusals = 0;
        for (int i = 0; i < case_count(MUTATIONS); i++) {
            image file = sound;
            change_bytes(&file, &random);
            bool is_png = strstr(r->name, ".png"), changed = memcmp(file.bytes, sound.bytes, (size_t)file.count) != 0;
            if (is_png && changed && !is_refused(*state, &file, r->spills))
                fail_msg("change %d to %s goes unnoticed", i, r->name);
            if (is_png)
                mend_checksums(&file);
            refusals += is_refused(*state, &file, r->spills);
        }
        print_message("%s: refused %d of %d\n", r->name, refusals, case_count(MUTATIONS));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
                                       cmocka_unit_test(a_changed_file_is_read_or_refused)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
