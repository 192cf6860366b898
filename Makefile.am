ACLOCAL_AMFLAGS = -I m4

SUBDIRS = compat runtime messages component collectives onesided streams tools tools/bench site
if BUILD_TESTS
SUBDIRS += tests/sim examples tests/unit tests/mpi tests/tools
endif

EXTRA_DIST = CONTRIBUTING.md LICENSE NEWS README.md autogen.sh config debian docs scripts \
    tests/clusters tests/install tests/model .ci .github .clang-format .clang-tidy .shellcheckrc mypy.ini ruff.toml

# Build against the same dependencies as this tree.
AM_DISTCHECK_CONFIGURE_FLAGS = @DEPENDENCY_OPTIONS@

distclean-local:
	rm -rf ompi-headers
