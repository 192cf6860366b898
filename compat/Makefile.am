# Each of these is linked into the library or plug-in that needs it.
noinst_LTLIBRARIES = libcoll.la libpml.la
noinst_HEADERS = counts.h datatype.h help.h info.h ulfm.h version.h

libcoll_la_SOURCES = coll.c coll.h modex.c modex.h
libpml_la_SOURCES = imports.c imports.h pml.c pml.h whole_packing.c whole_packing.h

if HAVE_ACCELERATOR
noinst_LTLIBRARIES += libosc.la libtransports.la
libosc_la_SOURCES = frameworks.c frameworks.h imports.c imports.h \
	modex.c modex.h osc.c osc.h pml.c pml.h
libtransports_la_SOURCES = \
	accelerator.c accelerator.h \
	convertor.c convertor.h frameworks.c frameworks.h imports.c imports.h ob1.c ob1.h \
	modex.c modex.h rcache_open.c single_copy.c smcuda.c transports.h
if ALLOWS_SMCUDA
libtransports_la_SOURCES += ipc_caches.c
endif
endif

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread
