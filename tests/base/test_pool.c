/* The thread pool, and the cutting of work for it. */
#include "base/pacer.h"
#include "base/pool.h"
#include "base/size.h"
#include "support.h"

#include <pthread.h>
#include <unistd.h>

static void count_part(void *context, size_t part, size_t parts) {
    ((size_t *)context)[part] += parts;
}

static void nest(void *context, size_t part, size_t parts) {
    (void)parts;
    mlc_parallel(3, count_part, (size_t *)context + 3 * part);
}

TEST(every_part_runs_once_whether_workers_wake_or_sleep) {
    for (int round = 0; round < 3000; round++) {
        size_t counts[9] = {0};
        const size_t parts = between(0, 8);
        if (round % 500 == 0)
            usleep(20000);
        mlc_parallel(parts, count_part, counts);
        for (size_t part = 0; part < COUNT(counts); part++)
            assert_int_equal(counts[part], part < parts ? parts : 0);
    }
}

TEST(a_nested_call_runs_its_own_parts) {
    size_t counts[12] = {0};
    mlc_parallel(4, nest, counts);
    for (size_t i = 0; i < COUNT(counts); i++)
        assert_int_equal(counts[i], 3);
}

static void note_thread(void *context, size_t part, size_t parts) {
    (void)parts;
    ((pthread_t *)context)[part] = pthread_self();
    usleep(200);
}

TEST(cuts_cover_everything_once_and_evenly) {
    for (int trial = 0; trial < 2000; trial++) {
        const size_t count = between(0, 300), grain = between(1, 20), parts = between(1, 9);
        size_t end = 0;
        for (size_t part = 0; part < parts; part++) {
            const mlc_range range = mlc_cut(count, grain, part, parts);
            assert_int_equal(range.begin, end);
            assert_true(range.begin % grain == 0 || range.begin == count);
            assert_true(range.end - range.begin <= count / parts + 2 * grain);
            end = range.end;
        }
        assert_int_equal(end, count);
    }
}

TEST(the_pacer_tries_working_alone_and_gives_the_workers_back) {
    mlc_pacer pacer = {.stint = 3};
    for (int step = 0; step < 100 && !pacer.is_alone; step++)
        mlc_pacer_step(&pacer);
    pthread_t threads[2];
    for (int round = 0; round < 20; round++) {
        mlc_parallel(2, note_thread, threads);
        assert_true(pthread_equal(threads[1], pthread_self()));
    }
    mlc_pacer_end(&pacer);
    for (int round = 0; round < 10000 && pthread_equal(threads[1], pthread_self()); round++)
        mlc_parallel(2, note_thread, threads);
    assert_false(pthread_equal(threads[1], pthread_self()));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_part_runs_once_whether_workers_wake_or_sleep),
        TIDY(a_nested_call_runs_its_own_parts),
        TIDY(cuts_cover_everything_once_and_evenly),
        TIDY(the_pacer_tries_working_alone_and_gives_the_workers_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
