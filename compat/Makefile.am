# Each of these is linked into the library or plug-in that needs it.
noinst_LTLIBRARIES = libcoll.la libpml.la
noinst_HEADERS = counts.h datatype.h help.h info.h op.h puts.h rdma.h request.h ulfm.h version.h

libcoll_la_SOURCES = coll.c coll.h lifetime.c lifetime.h modex.c modex.h
libpml_la_SOURCES = imports.c imports.h lifetime.c lifetime.h modex.c modex.h pml.c pml.h \
	replace.c replace.h whole_packing.c whole_packing.h

if HAVE_ACCELERATOR
libpml_la_SOURCES += convertor.c convertor.h frameworks.c frameworks.h puts.c
noinst_LTLIBRARIES += libosc.la libtransports.la
libosc_la_SOURCES = frameworks.c frameworks.h imports.c imports.h lifetime.c lifetime.h \
	modex.c modex.h osc.c osc.h pml.c pml.h
libtransports_la_SOURCES = accelerator.c accelerator.h frameworks.c frameworks.h \
	imports.c imports.h rcache_open.c single_copy.c smcuda.c transports.h
endif

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread
