# What programs link for stream order and bfloat16. It uses only MPI's public interface.
lib_LTLIBRARIES = libompi_nccl_stream.la
libompi_nccl_stream_la_SOURCES =
libompi_nccl_stream_la_LDFLAGS = -version-info 1:0:1 -Wl,--enable-new-dtags
libompi_nccl_stream_la_LIBADD = libstream.la $(MPI_LIBS) -ldl

# The benchmark, the tests and the example have it built in, so that they run from any folder.
noinst_LTLIBRARIES = libstream.la
libstream_la_SOURCES = bfloat16.c communicator.c enqueue.c objects.h plugin.h stream.c

AM_CPPFLAGS = -I$(top_srcdir) -I$(srcdir)/include $(MPI_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -fvisibility=hidden -pthread

pkginclude_HEADERS = include/mpi.h include/mpix_bfloat16.h include/mpix_stream.h

# The module finds the library by its own place.
moduledir = $(pkglibdir)/python
dist_module_DATA = mpix_bfloat16.py

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ompi-nccl-stream.pc

ompi-nccl-stream.pc: ompi-nccl-stream.pc.in Makefile
	$(AM_V_GEN)sed -e 's|%version%|$(PACKAGE_VERSION)|' -e "s|%includedir%|$$(realpath \
	    --canonicalize-missing --no-symlinks --relative-to='$(pkgconfigdir)' '$(pkgincludedir)')|" \
	    $(srcdir)/ompi-nccl-stream.pc.in >$@

uninstall-hook:
	rm -rf '$(DESTDIR)$(moduledir)/__pycache__'
	-rmdir '$(DESTDIR)$(pkgincludedir)' '$(DESTDIR)$(moduledir)' '$(DESTDIR)$(pkglibdir)'

EXTRA_DIST = ompi-nccl-stream.pc.in
CLEANFILES = ompi-nccl-stream.pc
