/* This program plays libmpi: it exports the version call and one class. */
#include "ompi_config.h"

#include "ompi/request/request.h"

#include "runtime/util/abi.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

opal_class_t ompi_request_t_class = {.cls_name = "ompi_request_t",
                                     .cls_sizeof = sizeof(ompi_request_t)};

static int release = OMPI_RELEASE_VERSION;
static const char *suffix = "";

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Open MPI v%d.%d.%d%s, package: Open MPI 1.2.3", OMPI_MAJOR_VERSION,
                      OMPI_MINOR_VERSION, release, suffix);
    return MPI_SUCCESS;
}

/* Asks twice, as the plug-ins do. */
static const char *complaint_when(bool matches)
{
    capture_stderr();
    bool first = onc_abi_matches(), second = onc_abi_matches();
    const char *complaint = captured_stderr();
    ck_assert(first == matches && second == matches);
    ck_assert_ptr_null(strstr(complaint + (*complaint != '\0'), "ompi-nccl:"));
    return complaint;
}

START_TEST(accepts_the_same_release)
{
    suffix = _i == 0 ? "" : "rc2";
    ck_assert_str_eq(complaint_when(true), "");
}
END_TEST

START_TEST(refuses_another_release_once)
{
    release = _i == 0 ? release + 1 : release * 10 + 1;
    char running[32];
    sprintf(running, "v%d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, release);
    const char *complaint = complaint_when(false);
    assert_contains(complaint, running);
    assert_contains(complaint, "--with-ompi");
}
END_TEST

START_TEST(refuses_another_struct_size)
{
    ompi_request_t_class.cls_sizeof += 8;
    const char *complaint = complaint_when(false);
    assert_contains(complaint, "ompi_request_t");
}
END_TEST

START_TEST(leaves_the_complaint_to_rank_zero)
{
    release++;
    setenv("PMIX_RANK", "1", 1);
    ck_assert_str_eq(complaint_when(false), "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, accepts_the_same_release, 0, 2);
    tcase_add_loop_test(tests, refuses_another_release_once, 0, 2);
    tcase_add_test(tests, refuses_another_struct_size);
    tcase_add_test(tests, leaves_the_complaint_to_rank_zero);
}
