# A library of its own, since every plug-in uses it.
plugin_LTLIBRARIES = libompi_nccl_messages.la
libompi_nccl_messages_la_SOURCES = \
	messages.c messages.h \
	staging/message.c staging/message.h \
	staging/queue.c staging/queue.h \
	staging/request.c staging/request.h \
	staging/staging.c staging/staging.h \
	staging/ucx.c

# These need the accelerator, which Open MPI 4.1 does not have.
if HAVE_ACCELERATOR
libompi_nccl_messages_la_SOURCES += \
	direct.c direct.h \
	host_copies.c \
	location.c location.h \
	neighbours.c neighbours.h \
	packing.c packing.h \
	protocol.h \
	receive.c \
	send.c \
	source.c source.h
endif

libompi_nccl_messages_la_LDFLAGS = -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
libompi_nccl_messages_la_LIBADD = $(top_builddir)/compat/libpml.la \
	$(top_builddir)/runtime/libompi_nccl_runtime.la $(OMPI_LIBS) $(OPAL_LIBS) -ldl

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(LTO_FLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -fno-plt -pthread
