plugin_LTLIBRARIES = mca_coll_nccl.la

# The unit tests link this too.
noinst_LTLIBRARIES = libcollectives.la

libcollectives_la_SOURCES = \
	agree/absentees.c \
	agree/agreement.c agree/agreement.h \
	agree/assertion.c agree/assertion.h \
	agree/call_queue.c agree/call_queue.h \
	agree/channel.c agree/channel.h \
	agree/control_block.c agree/control_block.h \
	agree/control_setup.c \
	agree/control_slot.h \
	agree/crossover.c agree/crossover.h \
	agree/decision.c agree/decision.h \
	agree/descriptor.h \
	agree/detached.c agree/detached.h \
	agree/edges.c agree/edges.h \
	agree/exchange.c agree/exchange.h \
	agree/launch_lock.c agree/launch_lock.h \
	agree/node.c agree/node.h \
	agree/peers.c agree/peers.h \
	agree/place.c agree/place.h \
	agree/probes.c agree/probes.h \
	agree/proposal.c agree/proposal.h \
	agree/roll.c agree/roll.h \
	agree/shm_agreement.c agree/shm_agreement.h \
	agree/team.c agree/team.h \
	agree/wireup.c \
	call/buffers.c call/buffers.h \
	call/call.c call/call.h \
	call/default_stream.c call/default_stream.h \
	call/messages.c call/messages.h \
	call/observing.c call/observing.h \
	call/overlap.c call/overlap.h \
	call/pattern.c call/pattern.h \
	call/residence.c call/residence.h \
	call/settings.c call/settings.h \
	call/side.c call/side.h \
	call/status.h \
	call/topology.c call/topology.h \
	call/vocabulary.c call/vocabulary.h \
	engine/by_messages.c \
	engine/failure.c \
	engine/fallback.c \
	engine/negotiation.c \
	engine/operation.c engine/operation.h \
	engine/own_proposal.c \
	engine/progress.c engine/progress.h \
	engine/roll_call.c engine/steps.h \
	engine/selection.c engine/selection.h \
	engine/state.h \
	engine/stream_order.c \
	engine/trust.c \
	engine/watchdog.c \
	routes/collective.c routes/collective.h \
	routes/machine.c routes/machine.h \
	routes/route.h \
	routes/common/describe.c \
	routes/common/direct.c routes/common/direct.h routes/common/direct_kernel.c \
	routes/common/fragments.c routes/common/fragments.h \
	routes/common/group.c routes/common/group.h \
	routes/common/neighbors.c \
	routes/common/work.c routes/common/work.h \
	routes/local/local.c \
	routes/nccl/bootstrap.c routes/nccl/bootstrap.h \
	routes/nccl/communicators.c routes/nccl/communicators.h \
	routes/nccl/connections.c routes/nccl/connections.h \
	routes/nccl/failures.c routes/nccl/failures.h \
	routes/nccl/move.c \
	routes/nccl/native.c routes/nccl/native.h \
	routes/nccl/nccl.c \
	routes/nccl/pipeline.c \
	routes/nccl/program.c routes/nccl/program.h \
	routes/nccl/reduce.c \
	routes/nccl/rehearsal.c \
	routes/nccl/scan.c routes/nccl/scout.c \
	routes/nccl/setup.c \
	routes/nccl/state.h \
	routes/peer/peer.c \
	routes/shared/shared.c \
	routes/staged/by_node.c \
	routes/staged/mirror.c routes/staged/mirror.h \
	routes/staged/rank_order.c routes/staged/rank_order.h \
	routes/staged/short_axes.c \
	routes/staged/stage.c routes/staged/stage.h \
	routes/staged/staged.c \
	routes/staged/widened.c routes/staged/widened.h

libcollectives_la_LIBADD = $(top_builddir)/compat/libcoll.la \
	$(top_builddir)/messages/libompi_nccl_messages.la

mca_coll_nccl_la_SOURCES = \
	mca/bfloat16.c mca/bfloat16.h \
	mca/component.c \
	mca/entries.c \
	mca/lower.c mca/lower.h \
	mca/managed.c mca/managed.h \
	mca/module.c mca/module.h \
	mca/parameters.c \
	mca/request.c \
	ordered/arguments.c \
	ordered/by_kernels.c \
	ordered/by_nccl.c \
	ordered/by_nccl_bfloat16.c \
	ordered/inboxes.c \
	ordered/ordered.c ordered/ordered.h \
	ordered/setup.c ordered/parts.h \
	ordered/await.c \
	ordered/transfers.c \
	ordered/watchdog.c \
	ordered/state.h
mca_coll_nccl_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
mca_coll_nccl_la_LIBADD = libcollectives.la \
	$(top_builddir)/runtime/libompi_nccl_runtime.la $(OMPI_LIBS) -ldl

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(LTO_FLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -fno-plt -pthread \
	-Wa,-I$(top_srcdir)

# It embeds a file, by assembler code that link-time optimisation would misplace.
call/messages.lo: LTO_FLAGS =
call/messages.lo: help-coll-nccl.txt

EXTRA_DIST = help-coll-nccl.txt
