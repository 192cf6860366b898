ACLOCAL_AMFLAGS = -I m4

# tools/bench is listed here, not by tools, so that the order can be read in one place.
SUBDIRS = common component collectives tools tools/bench \
    tests/sim examples tests/unit tests/mpi tests/tools

EXTRA_DIST = LICENSE autogen.sh scripts .clang-format .clang-tidy

AM_DISTCHECK_CONFIGURE_FLAGS = $(DEPENDENCY_OPTIONS)
