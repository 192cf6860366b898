include $(srcdir)/observe/Makefile.inc

plugin_LTLIBRARIES = mca_coll_nccl.la

# The unit tests link this too.
noinst_LTLIBRARIES = libcollectives.la

libcollectives_la_SOURCES = \
	core/ballot.c core/ballot.h core/call.c core/call.h core/choice.c core/choice.h \
	core/clock.h core/compat.h core/exchange.c core/exchange.h core/hash.h core/layout.c \
	core/layout.h core/marker.c core/marker.h core/messages.c core/messages.h core/packing.c \
	core/packing.h core/pattern.c core/pattern.h core/reduction.c core/reduction.h \
	core/residence.c core/residence.h core/scratch.c core/scratch.h core/settings.c \
	core/settings.h core/side.c core/side.h core/team.c core/team.h core/thread.c \
	core/thread.h core/turn.c core/turn.h core/usage.c core/usage.h core/vocabulary.c \
	core/vocabulary.h core/work.c core/work.h \
	kernels/arguments.h kernels/launcher.c kernels/launcher.h kernels/module.c \
	kernels/module.h kernels/reductions.h kernels/replay.c kernels/replay.h \
	nccl/communicators.c nccl/communicators.h nccl/job.c nccl/job.h nccl/move.c \
	nccl/program.c nccl/program.h nccl/reduce.c nccl/scan.c \
	plan/agreement.c plan/ballot_filling.c plan/bounce.c plan/buffers.c plan/buffers.h \
	plan/channel.c plan/channel.h plan/default_stream.c plan/direct.c plan/engine.c \
	plan/engine.h plan/failure.c plan/fallback.c plan/local.c plan/nccl_start.c plan/offer.c \
	plan/operation.c plan/operation.h plan/regroup.c plan/staging.c plan/steps.h plan/turns.c \
	plan/votes.c plan/watchdog.c plan/windows.c \
	shared/arena.c shared/arena.h shared/board.c shared/board.h shared/booth.c shared/booth.h \
	shared/exports.c shared/exports.h shared/mappings.c shared/mappings.h shared/reaper.c \
	shared/reaper.h shared/seating.c shared/segment.c shared/segment.h shared/shared.c \
	shared/shared.h shared/slot.h \
	staged/express.c staged/express.h staged/mirror.c staged/mirror.h staged/pinned.c \
	staged/pinned.h staged/stage.c staged/stage.h staged/transfer.c staged/transfer.h \
	$(observe_sources)

mca_coll_nccl_la_SOURCES = \
	mca/component.c mca/entries.c mca/lower.c mca/lower.h mca/module.c mca/module.h \
	mca/parameters.c mca/parameters.h mca/request.c mca/request.h
mca_coll_nccl_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
mca_coll_nccl_la_LIBADD = libcollectives.la ../common/libompi_nccl_common.la $(OMPI_LIBS) -ldl

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread -Wa,-I$(top_srcdir)

kernel_sources = kernels/kernels.cu kernels/access.cuh kernels/elements.cuh kernels/platform.cuh

# Without fused multiply-add, complex products round as they do on the host.
kernels.fatbin: $(kernel_sources) kernels/arguments.h kernels/reductions.h
	$(AM_V_GEN)$(NVCC) $(NVCC_ARCH_FLAGS) --threads 0 -std=c++17 -fmad=false \
	    -Xfatbin -compress-all -I$(top_srcdir) -fatbin -o $@ $(srcdir)/kernels/kernels.cu

# These embed a file each.
kernels/module.lo: kernels.fatbin
core/messages.lo: help-coll-nccl.txt

EXTRA_DIST = $(kernel_sources) help-coll-nccl.txt
CLEANFILES = kernels.fatbin
