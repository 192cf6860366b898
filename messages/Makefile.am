EXTRA_DIST = help-messages.txt

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread -Wa,-I$(top_srcdir)

# Linked into coll/nccl.
noinst_LTLIBRARIES = libstaging.la
libstaging_la_SOURCES = \
	staging/message.c staging/message.h \
	staging/packing.c staging/packing.h \
	staging/queue.c staging/queue.h \
	staging/request.c staging/request.h \
	staging/staging.c staging/staging.h \
	staging/ucx.c staging/ucx.h
libstaging_la_LIBADD = $(top_builddir)/compat/libpml.la

# Linked into the accelerator, which Open MPI 4.1 does not have.
if HAVE_ACCELERATOR
noinst_LTLIBRARIES += libmessages.la
libmessages_la_SOURCES = \
	arrival.h \
	fetch.c fetch.h \
	host_copies.c host_copies.h \
	location.c location.h \
	messages.c messages.h \
	neighbours.c neighbours.h \
	notices.h \
	outbox.c outbox.h \
	packing.c packing.h \
	progress.c progress.h \
	receive.c receive.h \
	send.c send.h \
	settings.c settings.h \
	source.c source.h

# It embeds this file.
progress.lo: help-messages.txt
endif
