# A library of its own, since every plug-in uses it.
plugin_LTLIBRARIES = libompi_nccl_messages.la
libompi_nccl_messages_la_SOURCES = \
	direct.h \
	entries.h probe_entries.c receive_entries.c send_entries.c \
	foresight.c foresight.h \
	guard.c guard.h \
	line.c line.h \
	location.c location.h \
	mailbox.c mailbox.h \
	marks.c marks.h \
	message.c message.h \
	messages.c messages.h \
	neighbours.c neighbours.h \
	packing.h \
	pairing.c pairing.h \
	passage.c passage.h \
	pipeline.c pipeline.h \
	progress.c \
	protocol.h \
	receive.c \
	relay.c relay.h \
	send.c \
	snapshots.c snapshots.h \
	source.c source.h \
	ucx.c \
	unclaimed.c unclaimed.h

if HAVE_ACCELERATOR
libompi_nccl_messages_la_SOURCES += host_copies.c packing.c
else
libompi_nccl_messages_la_SOURCES += whole_packing.c
endif

libompi_nccl_messages_la_LDFLAGS = -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
libompi_nccl_messages_la_LIBADD = $(top_builddir)/compat/libpml.la \
	$(top_builddir)/runtime/libompi_nccl_runtime.la $(OMPI_LIBS) $(OPAL_LIBS) -ldl

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(LTO_FLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -fno-plt -pthread
