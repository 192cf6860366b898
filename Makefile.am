ACLOCAL_AMFLAGS = -I m4

SUBDIRS = common component collectives tools tools/bench
if BUILD_TESTS
SUBDIRS += tests/sim examples tests/unit tests/mpi tests/tools
endif

EXTRA_DIST = LICENSE README.md autogen.sh config debian docs scripts tests/install \
    .ci .clang-format .clang-tidy .shellcheckrc mypy.ini ruff.toml

# Build against the same dependencies as this tree.
AM_DISTCHECK_CONFIGURE_FLAGS = @DEPENDENCY_OPTIONS@

distclean-local:
	rm -rf ompi-headers
